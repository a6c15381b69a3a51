package convert

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileBytes = 1 << 20
	// maxExpandedBytes limits the file's size once aliases are expanded and each node type has read the shared settings.
	// Each value counts as its own size plus valueCost.
	maxExpandedBytes = 8 << 20
	valueCost        = 64
	maxDepth         = 64
	// maxValueBytes also keeps the shell's parser, which recurses, within its stack.
	maxValueBytes = 64 << 10

	unfilledPlaceholder = "has a placeholder, so this is a template; fill it in, and convert the result"
)

// file is a cluster file, and what has been found while reading it.
type file struct {
	root  *value
	notes Notes
	// err is the first failure. After it every value reads as empty.
	err  error
	work int
	// secrets are the credentials seen anywhere in the file.
	secrets []string
}

func load(input io.Reader) (*file, error) {
	source, err := io.ReadAll(io.LimitReader(input, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(source) > maxFileBytes {
		return nil, fmt.Errorf("it is larger than %d MiB, the limit for a cluster file; check that it is the right file", maxFileBytes>>20)
	}
	if source, err = decode(source); err != nil {
		return nil, err
	}
	top, err := parse(source)
	if err != nil {
		return nil, err
	}
	f := &file{}
	f.root = f.expand(top, &value{line: top.Line}, 0)
	return f, f.err
}

// decode returns UTF-8. As in YAML, a file may also be UTF-16 with a byte order mark.
func decode(source []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), source)
	if err != nil {
		return nil, err
	}
	for i, line := range bytes.Split(text, []byte("\n")) {
		// Other wide encodings are full of NUL bytes.
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d is in another encoding than UTF-8; save the file as UTF-8", i+1)
		}
	}
	return text, nil
}

// parse returns the mapping of the only document that has any content.
func parse(source []byte) (*yaml.Node, error) {
	var top *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(source)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && top == nil:
			return nil, errors.New("it is empty; a cluster file has at least a provider")
		case errors.Is(err, io.EOF):
			return top, nil
		case err != nil:
			return nil, syntaxError(source, err)
		case len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null":
		case top != nil:
			return nil, fmt.Errorf(`line %d: a second YAML document begins, and "ray up" reads only one; convert each on its own`, document.Line)
		case document.Content[0].Kind != yaml.MappingNode:
			return nil, fmt.Errorf("line %d: this is not a cluster file, which has keys such as cluster_name and provider", document.Content[0].Line)
		case hasKey(document.Content[0], "apiVersion") && hasKey(document.Content[0], "kind"):
			return nil, fmt.Errorf(`line %d: this is a Kubernetes manifest, not a file of "ray up"; for KubeRay, see the guide "Moving from KubeRay"`,
				document.Content[0].Line)
		default:
			top = document.Content[0]
		}
	}
}

func hasKey(mapping *yaml.Node, key string) bool {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return true
		}
	}
	return false
}

// syntaxCauses are lines that break YAML's syntax, which its parser may notice only further down.
var syntaxCauses = []struct {
	line *regexp.Regexp
	text string
}{
	{regexp.MustCompile(`^\s*(- +|[^\s#]+: +)?(\{\{|\{%|<%|%\()`), unfilledPlaceholder},
	{regexp.MustCompile("^```"), "is a Markdown fence; keep only the YAML inside it"},
	{regexp.MustCompile(`^ *(-|[\w.-]+:)?\x{a0}`), "has a non-breaking space, where YAML needs a plain one"},
}

