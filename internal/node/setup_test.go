package node

import (
	"os/user"
	"regexp"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func TestFilesAndSecretsReachSetUpButNotTheLog(t *testing.T) {
	m := newMachine(t, "2.54.0")
	m.write("source/a b.txt", "content")
	settings := fleet.Settings{
		Env: map[string]string{"PLAIN": "$(date) 'x'"}, SecretEnv: map[string]string{"KEY": "known"}, Archives: map[string]fleet.Digest{},
		SetupCommands: []string{`printf '%s %s' "$PLAIN" "$KEY" | tee seen`, "exit 7", "touch too-far"},
	}
	for _, target := range []string{"/etc/app", "~/app/", "-rel/$(ative)"} {
		settings.Archives[target] = m.upload("source", target)
	}
	if err := m.setUp(fleet.Template{Settings: settings}); err == nil || err.Error() != "set-up command 2 of 3 ended (exit status 7)" {
		t.Fatalf("set-up gave %v:\n%s", err, m.output)
	}
	for _, dir := range []string{"etc/app", "app", "-rel/$(ative)"} {
		if got := m.read(dir + "/a b.txt"); got != "content" {
			t.Errorf("%s has %q", dir, got)
		}
	}
	if seen, log := m.read("seen"), m.output.String(); seen != "$(date) 'x' hunter2" || log != "$(date) 'x' [secret]" {
		t.Errorf("the command saw %q, and the log has %q", seen, log)
	}
}

func TestHostCommandsRunBeforeDockerAndEachStepIsTimed(t *testing.T) {
	m := newMachine(t, "2.54.0")
	m.must(m.setUp(fleet.Template{Settings: fleet.Settings{
		HostCommands: []string{"echo mounted >>calls"}, Docker: &fleet.Docker{Image: "ray"}, SetupCommands: []string{"true"},
	}}))
	if calls := m.read("calls"); !regexp.MustCompile(`^mounted\ndocker info\n`).MatchString(calls) {
		t.Errorf("the calls were:\n%s", calls)
	}
	m.recordBoot(m.python)
	times := regexp.MustCompile(`^it took \S+s \(host commands \S+s, container \S+s, login \S+s, Ray install \S+s, set-up commands \S+s\)$`)
	if event := m.journal.log.Events[0]; event.Kind != fleet.EventBooted || !times.MatchString(event.Reason) {
		t.Errorf("the event is %+v", event)
	}
}

func currentUser(t *testing.T) string {
	account, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	return account.Username
}

func TestAUsersShellReadsTheInteractivePartOfBashrc(t *testing.T) {
	m := newMachine(t, "2.54.0")
	m.write(".bashrc", `case $- in *i*) ;; *) return ;; esac
echo welcome
conda() { echo "conda $*"; }
export FROM_BASHRC=yes DECLARED=overwritten`)
	m.must(m.setUp(fleet.Template{Settings: fleet.Settings{
		User: currentUser(t), Env: map[string]string{"DECLARED": "kept"},
		SetupCommands: []string{`conda activate work >seen; echo "$FROM_BASHRC $DECLARED $USER $#" >>seen`},
	}}))
	if seen, want := m.read("seen"), "conda activate work\nyes kept "+currentUser(t)+" 0\n"; seen != want {
		t.Errorf("the command saw %q, want %q", seen, want)
	}
	if log := m.output.String(); log != "welcome\n" {
		t.Errorf("the log has %q", log)
	}
}

func TestTheImagesPathStaysFirstThoughTheProfileDropsIt(t *testing.T) {
	m := newMachine(t, "2.54.0")
	m.write(".profile", "PATH=/usr/bin:/bin")
	m.write("bin/sort", "")
	m.must(m.setUp(fleet.Template{Settings: fleet.Settings{User: currentUser(t), SetupCommands: []string{"command -v sort >seen"}}}))
	if seen := m.read("seen"); seen != m.root+"/bin/sort\n" {
		t.Errorf("the command found %q", seen)
	}
}

func TestABrokenShellFailsWithItsCause(t *testing.T) {
	for name, c := range map[string]struct {
		settings     fleet.Settings
		bashrc, want string
	}{
		"no account":                  {settings: fleet.Settings{User: "nobody-here"}, want: `the VM has no account "nobody-here"`},
		"no account in the container": {settings: fleet.Settings{User: "nobody-here", Docker: &fleet.Docker{Image: "ray"}}, want: "the container has no account"},
		"another shell":               {settings: fleet.Settings{User: currentUser(t)}, bashrc: "exec true", want: ".bashrc ended the shell"},
		"a failing activate":          {settings: fleet.Settings{Activate: "source no-venv/bin/activate"}, want: "activate ended (exit status 1)"},
		"a failing host command":      {settings: fleet.Settings{HostCommands: []string{"true", "exit 4"}}, want: "host command 2 of 2 ended (exit status 4)"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, "2.54.0")
			m.write(".bashrc", c.bashrc)
			m.requireFailure(m.setUp(fleet.Template{Settings: c.settings}), c.want)
		})
	}
}
