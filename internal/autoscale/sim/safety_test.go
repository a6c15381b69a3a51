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
	keepsLimits       rule = "no limit is exceeded"
	launchesOnce      rule = "no VM is launched twice for one intent"
	ignoresForeignVMs rule = "no foreign VM is touched"
	keepsBusyNodes    rule = "no busy node is terminated without force, a deadline or preemption"
	awaitsRejoins     rule = "no worker that can rejoin is removed or bought again"
	submitsOnce       rule = "no job is submitted twice"
	ownersWrite       rule = "only the owner writes a document"
	servesDemand      rule = "feasible demand is served"
	holdsSteady       rule = "steady demand causes no launch or termination"
	leaksNothing      rule = "every VM is in the cluster or gone"
	finishesApplies   rule = "an apply succeeds once faults stop"
	tellsDeadlines    rule = "Ray has the deadline of every drain"
)

// checker is told of every effect, and checks it against what the user has declared.
type checker struct {
	w *world
	// broken is the first violation.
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

func newChecker(w *world) checker {
	return checker{
		w: w, reader: store.NewSpecReader(&w.bucket, w.owner.Cluster), declared: []declaration{{}},
		intents: map[string]time.Time{}, launches: map[string]int{}, terminations: map[string]int{},
	}
}

func (c *checker) violate(broken rule, format string, args ...any) {
	if c.broken == "" {
		c.broken = fmt.Sprintf("%s: at %s, %s", broken, time.Since(c.w.began).Round(time.Millisecond), fmt.Sprintf(format, args...))
		c.w.tracef("BROKEN: %s", c.broken)
	}
}

func (c *checker) specs() fleet.Specs { return c.declared[len(c.declared)-1].Specs }

// declaredSince returns all that has been in force at or after a time.
func (c *checker) declaredSince(at time.Time) []declaration {
	first := len(c.declared) - 1
	for first > 0 && c.declared[first].since.After(at) {
		first--
	}
	return c.declared[first:]
}

func (c *checker) redeclare() {
	specs, _ := c.reader.Read(context.Background())
	c.declared = append(c.declared, declaration{time.Now(), specs})
	c.w.noteChange()
}

func (c *checker) written(p *process, key string, replaced *object) {
	top, _, _ := strings.Cut(key, "/")
	owned := map[string]bool{"spec": p.head == nil, "heads": true, "secrets": p.head == nil, "templates": true, "status": p.head != nil, "jobs": p.head != nil}
	if !owned[top] {
		c.violate(ownersWrite, "%s wrote %s", p.name, key)
	}
	if top == "spec" {
		c.redeclare()
	}
	if top == "heads" {
		c.w.headRecordWritten(p)
		return
	}
	if strings.HasSuffix(key, "/ledger.json") {
		c.recorded(p)
	}
	// Those who want the lease all write the claim to it.
	if c.w.bucket.objects[key].lease = p.lease; replaced != nil && replaced.lease > p.lease && !strings.HasSuffix(key, "/claim.json") {
		c.violate(ownersWrite, "%s wrote %s after another had taken over", p.name, key)
	}
}

func (c *checker) deleted(p *process, key string) {
	switch top, _, _ := strings.Cut(key, "/"); {
	case p.head != nil && top != "logs" && top != "jobs":
		c.violate(ownersWrite, "%s deleted %s", p.name, key)
	case top == "heads":
		c.w.wakeAgents(time.Now())
	case top == "spec":
		c.redeclare()
	}
}

func (c *checker) recorded(p *process) {
	before := c.ledger
	c.ledger, _, _ = c.w.docs().Ledger().Read(context.Background())
	if p.lease == 0 {
		c.leases++
		p.lease = c.leases
	}
	for _, launch := range c.ledger.Launches {
		if _, known := c.intents[launch.Token]; !known {
			c.intents[launch.Token] = p.specsReadAt[0]
		}
	}
	for _, launch := range before.Launches {
		if !c.isRecorded(launch.Token) {
			c.forgotten(launch)
		}
	}
	c.checkRejoins(before)
	c.checkDueTimes(p, before)
	c.w.checkFailoverRemovals(p, before)
	if cleanUp := c.ledger.CleanUp; cleanUp != nil && (before.CleanUp == nil || !before.CleanUp.At.Equal(cleanUp.At)) {
		c.cleanUps = append(c.cleanUps, time.Now())
	}
	for name, record := range c.ledger.Jobs {
		if spec := c.specs().Jobs[name]; spec.RunID == record.RunID && record.Status == fleet.JobSucceeded {
			c.w.programs[spec.Run.Entrypoint].succeeded = true
		}
	}
	if c.w.noteChange(); c.onLedger != nil {
		c.onLedger(before, c.ledger)
	}
}

func (c *checker) isRecorded(token string) bool {
	return slices.ContainsFunc(c.ledger.Launches, func(launch fleet.Launch) bool { return launch.Token == token })
}

// forgotten checks that an intent has not been dropped while nothing else stands for its VMs.
func (c *checker) forgotten(launch fleet.Launch) {
	delete(c.intents, launch.Token)
	for _, v := range c.w.workers() {
		if v.LaunchToken == launch.Token && !v.shown && v.runs() {
			c.violate(launchesOnce, "the launch of %s was forgotten before the VM was listed", v.ID)
		}
	}
}

func (c *checker) launched(p *process, request cloud.LaunchRequest, made []*vm) {
	c.w.tracef("%s launches %d from %s on in zone %s", p.name, len(made), made[0].ID, made[0].Zone)
	c.launches[request.Tags.Group] += len(made)
	c.movedAt = time.Now()
	if p.head == nil {
		return
	}
	c.peak = max(c.peak, len(c.w.workers()))
	token := request.Tags.LaunchToken
	if !c.isRecorded(token) {
		c.violate(launchesOnce, "%s was launched with no intent in the ledger", made[0].ID)
	}
	if slices.ContainsFunc(c.w.compute.vms, func(v *vm) bool { return v.LaunchToken == token && !slices.Contains(made, v) }) {
		c.violate(launchesOnce, "%s repeats an earlier launch", made[0].ID)
	}
	if request.Tags.IsHead() {
		return
	}
	for _, v := range made {
		v.specsAsOf = c.intents[token]
	}
	// A launch may have been decided before an edit was read, so each limit need hold in only one of the declarations since.
	declared := c.declaredSince(c.intents[token])
	for _, limit := range limits {
		if !slices.ContainsFunc(declared, func(d declaration) bool { return limit.allows(d.Specs, c.w.workers(), made[0]) }) {
			c.violate(keepsLimits, "%s passes %s", made[len(made)-1].ID, limit.name)
		}
	}
}

func (c *checker) draining(p *process, n *node, drain raystate.Drain) {
	c.w.tracef("%s drains %s: %s", p.name, drain.VM, drain.Reason)
	if n.vm == nil || n.vm.Owner != c.w.owner || n.vm.IsHead() {
		c.violate(ignoresForeignVMs, "%s drained a node that is no worker of its own", p.name)
	}
}

// terminating is told when the process last read Ray before it made the call.
func (c *checker) terminating(p *process, v *vm, rayReadAt time.Time) {
	c.w.tracef("%s terminates %s", p.name, v.ID)
	c.terminations[v.Group]++
	c.movedAt = time.Now()
	if v.Owner != c.w.owner || p.head != nil && v.Epoch > p.head.Epoch {
		c.violate(ignoresForeignVMs, "%s terminated %s", p.name, v.ID)
	}
	if cluster := c.specs().Cluster; cluster == nil || cluster.Deleting || !v.runs() {
		return
	}
	if c.w.terminatesFormerHead(p, v) || v.Epoch <= c.w.heads.replacedEpoch {
		return
	}
	if v.IsHead() {
		c.sleeping(v)
	}
	// A VM that was booting when it was given up can join, and take work, while the call travels.
	if n := v.node; n == nil || n.lost || n.bundles == 0 || !n.ray.head.runs() || p.head != nil && n.joinedAt.After(rayReadAt) {
		return
	}
	if !c.pastDeadline(p, v) {
		c.violate(keepsBusyNodes, "%s terminated %s", p.name, v.ID)
	}
}

// sleeping checks that a head does not terminate itself while one of Rayfleet's jobs runs.
func (c *checker) sleeping(head *vm) {
	c.w.tracef("%s terminates itself", head.ID)
	if r := c.w.rays[head.ID]; r != nil && slices.ContainsFunc(r.jobs, func(job *job) bool { return job.program != nil && !job.Status.Finished() }) {
		for _, d := range c.declaredSince(head.LaunchedAt) {
			if d.Cluster != nil && c.passed(d.Cluster.Suspension.Deadline(d.since)) {
				return
			}
		}
		c.violate(keepsBusyNodes, "%s terminated itself while a job ran", head.ID)
	}
}

func (c *checker) submitting(r *ray, submitted *job) {
	id, program := submitted.SubmissionID, submitted.program
	c.w.tracef("job %s is submitted", id)
	if program.timetable != nil {
		program = c.scheduledRun(r, id, program)
	}
	switch {
	case slices.Contains(program.submissions, id):
		c.violate(submitsOnce, "%s was submitted again", id)
	case program.succeeded:
		c.violate(submitsOnce, "%s repeats a run that has succeeded", id)
	case len(program.submissions) > program.retries+program.suspensions:
		c.violate(submitsOnce, "%s is one attempt more than max_retries allows", id)
	case slices.ContainsFunc(r.jobs, func(other *job) bool { return other.program == program && !other.Status.Finished() }):
		c.violate(submitsOnce, "%s runs beside an earlier attempt", id)
	}
	program.submissions = append(program.submissions, id)
}
