package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// TestMain is also the node that the test's VMs run, since a VM runs a copy of the program that launched it.
func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == "node" {
		fmt.Println(standInNode(os.Args[3]))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// standInNode leaves processes of each kind that is hard to find, and notes their pids.
func standInNode(dir string) error {
	host, _, err := OnVM(dir)
	if err == nil {
		_, err = host.Prepare(context.Background())
	}
	if err != nil {
		return err
	}
	return exec.Command("sh", "-c", `
		echo $PPID >> starting
		(setsid sleep 600 & echo $! >> starting)
		(env -i sleep 600 & echo $! >> starting)
		setsid env -i sleep 600 & echo $! >> starting
		env > environment; mv starting pids; wait`).Run()
}

func newCloud(t *testing.T) *localCloud {
	return &localCloud{root: t.TempDir() + "/" + vmsFolder, rayPath: "true"}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw that", what)
		}
	}
}

// launchOne returns a VM and its processes, the node first.
func launchOne(t *testing.T, c *localCloud, owner cloud.Owner) (vmDir, []int) {
	t.Helper()
	ids, err := c.Launch(t.Context(), cloudtest.Request(owner, fleet.Order{}, 1))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Terminate(context.Background(), ids) })
	var text []byte
	eventually(t, "the VM has booted", func() bool {
		text, err = os.ReadFile(c.vm(ids[0]).file("work/pids"))
		return err == nil
	})
	var pids []int
	for field := range strings.FieldsSeq(string(text)) {
		pid, _ := strconv.Atoi(field)
		pids = append(pids, pid)
	}
	return c.vm(ids[0]), pids
}

func alive(pids []int) (count int) {
	for _, pid := range pids {
		if proc, err := procfs.NewProc(pid); err == nil {
			if stat, err := proc.Stat(); err == nil && stat.State != "Z" {
				count++
			}
		}
	}
	return count
}

func TestContract(t *testing.T) { cloudtest.Run(t, newCloud(t), fleet.Machine{}, fleet.Network{}) }

func TestTerminateEndsTheWholeVMAndNoOther(t *testing.T) {
	c, owner := newCloud(t), cloudtest.NewOwner()
	terminated, terminatedPIDs := launchOne(t, c, owner)
	spared, sparedPIDs := launchOne(t, c, owner)
	if err := c.Terminate(t.Context(), []string{terminated.id()}); err != nil {
		t.Fatal(err)
	}
	if alive(terminatedPIDs) != 0 || alive(sparedPIDs) != 4 {
		t.Fatalf("%d processes of the terminated VM live, and %d of the other's 4", alive(terminatedPIDs), alive(sparedPIDs))
	}
	if _, err := os.Stat(scratchDir(owner)); err != nil {
		t.Fatalf("the cluster's scratch directory went before its last VM: %v", err)
	}
	if err := c.Terminate(t.Context(), []string{spared.id()}); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{scratchDir(owner), string(terminated), string(spared)} {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s is left", path)
		}
	}
}

func TestAVMWhoseNodeDiedIsStoppedUntilTerminated(t *testing.T) {
	c, owner := newCloud(t), cloudtest.NewOwner()
	vm, pids := launchOne(t, c, owner)
	// The last process has neither the VM's marker nor its session, so nothing can find it once its parent has ended.
	t.Cleanup(func() { _ = syscall.Kill(pids[3], syscall.SIGKILL) })
	if err := syscall.Kill(pids[0], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the node's process group has ended", func() bool { return alive(pids[2:3]) == 0 })
	eventually(t, "the VM is listed as stopped", func() bool {
		vms, err := c.List(t.Context(), owner)
		return err == nil && len(vms) == 1 && vms[0].Stopped
	})
	if err := c.Terminate(t.Context(), []string{vm.id()}); err != nil || alive(pids[:3]) != 0 {
		t.Fatalf("%d processes live (%v)", alive(pids[:3]), err)
	}
}

func TestSettingsThatNeedRootAreRefused(t *testing.T) {
	current, err := user.Current()
	if err == nil {
		err = check(fleet.Machine{Settings: fleet.Settings{User: current.Username, Activate: "source venv/bin/activate"}}, fleet.InstanceTypeInfo{})
	}
	if err != nil {
		t.Error(err)
	}
	for want, settings := range map[string]fleet.Settings{
		"remove host_commands": {HostCommands: []string{"mount /data"}},
		"remove user":          {User: "someone-else"},
	} {
		if err := check(fleet.Machine{Settings: settings}, fleet.InstanceTypeInfo{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v", settings, err)
		}
	}
}

func TestAVMInheritsNothingOfTerraformOrAnotherRay(t *testing.T) {
	for _, name := range []string{"TF_VAR_password", "RAY_ADDRESS", "RAY_AUTH_TOKEN", "RAY_OVERRIDE_LABELS"} {
		t.Setenv(name, "private")
	}
	t.Setenv("HF_HOME", "shared")
	vm, _ := launchOne(t, newCloud(t), cloudtest.NewOwner())
	env, err := os.ReadFile(vm.file("work/environment"))
	if err != nil || strings.Contains(string(env), "=private") || !strings.Contains(string(env), "HF_HOME=shared") {
		t.Fatalf("the VM's environment (%v):\n%s", err, env)
	}
}

func TestAMissingStoreOrDamagedVMIsNotAnEmptyListing(t *testing.T) {
	if _, err := (&localCloud{root: t.TempDir() + "/missing/vms"}).List(t.Context(), cloud.Owner{}); err == nil {
		t.Error("a missing store was listed")
	}
	c := newCloud(t)
	if err := errors.Join(os.MkdirAll(string(c.vm("vm-1")), 0o700), os.WriteFile(c.vm("vm-1").recordFile(), []byte("{"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if _, err := c.List(t.Context(), cloud.Owner{}); err == nil {
		t.Error("a damaged VM was left out of the listing")
	}
}

func TestAnInstanceTypeHasTheResourcesAndPricesOfThePriceList(t *testing.T) {
	c := newCloud(t)
	c.priceList = PriceList{
		"gpu": {Resources: fleet.Amounts{"CPU": 4, "GPU": 1, "accelerator_type:T4": 1}, Prices: map[fleet.Market]float64{fleet.Spot: 0.3}},
		"tpu": {Resources: fleet.Amounts{"TPU": 1}},
	}
	info, err := c.Describe(t.Context(), fleet.Machine{InstanceType: "gpu"})
	if err != nil || info.Defaults.Resources["CPU"].Float() != 4 || info.Defaults.Labels["ray.io/accelerator-type"] != "T4" || info.Prices[fleet.Spot] != 0.3 {
		t.Errorf("the instance type is %+v (%v)", info, err)
	}
	for instanceType, want := range map[string]string{"gup": "choose from gpu, tpu", "tpu": "custom resource of another name", "": "<nil>"} {
		if _, err := c.Describe(t.Context(), fleet.Machine{InstanceType: instanceType}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("the error for %q is %v, want %q", instanceType, err, want)
		}
	}
}
