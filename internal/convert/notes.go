package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const noteWidth = 116

// Kind is a note's severity. The most severe kind is first.
type Kind int

// The kinds of note.
const (
	// Blocks is for a setting with which a node can never boot.
	Blocks Kind = iota
	// Dropped is for a setting that is not carried over.
	Dropped
	// Changed is for a setting that is carried over but works differently, or that is assumed.
	Changed
)

var headings = [...]string{Blocks: "Nodes cannot boot until you change these:", Dropped: "Not carried over:", Changed: "Changed or assumed:"}

// Note says what became of one setting.
type Note struct {
	Line int
	// Setting is a path such as docker.run_options[0], and Part a flag or variable within it, if the note is only about that.
	Setting, Part string
	Kind          Kind
	// Advice is the reason, and what to do.
	Advice string
}

// Notes are in the order of their kinds, and then of the file.
type Notes []Note

func (v *value) note(part string, kind Kind, format string, args ...any) {
	if note := (Note{v.line, v.path, part, kind, fmt.Sprintf(format, args...)}); v.withinBudget(len(note.Advice)) {
		v.file.notes = append(v.file.notes, note)
	}
}

func (v *value) noteBlocker(format string, args ...any) { v.note("", Blocks, format, args...) }

func (v *value) noteChanged(format string, args ...any) { v.note("", Changed, format, args...) }

func (v *value) drop(format string, args ...any) {
	if v.used = true; !v.empty() {
		v.note("", Dropped, format, args...)
	}
}

func (v *value) dropPart(part, format string, args ...any) { v.note(part, Dropped, format, args...) }

// noteUnused gives a note to all that no step has used.
func noteUnused(v *value) {
	switch {
	case v.used || v.empty():
	case v.opened:
		for _, child := range v.children {
			noteUnused(child)
		}
	default:
		v.file.notes = append(v.file.notes, Note{Line: v.line, Setting: v.path, Kind: Dropped, Advice: adviceFor(v.path)})
	}
}

// sorted also removes repeats, which come from settings that several node types share.
func (n Notes) sorted() Notes {
	n = distinct(n)
	slices.SortStableFunc(n, func(a, b Note) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Line, b.Line)) })
	return n
}

// String lists the notes under a heading for each kind. Settings with the same advice share it.
func (n Notes) String() string {
	var sections []string
	for kind, heading := range headings {
		if notes := slices.DeleteFunc(slices.Clone(n), func(note Note) bool { return note.Kind != Kind(kind) }); len(notes) > 0 {
			sections = append(sections, heading+"\n"+notes.list())
		}
	}
	return strings.Join(sections, "\n")
}

func (n Notes) list() string {
	var text strings.Builder
	for _, alike := range groupBy(n, func(note Note) string { return note.Advice }) {
		for _, parts := range groupBy(alike, Note.place) {
			var names []string
			for _, note := range parts {
				if note.Part != "" {
					names = append(names, note.Part)
				}
			}
			text.WriteString("  " + parts[0].place())
			if len(names) > 0 {
				text.WriteString(" (" + strings.Join(names, ", ") + ")")
			}
			text.WriteString("\n")
		}
		text.WriteString(wrap(alike[0].Advice, "      "))
	}
	return text.String()
}

func (n Note) place() string {
	if n.Line == 0 {
		return n.Setting + ", which the file does not set"
	}
	return fmt.Sprintf("line %d: %s", n.Line, n.Setting)
}

// groupBy keeps the order in which the keys first appear.
func groupBy[T any](items []T, key func(T) string) [][]T {
	var groups [][]T
	places := map[string]int{}
	for _, item := range items {
		place, seen := places[key(item)]
		if !seen {
			place, groups = len(groups), append(groups, nil)
			places[key(item)] = place
		}
		groups[place] = append(groups[place], item)
	}
	return groups
}

func wrap(text, indent string) string {
	var lines []string
	for _, word := range strings.Fields(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+1+len(word) <= noteWidth {
			lines[last] += " " + word
		} else {
			lines = append(lines, indent+word)
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

// printable makes a name from the file safe to show in a comment and on a terminal.
func printable(name string) string {
	switch {
	case tokenShapes.MatchString(name):
		return "(a credential)"
	case name == "" || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }):
		return strconv.Quote(name)
	}
	return name
}

// refusal turns one of the provider's validation errors into advice.
func refusal(err error) string {
	return "Rayfleet refuses it: " + printable(strings.ReplaceAll(err.Error(), "\n", "; ")) + "."
}
