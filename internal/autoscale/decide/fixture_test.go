package decide

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// The waits and limits that the tests expect of the phases.
const (
	firstGroupBackoff    = 2 * time.Second
	firstOfferingBackoff = time.Minute
	doubleCountWindow    = 1100 * time.Millisecond
	infeasibleEventDelay = 10 * time.Second
	stuckAfter           = 30 * time.Second
	departureTimeout     = 90 * time.Second
	idleExitTimeout      = time.Minute
	limitGrace           = 15 * time.Second
	overdueDrainTimeout  = 5 * time.Second
	maxKeptLogs          = 20
	maxNodesInDetail     = 200
	maxUnmetEntries      = 1000
)

// fixture feeds Decide one snapshot after another. Nothing happens in it unless the test says so.
type fixture struct {
	*testing.T
	Snapshot
	last Decision
	// workIsStale stops the reads of the nodes' work.
	workIsStale bool
	// recordIsStale stops the reads of the head record.
	recordIsStale bool
}

func cpus(count int64) scheduling.Resources {
	return scheduling.Resources{scheduling.CPU: scheduling.Units(count)}
}

func groupSpec(name string) fleet.GroupSpec {
	return fleet.GroupSpec{
		Identity: fleet.Identity{Name: name}, UID: name, NodeType: name, Autoscaling: true, IdleTimeout: "60s", DrainTimeout: "5m", BootTimeout: "10m", MaxUnavailable: 1,
	}
}

func nodeTypeSpec(name string) fleet.NodeTypeSpec {
	return fleet.NodeTypeSpec{Identity: fleet.Identity{Name: name}, Machine: fleet.Machine{InstanceType: name}, InstanceTypeInfo: fleet.InstanceTypeInfo{Defaults: fleet.Shape{Resources: cpus(1)}}}
}

// newFixture starts with groups of one-CPU nodes that have been autoscaling for a long time.
func newFixture(t *testing.T, groups ...string) *fixture {
	s := &fixture{T: t, Snapshot: Snapshot{
		Now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), HeadVM: "head", ListingDelay: 5 * time.Minute,
		Ledger: fleet.Ledger{Lease: fleet.Lease{Epoch: 1}},
		Specs:  fleet.Specs{Cluster: &fleet.ClusterSpec{Zones: []fleet.Zone{{Name: "x"}}}, Groups: map[string]fleet.GroupSpec{}, NodeTypes: map[string]fleet.NodeTypeSpec{}},
	}}
	for _, name := range groups {
		s.Specs.Groups[name], s.Specs.NodeTypes[name] = groupSpec(name), nodeTypeSpec(name)
	}
	s.expect(0, "")
	s.Now = s.Now.Add(time.Hour)
	return s
}

func (s *fixture) edit(name string, change func(*fleet.GroupSpec)) {
	spec := s.Specs.Groups[name]
	change(&spec)
	spec.Generation++
	s.Specs.Groups[name] = spec
}

func (s *fixture) editType(name string, change func(*fleet.NodeTypeSpec)) {
	spec := s.Specs.NodeTypes[name]
	change(&spec)
	s.Specs.NodeTypes[name] = spec
}

// booting lists VMs. The first letter of an ID is its group.
func (s *fixture) booting(ids ...string) {
	for _, id := range ids {
		tags := cloud.Tags{Group: id[:1], Epoch: 1, LaunchHash: s.template(id[:1]).Hash()}
		s.Listing.VMs = append(s.Listing.VMs, cloud.VM{ID: id, LaunchedAt: s.Now, Tags: tags, Zone: "x", Market: fleet.OnDemand})
	}
}

func (s *fixture) template(group string) fleet.Template {
	template, err := s.Specs.NodeTypes[group].Template(*s.Specs.Cluster)
	if err != nil {
		s.Fatal(err)
	}
	return template.InGroup(group)
}

func (s *fixture) vm(id string) *cloud.VM {
	if !slices.Contains(cloud.IDs(s.Listing.VMs), id) {
		s.booting(id)
	}
	return &s.Listing.VMs[slices.Index(cloud.IDs(s.Listing.VMs), id)]
}

