package node

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// An archive's top entry has the name of its destination, so these scripts work in the destination's parent.
// Files get the time of the copy, because Python would otherwise use the cached bytecode of an edited file that has the same size.
// The scripts use cd, because tar reads a backslash in the argument of -C as an escape.
const (
	// findParent takes a root and a destination.
	findParent = `
case $2 in
"~/"*) target=$HOME/${2#"~/"} ;;
/*) target=$1$2 ;;
*) target=$PWD/$2 ;;
esac
printf '\0%s' "$(dirname "$target")"`
	unpack = `mkdir -p "$1" && cd "$1" && tar -x -m -o -f -`
	// unpackAsRoot gives each file the owner that the archive names. A directory that exists keeps its owner.
	unpackAsRoot = `mkdir -p "$1" && cd "$1" && tar -x -m -f - --no-overwrite-dir --same-owner --numeric-owner`
	// removeFiles reads names that each end in a NUL.
	removeFiles = `[ ! -d "$1" ] || { cd "$1" && xargs -0 rm -f --; }`
)

func (n *node) copyFiles(ctx context.Context, sh shell, archives map[string]fleet.Digest) error {
	for _, target := range slices.Sorted(maps.Keys(archives)) {
		if err := n.copyArchive(ctx, sh, target, archives[target], ""); err != nil {
			return err
		}
	}
	return nil
}

// copyArchive unpacks an archive, and first removes the files that only its previous version had.
func (n *node) copyArchive(ctx context.Context, sh shell, target string, digest, previous fleet.Digest) error {
	sh = sh.withoutProfile()
	packed, err := n.docs.Blob(ctx, digest)
	if err != nil {
		return err
	}
	parent, err := parentOf(ctx, sh, target)
	if err != nil {
		return err
	}
	if previous != "" {
		deleted, err := n.deletedFiles(ctx, previous, packed)
		if err != nil {
			return err
		}
		if err := n.changeFiles(ctx, sh, parent, removal(deleted)); err != nil {
			return fmt.Errorf("removing deleted files from %s %w", target, err)
		}
	}
	if err := n.changeFiles(ctx, sh, parent, unpacking(packed)); err != nil {
		return fmt.Errorf("copying files to %s %w", target, err)
	}
	return nil
}

// parentOf returns the absolute path of the directory that holds a destination.
func parentOf(ctx context.Context, sh shell, target string) (string, error) {
	parent, err := sh.findPath(ctx, findParent, sh.settings.Root, target)
	if err != nil {
		return "", fmt.Errorf("finding %s %w", target, err)
	}
	return parent, nil
}

// fileChange is a script and its input. forRoot returns the version that root runs on behalf of an account.
type fileChange struct {
	script  string
	input   []byte
	forRoot func(uid, gid int) (fileChange, error)
}

func removal(names []byte) fileChange {
	return fileChange{script: removeFiles, input: names, forRoot: func(int, int) (fileChange, error) { return removal(names), nil }}
}

func unpacking(packed []byte) fileChange {
	return fileChange{script: unpack, input: packed, forRoot: func(uid, gid int) (fileChange, error) {
		owned, err := withOwner(packed, uid, gid)
		return fileChange{script: unpackAsRoot, input: owned}, err
	}}
}

// changeFiles makes a change as the shell's account. If that fails, as it does where only root may write, root makes it.
func (n *node) changeFiles(ctx context.Context, sh shell, parent string, change fileChange) error {
	apply := func(sh shell, change fileChange, output io.Writer) error {
		command := sh.command(nil, "/bin/sh", "-c", change.script, "sh", parent)
		command.Stdin = bytes.NewReader(change.input)
		var printed strings.Builder
		err := run(ctx, command, io.MultiWriter(output, &printed))
		// The first complaint has the cause, such as a full disk, at its end.
		if first, _, _ := strings.Cut(printed.String(), "\n"); err != nil && first != "" {
			return fmt.Errorf("%w:%s", err, first[strings.LastIndex(first, ":")+1:])
		}
		return err
	}
	if !sh.inContainer && sh.user == "" {
		return apply(sh, change, n.output)
	}
	if apply(sh, change, io.Discard) == nil {
		return nil
	}
	uid, gid, err := sh.owner(ctx)
	if err == nil {
		change, err = change.forRoot(uid, gid)
	}
	if err != nil {
		return fmt.Errorf("failed: %w", err)
	}
	return apply(sh.asRoot(), change, n.output)
}

