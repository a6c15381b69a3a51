package autoscale

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/jobs"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// repeatAfter is how long an action gets to show its effect before it is made again.
const repeatAfter = 2 * time.Second

// actionKey identifies one action on one launch or VM.
type actionKey struct{ verb, subject string }

func launchKey(launch fleet.Launch) actionKey { return actionKey{"launch", launch.Token} }
func drainKey(drain raystate.Drain) actionKey { return actionKey{"drain", drain.VM} }
func terminationKey(vm string) actionKey      { return actionKey{"terminate", vm} }

type attempt struct {
	// endedAt is zero while the call runs.
	endedAt time.Time
	// failure is that of the last call that ended.
	failure string
}

// actor carries out actions in the background, each once at a time, and collects their answers.
type actor struct {
	Config
	docs         store.Cluster
	lease        *lease
	calls        *background
	cloudChanged func()

	mu       sync.Mutex
	attempts map[actionKey]attempt
	// packages are the working directories of the jobs that are being submitted.
	packages map[actionKey][]byte
	inbox    Answers

	copyingLargeLog sync.Mutex
}

func newActor(calls *background, config Config, held *lease, cloudChanged func()) *actor {
	return &actor{Config: config,
		docs: held.docs, lease: held, calls: calls, cloudChanged: cloudChanged,
		attempts: map[actionKey]attempt{}, packages: map[actionKey][]byte{},
	}
}

func (a Actions) empty() bool {
	return len(a.Launches)+len(a.Drains)+len(a.Terminations)+len(a.Jobs)+len(a.StaleLogs) == 0
}

// due returns the wanted actions that are neither running nor just made, and forgets those no longer wanted.
func (a *actor) due(wanted Actions) Actions {
	a.mu.Lock()
	defer a.mu.Unlock()
	stillWanted := map[actionKey]bool{}
	// An action that has succeeded gets as long as its patience to show its effect.
	notDue := func(key actionKey, patience time.Duration) bool {
		stillWanted[key] = true
		last, made := a.attempts[key]
		if last.failure != "" {
			patience = repeatAfter
		}
		return made && (last.endedAt.IsZero() || time.Since(last.endedAt) < patience)
	}
	due := Actions{
		Launches: slices.DeleteFunc(slices.Clone(wanted.Launches), func(l fleet.Launch) bool { return notDue(launchKey(l), repeatAfter) }),
		Drains:   slices.DeleteFunc(slices.Clone(wanted.Drains), func(d raystate.Drain) bool { return notDue(drainKey(d), repeatAfter) }),
		Terminations: slices.DeleteFunc(slices.Clone(wanted.Terminations), func(vm string) bool {
			return notDue(terminationKey(vm), cloud.TerminationPatience)
		}),
		Jobs: slices.DeleteFunc(slices.Clone(wanted.Jobs), func(action jobs.Action) bool {
			if action.Verb == jobs.CopyLog {
				return notDue(jobKey(action), logCopyInterval)
			}
			return notDue(jobKey(action), repeatAfter)
		}),
		StaleLogs: wanted.StaleLogs,
	}
	maps.DeleteFunc(a.attempts, func(key actionKey, last attempt) bool { return !stillWanted[key] && !last.endedAt.IsZero() })
	maps.DeleteFunc(a.packages, func(key actionKey, _ []byte) bool { return !stillWanted[key] })
	return due
}

