package convert

import (
	"regexp"
	"slices"
	"strings"
)

// command is Bash that a node runs, and the place in the file that it is from.
type command struct {
	source *value
	text   string
}

func textsOf(commands []command) []string {
	var texts []string
	for _, each := range commands {
		texts = append(texts, each.text)
	}
	return texts
}

// firstMatch returns the first command that has the pattern.
func firstMatch(commands []command, pattern *regexp.Regexp) (command, bool) {
	for _, each := range commands {
		if pattern.MatchString(each.text) {
			return each, true
		}
	}
	return command{}, false
}

func anyMatch(commands []command, pattern *regexp.Regexp) bool {
	_, found := firstMatch(commands, pattern)
	return found
}

// commandNotes are for what a command did under Ray's launcher and does not do now.
var commandNotes = []struct {
	command *regexp.Regexp
	text    string
}{
	{regexp.MustCompile(`\bRAY_HEAD_IP\b`), "RAY_HEAD_IP is not set now. Move what needs the head's address into a task or a rayfleet_job."},
	{regexp.MustCompile(`/etc/environment\b`), "Nothing reads /etc/environment now, because nothing logs in over SSH. Put its variables in env."},
	{startsOrStopsRay, "Rayfleet starts Ray after these commands, and terminates a node whose Ray stops. Remove ray start and ray stop."},
	{commandPlaceholder, "It seems to have a template's placeholder, which is copied as it is. Fill it in."},
}

// readSetup gives a machine the commands that Ray would run on it, in Ray's order.
func (c *converter) readSetup(t nodeType, m *machine) {
	initial, common, own := c.root.get("initialization_commands"), c.root.get("setup_commands"), c.root.get("head_setup_commands")
	lists := []*value{common, own}
	if !m.isHead {
		initial, lists = t.entry.get("initialization_commands").or(initial), []*value{common, c.root.get("worker_setup_commands")}
		if own = t.entry.get("worker_setup_commands"); own.given() {
			if lists = []*value{own}; !common.empty() {
				own.noteChanged("As in Ray, these replace setup_commands too, not only worker_setup_commands. Add any of those that this type needs.")
			}
		}
	}
	if m.container == nil {
		// They ran as the SSH user and after the files were copied, which is how setup_commands run and host_commands do not.
		m.user, lists = quote(c.sshUser(m)), slices.Insert(lists, 0, initial)
	} else {
		for _, source := range initial.commands() {
			c.addHostCommand(source, m)
		}
	}
	for _, list := range lists {
		for _, source := range list.commands() {
			c.addSetup(source, source.script(), m)
		}
	}
}

func (c *converter) addSetup(source *value, text string, m *machine) {
	if m.container != nil && strings.HasPrefix(text, "docker") {
		source.drop(`Ray's launcher ran it on the VM, because it begins with "docker". Add it to host_commands if it can run before the container starts.`)
		return
	}
	if setup, kept := c.readCommand(source, text, m); kept {
		m.setup = append(m.setup, c.readRayInstall(setup, m))
	}
}

// readCommand takes the credentials out of a command. It reports false if the command is empty or had to be dropped.
func (c *converter) readCommand(source *value, text string, m *machine) (command, bool) {
	text = c.withoutSecrets(source, strings.TrimSpace(text), m)
	for _, note := range commandNotes {
		if note.command.MatchString(text) {
			source.noteChanged("%s", note.text)
		}
	}
	return command{source, text}, text != ""
}
