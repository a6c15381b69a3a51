package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// Job is written by Terraform.
func (c Cluster) Job(name string) Document[fleet.JobSpec] {
	return documentIn[fleet.JobSpec](c, "spec", jobsFolder+name).ofKind(jobKind)
}

// JobLog is written by the autoscaler.
func (c Cluster) JobLog(name string) Document[fleet.JobLog] {
	return documentIn[fleet.JobLog](c, "jobs", name+"/log")
}

// JobLogVersion returns the version of a job's log without downloading the log, which may be long.
func (c Cluster) JobLogVersion(ctx context.Context, name string) (Version, error) {
	entries, err := c.Store.List(ctx, c.folder("jobs")+name+"/")
	for _, entry := range entries {
		if entry.Key == c.JobLog(name).key {
			return entry.Version, nil
		}
	}
	return Absent, err
}

func (c Cluster) packageKey(job string) string { return c.folder("jobs") + job + "/package.zip" }

// PutJobPackage stores a job's working directory. It is not a blob, because two jobs could share a blob, and deleting one job would then break the other.
func (c Cluster) PutJobPackage(ctx context.Context, job string, data []byte) error {
	if _, err := c.Store.Put(ctx, c.packageKey(job), data, Overwrite); err != nil {
		return fmt.Errorf("uploading %s: %w", c.packageKey(job), err)
	}
	return nil
}

// JobPackage downloads a job's working directory, and fails if its content does not match the digest.
func (c Cluster) JobPackage(ctx context.Context, job string, digest fleet.Digest) ([]byte, error) {
	return c.getVerified(ctx, c.packageKey(job), digest)
}

// DeleteJobFiles deletes a job's package and log.
func (c Cluster) DeleteJobFiles(ctx context.Context, job string) error {
	return errors.Join(c.Store.Delete(ctx, c.packageKey(job)), c.JobLog(job).Delete(ctx))
}
