package fleet

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Amounts are resources as the user wrote them, before rounding.
type Amounts map[string]float64

// Resources rounds the amounts to Ray's steps.
func (a Amounts) Resources() scheduling.Resources {
	resources := make(scheduling.Resources, len(a))
	for name, amount := range a {
		resources[name] = scheduling.QuantityOf(amount)
	}
	return resources
}

// Machine is what the user declares of a head or a node type.
type Machine struct {
	InstanceType string            `json:"instance_type,omitzero"`
	GPUs         *GPUs             `json:"gpus,omitzero"`
	Resources    Amounts           `json:"resources,omitzero"`
	Labels       scheduling.Labels `json:"labels,omitzero"`
	// RunTasks makes a head offer its instance type's CPUs and GPUs, as a worker always does.
	RunTasks *bool `json:"run_tasks,omitzero"`
	Settings
}

// RunsTasks reports whether RunTasks is set and true.
func (m Machine) RunsTasks() bool { return orZero(m.RunTasks) }

// GPUs are attached to a GCE instance type that has none of its own.
type GPUs struct {
	// Type is Google's name, such as nvidia-tesla-t4.
	Type  string `json:"type"`
	Count int    `json:"count"`
}

// Settings are what a machine inherits from its cluster. Zero is unset.
type Settings struct {
	// Image is empty in a template only if its launch template is to name the image.
	Image string `json:"image,omitzero"`
	// DiskGB is the size of the boot disk.
	DiskGB       int      `json:"disk_gb,omitzero"`
	Market       Market   `json:"market,omitzero"`
	SpotMaxPrice *float64 `json:"spot_max_price,omitzero"`
	Zones        []string `json:"zones,omitzero"`
	// LaunchTemplate names an EC2 launch template or a GCE instance template.
	LaunchTemplate string            `json:"launch_template,omitzero"`
	SetupCommands  []string          `json:"setup_commands,omitzero"`
	Env            map[string]string `json:"env,omitzero"`
	// SecretEnv maps variables to references, which only the node resolves.
	SecretEnv     map[string]string `json:"secret_env,omitzero"`
	RayStartFlags []string          `json:"ray_start_flags,omitzero"`
	Docker        *Docker           `json:"docker,omitzero"`
	// Files maps paths on the node to paths on Terraform's machine, and Archives the same keys to the blobs of their content.
	Files    map[string]string `json:"files,omitzero"`
	Archives map[string]Digest `json:"archives,omitzero"`
	// FilesExclude, in gitignore syntax, and UseGitignore leave things out of Archives.
	FilesExclude []string `json:"files_exclude,omitzero"`
	UseGitignore *bool    `json:"use_gitignore,omitzero"`
	// User is the account that runs set-up and Ray. Empty is root, or a container image's own user.
	User string `json:"user,omitzero"`
	// HostCommands run as root on the VM itself, before Docker.
	HostCommands []string `json:"host_commands,omitzero"`
	// Activate is Bash that selects the Python environment in which Ray runs.
	Activate      string   `json:"activate,omitzero"`
	PythonVersion string   `json:"python_version,omitzero"`
	RayExtras     []string `json:"ray_extras,omitzero"`
}

// UsesDefaultImage reports whether the settings leave the choice of image to the cloud's InstanceTypeInfo.
func (s Settings) UsesDefaultImage() bool { return s.Image == "" && s.LaunchTemplate == "" }

// Docker runs Ray in a container.
type Docker struct {
	Image      string   `json:"image"`
	RunOptions []string `json:"run_options,omitzero"`
	// Login is for a registry that does not take the VM's own identity.
	Login *DockerLogin `json:"login,omitzero"`
}

// DockerLogin is an account at a container registry.
type DockerLogin struct {
	Username string `json:"username"`
	// PasswordSecret is a reference like those of SecretEnv.
	PasswordSecret string `json:"password_secret"`
}

// Digest is the SHA-256, in hexadecimal, that names a blob in the store.
type Digest string

// Over returns the settings laid over inherited ones: maps and Ray's extras are merged, commands,
// flags and exclusions come after the inherited, and anything else replaces them. What is empty is nil.
func (s Settings) Over(inherited Settings) Settings {
	zones := s.Zones
	if len(zones) == 0 {
		zones = inherited.Zones
	}
	merged := Settings{
		Image:          cmp.Or(s.Image, inherited.Image),
		DiskGB:         cmp.Or(s.DiskGB, inherited.DiskGB),
		Market:         cmp.Or(s.Market, inherited.Market, OnDemand),
		SpotMaxPrice:   cmp.Or(s.SpotMaxPrice, inherited.SpotMaxPrice),
		Zones:          slices.Concat(zones),
		LaunchTemplate: cmp.Or(s.LaunchTemplate, inherited.LaunchTemplate),
		SetupCommands:  slices.Concat(inherited.SetupCommands, s.SetupCommands),
		Env:            mergeOrNil(inherited.Env, s.Env),
		SecretEnv:      mergeOrNil(inherited.SecretEnv, s.SecretEnv),
		RayStartFlags:  slices.Concat(inherited.RayStartFlags, s.RayStartFlags),
		Files:          mergeOrNil(inherited.Files, s.Files),
		Archives:       mergeOrNil(inherited.Archives, s.Archives),
		FilesExclude:   slices.Concat(inherited.FilesExclude, s.FilesExclude),
		UseGitignore:   cmp.Or(s.UseGitignore, inherited.UseGitignore),
		User:           cmp.Or(s.User, inherited.User),
		HostCommands:   slices.Concat(inherited.HostCommands, s.HostCommands),
		Activate:       cmp.Or(s.Activate, inherited.Activate),
		PythonVersion:  cmp.Or(s.PythonVersion, inherited.PythonVersion),
		RayExtras:      slices.Compact(slices.Sorted(slices.Values(slices.Concat(inherited.RayExtras, s.RayExtras)))),
	}
	if docker := cmp.Or(s.Docker, inherited.Docker); docker != nil {
		merged.Docker = &Docker{Image: docker.Image, RunOptions: slices.Concat(docker.RunOptions), Login: docker.Login}
	}
	return merged
}

// Merge returns a new map in which later layers win.
func Merge[M ~map[K]V, K comparable, V any](layers ...M) M {
	merged := M{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}

func mergeOrNil[M ~map[string]V, V any](layers ...M) M {
	if merged := Merge(layers...); len(merged) > 0 {
		return merged
	}
	return nil
}
