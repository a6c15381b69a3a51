package node

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const (
	// remoteRayLogInterval limits the writes of a busy node, each of which costs money.
	remoteRayLogInterval = 30 * time.Second
	maxRayLogs           = 32
	// Ray makes a set-up log for each job, so only the latest few are kept.
	maxSetUpLogs = 3
	setUpLog     = "runtime_env_setup-"
	// rayLogWindow is the most that is read from a file at one time.
	rayLogWindow = 256 << 10
	// findSession takes the value of --temp-dir, which may be empty.
	findSession = `printf '\0%s/session_latest/logs' "${1:-${RAY_TMPDIR:-${TMPDIR:-/tmp}}/ray}"`
	// rayLogTimeout bounds a search for the logs, and a write of them. A VM that is ending must have time left to record why.
	rayLogTimeout = 10 * time.Second
)

var (
	// nodeLogName matches the logs that every node has. Ray numbers the second and later processes of a kind, but they share the .log file.
	nodeLogName = regexp.MustCompile(`^(?:raylet|dashboard_agent|runtime_env_agent|log_monitor|` + setUpLog + `[\w-]+)(?:\.log|(\.\d+)?\.(?:out|err))$`)
	headLogName = regexp.MustCompile(`^(?:gcs_server|dashboard|dashboard_[A-Z]\w*|ray_client_server)(?:\.\d+)?\.(?:log|out|err)$`)
	// entryStart matches the first line of an entry in one of Ray's logs.
	entryStart = regexp.MustCompile(`^\[?\d{4}-\d\d-\d\d \d\d:`)
	// routineEntry matches Ray's periodic statistics, and the autoscaler's own polling. They would push out all else, and make an idle node write to the store.
	routineEntry = regexp.MustCompile(`\[state-dump\]|: Plasma store debug dump:|: Gcs Debug state:| Event stats:|'GET /api/\S+ HTTP/1.1' 200 .*'Go-http-client/`)
)

// rayLogs follows the log files of the latest start of Ray.
type rayLogs struct {
	// writing keeps older logs from overwriting newer ones, and guards written. A start of Ray never waits for it.
	writing sync.Mutex
	written fleet.RayLogs

	mu sync.Mutex
	// dir is nil until Ray has been started. It stays open after Ray has ended, and no link in it can lead this privileged process elsewhere.
	dir    *os.Root
	wanted func(name string) bool
	files  map[string]*rayLog
	logs   fleet.RayLogs
}

// rayLog is the end of one file.
type rayLog struct {
	tail
	// offset is how much of the file has been read.
	offset int64
	// inRoutine says that the last line belongs to a routineEntry.
	inRoutine bool
}

// followRayLogs finds the logs of a start of Ray, which may have failed. The logs of the start before it become the previous ones.
func (n *node) followRayLogs(ctx context.Context, ready readyNode, started rayRun) {
	isHead, shared := n.self.Tags.IsHead(), sharesMachine(ready.start.Settings)
	var (
		dir    *os.Root
		err    error
		number string
	)
	switch {
	case len(started.processes) > 0:
		dir, err = os.OpenRoot(started.raylet().pathOf("--log_dir"))
		number = path.Ext(strings.TrimSuffix(path.Base(started.raylet().flag("--stdout_filepath")), ".out"))
	case shared && (!isHead || n.isStandby):
		// Without its raylet, this node's files cannot be told from the other nodes'.
		return
	default:
		dir, err = latestLogDir(ctx, ready)
	}
	if err != nil {
		// A start that fails early makes no directory.
		n.log.Info("found no logs of Ray", "cause", err)
		return
	}
	l := &n.rayLogs
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.read(n.output.masked); l.dir != nil {
		_ = l.dir.Close()
	}
	l.dir, l.files, l.logs = dir, nil, fleet.RayLogs{Previous: l.logs.Files}
	l.wanted = func(name string) bool {
		if match := nodeLogName.FindStringSubmatch(name); match != nil {
			return !shared || path.Ext(name) == ".log" || match[1] == number
		}
		return isHead && headLogName.MatchString(name)
	}
}

