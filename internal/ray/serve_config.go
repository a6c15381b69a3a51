package ray

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// serviceVariable, in an application's environment, holds the name of its service. It tells Rayfleet's applications from others.
	serviceVariable = "RAYFLEET_SERVICE"
	// optionsVariable changes with the names of the options in deployments, and so makes Serve import the application again.
	// Otherwise Serve would keep the last value of an option that has been removed.
	optionsVariable = "RAYFLEET_SERVICE_OPTIONS"
)

// jsonObject leaves the values to Serve, which checks them.
type jsonObject map[string]json.RawMessage

// applicationConfig is one application in Serve's configuration.
type applicationConfig struct {
	Name        string       `json:"name"`
	RoutePrefix string       `json:"route_prefix"`
	ImportPath  string       `json:"import_path"`
	RuntimeEnv  jsonObject   `json:"runtime_env"`
	Args        jsonObject   `json:"args,omitempty"`
	Deployments []jsonObject `json:"deployments,omitempty"`
}

// deploymentOptions are those that Serve knows. It ignores any other, so a misspelt one would go unnoticed.
var deploymentOptions = []string{
	"name", "num_replicas", "max_ongoing_requests", "max_queued_requests", "user_config", "autoscaling_config", "graceful_shutdown_wait_loop_s",
	"graceful_shutdown_timeout_s", "health_check_period_s", "health_check_timeout_s", "ray_actor_options", "placement_group_bundles",
	"placement_group_strategy", "placement_group_bundle_label_selector", "max_replicas_per_node", "logging_config", "request_router_config",
}

// decodeYAML reads YAML, or JSON, into a type that is made for JSON.
func decodeYAML[T any](text string) (decoded T, err error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil || document.IsZero() {
		return decoded, err
	}
	keepDatesAsText(&document)
	var tree any
	if err := document.Decode(&tree); err != nil {
		return decoded, err
	}
	encoded, err := json.Marshal(tree)
	if err != nil {
		return decoded, err
	}
	if json.Unmarshal(encoded, &decoded) != nil {
		return decoded, errors.New("it has another structure")
	}
	return decoded, nil
}

// keepDatesAsText stops the decoder from rewriting 2026-01-02 as a time. JSON has no dates.
func keepDatesAsText(node *yaml.Node) {
	if node.ShortTag() == "!!timestamp" {
		node.Tag = "!!str"
	}
	for _, child := range node.Content {
		keepDatesAsText(child)
	}
}

func parseArgs(text string) (jsonObject, error) {
	args, err := decodeYAML[jsonObject](text)
	if err != nil {
		return nil, fmt.Errorf(`args must be an object in JSON or YAML, such as jsonencode({ model = "small" }): %w`, err)
	}
	return args, nil
}

// CheckArgs returns an error unless the text can be a service's args.
func CheckArgs(text string) error {
	_, err := parseArgs(text)
	return err
}

func parseDeployments(text string) ([]jsonObject, error) {
	deployments, err := decodeYAML[[]jsonObject](text)
	if err != nil {
		return nil, fmt.Errorf(`deployments must be a list of objects in YAML or JSON, such as yamlencode([{ name = "Model", num_replicas = 2 }]): %w`, err)
	}
	var names []string
	for i, deployment := range deployments {
		var name string
		if json.Unmarshal(deployment["name"], &name) != nil || name == "" {
			return nil, fmt.Errorf("deployment %d has no name; give it the name that it has in the application's code", i+1)
		}
		if slices.Contains(names, name) {
			return nil, fmt.Errorf("deployment %s is listed twice; put its options in one entry", name)
		}
		names = append(names, name)
		// An option that a conditional expression leaves out arrives as null, which Serve would take as a value.
		maps.DeleteFunc(deployment, func(option string, value json.RawMessage) bool {
			return string(value) == "null" && option != "autoscaling_config"
		})
	}
	return deployments, nil
}

// CheckDeployments returns an error unless the text can be a service's deployments. It also returns the options that Serve would ignore.
func CheckDeployments(text string) (unknown []string, err error) {
	deployments, err := parseDeployments(text)
	for _, deployment := range deployments {
		unknown = slices.AppendSeq(unknown, maps.Keys(deployment))
	}
	slices.Sort(unknown)
	return slices.DeleteFunc(slices.Compact(unknown), func(option string) bool { return slices.Contains(deploymentOptions, option) }), err
}

// applicationOf returns the configuration of a service's application. workingDir is the URI of the revision's package, if it has one.
func applicationOf(name string, revision fleet.ServiceRevision, workingDir string) (config applicationConfig, err error) {
	config = applicationConfig{Name: name, RoutePrefix: revision.RoutePrefix, ImportPath: revision.ImportPath}
	if config.Args, err = parseArgs(revision.Args); err != nil {
		return config, err
	}
	if config.Deployments, err = parseDeployments(revision.Deployments); err != nil {
		return config, err
	}
	var options []string
	for _, deployment := range config.Deployments {
		for option := range deployment {
			options = append(options, string(deployment["name"])+option)
		}
	}
	slices.Sort(options)

	var env struct {
		Variables map[string]string `json:"env_vars"`
	}
	text := []byte(cmp.Or(revision.RuntimeEnv, "{}"))
	if err := errors.Join(json.Unmarshal(text, &config.RuntimeEnv), json.Unmarshal(text, &env)); err != nil {
		return config, fmt.Errorf("runtime_env must be a JSON object whose env_vars are strings: %w", err)
	}
	// Strings always encode.
	variables, _ := json.Marshal(fleet.Merge(env.Variables, map[string]string{serviceVariable: name, optionsVariable: fleet.DeriveID(options...)}))
	if config.RuntimeEnv = fleet.Merge(config.RuntimeEnv, jsonObject{"env_vars": variables}); workingDir != "" {
		config.RuntimeEnv["working_dir"], _ = json.Marshal(workingDir)
	}
	return config, nil
}

// CheckImportPath returns an error unless the text names an attribute of a Python module.
func CheckImportPath(text string) error {
	module, attribute, found := strings.Cut(text, ":")
	if i := strings.LastIndex(text, "."); !found && i >= 0 {
		module, attribute = text[:i], text[i+1:]
	}
	if module == "" || attribute == "" || strings.ContainsAny(attribute, ": ") || strings.ContainsAny(module, `/\ `) || strings.HasSuffix(module, ".py") {
		return fmt.Errorf(`%q is not an import path; write MODULE:NAME, such as "app:model" for the variable model in app.py`, text)
	}
	return nil
}

// CheckRoutePrefix has the rules that Serve has.
func CheckRoutePrefix(text string) error {
	if !strings.HasPrefix(text, "/") || text != "/" && strings.HasSuffix(text, "/") || strings.ContainsAny(text, "{}") {
		return fmt.Errorf(`%q is not a route prefix; it must start with "/", must not end with one, and may have no wildcard, such as "/api"`, text)
	}
	return nil
}