// start must follow the write of the ledger that calls for these actions.
func (a *actor) start(due Actions, decided Snapshot) {
	for _, action := range due.Jobs {
		a.attempt(decided.Now, []actionKey{jobKey(action)}, func(ctx context.Context) error { return a.actOnJob(ctx, action, decided.Specs.Jobs[action.Job]) })
	}
	for _, launch := range due.Launches {
		request := cloud.RequestFor(a.Head.Tags.Owner, a.lease.mine, launch)
		a.attempt(decided.Now, []actionKey{launchKey(launch)}, func(ctx context.Context) error { return a.launch(ctx, request) })
	}
	for _, drain := range due.Drains {
		a.attempt(decided.Now, []actionKey{drainKey(drain)}, func(ctx context.Context) error { return a.drain(ctx, drain) })
	}
	if len(due.Terminations) > 0 {
		var keys []actionKey
		for _, vm := range due.Terminations {
			keys = append(keys, terminationKey(vm))
		}
		a.attempt(decided.Now, keys, func(ctx context.Context) error { return a.terminate(ctx, due.Terminations) })
	}
	if len(due.StaleLogs) > 0 {
		a.calls.call(decided.Now, func(ctx context.Context) { a.deleteLogs(ctx, due.StaleLogs) })
	}
}

func (a *actor) attempt(decidedAt time.Time, keys []actionKey, call func(context.Context) error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, key := range keys {
		a.attempts[key] = attempt{failure: a.attempts[key].failure}
	}
	a.calls.call(decidedAt, func(ctx context.Context) {
		var ended attempt
		if err := call(ctx); err != nil {
			ended.failure = err.Error()
		}
		ended.endedAt = time.Now()
		a.mu.Lock()
		defer a.mu.Unlock()
		if ended.failure != "" && ended.failure != a.attempts[keys[0]].failure {
			a.inbox.Failures = append(a.inbox.Failures, fleet.Event{What: "will try again", Group: fleet.HeadGroup, Reason: ended.failure})
		}
		for _, key := range keys {
			a.attempts[key] = ended
		}
	})
}

func (a *actor) launch(ctx context.Context, request cloud.LaunchRequest) error {
	defer a.cloudChanged()
	var ids []string
	err := a.docs.PutTemplate(ctx, request.Template)
	if err == nil {
		ids, err = a.Cloud.Launch(ctx, request)
	}
	refusal, definite := cloud.Definite(err)
	if err != nil && !definite {
		return fmt.Errorf("launching for group %s: %w", request.Tags.Group, err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inbox.Launches = append(a.inbox.Launches, LaunchAnswer{Token: request.Tags.LaunchToken, VMs: ids, Refusal: refusal})
	return nil
}

func (a *actor) drain(ctx context.Context, drain raystate.Drain) error {
	accepted, err := a.Ray.Drain(ctx, drain)
	if err == nil && !accepted {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.inbox.RefusedDrains = append(a.inbox.RefusedDrains, drain.VM)
	}
	return err
}

func (a *actor) terminate(ctx context.Context, vms []string) error {
	defer a.cloudChanged()
	if err := a.Cloud.Terminate(ctx, vms); err != nil {
		return fmt.Errorf("terminating VMs: %w", err)
	}
	return nil
}

// deleteLogs does not retry, because what it leaves is only clutter, and goes with the cluster.
func (a *actor) deleteLogs(ctx context.Context, vms []string) {
	for _, vm := range vms {
		if err := a.docs.Log(vm).Delete(ctx); err != nil {
			a.Log.Warn("a log was left in the store", "error", err)
		}
	}
}

// answers returns what has come in. It stays until forget says that the ledger has it.
func (a *actor) answers() Answers {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.inbox
}

func (a *actor) forget(recorded Answers) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inbox.Launches = a.inbox.Launches[len(recorded.Launches):]
	a.inbox.RefusedDrains = a.inbox.RefusedDrains[len(recorded.RefusedDrains):]
	a.inbox.Jobs = a.inbox.Jobs[len(recorded.Jobs):]
	a.inbox.Failures = a.inbox.Failures[len(recorded.Failures):]
}

// failures returns the errors of the actions that are being repeated.
func (a *actor) failures() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	var failures []string
	for _, last := range a.attempts {
		if last.failure != "" {
			failures = append(failures, last.failure)
		}
	}
	slices.Sort(failures)
	return slices.Compact(failures)
}
