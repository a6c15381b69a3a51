package status

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/report"
)

var attemptIDs = []string{"rayfleet-etl-0123456789abcdef-1", "rayfleet-etl-fedcba9876543210-1"}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// randomReservations may add up to more than a node, because each is the largest part of a different resource.
func randomReservations(r *rand.Rand) (reservations []raystate.Reservation) {
	for range r.IntN(4) {
		consumer := pick(r,
			fleet.Consumer{Kind: fleet.ConsumerSubmission, Name: pick(r, attemptIDs...)},
			fleet.Consumer{Kind: fleet.ConsumerSubmission, Name: fmt.Sprintf("raysubmit_%016x", r.Uint64())},
			fleet.Consumer{Kind: fleet.ConsumerDriver, Name: fmt.Sprintf("%08x", r.Uint32())},
			fleet.Consumer{Kind: fleet.ConsumerService, Name: pick(r, "api", "llm")},
			fleet.Consumer{Kind: fleet.ConsumerUnattributed},
		)
		reservations = append(reservations, raystate.Reservation{Consumer: consumer, Fraction: pick(r, 0, 1, r.Float64())})
	}
	return reservations
}

// randomCluster has workers in every state, of which some have no price.
func randomCluster(r *rand.Rand, workers int) *view.Cluster {
	headPrices := pick(r, nil, map[fleet.Market]float64{fleet.OnDemand: 0.3})
	in := view.Input{
		HeadVM: "head",
		Specs:  fleet.Specs{Cluster: &fleet.ClusterSpec{HeadInstanceTypeInfo: fleet.InstanceTypeInfo{Prices: headPrices}}},
		Ledger: fleet.Ledger{Prices: map[string]float64{"small " + string(fleet.OnDemand): r.Float64(), "large " + string(fleet.OnDemand): 30 * r.Float64()}},
		VMs:    []cloud.VM{{ID: "standby", Tags: cloud.Tags{Group: fleet.HeadGroup}, Market: fleet.OnDemand, Stopped: r.IntN(2) == 0}},
		Ray:    raystate.Cluster{Nodes: []raystate.Node{{VM: "head", Status: pick(r, raystate.Busy, raystate.Idle)}}},
		Work:   raystate.Work{Reservations: map[string][]raystate.Reservation{"head": randomReservations(r)}},
	}
	for i := range workers {
		id, tags := fmt.Sprint("vm-", i), cloud.Tags{Group: pick(r, "a", "b"), LaunchHash: pick(r, "small", "large", "unpriced")}
		in.VMs = append(in.VMs, cloud.VM{ID: id, Tags: tags, Market: fleet.OnDemand, Stopped: r.IntN(10) == 0})
		in.Work.Reservations[id] = randomReservations(r)
		if joined := r.IntN(10) > 0; joined {
			status := pick(r, raystate.Busy, raystate.Busy, raystate.Busy, raystate.Idle, raystate.Draining, raystate.Dead)
			in.Ray.Nodes = append(in.Ray.Nodes, raystate.Node{VM: id, Status: status})
		}
	}
	return view.Build(in)
}

// randomHistory has more periods and more submissions than a history keeps apart.
func randomHistory(r *rand.Rand, start time.Time) (history fleet.History, end time.Time) {
	end = start
	present := fleet.AttemptShares{attemptIDs[0]: {Job: "etl", Run: 1}, attemptIDs[1]: {Job: "etl", Run: 2}}
	for step := range 1 + r.IntN(400) {
		if step == 0 || r.IntN(4) > 0 {
			history.Begin(end)
		}
		end = end.Add(time.Duration(r.Int64N(int64(time.Hour))))
		history.Extend(end, *load(randomCluster(r, pick(r, 0, 3, 10, 10, 250)), disrupt.Survey{}, present))
	}
	return history, end
}

func TestTheReportsSharesAddUpToItsTotal(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for seed := range uint64(12) {
		r := rand.New(rand.NewPCG(seed, 0))
		recorded, end := randomHistory(r, start)
		var history fleet.History
		stored, err := json.Marshal(recorded)
		if err != nil || json.Unmarshal(stored, &history) != nil || len(stored) > 1<<20 {
			t.Fatalf("seed %d: the history has %d bytes (%v)", seed, len(stored), err)
		}
		requireEqual := func(what string, got, want float64) {
			if !(math.Abs(got-want) <= 1e-9*max(want, 1)) {
				t.Errorf("seed %d: %s is %g, want %g", seed, what, got, want)
			}
		}
		for _, since := range []time.Time{{}, start.Add(time.Duration(r.Int64N(int64(end.Sub(start)))))} {
			summary := report.Summarize("demo", history, since, end)
			var sum, idle fleet.Share
			for _, share := range summary.Shares {
				part := fleet.Share{NodeHours: share.NodeHours, UnpricedHours: share.UnpricedHours, Spend: share.Spend}
				if sum = sum.Plus(part); share.Kind == fleet.ConsumerIdle {
					idle = part
				}
			}
			requireEqual("the sum of the spend", sum.Spend, summary.Total.Spend)
			requireEqual("the sum of the hours", sum.NodeHours, summary.Total.NodeHours)
			requireEqual("the sum of the unpriced hours", sum.UnpricedHours, summary.Total.UnpricedHours)
			requireEqual("the idle spend", idle.Spend, summary.Total.IdleSpend)
		}
		var attempts float64
		for _, attempt := range history.Attempts {
			attempts += attempt.Spend
		}
		requireEqual("the sum of the job's attempts", attempts, history.Shares()[fleet.Consumer{Kind: fleet.ConsumerJob, Name: "etl"}].Spend)
	}
}

// BenchmarkShares is what the shares add to a tick of 1,000 nodes, on which hundreds of submissions and drivers have work.
func BenchmarkShares(b *testing.B) {
	c, now := randomCluster(rand.New(rand.NewPCG(1, 0)), 1000), time.Now()
	var history fleet.History
	history.Begin(now)
	for b.Loop() {
		now = now.Add(time.Second)
		history.Extend(now, *load(c, disrupt.Survey{}, nil))
	}
}
