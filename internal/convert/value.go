package convert

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// value is a place in the file. One that is missing or null has no kind, and reads as empty.
type value struct {
	file *file
	// path is how notes name it, such as docker.run_options[0].
	key, path string
	line      int
	kind      yaml.Kind
	scalar    string
	children  []*value
	// opened says that its children were looked at, and used that all of it was carried over or has a note.
	opened, used bool
}

// placeholder matches what templating tools and sample files put in place of a value. In a command, most of these are shell syntax instead.
var placeholder = regexp.MustCompile(`\{\{|\{%|\$\{|<%|%\(\w+\)s|\{\w+\}|\$[A-Z_][A-Z0-9_]+\b|<[\w -]+>|^YOUR[-_]|^(?i:your[-_].*id|change_?me|replace_?me)$`)

// commandPlaceholder is Jinja's syntax, and not that of Go's templates, which commands pass to Docker.
var commandPlaceholder = regexp.MustCompile(`\{\{ *[A-Za-z_][\w.]*( *[|\[(][^}]*)? *\}\}|\{% `)

func (v *value) child(key string, line int) *value {
	shown := printable(key)
	if v.path != "" {
		shown = v.path + "." + shown
	}
	return &value{file: v.file, key: key, path: shown, line: line}
}

func (v *value) given() bool { return v.kind != 0 }

// empty reports whether the value sets nothing.
func (v *value) empty() bool {
	return v.scalar == "" && !slices.ContainsFunc(v.children, func(child *value) bool { return !child.empty() })
}

// or returns the fallback if v is not given.
func (v *value) or(fallback *value) *value {
	if v.given() {
		return v
	}
	return fallback
}

func (v *value) get(keys ...string) *value {
	for _, key := range keys {
		entries := v.entries()
		if i := slices.IndexFunc(entries, func(entry *value) bool { return entry.key == key }); i >= 0 {
			v = entries[i]
		} else if i := slices.IndexFunc(entries, func(entry *value) bool { return strings.EqualFold(entry.key, key) }); i >= 0 {
			v = entries[i]
			v.noteChanged("The key is in the wrong letter case, and is read as %s.", printable(key))
		} else {
			v = v.child(key, v.line)
		}
	}
	return v
}

func (v *value) entries() []*value { return v.open(yaml.MappingNode, "keys with values") }

func (v *value) items() []*value { return v.open(yaml.SequenceNode, "a list") }

// each is like items, but also accepts a single item that is not in a list.
func (v *value) each() []*value {
	if v.given() && v.kind != yaml.SequenceNode {
		return []*value{v}
	}
	return v.items()
}

// commands is like each, but rejects a mapping.
func (v *value) commands() []*value {
	if v.kind == yaml.MappingNode && !v.empty() {
		return v.items()
	}
	return v.each()
}

// first returns the first item, or a missing value if there is none.
func (v *value) first() *value {
	if items := v.each(); len(items) > 0 {
		return items[0]
	}
	return &value{file: v.file, path: v.path, line: v.line}
}

func (v *value) open(kind yaml.Kind, wanted string) []*value {
	switch {
	case v.kind == kind && v.withinBudget(len(v.children)):
		v.opened = true
		return v.children
	case placeholder.MatchString(v.scalar):
		v.fail(unfilledPlaceholder)
	case !v.empty():
		v.fail("must be %s; check its indentation", wanted)
	}
	return nil
}

// script returns a value that a shell reads. The caller must keep its credentials out of the result.
func (v *value) script() string {
	switch {
	case v.kind == yaml.MappingNode && len(v.children) == 1 && v.empty():
		// To YAML, {name} is a mapping.
		v.fail(unfilledPlaceholder)
	case len(v.children) > 0:
		v.fail(`must be one value; if it has ": " in it, put it in quotes`)
	case strings.ContainsRune(v.scalar, 0):
		v.fail("has a NUL character; remove it")
	case v.withinBudget(len(v.scalar)):
		v.used = true
		return v.scalar
	}
	return ""
}

// arguments is like script, but rejects a placeholder. Once the value is split into words, a placeholder would look like a real argument.
func (v *value) arguments() string {
	if commandPlaceholder.MatchString(v.scalar) {
		v.fail(unfilledPlaceholder)
	}
	return v.script()
}

// text returns a value that is safe to copy.
func (v *value) text() string {
	text := strings.TrimSpace(v.script())
	if placeholder.MatchString(text) {
		v.fail(unfilledPlaceholder)
	}
	if len(v.file.findSecrets(text)) > 0 {
		v.drop(credentialAdvice)
		return ""
	}
	return text
}

