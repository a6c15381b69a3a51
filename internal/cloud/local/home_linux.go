package local

import (
	_ "embed"
	"errors"
	"os"
	"path/filepath"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
)

const restoreModule = "rayfleet_restore_home"

//go:embed rayfleet_restore_home.py
var restoreHomeSource []byte

// substituteHome returns the variables that give a head's Ray a home of its own.
//
// Ray's dashboard calls the clouds' metadata addresses unless it finds a
// bootstrap file in its home, and that file does not belong in the user's.
// The substitute links to all that the real home has, so that Python finds
// packages there, and Ray's workers switch back to the real one as they start.
func substituteHome(dir vmDir) ([]string, error) {
	home, modules := dir.file("home"), dir.file("python")
	err := errors.Join(
		os.Mkdir(home, 0o700),
		cloud.WriteBootstrapConfig(home),
		os.Mkdir(modules, 0o700),
		os.WriteFile(filepath.Join(modules, restoreModule+".py"), restoreHomeSource, 0o600),
	)
	env := []string{"HOME=" + home}
	realHome := os.Getenv("HOME")
	if realHome == "" {
		return env, err
	}
	// A home that cannot be listed has nothing that Ray could use.
	entries, _ := os.ReadDir(realHome)
	for _, entry := range entries {
		if entry.Name() != cloud.BootstrapFile {
			err = errors.Join(err, os.Symlink(filepath.Join(realHome, entry.Name()), filepath.Join(home, entry.Name())))
		}
	}
	return append(env, "RAYFLEET_REAL_HOME="+realHome, "RAY_preload_python_modules="+restoreModule, prepend("PYTHONPATH", modules)), err
}

// prepend returns NAME=VALUE for a search path that starts with dir.
func prepend(name, dir string) string {
	if rest := os.Getenv(name); rest != "" {
		return name + "=" + dir + string(os.PathListSeparator) + rest
	}
	return name + "=" + dir
}
