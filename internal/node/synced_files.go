package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const (
	// syncPoll is how often a node asks Ray whether the synced files have changed.
	// It also keeps two copies a second apart, which is the precision with which Python's bytecode cache compares times.
	syncPoll = 2 * time.Second
	// syncCheck is how often a node that has synced files reads the store without being told to.
	syncCheck = time.Minute
	// maxSyncRetryDelay limits the back-off of a copy that fails. Each try downloads the archive again.
	maxSyncRetryDelay = time.Minute
)

// emptyArchive is a tar archive with no entries.
var emptyArchive = make([]byte, 1024)

// syncer keeps a node's synced files up to date. The boot uses it first, and then follow alone.
type syncer struct {
	*node
	wanted fleet.GroupFiles
	// has is the content of each destination.
	has    map[string]fleet.Digest
	result fleet.SyncResult
	// following says that the boot is over, so that Ray may be reading the files.
	following bool
	// retryDelay and retryAt are zero unless the last copy failed.
	retryDelay time.Duration
	retryAt    time.Time
}

// read updates what is wanted. A head reads the spec, because it boots before any autoscaler has published the files.
func (s *syncer) read(ctx context.Context) error {
	if s.self.Tags.IsHead() {
		spec, _, err := s.docs.Spec().ReadOrZero(ctx)
		if err == nil && spec.Ref() == s.self.Tags.Cluster {
			s.wanted = spec.HeadSettings().GroupFiles()
		}
		return err
	}
	published, _, err := s.docs.SyncedFiles().ReadOrZero(ctx)
	if files, found := published.Groups[s.self.Tags.Group]; found {
		s.wanted = files
	}
	// That is a bucket's answer for a missing object if the worker may not list.
	if errors.Is(err, store.ErrDenied) {
		return nil
	}
	return err
}

// copyAtBoot fails the boot if a copy fails. A head that has rebooted goes on, because it has a copy and would otherwise be terminated.
func (s *syncer) copyAtBoot(ctx context.Context, sh shell) error {
	// The earlier steps may have taken minutes, in which an edit may have deleted the archives that were wanted.
	if s.catchUp(ctx, sh); s.result.Failure != "" && !sh.settings.Rebooted {
		return errors.New(s.result.Failure)
	}
	return nil
}

// catchUp copies the latest files, or those that were last read if the store does not answer.
func (s *syncer) catchUp(ctx context.Context, sh shell) {
	_ = s.read(ctx)
	s.copy(ctx, sh)
}

// follow copies each edit until the context ends. A copy that fails never shuts the VM down.
// The autoscaler announces edits in Ray. A node polls the store only while Ray does not answer, as on a standby head.
func (s *syncer) follow(ctx context.Context, sh shell, announced func(context.Context) (string, error)) error {
	s.following = true
	seen, readAt := "", time.Now()
	for {
		if err := pause(ctx, syncPoll); err != nil {
			return err
		}
		asking, cancel := context.WithTimeout(ctx, syncPoll)
		version, silent := announced(asking)
		cancel()
		age, inUse := time.Since(readAt), len(s.wanted.Archives) > 0
		due := version != seen || inUse && age >= syncCheck
		if silent != nil {
			due = inUse || age >= s.specPoll()
		}
		// A failed read is repeated at the next poll.
		if due && s.read(ctx) == nil {
			seen, readAt = version, time.Now()
		}
		s.copy(ctx, sh)
	}
}

// copy brings each destination up to date, unless it is too early to repeat a copy that failed. It records the result in the node's log.
func (s *syncer) copy(ctx context.Context, sh shell) {
	last, result := s.result, fleet.SyncResult{Version: s.wanted.Version()}
	if last.Version != result.Version {
		s.retryDelay = 0
	} else if last.Failure == "" || time.Now().Before(s.retryAt) {
		return
	}
	changed, err := s.copyChanges(ctx, sh.withoutProfile())
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		s.retryDelay = min(max(2*s.retryDelay, syncPoll), maxSyncRetryDelay)
		s.retryAt, result.Failure = time.Now().Add(s.retryDelay), s.output.masked(err.Error())
	}
	s.result = result
	s.journal.update(func() { s.journal.log.Synced = &result })
	switch updated := "synced_files are up to date: " + strings.Join(changed, ", "); {
	case err != nil && last.Version == result.Version:
		// One event is enough for a copy that keeps failing.
	case err != nil:
		s.recordEvent(fleet.EventFilesFailed, result.Failure)
	case len(changed) == 0:
	case s.following && (s.self.Tags.IsHead() || last.Failure != ""):
		s.recordEvent(fleet.EventFilesUpdated, updated)
	default:
		// An event for each worker would soon push all other events out of the cluster's log.
		s.log.Info(updated)
	}
	// Terraform waits for this. A write that fails is repeated by shipLog.
	_ = s.writeLog(ctx)
}

