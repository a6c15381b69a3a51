package convert

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
)

const (
	// loginShell is the activate script that selects nothing. A node then runs its set-up first, and uses the Python that its login shell finds.
	loginShell       = "true"
	loginShellAdvice = `activate = "true" has Ray run in the Python that a login shell finds after the set-up, as under ray up. ` +
		"That must be Python 3.10 or later."
	// makeBaseEnvironment stands in for the conda environment that the image of Ray's launcher activates.
	makeBaseEnvironment = "python3 -m venv --system-site-packages ~/.ray-venv && echo 'source ~/.ray-venv/bin/activate' >> ~/.bashrc"
)

var (
	// selectsPython is a command after which a new login shell finds another Python.
	selectsPython = regexp.MustCompile(`(?i)(activate|conda|mamba|miniforge|envs?\b|python|/py\w*/bin)[^\n]*(>>|tee -a) *\S*(\.bashrc|profile)\b|` +
		`(?s:(\.bashrc|profile)\b.*<<.*\bactivate\b|<<[^\n]*(\.bashrc|profile)\b.*\bactivate\b)|` +
		`\b(conda|mamba) +(init\b|install\b[^\n;&|]* ["']?python[=<>])|\bpyenv +global\b|\bupdate-alternatives\b.*\bpython`)
	// installsPython is a command that can bring a Python of its own, and makesVenv one that builds on the Python that is there.
	installsPython = regexp.MustCompile(`(?i)(miniconda|anaconda|miniforge|mambaforge)[^\n/]*\.sh\b|\bmicromamba\b|\b(pyenv|pixi) +install\b|` +
		`\b(conda|mamba) +((env +)?create\b|install\b[^\n;&|]* ["']?python[=<>])|\buv +(venv|sync|run|python)\b`)
	makesVenv = regexp.MustCompile(`-m +(venv|virtualenv)\b|(^|[\n;&|(]) *virtualenv +`)
	// linksRay puts an environment's ray command on PATH. Its group is the environment's bin directory.
	linksRay        = regexp.MustCompile(`\bln +-\w+ +([\w~$/.{}-]+/bin)/ray\s`)
	usesEnvironment = regexp.MustCompile(`\b(conda|mamba|source) +activate\b|/bin/activate\b|/bin/(pip[\d.]*|python[\d.]* +-m +pip) +install\b`)
	runsScript      = regexp.MustCompile(`(^|[\s;&|(])((ba)?sh +[^\s-]|\./[\w/.-]+\.sh\b)`)

	// callsPip is a call of the pip or the python on PATH. Plain Ubuntu has neither, and lets no pip install into its own Python.
	callsPip = regexp.MustCompile(`(^|[\n;&|(]) *(sudo( -\w)* +)?(pip3?|python|python3 +-m +pip) `)
	sudoPip  = regexp.MustCompile(`\bsudo(?: -[HE])* +((?:pip3?|python3? +-m +pip) +install\b)`)
	// replacesRay is a wheel, an upper bound or a removal. An exact pin is rewritten instead.
	replacesRay = regexp.MustCompile(`\bray-\d[\w.-]*\.whl|[\s"']ray(\[[\w, -]*\])? *([>!]=?[\d.]+, *)*(<=?|~=) *\d|\buninstall\b[^\n;&|]* ray($|[\s;])`)
)

// chooseEnvironment decides which Python runs Ray, once a machine's commands are all read.
//
// With activate, a node does what Ray's launcher did: set-up first, and then Ray from the environment that results. Without it, a node
// first installs Ray into a Python that is new enough, and the set-up's pip installs beside that. So activate is set only where the file needs it.
func (m *machine) chooseEnvironment() {
	inOldImage := m.container != nil && m.container.hasOldPython && !anyMatch(m.setup, installsPython)
	switch {
	case inOldImage && m.activation.text != "":
		m.activation.source.dropPart("what prepares Ray's shell", "With activate, Ray would have to run in the image's Python, which is too old. "+
			"Move to a newer image, and then put these steps in activate.")
		m.activation = command{}
	case !inOldImage && m.activation.text == "":
		m.activation = m.impliedActivation()
	}
	if m.activate = optional(m.activation.text); m.activate == "" {
		m.installRayFirst()
	} else if m.container == nil && m.hasDefaultImage() {
		m.providePython()
	}
	if m.container != nil && m.container.isOfficialImage && !m.container.setsUser && len(m.setup) > 0 {
		// With a user, commands run in a login shell, which has conda's functions.
		m.user = quote(rayImageUser)
	}
}

