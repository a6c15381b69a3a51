package convert

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// defaultUser is Ray's default ssh_user, and the account of Rayfleet's default images.
	defaultUser   = "ubuntu"
	createAccount = "(id -u %[1]s || useradd -m -s /bin/bash %[1]s) && echo '%[1]s ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/ray-user"
	// aptInstall waits for apt's lock, which a new VM's own updates hold at first.
	aptInstall = "{ apt-get update; apt-get install -y -o DPkg::Lock::Timeout=300 %s; }"
)

var (
	// cloudRegistryLogin is a command that only logs in to ECR or Artifact Registry, and cloudRegistry an image in one of them.
	cloudRegistryLogin = regexp.MustCompile(`^(sudo )?((aws ecr get-login-password|gcloud auth print-access-token)\b[^\n;&|]*\| *(sudo )?docker login\b[^\n;&|]*|` +
		`(eval )?"?\$\(aws ecr get-login\b[^\n;&|]*|(yes \| *)?(gcloud auth|docker-credential-gcr) configure-docker\b[^\n;&|]*)$`)
	cloudRegistry = regexp.MustCompile(`^(\d+\.dkr\.ecr\.[\w.-]+|([\w-]+\.)?gcr\.io|[\w-]+-docker\.pkg\.dev)/`)
	joinsDocker   = regexp.MustCompile(`^sudo (usermod (-aG|-a -G) docker \S+|gpasswd -a \S+ docker)$`)
	// usesDockerConfig runs as root, because a node pulls its image with root's logins.
	usesDockerConfig = regexp.MustCompile(`(^|[\s;&|(])docker +[a-z]|\bconfigure-docker\b|\baws ecr get-login\b`)

	// launcherTools are programs that the image of Ray's launcher has and plain Ubuntu lacks.
	launcherTools = []struct {
		name            string
		used, installed *regexp.Regexp
		install         string
	}{
		{
			"docker", regexp.MustCompile(`(^|[\n;&|(]|\bsudo) *docker +[a-z]|\bsystemctl [a-z -]+ docker\b`), regexp.MustCompile(`\binstall\b.*\bdocker|get[.-]docker`),
			"command -v docker >/dev/null || " + fmt.Sprintf(aptInstall, "docker.io"),
		},
		{
			"aws", regexp.MustCompile(`(^|[\n;&|(]|\bsudo) *aws +[a-z-]`), regexp.MustCompile(`\baws-?cli`),
			"command -v aws >/dev/null || snap install aws-cli --classic",
		},
	}
)

// sshUser returns the account that ran a machine's commands under ray up. If the image may lack it, sshUser adds a command that creates it.
func (c *converter) sshUser(m *machine) string {
	source := c.root.get("auth", "ssh_user")
	name := source.text()
	if err := fleet.CheckUser(name); err != nil {
		source.drop("%s Commands run as %s instead.", refusal(err), defaultUser)
		name = defaultUser
	}
	if name != "root" && (c.cloud.createsAccounts || m.hasDefaultImage() && name != defaultUser) {
		// It comes first, where the machines can share it.
		m.addedHostCommands = distinct(slices.Insert(m.addedHostCommands, 0, fmt.Sprintf(createAccount, name)))
	}
	return name
}

// provide adds a host command that makes up for something that Ray's launcher, or its image, gave a VM.
func (m *machine) provide(text string) {
	m.addedHostCommands = distinct(append(m.addedHostCommands, text))
}

// addHostCommand reads an initialization command of a machine that has a container.
func (c *converter) addHostCommand(source *value, m *machine) {
	switch text := strings.TrimSpace(source.script()); {
	case cloudRegistryLogin.MatchString(text) && cloudRegistry.MatchString(m.container.image):
		source.drop("A node logs in to its cloud's registry with its own identity. Let the identities of the head and the workers read the image.")
	case joinsDocker.MatchString(text):
		source.drop("A node calls Docker as root, so there is nothing to do.")
	default:
		if host, kept := c.readCommand(source, text, m); kept {
			m.host = append(m.host, host)
		}
	}
}

// hostCommandsOf returns a machine's host_commands. They run as root, so those that depend on their account switch to the SSH user.
func (c *converter) hostCommandsOf(m *machine) []string {
	var texts []string
	for _, host := range m.host {
		if usesDockerConfig.MatchString(host.text) {
			host.source.noteChanged("It ran as the SSH user. It now runs as root, because root pulls the image. Check any path that has ~ or $HOME.")
		} else if !onlyCallsSudo(host.text) {
			host.text = asUser(c.sshUser(m), host.text)
		}
		texts = append(texts, host.text)
	}
	return slices.Concat(m.addedHostCommands, texts)
}

// asUser keeps the environment, which has secret_env.
func asUser(name, text string) string {
	return fmt.Sprintf("cd ~%[1]s && runuser -u %[1]s -- bash -lc '%s'", name, strings.ReplaceAll(text, "'", `'\''`))
}

// onlyCallsSudo reports whether a command does the same whichever account runs it.
func onlyCallsSudo(text string) bool {
	script, err := parseScript(text)
	return err == nil && !strings.ContainsAny(text, "~$`") && !strings.Contains(text, "./") &&
		!slices.ContainsFunc(stepsOf(script.Stmts), func(s step) bool {
			_, isCall := s.Cmd.(*syntax.CallExpr)
			return !isCall || programOf(s.Stmt) != "sudo" || len(s.Redirs) > 0
		})
}

// provideTools installs what a machine's commands call on the VM and its image no longer has.
func (m *machine) provideTools() {
	if !m.hasDefaultImage() {
		return
	}
	onVM := m.commandsOnVM()
	for _, tool := range launcherTools {
		if user, found := firstMatch(onVM, tool.used); found && !anyMatch(onVM, tool.installed) {
			m.provide(tool.install)
			user.source.noteChanged("It calls %s, which plain Ubuntu lacks, so a host command now installs that program first.", tool.name)
		}
	}
}

// commandsOnVM returns the file's commands that run outside any container.
func (m *machine) commandsOnVM() []command {
	if m.container != nil {
		return m.host
	}
	return m.setup
}
