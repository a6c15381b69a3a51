//go:build acceptance

package acceptance

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
)

// Terraform's exit codes, with -detailed-exitcode.
const (
	succeeds   = 0
	fails      = 1
	hasChanges = 2
)

// steps runs the steps and destroys what they made. After each, the library checks that the plan is empty.
func (s *fixture) steps(steps ...resource.TestStep) {
	s.Helper()
	resource.UnitTest(s.TB.(*testing.T), resource.TestCase{
		WorkingDir:        s.dir,
		ExternalProviders: map[string]resource.ExternalProvider{"rayfleet": {Source: "registry.terraform.io/rayfleet/rayfleet"}},
		Steps:             steps,
	})
}

// workspace runs Terraform directly, for what the testing library does not show: warnings, exit codes and signals.
type workspace struct {
	*fixture
	path string
}

// stepsWorkspace is the directory in which steps is working.
func (s *fixture) stepsWorkspace() workspace {
	matches, err := filepath.Glob(filepath.Join(s.dir, "work*"))
	if err != nil || len(matches) != 1 {
		s.Fatalf("looking for the steps' directory found %v: %v", matches, err)
	}
	return workspace{s, matches[0]}
}

func (s *fixture) newWorkspace(config string) workspace {
	w := workspace{s, s.TempDir()}
	w.write(config)
	w.run(succeeds, "init")
	return w
}

func (w workspace) write(config string) {
	w.must(os.WriteFile(filepath.Join(w.path, "main.tf"), []byte(config), 0o600))
}

func (w workspace) command(args ...string) *exec.Cmd {
	command := exec.Command(terraformPath, args...)
	command.Dir, command.Env = w.path, append(os.Environ(), "TF_CLI_ARGS=-no-color", "TF_INPUT=0")
	return command
}

func (w workspace) run(wantCode int, args ...string) string {
	w.Helper()
	command := w.command(args...)
	output, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != wantCode {
		w.Fatalf("%v should exit with %d: %v\n%s", args, wantCode, err, output)
	}
	return string(output)
}

// interrupt signals an apply or a destroy once something holds, and returns when it has ended.
func (w workspace) interrupt(verb string, signal os.Signal, what string, when func() bool) {
	w.Helper()
	command := w.command(verb, "-auto-approve")
	w.must(command.Start())
	w.eventually(what, when)
	w.must(command.Process.Signal(signal))
	_ = command.Wait()
}

func (w workspace) requireEmptyPlans() {
	w.Helper()
	w.run(succeeds, "plan", "-detailed-exitcode")
	w.run(succeeds, "plan", "-detailed-exitcode", "-refresh-only")
}

func updatesInPlace(address string) resource.ConfigPlanChecks {
	return resource.ConfigPlanChecks{PreApply: []plancheck.PlanCheck{plancheck.ExpectResourceAction(address, plancheck.ResourceActionUpdate)}}
}

// message matches the phrases in order, however Terraform wraps them.
func message(phrases ...string) *regexp.Regexp {
	for i, phrase := range phrases {
		phrases[i] = strings.ReplaceAll(regexp.QuoteMeta(phrase), " ", `\s+`)
	}
	return regexp.MustCompile("(?s)" + strings.Join(phrases, ".*"))
}