// copyChanges returns the destinations that it has changed, and the first failure. One failure does not hold up the other destinations.
func (s *syncer) copyChanges(ctx context.Context, sh shell) (changed []string, failure error) {
	// Removals come first, because a new destination may be inside a removed one.
	for _, target := range slices.Sorted(maps.Keys(s.has)) {
		if _, kept := s.wanted.Archives[target]; kept {
			continue
		}
		if !slices.ContainsFunc(s.wanted.Unsynced, func(other string) bool { return fleet.PathsOverlap(target, other) }) {
			if err := s.replace(ctx, sh, target, emptyArchive); err != nil {
				failure = cmp.Or(failure, fmt.Errorf("removing %s: %w", target, err))
				continue
			}
			changed = append(changed, target)
		}
		delete(s.has, target)
	}
	for _, target := range slices.Sorted(maps.Keys(s.wanted.Archives)) {
		archive := s.wanted.Archives[target]
		if s.has[target] == archive.Digest {
			continue
		}
		packed, err := s.docs.SyncedArchive(ctx, archive)
		if err == nil {
			err = s.replace(ctx, sh, target, packed)
		}
		if err != nil {
			failure = cmp.Or(failure, fmt.Errorf("copying %s: %w", target, err))
			continue
		}
		s.has, changed = fleet.Merge(s.has, map[string]fleet.Digest{target: archive.Digest}), append(changed, target)
	}
	return changed, failure
}

// replace unpacks an archive beside its destination, as the shell's account, and then swaps the two.
func (s *syncer) replace(ctx context.Context, sh shell, target string, packed []byte) error {
	parent, err := parentOf(ctx, sh, target)
	if err != nil {
		return err
	}
	entries, err := entriesOf(packed)
	if err != nil {
		return err
	}
	d := destination{name: path.Base(target), began: time.Now(), inUse: s.following}
	unpackErr := s.changeFiles(ctx, sh, path.Join(parent, d.staging()), unpacking(packed))
	if unpackErr != nil {
		unpackErr = fmt.Errorf("unpacking %w", unpackErr)
	}
	if d.parent, err = openDirectory(ctx, sh, parent); err != nil {
		return cmp.Or(unpackErr, err)
	}
	defer d.parent.Close()
	defer d.deleteOldCopies()
	workDir, err := realPath(ctx, sh, ".")
	if err = cmp.Or(unpackErr, err); err != nil {
		return err
	}
	if isWithin(workDir, path.Join(d.parent.path, d.name)) {
		return fmt.Errorf("it holds Ray's working directory %s, so tasks would never see an edit; choose a directory inside that one, or beside it", workDir)
	}
	return d.swap(slices.Collect(maps.Keys(entries)))
}

func isWithin(file, dir string) bool { return strings.HasPrefix(file+"/", dir+"/") }

// directory is an open directory of the shell's file system, which may be the container's. No link in it can lead this privileged process elsewhere.
type directory struct {
	*os.Root
	// path has no links, and is as the process pid sees it.
	path string
	pid  int
}

func openDirectory(ctx context.Context, sh shell, dir string) (opened directory, err error) {
	if opened.path, err = realPath(ctx, sh, dir); err != nil {
		return opened, err
	}
	if opened.pid = os.Getpid(); sh.inContainer {
		output, err := sh.onHost().output(ctx, "docker", "inspect", "--format", "{{.State.Pid}}", containerName)
		// Docker may print warnings first.
		if opened.pid, _ = strconv.Atoi(fleet.LastLine(output)); err != nil || opened.pid == 0 {
			return opened, fmt.Errorf("the container is not running: `docker inspect` printed %q", output)
		}
	}
	opened.Root, err = os.OpenRoot(seenBy(opened.pid, opened.path))
	return opened, err
}

// realPath resolves a directory's links as the shell sees them.
func realPath(ctx context.Context, sh shell, dir string) (string, error) {
	resolved, err := sh.asRoot().findPath(ctx, `cd -P "$1" && printf '\0%s' "$PWD"`, dir)
	if err != nil {
		return "", fmt.Errorf("looking for %s %w", dir, err)
	}
	return resolved, nil
}
