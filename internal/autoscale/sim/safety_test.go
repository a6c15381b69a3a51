package sim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// rule is a promise that a run can break.
type rule string

const (
	keepsLimits     rule = "no limit is exceeded"
	launchesOnce    rule = "no VM is launched twice for one intent"
	sparesForeign   rule = "no foreign VM is touched"
	sparesWork      rule = "no busy node is terminated without force, a deadline or preemption"
	submitsOnce     rule = "no job is submitted twice"
	ownersWrite     rule = "only the owner writes a document"
	servesDemand    rule = "feasible demand is served"
	holdsSteady     rule = "steady demand causes no launch or termination"
	leaksNothing    rule = "every VM is in the cluster or gone"
	finishesApplies rule = "an apply succeeds once faults stop"
	tellsDeadlines  rule = "Ray has the deadline of every drain"
)

// judge is told of every effect, and checks it against what the user has declared.
type judge struct {
	w *world
	// broken is the first breach.
	broken string

	reader   *store.SpecReader
	declared []declaration
	ledger   fleet.Ledger
	leases   int
	// intents has, by token, the earliest that the specs behind a recorded launch can have been read.
	intents map[string]time.Time
	// cleanUps are the times at which jobs' clean-ups began.
	cleanUps []time.Time
	// jumped is how far the head's clock has gone forward in all, bringing deadlines with it.
	jumped time.Duration

	launches, terminations map[string]int
	// peak is the most workers that there have been at once.
	peak    int
	movedAt time.Time
	// onLedger lets a run act at the worst moment.
	onLedger func(before, after fleet.Ledger)
}

// declaration is the specs from some time on.
type declaration struct {
	since time.Time
	fleet.Specs
}

func newJudge(w *world) judge {
	return judge{
		w: w, reader: store.NewSpecReader(&w.bucket, w.owner.Cluster), declared: []declaration{{}},
		intents: map[string]time.Time{}, launches: map[string]int{}, terminations: map[string]int{},
	}
}

func (j *judge) breach(broken rule, format string, args ...any) {
	if j.broken == "" {
		j.broken = fmt.Sprintf("%s: at %s, %s", broken, time.Since(j.w.began).Round(time.Millisecond), fmt.Sprintf(format, args...))
		j.w.tracef("BROKEN: %s", j.broken)
	}
}

func (j *judge) specs() fleet.Specs { return j.declared[len(j.declared)-1].Specs }

// declaredSince returns all that has been in force at or after a time.
func (j *judge) declaredSince(at time.Time) []declaration {
	first := len(j.declared) - 1
	for first > 0 && j.declared[first].since.After(at) {
		first--
	}
	return j.declared[first:]
}

func (j *judge) redeclare() {
	specs, _ := j.reader.Read(context.Background())
	j.declared = append(j.declared, declaration{time.Now(), specs})
	j.w.stir()
}

func (j *judge) written(p *process, key string, replaced *object) {
	top, _, _ := strings.Cut(key, "/")
	owned := map[string]bool{"spec": p.head == nil, "heads": p.head == nil, "secrets": p.head == nil, "templates": true, "status": p.head != nil, "jobs": p.head != nil}
	if !owned[top] {
		j.breach(ownersWrite, "%s wrote %s", p.name, key)
	}
	if top == "spec" {
		j.redeclare()
	}
	if strings.HasSuffix(key, "/ledger.json") {
		j.recorded(p)
	}
	// Those who want the lease all write the claim to it.
	if j.w.bucket.objects[key].lease = p.lease; replaced != nil && replaced.lease > p.lease && !strings.HasSuffix(key, "/claim.json") {
		j.breach(ownersWrite, "%s wrote %s after another had taken over", p.name, key)
	}
}

func (j *judge) deleted(p *process, key string) {
	switch top, _, _ := strings.Cut(key, "/"); {
	case p.head != nil && top != "logs" && top != "jobs":
		j.breach(ownersWrite, "%s deleted %s", p.name, key)
	case top == "spec":
		j.redeclare()
	}
}

func (j *judge) recorded(p *process) {
	before := j.ledger
	j.ledger, _, _ = j.w.docs().Ledger().Read(context.Background())
	if p.lease == 0 {
		j.leases++
		p.lease = j.leases
	}
	for _, launch := range j.ledger.Launches {
		if _, known := j.intents[launch.Token]; !known {
			j.intents[launch.Token] = p.specsReadAt[0]
		}
	}
	for _, launch := range before.Launches {
		if !j.isRecorded(launch.Token) {
			j.forgotten(launch)
		}
	}
	if hold := j.ledger.Hold; hold != nil && (before.Hold == nil || !before.Hold.At.Equal(hold.At)) {
		j.cleanUps = append(j.cleanUps, time.Now())
	}
	for name, record := range j.ledger.Jobs {
		if spec := j.specs().Jobs[name]; spec.RunID == record.RunID && record.Status == fleet.JobSucceeded {
			j.w.programs[spec.Run.Entrypoint].succeeded = true
		}
	}
	if j.w.stir(); j.onLedger != nil {
		j.onLedger(before, j.ledger)
	}
}

