//go:build acceptance

package acceptance

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws/awstest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const clusterFiles = "../internal/convert/testdata"

func TestConvertedFilesAreValid(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	paths, err := filepath.Glob(filepath.Join(clusterFiles, "*.yaml"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found %d cluster files: %v", len(paths), err)
	}
	var w workspace
	for _, path := range paths {
		config, err := s.rayfleet("convert", path)
		s.must(err)
		if w.fixture == nil {
			w = s.newWorkspace(config)
		}
		t.Log(path)
		w.write(config)
		w.run(succeeds, "fmt", "-check")
		w.run(succeeds, "validate")
	}
	if config, err := s.rayfleet("convert", "doc.go"); err == nil || config != "" || !strings.Contains(err.Error(), "doc.go: line ") {
		t.Fatalf("converting what is no cluster file printed %q: %v", config, err)
	}
}

func TestAConvertedFileApplies(t *testing.T) {
	t.Parallel()
	s := newEmulatedFixture(t, "aws")
	account := s.emulator.(*awstest.Emulator)

	file, err := os.Open(filepath.Join(clusterFiles, "aws-typical.yaml"))
	s.must(err)
	defer file.Close()
	var notes strings.Builder
	command := exec.Command(rayfleetPath, "convert", "-")
	command.Stdin, command.Stderr = file, &notes
	config, err := command.Output()
	s.must(err)
	s.requireContains(notes.String(), "line 4: upscaling_speed")

	w := s.newWorkspace(string(config))
	variables, err := json.Marshal(struct {
		fleet.AWSNetwork
		Bucket string `json:"bucket"`
	}{account.Network, strings.TrimPrefix(account.Store(), "s3://")})
	s.must(err)
	s.must(os.Mkdir(filepath.Join(w.path, "src"), 0o700))
	for name, content := range map[string]string{
		"terraform.tfvars.json": string(variables),
		"src/train.py":          "",
		// The VMs are not booted, because their set-up needs a package index.
		"override.tf": `
resource "rayfleet_cluster" "main" { wait_for_ready = false }
resource "rayfleet_worker_group" "cpu_spot" { wait_for_ready = false }`,
	} {
		s.must(os.WriteFile(filepath.Join(w.path, name), []byte(content), 0o600))
	}
	terraform := func(args ...string) string {
		command := w.command(args...)
		command.Env = append(command.Env, s.account.Env...)
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", args, err, output)
		}
		return string(output)
	}

	s.requireContains(terraform("apply", "-auto-approve"), "5 added")
	terraform("plan", "-detailed-exitcode")
	s.requireContains(terraform("show"), `echo \"${HOSTNAME} $${PID} 100%{done}\"`, `echo "found ${disk}"`, `"decoder" = 2`, `"GPU" = 1`, `user = "ubuntu"`)
	if vms := account.Instances(); len(vms) != 1 || !vms[0].PublicIP || vms[0].Tags["team"] != "vision" || vms[0].Market != fleet.OnDemand {
		t.Fatalf("there should be just the head, public, tagged and on demand, and the VMs are %+v", vms)
	}
	// The groups are dropped first because no autoscaler runs here to drain them.
	terraform("state", "rm", "rayfleet_worker_group.cpu_spot", "rayfleet_worker_group.gpu_a10g")
	terraform("destroy", "-auto-approve")
	if vms := account.Instances(); len(vms) > 0 {
		t.Fatalf("%d VMs are left", len(vms))
	}
}