// texts reads a list, or one value, in which commas also separate.
func (v *value) texts() []string {
	var texts []string
	for _, item := range v.each() {
		texts = append(texts, strings.FieldsFunc(item.text(), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })...)
	}
	return distinct(texts)
}

// lowercase is like text, for a name that the clouds write only in lowercase.
func (v *value) lowercase() string { return v.lowered(v.text()) }

// names is like texts, for names that the clouds write only in lowercase.
func (v *value) names() []string {
	names := v.texts()
	for i := range names {
		names[i] = v.lowered(names[i])
	}
	return distinct(names)
}

func (v *value) lowered(name string) string {
	lower := strings.ToLower(name)
	if lower != name {
		v.noteChanged("The value is in the wrong letter case, and is read in lowercase.")
	}
	return lower
}

// is reports whether the value is one of the texts. Only then does it mark the value as used, so any other value gets a note.
func (v *value) is(texts ...string) bool {
	i := slices.IndexFunc(texts, func(text string) bool { return strings.EqualFold(text, v.scalar) })
	if i >= 0 && !slices.Contains(texts, v.scalar) {
		v.noteChanged("The value is in the wrong letter case, and is read as %s.", printable(texts[i]))
	}
	v.used = v.used || i >= 0
	return i >= 0
}

// isTrue and isFalse accept the spellings of YAML 1.1, which Ray reads.
func (v *value) isTrue() bool {
	return v.is("true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON")
}

func (v *value) isFalse() bool {
	return v.is("false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF")
}

func (v *value) boolean() bool {
	if !v.isTrue() && !v.isFalse() && v.text() != "" {
		v.fail("must be true or false")
	}
	return v.isTrue()
}

func (v *value) number(fallback float64) float64 {
	text := strings.ReplaceAll(v.text(), "_", "")
	if text == "" {
		return fallback
	}
	number, err := strconv.ParseFloat(strings.Replace(text, ".inf", "inf", 1), 64)
	if whole, notWhole := strconv.ParseInt(text, 0, 64); notWhole == nil {
		number, err = float64(whole), nil
	}
	if err != nil || number < 0 || math.IsNaN(number) {
		v.fail("%s", cmp.Or(numberMistake(text, v.key), "must be a number that is 0 or more"))
		return fallback
	}
	return number
}

var (
	withUnit      = regexp.MustCompile(`^(\d[\d.,]* ?\pL{1,9}|[$€£] ?\d[\d.,]*|\d[\d.,]* ?[$€£%])$`)
	withSeparator = regexp.MustCompile(`^\d+([,' \x{a0}\x{202f}.]\d+)+$`)
	// units are those of the settings that have one, by their keys in lowercase.
	units = map[string]string{
		"volumesize": "GiB", "disksizegb": "GB", scheduling.Memory: "bytes", scheduling.ObjectStoreMemory: "bytes",
		"idle_timeout_minutes": "minutes", "idle_timeout_s": "seconds", "maxprice": "dollars an hour",
	}
)

// numberMistake says why a text that a person would read as a number is not one, or returns nothing.
func numberMistake(text, key string) string {
	switch unit := units[strings.ToLower(key)]; {
	case withUnit.MatchString(text) && unit != "":
		return fmt.Sprintf("is %s, which has a unit; write a plain number of %s", text, unit)
	case withUnit.MatchString(text):
		return fmt.Sprintf("is %s, which has a unit; write a plain number", text)
	case withSeparator.MatchString(text):
		return fmt.Sprintf("is %s, which has a separator; write the digits together, with a point before any decimals", text)
	}
	return ""
}

func (v *value) count(fallback int) int {
	number := v.number(float64(fallback))
	if number != math.Trunc(number) {
		v.fail("must be a whole number")
	}
	if number > fleet.MaxCount {
		v.noteChanged("It is lowered to %d, the most that Rayfleet takes.", fleet.MaxCount)
	}
	return int(min(number, fleet.MaxCount))
}

func (v *value) fail(format string, args ...any) {
	v.file.fail(v.line, "%s %s", cmp.Or(v.path, "the file"), fmt.Sprintf(format, args...))
}

// withinBudget counts bytes against maxExpandedBytes, and reports whether the conversion may continue.
func (v *value) withinBudget(bytes int) bool {
	if v.file.work += bytes + valueCost; v.file.work > maxExpandedBytes {
		v.file.fail(v.line, "the file exceeds %d MiB here, once its aliases and shared settings are expanded; use fewer aliases or node types", maxExpandedBytes>>20)
	}
	return v.file.err == nil
}

// distinct keeps the first of equal items.
func distinct[T comparable](items []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}
