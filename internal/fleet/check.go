package fleet

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// MaxCount is far above any real cluster, and keeps sums of counts from overflowing.
const MaxCount = 1_000_000

var digestPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

func checkRange[N int | float64](name string, value, least, most N) error {
	if value < least || value > most {
		return fmt.Errorf("%s is %v, and must be from %v to %v", name, value, least, most)
	}
	return nil
}

func checkCount(name string, count int) error { return checkRange(name, count, 0, MaxCount) }

func orZero[T any](optional *T) (value T) {
	if optional != nil {
		value = *optional
	}
	return value
}

func checkEach[K ~string, V any](entries map[K]V, check func(K, V) error) error {
	var problems []error
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		problems = append(problems, check(key, entries[key]))
	}
	return errors.Join(problems...)
}

// check lets a duration be unset. One that does not parse would read as zero, and cut work short.
func (d Duration) check() error {
	if d == "" {
		return nil
	}
	return CheckDuration(string(d))
}

func (s Suspension) check() error { return orZero(s.Options).GracePeriod.check() }

// check lets a digest be unset. Any other becomes part of a key in the store and of a VM's user data.
func (d Digest) check() error {
	if d != "" && !digestPattern.MatchString(string(d)) {
		return fmt.Errorf("%q is not a digest", d)
	}
	return nil
}

func (a Amounts) check() error {
	return checkEach(a, func(name string, amount float64) error { return checkRange(name, amount, 0, scheduling.MaxAmount) })
}

func checkResources(r scheduling.Resources) error {
	return checkEach(r, func(name string, amount scheduling.Quantity) error {
		return checkRange(name, amount.Float(), 0, scheduling.MaxAmount)
	})
}

func checkLabels(l scheduling.Labels) error {
	return checkEach(l, func(key, value string) error {
		return errors.Join(scheduling.CheckLabelKey(key), scheduling.CheckLabelValue(value))
	})
}

func (s Settings) check() error {
	if !slices.Contains([]Market{"", OnDemand, Spot, SpotFirst}, s.Market) {
		return fmt.Errorf("%q is not a market", s.Market)
	}
	return nil
}

func (m Machine) check() error {
	return errors.Join(m.Resources.check(), checkLabels(m.Labels), m.Settings.check())
}

func (o InstanceTypeInfo) check() error {
	prices := checkEach(o.Prices, func(market Market, price float64) error {
		return checkRange("the price on "+string(market), price, 0, scheduling.MaxAmount)
	})
	return errors.Join(checkResources(o.Defaults.Resources), checkLabels(o.Defaults.Labels), checkResources(o.Measured), prices)
}
