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

// RunHistory is written by the autoscaler. It is beside the job's folder, because it is kept when the job's files are deleted.
func (c Cluster) RunHistory(job string) Document[fleet.RunHistory] {
	return documentIn[fleet.RunHistory](c, "jobs", job+".runs")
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

// DeleteJobPackage deletes a job's working directory.
func (c Cluster) DeleteJobPackage(ctx context.Context, job string) error {
	if err := c.Store.Delete(ctx, c.packageKey(job)); err != nil {
		return fmt.Errorf("deleting %s: %w", c.packageKey(job), err)
	}
	return nil
}

// DeleteJobFiles deletes a job's package and the logs of all its runs.
func (c Cluster) DeleteJobFiles(ctx context.Context, job string) error {
	logs, err := c.ListJobLogs(ctx, job)
	return errors.Join(err, c.DeleteJobPackage(ctx, job), logs.DeleteExcept(ctx, nil))
}
