//go:build acceptance

package guests

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws/awstest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/vm/vmtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	clusterName = "guests"
	// waitTimeout only bounds a wait that has gone wrong.
	waitTimeout = 40 * time.Minute
)

// overrides are what the test adds to the converted file. It watches each worker boot, so apply must not wait for them.
// The public addresses that the emulator invents are not on the test network.
const overrides = `
resource "rayfleet_cluster" "main" {
  ray_version  = %q
  public_ip    = false
  synced_files = { "~/code" = "./code", "/opt/code" = "./code" }
}
resource "rayfleet_worker_group" "broken" { wait_for_ready = false }
resource "rayfleet_worker_group" "crashing" { wait_for_ready = false }
resource "rayfleet_worker_group" "venv" {
  wait_for_ready = false
  boot_timeout   = %[2]q
}
resource "rayfleet_worker_group" "container" {
  wait_for_ready = false
  boot_timeout   = %[2]q
}
`

// cluster is a project in testdata, and the emulated account to which it is applied.
type cluster struct {
	ec2      *awstest.Emulator
	machines *machines
	dir      string
	env      []string
}

// newCluster starts the test network's services. The run's files stay until the next run, for the guests' consoles.
func newCluster(t *testing.T, project string, workers workerKind) *cluster {
	must(t, createNetwork())
	runDir := filepath.Join(*toolsDir, "run", t.Name())
	c := &cluster{dir: filepath.Join(runDir, "project")}
	must(t, errors.Join(os.RemoveAll(runDir), os.CopyFS(c.dir, os.DirFS(project))))

	moto, err := awstest.StartMoto()
	must(t, err)
	t.Cleanup(func() { must(t, moto.Stop()) })
	c.ec2 = moto.NewAccountIn(t, vpcBlock)
	c.machines = bootMachines(t, c.ec2, runDir, workers)

	awsURL, err := serve(t.Context(), anyAddress, proxyTo(c.ec2.URL))
	must(t, err)
	_, err = serve(t.Context(), indexAddress, http.FileServer(http.Dir(filepath.Join(*toolsDir, "index"))))
	must(t, err)
	_, err = serve(t.Context(), registryAddress, newRegistry(t, func() bool {
		return !strings.Contains(c.machines.of("container").Console(), failedPull)
	}))
	must(t, err)

	plugins := filepath.Join(runDir, "plugins")
	must(t, run("../../scripts/install.sh", *program, plugins, "0.1.0", "linux_amd64"))
	c.env = slices.Concat(c.ec2.Account().Env, []string{
		"AWS_ENDPOINT_URL=" + awsURL, "PATH=" + isolateSSH(t, runDir) + ":" + os.Getenv("PATH"), "HOME=" + runDir,
		"TF_CLI_CONFIG_FILE=" + filepath.Join(plugins, "mirror.tfrc"), "TF_CLI_ARGS=-no-color", "TF_INPUT=0", "CHECKPOINT_DISABLE=1",
	})
	variables, err := json.Marshal(struct {
		fleet.AWSNetwork
		Bucket string `json:"bucket"`
	}{c.ec2.Network, strings.TrimPrefix(c.ec2.Store(), "s3://")})
	must(t, err)
	c.write(t, "terraform.tfvars.json", string(variables))
	return c
}

// convert writes the configuration, and gives it what a file of `ray up` cannot say.
func (c *cluster) convert(t *testing.T) {
	config := c.run(t, *program, "convert", "cluster.yaml")
	image := fmt.Sprintf("%q", containerImage)
	requireContains(t, config, image)
	login := fmt.Sprintf(", login = { username = %q, password_secret = %q }", registryUser, c.ec2.PutSecret("registry", registryPassword))
	c.write(t, "main.tf", strings.Replace(config, image, image+login, 1))
	c.write(t, "override.tf", fmt.Sprintf(overrides, *rayVersion, waitTimeout))
}

func (c *cluster) write(t *testing.T, name, content string) {
	must(t, os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o600))
}

// run runs a command in the project's directory, as its user would.
func (c *cluster) run(t *testing.T, name string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, name, args...)
	command.Dir, command.Env = c.dir, c.env
	printed, err := output(command)
	must(t, err)
	return printed
}

// submit runs `ray job submit`, and returns the job's log.
func (c *cluster) submit(t *testing.T, args ...string) string {
	t.Helper()
	const script = `eval "$("$0" env ` + clusterName + `)" && ray job submit "$@"`
	return c.run(t, "bash", append([]string{"-c", script, *program}, args...)...)
}

// probe returns the result of a task of app/probe.py.
func probe[Result surroundings | string](t *testing.T, c *cluster, args ...string) (result Result) {
	t.Helper()
	log := c.submit(t, append([]string{"--", "python", "app/probe.py"}, args...)...)
	_, encoded, _ := strings.Cut(log, "\nresult: ")
	if err := json.NewDecoder(strings.NewReader(encoded)).Decode(&result); err != nil {
		t.Fatalf("the job printed no result (%v):\n%s", err, log)
	}
	return result
}

// awaitEvent returns the reason of a VM's event. It fails if an unwanted event comes first.
func (c *cluster) awaitEvent(t *testing.T, m *machine, wanted fleet.EventKind, unwanted ...fleet.EventKind) (reason string) {
	t.Helper()
	eventually(t, m.ID+" has the event "+string(wanted), func() bool {
		for line := range strings.Lines(c.run(t, *program, "events", "--json", "--node", m.ID, clusterName)) {
			var event fleet.Event
			must(t, json.Unmarshal([]byte(line), &event))
			if slices.Contains(unwanted, event.Kind) {
				t.Fatalf("%s: %s\n%s", event.Kind, event.Reason, lastLines(m.Console()))
			}
			if reason = event.Reason; event.Kind == wanted {
				return true
			}
		}
		return false
	})
	t.Logf("%s: %s", wanted, reason)
	return reason
}

// awaitPowerOff fails unless a guest powers itself off, and EC2 then has it as terminated.
func (c *cluster) awaitPowerOff(t *testing.T, m *machine) {
	t.Helper()
	select {
	case <-m.ended.Done():
	case <-time.After(waitTimeout):
		t.Fatalf("%s still runs:\n%s", m.ID, lastLines(m.Console()))
	}
	if cause := context.Cause(m.ended); !errors.Is(cause, errPoweredOff) {
		t.Fatalf("%s failed: %v\n%s", m.ID, cause, lastLines(m.Console()))
	}
	if slices.ContainsFunc(c.ec2.Instances(), func(i vmtest.Instance) bool { return i.ID == m.ID }) {
		t.Fatalf("%s has powered off, but EC2 has not terminated it", m.ID)
	}
	t.Logf("%s has powered itself off, and EC2 has terminated it", m.ID)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(5 * time.Second) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw that %s", what)
		}
	}
}
