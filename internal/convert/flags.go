package convert

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

var (
	resourceFlags = map[string]string{
		"--num-cpus": scheduling.CPU, "--num-gpus": scheduling.GPU, "--memory": scheduling.Memory, "--object-store-memory": scheduling.ObjectStoreMemory,
	}
	// passedFlags are the other flags that ray.DefaultVersion has. Ray does not start with one that it lacks, and old files have many.
	passedFlags = strings.Fields(`--cgroup-path --dashboard-agent-grpc-port --dashboard-agent-listen-port --dashboard-host --dashboard-port
		--enable-object-reconstruction --enable-resource-isolation --include-log-monitor --max-worker-port --metrics-export-port
		--min-worker-port --no-redirect-output --node-manager-port --node-name --object-manager-port --object-spilling-directory
		--plasma-directory --port --ray-client-server-port --ray-debugger-external --runtime-env-agent-port --system-config
		--system-reserved-cpu --system-reserved-memory --temp-dir --tracing-startup-hook --worker-port-list
		--log-color --log-style --verbose`)
	startSwitches = strings.Fields(`--block --disable-usage-stats --enable-object-reconstruction --enable-resource-isolation --head
		--no-monitor --no-redirect-output --ray-debugger-external --verbose`)
	// defaultFlags are those that every node gets anyway.
	defaultFlags = []string{"--port=6379", "--dashboard-port=8265", "--ray-client-server-port=10001", "--disable-usage-stats", "--include-dashboard=true"}
)

func (c *converter) readFlag(o option, m *machine) {
	resource := resourceFlags[o.name]
	declares := resource != "" || o.name == "--resources" || o.name == "--labels"
	switch {
	case o.literal && slices.Contains(defaultFlags, strings.ToLower(o.String())):
		// A repeated flag's last value wins.
		m.removeFlag(o)
	case o.name == "--labels-file":
		o.drop("The autoscaler must know a node's labels before it launches one. Write them in labels.")
	case o.name == "--include-dashboard":
		o.drop("Rayfleet always starts the dashboard, because jobs go through it, so there is nothing to do.")
	case strings.HasPrefix(o.name, "--redis-") && o.name != "--redis-address":
		o.drop("Rayfleet runs Ray without Redis, and protects it with a token, so there is nothing to do.")
	case o.name == "--redis-address" || !declares && strings.HasPrefix(o.name, "--") && ray.CheckFlag(o.name) != nil:
		o.drop(managedByRayfleetAdvice)
	case !o.literal && declares:
		o.drop(shellAdvice, "resources or labels")
	case !o.literal:
		o.drop(shellAdvice, "ray_start_flags")
	case len(c.findSecrets(o.String())) > 0:
		o.drop(credentialAdvice)
	case resource != "":
		if amount, err := strconv.ParseFloat(strings.ReplaceAll(o.text, "_", ""), 64); err == nil && amount >= 0 {
			m.setResource(o.source, o.name, resource, amount)
		} else if mistake := numberMistake(o.text, resource); mistake != "" {
			o.drop("Its value %s. Set it as %s in resources.", mistake, resource)
		} else {
			o.drop("Its value is not an amount. Give %s in resources.", resource)
		}
	case o.name == "--resources":
		readResourcesFlag(o, m)
	case o.name == "--labels":
		readLabelsFlag(o, m)
	case slices.Contains(passedFlags, o.name):
		m.removeFlag(o)
		m.flags = append(m.flags, o.String())
	default:
		o.drop("It is not a long flag of ray start in Ray %s. If your Ray has it, add it to ray_start_flags.", ray.DefaultVersion)
	}
}

func (m *machine) removeFlag(o option) {
	m.flags = slices.DeleteFunc(m.flags, func(flag string) bool {
		name, _, _ := strings.Cut(flag, "=")
		if name == o.name && flag != o.String() {
			o.drop("The flag is repeated, and as in Ray only its last value counts. Check the value in ray_start_flags.")
		}
		return name == o.name
	})
}

func readResourcesFlag(o option, m *machine) {
	var amounts fleet.Amounts
	if json.Unmarshal([]byte(o.text), &amounts) != nil {
		o.drop("Its value is not a JSON object of numbers. Write the amounts in resources.")
		return
	}
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		m.setResource(o.source, o.name, name, amounts[name])
	}
}

// readLabelsFlag takes KEY=VALUE pairs, or the JSON that older Rays wanted.
func readLabelsFlag(o option, m *machine) {
	var labels scheduling.Labels
	if json.Unmarshal([]byte(o.text), &labels) != nil {
		labels = scheduling.Labels{}
		for pair := range strings.FieldsFuncSeq(strings.Trim(o.text, `"`), func(r rune) bool { return r == ',' }) {
			key, text, found := strings.Cut(pair, "=")
			if !found {
				o.drop("Its value is neither KEY=VALUE pairs nor a JSON object of strings. Write the labels in labels.")
				return
			}
			labels[strings.TrimSpace(key)] = strings.TrimSpace(text)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		m.setLabel(o.source, o.name, key, labels[key])
	}
}
