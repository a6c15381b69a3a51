package scheduling_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func TestConstraints(t *testing.T) {
	nodes := map[string]scheduling.Labels{"a": {"zone": "a"}, "c": {"zone": "c"}, "empty": {"zone": ""}, "none": {}}
	for _, test := range []struct{ expression, canonical, matches string }{
		{"a", "a", "a"},
		{"!a", "!a", "c empty none"},
		{" in(b, a,b) ", "in(a,b)", "a"},
		{"in(a)", "a", "a"},
		{"!in(a,c)", "!in(a,c)", "empty none"},
		{"exists()", "exists()", "a c empty"},
		{"!exists()", "!exists()", "none"},
		{"", "", "empty"},
	} {
		constraint, err := scheduling.ParseConstraint("zone", test.expression)
		if err != nil || constraint.Expression() != test.canonical {
			t.Errorf("%q reads as %q, %v; want %q", test.expression, constraint.Expression(), err, test.canonical)
		}
		for name, labels := range nodes {
			if want := slices.Contains(strings.Fields(test.matches), name); constraint.Matches(labels) != want {
				t.Errorf("%q on %v: want %t", test.expression, labels, want)
			}
		}
	}
}

func TestMalformedConstraintsAreRefused(t *testing.T) {
	for _, expression := range []string{"in()", "in(a,)", "in(a", "a,b", "!!a", "exists(a)", "IN(a)", "a b", strings.Repeat("a", 64)} {
		if constraint, err := scheduling.ParseConstraint("zone", expression); err == nil {
			t.Errorf("%q reads as %v", expression, constraint)
		}
	}
	if _, err := (scheduling.SelectorText{"no key": "a"}).Parse(); err == nil {
		t.Error("a key with a space is accepted")
	}
}

func TestShapeListsPreferenceBeforeRequirement(t *testing.T) {
	notA, inB := scheduling.NewConstraint("zone", true, "a"), scheduling.NewConstraint("zone", false, "b")
	for want, selectors := range map[string][]scheduling.Selector{
		"CPU=0.5":                                 scheduling.Preferring(nil, nil),
		"CPU=0.5 on zone=!a":                      scheduling.Preferring(scheduling.Selector{notA}, nil),
		"CPU=0.5 on zone=b, else any node":        scheduling.Preferring(nil, scheduling.Selector{inB}),
		"CPU=0.5 on zone=!a zone=b, else zone=!a": scheduling.Preferring(scheduling.Selector{notA}, scheduling.Selector{inB, notA}),
	} {
		demand := scheduling.Demand{Resources: scheduling.Resources{scheduling.CPU: scheduling.One / 2, scheduling.GPU: 0}, Selectors: selectors}
		if got := demand.Shape(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
