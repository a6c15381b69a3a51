package ray

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// reservedFlags are the flags of `ray start` that a user may not give. Each maps to the attribute to use instead, if there is one.
var reservedFlags = map[string]string{
	"--num-cpus": "resources", "--num-gpus": "resources", "--resources": "resources", "--memory": "resources", "--object-store-memory": "resources",
	"--labels": "labels", "--labels-file": "labels",
	"--head": "", "--address": "", "--block": "", "--node-ip-address": "", "--no-monitor": "", "--autoscaling-config": "",
}

// CheckFlag returns an error if a user may not add the flag to `ray start`.
func CheckFlag(flag string) error {
	name, _, _ := strings.Cut(flag, "=")
	instead, reserved := reservedFlags[name]
	switch {
	case !strings.HasPrefix(name, "--") || strings.ContainsAny(name, " \t\n"):
		return fmt.Errorf("%q is not one flag; write each as --name or --name=value", flag)
	case reserved && instead != "":
		return fmt.Errorf("%s is not allowed, because the autoscaler must know its value before it launches a node; use the attribute %s instead", name, instead)
	case reserved:
		return fmt.Errorf("%s is not allowed, because Rayfleet controls that setting; remove it", name)
	}
	return nil
}

// Start is one node's `ray start`.
type Start struct {
	Self     cloud.Self
	Template fleet.Template
	Settings cloud.RaySettings
	// NodeAddress is the IP address or host name by which other nodes know this one. If it is empty, that is the VM's IP address.
	NodeAddress string
	// ExtraEnv are further NAME=VALUE pairs for Ray's processes.
	ExtraEnv []string
}

func (s Start) nodeAddress() string { return cmp.Or(s.NodeAddress, s.Self.IP) }

// flag returns the value that the user gave a flag, or else the fallback.
func (s Start) flag(name, fallback string) string {
	for _, flag := range s.Template.RayStartFlags {
		if value, ok := strings.CutPrefix(flag, name+"="); ok {
			fallback = value
		}
	}
	return fallback
}

// flagsTakePort reports whether the user has given a port to a part of Ray. Ray refuses to start if two parts have the same port.
func (s Start) flagsTakePort(port int) bool {
	// The fallbacks are Ray's defaults. Ray itself reports a value that is not a number.
	first, _ := strconv.Atoi(s.flag("--min-worker-port", "10002"))
	last, _ := strconv.Atoi(s.flag("--max-worker-port", "19999"))
	return first <= port && port <= last || slices.ContainsFunc(s.Template.RayStartFlags, func(flag string) bool {
		_, value, _ := strings.Cut(flag, "=")
		return slices.Contains(strings.Split(value, ","), strconv.Itoa(port))
	})
}

// Endpoints returns where a head will listen. It gives no host name, because that resolves only on the cluster's nodes.
func (s Start) Endpoints() fleet.Endpoints {
	ip := s.Self.IP
	if net.ParseIP(s.NodeAddress) != nil {
		ip = s.NodeAddress
	}
	dashboardHost := s.flag("--dashboard-host", s.Settings.DashboardHost)
	if net.ParseIP(dashboardHost).IsUnspecified() {
		dashboardHost = ip
	}
	return fleet.Endpoints{
		Ray:          net.JoinHostPort(ip, s.flag("--port", strconv.Itoa(s.Settings.Port))),
		DashboardURL: "http://" + net.JoinHostPort(dashboardHost, s.flag("--dashboard-port", strconv.Itoa(s.Settings.DashboardPort))),
	}
}

// Args returns the arguments of the ray command, which exits once Ray is running. If a flag is repeated, Ray uses the last.
// They omit --block, because with it Ray would stop all its processes as soon as one of them died.
func (s Start) Args() ([]string, error) {
	args := []string{"start", "--disable-usage-stats", "--log-color=false", "--node-ip-address=" + s.nodeAddress()}
	if s.Self.Tags.IsHead() {
		args = append(args, "--head", "--no-monitor", "--include-dashboard=true", "--dashboard-host="+s.Settings.DashboardHost,
			"--port="+strconv.Itoa(s.Settings.Port),
			"--dashboard-port="+strconv.Itoa(s.Settings.DashboardPort),
			"--ray-client-server-port="+strconv.Itoa(s.Settings.ClientPort))
	} else {
		args = append(args, "--address="+s.Self.HeadAddress)
	}
	if port := s.Settings.MetricsPort; port != 0 && !s.flagsTakePort(port) {
		args = append(args, "--metrics-export-port="+strconv.Itoa(port))
	}
	resources, err := resourceFlags(s.Template.Shape.Resources)
	labels := fleet.Merge(s.Self.Placement.Labels(), s.Template.Shape.Labels,
		scheduling.Labels{scheduling.LabelHostname: s.Self.Hostname, scheduling.LabelIP: s.Self.IP})
	args = append(args, "--labels="+strings.Join(fleet.Pairs(labels), ","))
	return slices.Concat(args, resources, s.Settings.Flags, s.Template.RayStartFlags), err
}

