package binpack

import (
	"cmp"
	"slices"
)

// The optimiser stops near the best cost, and beside a dear node or a task left waiting, a cheap node is within
// that margin. This pass takes back each launch whose work fits in the room that the other machines have left.

// pruner moves the work of launches to other machines. Room only shrinks as it works, so it tries each lot once.
type pruner struct {
	*packing
	// sources are the lots to empty, and hosts those that had room for some of their work.
	sources, hosts []int
	// homeless are the items that no host has room for.
	homeless map[*item]bool
}

// dropRedundantLaunches reports whether it took any launch back.
func (p *packing) dropRedundantLaunches() (dropped bool) {
	r := &pruner{packing: p, homeless: map[*item]bool{}}
	if r.findSources(); len(r.sources) == 0 {
		return false
	}
	r.findHosts()
	for next := 0; next < len(r.sources) && len(r.hosts) > 0; next++ {
		for r.empty(r.sources[next]) {
			dropped = true
		}
	}
	return dropped
}

// groupOf returns the group whose launches can change places with a stock's machines, or nil.
func (m *model) groupOf(s *stock) *group {
	if s.launches == nil && s.spans[0].pool < len(m.groups) {
		return m.groups[s.spans[0].pool]
	}
	return s.launches
}

// findSources lists the launches, and the unused machines of the same groups, those that are least wanted first.
func (r *pruner) findSources() {
	launched := map[*group]bool{}
	for _, l := range r.lots {
		if l.count > 0 && l.stock.launches != nil {
			launched[l.stock.launches] = true
		}
	}
	for i, l := range r.lots {
		if l.count > 0 && len(l.load.takes) > 0 && launched[r.groupOf(l.stock)] {
			r.sources = append(r.sources, i)
		}
	}
	slices.SortFunc(r.sources, func(i, j int) int {
		a, b := r.groupOf(r.lots[i].stock), r.groupOf(r.lots[j].stock)
		return cmp.Or(b.rank-a.rank, cmp.Compare(b.cost, a.cost), j-i)
	})
}

func (r *pruner) findHosts() {
	var wants []*want
	seen := map[*item]bool{}
	for _, i := range r.sources {
		for _, t := range r.lots[i].load.takes {
			if !seen[t.item] {
				seen[t.item], wants = true, append(wants, &want{item: t.item, left: 1})
			}
		}
	}
	var one [1]*want
	var spares []int
	list := r.shortlist(wants, atAnyChoice)
	for i, l := range r.lots {
		switch {
		case l.count == 0 || len(list.fitting(one[:0], l.load, l.stock.look, nil)) == 0:
		case l.stock.standing == spare && len(l.load.takes) == 0:
			spares = append(spares, i)
		default:
			r.hosts = append(r.hosts, i)
		}
	}
	r.hosts = append(r.hosts, spares...)
}

// empty moves the work of one machine of a lot to others, and repeats those moves as often as the lots allow.
// It reports whether that saved a launch.
func (r *pruner) empty(source int) bool {
	from := r.lots[source]
	isHomeless := func(t take) bool { return r.homeless[t.item] }
	if from.count == 0 || r.effort.forPruning.spent() || slices.ContainsFunc(from.load.takes, isHomeless) {
		return false
	}
	g, count := r.groupOf(from.stock), from.count
	if from.stock.launches == nil {
		count = min(count, r.launchesOf(g))
	}
	if count == 0 {
		return false
	}
	moves := r.findMoves(source)
	if moves == nil {
		return false
	}
	machinesUsed := map[int]int{source: 1}
	for _, to := range moves {
		machinesUsed[to.lot]++
	}
	for i, machines := range machinesUsed {
		count = min(count, r.lots[i].count/machines)
	}
	r.lots[source].count -= count
	for _, to := range moves {
		r.reload(to.lot, r.lots[to.lot].stock, to.load, count)
	}
	r.ledger.spend(g.uses, -count)
	// A machine that is there anyway takes over the work of a launch.
	for i := 0; from.stock.launches == nil && count > 0; i++ {
		if l := r.lots[i]; l.stock.launches == g && l.count > 0 {
			r.reload(i, from.stock, l.load, min(count, l.count))
			count -= min(count, l.count)
		}
	}
	return true
}

func (r *pruner) launchesOf(g *group) (count int) {
	r.effort.forPruning.spend(len(r.lots))
	for _, l := range r.lots {
		if l.stock.launches == g {
			count += l.count
		}
	}
	return count
}

