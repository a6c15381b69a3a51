package node

import (
	"context"
	_ "embed"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const containerName = "rayfleet"

//go:embed shell.sh
var shellScript string

// shell is where and how set-up commands and Ray run.
type shell struct {
	settings    cloud.RaySettings
	inContainer bool
	// user is the account's name, and group its primary group. If user is empty, commands run as the agent's own account or the container's.
	user, group string
	// env is the account's and the user's variables, secrets included.
	env []string
	// login says that commands run in an interactive login shell, as under `ray up`.
	login    bool
	activate string
	// bin is a directory to put first on PATH, or empty.
	bin string
	// ray is the ray command.
	ray []string
	// terminal says that a command in the container needs a terminal there.
	terminal bool
}

// onHost returns the shell of root on the VM itself, without the user's variables.
func (s shell) onHost() shell { return shell{settings: s.settings} }

// asRoot returns the shell of root, in the container if there is one.
func (s shell) asRoot() shell {
	s = s.withoutProfile()
	if s.user = ""; s.inContainer {
		s.user = "0"
	}
	return s
}

// withoutProfile returns the same account's shell without the user's scripts, which may print or read the input.
func (s shell) withoutProfile() shell {
	s.login, s.activate = false, ""
	return s
}

// command returns a command whose program is found on the shell's own PATH. No argument is read as shell syntax.
func (s shell) command(extraEnv []string, args ...string) *exec.Cmd {
	if s.login || s.activate != "" {
		return s.inBash(extraEnv, "exec", args...)
	}
	return s.direct(slices.Concat(s.env, extraEnv), append([]string{"/bin/sh", "-c", `[ -z "$0" ] || PATH=$0:$PATH; exec "$@"`, s.bin}, args...))
}

// script returns a command that runs the user's Bash. In a login shell it can use the functions that .bashrc defines.
func (s shell) script(text string) *exec.Cmd {
	if s.login {
		return s.inBash(nil, "eval", text)
	}
	return s.command(nil, "bash", "-c", text)
}

// output runs a command, and returns all that it printed.
func (s shell) output(ctx context.Context, args ...string) (string, error) {
	var output strings.Builder
	err := run(ctx, s.command(nil, args...), &output)
	return noTerminalWarning.ReplaceAllString(output.String(), ""), err
}

// findPath runs a script that prints a NUL and then a path. The NUL is there because Docker may print warnings first.
func (s shell) findPath(ctx context.Context, script string, args ...string) (string, error) {
	output, err := s.output(ctx, append([]string{"/bin/sh", "-c", script, "sh"}, args...)...)
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, fleet.LastLine(output))
	}
	_, found, _ := strings.Cut(output, "\x00")
	return found, nil
}

// id returns the number that the id command prints.
func (s shell) id(ctx context.Context, args ...string) (int, error) {
	printed, err := s.output(ctx, append([]string{"id"}, args...)...)
	if err != nil {
		return 0, fmt.Errorf("`id` %w: %s", err, strings.TrimSpace(printed))
	}
	return strconv.Atoi(strings.TrimSpace(printed))
}

func (s shell) inBash(extraEnv []string, how string, args ...string) *exec.Cmd {
	env := slices.Concat(s.env, extraEnv)
	for _, variable := range slices.Clone(env) {
		env = append(env, "RAYFLEET_ENV_"+variable)
	}
	launch := `RAYFLEET_PATH=$PATH exec "$0" "$@"`
	if how == "attach" {
		// shell.sh gives these descriptors back to the command.
		launch += " 7<&0 8>&1 9>&2 </dev/null >/dev/null 2>&1"
	}
	bash := []string{"/bin/sh", "-c", launch, "bash"}
	if s.login {
		bash = append(bash, "--login", "-i")
	}
	return s.direct(env, slices.Concat(bash, []string{"-c", shellScript, "bash", s.activate, s.bin, how}, args))
}

// direct returns a command that runs as the shell's account, and in the container if there is one.
func (s shell) direct(env, args []string) *exec.Cmd {
	switch {
	case s.inContainer:
		docker := []string{"docker", "exec", "--interactive"}
		if s.terminal {
			docker = append(docker, "--tty")
		}
		if s.user != "" {
			docker = append(docker, "--user", s.user)
		}
		// Docker takes the values from its own environment, which keeps them out of the process list.
		for _, variable := range env {
			name, _, _ := strings.Cut(variable, "=")
			docker = append(docker, "--env", name)
		}
		args = slices.Concat(docker, []string{containerName}, args)
	case s.user != "":
		// Unlike su and sudo, setpriv keeps the agent's raised limits. It reads the groups anew, so a set-up command can add one.
		args = append([]string{"setpriv", "--reuid", s.user, "--regid", s.group, "--init-groups"}, args...)
	}
	command := exec.Command(args[0], args[1:]...)
	command.Dir, command.Env = s.settings.WorkDir, slices.Concat(s.settings.Env, env)
	return command
}