func syntaxError(source []byte, err error) error {
	var problem *yaml.LoadError
	if !errors.As(err, &problem) {
		return fmt.Errorf("it is not valid YAML: %w", err)
	}
	line := problem.Mark.Line
	if line == 0 {
		line = 1 + bytes.Count(source[:min(problem.Mark.Index, len(source))], []byte("\n"))
	}
	lines := bytes.Split(source, []byte("\n"))
	for _, cause := range syntaxCauses {
		if i := slices.IndexFunc(lines[:min(line, len(lines))], cause.line.Match); i >= 0 {
			return fmt.Errorf("line %d %s", i+1, cause.text)
		}
	}
	if start := problem.ContextMark.Line; start > 0 && start != line {
		problem.Message += fmt.Sprintf(", %s from line %d", problem.ContextMsg, start)
	}
	remedy := "check its indentation and quotes"
	switch {
	case line > len(lines):
	case bytes.ContainsRune(lines[line-1], '\t'):
		remedy = "it has a tab, where YAML may need plain spaces"
	case bytes.ContainsRune(lines[line-1], '\u00a0'):
		remedy = "it has a non-breaking space, where YAML may need a plain one"
	}
	return fmt.Errorf("line %d is not valid YAML: %s; %s", line, problem.Message, remedy)
}

// expand fills in v from a node. Each use of an alias gets values of its own, since one use may be carried over and another not.
func (f *file) expand(node *yaml.Node, v *value, depth int) *value {
	if v.file = f; node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if depth > maxDepth {
		f.fail(v.line, "values nest more than %d deep here; look for an alias inside its own anchor", maxDepth)
	}
	if !v.withinBudget(len(v.path) + len(node.Value)) {
		return v
	}
	switch tag := node.ShortTag(); {
	case !strings.HasPrefix(tag, "!!"):
		v.fail(`has a YAML tag that "ray up" does not read; put the value itself there`)
	case len(node.Value) > maxValueBytes:
		v.fail("is longer than %d KiB; move a long script to a file in file_mounts", maxValueBytes>>10)
	case node.Kind == yaml.MappingNode:
		v.kind, v.children = node.Kind, f.expandEntries(node, v, depth)
	case node.Kind == yaml.SequenceNode:
		v.kind = node.Kind
		for i, item := range node.Content {
			v.children = append(v.children, f.expand(item, &value{path: v.path + "[" + strconv.Itoa(i) + "]", line: item.Line}, depth+1))
		}
	case tag != "!!null":
		v.kind, v.scalar = node.Kind, node.Value
	}
	return v
}

// expandEntries follows Ray's YAML reader: the last of two equal keys wins, and so does any key over a merged one.
func (f *file) expandEntries(node *yaml.Node, parent *value, depth int) []*value {
	var merged, own []*value
	written := map[*value]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, content := pair[0], pair[1]
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		switch {
		case key.Kind != yaml.ScalarNode:
			// To YAML, {{ name }} is a mapping whose key is a mapping.
			parent.fail(unfilledPlaceholder)
		case key.ShortTag() == "!!merge":
			sources := []*yaml.Node{content}
			if content.Kind == yaml.SequenceNode {
				sources = content.Content
			}
			for _, source := range slices.Backward(sources) {
				expanded := f.expand(source, &value{path: parent.path, line: key.Line}, depth+1)
				if expanded.kind != yaml.MappingNode {
					f.fail(key.Line, "<< merges only mappings; give it an alias of one, or a list of them")
				}
				// An anchor's keys are accounted for where it is defined.
				for _, entry := range expanded.children {
					written[entry] = source.Kind != yaml.AliasNode
				}
				merged = append(merged, expanded.children...)
			}
		default:
			entry := f.expand(content, parent.child(key.Value, key.Line), depth+1)
			own, written[entry] = append(own, entry), true
		}
	}
	return lastOfEachKey(slices.Concat(merged, own), written)
}

// lastOfEachKey keeps the last entry of each key. It adds a note for each overridden entry that was written in this mapping.
func lastOfEachKey(all []*value, written map[*value]bool) []*value {
	var entries []*value
	places := map[string]int{}
	for _, entry := range all {
		place, repeated := places[entry.key]
		if !repeated {
			places[entry.key], entries = len(entries), append(entries, entry)
			continue
		}
		if earlier := entries[place]; written[earlier] {
			earlier.drop("The same key on line %d overrides it, as it does in Ray. If you meant both, merge them and convert again.", entry.line)
		}
		entries[place] = entry
	}
	return entries
}

func (f *file) fail(line int, format string, args ...any) {
	if f.err == nil {
		f.err = fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))
	}
}
