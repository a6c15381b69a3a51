package node

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	probeInterval = 2 * time.Second
	// probeTimeout is long, because a GCS that answers every call slowly is still working.
	probeTimeout = 30 * time.Second
	// silentTimeout is how long the GCS may answer nothing. A restart ends all work, so this is twice what Ray's own nodes allow.
	silentTimeout = 2 * time.Minute
	// stoppedTimeout is for a process that a signal has stopped, which cannot be merely busy. A profiler stops one for a moment.
	stoppedTimeout = 30 * time.Second
)

// probeEvery calls probe until it fails or the context ends. Each call gets the time since the last one began.
// That time is capped, so that a machine which was suspended does not find a limit passed when it resumes.
func probeEvery(ctx context.Context, probe func(ctx context.Context, elapsed time.Duration) error) error {
	for elapsed := time.Duration(0); ; {
		began := time.Now()
		probing, cancel := context.WithTimeout(ctx, probeTimeout)
		err := probe(probing, elapsed)
		if cancel(); err == nil {
			err = pause(ctx, probeInterval)
		}
		if err != nil {
			return err
		}
		elapsed = min(time.Since(began), probeTimeout+probeInterval)
	}
}

// livenessChecker is the part of ray.Client that watchForFreeze uses.
type livenessChecker interface {
	IsAlive(ctx context.Context, rayNode string) (bool, error)
}

// watchForFreeze returns once the head's GCS or raylet has stopped working without exiting. Such a process still accepts connections.
// The GCS checks the raylet's health itself, so one question covers both.
func watchForFreeze(ctx context.Context, gcsClient livenessChecker, started rayRun) error {
	var silent time.Duration
	stopped, wasAlive := map[processKind]time.Duration{}, false
	return probeEvery(ctx, func(ctx context.Context, elapsed time.Duration) error {
		for _, process := range started.processes {
			if process.kind != gcs && process.kind != raylet || !process.stopped() {
				delete(stopped, process.kind)
			} else if _, known := stopped[process.kind]; !known {
				// It may have been running for all of the time since the last probe.
				stopped[process.kind] = 0
			} else if stopped[process.kind] += elapsed; stopped[process.kind] >= stoppedTimeout {
				return fmt.Errorf("the %s of Ray froze: a signal has kept it stopped for %s", process.kind, stoppedTimeout)
			}
		}
		switch alive, err := gcsClient.IsAlive(ctx, started.raylet().flag("--node_id")); {
		case err != nil:
			if silent += elapsed; silent >= silentTimeout {
				return fmt.Errorf("the %s of Ray froze: it has not answered for %s", gcs, silentTimeout)
			}
		case !alive && wasAlive:
			return errors.New("the raylet of Ray froze: the control service has declared it dead")
		default:
			silent, wasAlive = 0, alive
		}
		return nil
	})
}
