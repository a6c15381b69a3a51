//go:build trace

package sim

import (
	"cmp"
	"encoding/csv"
	"flag"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scenario"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const day = 24 * time.Hour

var (
	scenarioPath = flag.String("scenario", "", "the scenario with the trace's groups and demands")
	arrivalsPath = flag.String("arrivals", "", "a CSV file with a header, and then arrival_seconds,duration_seconds,demand")
	firstDay     = flag.Int("from", 116, "the day on which the replay begins")
	lastDay      = flag.Int("to", 149, "the day on which the replay ends")
	stableAfter  = flag.String("after", "5m", "consolidation.after")
)

// arrival is one piece of a trace's work. Its time counts from the start of the replay.
type arrival struct {
	at, length time.Duration
	demand     scheduling.Demand
}

// TestTrace measures the bill for a timed trace. It is a benchmark, but only a test can run on virtual time.
func TestTrace(t *testing.T) {
	problem, err := scenario.ReadFile(*scenarioPath)
	if err != nil {
		t.Fatalf("-scenario: %v", err)
	}
	arrivals := readArrivals(t, problem)
	t.Run("yardstick", func(t *testing.T) { replanHourly(t, problem, arrivals) })
	t.Run("actors", func(t *testing.T) { replay(t, problem, arrivals, true) })
	t.Run("tasks", func(t *testing.T) { replay(t, problem, arrivals, false) })
}

// readArrivals starts the work that is already running on the first day then, for the time that it has left.
func readArrivals(t *testing.T, problem binpack.Problem) (arrivals []arrival) {
	file, err := os.Open(*arrivalsPath)
	if err != nil {
		t.Fatalf("-arrivals: %v", err)
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.FieldsPerRecord = 3
	rows, err := reader.ReadAll()
	if err != nil || len(rows) < 2 {
		t.Fatalf("%s must have a header and at least one row: %v", *arrivalsPath, err)
	}
	from, to := time.Duration(*firstDay)*day, time.Duration(*lastDay)*day
	for line, row := range rows[1:] {
		var numbers [3]int
		for i := range numbers {
			if numbers[i], err = strconv.Atoi(row[i]); err != nil || numbers[i] < 0 || i == 2 && numbers[i] >= len(problem.Demands) {
				t.Fatalf("%s:%d: %q is not a number of seconds or the index of a demand", *arrivalsPath, line+2, row[i])
			}
		}
		start, end := time.Duration(numbers[0])*time.Second, time.Duration(numbers[0]+numbers[1])*time.Second
		if demand := problem.Demands[numbers[2]]; end > from && start < to {
			demand.Count, start = 1, max(start, from)
			arrivals = append(arrivals, arrival{at: start - from, length: end - start, demand: demand})
		}
	}
	slices.SortStableFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
	return arrivals
}

// replanHourly gives the bill of planning the running work afresh every hour, with no boots and free moves.
func replanHourly(t *testing.T, problem binpack.Problem, arrivals []arrival) {
	bill := 0.0
	for now := time.Duration(0); now < time.Duration(*lastDay-*firstDay)*day; now += time.Hour {
		var running []scheduling.Demand
		for _, a := range arrivals {
			if a.at <= now && now < a.at+a.length {
				running = append(running, a.demand)
			}
		}
		bill += binpack.Pack(binpack.Problem{Groups: problem.Groups, Demands: scheduling.MergeDemands(running)}).HourlyCost
		if end := now + time.Hour; end%day == 0 {
			t.Logf("by day %d the bill is %.0f", *firstDay+int(end/day), bill)
		}
	}
}

func replay(t *testing.T, problem binpack.Problem, arrivals []arrival, asActors bool) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		w.compute.bootTime, w.compute.exactBoots, w.pause = 90*time.Second, true, w.pauseUntilChange
		// Storing the history and the events would take a third of the time, and no decision reads them.
		w.bucket.unreadable = "/history.json"
		prices := w.createTraceCluster(problem)
		for w.ray() == nil {
			w.sleep(time.Second)
		}
		r, began := w.ray(), time.Now()
		var waits []time.Duration
		var actors []*actor
		waiting := map[*work]arrival{}
		r.order = r.orderAsRay
		// An actor resumes from a checkpoint, so a restart does not make it run longer.
		r.onPlace = func(k *work) {
			if a, first := waiting[k]; first {
				delete(waiting, k)
				waits = append(waits, time.Since(began)-a.at)
				w.after(a.length, func() { r.remove(k) })
			}
		}
		for _, a := range arrivals {
			k := &work{demand: a.demand}
			if asActors {
				k.actor = w.newActor(raystate.MoveByRestart)
				actors = append(actors, k.actor)
			}
			waiting[k] = a
			w.after(a.at, func() { r.add(k) })
		}
		const sample = 10 * time.Second
		bill, restarts := 0.0, 0
		for days := range *lastDay - *firstDay {
			for range day / sample {
				w.sleep(sample)
				bill += sample.Hours() * sum(w.workers(), func(v *vm) float64 { return count(!v.Ending) * prices[v.Group] })
			}
			t.Logf("by day %d the bill is %.0f, for %d VMs", *firstDay+days+1, bill, w.compute.made-1)
		}
		for _, a := range actors {
			restarts += a.restarts
		}
		if slices.Sort(waits); w.broken != "" || len(waits) == 0 {
			t.Fatalf("%d pieces of work started. %s", len(waits), w.broken)
		}
		t.Logf("bill %.0f; %d of %d started; 95th percentile of the wait %s; %d restarts; %d VMs, at most %d at once",
			bill, len(waits), len(arrivals), waits[len(waits)*95/100].Round(time.Second), restarts, w.compute.made-1, w.peak)
	})
}

