//go:build acceptance

package acceptance

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/prometheus/procfs"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
)

// These are as long as builtVersion.
const (
	brokenVersion = "0.2.1-broken"
	laterVersion  = "0.3.0-tested"
	lastVersion   = "0.4.0-tested"
)

// switchTo has Terraform use another release, made by editing the built program, and returns its digest.
func (w workspace) switchTo(version string) fleet.Digest {
	program, err := os.ReadFile(rayfleetPath)
	w.must(err)
	program = bytes.ReplaceAll(program, []byte(builtVersion), []byte(version))
	if version == brokenVersion {
		// Its autoscaler refuses the arguments that a head starts it with.
		program = bytes.ReplaceAll(program, []byte("local-vm"), []byte("local-xx"))
	}
	plugins := w.TempDir()
	file := filepath.Join(plugins, "program")
	w.must(os.WriteFile(file, program, 0o600))
	release, _, _ := strings.Cut(version, "-")
	w.must(exec.Command("../scripts/install.sh", file, plugins, release, runtime.GOOS+"_"+runtime.GOARCH).Run())
	w.run(succeeds, "init", "-upgrade", "-plugin-dir", plugins)
	return store.DigestOf(program)
}

func (s *fixture) digestOf(file string) fleet.Digest {
	data, err := os.ReadFile(file)
	s.must(err)
	return store.DigestOf(data)
}

// requireAutoscaler checks the program of the one autoscaler that runs from below a directory.
func (s *fixture) requireAutoscaler(dir string, want fleet.Digest) {
	s.Helper()
	var running []fleet.Digest
	s.eventually("an autoscaler runs", func() bool {
		all, err := procfs.AllProcs()
		s.must(err)
		for _, proc := range all {
			if args, _ := proc.CmdLine(); len(args) > 1 && strings.HasPrefix(args[0], dir+"/") && args[1] == "autoscaler" {
				running = append(running, s.digestOf(args[0]))
			}
		}
		return len(running) > 0
	})
	if !slices.Equal(running, []fleet.Digest{want}) {
		s.Fatalf("the autoscalers are %v, want %s", running, want)
	}
}

// withSource gives the workspace the directory src, for files and working_dir.
func (w workspace) withSource() workspace {
	w.must(os.CopyFS(filepath.Join(w.path, "src"), fstest.MapFS{"hello.sh": {Data: []byte("#!/bin/sh\necho hello\n")}}))
	return w
}

// fullJob has all the attributes that go together.
func fullJob() string {
	selector := `entrypoint_label_selector = { "ray.io/node-group" = "cpu" }`
	// That Ray has no such option.
	if strings.Contains(rayVersion, "version 2.52.") {
		selector = ""
	}
	return job("hello", "sh hello.sh", selector+`
  working_dir               = "src"
  excludes                  = ["*.log"]
  runtime_env               = jsonencode({ env_vars = { GREETING = "hello" } })
  entrypoint_resources      = { CPU = 0.5 }
  triggers                  = { night = "1" }
  active_deadline           = "1h"
  max_retries               = 2
  deletion_rules            = [{ on = "failed", policy = "delete_workers", ttl = "1h" }]
  timeouts                  = { create = "10m", update = "11m", delete = "12m" }`)
}

func TestAnUpgradeChangesOnlyTheAutoscaler(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	metrics := fmt.Sprintf("metrics_address = \"127.0.0.1:%d\"", cloudFixture{fixture: s}.freePort())
	config := func(minimum int, cluster string) string {
		return strings.Replace(s.everything("cpu", 2, minimum), "max_workers", metrics+"\n  "+cluster+"\n  max_workers", 1) + fullJob()
	}
	w := s.newWorkspace(config(1, "")).withSource()
	defer w.run(succeeds, "destroy", "-auto-approve")
	s.requireContains(w.run(succeeds, "apply", "-auto-approve"), fmt.Sprintf("agent_version = %q", builtVersion))
	s.awaitJob("hello", fleet.JobSucceeded)
	d := s.startDriver()
	busy, vms := d.occupy("work", 1)[0], s.vms()

	// A release whose autoscaler does not start fails the apply, and is planned again.
	w.switchTo(brokenVersion)
	s.requireContains(w.run(fails, "apply", "-auto-approve"), "Cannot upgrade the cluster", "still runs version "+builtVersion, "unknown flag")
	// An edit that would replace the workers waits for the upgrade, because the old agent may not know the setting.
	w.write(config(1, `activate = "true"`))
	s.requireContains(w.run(fails, "apply", "-auto-approve"), "still runs version "+builtVersion)
	w.write(config(1, ""))
	s.requireAutoscaler(s.store, s.digestOf(rayfleetPath))

	agent := w.switchTo(laterVersion)
	output := w.run(succeeds, "apply", "-auto-approve")
	s.requireContains(output, fmt.Sprintf("agent_version = %q -> %q", builtVersion, laterVersion), "0 added, 1 changed, 0 destroyed")
	if strings.Contains(output, "Warning") || !slices.Equal(s.vms(), vms) {
		t.Fatalf("the VMs went from %v to %v in:\n%s", vms, s.vms(), output)
	}
	s.requireAutoscaler(s.store, agent)
	w.requireEmptyPlans()

	// The new autoscaler launches its own release, and keeps the old worker.
	w.apply(config(2, ""))
	workers := s.awaitSize("cpu", 2)
	added := slices.DeleteFunc(workers, func(vm string) bool { return vm == busy })
	if len(added) != 1 || s.digestOf(filepath.Join(s.store, "vms", added[0], "terraform-provider-rayfleet")) != agent {
		t.Fatalf("beside %s there should be one worker, of the new release: %v", busy, added)
	}
	d.finish("work")
	d.stop()

	w.apply(config(2, "suspend = true\n  suspend_options = { force = true }"))
	s.awaitNoVM(lifecycle.Suspended)
	w.switchTo(lastVersion)
	s.requireContains(w.run(succeeds, "apply", "-auto-approve"), fmt.Sprintf("-> %q", lastVersion))
	if vms := s.vms(); len(vms) > 0 {
		t.Fatalf("the upgrade of a suspended cluster launched %v", vms)
	}
	w.requireEmptyPlans()
	w.record("local", dir.New(s.store), nil)
}
