package convert

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"
)

// TestNothingIsDroppedSilently does not trust the marks that values get. It edits each value of each sample, and adds a key to
// each mapping, and requires that the result either changes or already says that the setting is dropped.
func TestNothingIsDroppedSilently(t *testing.T) {
	for path, source := range samples(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			top, err := parse([]byte(source))
			if err != nil {
				t.Fatal(err)
			}
			current := func() (Result, error) {
				text, err := yaml.Marshal(top)
				if err != nil {
					t.Fatal(err)
				}
				return Convert(strings.NewReader(string(text)))
			}
			before, err := current()
			if err != nil {
				t.Fatal(err)
			}
			walkNodes(top, "", func(node *yaml.Node, path string) {
				saved := *node
				defer func() { *node = saved }()
				switch {
				case node.Kind == yaml.MappingNode:
					node.Content = slices.Concat(node.Content, []*yaml.Node{scalarNode("novel"), scalarNode("7")})
					path = strings.TrimPrefix(path+".novel", ".")
				case node.Kind == yaml.ScalarNode && node.ShortTag() != "!!null":
					node.Value, node.Tag = edited(path, node.Value), ""
				default:
					return
				}
				after, err := current()
				if err == nil && !namesAsDropped(after.Notes, path) && withoutComments(after.HCL) == withoutComments(before.HCL) &&
					len(after.Notes) == len(before.Notes) {
					t.Errorf("an edit to %s changes nothing, and no note names it", path)
				}
			})
		})
	}
}

func scalarNode(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

func edited(path, text string) string {
	if number, err := strconv.Atoi(text); err == nil {
		return strconv.Itoa(number + 1)
	}
	if strings.Contains(path, "_commands[") {
		return "touch novel; " + text
	}
	return text + "7"
}

func walkNodes(node *yaml.Node, path string, visit func(*yaml.Node, string)) {
	visit(node, path)
	for i, child := range node.Content {
		if node.Kind == yaml.SequenceNode {
			walkNodes(child, fmt.Sprintf("%s[%d]", path, i), visit)
		} else if i%2 == 1 {
			walkNodes(child, strings.TrimPrefix(path+"."+node.Content[i-1].Value, "."), visit)
		}
	}
}

func namesAsDropped(notes Notes, path string) bool {
	return slices.ContainsFunc(notes, func(note Note) bool {
		rest, within := strings.CutPrefix(path, note.Setting)
		// A note about a part covers the value only if the value is an option of docker run, which is no more than that part.
		whole := note.Part == "" || strings.Contains(path, "run_options")
		return note.Kind == Dropped && whole && within && (rest == "" || rest[0] == '.' || rest[0] == '[')
	})
}

func withoutComments(config string) string { return config[strings.Index(config, "\nterraform {")+1:] }

// requireWellFormed returns the attributes of the cluster.
func requireWellFormed(t interface{ Fatalf(string, ...any) }, config string) hclsyntax.Attributes {
	file, problems := hclsyntax.ParseConfig([]byte(config), "main.tf", hcl.InitialPos)
	if problems.HasErrors() || string(hclwrite.Format([]byte(config))) != config {
		t.Fatalf("the configuration is invalid or not formatted: %v\n%s", problems, config)
	}
	blocks := map[string]hclsyntax.Attributes{}
	for _, noteBlocker := range file.Body.(*hclsyntax.Body).Blocks {
		address := strings.Join(append([]string{noteBlocker.Type}, noteBlocker.Labels...), " ")
		if _, repeated := blocks[address]; repeated {
			t.Fatalf("%s is there twice:\n%s", address, config)
		}
		blocks[address] = noteBlocker.Body.Attributes
	}
	return blocks["resource rayfleet_cluster main"]
}

func TestCommandsStayLiteral(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"$", "%", "{", "}", "~", `\`, `"`, "'", "\n", "\r", "\t", " ", "EOT", "a", "é", "${A}", "%{if}"})
	rapid.Check(t, func(t *rapid.T) {
		command := "a" + strings.Join(rapid.SliceOfN(pieces, 0, 12).Draw(t, "pieces"), "") + "z"
		result, err := Convert(strings.NewReader(awsStart + fmt.Sprintf("setup_commands: [%q, last]", command)))
		if err != nil {
			t.Fatal(err)
		}
		commands, problems := requireWellFormed(t, result.HCL)["setup_commands"].Expr.Value(nil)
		if problems.HasErrors() || strings.TrimSuffix(commands.Index(cty.Zero).AsString(), "\n") != command {
			t.Fatalf("%q does not read back: %v\n%s", command, problems, result.HCL)
		}
	})
}

func FuzzConvert(f *testing.F) {
	for _, source := range samples(f) {
		f.Add(source)
	}
	f.Add(awsStart + `head_start_ray_commands: ["export A=$'b' C+=d; TOKEN='e' ray start --labels=a=b --resources '{}' -v &"]`)
	f.Add(gcpStart + "a: &a {<<: [{b: 1}]}\nhead_node: {<<: *a, labels: {for: '${x}'}}\ndocker: {image: a, run_options: [-eA=b]}")
	f.Add(awsStart + `head_start_ray_commands: ["set -e; cd a && export \"$B\" C=(d) -n; e & env F=$G uv run ./v/bin/ray start"]`)
	f.Fuzz(func(t *testing.T, source string) {
		result, err := Convert(strings.NewReader(source))
		if err != nil {
			return
		}
		requireWellFormed(t, result.HCL)
		for _, note := range result.Notes {
			if note.Advice == "" || !strings.Contains(result.HCL, note.place()) {
				t.Fatalf("the note %+v is not in:\n%s", note, result.HCL)
			}
		}
	})
}
