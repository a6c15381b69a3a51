package convert

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

var (
	// systemBin is a directory in which a ray command belongs to no environment.
	systemBin = regexp.MustCompile(`^(/usr(/local)?)?/bin$|/\.local/bin$`)
	// environmentRunners run a command in a project's environment, as in `uv run ray start`.
	environmentRunners = []string{"uv", "poetry", "pipenv", "pdm", "pixi", "hatch", "conda", "mamba", "micromamba"}
)

// activation gathers the steps of a start command that prepare the shell in which Ray starts.
type activation struct {
	steps []step
	// needed is false while the steps only set variables of the shell, which do not reach Ray.
	needed bool
}

// add takes a step that this package wrote, or printed from the file.
func (a *activation) add(text string, list int) {
	if script, err := parseScript(text); err == nil && len(script.Stmts) == 1 {
		a.steps, a.needed = append(a.steps, step{script.Stmts[0], list}), true
	}
}

// readAssignments puts literal values in env. Values that need a shell go to activate, or are dropped if a is nil.
func (c *converter) readAssignments(source *value, assignments []*syntax.Assign, m *machine, a *activation, list int) {
	for _, assignment := range assignments {
		if assignment.Name == nil {
			if a == nil {
				source.dropPart("export", shellAdvice, "env")
			} else {
				a.add("export "+printed(assignment), list)
			}
			continue
		}
		w := readWord(source, assignment.Value)
		w.text = assignment.Name.Value + "=" + w.text
		w.literal = w.literal && !assignment.Naked && !assignment.Append && assignment.Array == nil
		c.readVariable(w, printed(assignment), m, a, list)
	}
}

// readVariable reads NAME=VALUE. written is the same assignment in the file's own shell syntax.
func (c *converter) readVariable(assignment word, written string, m *machine, a *activation, list int) {
	name, _, _ := strings.Cut(assignment.text, "=")
	// The autoscaler must know a node's resources and labels before the node exists.
	declares := name == fleet.EnvOverrideResources || name == fleet.EnvOverrideLabels
	switch err := fleet.CheckEnv(name, ""); {
	case assignment.literal || a == nil || declares:
		c.setVariable(m, assignment)
	case err != nil:
		assignment.source.dropPart(printable(name), "%s", refusal(err))
	default:
		a.add("export "+written, list)
	}
}

// readLauncher reads the words up to and including ray. It reports whether they hold more than variables and an environment.
func (c *converter) readLauncher(source *value, args []*syntax.Word, m *machine, a *activation, list int) (wrapped bool) {
	words, last := readWords(source, args), len(args)-1
	for i, w := range words[:last] {
		name, _, assigns := strings.Cut(w.text, "=")
		switch {
		case assigns && syntax.ValidName(name):
			c.readVariable(w, printed(args[i]), m, a, list)
		case words[i+1].text == "run" && slices.Contains(environmentRunners, path.Base(printed(args[i]))):
			// Each of these tools selects its environment by putting it first on PATH.
			a.add("PATH=$("+printed(&syntax.CallExpr{Args: args[i:last]})+" printenv PATH)", list)
			return wrapped
		case w.text != "env" && w.text != "exec":
			wrapped = true
		}
	}
	if dir, found := strings.CutSuffix(strings.ReplaceAll(printed(args[last]), `"`, ""), "/ray"); found && !systemBin.MatchString(dir) {
		if strings.ContainsAny(dir, " \t") {
			dir = `"` + dir + `"`
		}
		if !strings.ContainsAny(dir[:min(1, len(dir))], `/~$"`) {
			dir = "$PWD/" + strings.TrimPrefix(dir, "./")
		}
		a.add("export PATH="+dir+":$PATH", list)
	}
	return wrapped
}

// changesShell reports whether a statement activates an environment, reads a script into the shell, or changes what Ray inherits.
func changesShell(statement *syntax.Stmt) (found bool) {
	syntax.Walk(statement, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Subshell, *syntax.CmdSubst, *syntax.FuncDecl:
			return false
		case *syntax.Stmt:
			switch programOf(node) {
			case "source", ".", "eval", "workon":
				found = true
			case "cd", "pushd", "umask", "unset":
				// Within a loop or a condition, these serve that statement's own work.
				found = found || node == statement
			case "conda", "mamba", "micromamba", "pyenv", "module":
				args := node.Cmd.(*syntax.CallExpr).Args
				found = found || len(args) > 1 && slices.Contains([]string{"activate", "deactivate", "shell", "load"}, args[1].Lit())
			}
		}
		return !found
	})
	return found
}

// setsShellVariable reports whether a statement only sets variables that it does not export.
func setsShellVariable(statement *syntax.Stmt) bool {
	call, ok := statement.Cmd.(*syntax.CallExpr)
	return ok && len(call.Args) == 0
}

func exportsOf(statement *syntax.Stmt) []*syntax.Assign {
	if clause, ok := statement.Cmd.(*syntax.DeclClause); ok && clause.Variant.Value == "export" {
		return clause.Args
	}
	return nil
}
