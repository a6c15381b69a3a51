package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/archive"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// WorkingDir is the local working directory of a job or a service.
type WorkingDir struct {
	Path         string
	Excludes     []string
	UseGitignore bool
}

// Filter returns the filter that decides which files are uploaded.
func (d WorkingDir) Filter() archive.Filter { return archive.JobFilter(d.Excludes, d.UseGitignore) }

// HasLegacyDigest reports whether version 0.1.0 would give the directory this digest.
func (d WorkingDir) HasLegacyDigest(digest string) bool {
	if !archive.IsLegacyDigest(digest) {
		return false
	}
	legacy, err := archive.LegacyDigest(d.Path, d.Excludes, d.UseGitignore)
	return err == nil && legacy == digest
}

// completeJob keeps the stored run unless the job now runs something else.
// The declared WorkingDirDigest is the one that the plan found, or "" if the plan did not read the directory. An unchanged directory is not packed again.
func completeJob(ctx context.Context, in parent, spec, stored fleet.JobSpec) (fleet.JobSpec, error) {
	if spec.Schedule != nil || spec.KeepRuns > 0 {
		if err := in.requireUpgrade(ctx, "schedule and keep_runs"); err != nil {
			return spec, err
		}
	}
	spec.Schedule = withStart(spec.Schedule, stored)
	plannedDigest := spec.WorkingDirDigest
	spec.RunID, spec.Run.Package, spec.WorkingDirDigest = stored.RunID, stored.Run.Package, stored.WorkingDirDigest
	sameRun := stored.RunID != "" && stored.Run.Hash() == spec.Run.Hash() && (stored.Schedule == nil) == (spec.Schedule == nil)
	if sameRun && plannedDigest != "" && plannedDigest == stored.SourceDigest() {
		return spec, nil
	}

	var packed []byte
	var digest string
	dir := WorkingDir{spec.WorkingDir, spec.Excludes, spec.UseGitignore != nil && *spec.UseGitignore}
	if dir.Path != "" {
		var err error
		if packed, digest, err = dir.Filter().Zip(dir.Path); err != nil {
			return spec, AtAttribute("working_dir", err)
		}
	}
	// A create may be adopting a run that an earlier apply stopped waiting for.
	if sameRun && (digest == stored.SourceDigest() || packed != nil && dir.HasLegacyDigest(stored.SourceDigest())) {
		return spec, nil
	}
	spec.RunID, spec.Run.Package, spec.WorkingDirDigest = fleet.NewID(), "", digest
	if packed == nil {
		return spec, nil
	}
	spec.Run.Package = store.DigestOf(packed)
	return spec, in.Docs.PutJobPackage(ctx, spec.Name, packed)
}

// withStart starts a schedule now, unless the stored job has been due at the same times. So an edit or a resume makes no past time due.
func withStart(declared *fleet.Schedule, stored fleet.JobSpec) *fleet.Schedule {
	if declared == nil {
		return nil
	}
	schedule := *declared
	if schedule.Since = time.Now().UTC(); stored.HasActiveSchedule() && stored.Schedule.Cron == schedule.Cron && stored.Schedule.TimeZone == schedule.TimeZone {
		schedule.Since = stored.Schedule.Since
	}
	return &schedule
}

// StartJob finishes the create of a job: it wakes the cluster and, with WaitForCompletion, waits for the job.
// After any error but ErrJobFailed and ErrSuspended the job may still run, and the next create adopts it.
func (a *Applier) StartJob(ctx context.Context, c Cluster, spec fleet.JobSpec) error {
	return withHeartbeat(ctx, c.Docs.Job(spec.Name), spec.Identity, func() error {
		if spec.Suspend {
			return nil
		}
		_, err := a.EnsureHead(ctx, c)
		if err == nil && spec.WaitForCompletion {
			err = c.AwaitJob(ctx, spec)
		}
		switch {
		case err == nil, errors.Is(err, ErrJobFailed), errors.Is(err, ErrSuspended):
			return err
		case errors.Is(err, context.DeadlineExceeded):
			err = errors.New("timeouts.create has passed")
		}
		return fmt.Errorf("%w\n\nJob %s was not stopped, and is %w", err, spec.Name, errLeftForAdoption)
	})
}

// SelectCluster returns the one cluster in the store that has the labels.
func (b Backend) SelectCluster(ctx context.Context, wanted scheduling.Labels) (found fleet.ClusterRef, err error) {
	names, err := store.ClusterNames(ctx, b.Store)
	if err != nil && !errors.Is(err, store.ErrNoStore) {
		return found, err
	}
	var matching, others []string
	for _, name := range names {
		spec, _, err := store.Cluster{Store: b.Store, Name: name}.Spec().ReadOrZero(ctx)
		described := fmt.Sprintf("%s {%s}", name, strings.Join(fleet.Pairs(spec.Labels), ", "))
		switch {
		case err != nil:
			return found, err
		case spec.ClusterID == "" || spec.Deleting:
		case spec.HasLabels(wanted):
			found, matching = spec.Ref(), append(matching, described)
		default:
			others = append(others, described)
		}
	}
	switch len(matching) {
	case 1:
		return found, nil
	case 0:
		return found, fmt.Errorf("no cluster has these labels; the store has: %s. If this apply creates the cluster, add depends_on to the job",
			cmp.Or(strings.Join(others, ", "), "none"))
	default:
		return found, fmt.Errorf("%d clusters have these labels: %s. Add a label that tells them apart", len(matching), strings.Join(matching, ", "))
	}
}
