package convert

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	managedByRayfleetAdvice = "Rayfleet starts Ray itself, with the right address, limits and autoscaler, so there is nothing to do."
	wrapperAdvice           = "Only the flags and variables of the first ray start are converted, not a wrapper or a redirection. Ray's output goes to the node's log. " +
		"Move other preparation to setup_commands."
	unreadAdvice = "No plain ray start was found here, and Rayfleet must start Ray itself. Move flags to ray_start_flags, variables to env, " +
		"the environment to activate, and preparation to setup_commands."
	afterAdvice = "Nothing runs on a node after Ray has started. Make it a rayfleet_job, or move it to setup_commands if it can run earlier."
)

var (
	startsOrStopsRay = regexp.MustCompile(`\bray["']?\s+(start|stop)\b`)
	plainStop        = regexp.MustCompile(`^(sudo |\S+ run( -n \S+)? )?(\S*/)?ray stop( --?[\w=-]+| \d+)*( \|\| true)?;?$`)
	managedUlimit    = regexp.MustCompile(`^(sudo )?ulimit( -[SH]*[nl] \w+)+;?$`)
	setsErrexit      = regexp.MustCompile(`^set (.* )?(-[a-z]*e|-o errexit)`)
	setsAllexport    = regexp.MustCompile(`^set [+-](a|o allexport);?$`)
)

// readStart takes apart the commands that start Ray on a machine.
func (c *converter) readStart(m *machine) {
	source := c.root.get("worker_start_ray_commands")
	if m.isHead {
		source = c.root.get("head_start_ray_commands")
	}
	if m.isHead && !source.given() {
		c.assumed(source.path).noteChanged("The dashboard now listens only on the head's loopback. " +
			"Use a tunnel, or add --dashboard-host=0.0.0.0 to the head's ray_start_flags.")
	}
	items := source.commands()
	scripts, starting := make([]*syntax.File, len(items)), -1
	for i, item := range items {
		if script, err := parseScript(item.arguments()); err == nil {
			if scripts[i] = script; starting < 0 && findRayStart(script) != nil {
				starting = i
			}
		}
	}
	for i, item := range items {
		switch {
		case starting < 0 || scripts[i] == nil:
			item.drop(unreadAdvice)
		case i > starting:
			item.drop(afterAdvice)
		case onlyStopsRay(stepsOf(scripts[i].Stmts)):
			item.dropPart("ray stop", managedByRayfleetAdvice)
		default:
			c.readStartCommand(item, scripts[i], m, i == starting)
		}
	}
}

// onlyStopsRay reports whether a command is ray stop, perhaps after the steps that find Ray.
func onlyStopsRay(steps []step) bool {
	last := len(steps) - 1
	return last >= 0 && plainStop.MatchString(printed(steps[last].Stmt)) &&
		!slices.ContainsFunc(steps[:last], func(s step) bool { return !changesShell(s.Stmt) })
}

// readStartCommand moves what precedes ray start to the set-up, its variables to env, and what prepares Ray's shell to activate.
func (c *converter) readStartCommand(source *value, script *syntax.File, m *machine, startsRay bool) {
	steps := stepsOf(script.Stmts)
	if len(steps) == 0 {
		return
	}
	// Each command had a shell of its own, so only the one with ray start has an activation.
	var a *activation
	if startsRay {
		a = &activation{}
	}
	var kept []step
	// working counts the kept steps up to the last one whose effect outlasts the shell.
	working, stopsAtFailure := 0, false
	// decisive is the list whose failure failed the command.
	decisive := steps[len(steps)-1].list
	for i, s := range steps {
		if call := findRayStart(s.Stmt); call != nil {
			c.readRayStart(source, s, call, m, a)
			if decisive = s.list; i < len(steps)-1 {
				source.dropPart("what follows ray start", afterAdvice)
			}
			break
		}
		stopsAtFailure = stopsAtFailure || setsErrexit.MatchString(printed(s.Stmt))
		if keep, works := c.readStartStep(source, s, m, a); keep {
			if kept = append(kept, s); works {
				working = len(kept)
			}
		}
	}
	scriptFor := func(steps []step) string {
		return scriptOf(steps, !stopsAtFailure && steps[len(steps)-1].list != decisive)
	}
	if a != nil && a.needed {
		m.activation, _ = c.readCommand(source, scriptFor(a.steps), m)
	}
	if working == 0 {
		return
	}
	if startsRay {
		// The rest are in activate or env.
		kept = kept[:working]
	}
	text := source.script()
	if len(kept) < len(steps) {
		text = scriptFor(kept)
	}
	source.noteChanged("What it does before Ray starts is now at the end of setup_commands.")
	c.addSetup(source, text, m)
}

