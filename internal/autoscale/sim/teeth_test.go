//go:build teeth

package sim

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// safeguards are taken out of the product one at a time, by replacing some text of a file in internal/.
var safeguards = []struct {
	name, file, text, without string
	want                      rule
}{
	{"launches count until they are listed", "autoscale/launches.go", "g.unlisted += unlisted", "g.unlisted += 0", keepsLimits},
	{"departing VMs count against the maximum", "autoscale/packing.go", "len(g.workers) + g.unlisted + g.abandoned - size", "0", keepsLimits},
	{"a launch is recorded before it is made", "autoscale/loop.go", "!due.empty()); err != nil {", "!due.empty()); errors.Is(err, ErrSuperseded) {", launchesOnce},
	{"the ledger is written only if it is unchanged", "autoscale/lease.go", "ledger, l.version)\n\tif l.unsure", "ledger, store.Overwrite)\n\tif l.unsure", ownersWrite},
	{"a node is drained before it is terminated", "autoscale/removals.go", "case !d.mayDrain(w, removal):", "case w.inRay() || !d.mayDrain(w, removal):", sparesWork},
	{"a list of nodes without the head is not trusted", "autoscale/loop.go", "case snapshot.headNode() == nil:", "case false:", sparesWork},
	{"an attempt belongs to one Ray", "autoscale/jobs/jobs.go", `attempt.Epoch != s.Epoch || attempt.Ray != "" && attempt.Ray != s.Ray`, "false", submitsOnce},
	{"a head reads the specs again before it sleeps", "autoscale/suspend.go", "&fleet.Stopping{Epoch: ledger.Lease.Epoch}", "&fleet.Stopping{Epoch: ledger.Lease.Epoch, Final: true}", servesDemand},
	{"destroy resolves launches in flight", "lifecycle/destroy.go", "ledger.Lease, ledger.Launches)", "ledger.Lease, nil)", leaksNothing},
	{"idle nodes stay for a minimum", "autoscale/shrink.go", "joined[g.Name] > g.Minimum() {", "joined[g.Name] > 0 {", holdsSteady},
	{"an edited deadline is sent to Ray", "autoscale/removals.go", "case needsDrain(w, removal):", "case !w.is(raystate.Draining):", tellsDeadlines},
}

func TestEachMissingSafeguardIsCaught(t *testing.T) {
	for _, safeguard := range safeguards {
		t.Run(safeguard.name, func(t *testing.T) {
			original, err := filepath.Abs(filepath.Join("..", "..", safeguard.file))
			must(t, err)
			source, err := os.ReadFile(original)
			must(t, err)
			if strings.Count(string(source), safeguard.text) != 1 {
				t.Fatalf("%s does not have %q exactly once", safeguard.file, safeguard.text)
			}
			broken, overlay := filepath.Join(t.TempDir(), "broken.go"), filepath.Join(t.TempDir(), "overlay.json")
			must(t, os.WriteFile(broken, []byte(strings.Replace(string(source), safeguard.text, safeguard.without, 1)), 0o600))
			replacements, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: broken}})
			must(t, err)
			must(t, os.WriteFile(overlay, replacements, 0o600))

			output, _ := exec.Command("go", "test", "-vet=off", "-overlay", overlay, "-run", "TestSeeds", ".", "-seeds", "5000", "-until", string(safeguard.want)).CombinedOutput()
			caught := regexp.MustCompile(`SEED=\d+ SEEDS=1: ` + string(safeguard.want) + `.*`).Find(output)
			if caught == nil {
				t.Fatalf("no seed broke %q:\n%s", safeguard.want, output)
			}
			t.Logf("%s", caught)
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
