package node

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
)

//go:embed describe_python.py
var describePythonScript string

const (
	// pythonOfRay runs the Python that the first line of the ray command names. For a wrapper script it runs the python3 beside the script, or else the one on PATH.
	pythonOfRay = `
ray=$(command -v "$0")
for python in "$(sed -n '1s|^#! *\(/[^ ]*/python[0-9.]*\).*|\1|p' "$ray")" "$(dirname "$ray")/python3"; do
	[ ! -x "$python" ] || exec "$python" "$@"
done
exec python3 "$@"`
	// installUV takes a directory. uv is one program that needs no Python, so even the pip of a Python that uv does not support can fetch it.
	// Its version is fixed, because that fixes the patch version of the Python that it installs.
	installUV = `"$1/bin/python3" -m pip install --quiet --ignore-requires-python --only-binary=:all: uv==0.9.5`
)

// interpreter is what describe_python.py prints.
type interpreter struct {
	// Version is the major and minor version.
	Version    string `json:"version"`
	Executable string `json:"executable"`
	// IsEnvironment says that this is a venv or a conda environment, and not the system's Python.
	IsEnvironment bool `json:"is_environment"`
	HasRayCommand bool `json:"has_ray_command"`
	// Packages are the versions of what is installed, by name. Missing are the packages that Ray's extras need, if Ray is installed.
	Packages map[string]string `json:"packages"`
	Missing  []string          `json:"missing"`
}

// describePython runs describe_python.py with the given Python command.
func describePython(ctx context.Context, sh shell, extras []string, python ...string) (interpreter, error) {
	output, err := sh.output(ctx, slices.Concat(python, []string{"-c", describePythonScript, "default"}, extras)...)
	// The user's scripts may print too.
	_, rest, found := strings.Cut(output, "\nrayfleet-python ")
	if err != nil || !found {
		return interpreter{}, fmt.Errorf("python3 does not run, and printed %q", strings.TrimSpace(output))
	}
	var described interpreter
	err = json.NewDecoder(strings.NewReader(rest)).Decode(&described)
	return described, err
}

// makeEnvironment makes Rayfleet's own virtual environment, and puts it first on the shell's PATH.
// If version is empty, it accepts any Python that Ray supports.
func (n *node) makeEnvironment(ctx context.Context, sh *shell, version string) error {
	dir := sh.settings.InstallDir
	if err := n.makeInstallDirs(ctx, *sh); err != nil {
		return err
	}
	own, err := describePython(ctx, *sh, nil, "python3")
	if err != nil && n.installSystemPackage(ctx, *sh, systemPackage{apt: "python3-venv", dnf: "python3"}) == nil {
		own, err = describePython(ctx, *sh, nil, "python3")
	}
	switch {
	case err != nil:
		err = errors.New("the node has no python3, and could not install it; use an image that has Python, or install it in host_commands")
	case own.Version == version || version == "" && ray.CheckPython(own.Version) == nil:
		err = n.makeVenv(ctx, *sh, "python3", dir)
	default:
		if version == "" {
			version = ray.DefaultPython
		}
		n.log.Info("the node needs another Python", "has", own.Version, "needs", version)
		if err = n.installPython(ctx, *sh, version); err != nil {
			err = fmt.Errorf("the node has Python %s and needs %s, but %w; use an image that has python%s, install it in host_commands, "+
				"or make an environment with it in setup_commands and set activate", own.Version, version, err, version)
		}
	}
	sh.bin = path.Join(dir, "bin")
	return err
}

// makeInstallDirs gives an account that is not root the directories into which Python and Ray are installed.
func (n *node) makeInstallDirs(ctx context.Context, sh shell) error {
	if sh.inContainer || sh.user == "" {
		return nil
	}
	dir := sh.settings.InstallDir
	if err := run(ctx, sh.asRoot().command(nil, "install", "-d", "-o", sh.user, "-g", sh.group, dir, dir+"-python"), n.output); err != nil {
		return fmt.Errorf("making %s %w", dir, err)
	}
	return nil
}

// makeVenv makes an environment that also has the packages of its Python. On Ubuntu that first needs the package python3-venv.
func (n *node) makeVenv(ctx context.Context, sh shell, python, dir string) error {
	args := []string{python, "-m", "venv", "--clear", "--system-site-packages", dir}
	if sh.settings.Rebooted {
		// The environment has what the set-up commands installed, and they may fail when they run again.
		args = []string{python, "-m", "venv", "--system-site-packages", dir}
	}
	venv := func() error { return run(ctx, sh.command(nil, args...), n.output) }
	err := venv()
	if err != nil && n.installSystemPackage(ctx, sh, systemPackage{apt: python + "-venv"}) == nil {
		err = venv()
	}
	if err != nil {
		return fmt.Errorf("`%s -m venv` %w", python, err)
	}
	return nil
}

// installPython makes the environment with another Python than python3: the image's or the distribution's if there is one, and else uv's.
// Debian and Ubuntu have one Python in each release, so apt is not asked.
func (n *node) installPython(ctx context.Context, sh shell, version string) error {
	python, dir := "python"+version, sh.settings.InstallDir
	if _, err := describePython(ctx, sh, nil, python); err == nil || n.installSystemPackage(ctx, sh, systemPackage{dnf: python}) == nil {
		return n.makeVenv(ctx, sh, python, dir)
	}
	uv := "uv"
	if _, err := sh.output(ctx, uv, "--version"); err != nil {
		uvDir := dir + "-python/uv"
		if err := n.makeVenv(ctx, sh, "python3", uvDir); err != nil {
			return err
		}
		if err := run(ctx, sh.command(nil, "/bin/sh", "-c", installUV, "sh", uvDir), n.output); err != nil {
			return fmt.Errorf("installing uv, which downloads Python, %w", err)
		}
		uv = uvDir + "/bin/uv"
	}
	env := []string{"UV_PYTHON_INSTALL_DIR=" + dir + "-python/versions"}
	if err := run(ctx, sh.command(env, uv, "venv", "--quiet", "--no-project", "--allow-existing", "--python", version, dir), n.output); err != nil {
		return fmt.Errorf("downloading it with uv %w", err)
	}
	// The user's set-up commands expect pip.
	if err := run(ctx, sh.command(nil, dir+"/bin/python3", "-m", "ensurepip", "--default-pip"), n.output); err != nil {
		return fmt.Errorf("installing its pip %w", err)
	}
	return nil
}
