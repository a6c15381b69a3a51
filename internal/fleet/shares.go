package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// ConsumerKind is what a part of the spend went to. Its values are in JSON, and are labels of the metrics.
type ConsumerKind string

// The kinds that have names.
const (
	// ConsumerJob is a rayfleet_job.
	ConsumerJob ConsumerKind = "job"
	// ConsumerService is a Serve application, whoever deployed it.
	ConsumerService ConsumerKind = "service"
	// ConsumerSubmission is any other job of Ray's Jobs API, named by its submission ID.
	ConsumerSubmission ConsumerKind = "submission"
	// ConsumerDriver is a program that called ray.init() and was not submitted, named by Ray's job ID.
	ConsumerDriver ConsumerKind = "driver"
)

// The kinds that make up the rest of the spend.
const (
	// ConsumerHead is the heads, less what work has reserved on the active one.
	ConsumerHead ConsumerKind = "head"
	ConsumerIdle ConsumerKind = "idle"
	// ConsumerBooting is the workers that have not joined Ray yet, or have left it.
	ConsumerBooting ConsumerKind = "booting"
	// ConsumerUnattributed is the work on busy workers whose job Ray did not tell.
	ConsumerUnattributed ConsumerKind = "unattributed"
	// ConsumerEarlier is the busy and booting workers of an autoscaler that recorded no shares, as version 0.1.0 did not.
	ConsumerEarlier ConsumerKind = "earlier"
)

// OtherConsumers names the consumers of one kind for which there was no room.
const OtherConsumers = OtherGroups

// consumerLimits bound a load and a period. Nothing limits how many submissions and drivers a cluster has over time, so they get less room.
var consumerLimits = map[ConsumerKind]int{ConsumerJob: 200, ConsumerService: 100, ConsumerSubmission: 50, ConsumerDriver: 20}

// Consumer is a job, a service, or another use of the cluster's VMs.
type Consumer struct {
	Kind ConsumerKind
	Name string
}

// MarshalText writes KIND or KIND/NAME, so that a consumer can be a key in JSON.
func (c Consumer) MarshalText() ([]byte, error) {
	if c.Name == "" {
		return []byte(c.Kind), nil
	}
	return []byte(string(c.Kind) + "/" + c.Name), nil
}

// UnmarshalText keeps a kind that this version does not know.
func (c *Consumer) UnmarshalText(text []byte) error {
	kind, name, _ := strings.Cut(string(text), "/")
	*c = Consumer{Kind: ConsumerKind(kind), Name: name}
	return nil
}

// Compare orders consumers by kind, and then by name.
func (c Consumer) Compare(other Consumer) int {
	return cmp.Or(cmp.Compare(c.Kind, other.Kind), cmp.Compare(c.Name, other.Name))
}

// Share is a part of some VMs' hours and of their estimated spend. Spend leaves out UnpricedHours, which are among the NodeHours.
type Share struct {
	NodeHours     float64 `json:"node_hours"`
	UnpricedHours float64 `json:"unpriced_hours,omitzero"`
	Spend         float64 `json:"spend,omitzero"`
}

// NodeHour returns one hour of a whole VM, whose price is nil if it is unknown.
func NodeHour(price *float64) Share {
	if price == nil {
		return Share{NodeHours: 1, UnpricedHours: 1}
	}
	return Share{NodeHours: 1, Spend: *price}
}

// Plus returns the sum of two shares.
func (s Share) Plus(other Share) Share {
	return Share{NodeHours: s.NodeHours + other.NodeHours, UnpricedHours: s.UnpricedHours + other.UnpricedHours, Spend: s.Spend + other.Spend}
}

// Times scales a share.
func (s Share) Times(factor float64) Share {
	return Share{NodeHours: s.NodeHours * factor, UnpricedHours: s.UnpricedHours * factor, Spend: s.Spend * factor}
}

// Describe prints the spend in a format, and never shows unpriced hours as free.
func (s Share) Describe(format func(float64) string) string {
	switch {
	case s.UnpricedHours == 0:
		return format(s.Spend)
	case s.Spend == 0:
		return "unknown"
	default:
		return "at least " + format(s.Spend)
	}
}

// Shares divide all of the hours and the spend of some VMs among their consumers.
type Shares map[Consumer]Share

// Add adds to a consumer's share. It makes no entry for nothing.
func (s Shares) Add(consumer Consumer, share Share) {
	if share != (Share{}) {
		s[consumer] = s[consumer].Plus(share)
	}
}

// AddAll adds a multiple of other shares.
func (s Shares) AddAll(other Shares, factor float64) {
	for consumer, share := range other {
		s.Add(consumer, share.Times(factor))
	}
}

// Largest returns the consumers by spend and then by hours, highest first.
func (s Shares) Largest() []Consumer {
	return slices.SortedFunc(maps.Keys(s), func(a, b Consumer) int {
		return cmp.Or(cmp.Compare(s[b].Spend, s[a].Spend), cmp.Compare(s[b].NodeHours, s[a].NodeHours), a.Compare(b))
	})
}

// Total sums the shares.
func (s Shares) Total() (total Share) {
	for _, consumer := range s.Largest() {
		total = total.Plus(s[consumer])
	}
	return total
}

// Limit moves the smallest shares of a kind that has too many to OtherConsumers, which changes no total.
func (s Shares) Limit() {
	counts := map[ConsumerKind]int{}
	for _, consumer := range s.Largest() {
		limit, limited := consumerLimits[consumer.Kind]
		if !limited || consumer.Name == OtherConsumers {
			continue
		}
		if counts[consumer.Kind]++; counts[consumer.Kind] > limit {
			s.Add(Consumer{Kind: consumer.Kind, Name: OtherConsumers}, s[consumer])
			delete(s, consumer)
		}
	}
}

// addUnrecorded divides a group's tally as far as that is possible without recorded shares.
// A tally does not say which of its unpriced hours were idle, so they are taken to be as idle as the rest.
func (s Shares) addUnrecorded(group string, tally Tally) {
	whole := Share{NodeHours: tally.NodeHours, UnpricedHours: tally.UnpricedHours, Spend: tally.Spend}
	if group == HeadGroup {
		s.Add(Consumer{Kind: ConsumerHead}, whole)
		return
	}
	idle := Share{NodeHours: tally.IdleHours, UnpricedHours: tally.UnpricedHours * (tally.IdleHours / cmp.Or(tally.NodeHours, 1)), Spend: tally.IdleSpend}
	s.Add(Consumer{Kind: ConsumerIdle}, idle)
	s.Add(Consumer{Kind: ConsumerEarlier}, whole.Plus(idle.Times(-1)))
}

// HourlyShares returns the shares of one hour at this load, also if it was recorded without any.
func (l Load) HourlyShares() Shares {
	if len(l.Shares) > 0 {
		return l.Shares
	}
	shares := Shares{}
	for _, group := range l.Groups {
		shares.addUnrecorded(group.Name, group.Over(1))
	}
	return shares
}

// AllShares returns the period's shares, also if it was recorded without any.
func (p Period) AllShares() Shares {
	if len(p.Shares) > 0 {
		return p.Shares
	}
	shares := Shares{}
	for _, name := range slices.Sorted(maps.Keys(p.Groups)) {
		shares.addUnrecorded(name, p.Groups[name])
	}
	return shares
}

// Shares sums each consumer's share over all of the history.
func (h History) Shares() Shares {
	shares := Shares{}
	for _, period := range h.Periods {
		shares.AddAll(period.AllShares(), 1)
	}
	return shares
}
