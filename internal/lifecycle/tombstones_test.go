package lifecycle

import (
	"testing"
	"testing/synctest"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

func TestADeleteLeavesALaterResourceOfItsNameAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		r.launchWorker()
		job := fleet.JobSpec{Identity: r.group.Identity, RunID: "run", Run: fleet.JobRun{Entrypoint: "true"}}
		deleted := make(chan error)
		deleteBoth := func() {
			go func() { deleted <- r.DeleteGroup(r.Context(), r.group) }()
			synctest.Wait()
			go func() { deleted <- r.DeleteJob(r.Context(), job) }()
			synctest.Wait()
		}
		deleteBoth()

		// Another run creates both again while the deletes wait.
		laterGroup, laterJob := r.group, job
		laterGroup.CreationID, laterJob.CreationID = "later", "later"
		_, err := r.Docs.Group("a").Write(r.Context(), laterGroup, store.Overwrite)
		r.must(err)
		_, err = r.Docs.Job("a").Write(r.Context(), laterJob, store.Overwrite)
		r.must(err)
		requireLater := func() {
			r.must(<-deleted)
			r.must(<-deleted)
			r.requireVMs(2)
			specs, err := r.Specs(r.Context())
			if specs.Groups["a"].Identity != laterGroup.Identity || specs.Jobs["a"].Identity != laterJob.Identity {
				r.Fatalf("the specs are %+v (%v)", specs, err)
			}
		}
		requireLater()
		deleteBoth()
		requireLater()
	})
}
