package autoscale

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/decide"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/clock"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
)

// historyRig drives publishers by hand on virtual time. It is also their store, and their Ray.
type historyRig struct {
	*testing.T
	store.Store
	Ray
	// failures is how many of the next calls to the store fail.
	failures int
}

func withHistoryRig(t *testing.T, test func(*historyRig)) {
	synctest.Test(t, func(t *testing.T) { test(&historyRig{T: t, Store: dir.New(t.TempDir())}) })
}

func (a *historyRig) failing() bool {
	a.failures--
	return a.failures >= 0
}

func (a *historyRig) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	if a.failing() {
		return nil, store.Absent, errors.New("outage")
	}
	return a.Store.Get(ctx, key)
}

func (a *historyRig) Put(ctx context.Context, key string, data []byte, expected store.Version) (store.Version, error) {
	if a.failing() {
		return store.Absent, errors.New("outage")
	}
	return a.Store.Put(ctx, key, data, expected)
}

func (a *historyRig) Show(context.Context, raystate.Progress) error { return nil }

func (a *historyRig) Session(context.Context) (string, error) { return "", nil }

func (a *historyRig) ReportCapacity(context.Context, raystate.Capacity) error { return nil }

func (a *historyRig) docs() store.Cluster { return store.Cluster{Store: a, Name: "demo"} }

func (a *historyRig) must(err error) {
	a.Helper()
	if err != nil {
		a.Fatal(err)
	}
}

func (a *historyRig) takeOver(epoch int) *publisher {
	tags := cloud.Tags{Owner: cloud.Owner{Cluster: fleet.ClusterRef{Name: "demo", ID: "id"}}, Epoch: epoch}
	_, err := a.docs().Head().Write(a.Context(), fleet.HeadRecord{ClusterID: "id", Epoch: epoch}, store.Overwrite)
	a.must(err)
	config := Config{Head: cloud.Self{Boot: cloud.Boot{Tags: tags}}, Ray: a, Log: hclog.NewNullLogger(), Clock: clock.System{}}
	held, err := acquireLease(a.Context(), a.docs(), config)
	a.must(err)
	return &publisher{Config: config, docs: a.docs(), lease: held}
}

// tick publishes a load of some cost per hour, and an event for each word.
func (a *historyRig) tick(p *publisher, cost float64, whats ...string) error {
	for _, what := range whats {
		p.record([]fleet.Event{{Kind: fleet.EventKind(what)}})
	}
	load := &fleet.Load{Groups: []fleet.GroupLoad{{Name: "a", Rate: fleet.Rate{Nodes: 1, HourlyCost: cost}}}}
	return p.publish(a.Context(), decide.Decision{Report: fleet.Report{Load: load}})
}

func (a *historyRig) expect(spend float64, whats ...string) {
	a.Helper()
	log, eventsErr := a.docs().Events().Read(a.Context())
	history, historyErr := a.docs().History().Read(a.Context())
	a.must(errors.Join(eventsErr, historyErr))
	var got []string
	for _, event := range log.Events {
		got = append(got, event.What())
	}
	if total := history.Total().Spend; !slices.Equal(got, whats) || math.Abs(total-spend) > fleet.CostTolerance {
		a.Fatalf("stored %q and a spend of %g, want %q and %g", got, total, whats, spend)
	}
}

const startedEvent = "autoscaler started"

func TestEventsAndSpendOutliveAutoscalersAndHeads(t *testing.T) {
	withHistoryRig(t, func(a *historyRig) {
		first := a.takeOver(1)
		a.must(a.tick(first, 2, "one"))
		time.Sleep(time.Hour)
		a.must(a.tick(first, 3))
		a.expect(2, startedEvent, "one")

		// The VMs run on while the autoscaler is away, but not while the head is.
		time.Sleep(time.Hour)
		a.must(a.tick(a.takeOver(1), 3, "two"))
		a.expect(5, startedEvent, "one", startedEvent, "two")
		time.Sleep(time.Hour)
		a.must(a.tick(a.takeOver(2), 3))
		a.expect(5, startedEvent, "one", startedEvent, "two", startedEvent)
	})
}

