package binpack

import (
	"cmp"
	"math"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const wholeGPU = int64(scheduling.One)

// machineLoad is what the plan has put on one machine, and the capacity that is still free.
// Every search places items through fits and add, so none can overfill a machine.
type machineLoad struct {
	free []int64
	// partialGPUs are the GPUs that are partly in use, in ascending order of free fraction.
	// Copies of a load share this slice, so it must be replaced and never modified.
	partialGPUs []partialGPU
	allocations []allocation
}

// partialGPU is a number of devices that each have the same fraction free.
type partialGPU struct{ free, devices int64 }

// allocation is a number of units of one item on a machine.
type allocation struct {
	item  *item
	count int
}

// emptyLoad reads 1.5 free GPUs as one idle device and half of another, since Ray reports only the sum.
func emptyLoad(free []int64) *machineLoad {
	l := &machineLoad{free: free}
	if part := free[gpuDimension] % wholeGPU; part > 0 {
		l.partialGPUs = []partialGPU{{part, 1}}
	}
	return l
}

func (l *machineLoad) clone() *machineLoad {
	return &machineLoad{slices.Clone(l.free), l.partialGPUs, slices.Clone(l.allocations)}
}

func (l *machineLoad) fitsOne(it *item) bool {
	for _, n := range it.requirements {
		if l.free[n.dimension] < n.amount {
			return false
		}
	}
	return it.spreadID == 0 && l.partialGPUs == nil || l.fits(it) > 0
}

// fits returns how many more of an item the machine has room for, whatever its labels.
func (l *machineLoad) fits(it *item) int {
	most := int64(math.MaxInt)
	for _, n := range it.requirements {
		most = min(most, l.free[n.dimension]/n.amount)
	}
	if most > 0 && it.gpus > 0 {
		most = min(most, l.fitsGPUs(it.gpus))
	}
	if it.spreadID != 0 {
		if slices.ContainsFunc(l.allocations, func(alloc allocation) bool { return alloc.item.spreadID == it.spreadID }) {
			return 0
		}
		most = min(most, 1)
	}
	return int(most)
}

func (l *machineLoad) fitsGPUs(gpus int64) int64 {
	whole, fraction := gpus/wholeGPU, gpus%wholeGPU
	idle, fitInPartialGPUs := l.free[gpuDimension], int64(0)
	for _, f := range l.partialGPUs {
		idle -= f.free * f.devices
		if fraction > 0 {
			fitInPartialGPUs += f.free / fraction * f.devices
		}
	}
	idle /= wholeGPU
	if fraction == 0 {
		return idle / whole
	}
	perDevice := wholeGPU / fraction
	most := (fitInPartialGPUs + idle*perDevice) / (1 + whole*perDevice)
	if whole > 0 {
		most = min(most, idle/whole)
	}
	return most
}

// add places count of an item, which must fit.
func (l *machineLoad) add(it *item, count int) {
	for _, n := range it.requirements {
		l.free[n.dimension] -= n.amount * int64(count)
	}
	if fraction := it.gpus % wholeGPU; fraction > 0 {
		l.partialGPUs = allocateGPUFractions(l.partialGPUs, fraction, int64(count))
	}
	l.allocations = append(l.allocations, allocation{it, count})
}

// undo reverts the last add. It needs the partial GPUs from before that add.
func (l *machineLoad) undo(partialGPUs []partialGPU) {
	last := l.allocations[len(l.allocations)-1]
	for _, n := range last.item.requirements {
		l.free[n.dimension] += n.amount * int64(last.count)
	}
	l.partialGPUs, l.allocations = partialGPUs, l.allocations[:len(l.allocations)-1]
}

// allocateGPUFractions puts each fraction on the fullest device that it fits, and uses idle devices last.
func allocateGPUFractions(partialGPUs []partialGPU, fraction, count int64) []partialGPU {
	after := make([]partialGPU, 0, len(partialGPUs)+2)
	keep := func(size, devices int64) {
		if size > 0 && devices > 0 {
			after = append(after, partialGPU{size, devices})
		}
	}
	use := func(f partialGPU) (untouched int64) {
		perDevice := f.free / fraction
		if perDevice == 0 {
			return f.devices
		}
		filled := min(f.devices, count/perDevice)
		keep(f.free%fraction, filled)
		count -= filled * perDevice
		if count > 0 && filled < f.devices {
			keep(f.free-count*fraction, 1)
			count, filled = 0, filled+1
		}
		return f.devices - filled
	}
	for _, f := range partialGPUs {
		keep(f.free, use(f))
	}
	use(partialGPU{wholeGPU, math.MaxInt64})
	slices.SortFunc(after, func(a, b partialGPU) int { return cmp.Compare(a.free, b.free) })
	return after
}
