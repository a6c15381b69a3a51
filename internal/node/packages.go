package node

import (
	"context"
	_ "embed"
)

//go:embed packages.sh
var packagesScript string

// systemPackage is a package of the distribution, by its name for each package manager that has it.
// Several names, separated by spaces, are alternatives in order of preference.
type systemPackage struct{ apt, dnf string }

func (n *node) installSystemPackage(ctx context.Context, sh shell, wanted systemPackage) error {
	return run(ctx, sh.asRoot().command(nil, "/bin/sh", "-c", packagesScript, "sh", wanted.apt, wanted.dnf), n.output)
}
