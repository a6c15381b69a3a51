package ray

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/go-version"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// DefaultVersion is installed on a new cluster's VMs if their image has no Ray.
	DefaultVersion = "2.54.0"
	// oldestVersion is the first Ray with token authentication.
	oldestVersion = "2.52"
)

var (
	release     = regexp.MustCompile(`^\d+\.\d+\.\d+$`)
	versionLine = regexp.MustCompile(`ray(?:\.scripts\.scripts)?, version (\d+\.\d+\.\d+)`)
)

// CheckRelease returns an error unless the text names a release of Ray that Rayfleet supports.
func CheckRelease(text string) error {
	parsed, err := version.NewVersion(text)
	switch {
	case err != nil || !release.MatchString(text):
		return fmt.Errorf("%q is not a release of Ray; write one such as %q", text, DefaultVersion)
	case parsed.LessThan(version.Must(version.NewVersion(oldestVersion))):
		return fmt.Errorf("the version of Ray is %s, and Rayfleet needs %s or later", text, oldestVersion)
	}
	return nil
}

// CheckInstalled returns the version in the output of `ray --version`, and fails unless the cluster can use that Ray.
func CheckInstalled(output string, wanted fleet.RayVersion) (string, error) {
	match := versionLine.FindStringSubmatch(output)
	switch {
	case match == nil:
		return "", fmt.Errorf("ray --version printed %q instead of a version", strings.TrimSpace(output))
	case wanted.Required && match[1] != wanted.Version:
		return match[1], fmt.Errorf("it is Ray %s, and the cluster's ray_version is %s", match[1], wanted.Version)
	}
	return match[1], CheckRelease(match[1])
}
