package view

import (
	"strconv"

	"github.com/docker/go-units"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// When a node starts, Ray takes the memory that is available, gives a share of it to the object store, and offers the rest.
// These are its defaults, and the variables that replace them.
const (
	objectStoreShare    = 0.3
	objectStoreShareEnv = "RAY_DEFAULT_OBJECT_STORE_MEMORY_PROPORTION"
	mostObjectStore     = 200e9
	mostObjectStoreEnv  = "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES"
	// The object store is also kept within this share of /dev/shm, but is not cut below leastSharedMemoryCap for that.
	sharedMemoryShare    = 0.95
	leastSharedMemoryCap = 10e9
)

// The kernel and the firmware keep a part of a VM's nominal memory, and the system's services use some more.
// Both figures are generous, because too high a figure only makes one node launch ahead of the others.
const (
	mostKernelShare = 0.1
	mostSystemBytes = 1 << 30
)

// estimateMemory returns the least and the most memory and object store that Ray can measure on a new node of an instance type.
// Both are nil if the size of the machine is unknown.
func estimateMemory(c *Cluster, t *InstanceType) (least, most scheduling.Resources) {
	nominal := t.Info.Measured[scheduling.Memory]
	if nominal == 0 {
		return nil, nil
	}
	total := nominal.Float()
	if limit := dockerBytes(t.Template.Docker, "--memory", "-m"); limit > 0 {
		total = min(total, limit)
	}
	available := total*(1-mostKernelShare) - mostSystemBytes
	// On the local cloud, other programs can use any part of the machine. A head of the same size shows how much they left.
	if nominal == c.Spec.HeadInstanceTypeInfo.Measured[scheduling.Memory] {
		if head := c.Head.Node; head != nil && head.Total[scheduling.Memory] > 0 {
			available = min(available, head.Total[scheduling.Memory].Float()+head.Total[scheduling.ObjectStoreMemory].Float()-mostSystemBytes)
		}
	}
	return splitMemory(t.Template, max(0, available)), splitMemory(t.Template, total)
}

// splitMemory divides the available bytes as `ray start` does.
func splitMemory(template fleet.Template, available float64) scheduling.Resources {
	setting := func(name string, fallback float64) float64 {
		if value, err := strconv.ParseFloat(template.Env[name], 64); err == nil && value >= 0 {
			return value
		}
		return fallback
	}
	objectStore := template.Shape.Resources[scheduling.ObjectStoreMemory].Float()
	if objectStore == 0 {
		objectStore = min(available*min(1, setting(objectStoreShareEnv, objectStoreShare)), setting(mostObjectStoreEnv, mostObjectStore),
			max(leastSharedMemoryCap, sharedMemoryShare*sharedMemory(template.Docker, available)))
	}
	return scheduling.Resources{
		scheduling.Memory: scheduling.Units(int64(max(0, available-objectStore))), scheduling.ObjectStoreMemory: scheduling.Units(int64(objectStore)),
	}
}

// sharedMemory returns the size of /dev/shm. A VM's is half its memory, and a container has the VM's unless its options say otherwise.
func sharedMemory(docker *fleet.Docker, total float64) float64 {
	if docker != nil {
		ipc, ownIPC := fleet.OptionValue(docker.RunOptions, "--ipc")
		if size := dockerBytes(docker, "--shm-size"); ipc != "host" && (ownIPC || size > 0) {
			return size
		}
	}
	return total / 2
}

// dockerBytes returns the size that one of these options of `docker run` gives, or 0. Docker itself refuses a malformed one.
func dockerBytes(docker *fleet.Docker, names ...string) float64 {
	if docker == nil {
		return 0
	}
	for _, name := range names {
		value, _ := fleet.OptionValue(docker.RunOptions, name)
		if bytes, err := units.RAMInBytes(value); err == nil {
			return float64(bytes)
		}
	}
	return 0
}