// reload replaces count machines of a lot by a new lot, which may in turn take work or be emptied.
func (r *pruner) reload(from int, s *stock, l *load, count int) {
	r.lots[from].count -= count
	r.hosts = append(r.hosts, len(r.lots))
	if r.groupOf(s) != nil {
		r.sources = append(r.sources, len(r.lots))
	}
	r.lots = append(r.lots, lot{stock: s, load: l, count: count})
}

// target is a number of machines of a lot, with the load that they have at some point of a search.
type target struct {
	lot, count int
	load       *load
}

// cargo is the units of one item that must move. They may not go further down their selectors than they were.
type cargo struct {
	take
	worstChoice int
	// room is for how many units the other machines have room.
	room int
}

// findMoves returns the single machines that take the work of one machine of a lot, or nil if it finds none.
func (r *pruner) findMoves(source int) (moves []target) {
	from := r.lots[source]
	s := &moveSearch{lots: r.lots}
	for _, t := range merged(from.load.takes) {
		c, anywhere := cargo{take: t, worstChoice: t.item.choice(from.stock.look)}, false
		r.effort.forPruning.spend(len(r.hosts))
		for _, i := range r.hosts {
			host := &r.lots[i]
			if host.count == 0 || !host.load.fitsOne(t.item) {
				continue
			}
			choice, machines := t.item.choice(host.stock.look), r.machinesBeside(source, i)
			if anywhere = anywhere || choice != noChoice; choice <= c.worstChoice {
				c.room += min(host.load.fits(t.item), t.count) * min(machines, t.count)
			}
			if c.room >= ampleRoom*t.count {
				break
			}
		}
		if r.homeless[t.item] = !anywhere; c.room < t.count {
			return nil
		}
		s.cargoes = append(s.cargoes, c)
	}
	slices.SortStableFunc(s.cargoes, func(a, b cargo) int {
		return cmp.Compare(float64(a.room)/float64(a.count), float64(b.room)/float64(b.count))
	})
	for _, i := range r.hosts {
		if machines := r.machinesBeside(source, i); machines > 0 {
			s.targets = append(s.targets, target{i, machines, r.lots[i].load})
		}
	}
	unchanged, found := len(s.targets), false
	r.effort.forPruning.lend(work(len(s.cargoes)*unchanged)+moveSearchWork, func(budget *work) {
		s.budget = budget
		found = s.moveFrom(0)
	})
	if !found {
		return nil
	}
	return slices.DeleteFunc(s.targets[unchanged:], func(t target) bool { return t.count == 0 })
}

// ampleRoom is the multiple of its own size beyond which a cargo's room is not counted. The scarcest cargo moves first.
const ampleRoom = 16

// machinesBeside counts a lot's machines, less the one that is being emptied.
func (r *pruner) machinesBeside(source, i int) int {
	if i == source {
		return r.lots[i].count - 1
	}
	return r.lots[i].count
}

// moveSearch tries the ways to spread the cargoes over the targets, the greedy one first.
// A machine that takes something leaves its target, and is appended as a target of its own.
type moveSearch struct {
	lots    []lot
	cargoes []cargo
	targets []target
	budget  *work
}

func (s *moveSearch) moveFrom(next int) bool {
	return next == len(s.cargoes) || s.move(next, s.cargoes[next].count, 0, len(s.targets))
}

// move puts the units that are left of a cargo on the targets from first up to end, and then moves the later cargoes.
func (s *moveSearch) move(current, left, first, end int) bool {
	if left == 0 {
		return s.moveFrom(current + 1)
	}
	c := s.cargoes[current]
	for i := first; i < end && !s.budget.spent(); i++ {
		to := s.targets[i]
		if s.budget.spend(1); to.count == 0 || !to.load.fitsOne(c.item) || c.item.choice(s.lots[to.lot].stock.look) > c.worstChoice {
			continue
		}
		for count := min(left, to.load.fits(c.item)); count > 0 && !s.budget.spent(); count-- {
			s.budget.spend(stepsPerMove)
			l := to.load.clone()
			l.add(c.item, count)
			s.targets[i].count--
			s.targets = append(s.targets, target{to.lot, 1, l})
			if s.move(current, left-count, i, end) {
				return true
			}
			s.targets = s.targets[:len(s.targets)-1]
			s.targets[i].count++
			if current == len(s.cargoes)-1 {
				return false // nothing comes after the last cargo, so no other way to spread it can do better
			}
		}
	}
	return false
}
