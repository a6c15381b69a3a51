package decide

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// busyCluster has 1,000 nodes in 8 groups with consolidation. Each node has 1 to 8 actors that may restart, of 12 shapes in all.
func busyCluster() Snapshot {
	const nodes, groups, gib = 1000, 8, 1 << 30
	s := Snapshot{
		Now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), HeadVM: "head", Ledger: fleet.Ledger{Lease: fleet.Lease{Epoch: 1}},
		Specs: fleet.Specs{Cluster: &fleet.ClusterSpec{Zones: []fleet.Zone{{Name: "x"}}}, Groups: map[string]fleet.GroupSpec{}, NodeTypes: map[string]fleet.NodeTypeSpec{}},
		Work:  raystate.Work{Nodes: map[string]raystate.NodeWork{}},
	}
	size := func(cpus, memory int) scheduling.Resources {
		return scheduling.Resources{scheduling.CPU: scheduling.Units(int64(cpus)), scheduling.Memory: scheduling.Units(int64(memory) * gib)}
	}
	for i := range nodes {
		name, id, cpus := fmt.Sprint("g", i%groups), fmt.Sprint("vm", i), 32+8*(i%groups)
		group, nodeType := groupSpec(name), nodeTypeSpec(name)
		group.MaxReplicas, group.Consolidation = new(nodes), &fleet.Consolidation{After: "5m", MaxNodes: 3}
		nodeType.InstanceTypeInfo.Defaults.Resources, nodeType.HourlyPrice = size(cpus, 4*cpus), new(0.05*float64(cpus)+0.1)
		s.Specs.Groups[name], s.Specs.NodeTypes[name] = group, nodeType
		template, _ := nodeType.Template(*s.Specs.Cluster)
		template = template.InGroup(name)

		work := raystate.NodeWork{Holders: fleet.Holders{{Kind: fleet.HeldByActors}}, Available: size(cpus, 4*cpus)}
		for j := range 1 + i/groups%8 {
			needs := scheduling.Demand{Resources: size(1+(i+j)%4, 4<<((i+j)%3)), Count: 1}
			work.Actors = append(work.Actors, raystate.Actor{ID: fmt.Sprint(id, " ", j), Move: raystate.MoveByRestart, Needs: needs})
			for resource, amount := range needs.Resources {
				work.Available[resource] -= amount
			}
		}
		s.Work.Nodes[id] = work
		s.Listing.VMs = append(s.Listing.VMs, cloud.VM{ID: id, Tags: cloud.Tags{Group: name, Epoch: 1, LaunchHash: template.Hash()}, Zone: "x", Market: fleet.OnDemand})
		s.Ray.Nodes = append(s.Ray.Nodes, raystate.Node{ID: id, VM: id, Total: template.Shape.Resources, Available: work.Available, Labels: template.Shape.Labels})
	}
	first := Decide(s)
	s.Ledger, s.State = first.Ledger, first.State
	return s
}

// BenchmarkConsolidation decides one tick: one that searches and starts a consolidation, and one between two searches.
func BenchmarkConsolidation(b *testing.B) {
	for _, tick := range []struct {
		name        string
		after       time.Duration
		disruptions int
	}{{"searching", 5 * time.Minute, 1}, {"between", time.Second, 0}} {
		b.Run(tick.name, func(b *testing.B) {
			s := busyCluster()
			s.Now = s.Now.Add(tick.after)
			b.ReportAllocs()
			for b.Loop() {
				if got := Decide(s).Ledger.Disruptions; len(got) != tick.disruptions {
					b.Fatalf("the disruptions are %+v", got)
				}
			}
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.Sys)/1e6, "MB-from-OS")
		})
	}
}
