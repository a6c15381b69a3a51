//go:build acceptance

package provider

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	firstSeed = flag.Int("seed", 1, "the first seed of TestRandomApplies")
	seeds     = flag.Int("seeds", 6, "how many seeds TestRandomApplies runs")
)

const stepsPerSeed = 6

// TestRandomApplies requires that after every successful apply exactly what is declared exists, and that nothing else was replaced.
// A seed fixes the steps, but not the order in which Terraform applies resources.
func TestRandomApplies(t *testing.T) {
	t.Parallel()
	// The seeds mostly wait, so more of them run at once than t.Parallel would allow.
	inParallel(*seeds, func(i int) {
		seed := *firstSeed + i
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			u := user{newWorkspace(t), newConfiguration(uint64(seed))}
			t.Logf("to repeat these steps, run with -seed %d -seeds 1", seed)
			u.apply(u.config.String())
			if seed%3 == 0 {
				t.Log("the state and the specs are those of version 0.1.0")
				u.forgetCreationIDs()
			}
			for range stepsPerSeed {
				u.config.moves = ""
				switch choice := u.config.IntN(12); {
				case choice == 0:
					u.createBeforeDestroy()
				case choice <= 2:
					u.applyStalePlan()
				case choice <= 4:
					u.applyEdits(interruption{os.Interrupt, 1 + u.config.IntN(4)})
				case choice == 5:
					u.applyEdits(interruption{os.Kill, 1 + u.config.IntN(4)})
				default:
					u.applyEdits(interruption{})
				}
				u.requireDeclared()
			}
			u.destroy()
		})
	})
}

type user struct {
	workspace
	config *configuration
}

func (u user) applyEdits(stop interruption) {
	before, names := u.stored(), map[*block]objectName{}
	for _, b := range u.config.blocks {
		names[b] = u.config.nameOf(b)
	}
	args := []string{"apply", "-auto-approve"}
	var replaced []*block
	for i := range 1 + u.config.IntN(3) {
		edit := u.config.randomEdit()
		u.Log(edit.description)
		// After an earlier edit the state may not have the address.
		if edit.taints != nil && i == 0 {
			u.run("taint", edit.taints.address())
		}
		args, replaced = append(args, edit.args...), append(replaced, edit.replaced...)
	}
	u.write(u.config.String())
	if stop.signal == nil {
		u.Log("apply")
		u.run(args...)
	} else {
		u.Logf("apply, and signal it (%v) after %d changes to specs", stop.signal, stop.after)
		state, err := os.ReadFile(u.statePath())
		u.must(err)
		if _, err := u.try(stop, args...); err != nil && stop.signal == os.Kill {
			// At worst Terraform has saved nothing.
			u.must(os.WriteFile(u.statePath(), state, 0o600))
		}
		u.applyUntilDone()
	}

	after := u.stored()
	for _, b := range u.config.blocks {
		name, existed := names[b]
		if !existed || slices.Contains(replaced, b) || slices.Contains(replaced, u.config.blocks[0]) {
			continue
		}
		if was, is := before[name], after[name]; was.CreationID != is.CreationID || was.Work != is.Work {
			u.Fatalf("%s was %+v, and is now %+v", b.address(), was, is)
		}
	}
}

// applyUntilDone applies again, and imports what an error says to. It accepts no other error.
func (u user) applyUntilDone() {
	for imports := ""; ; {
		u.write(u.config.String() + imports)
		output, err := u.try(interruption{}, "apply", "-auto-approve")
		if err == nil {
			u.write(u.config.String())
			return
		}
		earlier := imports
		for _, b := range u.config.blocks {
			name := u.config.nameOf(b)
			stanza := fmt.Sprintf("import {\n to = %s\n id = %q\n}\n", b.address(), name.path)
			if strings.Contains(output+" ", fmt.Sprintf("terraform import %s.EXAMPLE %s ", name.typeName, name.path)) && !strings.Contains(imports, stanza) {
				u.Log("import", b.address())
				imports += stanza
			}
		}
		if imports == earlier {
			u.Fatalf("applying again failed: %v\n%s", err, output)
		}
	}
}

// applyStalePlan has a colleague delete or replace an object between a plan that updates or deletes it and that plan's apply.
func (u user) applyStalePlan() {
	u.write(u.config.String())
	colleague := u.colleague()
	b := u.config.blocks[u.config.IntN(len(u.config.blocks))]
	removes, recreates := u.config.isRemovable(b) && u.config.IntN(2) == 0, u.config.IntN(2) == 0
	u.Logf("plan to change %s (to remove it: %t), and apply that after a colleague has deleted it (and created it again: %t)", b.address(), removes, recreates)
	if b.setting++; removes {
		u.config.remove(b)
	}
	u.write(u.config.String())
	u.run("plan", "-out", "saved.plan")
	theirDelete := []string{"destroy", "-auto-approve", "-target", b.address()}
	if recreates {
		colleague.run("apply", "-auto-approve", "-replace", b.address())
	} else {
		colleague.run(theirDelete...)
	}

	theirs := u.stored()
	if removes {
		u.run("apply", "saved.plan")
	} else {
		u.requireFailure("has been deleted since this plan was made", "apply", "saved.plan")
	}
	u.requireStored(theirs)
	if removes && recreates {
		colleague.run(theirDelete...)
	}
	u.applyUntilDone()
}

func (u user) createBeforeDestroy() {
	b, renames := u.config.blocks[u.config.IntN(len(u.config.blocks))], u.config.IntN(2) == 0
	u.Logf("replace %s with create_before_destroy (under a new name: %t)", b.address(), renames)
	b.extra = "lifecycle { create_before_destroy = true }"
	if renames {
		b.name = u.config.fresh("name")
		u.apply(u.config.String())
	} else {
		before := u.stored()
		u.write(u.config.String())
		u.requireFailure("sets create_before_destroy", "apply", "-auto-approve", "-replace", b.address())
		if after := u.stored(); b.typeName != clusterType && !maps.Equal(before, after) {
			u.Fatalf("the refused apply changed\n%v\nto\n%v", before, after)
		}
	}
	b.extra = ""
	u.apply(u.config.String())
}

func (u user) requireDeclared() {
	u.Helper()
	declared, found := map[objectName]int{}, map[objectName]int{}
	for _, b := range u.config.blocks {
		declared[u.config.nameOf(b)] = b.setting
	}
	for name, object := range u.stored() {
		found[name] = object.Setting
	}
	if !maps.Equal(declared, found) {
		u.Fatalf("the configuration declares\n%v\nand the store has\n%v", declared, found)
	}
	// After an interruption the autoscaler may still be draining a deleted group, or launching for a new one.
	want := 1 + len(u.config.ofType(groupType))
	for deadline := time.Now().Add(time.Minute); ; u.must(pause(u.Context(), 50*time.Millisecond)) {
		vms, _ := u.cloud.VMs()
		withVMs := 0
		for name, object := range u.stored() {
			if object.Work != "" && name.typeName != jobType {
				withVMs++
			}
		}
		if len(vms) == want && withVMs == want {
			break
		}
		if time.Now().After(deadline) {
			u.Fatalf("there should be a head and one node for each group, and there are %+v", vms)
		}
	}
	u.run("plan", "-detailed-exitcode")
}