// latestLogDir looks where Ray keeps a link to its latest session. It does so even if the context has ended, as it has when the boot took too long.
func latestLogDir(ctx context.Context, ready readyNode) (*os.Root, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rayLogTimeout)
	defer cancel()
	tempDir, _ := fleet.OptionValue(ready.start.Template.RayStartFlags, "--temp-dir")
	dir, err := ready.sh.findPath(ctx, findSession, tempDir)
	if err != nil {
		return nil, err
	}
	opened, err := openDirectory(ctx, ready.sh, dir)
	return opened.Root, err
}

// read adds what the files have gained. It skips a file that it cannot read. The caller holds the lock.
func (l *rayLogs) read(mask func(string) string) {
	if l.dir == nil {
		return
	}
	names, err := namesIn(l.dir, ".")
	if err != nil || len(names) == 0 {
		// What was read before the directory was deleted is still of use.
		return
	}
	var found []fs.FileInfo
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !l.wanted(name) }) {
		if info, err := l.dir.Lstat(name); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
			found = append(found, info)
		}
	}
	slices.SortFunc(found, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	files, texts, setUpLogs := map[string]*rayLog{}, map[string]string{}, 0
	for _, info := range found {
		name := info.Name()
		if strings.HasPrefix(name, setUpLog) {
			if setUpLogs++; setUpLogs > maxSetUpLogs {
				continue
			}
		}
		if len(files) == maxRayLogs {
			break
		}
		files[name] = cmp.Or(l.files[name], &rayLog{tail: tail{console: io.Discard}})
		_ = files[name].read(l.dir, info, mask)
		if text := files[name].String(); text != "" {
			texts[name] = text
		}
	}
	l.files, l.logs.Files = files, texts
}

// read takes only whole lines, because part of a secret would not be masked.
func (l *rayLog) read(dir *os.Root, info fs.FileInfo, mask func(string) string) error {
	if info.Size() < l.offset {
		// Ray has rotated the file.
		l.offset = 0
	}
	file, err := dir.Open(info.Name())
	if err != nil {
		return err
	}
	defer file.Close()
	start := max(l.offset, info.Size()-rayLogWindow)
	added := make([]byte, info.Size()-start)
	if _, err := file.ReadAt(added, start); err != nil {
		return err
	}
	end := bytes.LastIndexByte(added, '\n') + 1
	if end == 0 {
		return nil
	}
	if added = added[:end]; start > l.offset {
		_, added, _ = bytes.Cut(added, []byte("\n"))
	}
	l.offset = start + int64(end)
	var kept strings.Builder
	for line := range bytes.Lines(added) {
		if entryStart.Match(line) {
			l.inRoutine = routineEntry.Match(line)
		}
		if !l.inRoutine {
			kept.Write(line)
		}
	}
	_, err = io.WriteString(l, mask(kept.String()))
	return err
}

// shipRayLogs keeps Ray's logs in the store, where they can be read even if this VM hangs or vanishes.
func (n *node) shipRayLogs(ctx context.Context) error {
	interval := shipInterval
	if n.Remote {
		interval = remoteRayLogInterval
	}
	for {
		if err := pause(ctx, interval); err != nil {
			return err
		}
		// A write that fails is repeated in the next round.
		_ = n.writeRayLogs(ctx)
	}
}

// writeRayLogs stores Ray's logs if they have changed.
func (n *node) writeRayLogs(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, rayLogTimeout)
	defer cancel()
	l := &n.rayLogs
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	l.read(n.output.masked)
	logs := l.logs
	l.mu.Unlock()
	if maps.Equal(logs.Files, l.written.Files) && maps.Equal(logs.Previous, l.written.Previous) {
		return nil
	}
	_, err := n.docs.RayLogs(n.self.ID).Write(ctx, logs, store.Overwrite)
	if err == nil {
		l.written = logs
	}
	return err
}

// restoreRayLogs takes the logs from before a reboot, so that the next start of Ray keeps them as the previous ones.
func (n *node) restoreRayLogs(ctx context.Context) {
	logs, _, err := n.docs.RayLogs(n.self.ID).Read(ctx)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		n.log.Warn("Ray's logs from before the reboot are lost", "cause", err)
	}
	n.rayLogs.mu.Lock()
	defer n.rayLogs.mu.Unlock()
	n.rayLogs.logs = logs
}
