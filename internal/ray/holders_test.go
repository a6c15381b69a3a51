package ray

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
)

// The amounts are those that Ray 2.54 reported for a node with 4 CPUs and a bundle of 2.
func TestHolders(t *testing.T) {
	type amounts = map[string]float64
	id := strings.Repeat("ab", 18)
	inGroup := func(cpus, bundles float64) amounts {
		return amounts{"CPU": 2, "CPU_group_" + id: cpus, "CPU_group_0_" + id: cpus, "bundle_group_" + id: bundles, "bundle_group_0_" + id: bundles}
	}
	withGroup := func(available amounts) *wire.Node {
		total := inGroup(2, 1000)
		total["CPU"] = 4
		return &wire.Node{Total: total, Available: available, DynamicLabels: map[string]string{"_PG_" + id: ""}}
	}
	plain := func(cpus, store float64) *wire.Node {
		return &wire.Node{Total: amounts{"CPU": 4, "object_store_memory": 8e7}, Available: amounts{"CPU": cpus, "object_store_memory": store}}
	}
	member := &wire.Actor{ClassName: "B", Resources: amounts{"CPU_group_" + id: 1, "bundle_group_" + id: 0.001}}
	actors := func(count int, class func(int) string) (made []*wire.Actor) {
		for i := range count {
			made = append(made, &wire.Actor{ClassName: class(i)})
		}
		return made
	}
	for _, test := range []struct {
		node   *wire.Node
		actors []*wire.Actor
		want   string
	}{
		{plain(3, 8e7), nil, "tasks"},
		{plain(4, 8e7), nil, ""},
		{&wire.Node{Activity: []string{"Busy workers on node."}}, nil, "tasks"},
		{plain(4, 7.5e7), nil, "objects (5.0 MB)"},
		{plain(3, 8e7), []*wire.Actor{{ClassName: "A", Name: "n", Resources: amounts{"CPU": 1}}}, `actor "n" (A)`},
		{plain(3, 8e7), []*wire.Actor{{ClassName: "A"}, {ClassName: "A"}, {ClassName: "Z", Name: "n"}}, `tasks, actor "n" (Z), 2 actors (A)`},
		{withGroup(inGroup(2, 1000)), nil, "placement group " + id},
		{withGroup(inGroup(1, 999.999)), []*wire.Actor{member}, "1 actor (B), placement group " + id},
		{withGroup(inGroup(0, 999.998)), []*wire.Actor{member}, "tasks, 1 actor (B), placement group " + id},
		{plain(4, 8e7), actors(50, func(i int) string { return fmt.Sprintf("C%02d", i) }), "1 actor (C00), 1 actor (C01), 1 actor (C02), 47 actors"},
		{plain(3, 8e7), actors(maxListedActors, func(int) string { return "A" }), "tasks or actors, 10000 actors (A)"},
	} {
		test.node.InstanceId, test.node.Status = "vm", wire.Node_RUNNING
		if got := workByVM([]*wire.Node{test.node}, test.actors, nil)["vm"].Holders.String(); got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

// BenchmarkHolders is the largest case: every node of a very large cluster has one of as many named actors as are read.
func BenchmarkHolders(b *testing.B) {
	var nodes []*wire.Node
	var actors []*wire.Actor
	for i := range maxListedActors {
		id := fmt.Sprint("vm-", i)
		nodes = append(nodes, &wire.Node{Id: []byte(id), InstanceId: id, Status: wire.Node_RUNNING, Total: map[string]float64{"CPU": 8, "memory": 3e10}})
		actors = append(actors, &wire.Actor{NodeId: []byte(id), ClassName: "Worker", Name: id, Resources: map[string]float64{"CPU": 1}})
	}
	b.ReportAllocs()
	for b.Loop() {
		workByVM(nodes, actors, nil)
	}
}
