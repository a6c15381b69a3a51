//go:build acceptance

package acceptance

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// TestBadInputIsRefusedAtPlanTime gives each case a line of its own, to show that its error points at that line.
func TestBadInputIsRefusedAtPlanTime(t *testing.T) {
	t.Parallel()
	const (
		cluster  = "rayfleet_cluster"
		nodeType = "rayfleet_node_type"
		group    = "rayfleet_worker_group"
		request  = "rayfleet_capacity_request"
		job      = "rayfleet_job"
	)
	type badInput struct{ resource, line, others, want string }
	for name, cases := range map[string][]badInput{
		"validation": {
			{cluster, `name = "My Cluster"`, "", "lowercase letters"},
			{cluster, `name = "../up"`, "", "not a valid name"},
			{cluster, `max_workers = -1`, "", "whole number from 0"},
			{cluster, `max_workers = 1.5`, "", "whole number from 0"},
			{cluster, `max_hourly_cost = -1`, "", "at least 0"},
			{cluster, `max_resources = { gpu = 1 }`, "", `write "GPU"`},
			{cluster, `labels = { "a b" = "c" }`, "", "label key"},
			{cluster, `head = { resources = { cpu = 1 } }`, "", `write "CPU"`},
			{cluster, `timeouts = { create = "10" }`, "", "not a duration"},
			{nodeType, `cluster = "demo"`, "", "not its name"},
			{nodeType, `resources = { gpu = 1 }`, "", `write "GPU"`},
			{nodeType, `resources = { memory = 16 }`, "", "16 * 1024 * 1024 * 1024"},
			{nodeType, `resources = { CPU = 0.5 }`, "", "whole number"},
			{nodeType, `resources = { CPU = -1 }`, "", "negative"},
			{nodeType, `resources = { CPU = null }`, "", "is null"},
			{nodeType, `labels = { zone = "-a" }`, "", "value \"-a\""},
			{nodeType, `labels = { "ray.io/node-group" = "a" }`, "", "set on every node"},
			{nodeType, `env = { RAY_AUTH_MODE = "disabled" }`, "", "set by Rayfleet"},
			{nodeType, `env = { RAY_OVERRIDE_LABELS = "a=b" }`, "", "JSON object"},
			{nodeType, `market = "cheap"`, "", "one of"},
			{nodeType, `files = { "../up" = "a" }`, "", "cannot be a destination"},
			{nodeType, `ray_start_flags = ["--num-cpus=4"]`, "", "use the attribute resources"},
			{nodeType, `ray_start_flags = ["--port 1"]`, "", "not one flag"},
			{cluster, `ray_version = "2.40.0"`, "", "needs 2.52 or later"},
			{group, `name = "head"`, "", "group of the head"},
			{group, `idle_timeout = "soon"`, "", "not a duration"},
			{group, `drain_timeout = "-5m"`, "", "negative"},
			{group, `replicas = -1`, "", "whole number from 0"},
			{group, `max_replicas = 2.5`, "", "whole number from 0"},
			{group, `min_replicas = 3`, "max_replicas = 2", "min_replicas is 3 and max_replicas is 2"},
			{group, `replicas = null`, "autoscaling = false", "Set replicas"},
			{request, `selector = { zone = "in(a" }`, "", "not a selector"},
			{group, `suspend_options = { force = true, grace_period = "1m" }`, "", "Remove one"},
			{job, `cluster = null`, "", "Set cluster"},
			{job, `runtime_env = "pip"`, "", "JSON object"},
			{job, `shutdown_after_job_finishes = true`, `deletion_policy = "delete_self"`, "Keep one"},
			{job, `deletion_rules = [{ on = "failed", policy = "delete_self" }]`, `deletion_policy = "delete_none"`, "Keep one"},
			{job, `ttl_after_finished = "1m"`, "", "set one of them"},
			{job, `deletion_policy = "delete_workers"`, `cluster_selector = { a = "b" }`, "not its own"},
			{request, `quantity = -1`, "", "whole number from 0"},
		},
		"awkward text": {
			{cluster, `name = "it's"`, "", "not a valid name"},
			{cluster, `name = "a\n"`, "", "not a valid name"},
			{nodeType, `name = "$(pwd)"`, "", "not a valid name"},
			{group, `name = "é"`, "", "not a valid name"},
			{group, `node_type = "a\"b"`, "", "not a valid name"},
			{request, `name = "a;b"`, "", "not a valid name"},
			{job, `name = "a\nb"`, "", "not a valid name"},
			{job, `cluster = "$(pwd).0123456789abcdef"`, "", "not the id of a cluster"},
			{cluster, `ray_version = "2.54.0\n"`, "", "not a release"},
			{cluster, `labels = { a = "é" }`, "", "Label value"},
			{nodeType, `labels = { a = "b\n" }`, "", "Label value"},
			{nodeType, `labels = { "$(pwd)" = "b" }`, "", "label key"},
			{nodeType, `instance_type = "a'b"`, "", "Label value"},
			{nodeType, `resources = { "a\nb" = 1 }`, "", "control character"},
			{job, `entrypoint_resources = { "é" = 1 }`, "", "outside ASCII"},
			{nodeType, `resources = { "accelerator_type:$(pwd)" = 1 }`, "", "also becomes a label value"},
			{nodeType, `env = { "A$(pwd)" = "b" }`, "", "not a variable name"},
			{nodeType, `env = { A = "\u0000" }`, "", "NUL"},
			{nodeType, `env = { RAY_OVERRIDE_LABELS = jsonencode({ a = "$(pwd)" }) }`, "", "Label value"},
			{nodeType, `secret_env = { "É" = "b" }`, "", "not a variable name"},
			{nodeType, `files = { "a\nb" = "a" }`, "", "cannot be a destination"},
			{nodeType, `ray_start_flags = ["--a\n--b"]`, "", "not one flag"},
			{request, `selector = { a = "in(é)" }`, "", "not a selector"},
		},
		"lookup": {
			{nodeType, `resources = { "accelerator_type:L4" = 1 }`, `labels = { "ray.io/accelerator-type" = "T4" }`, "one accelerator type"},
			{cluster, `head = { resources = { TPU = 4 } }`, "", "metadata server"},
			{cluster, `head = { files = { "/etc/a" = "a" } }`, "", "would overwrite"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t)
			config := s.config("")
			wanted, lineOfResource := map[int]badInput{}, map[int]int{}
			nextLine := func() int { return strings.Count(config, "\n") + 1 }
			for i, c := range cases {
				first := nextLine()
				config += fmt.Sprintf("resource %q \"case%d\" {\n%s\n", c.resource, i, c.others)
				for _, line := range requiredLines[c.resource] {
					if strings.Fields(line)[0] != strings.Fields(c.line)[0] {
						config += line + "\n"
					}
				}
				wanted[nextLine()], lineOfResource[first] = c, nextLine()
				config += c.line + "\n}\n"
			}
			w := s.newWorkspace(s.config(""))
			w.write(config)
			output := w.run(fails, "plan", "-json")
			for line := range strings.Lines(output) {
				var event struct {
					Diagnostic struct {
						Summary, Detail string
						Range           struct{ Start struct{ Line int } }
					}
				}
				s.must(json.Unmarshal([]byte(line), &event))
				at := event.Diagnostic.Range.Start.Line
				// OpenTofu puts an error about a nested attribute on the resource's first line, so the summary must name it.
				if line, found := lineOfResource[at]; found && strings.Contains(event.Diagnostic.Summary, " in "+strings.Fields(wanted[line].line)[0]+".") {
					at = line
				}
				if strings.Contains(event.Diagnostic.Detail, wanted[at].want) {
					delete(wanted, at)
				}
			}
			for _, c := range wanted {
				t.Errorf("%s with %s got no error with %q on that line", c.resource, c.line, c.want)
			}
			if t.Failed() {
				t.Log(output)
			}
		})
	}
}
