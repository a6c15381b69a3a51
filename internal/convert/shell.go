package convert

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func parseScript(text string) (*syntax.File, error) {
	return syntax.NewParser().Parse(strings.NewReader(text), "")
}

// word is one argument of a command.
type word struct {
	source *value
	// text ends at the first expansion, if the word is not literal.
	text    string
	literal bool
}

var (
	bareEscape   = regexp.MustCompile(`(?s)\\(.)`)
	quotedEscape = regexp.MustCompile("\\\\([$`\"\\\\])")
)

func readWord(source *value, parsed *syntax.Word) word {
	w := word{source: source, literal: true}
	if parsed != nil {
		w.read(parsed.Parts, bareEscape)
	}
	return w
}

func (w *word) read(parts []syntax.WordPart, escape *regexp.Regexp) {
	for _, part := range parts {
		if !w.literal {
			return
		}
		switch part := part.(type) {
		case *syntax.Lit:
			w.literal = escape != bareEscape || w.text != "" || !strings.HasPrefix(part.Value, "~")
			w.text += escape.ReplaceAllString(part.Value, "$1")
		case *syntax.SglQuoted:
			w.text, w.literal = w.text+part.Value, !part.Dollar
		case *syntax.DblQuoted:
			w.read(part.Parts, quotedEscape)
		default:
			w.literal = false
		}
	}
}

func readWords(source *value, parsed []*syntax.Word) []word {
	words := make([]word, len(parsed))
	for i := range parsed {
		words[i] = readWord(source, parsed[i])
	}
	return words
}

// option is a flag with its value. A stray argument has no name.
type option struct {
	word
	name     string
	hasValue bool
}

var optionName = regexp.MustCompile(`^(--[A-Za-z][\w-]*)(=|$)|^(-[ev])=?|^(-[A-Za-z]+)(=|$)`)

// readOptions joins each flag to its value, whether that follows an equals sign or is the next word. Switches take none.
func readOptions(words []word, switches []string) []option {
	var options []option
	for _, w := range words {
		match, last := optionName.FindStringSubmatch(w.text), len(options)-1
		switch {
		case match != nil:
			hasValue := match[0] != w.text || strings.HasSuffix(w.text, "=") || !w.literal
			w.text = w.text[len(match[0]):]
			options = append(options, option{w, match[1] + match[3] + match[4], hasValue})
		case last >= 0 && !options[last].hasValue && !slices.Contains(switches, options[last].name):
			options[last].word, options[last].hasValue = w, true
		default:
			options = append(options, option{word: w, hasValue: true})
		}
	}
	return options
}

// part names the option in a note.
func (o option) part() string {
	if o.name == "" {
		return "an argument"
	}
	return printable(o.name)
}

func (o option) String() string {
	if o.hasValue && o.name != "" {
		return o.name + "=" + o.text
	}
	return o.name + o.text
}

func (o option) drop(format string, args ...any) { o.source.dropPart(o.part(), format, args...) }

// setVariable reads NAME=VALUE.
func (c *converter) setVariable(m *machine, assignment word) {
	name, text, _ := strings.Cut(assignment.text, "=")
	if assignment.literal {
		c.setEnv(assignment.source, m, name, text)
	} else {
		assignment.source.dropPart(printable(name), shellAdvice, "env")
	}
}

// step is a statement of a script, or one side of an &&.
type step struct {
	*syntax.Stmt
	// list is the same for steps that && joins.
	list int
}

func stepsOf(statements []*syntax.Stmt) []step {
	var steps []step
	var add func(*syntax.Stmt, int)
	add = func(statement *syntax.Stmt, list int) {
		if both, ok := statement.Cmd.(*syntax.BinaryCmd); ok && both.Op == syntax.AndStmt && !statement.Background && !statement.Negated {
			add(both.X, list)
			add(both.Y, list)
		} else {
			steps = append(steps, step{statement, list})
		}
	}
	for list, statement := range statements {
		add(statement, list)
	}
	return steps
}

// scriptOf is the reverse of stepsOf. With mayFail, the script succeeds even if its last step fails.
func scriptOf(steps []step, mayFail bool) string {
	var script syntax.File
	join := func(op syntax.BinCmdOperator, next *syntax.Stmt) {
		last := &script.Stmts[len(script.Stmts)-1]
		*last = &syntax.Stmt{Cmd: &syntax.BinaryCmd{Op: op, X: *last, Y: next}}
	}
	for i, s := range steps {
		if i > 0 && s.list == steps[i-1].list {
			join(syntax.AndStmt, s.Stmt)
		} else {
			script.Stmts = append(script.Stmts, s.Stmt)
		}
	}
	if last := script.Stmts[len(script.Stmts)-1]; mayFail && !alwaysSucceeds(last) {
		join(syntax.OrStmt, &syntax.Stmt{Cmd: &syntax.CallExpr{Args: []*syntax.Word{{Parts: []syntax.WordPart{&syntax.Lit{Value: "true"}}}}}})
	}
	return printed(&script)
}

func alwaysSucceeds(statement *syntax.Stmt) bool {
	if either, ok := statement.Cmd.(*syntax.BinaryCmd); ok && either.Op == syntax.OrStmt {
		return programOf(either.Y) == "true"
	}
	return statement.Background || len(exportsOf(statement)) > 0 || programOf(statement) == "set"
}

// printed returns a part of a script as Bash, on one line where it can.
func printed(node syntax.Node) string {
	var text strings.Builder
	// A builder takes every write.
	_ = syntax.NewPrinter(syntax.SingleLine(true)).Print(&text, node)
	return strings.TrimSpace(text.String())
}
