package standby

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	firstBackoff   = 2 * time.Second
	longestBackoff = 5 * time.Minute
	// maxDeparting bounds the cost while terminations fail. It is above one, because a former head can stay listed throughout its zone's outage.
	maxDeparting = 3
)

func (s *step) failedRounds() int {
	if last := s.out.Heads.Backoff; last != nil {
		return last.Rounds
	}
	return 0
}

func (s *step) backOff(failure fleet.Backoff) {
	s.out.Heads.Backoff = new(failure.Escalated(s.c.Now, s.failedRounds(), firstBackoff, longestBackoff))
	s.out.Heads.Generation = s.c.Spec.Generation
}

// launch adds a standby if there should be one and there is none.
func (s *step) launch() {
	heads, lease := &s.out.Heads, s.Ledger.Lease
	backedOff := heads.Backoff != nil && s.c.Now.Before(heads.Backoff.RetryAt)
	if s.unwanted != "" || heads.Standby != nil || s.c.HeadMustStop() || !s.recordIsOwn() || backedOff {
		return
	}
	if s.c.Spec.Generation < s.Record.Generation {
		// A standby from the earlier spec could have another Ray, Python or port than this head.
		s.obstruct("the apply that launched this head has not stored its edit; if it was interrupted, apply again")
		return
	}
	if len(heads.Removals) >= maxDeparting {
		s.obstruct("the cloud has not yet terminated " + strconv.Itoa(len(heads.Removals)) + " earlier heads")
		return
	}
	placements, err := s.placements()
	if err != nil {
		s.obstruct(err.Error())
		return
	}
	launch := fleet.Launch{
		Token: fleet.DeriveID(lease.Holder, strconv.FormatInt(s.Ledger.Revision, 10), fleet.HeadGroup),
		Group: fleet.HeadGroup, Count: 1, At: s.c.Now, Order: s.wanted,
	}
	// After a failure of any kind, the next placement is tried.
	launch.Placement = placements[s.failedRounds()%len(placements)]
	s.out.Launches.Open = append(slices.Clip(s.out.Launches.Open), launch)
	heads.Standby = &fleet.StandbyLaunch{Token: launch.Token, Hash: launch.Template.Hash(), Agent: launch.Agent}
	s.out.Events = append(s.out.Events, fleet.Event{
		Kind: fleet.EventLaunching, Count: 1, Group: fleet.HeadGroup, Reason: "a standby head, in " + launch.Placement.Zone.Name,
	})
}

// placements puts the active head's zone last. The zone of a former head that is still listed comes before only that, because it may have an outage.
func (s *step) placements() ([]fleet.Placement, error) {
	placements, err := s.wanted.Template.Placements(s.c.Spec.Zones, s.c.Spec.HeadInstanceTypeInfo)
	rank := map[string]int{}
	for _, vm := range s.c.OtherHeads {
		if s.out.Heads.Removals[vm.ID].Kind == FormerHead {
			rank[vm.Zone] = 1
		}
	}
	rank[s.Record.Launch.Placement.Zone.Name] = 2
	slices.SortStableFunc(placements, func(a, b fleet.Placement) int { return cmp.Compare(rank[a.Zone.Name], rank[b.Zone.Name]) })
	return placements, err
}
