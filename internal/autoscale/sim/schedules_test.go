package sim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

const (
	runsOnce  rule = "each due time runs once"
	keepsRuns rule = "a job's last runs and their logs are kept"
)

// timetable is what the checker knows of a job that is due every minute.
type timetable struct {
	fleet.Schedule
	// numbers has the run of each due time, and runs has what Ray was given of each.
	numbers map[time.Time]int
	runs    map[string]*program
	// skew is that of the autoscaler that handled the last due time. It may not have seen the last jump of the head's clock.
	skew time.Duration
}

func (u *user) addScheduledJob() {
	if u.destroying {
		return
	}
	name := fmt.Sprint("job", len(u.programs))
	schedule := fleet.Schedule{
		Cron: "* * * * *", TimeZone: pick(u.clock, "", "Asia/Kolkata"), Since: time.Now(),
		Overlap: pick(u.clock, fleet.Overlaps...), StartingDeadline: pick[fleet.Duration](u.clock, "", "", "30s"),
	}
	spec := fleet.JobSpec{
		Identity: u.identity(name), RunID: "0123456789abcdef", Run: fleet.JobRun{Entrypoint: name}, MaxRetries: u.IntN(2), Schedule: &schedule,
		DeletionPolicy: pick(u.clock, fleet.DeleteNone, fleet.DeleteWorkers), KeepRuns: u.IntN(3),
	}
	u.programs[name] = &program{
		length: u.between(time.Second, 90*time.Second), outcome: pick(u.clock, fleet.JobSucceeded, fleet.JobSucceeded, fleet.JobFailed), retries: spec.MaxRetries,
		timetable: &timetable{Schedule: schedule, numbers: map[time.Time]int{}, runs: map[string]*program{}, skew: u.headSkew},
	}
	u.start("add "+name+" with a schedule", putJob(spec))
}

// endSchedules suspends or deletes a scheduled job once its schedule has caught up, so that the cluster can come to rest.
func (u *user) endSchedules() {
	specs := u.specs()
	for _, name := range slices.Sorted(maps.Keys(specs.Jobs)) {
		spec := specs.Jobs[name]
		if !spec.HasActiveSchedule() || u.applying > 0 {
			continue
		}
		now := time.Now().Add(min(u.headSkew, u.programs[name].timetable.skew))
		if behind := now.Sub(spec.Schedule.HandledUntil(u.ledger.RunSeries[name])); behind > 2*time.Minute && !specs.Cluster.Suspension.On {
			continue
		}
		if spec.Suspend = true; u.chance(0.5) {
			u.programs[name].suspensions++
			u.applyUntilDone("suspend "+name, putJob(spec))
		} else {
			u.applyUntilDone("delete "+name, func(ctx context.Context, c lifecycle.Cluster) error { return c.DeleteJob(ctx, spec) })
		}
	}
}

// checkDueTimes requires that no due time gets two runs, and that one which the ledger passes without a run had a reason.
func (c *checker) checkDueTimes(p *process, before fleet.Ledger) {
	for _, name := range slices.Sorted(maps.Keys(c.ledger.RunSeries)) {
		table := c.w.programs[name].timetable
		if table == nil {
			continue
		}
		records, series := c.ledger.RecordsOf(name)
		for _, record := range records {
			if number, ran := table.numbers[record.DueAt]; ran && number != record.Number {
				c.violate(runsOnce, "runs %d and %d of %s are both for %s", number, record.Number, name, record.DueAt)
			}
			if record.DueAt.Second() != 0 || !record.DueAt.After(table.Since) {
				c.violate(runsOnce, "run %d of %s is for %s, which was not due", record.Number, name, record.DueAt)
			}
			table.numbers[record.DueAt] = record.Number
		}
		due := series.LastDue
		if !due.After(before.RunSeries[name].LastDue) {
			continue
		}
		table.skew = p.skew
		_, ran := table.numbers[due]
		overlaps := table.Overlap == fleet.OverlapSkip && len(records) > 0 && !before.Jobs[name].Status.Finished()
		switch late := p.Now().Sub(due); {
		case late < 0:
			c.violate(runsOnce, "%s was handled %s before it was due", name, -late)
		case !ran && !overlaps && (table.StartingDeadline == "" || late <= table.StartingDeadline.Length()):
			c.violate(runsOnce, "%s did not run for %s", name, due)
		}
	}
}

// scheduledRun returns the program of the one due time that a submission is for. It also checks that runs overlap only if they may.
func (c *checker) scheduledRun(r *ray, id string, whole *program) *program {
	table, run := whole.timetable, id[:strings.LastIndex(id, "-")]
	for _, other := range r.jobs {
		if other.program == whole && !other.Status.Finished() && (table.Overlap != fleet.OverlapAllow || strings.HasPrefix(other.SubmissionID, run)) {
			c.violate(runsOnce, "%s runs beside %s", id, other.SubmissionID)
		}
	}
	table.runs[run] = cmp.Or(table.runs[run], &program{retries: whole.retries})
	table.runs[run].suspensions = whole.suspensions
	return table.runs[run]
}

// missingRun says what the store lacks of a job's last runs, or is empty.
func (w *world) missingRun() string {
	for _, name := range slices.Sorted(maps.Keys(w.ledger.RunSeries)) {
		stored, _, _ := w.docs().RunHistory(name).ReadOrZero(context.Background())
		series, runs := w.ledger.RunSeries[name], w.ledger.HistoryOf(name, stored).Runs
		for number := max(series.LastRun-cmp.Or(series.KeepRuns, fleet.DefaultKeptRuns), 0) + 1; number <= series.LastRun; number++ {
			run, found := runs.Find(number)
			if !found {
				return fmt.Sprintf("run %d of %s is missing", number, name)
			}
			for i, attempt := range run.Attempts {
				_, _, err := w.docs().AttemptLog(name, attempt.SubmissionID).Read(context.Background())
				saved := !attempt.FinishedAt.IsZero() && attempt.LogGap == "" && !w.programs[name].purges
				if attempt.Number != i+1 || saved && err != nil {
					return fmt.Sprintf("attempt %d of run %d of %s, or its log, is missing", i+1, number, name)
				}
			}
		}
	}
	return ""
}
