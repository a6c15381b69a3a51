package node

import (
	"context"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
)

// leftJobLogBytes bounds what a drained node adds to its log. The job's log that crosses it is the last to be added.
const leftJobLogBytes = 4 << 20

// leaveJobLogs puts the latest logs of the autoscaler's jobs in the store, where the autoscaler finds them.
// Ray stops serving them the moment that the last job on a draining node ends.
func (n *node) leaveJobLogs(ctx context.Context, logDir *os.Root) {
	logs, size := map[string]fleet.JobLog{}, 0
	for _, file := range jobLogFiles(logDir) {
		log, err := readJobLog(logDir, file)
		if err != nil {
			n.log.Warn("the end of a job's log may be lost", "cause", err)
			continue
		}
		logs[ray.SubmissionOfLog(file.Name())] = log
		if size += len(log.Gzip) + len(log.Text); size >= leftJobLogBytes {
			break
		}
	}
	if len(logs) > 0 {
		n.journal.update(func() { n.journal.log.JobLogs = logs })
		// A write that fails is repeated by shipLog.
		_ = n.writeLog(ctx)
	}
}

// jobLogFiles returns the logs of the autoscaler's jobs, newest first. The autoscaler reports a log that it does not get.
func jobLogFiles(logDir *os.Root) (files []fs.FileInfo) {
	entries, _ := fs.ReadDir(logDir.FS(), ".")
	for _, entry := range entries {
		if entry.Type().IsRegular() && strings.HasPrefix(ray.SubmissionOfLog(entry.Name()), fleet.SubmissionPrefix) {
			if file, err := logDir.Lstat(entry.Name()); err == nil {
				files = append(files, file)
			}
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return files
}

func readJobLog(logDir *os.Root, info fs.FileInfo) (fleet.JobLog, error) {
	file, err := logDir.Open(info.Name())
	if err != nil {
		return fleet.JobLog{}, err
	}
	defer file.Close()
	stream := fleet.JobLogStream{ReadCloser: file, Start: max(info.Size()-fleet.MaxJobLogBytes, 0), End: info.Size()}
	if _, err := file.Seek(stream.Start, io.SeekStart); err != nil {
		return fleet.JobLog{}, err
	}
	log, err := stream.Compress()
	// The buffer has room for the uncompressed log, and many logs may be kept.
	log.Gzip = slices.Clone(log.Gzip)
	return log, err
}
