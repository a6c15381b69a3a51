package binpack

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// A look is all that the demand at hand can tell about a machine, other than
// its room. Ten thousand nodes with their own hostnames have a few looks,
// unless demand names those hostnames.
type look int

type traitKind byte

const (
	hasKey traitKind = iota
	hasLabel
	hasPin
	holdsGang
)

// trait is one fact about a machine that some demand asks about.
type trait struct {
	kind        traitKind
	name, value string
}

// lookIndex finds the looks that have a trait, as a bitset: negating a condition is a complement, not a scan.
type lookIndex struct {
	// traits and keys are those asked about, in an order that does not depend on the input's.
	traits  map[trait]int
	keys    []string
	hasPins bool

	looks   map[string]look
	names   []string
	holders [][]look
	scratch []int
}

func newLookIndex(demands []scheduling.Demand, gangs []scheduling.PlacementGroup, a axes) *lookIndex {
	var asked []trait
	for _, d := range demands {
		for _, constraint := range slices.Concat(d.Selectors...) {
			asked = append(asked, trait{kind: hasKey, name: constraint.Key})
			for _, value := range constraint.Values {
				asked = append(asked, trait{hasLabel, constraint.Key, value})
			}
		}
	}
	for pin := range a.pins {
		asked = append(asked, trait{kind: hasPin, name: pin})
	}
	for _, gang := range gangs {
		if gang.ID != "" && (gang.Strategy == scheduling.StrictPack || gang.Strategy == scheduling.StrictSpread) {
			asked = append(asked, trait{kind: holdsGang, name: gang.ID})
		}
	}
	slices.SortFunc(asked, func(a, b trait) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), strings.Compare(a.name, b.name), strings.Compare(a.value, b.value))
	})
	asked = slices.Compact(asked)

	x := &lookIndex{
		traits: map[trait]int{}, looks: map[string]look{}, holders: make([][]look, len(asked)), hasPins: len(a.pins) > 0,
	}
	for i, t := range asked {
		x.traits[t] = i
		if t.kind == hasKey {
			x.keys = append(x.keys, t.name)
		}
	}
	return x
}

// intern returns the look of a machine. Every machine must be interned before the first set is asked for.
func (x *lookIndex) intern(labels scheduling.Labels, resources scheduling.Resources, gangs []string) look {
	found := x.scratch[:0]
	note := func(t trait) {
		if number, asked := x.traits[t]; asked {
			found = append(found, number)
		}
	}
	for _, key := range x.keys {
		value, known := labels[key]
		if known || scheduling.IsMachineLabel(key) {
			note(trait{kind: hasKey, name: key})
		}
		if known {
			note(trait{hasLabel, key, value})
		}
	}
	if x.hasPins {
		for name, amount := range resources {
			if amount > 0 {
				note(trait{kind: hasPin, name: name})
			}
		}
	}
	for _, id := range gangs {
		note(trait{kind: holdsGang, name: id})
	}
	slices.Sort(found)
	x.scratch = found

	name := make([]byte, 0, 64)
	for _, number := range found {
		name = binary.AppendUvarint(name, uint64(number))
	}
	l, known := x.looks[string(name)]
	if !known {
		l = look(len(x.names))
		x.names = append(x.names, string(name))
		x.looks[x.names[l]] = l
		for _, number := range found {
			x.holders[number] = append(x.holders[number], l)
		}
	}
	return l
}

func (x *lookIndex) count() int { return len(x.names) }

// compare orders looks by content, whichever was met first.
func (x *lookIndex) compare(a, b look) int { return strings.Compare(x.names[a], x.names[b]) }

// with returns the looks that have any of the traits.
func (x *lookIndex) with(traits ...trait) bitset {
	set := newBitset(len(x.names))
	for _, t := range traits {
		if number, asked := x.traits[t]; asked {
			for _, l := range x.holders[number] {
				set.add(int(l))
			}
		}
	}
	return set
}

// without returns the looks that have none of the traits.
func (x *lookIndex) without(traits ...trait) bitset {
	set := x.with(traits...)
	set.complement(len(x.names))
	return set
}

func (x *lookIndex) matching(selector scheduling.Selector) bitset {
	set := x.without()
	for _, constraint := range selector {
		var traits []trait
		for _, value := range constraint.Values {
			traits = append(traits, trait{hasLabel, constraint.Key, value})
		}
		if traits == nil {
			traits = []trait{{kind: hasKey, name: constraint.Key}}
		}
		if constraint.Negated {
			set.keepOnly(x.without(traits...))
		} else {
			set.keepOnly(x.with(traits...))
		}
	}
	return set
}

// choices returns, for each of a demand's selectors, the looks that it or an earlier one accepts.
func (x *lookIndex) choices(d scheduling.Demand) []bitset {
	choices := make([]bitset, max(1, len(d.Selectors)))
	choices[0] = x.without()
	for i, selector := range d.Selectors {
		if choices[i] = x.matching(selector); i > 0 {
			choices[i].include(choices[i-1])
		}
	}
	for name, amount := range d.Resources {
		if isPin(name) && amount > 0 {
			restrict(choices, x.with(trait{kind: hasPin, name: name}))
		}
	}
	return choices
}

func restrict(choices []bitset, allowed bitset) {
	for _, choice := range choices {
		choice.keepOnly(allowed)
	}
}
