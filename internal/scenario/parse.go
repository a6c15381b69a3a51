package scenario

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// The limits of a file. They keep a mistake from using up the machine's memory.
const (
	MaxBytes  = 64 << 20
	MaxGroups = 1_000
	// MaxOfferings bounds the offerings of all groups together.
	MaxOfferings = 200_000
	// MaxInstanceTypes bounds the instance types of all groups together.
	MaxInstanceTypes = 20_000
	// MaxNodes bounds the entries of nodes.
	MaxNodes = 100_000
	// MaxShapes bounds the entries of demands, of bundles, and of capacity constraints' demands, all together.
	MaxShapes = 20_000
	// MaxCapacityConstraints is low because each one is a packing problem of its own.
	MaxCapacityConstraints = 1_000
	// MaxResourceNames bounds the different resources asked for, leaving out node:IP.
	MaxResourceNames = 256
	// MaxFallbacks bounds the fallback selectors of one demand.
	MaxFallbacks = 64
	// MaxCount bounds every count and number of replicas.
	MaxCount = math.MaxInt32
)

// ReadFile parses the scenario in a file, and names the file in its errors.
func ReadFile(path string) (binpack.Problem, error) {
	file, err := os.Open(path)
	if err != nil {
		return binpack.Problem{}, err
	}
	defer func() { _ = file.Close() }()
	p, err := Parse(file)
	if err != nil {
		return binpack.Problem{}, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

// Parse reads a scenario. A mistake in the text is reported as an *Error.
func Parse(r io.Reader) (binpack.Problem, error) {
	text, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err != nil {
		return binpack.Problem{}, err
	}
	if len(text) > MaxBytes {
		return binpack.Problem{}, fmt.Errorf("a scenario can have at most %d MiB", MaxBytes>>20)
	}
	// Windows editors add a byte order mark, and PowerShell's ">" writes UTF-16.
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
		return binpack.Problem{}, err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return binpack.Problem{}, errorAt(text, 0, "", `the file is empty; a scenario is a JSON object with "groups"`)
	}
	var s Scenario
	if err := json.Unmarshal(text, &s, json.RejectUnknownMembers(true), json.WithUnmarshalers(checkedValues())); err != nil {
		return binpack.Problem{}, describe(text, err)
	}
	p, invalid := s.problem()
	if invalid != nil {
		return binpack.Problem{}, errorAt(text, offsetOf(text, invalid.at), invalid.at, invalid.message)
	}
	return p, nil
}

// checkedValues refuses a bad value, or one entry too many, as soon as it is read.
func checkedValues() *json.Unmarshalers {
	return json.JoinUnmarshalers(
		atMost[Group](MaxGroups, "groups"),
		atMost[InstanceType](MaxInstanceTypes, "instance types"),
		atMost[Offering](MaxOfferings, "offerings"),
		atMost[Node](MaxNodes, "entries of nodes"),
		atMost[Demand](MaxShapes, "entries of demands and bundles"),
		atMost[PlacementGroup](MaxShapes, "placement groups"),
		atMost[CapacityConstraint](MaxCapacityConstraints, "capacity constraints"),
		json.UnmarshalFunc(readQuantity),
		json.UnmarshalFunc(readCount),
		json.UnmarshalFunc(readPriority),
		json.UnmarshalFunc(readSum),
		json.UnmarshalFunc(readExpressions),
	)
}

func atMost[T any](limit int, things string) *json.Unmarshalers {
	seen := 0
	return json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, _ *T) error {
		if seen++; seen > limit {
			return fmt.Errorf("a scenario can have at most %d %s", limit, things)
		}
		if decoder.PeekKind() == 'n' {
			return errors.New("expected an object, found null")
		}
		return errors.ErrUnsupported // the usual decoding follows
	})
}

func readNumber(value []byte, limit float64) (float64, error) {
	if kind := jsontext.Value(value).Kind(); kind != '0' {
		return 0, fmt.Errorf("expected a number, found %s", kindName(kind))
	}
	number, err := strconv.ParseFloat(string(value), 64)
	switch {
	case number < 0:
		return 0, fmt.Errorf("%s is negative", value)
	case err != nil || number > limit:
		return 0, fmt.Errorf("%s is above the limit of %.10g", value, limit)
	}
	return number, nil
}

func readQuantity(value []byte, q *scheduling.Quantity) error {
	amount, err := readNumber(value, scheduling.MaxAmount)
	if *q = scheduling.QuantityOf(amount); amount > 0 && *q == 0 {
		return fmt.Errorf("%s is below 0.0001, the smallest amount that Ray counts", value)
	}
	return err
}

func readCount(value []byte, c *Count) error {
	number, err := readNumber(value, MaxCount)
	if *c = Count(number); number != float64(*c) {
		return fmt.Errorf("%s is not a whole number", value)
	}
	return err
}

// readPriority is readCount for a number that may be negative.
func readPriority(value []byte, priority *int) error {
	magnitude, negative := bytes.CutPrefix(value, []byte("-"))
	var count Count
	err := readCount(magnitude, &count)
	if *priority = int(count); negative {
		*priority = -*priority
	}
	return err
}

// readSum reads a price, or a total over the cluster.
func readSum(value []byte, sum *float64) (err error) {
	*sum, err = readNumber(value, math.MaxFloat64)
	return err
}

func readExpressions(value []byte, e *Expressions) error {
	switch kind := jsontext.Value(value).Kind(); kind {
	case '"':
		*e = make(Expressions, 1)
		return json.Unmarshal(value, &(*e)[0])
	case '[':
		if json.Unmarshal(value, (*[]string)(e)) != nil || len(*e) == 0 {
			return errors.New("a list in a selector must hold one or more strings")
		}
		return nil
	default:
		return fmt.Errorf(`expected a string such as "a" or "in(a,b)", found %s`, kindName(kind))
	}
}
