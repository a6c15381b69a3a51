package cloud

import (
	"os"
	"path/filepath"
)

// Ray's dashboard reads BootstrapFile from its home directory. If the file is missing, it calls every cloud's metadata address.
const (
	BootstrapFile    = "ray_bootstrap_config.yaml"
	BootstrapContent = "provider: {type: local}\n"
)

// WriteBootstrapConfig writes BootstrapFile in a home directory.
func WriteBootstrapConfig(home string) error {
	return os.WriteFile(filepath.Join(home, BootstrapFile), []byte(BootstrapContent), 0o600)
}
