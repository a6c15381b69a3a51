package binpack

import (
	"cmp"
	"math"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const wholeGPU = int64(scheduling.One)

// load is one machine: what the plan has put on it, and the room that is left.
// Everything is placed through fits and add, so no search can overfill a machine.
type load struct {
	free []int64
	// fragments are the free parts of GPUs that are partly in use, smallest first.
	// Copies of a load share the slice, so it is replaced and never changed.
	fragments []fragment
	takes     []take
}

type fragment struct{ size, devices int64 }

type take struct {
	item  *item
	count int
}

// emptyLoad reads 1.5 free GPUs as one idle device and half of another, since Ray reports only the sum.
func emptyLoad(free []int64) *load {
	l := &load{free: free}
	if part := free[gpuAxis] % wholeGPU; part > 0 {
		l.fragments = []fragment{{part, 1}}
	}
	return l
}

func (l *load) clone() *load {
	return &load{slices.Clone(l.free), l.fragments, slices.Clone(l.takes)}
}

func (l *load) fitsOne(it *item) bool {
	for _, n := range it.needs {
		if l.free[n.axis] < n.amount {
			return false
		}
	}
	return it.spread == 0 && l.fragments == nil || l.fits(it) > 0
}

// fits returns how many more of an item the machine has room for, whatever its labels.
func (l *load) fits(it *item) int {
	most := int64(math.MaxInt)
	for _, n := range it.needs {
		most = min(most, l.free[n.axis]/n.amount)
	}
	if most > 0 && it.gpus > 0 {
		most = min(most, l.fitsDevices(it.gpus))
	}
	if it.spread != 0 {
		if slices.ContainsFunc(l.takes, func(t take) bool { return t.item.spread == it.spread }) {
			return 0
		}
		most = min(most, 1)
	}
	return int(most)
}

func (l *load) fitsDevices(gpus int64) int64 {
	whole, share := gpus/wholeGPU, gpus%wholeGPU
	idle, sharesInFragments := l.free[gpuAxis], int64(0)
	for _, f := range l.fragments {
		idle -= f.size * f.devices
		if share > 0 {
			sharesInFragments += f.size / share * f.devices
		}
	}
	idle /= wholeGPU
	if share == 0 {
		return idle / whole
	}
	perDevice := wholeGPU / share
	most := (sharesInFragments + idle*perDevice) / (1 + whole*perDevice)
	if whole > 0 {
		most = min(most, idle/whole)
	}
	return most
}

// add places count of an item, which must fit.
func (l *load) add(it *item, count int) {
	for _, n := range it.needs {
		l.free[n.axis] -= n.amount * int64(count)
	}
	if share := it.gpus % wholeGPU; share > 0 {
		l.fragments = takeShares(l.fragments, share, int64(count))
	}
	l.takes = append(l.takes, take{it, count})
}

// undo takes back the last add, given the fragments from before it.
func (l *load) undo(fragments []fragment) {
	last := l.takes[len(l.takes)-1]
	for _, n := range last.item.needs {
		l.free[n.axis] += n.amount * int64(last.count)
	}
	l.fragments, l.takes = fragments, l.takes[:len(l.takes)-1]
}

// takeShares puts each share on the fullest device that holds it, and opens idle devices last.
func takeShares(fragments []fragment, share, count int64) []fragment {
	after := make([]fragment, 0, len(fragments)+2)
	keep := func(size, devices int64) {
		if size > 0 && devices > 0 {
			after = append(after, fragment{size, devices})
		}
	}
	use := func(f fragment) (untouched int64) {
		perDevice := f.size / share
		if perDevice == 0 {
			return f.devices
		}
		filled := min(f.devices, count/perDevice)
		keep(f.size%share, filled)
		count -= filled * perDevice
		if count > 0 && filled < f.devices {
			keep(f.size-count*share, 1)
			count, filled = 0, filled+1
		}
		return f.devices - filled
	}
	for _, f := range fragments {
		keep(f.size, use(f))
	}
	use(fragment{wholeGPU, math.MaxInt64})
	slices.SortFunc(after, func(a, b fragment) int { return cmp.Compare(a.size, b.size) })
	return after
}