// readStartStep reports whether a set-up command may keep the step, and whether the step does work that outlasts its shell.
func (c *converter) readStartStep(source *value, s step, m *machine, a *activation) (keep, works bool) {
	switch text, program, assignments := printed(s.Stmt), programOf(s.Stmt), exportsOf(s.Stmt); {
	case plainStop.MatchString(text):
		source.dropPart("ray stop", managedByRayfleetAdvice)
	case startsOrStopsRay.MatchString(text):
		source.dropPart("a step that starts or stops Ray", "Rayfleet must do that itself. Move the rest of the step to setup_commands.")
	case managedUlimit.MatchString(text):
		source.dropPart("ulimit", managedByRayfleetAdvice)
	case program == "ulimit":
		source.dropPart("ulimit", "Rayfleet raises only the limits on open files and locked memory. Set others in activate, or in docker's run_options.")
	case len(assignments) > 0:
		if c.readAssignments(source, assignments, m, a, s.list); a == nil {
			source.noteChanged("Under ray up, these variables were set only in this command's shell. They are now in env, so Ray gets them too.")
		}
		return true, false
	case changesShell(s.Stmt) && a == nil:
		source.dropPart(cmp.Or(program, "a step that changes the shell"), "Under ray up, it affected only this command's shell, and not Ray. "+
			"If it should affect Ray, add it to activate.")
		return true, program == ""
	case changesShell(s.Stmt):
		a.steps, a.needed = append(a.steps, s), true
		return true, false
	case setsShellVariable(s.Stmt) || program == "set":
		if a != nil && (program == "" || setsAllexport.MatchString(text)) {
			a.steps = append(a.steps, s)
			a.needed = a.needed || program == "set" || strings.HasPrefix(text, "PATH=")
		}
		return true, false
	default:
		return true, true
	}
	return false, false
}

// findRayStart returns the first call of ray start, however it is wrapped.
func findRayStart(root syntax.Node) (found *syntax.CallExpr) {
	syntax.Walk(root, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && found == nil && indexOfRay(call) >= 0 {
			found = call
		}
		return found == nil
	})
	return found
}

func indexOfRay(call *syntax.CallExpr) int {
	words := readWords(nil, call.Args)
	for i := range len(words) - 1 {
		// The directory may be an expansion, as in $HOME/bin/ray.
		if words[i+1].text == "start" && words[0].text != "echo" && path.Base(strings.Trim(printed(call.Args[i]), `"'`)) == "ray" {
			return i
		}
	}
	return -1
}

func programOf(statement *syntax.Stmt) string {
	if call, ok := statement.Cmd.(*syntax.CallExpr); ok && len(call.Args) > 0 {
		return call.Args[0].Lit()
	}
	return ""
}

func (c *converter) readRayStart(source *value, s step, call *syntax.CallExpr, m *machine, a *activation) {
	c.readAssignments(source, call.Assigns, m, a, s.list)
	program := indexOfRay(call)
	if c.readLauncher(source, call.Args[:program+1], m, a, s.list) || s.Cmd != syntax.Command(call) || len(s.Redirs) > 0 {
		source.dropPart("what surrounds ray start", wrapperAdvice)
	}
	for _, o := range readOptions(readWords(source, call.Args[program+2:]), startSwitches) {
		c.readFlag(o, m)
	}
}
