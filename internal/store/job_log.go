package store

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// AttemptLog is written by the autoscaler.
func (c Cluster) AttemptLog(job, submissionID string) Document[fleet.JobLog] {
	return documentIn[fleet.JobLog](c, "jobs", job+"/logs/"+submissionID)
}

// JobLog is the one log that version 0.1.0 kept of a job. The run that it belongs to has the number 1.
func (c Cluster) JobLog(job string) Document[fleet.JobLog] {
	return documentIn[fleet.JobLog](c, "jobs", job+"/log")
}

// JobLogs are the logs that a job had when they were listed.
type JobLogs struct {
	cluster  Cluster
	job      string
	versions map[string]Version
}

// ListJobLogs finds a job's logs without downloading them, because they may be long.
func (c Cluster) ListJobLogs(ctx context.Context, job string) (JobLogs, error) {
	logs, folder := JobLogs{cluster: c, job: job, versions: map[string]Version{}}, c.folder("jobs")+job+"/"
	entries, err := c.Store.List(ctx, folder)
	if err != nil {
		return logs, fmt.Errorf("listing %s: %w", folder, err)
	}
	for _, entry := range entries {
		if entry.Key == c.JobLog(job).key || strings.HasPrefix(entry.Key, folder+"logs/") {
			logs.versions[entry.Key] = entry.Version
		}
	}
	return logs, nil
}

// Version returns that of an attempt's log, or Absent.
func (l JobLogs) Version(submissionID string) Version {
	return l.versions[l.cluster.AttemptLog(l.job, submissionID).key]
}

// DeleteExcept deletes the logs that belong to none of the runs.
func (l JobLogs) DeleteExcept(ctx context.Context, kept fleet.Runs) error {
	stale := maps.Clone(l.versions)
	for _, run := range kept {
		if run.Number == 1 {
			delete(stale, l.cluster.JobLog(l.job).key)
		}
		for _, attempt := range run.Attempts {
			delete(stale, l.cluster.AttemptLog(l.job, attempt.SubmissionID).key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(stale)) {
		if err := l.cluster.Store.Delete(ctx, key); err != nil {
			return fmt.Errorf("deleting %s: %w", key, err)
		}
	}
	return nil
}

// WriteJobLog writes the AttemptLog document through one buffer of its size. A document's own Write makes three copies.
func (c Cluster) WriteJobLog(ctx context.Context, job, submissionID string, log fleet.JobLog, expected Version) error {
	const longestEscape, otherFields = len(`\u0000`), 1 << 10
	var data bytes.Buffer
	size := base64.StdEncoding.EncodedLen(len(log.Gzip)) + longestEscape*len(log.Text) + otherFields
	// The encoder moves to a larger buffer unless a quarter more is free.
	data.Grow(size + size/4)
	// A log has no kind, so it stays in format 1.
	document := struct {
		Format int          `json:"format"`
		Data   fleet.JobLog `json:"data"`
	}{1, log}
	key := c.AttemptLog(job, submissionID).key
	err := json.MarshalWrite(&data, document, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = c.Store.Put(ctx, key, data.Bytes(), expected)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", key, err)
	}
	return nil
}
