package binpack_test

import (
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func TestPlacementGroups(t *testing.T) {
	three := group("small", cpus(4), 1, atMost(3))
	runCases(t, map[string]packCase{
		"PACK and SPREAD need no more nodes than tasks": {
			given:  problem{Groups: list(small), PlacementGroups: list(placementGroup(scheduling.Pack, tasks(6, cpus(1))), placementGroup(scheduling.Spread, tasks(2, cpus(1))))},
			launch: launches{"small": 2},
		},
		"STRICT_PACK takes one node": {
			given:  problem{Groups: list(small, large), PlacementGroups: list(placementGroup(scheduling.StrictPack, tasks(2, cpus(2)), tasks(1, cpus(1))))},
			launch: launches{"large": 1},
		},
		"STRICT_PACK keeps each fractional GPU within a device": {
			given: problem{Groups: list(gpu), PlacementGroups: list(placementGroup(scheduling.StrictPack, tasks(3, resources(0, 0.6, 0))))},
			unmet: list("gang 0: 3 insufficient_resources"),
		},
		"STRICT_PACK cannot have two zones": {
			given: problem{Groups: list(inA, inB), PlacementGroups: list(placementGroup(scheduling.StrictPack, tasks(1, cpus(1), "zone=a"), tasks(1, cpus(1), "zone=b")))},
			unmet: list("gang 0: 2 no_matching_labels"),
		},
		"the rest of a STRICT_PACK group waits for its node": {
			given: problem{Groups: list(small), Nodes: list(running("n", small, cpus(0), "pg")), PlacementGroups: list(placementGroup(scheduling.StrictPack, tasks(1, cpus(1))))},
			unmet: list("gang 0: 1 pinned"), detail: "rest of its placement group",
		},
		"STRICT_SPREAD takes a node for each bundle, by its own selector, and shares it with tasks": {
			given: problem{
				Groups: list(inA, inB), Demands: list(tasks(9, cpus(1))),
				PlacementGroups: list(placementGroup(scheduling.StrictSpread, tasks(2, cpus(1)), tasks(1, cpus(1), "zone=b"))),
			},
			launch: launches{"a": 2, "b": 1},
		},
		"a lost STRICT_SPREAD bundle avoids the others": {
			given:  problem{Groups: list(small), Nodes: list(running("n", small, cpus(3), "pg")), PlacementGroups: list(placementGroup(scheduling.StrictSpread, tasks(1, cpus(1))))},
			launch: launches{"small": 1}, needed: list(0),
		},
		"nodes are kept while the rest boot": {
			given:  problem{Groups: list(small), Nodes: list(spare("n", small)), PlacementGroups: list(placementGroup(scheduling.StrictSpread, tasks(3, cpus(1))))},
			launch: launches{"small": 2}, needed: list(1),
		},
		"an impossible one keeps and launches nothing": {
			given:  problem{Groups: list(three), Nodes: list(spare("n", three)), PlacementGroups: list(placementGroup(scheduling.StrictSpread, tasks(4, cpus(1))))},
			needed: list(0), unmet: list("gang 0: 4 max_replicas"), detail: "bundles of this placement group",
		},
		"an impossible one blocks no other demand": {
			given: problem{
				Groups: list(three), Demands: list(tasks(1, cpus(4))),
				PlacementGroups: list(placementGroup(scheduling.Pack, tasks(4, cpus(4))), placementGroup(scheduling.Pack, tasks(8, cpus(1)))),
			},
			launch: launches{"small": 3}, unmet: list("gang 0: 4 max_replicas"),
		},
		"of two that compete, one is served whole": {
			given:  problem{Groups: list(three), PlacementGroups: list(placementGroup(scheduling.StrictSpread, tasks(2, cpus(3))), placementGroup(scheduling.StrictSpread, tasks(2, cpus(3))))},
			launch: launches{"small": 2}, unmet: list("gang 1: 2 max_replicas"),
		},
	})
}

func TestCapacityConstraints(t *testing.T) {
	eightCPUs := capacityConstraint(tasks(8, cpus(1)))
	runCases(t, map[string]packCase{
		"count total capacity, busy or not": {
			given:  problem{Groups: list(small), Nodes: list(running("n", small, cpus(0))), CapacityConstraints: list(eightCPUs)},
			launch: launches{"small": 1}, needed: list(1),
		},
		"overlap each other and demand": {
			given:  problem{Groups: list(small), Demands: list(tasks(6, cpus(1))), CapacityConstraints: list(eightCPUs, capacityConstraint(tasks(2, cpus(3))))},
			launch: launches{"small": 2},
		},
		"add up within one request": {
			given: problem{Groups: list(small), CapacityConstraints: list(capacityConstraint(tasks(8, cpus(1)), tasks(1, cpus(4))))}, launch: launches{"small": 3},
		},
		"share their nodes with demand": {
			given:  problem{Groups: list(small, gpu), Demands: list(tasks(1, cpus(1))), CapacityConstraints: list(capacityConstraint(tasks(1, resources(0, 1, 0))))},
			launch: launches{"gpu": 1},
		},
		"keep a busy node rather than a spare one": {
			given:  problem{Groups: list(small, large), Nodes: list(spare("a", small), running("b", large, cpus(0))), CapacityConstraints: list(capacityConstraint(tasks(4, cpus(1))))},
			needed: list(0, 1),
		},
		"keep the same spare nodes as each other": {
			given: problem{
				Groups: list(small), Nodes: list(spare("c", small), spare("a", small), spare("b", small)),
				CapacityConstraints: list(eightCPUs, capacityConstraint(tasks(1, cpus(4)))),
			},
			needed: list(0, 1, 1),
		},
		"are served as far as limits allow": {
			given:  problem{Groups: list(small), CapacityConstraints: list(eightCPUs), Limits: binpack.Limits{MaxWorkers: new(1)}},
			launch: launches{"small": 1}, unmet: list("floor 0: 4 max_workers"),
		},
	})
}
