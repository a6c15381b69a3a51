package binpack

import (
	"math"
	"math/rand/v2"
	"slices"
)

// Ray does not know the plan. A node that joins takes pending tasks until no more fit, in an order that cannot be predicted.
// Tasks that are left over then need a second launch. rayModel estimates what a set of launches costs with that second launch.

const (
	maxModelledShapes = 8
	// fillsPerNode is the number of ways in which the model lets Ray fill one node.
	fillsPerNode = 32
	// trials is the number of times that the model lets a set of nodes join.
	trials = 128
	// A worker waits only a few seconds for its turn, so in one trial of every shuffledEvery the nodes join in a random order.
	shuffledEvery = 4
	// stepsPerFill is what filling one node once costs of the budget.
	stepsPerFill = 60
)

// taskCounts has a number of tasks for each item.
type taskCounts [maxModelledShapes]int

// backlog is the tasks that are still pending after some nodes have joined.
type backlog struct {
	tasks taskCounts
	// after caches, for each kind of node, the backlog that each of its fills leaves.
	after []*[fillsPerNode]*backlog
	// cost caches the result of costToServe. It is negative until then.
	cost float64
}

type rayModel struct {
	items []*item
	// kinds are the offerings that may be launched, in the order in which their nodes join. The model names a node by its index here.
	kinds    []*offering
	backlogs map[taskCounts]*backlog
	// itemOrders has the order in which each fill visits the items.
	itemOrders [fillsPerNode][]int
	// draws has the random numbers of each trial, one for each node. All sets of nodes get the same, so that their costs can be compared.
	draws  [trials][maxModelledNodes]uint32
	budget *stepBudget
}

func newRayModel(items []*item, kinds []*offering, budget stepBudget) *rayModel {
	r := &rayModel{items: items, kinds: kinds, backlogs: map[taskCounts]*backlog{}, budget: &budget}
	// The seed is fixed, so the same problem gets the same plan.
	random := rand.New(rand.NewPCG(1, 1))
	for i := range r.itemOrders {
		r.itemOrders[i] = random.Perm(len(items))
	}
	for trial := range r.draws {
		for node := range r.draws[trial] {
			r.draws[trial][node] = random.Uint32()
		}
	}
	return r
}

func (r *rayModel) backlogOf(tasks taskCounts) *backlog {
	b := r.backlogs[tasks]
	if b == nil {
		b = &backlog{tasks: tasks, after: make([]*[fillsPerNode]*backlog, len(r.kinds)), cost: -1}
		r.backlogs[tasks] = b
	}
	return b
}

// afterJoin returns the backlogs that one new node can leave. Ray usually takes all that fits of one shape before the next shape.
// But the requests for different shapes race, so every second fill takes one task of each shape in turn.
func (r *rayModel) afterJoin(b *backlog, kind int) *[fillsPerNode]*backlog {
	if b.after[kind] != nil {
		return b.after[kind]
	}
	b.after[kind] = new([fillsPerNode]*backlog)
	r.budget.spend(fillsPerNode * stepsPerFill)
	o, load := r.kinds[kind], &machineLoad{}
	for fill, order := range r.itemOrders {
		load.free, load.partialGPUs, load.allocations = append(load.free[:0], o.empty.free...), o.empty.partialGPUs, load.allocations[:0]
		left, mostAtOnce := b.tasks, math.MaxInt
		if fill%2 == 1 {
			mostAtOnce = 1
		}
		for before := (taskCounts{}); before != left; {
			before = left
			for _, i := range order {
				if it := r.items[i]; left[i] > 0 && load.fitsOne(it) && it.firstMatch(o.class) != noMatch {
					count := min(left[i], mostAtOnce, load.fits(it))
					load.add(it, count)
					left[i] -= count
				}
			}
		}
		b.after[kind][fill] = r.backlogOf(left)
	}
	return b.after[kind]
}

// costToServe estimates the cost of the launches that a backlog needs. The result means nothing once the budget is exhausted.
func (r *rayModel) costToServe(b *backlog) float64 {
	if b.tasks == (taskCounts{}) || r.budget.exhausted() {
		return 0
	}
	if b.cost >= 0 {
		return b.cost
	}
	least := math.Inf(1)
	for kind, o := range r.kinds {
		if o.cost >= least {
			continue
		}
		// A node that holds none of the tasks leaves the same backlog in every fill.
		if after := r.afterJoin(b, kind); after[0] != b {
			cost := o.cost
			for _, left := range after {
				cost += r.costToServe(left) / fillsPerNode
			}
			least = min(least, cost)
		}
	}
	b.cost = least
	return least
}

// expectedCost is the cost of some nodes, sorted by kind, plus the mean cost of the tasks that they leave.
// It also reports whether the nodes held every task in any trial.
func (r *rayModel) expectedCost(b *backlog, nodes []int) (cost float64, sufficed bool) {
	r.budget.spend(trials * len(nodes))
	joining := slices.Clone(nodes)
	for trial := range r.draws {
		copy(joining, nodes)
		left := b
		for i := range joining {
			draw := int(r.draws[trial][i] >> 1)
			if trial%shuffledEvery == 0 {
				next := i + draw/fillsPerNode%(len(joining)-i)
				joining[i], joining[next] = joining[next], joining[i]
			}
			left = r.afterJoin(left, joining[i])[draw%fillsPerNode]
		}
		cost += r.costToServe(left) / trials
		sufficed = sufficed || left.tasks == taskCounts{}
	}
	return cost + r.costOf(nodes), sufficed
}

func (r *rayModel) costOf(nodes []int) (cost float64) {
	for _, kind := range nodes {
		cost += r.kinds[kind].cost
	}
	return cost
}
