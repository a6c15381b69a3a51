package binpack

import "math"

// stepBudget is the number of steps that a search may still take. A step takes a few nanoseconds.
// Counting steps instead of reading a clock keeps plans deterministic. When the budget is exhausted,
// greedy packing places the rest, so the plan is still valid but may cost more.
type stepBudget int

func (b *stepBudget) spend(steps int) { *b -= stepBudget(steps) }

func (b *stepBudget) exhausted() bool { return *b <= 0 }

// runLimited runs a search on at most the given number of steps, and subtracts the steps that it used.
func (b *stepBudget) runLimited(most stepBudget, search func(*stepBudget)) {
	granted := min(most, *b)
	left := granted
	search(&left)
	*b -= granted - left
}

// searchBudgets holds the budgets for one solution. Placement groups have their own, so that trying many of them cannot
// exhaust the main budget. Removing redundant launches has its own, because it matters most when the main budget is exhausted.
type searchBudgets struct {
	forWorkload, forPlacementGroups, forPruning *stepBudget
}

func newSearchBudgets() *searchBudgets {
	return &searchBudgets{new(stepBudget(60e6)), new(stepBudget(10e6)), new(stepBudget(10e6))}
}

// newReplanBudgets are small, because replanning only improves a complete plan and must not multiply the planning time.
func newReplanBudgets() *searchBudgets {
	return &searchBudgets{new(stepBudget(6e6)), new(stepBudget(1e6)), new(stepBudget(2e6))}
}

// relaxationBudget is for the first relaxation of a batch. The number of pivots and the cost of each both grow with the rows.
func relaxationBudget(rows int) stepBudget { return stepBudget(3e5 + 0.4*math.Pow(float64(rows), 3)) }

// These budgets are for improving the rounded solution of one batch.
const (
	localSearchBudget stepBudget = 4e5
	exactSearchBudget stepBudget = 4e5
)

// moveSearchBudget is for moving the tasks of one new machine to other machines.
const moveSearchBudget stepBudget = 2e4

// stepsPerMove is what one attempted move costs of that budget.
const stepsPerMove = 20
