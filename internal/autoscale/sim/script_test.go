package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// TestScripts plays testdata/*.txt at the loop's own speed. A step is some commands, and then what came of them.
// -rewrite replaces the expected text with what happened.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		inWorld(t, 1, func(t *testing.T, w *world) {
			s := &script{T: t, world: w}
			s.must(w.apply("create", 0, inTurn(putCluster(w.clusterSpec()), func(ctx context.Context, c lifecycle.Cluster) error { return c.AwaitHead(ctx) })))
			datadriven.RunTest(t, path, func(_ *testing.T, step *datadriven.TestData) string { return s.play(step) })
			s.must(w.apply("destroy", 0, destroy))
			if w.requireNothingLeft(); w.broken != "" {
				t.Error(w.broken)
			}
		})
	})
}

type script struct {
	*testing.T
	*world
	out []string
}

func (s *script) must(err error) {
	if err != nil {
		s.Fatal(err)
	}
}

func (s *script) say(format string, args ...any) { s.out = append(s.out, fmt.Sprintf(format, args...)) }

func (s *script) play(step *datadriven.TestData) string {
	s.out, s.peak = nil, len(s.workers())
	clear(s.launches)
	clear(s.terminations)
	for line := range strings.Lines(step.Input) {
		name, args, err := datadriven.ParseLine(strings.TrimSpace(line))
		s.must(err)
		if commands[name] == nil {
			step.Fatalf(s, "there is no command %q", name)
		}
		commands[name](s, arguments{s, &datadriven.TestData{Pos: step.Pos, CmdArgs: args}})
	}
	s.tell()
	return strings.Join(s.out, "\n")
}

// tell says what the cloud did during the step, and what the status command and Ray show after it.
func (s *script) tell() {
	total := func(counts map[string]int) (sum int) {
		for count := range maps.Values(counts) {
			sum += count
		}
		return sum
	}
	s.say("launched %d, terminated %d, at most %d VMs at once", total(s.launches), total(s.terminations), s.peak)
	var status lifecycle.Status
	s.must(s.apply("status", 0, func(ctx context.Context, c lifecycle.Cluster) (err error) {
		status, err = c.Status(ctx)
		return err
	}))
	for _, group := range status.Groups {
		s.say("group %s: %d ready, %d pending, %d draining", group.Name, group.Ready, group.Pending, group.Draining)
	}
	if all := s.ray().work; len(all) > 0 {
		waiting := len(slices.DeleteFunc(slices.Clone(all), func(k *work) bool { return k.on != nil }))
		s.say("work: %d running, %d waiting", len(all)-waiting, waiting)
	}
	for _, unmet := range status.Unmet {
		s.say("unmet: %d × %s: %s", unmet.Count, unmet.Demand, unmet.Reason)
	}
	for _, problem := range status.Problems {
		s.say("problem: %s", problem)
	}
	if s.broken != "" {
		s.say("BROKEN: %s", s.broken)
	}
}

type arguments struct {
	*script
	line *datadriven.TestData
}

// subject is the first argument, which has no name.
func (a arguments) subject() string { return a.line.CmdArgs[0].Key }

func (a arguments) text(name, otherwise string) string {
	a.line.MaybeScanArgs(a, name, &otherwise)
	return otherwise
}

func (a arguments) number(name string, otherwise int) int {
	a.line.MaybeScanArgs(a, name, &otherwise)
	return otherwise
}

func (a arguments) length(text string) time.Duration {
	length, err := time.ParseDuration(text)
	a.must(err)
	return length
}

func (a arguments) vm(id string) *vm {
	i := slices.IndexFunc(a.compute.vms, func(v *vm) bool { return v.ID == id })
	if i < 0 {
		a.line.Fatalf(a, "there is no VM %s", id)
	}
	return a.compute.vms[i]
}

func (a arguments) work(bundles int) *work {
	demand := scheduling.Demand{Resources: scheduling.Resources{scheduling.CPU: scheduling.Units(int64(a.number("cpus", 1)))}, Count: bundles}
	if group := a.text("group", ""); group != "" {
		demand.Selectors = []scheduling.Selector{{scheduling.NewConstraint(scheduling.LabelGroup, false, group)}}
	}
	if id := a.text("pinned", ""); id != "" {
		demand.Selectors = []scheduling.Selector{{scheduling.NewConstraint(scheduling.LabelNodeID, false, a.vm(id).node.id)}}
	}
	return &work{demand: demand, length: a.length(a.text("for", "0s"))}
}

var commands = map[string]func(*script, arguments){
	"apply": applyGroup,
	"wait":  func(s *script, a arguments) { s.sleep(a.length(a.subject())) },
	"tasks": func(s *script, a arguments) {
		for range a.number("count", 1) {
			s.ray().add(a.work(1))
		}
	},
	"placement_group": func(s *script, a arguments) {
		placementGroup := a.work(a.number("bundles", 2))
		placementGroup.placementGroup = "spread"
		s.ray().add(placementGroup)
	},
	"boot_takes": func(s *script, a arguments) { s.compute.bootTime = a.length(a.subject()) },
	"quota": func(s *script, a arguments) {
		s.compute.quota, s.compute.quotaRefusesWhole = a.number("vms", -1), a.line.HasArg("refuses_whole_batches")
	},
	"terminations_take": func(s *script, a arguments) { s.compute.stuckUntil = time.Now().Add(a.length(a.subject())) },
	"launches_hang": func(s *script, a arguments) {
		s.compute.hungGroup, s.compute.hungUntil = a.subject(), time.Now().Add(a.length(a.text("for", "")))
	},
	"preempt":   func(s *script, a arguments) { s.preempt(a.vm(a.subject()), a.length(a.text("notice", "0s"))) },
	"crash":     func(s *script, a arguments) { s.stop(a.vm(a.subject())) },
	"protect":   func(_ *script, a arguments) { a.vm(a.subject()).protected = true },
	"unprotect": func(_ *script, a arguments) { a.vm(a.subject()).protected = false },
	"damage":    func(s *script, a arguments) { s.bucket.damage("spec/sim/groups/" + a.subject() + ".json") },
}

// applyGroup creates or edits a group and its node type, and waits as the provider does.
func applyGroup(s *script, a arguments) {
	name := a.subject()
	spec, exists := s.specs().Groups[name]
	if !exists {
		spec = s.groupSpec(name)
		spec.MaxReplicas = new(10)
		s.must(s.apply("node type", 0, putNodeType(s.nodeTypeSpec(name, a.work(1).demand.Resources))))
	}
	spec.Generation++
	spec.MinReplicas, spec.MaxReplicas = a.number("min", spec.MinReplicas), new(a.number("max", *spec.MaxReplicas))
	spec.IdleTimeout = fleet.Duration(a.text("idle_timeout", string(spec.IdleTimeout)))
	err := s.apply(name, 0, inTurn(putGroup(spec), func(ctx context.Context, c lifecycle.Cluster) error { return c.AwaitGroup(ctx, spec) }))
	switch shortfall, short := errors.AsType[*lifecycle.Shortfall](err); {
	case !short:
		s.must(err)
	case shortfall.Joined == 0:
		s.say("apply fails: %v", err)
	default:
		s.say("apply warns: %v", err)
	}
}
