package binpack

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// simplex minimises the cost of columns that add up to given totals. It keeps its basis while columns are added,
// which column generation needs and Go's general solvers do not offer. Its result only guides the packing,
// so a rounding error can make a plan more expensive but never invalid.
type simplex struct {
	columns []*column
	// basis, amounts and prices have an entry for each row; inverse holds the basis' inverse by columns.
	basis           []*column
	amounts, prices []float64
	inverse         [][]float64

	// These are buffers.
	direction []float64
	promising []*column
}

type column struct {
	cost    float64
	entries []rowAmount
	// pattern is nil for the columns that stand for slack, surplus and unmet demand.
	pattern *pattern
	basic   bool
	// reduced is the reduced cost as last computed.
	reduced float64
}

const (
	negligible    = 1e-11
	smallestPivot = 1e-7
)

// newSimplex starts from one unit column for each row, at the given costs.
func newSimplex(totals, costs []float64) *simplex {
	rows := len(totals)
	s := &simplex{amounts: totals, prices: slices.Clone(costs), direction: make([]float64, rows)}
	cells := make([]float64, rows*rows)
	for row, cost := range costs {
		// Perturbing the totals keeps the method from cycling among degenerate solutions.
		s.amounts[row] += 1e-7 * (1 + math.Mod(float64(row)*math.Phi, 1))
		s.basis = append(s.basis, &column{cost: cost, entries: []rowAmount{{row, 1}}, basic: true})
		s.inverse = append(s.inverse, cells[row*rows:(row+1)*rows])
		s.inverse[row][row] = 1
	}
	s.columns = slices.Clone(s.basis)
	return s
}

// minimise pivots until no column lowers the cost, or the budget is spent.
func (s *simplex) minimise(budget *stepBudget) {
	for !budget.exhausted() {
		// Pricing every column costs more than a pivot, so those that look good are worked through first.
		s.promising = append(s.promising[:0], s.columns...)
		promising := s.improving(s.promising, budget)
		if len(promising) == 0 {
			return
		}
		for len(promising) > 0 && !budget.exhausted() {
			entering := promising[0]
			for _, c := range promising {
				if c.reduced < entering.reduced {
					entering = c
				}
			}
			if !s.pivot(entering, budget) {
				return
			}
			promising = s.improving(promising, budget)
		}
	}
}

// improving keeps the columns with a negative reduced cost.
func (s *simplex) improving(columns []*column, budget *stepBudget) []*column {
	budget.spend(len(columns))
	return slices.DeleteFunc(columns, func(c *column) bool {
		reduced, magnitude := c.cost, c.cost
		for _, e := range c.entries {
			term := s.prices[e.row] * e.amount
			reduced, magnitude = reduced-term, magnitude+math.Abs(term)
		}
		c.reduced = reduced
		return c.basic || reduced > -1e-9*magnitude-1e-14
	})
}

// pivot brings a column into the basis, and reports false if rounding errors leave no row for it.
func (s *simplex) pivot(entering *column, budget *stepBudget) bool {
	direction := s.direction
	clear(direction)
	for _, e := range entering.entries {
		floats.AddScaled(direction, e.amount, s.inverse[e.row])
	}
	leaving, step := -1, math.Inf(1)
	for row, d := range direction {
		if math.Abs(d) <= negligible {
			direction[row] = 0
		} else if d > smallestPivot && s.amounts[row] < step*d {
			leaving, step = row, s.amounts[row]/d
		}
	}
	if leaving < 0 {
		return false
	}
	for row, d := range direction {
		s.amounts[row] = max(0, s.amounts[row]-step*d)
	}
	s.amounts[leaving] = step

	cells := len(direction) * (len(entering.entries) + 24)
	for i, inverse := range s.inverse {
		if math.Abs(inverse[leaving]) <= negligible {
			inverse[leaving] = 0
			continue
		}
		factor := inverse[leaving] / direction[leaving]
		floats.AddScaled(inverse, -factor, direction)
		inverse[leaving] = factor
		s.prices[i] += factor * entering.reduced
		cells += len(direction)
	}
	budget.spend(cells / cellsPerStep)
	s.basis[leaving].basic, entering.basic = false, true
	s.basis[leaving] = entering
	return true
}

const cellsPerStep = 32

// refreshPrices recomputes the dual prices, because rounding errors accumulate after a start from very high costs.
func (s *simplex) refreshPrices(budget *stepBudget) {
	for row, c := range s.basis {
		s.direction[row] = c.cost
	}
	for i, inverse := range s.inverse {
		price := 0.0
		for row, cell := range inverse {
			if math.Abs(cell) > negligible {
				price += cell * s.direction[row]
			}
		}
		s.prices[i] = price
	}
	budget.spend(len(s.basis) * len(s.basis) / cellsPerStep)
}

func (s *simplex) cost() (total float64) {
	for row, c := range s.basis {
		total += c.cost * s.amounts[row]
	}
	return total
}