func (s *fixture) node(id string) *raystate.Node {
	for i := range s.Ray.Nodes {
		if s.Ray.Nodes[i].VM == id {
			return &s.Ray.Nodes[i]
		}
	}
	shape := s.template(s.vm(id).Group).Shape
	s.Ray.Nodes = append(s.Ray.Nodes, raystate.Node{ID: id, VM: id, Total: shape.Resources, Labels: shape.Labels})
	return s.node(id)
}

func (s *fixture) busy(ids ...string) {
	for _, id := range ids {
		node := s.node(id)
		node.Status, node.IdleFor, node.Available = raystate.Busy, 0, nil
	}
}

func (s *fixture) idle(length time.Duration, ids ...string) {
	for _, id := range ids {
		node := s.node(id)
		node.Status, node.IdleFor, node.Available = raystate.Idle, length, node.Total
	}
}

func (s *fixture) gone(ids ...string) {
	s.Listing.VMs = slices.DeleteFunc(s.Listing.VMs, func(vm cloud.VM) bool { return slices.Contains(ids, vm.ID) })
}

func (s *fixture) pending(count int) {
	s.Ray.Demands = []scheduling.Demand{{Resources: cpus(1), Count: count}}
}

// answer has the cloud answer the first open launch.
func (s *fixture) answer(refusal *cloud.Refusal, vms ...string) {
	s.Answers.Launches = []provision.LaunchAnswer{{Token: s.last.Actions.Launches[0].Token, VMs: vms, Refusal: refusal}}
}

// launched has the cloud answer the first open launch with a VM, and list it.
func (s *fixture) launched(id string) {
	s.answer(nil, id)
	launch, vm := s.last.Actions.Launches[0], s.vm(id)
	vm.LaunchToken, vm.Market = launch.Token, launch.Placement.Market
}

// expect lets time pass, decides, and requires these actions, such as "launch 2 a, drain a1, release a2, terminate a3".
func (s *fixture) expect(after time.Duration, want string) {
	s.Helper()
	if got := s.tick(after); got != want {
		s.Fatalf("decided %q, want %q; the events are %+v", got, want, s.last.Events)
	}
}

func (s *fixture) tick(after time.Duration) (actions string) {
	s.Helper()
	s.Now = s.Now.Add(after)
	s.Listing.At = s.Now
	if !s.workIsStale {
		s.Work.ReadAt = s.Now
	}
	if !s.recordIsStale {
		s.HeadRecordReadAt = s.Now
	}
	before := fmt.Sprintf("%+v", s.Snapshot)
	s.last = Decide(s.Snapshot)
	if diff := cmp.Diff(s.last, Decide(s.Snapshot), cmp.Exporter(func(reflect.Type) bool { return true })); diff != "" {
		s.Fatalf("one snapshot gave two decisions:\n%s", diff)
	}
	if before != fmt.Sprintf("%+v", s.Snapshot) {
		s.Fatal("Decide changed its snapshot")
	}
	s.Ledger, s.State, s.Answers = s.last.Ledger, s.last.State, Answers{}
	s.Ledger.Revision++

	var got []string
	for _, launch := range s.last.Actions.Launches {
		got = append(got, fmt.Sprintf("launch %d %s", launch.Count, launch.Group))
	}
	for _, drain := range s.last.Actions.Drains {
		got = append(got, map[bool]string{false: "drain ", true: "release "}[drain.IfIdle]+drain.VM)
	}
	for _, restart := range s.last.Actions.Restarts {
		got = append(got, "restart "+restart.Actor)
	}
	for _, vm := range s.last.Actions.Terminations {
		got = append(got, "terminate "+vm)
	}
	for _, vm := range s.last.Actions.Retirements {
		got = append(got, "retire "+vm)
	}
	if vm := s.last.Actions.HandOverTo; vm != "" {
		got = append(got, "hand over to "+vm)
	}
	return strings.Join(got, ", ")
}

func (s *fixture) expectUnmet(want ...scheduling.Reason) {
	s.Helper()
	var got []scheduling.Reason
	for _, unmet := range s.last.Report.Unmet {
		got = append(got, unmet.Reason)
	}
	if !slices.Equal(got, want) {
		s.Fatalf("the unmet demand is %+v, want %v", s.last.Report.Unmet, want)
	}
}
