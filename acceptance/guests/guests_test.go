//go:build acceptance

package guests

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// failedPull is what the docker command prints when the registry is overloaded.
const failedPull = "Error response from daemon: received unexpected HTTP status: 503"

// surroundings are what a task of app/probe.py finds.
type surroundings struct {
	Kernel           string `json:"kernel"`
	InContainer      bool   `json:"in_container"`
	User             string `json:"user"`
	SetUpBy          string `json:"set_up_by"`
	ReadBashrc       bool   `json:"read_bashrc"`
	RayDir           string `json:"ray_dir"`
	RayOwner         string `json:"ray_owner"`
	RayInstaller     string `json:"ray_installer"`
	File             string `json:"file"`
	FileOwner        string `json:"file_owner"`
	HasScratch       bool   `json:"has_scratch"`
	MemlockUnlimited bool   `json:"memlock_unlimited"`
}

// TestGuests follows one cluster from its conversion to its end, because a guest takes minutes to join Ray.
func TestGuests(t *testing.T) {
	c := newCluster(t, "testdata/project", inQEMU)
	c.convert(t)
	c.run(t, "terraform", "init")
	requireContains(t, c.run(t, "terraform", "apply", "-auto-approve"), "9 added")
	eventually(t, "each group has a VM", func() bool {
		return !slices.ContainsFunc([]string{"venv", "container", "broken", "crashing"}, func(group string) bool { return c.machines.of(group) == nil })
	})
	// Replacements for the VMs that end would only slow the others down.
	c.ec2.ExceedQuota(fleet.OnDemand)

	t.Run("a failed set-up ends the VM", c.testFailedSetUp)
	t.Run("a crash during set-up ends the VM", c.testCrash)
	t.Run("a worker installs Ray into its user's environment", c.testUsersEnvironment)
	t.Run("exec and shell have the user's environment", func(t *testing.T) { c.testReaching(t, c.machines.of("venv"), "admin", false) })
	t.Run("a worker survives daemon-reload and the cleaning of tmp", c.testHousekeeping)
	t.Run("a reboot ends the VM", c.testReboot)
	t.Run("a worker runs in a container whose user is not root", c.testContainer)
	t.Run("exec and shell enter the container", func(t *testing.T) { c.testReaching(t, c.machines.of("container"), "ray", true) })
	t.Run("synced files are replaced in the running container", c.testSyncedFiles)
	t.Run("exec says that the container is gone", c.testMissingContainer)
	c.run(t, "terraform", "plan", "-detailed-exitcode")
	t.Run("a lost head leaves no VM", c.testLostHead)

	requireContains(t, c.run(t, "terraform", "destroy", "-auto-approve"), "9 destroyed")
}

func (c *cluster) testFailedSetUp(t *testing.T) {
	m := c.machines.of("broken")
	c.awaitPowerOff(t, m)
	requireContains(t, c.awaitEvent(t, m, fleet.EventBootFailed), "set-up command 2 of 2")
	// This is the event with which the group backs off.
	requireContains(t, c.awaitEvent(t, m, "launch failed"), "before it joined Ray")
	requireContains(t, c.run(t, *program, "logs", "--node", m.ID, clusterName), "/home/admin/no-such-file: No such file")
	c.overSSH(t, "exec", "--node", m.ID, clusterName, "--", "true").fails(t, "has ended: set-up command 2 of 2")
}

func (c *cluster) testCrash(t *testing.T) {
	m := c.machines.of("crashing")
	c.awaitPowerOff(t, m)
	requireContains(t, c.awaitEvent(t, m, fleet.EventBootFailed), "the VM has restarted")
}

func (c *cluster) testContainer(t *testing.T) {
	m := c.machines.of("container")
	requireContains(t, c.awaitEvent(t, m, fleet.EventBooted, fleet.EventBootFailed), "VM start", "host commands", "container", "files", "ray start")
	want := surroundingsOf(t, "ray")
	want.InContainer = true
	c.requireSurroundings(t, "container", want)

	console := m.Console()
	requireContains(t, console, "Login Succeeded", failedPull)
	if strings.Contains(console+m.UserData, registryPassword) {
		t.Error("the registry's password is in the console or the user data")
	}
}

