package fleet

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestAHistoryStaysBoundedAndKeepsItsTotals(t *testing.T) {
	for name, groupsAt := range map[string]func(step int) (first, count int){
		"one group":               func(int) (int, int) { return 0, 1 },
		"many groups":             func(int) (int, int) { return 0, 60 },
		"groups that come and go": func(step int) (int, int) { return step * 8, 8 },
	} {
		t.Run(name, func(t *testing.T) {
			var history History
			var spend, waited float64
			now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
			for step := range 1500 {
				load := Load{Pending: step % 5}
				first, count := groupsAt(step)
				for i := range count {
					load.Groups = append(load.Groups, GroupLoad{Name: fmt.Sprint("g", first+i), Rate: Rate{Nodes: 1, HourlyCost: float64(step % 7)}})
				}
				history.Begin(now)
				now = now.Add(time.Hour)
				history.Extend(now, load)
				spend, waited = spend+float64(count*(step%7)), waited+float64(load.Pending)
			}
			for _, period := range history.Periods {
				waited -= period.PendingHours
			}
			if got := history.Total().Spend; math.Abs(got-spend) > CostTolerance || waited != 0 {
				t.Errorf("the spend is %g, not %g, and the wait is off by %g", got, spend, waited)
			}
			if len(history.Periods) > maxPeriods || history.tallies() > maxTallies+maxGroups || history.Check() != nil {
				t.Errorf("%d periods of %d tallies: %v", len(history.Periods), history.tallies(), history.Check())
			}
			oldest, newest := history.Periods[0], history.Periods[len(history.Periods)-2]
			if oldest.End.Sub(oldest.Start) <= newest.End.Sub(newest.Start) {
				t.Errorf("the oldest period lasts %s, and a recent one %s", oldest.End.Sub(oldest.Start), newest.End.Sub(newest.Start))
			}
		})
	}
}

func TestAnEventLogKeepsTheLatest(t *testing.T) {
	var log EventLog
	for range MaxEvents + 5 {
		log.Add(Event{Reason: "a" + strings.Repeat("é", maxReasonBytes)})
	}
	first := log.Events[0]
	if len(log.Events) != MaxEvents || first.Number != 6 || len(first.Reason) > maxReasonBytes+len("…") || !utf8.ValidString(first.Reason) {
		t.Fatalf("%d events, from %+v", len(log.Events), first)
	}
}
