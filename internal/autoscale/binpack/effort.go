package binpack

import "math"

// work is a budget of elementary steps, each a few nanoseconds. Counting them
// instead of reading a clock makes plans repeat. When it runs out, greedy
// packing serves the rest: the plan is dearer, but as valid.
type work int

func (w *work) spend(steps int) { *w -= work(steps) }

func (w *work) spent() bool { return *w <= 0 }

// lend runs a search on part of the budget, and books what it used.
func (w *work) lend(most work, search func(*work)) {
	granted := min(most, *w)
	left := granted
	search(&left)
	*w -= granted - left
}

// effort holds the budgets of one solution. Trials of placement groups have their own, so that many cannot starve the rest.
// So has the search for redundant launches, which matters most when the rest has run out.
type effort struct {
	forWorkload, forGangTrials, forPruning *work
}

func newEffort() *effort { return &effort{new(work(60e6)), new(work(10e6)), new(work(10e6))} }

// newRelaunchEffort is small, because plans that only try to improve on a complete one must not multiply the time.
func newRelaunchEffort() *effort { return &effort{new(work(6e6)), new(work(1e6)), new(work(2e6))} }

// relaxationWork is for the first relaxation of a batch. Both the pivots and the work of each grow with its rows.
func relaxationWork(rows int) work { return work(3e5 + 0.4*math.Pow(float64(rows), 3)) }

// These are for repairing the rounding of one batch.
const (
	improvementWork work = 4e5
	exactWork       work = 4e5
)

// These are for moving the work of one launch to other machines.
const (
	moveSearchWork work = 2e4
	stepsPerMove   int  = 20
)
