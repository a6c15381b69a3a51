package scheduling

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Constraint is a condition on one label.
type Constraint struct {
	Key string `json:"key"`
	// Values are the sorted values that match. With none, any value does: exists().
	Values []string `json:"values,omitempty"`
	// Negated inverts the condition, so that a node without the key satisfies it.
	Negated bool `json:"negated,omitzero"`
}

// NewConstraint returns a constraint with its values in canonical order.
func NewConstraint(key string, negated bool, values ...string) Constraint {
	return Constraint{Key: key, Negated: negated, Values: slices.Compact(slices.Sorted(slices.Values(values)))}
}

// ParseConstraint reads v, !v, in(a,b), !in(a,b), exists() or !exists().
func ParseConstraint(key, expression string) (Constraint, error) {
	if err := CheckLabelKey(key); err != nil {
		return Constraint{}, err
	}
	body, negated := strings.CutPrefix(strings.TrimSpace(expression), "!")
	if body == "exists()" {
		return NewConstraint(key, negated), nil
	}
	values := []string{body}
	list, isList := strings.CutPrefix(body, "in(")
	if list, closed := strings.CutSuffix(list, ")"); isList && closed {
		values = strings.Split(list, ",")
	}
	for i := range values {
		values[i] = strings.TrimSpace(values[i])
		if CheckLabelValue(values[i]) != nil || isList && values[i] == "" {
			return Constraint{}, fmt.Errorf("%q is not a selector: write v, !v, in(a,b), !in(a,b), exists() or !exists(), "+
				"where each value %s", expression, labelWordRule)
		}
	}
	return NewConstraint(key, negated, values...), nil
}

// Matches reports whether a node with these labels satisfies the constraint.
func (c Constraint) Matches(labels Labels) bool {
	value, found := labels[c.Key]
	if found && len(c.Values) > 0 {
		_, found = slices.BinarySearch(c.Values, value)
	}
	return found != c.Negated
}

// Expression returns the form that ParseConstraint reads.
func (c Constraint) Expression() string {
	body := "exists()"
	if len(c.Values) == 1 {
		body = c.Values[0]
	} else if len(c.Values) > 1 {
		body = "in(" + strings.Join(c.Values, ",") + ")"
	}
	if c.Negated {
		return "!" + body
	}
	return body
}

// String returns key=expression.
func (c Constraint) String() string { return c.Key + "=" + c.Expression() }

// Selector holds constraints that must all be satisfied. An empty one matches every node.
type Selector []Constraint

// NewSelector returns a selector with its constraints in canonical order.
func NewSelector(constraints ...Constraint) Selector {
	sorted := slices.SortedFunc(slices.Values(constraints), func(a, b Constraint) int {
		return cmp.Or(strings.Compare(a.Key, b.Key), strings.Compare(a.Expression(), b.Expression()))
	})
	return slices.CompactFunc(sorted, func(a, b Constraint) bool { return a.String() == b.String() })
}

// SelectorText is a selector as users write it: an expression for each label key.
type SelectorText map[string]string

// Parse reads every expression.
func (t SelectorText) Parse() (Selector, error) {
	var selector Selector
	for _, key := range slices.Sorted(maps.Keys(t)) {
		constraint, err := ParseConstraint(key, t[key])
		if err != nil {
			return nil, err
		}
		selector = append(selector, constraint)
	}
	return selector, nil
}

// Matches reports whether a node with these labels satisfies every constraint.
func (s Selector) Matches(labels Labels) bool {
	for _, constraint := range s {
		if !constraint.Matches(labels) {
			return false
		}
	}
	return true
}

// String lists the constraints, as in "gpu=exists() zone=in(a,b)".
func (s Selector) String() string {
	parts := make([]string, len(s))
	for i, constraint := range s {
		parts[i] = constraint.String()
	}
	return strings.Join(parts, " ")
}

// Preferring returns the selectors to try in order: required and preferred together, and then required alone.
func Preferring(required, preferred Selector) []Selector {
	switch {
	case len(preferred) > 0:
		return []Selector{NewSelector(slices.Concat(required, preferred)...), required}
	case len(required) > 0:
		return []Selector{required}
	default:
		return nil
	}
}
