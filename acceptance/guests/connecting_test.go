//go:build acceptance

package guests

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// signalAgent is a script that sends its argument, a signal, to the agent alone.
const signalAgent = `kill -s "$0" $(pgrep --oldest --full '^/opt/rayfleet/agent node')`

// TestSSH has only a head, which needs no emulated CPU, so it is quick to run again. TestGuests has the steps that need Docker or systemd.
func TestSSH(t *testing.T) {
	c := newCluster(t, "testdata/ssh", inNamespaces)
	c.env = append(c.env, "TF_VAR_ray_version="+*rayVersion)
	c.run(t, "terraform", "init")
	c.run(t, "terraform", "apply", "-auto-approve")
	head := c.machines.of(fleet.HeadGroup)

	t.Run("an address that another VM had is no changed host key", func(t *testing.T) {
		otherKey, err := os.ReadFile(filepath.Join(*toolsDir, "ssh_key.pub"))
		must(t, err)
		c.write(t, "../known_hosts", head.IP+" "+string(otherKey))
		c.overSSH(t, "exec", clusterName, "--", "true").is(t, 0, "")
	})
	t.Run("exec and shell have the user's environment", func(t *testing.T) { c.testReaching(t, head, "admin", false) })
	t.Run("a wrong login gets a remedy", func(t *testing.T) {
		c.overSSH(t, "exec", "--ssh-user", "ubuntu", clusterName, "--", "true").fails(t, "Permission denied", "--ssh-user")
		c.overSSH(t, "exec", "--ssh-user", "visitor", clusterName, "--", "true").fails(t, "needs sudo without a password")
	})
	t.Run("run submits a job through a tunnel", c.testRun)
	t.Run("the dashboard opens through a tunnel", c.testDashboard)
	t.Run("Ray's metrics are on their known ports", func(t *testing.T) {
		for port, metric := range map[string]string{"9471": "ray_node_cpu_count", "44227": "ray_dashboard_api_requests_count"} {
			eventually(t, "port "+port+" serves "+metric, func() bool {
				return strings.Contains(get(t, "http://"+net.JoinHostPort(head.IP, port)+"/metrics"), metric)
			})
		}
	})
	t.Run("exec works when Ray and its environment are broken", func(t *testing.T) {
		c.onHost(t, head, signalAgent, "STOP")
		c.onHost(t, head, "kill -s KILL $(pgrep --oldest --exact gcs_server) && mv /home/admin/venv /home/admin/moved")
		broken := c.overSSH(t, "exec", clusterName, "--", "ls", "-d", "moved")
		broken.is(t, 0, "moved\n")
		requireContains(t, broken.stderr.String(), "activate failed")
	})
	c.run(t, "terraform", "destroy", "-auto-approve")
}

