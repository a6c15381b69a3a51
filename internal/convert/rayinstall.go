package convert

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
)

var (
	rayPin       = regexp.MustCompile(`((?:^|[\s"'])ray(?:-default|\[[\w, -]*\])?["']? *==? *)(\d+\.\d+[\w.*]*)`)
	rayExtras    = regexp.MustCompile(`[\s"']ray\[([\w, -]+)\]`)
	minorVersion = regexp.MustCompile(`^\d+\.\d+`)
	// rayWheel is an address that pip installs Ray from. Its groups are the command before it, the extras, Ray's version and Python's.
	rayWheel = regexp.MustCompile(`(\bpip[\d.]* +install\b[^\n;&|]*?[\s"'])(?:ray(\[[\w, -]*\])? *@ *)?https?://\S*/ray-(\d[\w.]*)-cp(\d)(\d+)-[\w.-]*\.whl`)
	// unlessRayExists guards an installation that never runs on a node that has installed Ray first.
	unlessRayExists = regexp.MustCompile(`\b(which|command -v) ray\b[^\n;|]*\|\|`)
)

// readRayInstall copies the version and extras of Ray from a command, so that nodes install that Ray first. It replaces a version that is too old.
func (c *converter) readRayInstall(setup command, m *machine) command {
	if !strings.Contains(setup.text, "install") {
		return setup
	}
	setup.text = rayWheel.ReplaceAllStringFunc(setup.text, func(text string) string {
		match := rayWheel.FindStringSubmatch(text)
		python := match[4] + "." + match[5]
		var tooOld string
		switch {
		case ray.CheckRelease(minorRelease(match[3])) != nil:
			tooOld = "Ray"
		case ray.CheckPython(python) != nil:
			tooOld = "Python"
		}
		if tooOld != "" {
			setup.source.noteChanged("It installed a wheel whose %s is too old for Rayfleet, and now installs Ray %s. "+
				"Check that your code runs on that version.", tooOld, ray.DefaultVersion)
			return match[1] + "ray" + match[2] + "==" + ray.DefaultVersion
		}
		if !unlessRayExists.MatchString(setup.text) {
			m.wheelPython = python
		}
		return text
	})
	setup.text = rayPin.ReplaceAllStringFunc(setup.text, func(pin string) string {
		match := rayPin.FindStringSubmatch(pin)
		return match[1] + c.pinRay(setup.source, match[2])
	})
	for _, match := range rayExtras.FindAllStringSubmatch(setup.text, -1) {
		m.addExtras(strings.Split(strings.ReplaceAll(match[1], " ", ""), ",")...)
	}
	return setup
}

// addExtras leaves out those that Ray no longer has, of which pip only warns, and the one that every node gets.
func (m *machine) addExtras(extras ...string) {
	for _, extra := range extras {
		if extra != "default" && ray.CheckExtra(extra) == nil && !slices.Contains(m.extras, extra) {
			m.extras = append(m.extras, extra)
		}
	}
}

// minorRelease returns the first release of a version's minor series.
func minorRelease(version string) string { return minorVersion.FindString(version) + ".0" }

// pinRay sets the cluster's ray_version, and returns the version that the command is to name.
func (c *converter) pinRay(source *value, pinned string) string {
	release := minorRelease(pinned)
	if ray.CheckRelease(pinned) == nil {
		release = pinned
	}
	switch err := ray.CheckRelease(release); {
	case err != nil:
		source.noteChanged("It installed a Ray that is too old for Rayfleet, and now installs %s. Check that your code runs on that version.", ray.DefaultVersion)
		pinned = ray.DefaultVersion
	case release != pinned:
		return pinned
	}
	if c.rayVersion = cmp.Or(c.rayVersion, pinned); c.rayVersion != pinned {
		source.noteChanged("Another command installs Ray %s, but all nodes need the same version. Remove the versions from the commands, and keep ray_version.", c.rayVersion)
	}
	return pinned
}