// impliedActivation finds an environment that the start commands used without naming it.
func (m *machine) impliedActivation() command {
	if link, found := firstMatch(m.setup, linksRay); found {
		link.source.noteChanged("Ray runs in the environment that this link points into, which is now in activate.")
		return command{link.source, "export PATH=" + linksRay.FindStringSubmatch(link.text)[1] + ":$PATH"}
	}
	// Files often select an environment of the launcher's own image, in a way that does no harm where it is missing.
	mayExist := m.container != nil || !m.hasDefaultImage() || anyMatch(m.setup, installsPython) || anyMatch(m.setup, makesVenv)
	if selection, found := firstMatch(m.setup, selectsPython); found && mayExist && !oldEnvironmentName.MatchString(selection.text) {
		selection.source.noteChanged(loginShellAdvice)
		return command{selection.source, loginShell}
	}
	if m.container != nil && !m.container.isOfficialImage {
		m.container.source.noteChanged(loginShellAdvice)
		return command{m.container.source, loginShell}
	}
	return command{}
}

// installRayFirst adapts the set-up commands to a node that installs Ray before it runs them.
func (m *machine) installRayFirst() {
	m.pythonVersion = optional(m.wheelPython)
	if m.container != nil && m.container.hasOldPython {
		if m.wheelPython == "" {
			m.pythonVersion = quote(ray.DefaultPython)
		}
		m.container.source.noteChanged("Its Python is too old for Ray %s, so each node installs a newer Python. Tasks then cannot import the image's packages. "+
			"Move to a newer image, or install those packages in setup_commands.", ray.DefaultVersion)
		m.addExtras(rayImageExtras...)
	}
	if m.container == nil {
		m.removeSudoFromPip()
	}
	for _, setup := range m.setup {
		switch {
		case usesEnvironment.MatchString(setup.text) || selectsPython.MatchString(setup.text):
			setup.source.noteChanged("This command uses a Python environment, but Ray runs in a different one, which the node creates before the set-up. " +
				"To run Ray in this command's environment, set activate.")
		case runsScript.MatchString(setup.text):
			setup.source.noteChanged("If the script makes the Python environment that Ray should run in, set activate to select it.")
		}
		if replacesRay.MatchString(setup.text) && !unlessRayExists.MatchString(setup.text) {
			setup.source.noteChanged("It may remove or replace the Ray that the node has just installed. Remove that step. To choose a version of Ray, set ray_version.")
		}
	}
}

// providePython gives plain Ubuntu the venv module and the pip that the set-up expects before Ray is installed.
func (m *machine) providePython() {
	needsPip := false
	for _, setup := range m.setup {
		if call := callsPip.FindStringIndex(setup.text); call != nil && !usesEnvironment.MatchString(setup.text[:call[0]]) {
			m.removeSudoFromPip()
			m.setup, needsPip = slices.Insert(m.setup, 0, command{setup.source, makeBaseEnvironment}), true
			setup.source.noteChanged("Plain Ubuntu has no pip, so an earlier set-up command now makes a virtual environment for it.")
			break
		}
		if selectsPython.MatchString(setup.text) && (anyMatch(m.setup, installsPython) || anyMatch(m.setup, makesVenv)) {
			break
		}
	}
	if needsPip || anyMatch(m.setup, makesVenv) {
		m.provide("python3 -c 'import ensurepip' 2>/dev/null || " + fmt.Sprintf(aptInstall, "python3-venv"))
	}
}

func (m *machine) removeSudoFromPip() {
	for i, setup := range m.setup {
		if sudoPip.MatchString(setup.text) {
			m.setup[i].text = sudoPip.ReplaceAllString(setup.text, "$1")
			setup.source.noteChanged("Its pip now runs without sudo, so that it installs into Ray's environment. " +
				"A script that runs in the system's Python no longer finds these packages.")
		}
	}
}