func (j *judge) isRecorded(token string) bool {
	return slices.ContainsFunc(j.ledger.Launches, func(launch fleet.Launch) bool { return launch.Token == token })
}

// forgotten checks that an intent has not been dropped while nothing else stands for its VMs.
func (j *judge) forgotten(launch fleet.Launch) {
	delete(j.intents, launch.Token)
	for _, v := range j.w.workers() {
		if v.LaunchToken == launch.Token && !v.shown && v.runs() {
			j.breach(launchesOnce, "the launch of %s was forgotten before the VM was listed", v.ID)
		}
	}
}

func (j *judge) launched(p *process, request cloud.LaunchRequest, made []*vm) {
	j.w.tracef("%s launches %d from %s on in zone %s", p.name, len(made), made[0].ID, made[0].Zone)
	j.launches[request.Tags.Group] += len(made)
	j.movedAt = time.Now()
	if request.Tags.IsHead() {
		return
	}
	j.peak = max(j.peak, len(j.w.workers()))
	token := request.Tags.LaunchToken
	if !j.isRecorded(token) {
		j.breach(launchesOnce, "%s was launched with no intent in the ledger", made[0].ID)
	}
	if slices.ContainsFunc(j.w.workers(), func(v *vm) bool { return v.LaunchToken == token && !slices.Contains(made, v) }) {
		j.breach(launchesOnce, "%s repeats an earlier launch", made[0].ID)
	}
	for _, v := range made {
		v.specsAsOf = j.intents[token]
	}
	// A launch may have been decided before an edit was read, so each limit need hold in only one of the declarations since.
	declared := j.declaredSince(j.intents[token])
	for _, limit := range limits {
		if !slices.ContainsFunc(declared, func(d declaration) bool { return limit.allows(d.Specs, j.w.workers(), made[0]) }) {
			j.breach(keepsLimits, "%s passes %s", made[len(made)-1].ID, limit.name)
		}
	}
}

func (j *judge) draining(p *process, n *node, drain raystate.Drain) {
	j.w.tracef("%s drains %s: %s", p.name, drain.VM, drain.Reason)
	if n.vm == nil || n.vm.Owner != j.w.owner || n.vm.IsHead() {
		j.breach(sparesForeign, "%s drained a node that is no worker of its own", p.name)
	}
}

// terminating is told when the process last read Ray before it made the call.
func (j *judge) terminating(p *process, v *vm, rayReadAt time.Time) {
	j.w.tracef("%s terminates %s", p.name, v.ID)
	j.terminations[v.Group]++
	j.movedAt = time.Now()
	if v.Owner != j.w.owner || p.head != nil && v.Epoch > p.head.Epoch {
		j.breach(sparesForeign, "%s terminated %s", p.name, v.ID)
	}
	if cluster := j.specs().Cluster; cluster == nil || cluster.Deleting || !v.runs() {
		return
	}
	if v.IsHead() {
		j.sleeping(v)
	}
	// A VM that was booting when it was given up can join, and take work, while the call travels.
	if n := v.node; n == nil || n.lost || n.bundles == 0 || !n.ray.head.runs() || p.head != nil && n.joinedAt.After(rayReadAt) {
		return
	}
	if !j.pastDeadline(p, v) {
		j.breach(sparesWork, "%s terminated %s", p.name, v.ID)
	}
}

// sleeping checks that a head which goes takes no job of ours with it.
func (j *judge) sleeping(head *vm) {
	j.w.tracef("%s goes", head.ID)
	if r := j.w.rays[head.ID]; r != nil && slices.ContainsFunc(r.jobs, func(job *job) bool { return job.program != nil && !job.Status.Finished() }) {
		for _, d := range j.declaredSince(head.LaunchedAt) {
			if d.Cluster != nil && j.passed(d.Cluster.Suspension.Deadline(d.since)) {
				return
			}
		}
		j.breach(sparesWork, "%s went while a job ran", head.ID)
	}
}

func (j *judge) submitting(r *ray, submitted *job) {
	id, program := submitted.SubmissionID, submitted.program
	j.w.tracef("job %s is submitted", id)
	switch {
	case slices.Contains(program.submissions, id):
		j.breach(submitsOnce, "%s was submitted again", id)
	case program.succeeded:
		j.breach(submitsOnce, "%s repeats a run that has succeeded", id)
	case len(program.submissions) > program.retries+program.suspensions:
		j.breach(submitsOnce, "%s is one attempt more than max_retries allows", id)
	case slices.ContainsFunc(r.jobs, func(other *job) bool { return other.program == program && !other.Status.Finished() }):
		j.breach(submitsOnce, "%s runs beside an earlier attempt", id)
	}
	program.submissions = append(program.submissions, id)
}
