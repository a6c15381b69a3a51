package scheduling_test

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// selectorGrammar is the manual's syntax, written independently of the parser. Its parts are "!", exists(), a list and a value.
var selectorGrammar = func() *regexp.Regexp {
	const space, word = `[\s\v\x{85}\p{Z}]*`, `[a-zA-Z0-9](?:[\w.-]{0,61}[a-zA-Z0-9])?`
	const spaced = space + word + space
	return regexp.MustCompile(`^` + space + `(!?)(?:(exists\(\))|in\((` + spaced + `(?:,` + spaced + `)*)\)|` + space + `(` + word + `)?)` + space + `$`)
}()

// FuzzSelector checks that the parser accepts exactly the grammar, that a constraint matches the right labels,
// and that its canonical form parses to the same constraint.
func FuzzSelector(f *testing.F) {
	for _, expression := range []string{
		"", "!", "a", "! a", " in(b, a,b) ", "!in(a,c)", "exists()", "!exists()", "in(exists)", "in()", "in(a,)", "in(a", "!!a", "in(in(a))",
		"é", "a\n", "\u00a0a", `"a"`, "$(a)", strings.Repeat("a", 63), strings.Repeat("a", 64),
	} {
		f.Add("example.com/zone", expression, "a")
		f.Add("zone", expression, "")
	}
	f.Add("a=b", "c", "c")
	f.Fuzz(func(t *testing.T, key, expression, value string) {
		constraint, err := scheduling.ParseConstraint(key, expression)
		if scheduling.CheckLabelKey(key) != nil {
			if err == nil {
				t.Fatalf("the key %q is accepted", key)
			}
			return
		}
		if strings.ContainsAny(key, "=, ") {
			t.Fatalf("the key %q is accepted, and would split Ray's list of labels", key)
		}
		parts := selectorGrammar.FindStringSubmatch(expression)
		if (parts == nil) != (err != nil) || err != nil && !strings.Contains(err.Error(), strconv.Quote(expression)) {
			t.Fatalf("the grammar reads %q as %q, and the parser gives %v", expression, parts, err)
		}
		if err != nil {
			return
		}

		negated, values := parts[1] != "", strings.Fields(strings.ReplaceAll(parts[3], ",", " "))
		if parts[3] == "" {
			values = []string{parts[4]}
		}
		for _, label := range append([]string{value}, values...) {
			named := parts[2] != "" || slices.Contains(values, label)
			if constraint.Matches(scheduling.Labels{key: label}) == (named == negated) || constraint.Matches(nil) != negated {
				t.Fatalf("%q reads as %v, which is wrong on the label %q or on none", expression, constraint, label)
			}
		}
		again, err := scheduling.ParseConstraint(key, constraint.Expression())
		if err != nil || again.Negated != negated || !slices.Equal(again.Values, constraint.Values) {
			t.Fatalf("%v reads back as %v: %v", constraint, again, err)
		}
	})
}
