package convert

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

var (
	// oldEnvironmentName is how the deep learning images name an environment of Python 3.9 or older.
	oldEnvironmentName = regexp.MustCompile(`\w_p(27|3[5-9])\b`)
	// pythonChoice is a step that makes an environment. One of its groups is the version of Python.
	pythonChoice = regexp.MustCompile(`\b(?:conda|mamba|micromamba) +(?:create|install)\b[^\n;&|]* ["']?python==?(\d\.\d+)[^\n;&|]*|` +
		`\bpython(\d\.\d+) +-m +venv\b[^\n;&|]*|\buv +venv\b[^\n;&|]* (?:--python|-p)[ =](\d\.\d+)[^\n;&|]*`)
	environmentName = regexp.MustCompile(`(?: -n| --name| --prefix)[ =]([\w~$/.-]+)|-m +venv +([\w~$/.][\w~$/.-]*)`)
	// oldInstaller is an installer of conda whose base environment has Python 3.9 or older.
	oldInstaller          = regexp.MustCompile(`\b(Anaconda|Miniconda)(2-|3-([2-5]\.|201\d|202[0-2]\.|py3[5-9]_))`)
	makesCondaEnvironment = regexp.MustCompile(`\b(conda|mamba) +(env +)?create\b`)
	condaPath             = regexp.MustCompile(`/(anaconda3?|miniconda3?|opt/conda)/`)
	// mayInstallConda is a command whose effects cannot be read from the file, or that installs conda.
	mayInstallConda = regexp.MustCompile(`(^|[\s;&|(])((ba)?sh( |$)|\./|make\b|tar |git clone|mount )|(?i:install\b.*(conda|mamba)|\.sh +-b)`)
	// oldUbuntu has a Python too old for Ray, and a pip too old for the wheel of uv, which is how a node would install a newer Python.
	oldUbuntu = regexp.MustCompile(`\bubuntu-(minimal-)?1[468]04`)
)

// findBlockers adds a note for each setting that stops a machine from booting. It reports only failures that are certain from the file.
func (c *converter) findBlockers(m *machine) {
	commands := slices.Concat(m.host, m.setup)
	if m.activation.text != "" {
		commands = append(commands, m.activation)
	}
	mayHaveConda := m.container != nil || !m.hasDefaultImage()
	for _, each := range commands {
		mayHaveConda = mayHaveConda || mayInstallConda.MatchString(each.text)
		for _, call := range requiredCalls(each.text) {
			if reason := c.whyItFails(call, mayHaveConda); reason != "" {
				each.source.noteBlocker("%s", reason)
			}
		}
	}
	m.findOldPython()
	if m.container == nil && m.activate == "" && oldUbuntu.MatchString(string(m.image)) {
		m.source.note("its image", Blocks, "This Ubuntu's Python is too old for Ray, and its pip cannot fetch a newer one. Use Ubuntu 22.04 or later, or remove image.")
	}
	if m.container != nil && m.lacksGPUs && m.resources[scheduling.GPU] > 0 {
		m.source.note("GPU", Blocks, "It declares a GPU, but its instance type has none, so Docker cannot start the container. Remove GPU from resources.")
	}
}

// whyItFails returns the cause and the remedy, or nothing if the call may succeed.
func (c *converter) whyItFails(call *syntax.CallExpr, mayHaveConda bool) string {
	var args []string
	for _, arg := range call.Args {
		args = append(args, strings.Trim(printed(arg), `"'`))
	}
	if args[0] == "sudo" && len(args) > 1 {
		args = args[1:]
	}
	program, line := path.Base(args[0]), strings.Join(args, " ")
	isSourced := program == "source" || program == "."
	switch {
	case indexOfRay(call) >= 0:
		return "It starts Ray, but Rayfleet must start Ray itself after the set-up. Remove ray start from the command."
	case program == "reboot" || line == "systemctl reboot" || program == "shutdown" && slices.Contains(args, "-r") && slices.Contains(args, "now"):
		return "It restarts the VM, and a VM that restarts is terminated. Put what needs the restart into an image."
	case !mayHaveConda && (program == "conda" || program == "mamba" || condaPath.MatchString(args[0]) ||
		isSourced && len(args) > 1 && (args[1] == "activate" || condaPath.MatchString(args[1]))):
		return "It needs conda. The default image of ray up has conda, but plain Ubuntu does not. Set image to one that has conda, or install it in an earlier set-up command."
	case (isSourced || slices.Contains([]string{"chmod", "chown", "cat", "ssh-add"}, program)) && slices.ContainsFunc(args[1:], c.isLeftOut):
		return "It needs a file from file_mounts that convert left out. Pass the file's content through secret_env, or remove the command."
	}
	return ""
}

// findOldPython looks at the environment that activate, or an edit to the profile, selects.
func (m *machine) findOldPython() {
	if m.activation.text == "" {
		return
	}
	const advice = "Ray %s needs Python 3.10 or later, but it would run in this environment, which has an older Python. Give the environment a newer Python."
	if oldEnvironmentName.MatchString(m.activation.text) {
		m.activation.source.noteBlocker(advice, ray.DefaultVersion)
	}
	selections := m.activation.text
	for _, setup := range m.setup {
		selections += "\n" + strings.Join(selectsPython.FindAllString(setup.text, -1), "\n")
	}
	selected := strings.FieldsFunc(selections, func(r rune) bool { return strings.ContainsRune(" \n/;&|\"':", r) })
	// The last command that chooses a Python for the environment counts.
	for _, setup := range slices.Backward(m.setup) {
		for _, choice := range slices.Backward(pythonChoice.FindAllStringSubmatch(setup.text, -1)) {
			if name := environmentName.FindStringSubmatch(choice[0]); name != nil && !slices.Contains(selected, path.Base(name[1]+name[2])) {
				continue
			}
			if ray.CheckPython(choice[1]+choice[2]+choice[3]) != nil {
				setup.source.noteBlocker(advice, ray.DefaultVersion)
			}
			return
		}
	}
	if installer, found := firstMatch(m.setup, oldInstaller); found && m.activation.text == loginShell && !anyMatch(m.setup, makesCondaEnvironment) {
		installer.source.noteBlocker(advice, ray.DefaultVersion)
	}
}

// requiredCalls returns the plain calls whose failure fails a command.
func requiredCalls(text string) []*syntax.CallExpr {
	script, err := parseScript(text)
	if err != nil {
		return nil
	}
	var calls []*syntax.CallExpr
	steps := stepsOf(script.Stmts)
	for _, s := range steps {
		call, isCall := s.Cmd.(*syntax.CallExpr)
		if isCall && len(call.Args) > 0 && !s.Background && !s.Negated && s.list == steps[len(steps)-1].list {
			calls = append(calls, call)
		}
	}
	return calls
}
