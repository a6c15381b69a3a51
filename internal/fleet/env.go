package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Variables with which Ray users declare labels and resources.
const (
	EnvOverrideLabels    = "RAY_OVERRIDE_LABELS"
	EnvOverrideResources = "RAY_OVERRIDE_RESOURCES"
)

var envName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// CheckEnv refuses a variable that a node cannot be started with.
func CheckEnv(name, value string) error {
	switch {
	case !envName.MatchString(name):
		return fmt.Errorf(`%q is not a variable name: use letters, digits and "_", and do not begin with a digit`, name)
	case strings.HasPrefix(name, "RAY_AUTH_"), strings.HasPrefix(name, "RAYFLEET_"),
		name == "RAY_CLOUD_INSTANCE_ID", name == "RAY_NODE_TYPE_NAME", name == "RAY_ADDRESS":
		return fmt.Errorf("%s is set by Rayfleet on every node; remove it", name)
	case strings.ContainsRune(value, 0):
		return fmt.Errorf("the value of %s has a NUL character, which a variable cannot hold; remove it", name)
	}
	_, err := envOverrides(map[string]string{name: value})
	return err
}

func envOverrides(env map[string]string) (Shape, error) {
	var labels scheduling.Labels
	if text := env[EnvOverrideLabels]; text != "" && json.Unmarshal([]byte(text), &labels) != nil {
		return Shape{}, fmt.Errorf(`%s must be a JSON object of strings, such as jsonencode({ zone = "a" })`, EnvOverrideLabels)
	}
	var amounts Amounts
	if text := env[EnvOverrideResources]; text != "" && json.Unmarshal([]byte(text), &amounts) != nil {
		return Shape{}, fmt.Errorf(`%s must be a JSON object of numbers, such as jsonencode({ CPU = 4 })`, EnvOverrideResources)
	}
	var problems []error
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		problems = append(problems, scheduling.CheckNodeLabelKey(key), scheduling.CheckLabelValue(labels[key]))
	}
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		problems = append(problems, scheduling.CheckResourceName(name), scheduling.CheckNodeAmount(name, amounts[name]))
	}
	return Shape{Resources: amounts.Resources(), Labels: labels}, errors.Join(problems...)
}

// Pairs returns NAME=VALUE for each entry, sorted by name.
func Pairs(values map[string]string) []string {
	var joined []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		joined = append(joined, name+"="+values[name])
	}
	return joined
}
