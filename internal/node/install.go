package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/retry"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// pipInstall takes a Python, a requirement and the text of a constraints file. An environment that uv made has no pip.
// This runs on a system Python only if pip has installed Ray there before.
const pipInstall = `
constraints=$(mktemp) || exit
trap 'rm -f "$constraints"' EXIT
printf %s "$3" >"$constraints"
if ! "$1" -m pip --version >/dev/null 2>&1; then
	if command -v uv >/dev/null; then
		uv pip install --quiet --python "$1" --constraint "$constraints" "$2"
		exit
	fi
	"$1" -m ensurepip || exit
fi
PIP_BREAK_SYSTEM_PACKAGES=1 "$1" -m pip install --quiet --disable-pip-version-check --constraint "$constraints" "$2"
`

var (
	// pipRetries is for an installation.
	pipRetries = retry.Policy{MaxAttempts: 3, FirstDelay: 2 * time.Second, Multiplier: 5}
	// pipConflict matches what pip and uv print when no set of versions fits.
	pipConflict = regexp.MustCompile(`ResolutionImpossible|No solution found`)
	// constraintLine keeps anything but a package's version out of the constraints file, in which pip also takes options.
	constraintLine = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*==[A-Za-z0-9.!+]+$`)
)

// provideRay finds or installs a Ray that the cluster can use, and sets the shell's ray command.
func (n *node) provideRay(ctx context.Context, sh *shell, template fleet.Template) (fleet.Python, error) {
	versionRemoved := template.Ray.Edited != nil && !template.Ray.Edited.Required
	template.Ray = template.Ray.Current()
	if sh.settings.UsersMachine && sh.activate == "" {
		version, err := n.useLocalRay(ctx, sh, template)
		return fleet.Python{Ray: version}, err
	}
	// A worker may not list the store, so it gets "access denied" for a missing document.
	// That cannot be a real denial, because it has just read its template from the same folder.
	cluster, _, err := n.docs.Python().ReadOrZero(ctx)
	if err != nil && !errors.Is(err, store.ErrDamaged) && !errors.Is(err, store.ErrDenied) {
		return fleet.Python{}, err
	}
	rayVersion, pythonVersion := template.Ray.Version, template.PythonVersion
	if !n.self.Tags.IsHead() || n.isStandby || sh.settings.Rebooted {
		// Only the first head chooses the versions. Every other node must have the same.
		pythonVersion = cmp.Or(pythonVersion, cluster.Version)
		if !template.Ray.Required && ray.CheckRelease(cluster.Ray) == nil {
			rayVersion = cluster.Ray
		}
		// The head may still run the version that ray_version named, and not the one that the image has.
		if versionRemoved {
			template.Ray = fleet.RayVersion{Version: rayVersion, Required: true}
		}
	}

	var found foundRay
	if sh.activate == "" {
		found = findRayInImage(ctx, sh, template)
	} else if found, err = findActivatedRay(ctx, sh, template); err != nil {
		return fleet.Python{}, err
	}
	switch {
	case found.unusable == nil && (len(found.Missing) == 0 || len(template.RayExtras) == 0 && sh.activate == ""):
		return fleet.Python{Version: found.Version, Ray: found.ray}, nil
	case found.unusable == nil && sh.settings.UsersMachine && !found.IsEnvironment:
		return fleet.Python{}, lacksPackages(found.interpreter, template.RayExtras)
	case found.unusable == nil:
		n.log.Info("installing the packages that Ray lacks", "packages", strings.Join(found.Missing, " "))
		rayVersion = found.Packages["ray"]
	case sh.activate != "" && found.IsEnvironment:
		n.log.Info("installing Ray into the activated environment", "version", rayVersion, "because", found.unusable)
	default:
		n.log.Info("installing Ray", "version", rayVersion, "because", found.unusable)
		if err := n.makeEnvironment(ctx, sh, pythonVersion); err != nil {
			return fleet.Python{}, err
		}
		if found.interpreter, err = describePython(ctx, *sh, nil, "python3"); err != nil {
			return fleet.Python{}, err
		}
	}
	return n.installRay(ctx, sh, found.interpreter, rayVersion, template.RayExtras, cluster)
}

// foundRay is the Ray that a node has before it installs anything, and its Python.
type foundRay struct {
	interpreter
	ray string
	// unusable says why the cluster cannot use this Ray, or that there is none.
	unusable error
}

// findRayInImage looks at the ray command on PATH.
func findRayInImage(ctx context.Context, sh *shell, template fleet.Template) (found foundRay) {
	sh.ray = []string{"ray"}
	if found.ray, found.unusable = checkRay(ctx, *sh, template.Ray); found.unusable != nil {
		return found
	}
	// A Ray that runs is used even if its Python cannot be found.
	found.interpreter, _ = describePython(ctx, *sh, template.RayExtras, "/bin/sh", "-c", pythonOfRay, "ray")
	if wanted := template.PythonVersion; wanted != "" && wanted != found.Version {
		found.unusable = fmt.Errorf("the image's Ray runs on Python %s, and python_version is %s", found.Version, wanted)
	}
	return found
}

// findActivatedRay looks in the Python that activate selects, and not on PATH, which may also have a Ray from outside that environment.
func findActivatedRay(ctx context.Context, sh *shell, template fleet.Template) (found foundRay, err error) {
	if found.interpreter, err = describePython(ctx, *sh, template.RayExtras, "python3"); err != nil {
		return found, fmt.Errorf("after activate, %w; activate must put a python3 on PATH", err)
	}
	// Rayfleet can make an environment of its own in place of the system's Python, but it never replaces the user's.
	usersOwn := found.IsEnvironment || sh.settings.UsersMachine
	sh.ray = found.rayCommand()
	if wanted := template.PythonVersion; wanted != "" && wanted != found.Version {
		found.unusable = fmt.Errorf("activate selects Python %s (%s), and python_version is %s", found.Version, found.Executable, wanted)
		if usersOwn {
			return found, fmt.Errorf("%w; make the environment with Python %s, or remove python_version", found.unusable, wanted)
		}
		return found, nil
	}
	if found.unusable = errors.New("it is not installed"); found.Packages["ray"] != "" {
		found.ray, found.unusable = checkRay(ctx, *sh, template.Ray)
	}
	switch tooOld := ray.CheckPython(found.Version); {
	case found.unusable == nil || !usersOwn:
	case tooOld != nil:
		return found, fmt.Errorf("activate selects %s, but %w; make the environment with a newer Python, "+
			"or remove activate so that Rayfleet installs one", found.Executable, tooOld)
	case sh.settings.UsersMachine && (found.ray != "" || !found.IsEnvironment):
		return found, fmt.Errorf("the Ray of %s cannot be used (%w), and the local cloud changes neither an installed Ray nor the system's Python; "+
			`activate a virtual environment, or run pip install "ray[default]==%s"`, found.Executable, found.unusable, template.Ray.Version)
	}
	return found, nil
}

// rayCommand returns the command that runs this Python's own Ray.
func (i interpreter) rayCommand() []string {
	if i.HasRayCommand {
		return []string{path.Join(path.Dir(i.Executable), "ray")}
	}
	return []string{i.Executable, "-m", "ray.scripts.scripts"}
}

func checkRay(ctx context.Context, sh shell, wanted fleet.RayVersion) (version string, err error) {
	// The error is ignored, because CheckInstalled judges the output.
	output, _ := sh.output(ctx, append(slices.Clone(sh.ray), "--version")...)
	return ray.CheckInstalled(output, wanted)
}

// useLocalRay selects the ray command that the user has on their own machine. On the head it returns that Ray's version.
func (n *node) useLocalRay(ctx context.Context, sh *shell, template fleet.Template) (version string, err error) {
	program := sh.settings.Program
	sh.ray, sh.bin = []string{program}, path.Dir(program)
	if wanted := template.PythonVersion; wanted != "" || len(template.RayExtras) > 0 {
		switch found, err := describePython(ctx, *sh, template.RayExtras, "/bin/sh", "-c", pythonOfRay, program); {
		case err != nil:
			return "", err
		case wanted != "" && wanted != found.Version:
			return "", fmt.Errorf("%s runs on Python %s, and python_version is %s; the local cloud installs no Python, "+
				"so set activate or local.ray_path to an environment that has it", program, found.Version, wanted)
		case len(template.RayExtras) > 0 && len(found.Missing) > 0:
			return "", lacksPackages(found, template.RayExtras)
		}
	}
	// Workers run the head's own Ray, so they skip a check that takes a second.
	if !n.self.Tags.IsHead() {
		return "", nil
	}
	if version, err = checkRay(ctx, *sh, template.Ray); err != nil {
		return "", fmt.Errorf(`%s cannot be used: %w; install Ray with pip install "ray[default]==%s"`, program, err, template.Ray.Version)
	}
	return version, nil
}

func lacksPackages(python interpreter, extras []string) error {
	return fmt.Errorf("the Ray of %s lacks %s, and the local cloud installs only into a virtual environment that activate selects; run pip install %q",
		python.Executable, strings.Join(python.Missing, ", "), rayRequirement(extras, python.Packages["ray"]))
}

func rayRequirement(extras []string, version string) string {
	return fmt.Sprintf("ray[%s]==%s", strings.Join(append([]string{"default"}, extras...), ","), version)
}

// installRay installs Ray with the versions of its dependencies that the cluster's earlier nodes got.
func (n *node) installRay(ctx context.Context, sh *shell, before interpreter, version string, extras []string, cluster fleet.Python) (fleet.Python, error) {
	installed := fleet.Python{Version: before.Version, Ray: version, Packages: map[string]fleet.Package{}}
	requirement := rayRequirement(extras, version)
	var limits, pins string
	if ray.NeedsPandas2(version) && before.Packages["pandas"] == "" {
		limits = "pandas<3\n"
	}
	if cluster.Matches(installed) {
		pins = constraintsFor(before, cluster)
	}
	conflict, err := n.pip(ctx, *sh, before, requirement, limits+pins)
	if conflict && pins != "" {
		if _, err = n.pip(ctx, *sh, before, requirement, limits); err == nil {
			n.recordEvent(fleet.EventPackagesDiffer, "the package versions of the cluster's earlier nodes cannot be installed here, so this node has others; its log has the conflict")
		}
	}
	if err != nil {
		return installed, fmt.Errorf("installing %s for Python %s %w; the node needs a route to its package index and a Python that this Ray supports, "+
			"or an image that has Ray", requirement, before.Version, err)
	}
	after, err := describePython(ctx, *sh, nil, before.Executable)
	if err != nil {
		return installed, err
	}
	for name, version := range after.Packages {
		if name != "ray" && version != before.Packages[name] {
			installed.Packages[name] = fleet.Package{Version: version, Replaced: before.Packages[name]}
		}
	}
	sh.ray = after.rayCommand()
	return installed, nil
}

func (n *node) pip(ctx context.Context, sh shell, python interpreter, requirement, constraints string) (conflict bool, err error) {
	err = retryStep(ctx, pipRetries, func() (bool, error) {
		var output strings.Builder
		err := run(ctx, sh.command(nil, "/bin/sh", "-c", pipInstall, "sh", python.Executable, requirement, constraints), io.MultiWriter(n.output, &output))
		conflict = err != nil && pipConflict.MatchString(output.String())
		return !conflict, err
	})
	return conflict, err
}

// constraintsFor pins the package versions that the cluster's earlier nodes installed. It does not pin a package that this node's image
// already has, because the user's other packages may depend on it, unless an earlier node had to replace that same version.
func constraintsFor(node interpreter, cluster fleet.Python) string {
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(cluster.Packages)) {
		pinned, has := cluster.Packages[name], node.Packages[name]
		if line := name + "==" + pinned.Version; (has == "" || has == pinned.Replaced) && constraintLine.MatchString(line) {
			lines.WriteString(line + "\n")
		}
	}
	return lines.String()
}
