package binpack

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// nodeClass identifies the machines that match the same selectors, ignoring their capacity. It depends only on attributes
// that some demand asks about. So 10,000 nodes with different hostnames have a few classes, unless demand names those hostnames.
type nodeClass int

type attributeKind byte

const (
	hasKey attributeKind = iota
	hasLabel
	hasNodeResource
	holdsPlacementGroup
)

// attribute is a fact about a machine that some demand asks about.
type attribute struct {
	kind        attributeKind
	name, value string
}

// classIndex finds the node classes that have an attribute. It returns bitsets, so a negated condition is a complement.
type classIndex struct {
	// attributes and keys are those that demand asks about, sorted so that the input's order does not matter.
	attributes       map[attribute]int
	keys             []string
	hasNodeResources bool

	byName      map[string]nodeClass
	names       []string
	classesWith [][]nodeClass
	scratch     []int
}

func newClassIndex(demands []scheduling.Demand, placementGroups []scheduling.PlacementGroup, dims dimensions) *classIndex {
	var asked []attribute
	for _, d := range demands {
		for _, constraint := range slices.Concat(d.Selectors...) {
			asked = append(asked, attribute{kind: hasKey, name: constraint.Key})
			for _, value := range constraint.Values {
				asked = append(asked, attribute{hasLabel, constraint.Key, value})
			}
		}
	}
	for name := range dims.nodeResources {
		asked = append(asked, attribute{kind: hasNodeResource, name: name})
	}
	for _, pg := range placementGroups {
		if pg.ID != "" && (pg.Strategy == scheduling.StrictPack || pg.Strategy == scheduling.StrictSpread) {
			asked = append(asked, attribute{kind: holdsPlacementGroup, name: pg.ID})
		}
	}
	slices.SortFunc(asked, func(a, b attribute) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), strings.Compare(a.name, b.name), strings.Compare(a.value, b.value))
	})
	asked = slices.Compact(asked)

	x := &classIndex{
		attributes: map[attribute]int{}, byName: map[string]nodeClass{}, classesWith: make([][]nodeClass, len(asked)), hasNodeResources: len(dims.nodeResources) > 0,
	}
	for i, attr := range asked {
		x.attributes[attr] = i
		if attr.kind == hasKey {
			x.keys = append(x.keys, attr.name)
		}
	}
	return x
}

// intern returns a machine's class. It must be called for every machine before any method that returns a bitset.
func (x *classIndex) intern(label func(key string) (string, bool), resources scheduling.Resources, placementGroups []string) nodeClass {
	found := x.scratch[:0]
	note := func(attr attribute) {
		if number, asked := x.attributes[attr]; asked {
			found = append(found, number)
		}
	}
	for _, key := range x.keys {
		value, known := label(key)
		if known || scheduling.IsMachineLabel(key) {
			note(attribute{kind: hasKey, name: key})
		}
		if known {
			note(attribute{hasLabel, key, value})
		}
	}
	if x.hasNodeResources {
		for name, amount := range resources {
			if amount > 0 {
				note(attribute{kind: hasNodeResource, name: name})
			}
		}
	}
	for _, id := range placementGroups {
		note(attribute{kind: holdsPlacementGroup, name: id})
	}
	slices.Sort(found)
	x.scratch = found

	name := make([]byte, 0, 64)
	for _, number := range found {
		name = binary.AppendUvarint(name, uint64(number))
	}
	class, known := x.byName[string(name)]
	if !known {
		class = nodeClass(len(x.names))
		x.names = append(x.names, string(name))
		x.byName[x.names[class]] = class
		for _, number := range found {
			x.classesWith[number] = append(x.classesWith[number], class)
		}
	}
	return class
}

func (x *classIndex) count() int { return len(x.names) }

// compare orders classes by their attributes, so that the order in which they were interned does not matter.
func (x *classIndex) compare(a, b nodeClass) int { return strings.Compare(x.names[a], x.names[b]) }

// with returns the classes that have any of the attributes.
func (x *classIndex) with(attributes ...attribute) bitset {
	set := newBitset(len(x.names))
	for _, attr := range attributes {
		if number, asked := x.attributes[attr]; asked {
			for _, class := range x.classesWith[number] {
				set.add(int(class))
			}
		}
	}
	return set
}

// without returns the classes that have none of the attributes.
func (x *classIndex) without(attributes ...attribute) bitset {
	set := x.with(attributes...)
	set.complement(len(x.names))
	return set
}

func (x *classIndex) matching(selector scheduling.Selector) bitset {
	set := x.without()
	for _, constraint := range selector {
		var attributes []attribute
		for _, value := range constraint.Values {
			attributes = append(attributes, attribute{hasLabel, constraint.Key, value})
		}
		if attributes == nil {
			attributes = []attribute{{kind: hasKey, name: constraint.Key}}
		}
		if constraint.Negated {
			set.intersect(x.without(attributes...))
		} else {
			set.intersect(x.with(attributes...))
		}
	}
	return set
}

// acceptedClasses returns, for each of a demand's selectors, the classes that it or an earlier selector accepts.
func (x *classIndex) acceptedClasses(d scheduling.Demand) []bitset {
	acceptedClasses := make([]bitset, max(1, len(d.Selectors)))
	acceptedClasses[0] = x.without()
	for i, selector := range d.Selectors {
		if acceptedClasses[i] = x.matching(selector); i > 0 {
			acceptedClasses[i].union(acceptedClasses[i-1])
		}
	}
	for name, amount := range d.Resources {
		if isNodeResource(name) && amount > 0 {
			restrict(acceptedClasses, x.with(attribute{kind: hasNodeResource, name: name}))
		}
	}
	return acceptedClasses
}

func restrict(acceptedClasses []bitset, allowed bitset) {
	for _, accepted := range acceptedClasses {
		accepted.intersect(allowed)
	}
}
