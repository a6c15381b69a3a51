package convert

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// maxInlineLength is the longest list or map that is written on one line.
const maxInlineLength = 80

// expression is HCL. An empty one leaves its attribute out.
type expression string

// attribute is a line of a block or an object. One without a name is an empty line.
type attribute struct {
	name  string
	value expression
}

type attributes []attribute

func (a *attributes) add(name string, value expression) {
	if value != "" {
		*a = append(*a, attribute{name, value})
	}
}

// addParagraph adds attributes after an empty line.
func (a *attributes) addParagraph(more attributes) {
	if len(*a) > 0 && len(more) > 0 {
		*a = append(*a, attribute{})
	}
	*a = append(*a, more...)
}

func (a attributes) lines() []string {
	lines := make([]string, len(a))
	for i, each := range a {
		if each.name != "" {
			lines[i] = each.name + " = " + string(each.value)
		}
	}
	return lines
}

func (a attributes) body() string { return "{\n" + strings.Join(a.lines(), "\n") + "\n}" }

func (a attributes) object() expression {
	switch inline := strings.Join(a.lines(), ", "); {
	case len(a) == 0:
		return ""
	case fitsInline(inline) && !slices.Contains(a, attribute{}):
		return expression("{ " + inline + " }")
	}
	return expression(a.body())
}

func fitsInline(text string) bool {
	return len(text) <= maxInlineLength && !strings.Contains(text, "\n")
}

// bareKey is narrower than HCL's identifiers, among which a few words mean something else as a key.
var bareKey = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func object[V any](entries map[string]V, render func(V) expression) expression {
	var sorted attributes
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		name := key
		if !bareKey.MatchString(key) || slices.Contains([]string{"for", "null", "true", "false"}, key) {
			name = string(quote(key))
		}
		sorted.add(name, render(entries[key]))
	}
	return sorted.object()
}

func list(texts []string) expression {
	items := make([]string, len(texts))
	for i, text := range texts {
		items[i] = string(quote(text))
	}
	switch inline := strings.Join(items, ", "); {
	case len(items) == 0:
		return ""
	case fitsInline(inline):
		return expression("[" + inline + "]")
	}
	return expression("[\n" + strings.Join(items, ",\n") + ",\n]")
}

// commandList puts each command on a line, and one of several lines in a heredoc. The depth is that of the attribute.
func commandList(commands []string, depth int) expression {
	if len(commands) == 0 || len(commands) == 1 && fitsInline(commands[0]) {
		return list(commands)
	}
	var text strings.Builder
	for i, command := range commands {
		switch document, ok := heredoc(command, strings.Repeat("  ", depth+1)); {
		case !ok:
			text.WriteString(string(quote(command)) + ",\n")
		case i < len(commands)-1:
			text.WriteString(document + ",\n")
		default:
			text.WriteString(document)
		}
	}
	return expression("[\n" + text.String() + "]")
}

var templateEscapes = strings.NewReplacer("${", "$${", "%{", "%%{")

// heredoc reports false for a command that would not read back the same, apart from a last newline.
func heredoc(command, indent string) (string, bool) {
	if !strings.Contains(command, "\n") || strings.HasSuffix(command, `\`) || strings.ContainsFunc(command, func(r rune) bool {
		return r != '\n' && r != '\t' && !strconv.IsPrint(r)
	}) {
		return "", false
	}
	lines := strings.Split(templateEscapes.Replace(command), "\n")
	for i, line := range lines {
		if line != "" {
			lines[i] = indent + "  " + line
		}
	}
	document := "<<-EOT\n" + strings.Join(lines, "\n") + "\n" + indent + "EOT\n"
	return document, readsAs(document, command+"\n")
}

// quote returns a string in which nothing is interpolated.
func quote(text string) expression {
	return expression(hclwrite.TokensForValue(cty.StringVal(text)).Bytes())
}

func readsAs(source, text string) bool {
	parsed, problems := hclsyntax.ParseConfig([]byte("text = "+source+"\n"), "", hcl.InitialPos)
	if problems.HasErrors() {
		return false
	}
	read, problems := parsed.Body.(*hclsyntax.Body).Attributes["text"].Expr.Value(nil)
	return !problems.HasErrors() && read.RawEquals(cty.StringVal(text))
}

func optional(text string) expression {
	if text == "" {
		return ""
	}
	return quote(text)
}

func number[N int | float64](n N) expression {
	return expression(strconv.FormatFloat(float64(n), 'f', -1, 64))
}
