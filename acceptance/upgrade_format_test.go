//go:build acceptance && released

package acceptance

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

var releasedDir = flag.String("released", "", "the directory in which make test-upgrade has built version 0.1.0")

// release is a program, installed in a plugin directory of its own.
type release struct{ version, program, plugins string }

func installRelease(t *testing.T, installer, program, version string) release {
	r := release{version, program, t.TempDir()}
	if output, err := exec.Command(installer, program, r.plugins, version, runtime.GOOS+"_"+runtime.GOARCH).CombinedOutput(); err != nil {
		t.Fatalf("installing %s: %v\n%s", version, err, output)
	}
	return r
}

// format2Releases are today's source with a format 2. The autoscaler of broken takes over the ledger, but cannot read Ray's state.
type format2Releases struct{ broken, first, second release }

func buildFormat2Releases(t *testing.T) format2Releases {
	built := filepath.Join(t.TempDir(), "built")
	output, err := exec.Command("env", "CGO_ENABLED=0", "go", "build", "-tags", "format2", "-ldflags", "-s -w -X main.version="+builtVersion, "-o", built, "..").CombinedOutput()
	program, readErr := os.ReadFile(built)
	if err != nil || readErr != nil {
		t.Fatalf("building with format 2: %v, %v\n%s", err, readErr, output)
	}
	variant := func(program []byte, version string) release {
		file := filepath.Join(t.TempDir(), "terraform-provider-rayfleet")
		if err := os.WriteFile(file, bytes.ReplaceAll(program, []byte(builtVersion), []byte(version)), 0o700); err != nil {
			t.Fatal(err)
		}
		r := installRelease(t, "../scripts/install.sh", file, version[:len("0.0.0")])
		r.version = version
		return r
	}
	broken := bytes.ReplaceAll(program, []byte("Service/GetClusterResourceState"), []byte("Service/GetClusterResourceXxxxx"))
	return format2Releases{variant(broken, brokenVersion), variant(program, laterVersion), variant(program, lastVersion)}
}

func (w workspace) use(r release) {
	w.Helper()
	w.run(succeeds, "init", "-upgrade", "-plugin-dir", r.plugins)
}

// formats returns the formats that a stored document holds, and the data of the outer one.
func (s *fixture) formats(key string) ([]int, string) {
	data, err := os.ReadFile(filepath.Join(s.store, key))
	s.must(err)
	var stored struct {
		Format int
		Data   json.RawMessage
		Newer  []struct{ Format int }
	}
	s.must(json.Unmarshal(data, &stored))
	formats := []int{stored.Format}
	for _, newer := range stored.Newer {
		formats = append(formats, newer.Format)
	}
	return formats, string(stored.Data)
}

func (s *fixture) awaitFormats(key string, want ...int) (data string) {
	s.Helper()
	s.eventually(fmt.Sprintf("%s has the formats %v", key, want), func() bool {
		var formats []int
		formats, data = s.formats(key)
		return slices.Equal(formats, want)
	})
	return data
}

func TestABusyClusterIsUpgradedToFormat2(t *testing.T) {
	if *releasedDir == "" {
		t.Fatal("run this test with make test-upgrade")
	}
	released := installRelease(t, filepath.Join(*releasedDir, "scripts/install.sh"), filepath.Join(*releasedDir, "terraform-provider-rayfleet"), "0.1.0")
	today := release{builtVersion, rayfleetPath, pluginsPath}
	later := buildFormat2Releases(t)
	// The helpers need a command that reads both formats.
	rayfleetPath = later.first.program
	t.Cleanup(func() { rayfleetPath = today.program })
	for name, old := range map[string]release{"from 0.1.0": released, "from today": today} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			upgradeToFormat2(newFixture(t), old, later)
		})
	}
}