// withOwner returns an archive whose files belong to an account. tar ignores its option --owner when it extracts.
func withOwner(packed []byte, uid, gid int) ([]byte, error) {
	var owned bytes.Buffer
	reader, writer := tar.NewReader(bytes.NewReader(packed)), tar.NewWriter(&owned)
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			err = writer.Close()
			return owned.Bytes(), err
		}
		if err == nil {
			// A large ID may need another format than the entry had.
			header.Uid, header.Gid, header.Format = uid, gid, tar.FormatUnknown
			err = writer.WriteHeader(header)
		}
		if err == nil {
			_, err = io.Copy(writer, reader)
		}
		if err != nil {
			return nil, fmt.Errorf("reading an archive of files: %w", err)
		}
	}
}

// deletedFiles returns, as input for removeFiles, the files that the previous archive has and the new one lacks.
func (n *node) deletedFiles(ctx context.Context, previous fleet.Digest, packed []byte) ([]byte, error) {
	old, err := n.docs.Blob(ctx, previous)
	if err != nil {
		return nil, err
	}
	before, beforeErr := entriesOf(old)
	after, afterErr := entriesOf(packed)
	var names []byte
	for name, isFile := range before {
		if isFile && !after[name] {
			names = append(names, name+"\x00"...)
		}
	}
	return names, errors.Join(beforeErr, afterErr)
}

// entriesOf returns the paths in an archive. The value is false for a directory.
func entriesOf(packed []byte) (map[string]bool, error) {
	names := map[string]bool{}
	for reader := tar.NewReader(bytes.NewReader(packed)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return names, nil
		} else if err != nil {
			return nil, fmt.Errorf("reading an archive of files: %w", err)
		}
		names[path.Clean(header.Name)] = header.Typeflag != tar.TypeDir
	}
}

// updateFiles copies edited files to the head. An edit replaces the workers, but not the head.
// A copy that fails is retried at the next poll of the spec, and never shuts the VM down.
func (n *node) updateFiles(ctx context.Context, sh shell, atBoot map[string]fleet.Digest, specs <-chan fleet.ClusterSpec) error {
	has := fleet.HeadFiles{Archives: atBoot}
	for spec := range specs {
		wanted := spec.HeadSettings().Archives
		next, copied := n.copyEdits(ctx, sh, has.Archives, wanted)
		if len(copied) > 0 && next.Failure == "" {
			n.recordEvent(fleet.EventFilesUpdated, "copied the edited files to the head: "+strings.Join(copied, ", "))
		}
		if next.Failure != "" && next.Failed != has.Failed && ctx.Err() == nil {
			n.recordEvent(fleet.EventFilesFailed, next.Failure)
		}
		has = next
		n.recordFiles(has)
		if len(copied) > 0 {
			// Terraform waits for this. A write that fails is repeated by shipLog.
			_ = n.writeLog(ctx)
		}
	}
	return ctx.Err()
}

// copyEdits copies the archives that differ, and returns their destinations. It also copies an unchanged archive
// whose destination is inside a copied one, because at boot the inner archive overwrites the outer.
func (n *node) copyEdits(ctx context.Context, sh shell, has, wanted map[string]fleet.Digest) (fleet.HeadFiles, []string) {
	next := fleet.HeadFiles{Archives: fleet.Merge(has)}
	var copied []string
	for _, target := range slices.Sorted(maps.Keys(wanted)) {
		contains := func(outer string) bool { return strings.HasPrefix(path.Clean(target), path.Clean(outer)+"/") }
		if wanted[target] == has[target] && !slices.ContainsFunc(copied, contains) {
			continue
		}
		if err := n.copyArchive(ctx, sh, target, wanted[target], has[target]); err != nil {
			next.Failed, next.Failure = wanted[target], err.Error()
			continue
		}
		next.Archives[target], copied = wanted[target], append(copied, target)
	}
	return next, copied
}
