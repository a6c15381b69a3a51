package scheduling

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Quantity is an amount of a resource in steps of 0.0001, as Ray counts it.
type Quantity int64

const (
	// One is a whole unit: one CPU, one GPU or one byte.
	One Quantity = 10_000
	// MaxAmount is the most of one resource that Ray lets a node have.
	MaxAmount = 100e12
)

// Units returns n whole units.
func Units(n int64) Quantity { return Quantity(n) * One }

// QuantityOf rounds an amount to the nearest step, saturating at MaxAmount.
func QuantityOf(amount float64) Quantity {
	// Scaling the whole part in floating point would lose bytes of a large memory.
	whole, fraction := math.Modf(max(-MaxAmount, min(amount, MaxAmount)))
	return Units(int64(whole)) + Quantity(math.Round(fraction*float64(One)))
}

// Float returns the amount in Ray's units.
func (q Quantity) Float() float64 {
	if q.IsWhole() {
		return float64(q / One)
	}
	return float64(q) / float64(One)
}

// IsWhole reports whether q has no fractional part.
func (q Quantity) IsWhole() bool { return q%One == 0 }

// String returns the exact decimal form.
func (q Quantity) String() string {
	switch {
	case q < 0:
		return "-" + (-q).String()
	case q.IsWhole():
		return strconv.FormatInt(int64(q/One), 10)
	default:
		return strings.TrimRight(fmt.Sprintf("%d.%04d", q/One, q%One), "0")
	}
}

// MarshalJSON writes the amount as a number in Ray's units.
func (q Quantity) MarshalJSON() ([]byte, error) { return []byte(q.String()), nil }

// UnmarshalJSON reads a number in Ray's units.
func (q *Quantity) UnmarshalJSON(data []byte) error {
	amount, err := strconv.ParseFloat(string(data), 64)
	if err != nil {
		return fmt.Errorf("%s is not an amount", data)
	}
	*q = QuantityOf(amount)
	return nil
}
