package status

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

func TestEveryVMIsDividedAmongItsConsumers(t *testing.T) {
	const attempt, earlierAttempt, waitingAttempt = "rayfleet-etl-daily-0123456789abcdef-2", "rayfleet-etl-daily-0123456789abcdef-1", "rayfleet-etl-fedcba9876543210-1"
	submission := func(id string) fleet.Consumer { return fleet.Consumer{Kind: fleet.ConsumerSubmission, Name: id} }
	api, byHand := fleet.Consumer{Kind: fleet.ConsumerService, Name: "api"}, submission("rayfleet-by-hand")
	in := view.Input{
		HeadVM: "head",
		Specs: fleet.Specs{
			Cluster: &fleet.ClusterSpec{HeadInstanceTypeInfo: fleet.InstanceTypeInfo{Prices: map[fleet.Market]float64{fleet.OnDemand: 1}}},
		},
		Ledger: fleet.Ledger{Prices: map[string]float64{"priced " + string(fleet.OnDemand): 8}},
		VMs:    []cloud.VM{{ID: "standby", Tags: cloud.Tags{Group: fleet.HeadGroup}, Market: fleet.OnDemand}},
		Work: raystate.Work{Reservations: map[string][]raystate.Reservation{
			"head":     {{Consumer: api, Fraction: 0.25}},
			"shared":   {{Consumer: api, Fraction: 0.125}, {Consumer: submission(attempt), Fraction: 0.375}, {Consumer: byHand}},
			"unpriced": {{Consumer: submission(earlierAttempt)}, {Consumer: byHand}},
			// These two were read before the work ended.
			"idle": {{Consumer: api, Fraction: 1}},
			"dead": {{Consumer: api, Fraction: 1}},
		}},
	}
	add := func(id, hash string, status raystate.NodeStatus) {
		in.VMs = append(in.VMs, cloud.VM{ID: id, Tags: cloud.Tags{Group: "a", LaunchHash: hash}, Market: fleet.OnDemand})
		in.Ray.Nodes = append(in.Ray.Nodes, raystate.Node{VM: id, Status: status})
	}
	add("head", "", raystate.Busy)
	add("shared", "priced", raystate.Draining)
	add("unpriced", "", raystate.Busy)
	add("unread", "priced", raystate.Busy)
	add("idle", "priced", raystate.Idle)
	add("dead", "priced", raystate.Dead)

	running := func(run int, id string) fleet.JobRecord {
		return fleet.JobRecord{Number: run, Attempt: &fleet.JobAttempt{SubmissionID: id}}
	}
	shares, attempts := hourlyShares(view.Build(in), presentAttempts(
		map[string]fleet.JobRecord{"etl": running(1, waitingAttempt), "etl-daily": {Number: 8}},
		map[string]fleet.RunSeries{"etl-daily": {Earlier: []fleet.JobRecord{running(7, attempt)}}},
	))
	whole, unpricedHalf := fleet.Share{NodeHours: 1, Spend: 8}, fleet.Share{NodeHours: 0.5, UnpricedHours: 0.5}
	wantShares := fleet.Shares{
		api: {NodeHours: 0.5, Spend: 2.25}, byHand: unpricedHalf, {Kind: fleet.ConsumerJob, Name: "etl-daily"}: {NodeHours: 1.25, UnpricedHours: 0.5, Spend: 6},
		{Kind: fleet.ConsumerHead}: {NodeHours: 1.75, Spend: 1.75}, {Kind: fleet.ConsumerIdle}: whole, {Kind: fleet.ConsumerBooting}: whole, {Kind: fleet.ConsumerUnattributed}: whole,
	}
	wantAttempts := fleet.AttemptShares{
		attempt:        {Job: "etl-daily", Run: 7, Share: fleet.Share{NodeHours: 0.75, Spend: 6}},
		earlierAttempt: {Job: "etl-daily", Share: unpricedHalf}, waitingAttempt: {Job: "etl", Run: 1},
	}
	if diff := cmp.Diff(wantShares, shares) + cmp.Diff(wantAttempts, attempts); diff != "" {
		t.Fatal(diff)
	}
}
