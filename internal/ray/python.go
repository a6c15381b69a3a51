package ray

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"
)

const (
	// DefaultPython is installed on a head whose own Python is too old.
	DefaultPython = "3.12"
	// oldestPythonMinor stands for Python 3.10, the oldest on which DefaultVersion runs.
	oldestPythonMinor = 10
)

var pythonVersion = regexp.MustCompile(`^3\.([1-9]\d?)$`)

// extras are the optional parts that Ray's package declares.
var extras = []string{
	"adag", "air", "all", "all-cpp", "cgraph", "client", "cpp", "data", "default", "llm",
	"observability", "rllib", "serve", "serve-async-inference", "serve-grpc", "train", "tune",
}

// CheckPython returns an error unless the text is a MAJOR.MINOR version of Python on which Ray runs.
func CheckPython(python string) error {
	match := pythonVersion.FindStringSubmatch(python)
	if match == nil {
		return fmt.Errorf(`%q is not a major and minor version of Python; write one such as "3.12"`, python)
	}
	switch minor, _ := strconv.Atoi(match[1]); {
	case minor == 1:
		return errors.New(`the version of Python is 3.1; if you mean 3.10, put it in quotes, because Terraform drops the last zero of a number`)
	case minor < oldestPythonMinor:
		return fmt.Errorf("the version of Python is %s, and Ray needs 3.%d or later", python, oldestPythonMinor)
	}
	return nil
}

// NeedsPandas2 reports whether a release of Ray allows pandas 3 although Ray Data fails with it. No release after 2.54 has been tried.
func NeedsPandas2(release string) bool {
	parsed, err := version.NewVersion(release)
	return err == nil && parsed.LessThan(version.Must(version.NewVersion("2.55")))
}

// CheckExtra returns an error unless Ray's package has the extra. Pip would only warn of an unknown extra, and install nothing.
func CheckExtra(name string) error {
	if !slices.Contains(extras, name) {
		return fmt.Errorf("%q is not an extra of Ray; each element must be one of: %s", name, strings.Join(extras, ", "))
	}
	return nil
}