// createTraceCluster gives each of the scenario's groups the default timeouts and consolidation, and returns their prices.
func (w *world) createTraceCluster(problem binpack.Problem) map[string]float64 {
	prices, changes := map[string]float64{}, []change{putCluster(w.clusterSpec())}
	for _, g := range problem.Groups {
		nodeType, group := w.nodeTypeSpec(g.Name, g.Resources), w.groupSpec(g.Name)
		nodeType.HourlyPrice, nodeType.Machine.Labels = g.HourlyPrice, fleet.Merge(g.Labels)
		delete(nodeType.Machine.Labels, scheduling.LabelGroup)
		group.MaxReplicas, group.Consolidation = new(g.Max), &fleet.Consolidation{After: fleet.Duration(*stableAfter), MaxNodes: 3}
		prices[g.Name], changes = *cmp.Or(g.HourlyPrice, new(0.0)), append(changes, putNodeType(nodeType), putGroup(group))
	}
	(&user{world: w}).applyUntilDone("create", inTurn(changes...))
	return prices
}

// pauseUntilChange ticks every two seconds just after a change, and more slowly later. That delays the loop's timeouts a little, which raises the bill.
func (w *world) pauseUntilChange() {
	const step, longest = 2 * time.Second, 30 * time.Second
	changedAt := w.changedAt
	for left := min(max(time.Since(changedAt), step), longest); left > 0 && w.changedAt.Equal(changedAt); left -= step {
		w.sleep(step)
	}
}

// orderAsRay puts first the node that Ray's default policy would choose for a piece of work.
func (r *ray) orderAsRay(k *work, room []*node) {
	const spreadThreshold, topFraction = 0.5, 0.2
	hasGPU := func(n *node) bool { return n.total[scheduling.GPU] > 0 }
	score := func(n *node) (most float64) {
		for _, name := range []string{scheduling.CPU, scheduling.Memory} {
			if total := n.total[name]; total > 0 {
				most = max(most, 1-n.free[name].Float()/total.Float())
			}
		}
		return most * count(most >= spreadThreshold)
	}
	slices.SortStableFunc(room, func(a, b *node) int {
		return cmp.Or(cmp.Compare(count(hasGPU(a)), count(hasGPU(b))), cmp.Compare(score(a), score(b)))
	})
	preferred := len(room)
	if firstGPU := slices.IndexFunc(room, hasGPU); firstGPU > 0 && k.demand.Resources[scheduling.GPU] == 0 {
		preferred = firstGPU
	}
	chosen := r.IntN(min(preferred, max(1, int(topFraction*float64(len(r.workers())+1)))))
	room[0], room[chosen] = room[chosen], room[0]
}