// testReaching tries exec and shell on a VM whose Ray runs as a user, from that user's venv.
func (c *cluster) testReaching(t *testing.T, m *machine, user string, inContainer bool) {
	on := func(args ...string) *session {
		return c.overSSH(t, append([]string{"exec", "--node", m.ID, clusterName, "--"}, args...)...)
	}
	// Nothing below may need the agent to answer.
	c.onHost(t, m, signalAgent, "STOP")
	same := on("bash", "-c", `raylet=/proc/$(grep -lx raylet /proc/[0-9]*/comm | cut -d/ -f3)
		for each in cwd ns/mnt; do [ "$(readlink $raylet/$each)" = "$(readlink /proc/$$/$each)" ] || echo "another $each"; done
		for each in RAY_AUTH_TOKEN HOME VIRTUAL_ENV FROM_BASHRC; do [ -z "${!each}" ] || grep -qzx -f <(echo "$each=${!each}") $raylet/environ || echo "another $each"; done
		[ "$(grep locked $raylet/limits)" = "$(grep locked /proc/$$/limits)" ] || echo "another limit"
		id -un; command -v python; echo ${#RAY_AUTH_TOKEN}; [ -e /.dockerenv ] && echo true || echo false`)
	same.is(t, 0, fmt.Sprintf("%s\n/home/%[1]s/venv/bin/python\n64\n%t\n", user, inContainer))
	c.onHost(t, m, signalAgent, "CONT")

	args := []string{"two words", "", `it's "$HOME" $(id) \ *`, "a\nb", "--host", "\xff"}
	echo := on(append([]string{"sh", "-c", `cat; printf '<%s>' "$@"; printf oops >&2; exit 42`, "sh"}, args...)...)
	echo.Stdin = strings.NewReader("in\x00put")
	if echo.is(t, 42, "in\x00put<"+strings.Join(args, "><")+">"); echo.stderr.String() != "oops" {
		t.Errorf("standard error has %q", &echo.stderr)
	}

	waiting := on("sh", "-c", `trap 'echo interrupted; exit 9' INT; echo waiting; while sleep 1; do :; done`)
	waiting.firstLine(t)
	must(t, waiting.Process.Signal(os.Interrupt))
	waiting.is(t, 9, "interrupted\n")

	const look = `[ -t 0 ] && echo "seen: $(id -un) $(command -v python) $(stty size) $(ls /.dockerenv)."; exit 7`
	marker := map[bool]string{true: "/.dockerenv"}[inContainer]
	c.overSSH(t, "shell", "--node", m.ID, clusterName).typing(t, look, 7, fmt.Sprintf("seen: %s /home/%[1]s/venv/bin/python 30 200 %s.", user, marker))
	c.overSSH(t, "shell", "--host", "--node", m.ID, clusterName).typing(t, look, 7, "seen: root  30 200 .")
}

func (c *cluster) testMissingContainer(t *testing.T) {
	m := c.machines.of("container")
	// A container that was removed would end the VM, which a later step needs.
	c.onHost(t, m, "docker rename rayfleet other")
	c.overSSH(t, "exec", "--node", m.ID, clusterName, "--", "true").fails(t, "No such container", "--host")
	c.onHost(t, m, "docker rename other rayfleet")
}

func (c *cluster) testRun(t *testing.T) {
	job := c.overSSH(t, "run", clusterName, "--", "ray", "job", "submit", "--", "python", "-c", "import getpass; print('run by', getpass.getuser())")
	requireContains(t, job.wait(t, 0), "http://127.0.0.1:", "run by admin")
	c.overSSH(t, "run", clusterName, "--", "ray", "job", "submit", "--", "false").wait(t, 1)
	requireNoSSH(t)

	killed := c.overSSH(t, "run", clusterName, "--", "sh", "-c", "echo started; exec cat >/dev/null 2>&1")
	_, err := killed.StdinPipe()
	must(t, err)
	killed.firstLine(t)
	must(t, killed.Process.Kill())
	killed.wait(t, -1)
	requireNoSSH(t)
}

func (c *cluster) testDashboard(t *testing.T) {
	dashboard := c.overSSH(t, "dashboard", "--open", clusterName)
	address := dashboard.firstLine(t)
	for path, want := range map[string]string{"": "Ray Dashboard", "api/jobs/": "getpass"} {
		requireContains(t, get(t, address+path), want)
	}
	must(t, dashboard.Process.Signal(os.Interrupt))
	dashboard.wait(t, 0)
	requireNoSSH(t)
}

func get(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	must(t, err)
	body, err := io.ReadAll(response.Body)
	must(t, errors.Join(err, response.Body.Close()))
	return string(body)
}

// requireNoSSH sees only the test's own processes, because the test has a process namespace.
func requireNoSSH(t *testing.T) {
	t.Helper()
	eventually(t, "no ssh is left", func() bool {
		return run("pgrep", "--runstates", "R,S,D,T", "--exact", "ssh") != nil
	})
}