// defaultEnv is what Ray gets unless the user's env says otherwise.
var defaultEnv = map[string]string{
	// Images that were built weeks apart differ in Python's patch version.
	"RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL": "minor",
	// Ray's own limits of 30 to 60 seconds are too short for a busy machine or a cold disk.
	"RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "150",
	"RAY_DASHBOARD_STARTUP_TIMEOUT_S":                    "180",
	"RAY_raylet_start_wait_time_s":                       "60",
	// By default Ray tells the autoscaler of only 100 shapes of demand from each node, and 1,000 placement groups.
	"RAY_max_resource_shapes_per_load_report": "-1",
	// This setting has no value for "unlimited": -1 would mean one.
	"RAY_max_placement_group_load_report_size": strconv.Itoa(math.MaxInt32),
}

// failoverEnv is added to defaultEnv in a cluster with high availability.
var failoverEnv = map[string]string{
	// Ray's processes exit after this long without the GCS. A worker's agent gives up on its head sooner.
	"RAY_gcs_rpc_server_reconnect_timeout_s": "600",
	// Without keepalives, a connection to a head that has vanished stays in use for minutes.
	"RAY_grpc_client_keepalive_time_ms":    "10000",
	"RAY_grpc_client_keepalive_timeout_ms": "10000",
}

// Env returns the NAME=VALUE pairs that Ray itself needs.
func (s Start) Env(token string) []string {
	defaults := maps.Clone(defaultEnv)
	if s.Template.HighAvailability || s.Self.HighAvailability {
		maps.Copy(defaults, failoverEnv)
		if !s.Self.Tags.IsHead() {
			// A Python process that starts during a takeover exits after three of these waits, and the raylet takes a minute to notice that.
			defaults["RAY_gcs_rpc_server_connect_timeout_s"] = "20"
		}
	}
	maps.DeleteFunc(defaults, func(name, _ string) bool { return s.Template.Env[name] != "" })
	return append(slices.Concat(fleet.Pairs(defaults), s.ExtraEnv, authEnv(token)),
		"RAY_enable_autoscaler_v2=1",
		"RAY_CLOUD_INSTANCE_ID="+s.Self.ID,
		"RAY_NODE_TYPE_NAME="+s.Self.Tags.Group,
		// A dashboard that is restarted does not inherit --disable-usage-stats.
		"RAY_USAGE_STATS_ENABLED=0",
		// Ray posts to its usage server even when told not to collect.
		"RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1",
	)
}

// ClientEnv returns the NAME=VALUE pairs with which ray.init() and Ray's commands reach a cluster.
func ClientEnv(endpoints fleet.Endpoints, token string) []string {
	return append([]string{"RAY_ADDRESS=" + endpoints.Ray, "RAY_API_SERVER_ADDRESS=" + endpoints.DashboardURL}, authEnv(token)...)
}

func authEnv(token string) []string {
	return []string{"RAY_AUTH_MODE=token", "RAY_AUTH_TOKEN=" + token}
}

// resourceFlags always names the CPUs and GPUs, so that Ray does not count the machine's own.
func resourceFlags(resources scheduling.Resources) ([]string, error) {
	flags := []string{"--num-cpus=" + resources[scheduling.CPU].String(), "--num-gpus=" + resources[scheduling.GPU].String()}
	custom := scheduling.Resources{}
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		switch name {
		case scheduling.CPU, scheduling.GPU:
		case scheduling.Memory:
			flags = append(flags, "--memory="+resources[name].String())
		case scheduling.ObjectStoreMemory:
			flags = append(flags, "--object-store-memory="+resources[name].String())
		default:
			custom[name] = resources[name]
		}
	}
	encoded, err := json.Marshal(custom)
	return append(flags, "--resources="+string(encoded)), err
}
