package ray

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// patchAttempts is how often the job that patches one controller is tried.
const patchAttempts = 3

//go:embed serve_patch.py
var patchSource string

// patchState is what has become of the jobs that patch one controller.
type patchState struct {
	controller string
	state      raystate.PatchState
	failure    string
	// nextJob is the submission ID of the job that a PatchAbsent calls for.
	nextJob string
}

// readPatch finds the state in Ray's own list of jobs, so that it survives a restart of the autoscaler.
func (s *Serve) readPatch(ctx context.Context, controller string) (patchState, error) {
	found := patchState{controller: controller, state: raystate.PatchFailed}
	for attempt := 1; attempt <= patchAttempts; attempt++ {
		id := fmt.Sprintf("%s%s-%d", fleet.ServePatchPrefix, fleet.DeriveID(controller, patchSource), attempt)
		var job struct{ Status, Message string }
		answer, err := s.dashboard.call(ctx, http.MethodGet, "/api/jobs/"+id, nil)
		if hasStatus(err, http.StatusNotFound) {
			return patchState{controller: controller, state: raystate.PatchAbsent, nextJob: id}, nil
		}
		if err == nil {
			err = json.Unmarshal(answer, &job)
		}
		switch {
		case err != nil:
			return found, fmt.Errorf("reading job %s: %w", id, err)
		case job.Status == "SUCCEEDED":
			return patchState{controller: controller, state: raystate.PatchApplied}, nil
		case job.Status == "PENDING" || job.Status == "RUNNING":
			return patchState{controller: controller, state: raystate.PatchRunning}, nil
		}
		found.failure = fmt.Sprintf("job %s failed: %s", id, fleet.LastLine(job.Message))
	}
	return found, nil
}

// Patch submits the job that patches a controller, unless it has been submitted.
func (s *Serve) Patch(ctx context.Context, controller string) error {
	found, err := s.readPatch(ctx, controller)
	if err != nil || found.state != raystate.PatchAbsent {
		return err
	}
	// The source is in the entrypoint, so the job needs no file on the head.
	return s.dashboard.Submit(ctx, found.nextJob, fleet.JobRun{Entrypoint: "python3 - <<'END'\n" + patchSource + "END\n"}, nil)
}