// isolateSSH returns a directory for PATH, whose ssh ignores the files of the account that runs the test, and whose xdg-open starts no browser.
func isolateSSH(t *testing.T, runDir string) string {
	ssh, err := exec.LookPath("ssh")
	bin := filepath.Join(runDir, "bin")
	script := fmt.Sprintf("#!/bin/sh\nexec %s -F none -oIdentitiesOnly=yes -oUserKnownHostsFile=\"$HOME/known_hosts\" \"$@\"\n", fleet.ShellQuote(ssh))
	must(t, errors.Join(err, os.Mkdir(bin, 0o700), os.WriteFile(filepath.Join(bin, "ssh"), []byte(script), 0o700), os.Symlink("/bin/true", filepath.Join(bin, "xdg-open"))))
	return bin
}

// session is a command of the program that connects over ssh.
type session struct {
	*exec.Cmd
	// stdout is nil until the command has started.
	stdout *bufio.Reader
	stderr strings.Builder
}

func (c *cluster) overSSH(t *testing.T, args ...string) *session {
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	t.Cleanup(cancel)
	flags := []string{"--via", "ssh", "--ssh-user", "admin", "--ssh-key", filepath.Join(*toolsDir, "ssh_key")}
	s := &session{Cmd: exec.CommandContext(ctx, *program, slices.Concat(args[:1], flags, args[1:])...)}
	s.Dir, s.Env = c.dir, c.env
	return s
}

func (c *cluster) onHost(t *testing.T, m *machine, script ...string) {
	t.Helper()
	c.overSSH(t, append([]string{"exec", "--host", "--node", m.ID, clusterName, "--", "sh", "-c"}, script...)...).wait(t, 0)
}

func (s *session) start(t *testing.T) {
	if s.stdout == nil {
		stdout, err := s.StdoutPipe()
		s.stdout, s.Stderr = bufio.NewReader(stdout), &s.stderr
		must(t, errors.Join(err, s.Start()))
	}
}

func (s *session) firstLine(t *testing.T) string {
	t.Helper()
	s.start(t)
	line, err := s.stdout.ReadString('\n')
	if err != nil {
		t.Fatalf("%s printed no line: %v\n%s", s, s.Wait(), &s.stderr)
	}
	return strings.TrimSpace(line)
}

// wait requires an exit code, and returns the output that has not been read.
func (s *session) wait(t *testing.T, code int) string {
	t.Helper()
	s.start(t)
	// A terminal's output ends with an error.
	rest, _ := io.ReadAll(s.stdout)
	if err := s.Wait(); s.ProcessState.ExitCode() != code {
		t.Fatalf("%s should exit with %d: %v\n%s%s", s, code, err, rest, &s.stderr)
	}
	return string(rest)
}

func (s *session) is(t *testing.T, code int, output string) {
	t.Helper()
	if got := s.wait(t, code); got != output {
		t.Errorf("%s printed %q, and not %q\n%s", s, got, output, &s.stderr)
	}
}

func (s *session) fails(t *testing.T, phrases ...string) {
	t.Helper()
	s.is(t, 255, "")
	requireContains(t, s.stderr.String(), phrases...)
}

// typing runs the command in a terminal, and types a line at the first prompt.
func (s *session) typing(t *testing.T, line string, code int, want string) {
	t.Helper()
	terminal, err := pty.StartWithSize(s.Cmd, &pty.Winsize{Rows: 30, Cols: 200})
	must(t, err)
	defer terminal.Close()
	s.stdout = bufio.NewReader(terminal)
	for shown := ""; !strings.HasSuffix(shown, "$ ") && !strings.HasSuffix(shown, "# "); {
		next, err := s.stdout.ReadByte()
		if shown += string(next); err != nil {
			t.Fatalf("%s showed no prompt:\n%s", s, shown)
		}
	}
	_, err = io.WriteString(terminal, line+"\n")
	must(t, err)
	requireContains(t, s.wait(t, code), want)
}