func TestDamagedEventsAndHistoryAreTakenFromTheirBackups(t *testing.T) {
	withHistoryRig(t, func(a *historyRig) {
		first := a.takeOver(1)
		a.must(a.tick(first, 2, "one"))
		time.Sleep(time.Hour)
		a.must(a.tick(first, 2))
		for _, name := range []string{"events", "history"} {
			_, err := a.Put(a.Context(), "status/demo/"+name+".json", []byte("{"), store.Overwrite)
			a.must(err)
		}
		a.must(a.tick(a.takeOver(2), 2))
		a.expect(2, startedEvent, "one", startedEvent)
	})
}

func TestAnOutageLosesNoEvents(t *testing.T) {
	withHistoryRig(t, func(a *historyRig) {
		a.must(a.tick(a.takeOver(1), 0, "one"))
		second := a.takeOver(1)
		a.failures = 2
		a.must(a.tick(second, 0, "two"))
		a.expect(0, startedEvent, "one")
		time.Sleep(storeRetry)
		a.must(a.tick(second, 0))
		a.expect(0, startedEvent, "one", startedEvent, "two")
	})
}

func TestASupersededAutoscalerOverwritesNoEvents(t *testing.T) {
	withHistoryRig(t, func(a *historyRig) {
		older := a.takeOver(1)
		a.must(a.tick(a.takeOver(1), 0, "newer"))
		if err := a.tick(older, 0, "older"); !errors.Is(err, ErrSuperseded) {
			a.Fatalf("the older went on with %v", err)
		}
		a.expect(0, startedEvent, "newer")
	})
}

func TestAHeadStoresEverythingBeforeItSleeps(t *testing.T) {
	withHistoryRig(t, func(a *historyRig) {
		p := a.takeOver(1)
		a.must(a.tick(p, 3600))
		time.Sleep(5 * time.Second)
		p.lease.ledger.Stopping, a.failures = &fleet.Stopping{Epoch: 1, Final: true}, 2
		a.must(a.tick(p, 3600, "stopping"))
		a.expect((5*time.Second + lastTryPause).Seconds(), startedEvent, "stopping")
	})
}

func TestAHistoryFromAFastClockIsMovedBack(t *testing.T) {
	withHistoryRig(t, func(a *historyRig) {
		ahead := time.Now().Add(24 * time.Hour)
		_, err := a.docs().History().Main.Write(a.Context(), fleet.History{ClusterID: "id", Periods: []fleet.Period{
			{Start: ahead, End: ahead.Add(time.Hour), Groups: map[string]fleet.Tally{"a": {Spend: 4}}},
		}}, store.Absent)
		a.must(err)
		p := a.takeOver(1)
		a.must(a.tick(p, 1))
		time.Sleep(time.Hour)
		a.must(a.tick(p, 1))
		a.expect(5, startedEvent)
	})
}

func TestTheCostOfAnAttemptOutlivesAutoscalers(t *testing.T) {
	withHistoryRig(t, func(a *historyRig) {
		job, hour := fleet.Consumer{Kind: fleet.ConsumerJob, Name: "nightly"}, fleet.NodeHour(new(3600.0))
		run := func(p *publisher, attempt string) {
			ledger := p.lease.ledger
			ledger.RunSeries = map[string]fleet.RunSeries{job.Name: {LastRun: 1}}
			a.must(p.lease.record(a.Context(), ledger, false))
			load := &fleet.Load{
				Groups: []fleet.GroupLoad{{Name: "a", Rate: fleet.Rate{Nodes: 1, HourlyCost: hour.Spend}}},
				Shares: fleet.Shares{job: hour}, Attempts: fleet.AttemptShares{attempt: {Job: job.Name, Run: 1, Share: hour}},
			}
			a.must(p.publish(a.Context(), decide.Decision{Report: fleet.Report{Load: load}}))
			time.Sleep(shortestPeriod)
		}
		first := a.takeOver(1)
		run(first, "first")
		// Only the attempt changes, which must be stored as soon as any other change of the load.
		run(first, "second")
		run(a.takeOver(1), "second")
		a.must(a.tick(a.takeOver(1), 0))

		history, err := a.docs().History().Read(a.Context())
		a.must(err)
		got := []float64{history.Attempts["first"].Spend, history.Attempts["second"].Spend, history.Shares()[job].Spend}
		if !slices.EqualFunc(got, []float64{10, 20, 30}, func(x, y float64) bool { return math.Abs(x-y) < fleet.CostTolerance }) {
			a.Fatalf("the two attempts and the job have cost %v", got)
		}
	})
}