func upgradeToFormat2(s *fixture, old release, later format2Releases) {
	const (
		specKey   = "spec/" + clusterName + "/cluster.json"
		groupKey  = "spec/" + clusterName + "/groups/cpu.json"
		headKey   = "heads/" + clusterName + "/head.json"
		ledgerKey = "status/" + clusterName + "/ledger.json"
	)
	wait, endWait := s.gate("running")
	finished, requireFinishedStarts := s.counted("finished", "true")
	running, requireRunningStarts := s.counted("running", wait)
	config := func(workers int) string {
		return s.oneGroup("", fmt.Sprintf("min_replicas = %d\n replicas = %[1]d\n max_replicas = 2", workers)) +
			job("finished", finished, "") + job("running", running, "")
	}
	w := workspace{s, s.TempDir()}
	w.write(config(1))
	w.use(old)
	defer func() {
		w.use(later.second)
		w.run(succeeds, "destroy", "-auto-approve")
	}()
	w.run(succeeds, "apply", "-auto-approve")
	s.awaitJob("finished", fleet.JobSucceeded)
	d := s.startDriver()
	d.occupy("work", 1)
	vms := s.vms()
	requireUndisturbed := func(autoscaler release) {
		s.Helper()
		s.requireAutoscaler(s.store, s.digestOf(autoscaler.program))
		requireFinishedStarts(1)
		requireRunningStarts(1)
		if !slices.Equal(s.vms(), vms) {
			s.Fatalf("the VMs went from %v to %v", vms, s.vms())
		}
	}

	// The broken autoscaler writes the ledger in both formats, and Terraform is killed. The head rolls back by itself.
	w.use(later.broken)
	w.interrupt("apply", syscall.SIGKILL, "the new autoscaler has written the ledger", func() bool {
		formats, _ := s.formats(ledgerKey)
		return slices.Equal(formats, []int{1, 2})
	})
	w.awaitProvidersEnd()
	s.awaitFormats(ledgerKey, 1)
	s.awaitFormats(headKey, 1)
	requireUndisturbed(old)
	w.use(old)
	w.requireEmptyPlans()

	w.use(later.first)
	s.requireContains(w.run(succeeds, "apply", "-auto-approve"), fmt.Sprintf("%q -> %q", old.version, laterVersion), "0 added, 1 changed, 0 destroyed")
	requireUndisturbed(later.first)
	s.awaitFormats(headKey, 2)
	s.awaitFormats(specKey, 1, 2)
	w.requireEmptyPlans()

	// The next edit and the next launch are stored in format 2 alone.
	w.apply(config(2))
	s.awaitSize("cpu", 2)
	if added := slices.DeleteFunc(s.vms(), func(vm string) bool { return slices.Contains(vms, vm) }); len(added) != 1 {
		s.Fatalf("want one new VM beside %v, got %v", vms, added)
	}
	vms = s.vms()
	s.requireContains(s.awaitFormats(groupKey, 2), `"owner_id":`)
	s.requireContains(s.awaitFormats(ledgerKey, 2), `"job_records":`)

	// The old provider and the old command refuse the cluster, and the old gc leaves it alone.
	w.use(old)
	s.requireContains(w.run(fails, "apply", "-auto-approve"), store.ErrNewerFormat.Error(), "upgrade the provider")
	status := exec.Command(old.program, "status", s.name)
	gc := exec.Command(old.program, "gc", "--delete")
	status.Env = append(os.Environ(), s.account.Env...)
	gc.Env = status.Env
	output, _ := status.CombinedOutput()
	s.requireContains(string(output), store.ErrNewerFormat.Error(), "upgrade the provider")
	if output, err := gc.CombinedOutput(); err != nil {
		s.Fatalf("the old gc failed: %v\n%s", err, output)
	}

	// The head's old node agent still sees upgrades, and rolls back to the format 2 autoscaler.
	w.use(later.broken)
	s.requireContains(w.run(fails, "apply", "-auto-approve"), "Cannot upgrade the cluster", "still runs version "+laterVersion)
	requireUndisturbed(later.first)
	w.use(later.second)
	s.requireContains(w.run(succeeds, "apply", "-auto-approve"), fmt.Sprintf("%q -> %q", laterVersion, lastVersion), "0 added, 1 changed, 0 destroyed")

	endWait()
	s.awaitJob("running", fleet.JobSucceeded)
	d.finish("work")
	d.stop()
	requireUndisturbed(later.second)
	w.requireEmptyPlans()
}