// testSyncedFiles has one destination that the container's user may write, and one where only root may.
func (c *cluster) testSyncedFiles(t *testing.T) {
	const script = `for dir in ~/code /opt/code; do cd $dir; stat -c '%U %n' *; cat *; done`
	look := func() *session {
		return c.overSSH(t, "exec", "--node", c.machines.of("container").ID, clusterName, "--", "sh", "-c", script)
	}
	look().is(t, 0, strings.Repeat("ray first.txt\nthe first copy\n", 2))

	must(t, os.Remove(filepath.Join(c.dir, "code", "first.txt")))
	c.write(t, "code/second.txt", "the second copy\n")
	requireContains(t, c.run(t, "terraform", "apply", "-auto-approve"), "0 added, 1 changed, 0 destroyed")
	look().is(t, 0, strings.Repeat("ray second.txt\nthe second copy\n", 2))
}

func (c *cluster) testUsersEnvironment(t *testing.T) {
	m := c.machines.of("venv")
	requireContains(t, c.awaitEvent(t, m, fleet.EventBooted, fleet.EventBootFailed), "VM start", "set-up commands", "activate", "Ray install", "ray start")
	requireContains(t, m.Console(), "installing Ray into the activated environment")
	want := surroundingsOf(t, "admin")
	want.ReadBashrc = true
	c.requireSurroundings(t, "venv", want)
}

// testHousekeeping cleans /tmp of files of any age. The file that it makes shows that the cleaning works.
func (c *cluster) testHousekeeping(t *testing.T) {
	printed := probe[string](t, c, "venv", `set -e
sudo systemctl daemon-reload
touch /tmp/stale /tmp/ray/session_latest/stale
echo 'e /tmp - - - 0' | sudo systemd-tmpfiles --clean -
find /tmp/ray/session_latest/ /tmp -maxdepth 1 -name stale`)
	if printed != "/tmp/ray/session_latest/stale\n" {
		t.Errorf("only the file in Ray's session should be left, and the commands printed:\n%s", printed)
	}
	requireContains(t, probe[string](t, c, "venv", "systemctl show --property ActiveState rayfleet"), "ActiveState=active")
	requireContains(t, probe[string](t, c, "venv", "apt-config dump Unattended-Upgrade"), `Package-Blacklist:: ".*nvidia"`, `Automatic-Reboot "false"`)
}

func (c *cluster) testReboot(t *testing.T) {
	m := c.machines.of("venv")
	requireRunning(t, m)
	c.submit(t, "--no-wait", "--", "python", "app/probe.py", "venv", "sudo systemctl reboot")
	c.awaitPowerOff(t, m)
}

func (c *cluster) testLostHead(t *testing.T) {
	head, worker := c.machines.of(fleet.HeadGroup), c.machines.of("container")
	requireRunning(t, worker)
	head.Unplug()
	head.PoweredOff()
	c.awaitPowerOff(t, worker)
	if left := c.ec2.Instances(); len(left) > 0 {
		t.Errorf("%d VMs are left", len(left))
	}
}

// surroundingsOf returns what a task finds on either kind of worker.
func surroundingsOf(t *testing.T, user string) surroundings {
	kernel, err := os.Readlink(filepath.Join(*toolsDir, "root", "vmlinuz"))
	must(t, err)
	return surroundings{
		Kernel: strings.TrimPrefix(kernel, "boot/vmlinuz-"), User: user, SetUpBy: user,
		RayDir: "/home/" + user + "/venv/lib/python3.11/site-packages/ray", RayOwner: user, RayInstaller: "pip",
		File: "hello from a mounted file", FileOwner: user, HasScratch: true, MemlockUnlimited: true,
	}
}

func (c *cluster) requireSurroundings(t *testing.T, group string, want surroundings) {
	t.Helper()
	got := probe[surroundings](t, c, group)
	t.Logf("a task found %+v", got)
	if got != want {
		t.Errorf("it should find %+v", want)
	}
}

func requireRunning(t *testing.T, m *machine) {
	t.Helper()
	if m.ended.Err() != nil {
		t.Fatalf("%s has ended already:\n%s", m.ID, lastLines(m.Console()))
	}
}
