package vm_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/vm"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/vm/vmtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// awkwardText has what a shell would act on, and what the script's own template would.
const awkwardText = "it's \"$(pwd)\" `pwd` $HOME \\t * é日本\nEND\n@SEED@ @DIGEST@ #CLOUD_FUNCTIONS"

func TestQuoteGivesOneUnchangedWord(t *testing.T) {
	for _, text := range []string{"", "'", `'\''`, awkwardText} {
		if got, err := exec.Command("bash", "-c", "printf '[%s]' "+fleet.ShellQuote(text)).Output(); string(got) != "["+text+"]" {
			t.Errorf("%q reaches the shell as %q: %v", text, got, err)
		}
	}
}

// TestAwkwardTextSurvivesUserData includes the script that ends the VM, which is the shell's own copy of the functions.
func TestAwkwardTextSurvivesUserData(t *testing.T) {
	const agent = "#!/bin/sh\n"
	script, err := vm.Script(vm.Seed{Store: awkwardText}, store.DigestOf([]byte(agent)), `
fetch_agent() { printf %s `+fleet.ShellQuote(agent)+` >"$1"; }
delete_vm() { printf %s `+fleet.ShellQuote(awkwardText)+` >"$RAYFLEET_ROOT/deleted"; }`)
	if err != nil {
		t.Fatal(err)
	}
	poweredOff := make(chan struct{})
	// These functions ask no metadata server.
	machine := vmtest.Boot(t, script, "http://127.0.0.1:1", func() { close(poweredOff) })
	select {
	case <-poweredOff:
	case <-time.After(time.Minute):
		t.Fatal("the VM never ended")
	}
	seed, err := vm.ReadSeed(filepath.Join(machine.Root, "opt/rayfleet/seed.json"))
	deleted, _ := os.ReadFile(filepath.Join(machine.Root, "deleted"))
	if err != nil || seed.Store != awkwardText || string(deleted) != awkwardText || machine.Console() != "" {
		t.Errorf("the seed has %q and the ending saw %q: %v", seed.Store, deleted, err)
	}
}

func TestOnlyAHeadOutlivesAReboot(t *testing.T) {
	// The agent's first run ends in a reboot, and its second in a crash.
	const agent = `#!/bin/sh
[ -e "$RAYFLEET_ROOT/runs" ] || touch "$RAYFLEET_ROOT/rebooting"
echo >>"$RAYFLEET_ROOT/runs"`
	for group, want := range map[string]int{fleet.HeadGroup: 2, "cpu": 1} {
		script, err := vm.Script(vm.Seed{Boot: cloud.Boot{Tags: cloud.Tags{Group: group}}}, store.DigestOf([]byte(agent)), `
fetch_agent() { printf %s `+fleet.ShellQuote(agent)+` >"$1"; }
delete_vm() { :; }`)
		if err != nil {
			t.Fatal(err)
		}
		poweredOff := make(chan struct{})
		machine := vmtest.Boot(t, script, "http://127.0.0.1:1", func() { close(poweredOff) })
		select {
		case <-poweredOff:
		case <-time.After(time.Minute):
			t.Fatal("the VM never ended")
		}
		if runs, err := os.ReadFile(filepath.Join(machine.Root, "runs")); len(runs) != want {
			t.Errorf("the agent of a VM of group %s ran %d times (%v), want %d", group, len(runs), err, want)
		}
	}
}
