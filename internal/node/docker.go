package node

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/retry"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const (
	// An image's user need not be root, and every user may write to /tmp.
	containerInstallDir = "/tmp/rayfleet-ray"
	// Some distributions install Docker without starting it.
	startEngine = `docker info >/dev/null 2>&1 || "${RAYFLEET_SYSTEMCTL:-systemctl}" start docker`
	// makeGPUDevices makes the device files that the driver otherwise makes on first use, and the links by which systemd finds them.
	makeGPUDevices = `[ -n "$RAYFLEET_ROOT" ] || { nvidia-smi -L; nvidia-modprobe -u -c=0; nvidia-ctk system create-dev-char-symlinks --create-all; }`
)

var (
	// registryRetries is for a login or a pull. Its delays add up to almost two minutes.
	registryRetries = retry.Policy{MaxAttempts: 6, FirstDelay: 2 * time.Second, Multiplier: 2.5}
	// registryRefusal matches the answers of a registry that a retry would not change.
	registryRefusal = regexp.MustCompile(`(?i)manifest unknown|no matching manifest|: not found|access denied|denied:|unauthorized|` +
		`no basic auth credentials|invalid reference format`)
)

// startContainer starts an idle container, and makes the shell run its commands there.
func (n *node) startContainer(ctx context.Context, sh *shell, template fleet.Template) error {
	vm, docker := sh.onHost(), *template.Docker
	if _, err := vm.output(ctx, "/bin/sh", "-c", "command -v docker"); err != nil {
		if err := n.installSystemPackage(ctx, vm, systemPackage{apt: "docker.io", dnf: "docker"}); err != nil {
			return fmt.Errorf("installing Docker %w; use an image that has it, or install it in host_commands", err)
		}
	}
	if err := run(ctx, vm.command(nil, "/bin/sh", "-c", startEngine), n.output); err != nil {
		return fmt.Errorf("starting Docker's engine %w", err)
	}
	if err := n.logInToRegistry(ctx, vm, docker); err != nil {
		return err
	}
	if err := n.pull(ctx, vm, docker); err != nil {
		return err
	}
	if sh.settings.Rebooted {
		// If the old container stays, `docker run` says so.
		_, _ = vm.output(ctx, "docker", "rm", "--force", containerName)
	}
	n.log.Info("starting the container", "image", docker.Image)
	if err := run(ctx, vm.command(nil, dockerRun(template, gpuDevices(ctx, vm, template))...), n.output); err != nil {
		return fmt.Errorf("`docker run` of %s %w", docker.Image, err)
	}
	sh.inContainer, sh.settings.Root, sh.settings.InstallDir = true, "", containerInstallDir
	return nil
}

// registryOf returns the host name in an image's name, or Docker Hub's if it has none.
func registryOf(image string) string {
	if first, _, found := strings.Cut(image, "/"); found && (strings.ContainsAny(first, ".:") || first == "localhost") {
		return first
	}
	return "docker.io"
}

// logInToRegistry uses the declared login, or else the VM's identity if the image is in its cloud's registry.
func (n *node) logInToRegistry(ctx context.Context, vm shell, docker fleet.Docker) (err error) {
	registry := registryOf(docker.Image)
	var login *cloud.Login
	if docker.Login != nil {
		login = &cloud.Login{User: docker.Login.Username}
		login.Password, err = n.secret(ctx, docker.Login.PasswordSecret)
	} else {
		login, err = n.Host.RegistryLogin(ctx, registry)
	}
	if err != nil {
		return fmt.Errorf("getting credentials for %s: %w", registry, err)
	}
	if login == nil {
		return nil
	}
	if err := n.callRegistry(ctx, vm, login.Password, "login", "--username", login.User, "--password-stdin", registry); err != nil {
		return fmt.Errorf("`docker login` to %s as %s %w", registry, login.User, err)
	}
	return nil
}

// pull fetches the container image unless the VM's image has it.
func (n *node) pull(ctx context.Context, vm shell, docker fleet.Docker) error {
	if _, err := vm.output(ctx, "docker", "image", "inspect", docker.Image); err == nil {
		return nil
	}
	args := []string{"pull", "--quiet"}
	if platform, given := fleet.OptionValue(docker.RunOptions, "--platform"); given {
		args = append(args, "--platform", platform)
	}
	n.log.Info("pulling the container image", "image", docker.Image)
	if err := n.callRegistry(ctx, vm, "", append(args, docker.Image)...); err != nil {
		return fmt.Errorf("`docker pull` of %s %w; check the image's name and the VM's route to its registry, and set docker.login if it is private", docker.Image, err)
	}
	return nil
}

// callRegistry runs a docker command, and tries again unless the registry has refused it.
func (n *node) callRegistry(ctx context.Context, vm shell, input string, args ...string) error {
	return retryStep(ctx, registryRetries, func() (bool, error) {
		var output strings.Builder
		command := vm.command(nil, append([]string{"docker"}, args...)...)
		command.Stdin = strings.NewReader(input)
		err := run(ctx, command, io.MultiWriter(n.output, &output))
		return !registryRefusal.MatchString(output.String()), err
	})
}

// gpuDevices returns the device files of a container that gets all GPUs. NVIDIA's hook grants them without systemd's knowledge,
// so the next `systemctl daemon-reload` would revoke them unless Docker is told of them too.
func gpuDevices(ctx context.Context, vm shell, template fleet.Template) []string {
	gpus, given := fleet.OptionValue(template.Docker.RunOptions, "--gpus")
	if given && gpus != "all" || !given && template.Shape.Resources[scheduling.GPU] == 0 {
		return nil
	}
	// If there is no driver, `docker run` says so.
	_, _ = vm.output(ctx, "/bin/sh", "-c", makeGPUDevices)
	devices, _ := filepath.Glob(vm.settings.Root + "/dev/nvidia*")
	// nvidia-caps and nvidia-caps-imex-channels are directories.
	return slices.DeleteFunc(devices, func(device string) bool { return strings.Contains(filepath.Base(device), "nvidia-caps") })
}

func dockerRun(template fleet.Template, devices []string) []string {
	// If a limit is given twice Docker uses the last value, so run_options can override these.
	args := []string{"docker", "run", "--detach", "--init", "--name", containerName, "--network", "host", "--ulimit", "nofile=1048576", "--ulimit", "memlock=-1"}
	given := func(name string) bool {
		_, given := fleet.OptionValue(template.Docker.RunOptions, name)
		return given
	}
	// Ray's object store is in shared memory. Docker's default is only 64 MB, while the VM's /dev/shm is half of its memory.
	switch objectStore := template.Shape.Resources[scheduling.ObjectStoreMemory]; {
	case given("--shm-size") || given("--ipc"):
	case objectStore > 0:
		args = append(args, "--shm-size", strconv.FormatInt(int64(objectStore.Float()*1.1), 10))
	default:
		args = append(args, "--ipc", "host")
	}
	if template.Shape.Resources[scheduling.GPU] > 0 && !given("--gpus") {
		args = append(args, "--gpus", "all")
	}
	for _, device := range devices {
		args = append(args, "--device", device)
	}
	return slices.Concat(args, template.Docker.RunOptions, []string{"--entrypoint", "sleep", template.Docker.Image, "infinity"})
}
