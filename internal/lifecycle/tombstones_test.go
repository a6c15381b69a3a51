package lifecycle

import (
	"testing"
	"testing/synctest"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

func TestADeleteLeavesALaterResourceOfItsNameAlone(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.launchWorker()
		job := fleet.JobSpec{Identity: f.group.Identity, RunID: "run", Run: fleet.JobRun{Entrypoint: "true"}}
		deleted := make(chan error)
		deleteBoth := func() {
			go func() { deleted <- f.DeleteGroup(f.Context(), f.group) }()
			synctest.Wait()
			go func() { deleted <- f.DeleteJob(f.Context(), job) }()
			synctest.Wait()
		}
		deleteBoth()

		// Another run creates both again while the deletes wait.
		laterGroup, laterJob := f.group, job
		laterGroup.CreationID, laterJob.CreationID = "later", "later"
		_, err := f.Docs.Group("a").Write(f.Context(), laterGroup, store.Overwrite)
		f.must(err)
		_, err = f.Docs.Job("a").Write(f.Context(), laterJob, store.Overwrite)
		f.must(err)
		requireLater := func() {
			f.must(<-deleted)
			f.must(<-deleted)
			f.requireVMs(2)
			specs, err := f.Specs(f.Context())
			if specs.Groups["a"].Identity != laterGroup.Identity || specs.Jobs["a"].Identity != laterJob.Identity {
				f.Fatalf("the specs are %+v (%v)", specs, err)
			}
		}
		requireLater()
		deleteBoth()
		requireLater()
	})
}
