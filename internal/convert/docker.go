package convert

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
)

// rayImageUser is the account of Ray's own images.
const rayImageUser = "ray"

// container is what the file tells of a machine's container.
type container struct {
	source *value
	image  string
	// isOfficialImage says that the image is one of Ray's own. setsUser says that run_options choose the account.
	isOfficialImage, hasOldPython, setsUser bool
}

var (
	// rayImage has the repository's suffix and the tag as its groups.
	rayImage   = regexp.MustCompile(`(?:^|/)(?:rayproject|anyscale)/ray(-ml|-llm)?(?::([\w.-]+))?(?:@|$)`)
	tagRelease = regexp.MustCompile(`^\d+\.\d+\.\d+`)
	tagPython  = regexp.MustCompile(`\bpy3(\d+)`)
	// rayImageExtras are the libraries of Ray that its images can import.
	rayImageExtras = []string{"data", "serve", "train", "tune"}
	// reservedSwitches and reservedRunOptions would undo, or clash with, how a node runs its container.
	reservedSwitches   = []string{"--rm", "--detach", "-d", "-i", "-t", "-it", "-dit", "-itd"}
	reservedRunOptions = slices.Concat(reservedSwitches, []string{"--name", "--net", "--network", "--entrypoint"})
	runSwitches        = slices.Concat(reservedSwitches, []string{"--privileged", "--init", "--read-only"})
)

func (c *converter) readDocker(t nodeType, m *machine) {
	docker := c.root.get("docker")
	image, options := docker.get("head_image"), docker.get("head_run_options")
	if !m.isHead {
		image = t.entry.get("docker", "worker_image").or(docker.get("worker_image"))
		options = t.entry.get("docker", "worker_run_options").or(docker.get("worker_run_options"))
	}
	if image.empty() {
		image = docker.get("image")
	}
	if image.text() == "" {
		return
	}
	// Files often repeat the common image for each role.
	docker.get("image").is(image.scalar)
	// Docker pulls only an image that the VM lacks.
	docker.get("pull_before_run").isFalse()
	m.container = readImage(image)
	var words []word
	for _, item := range slices.Concat(docker.get("run_options").each(), options.each()) {
		words = append(words, splitWords(item)...)
	}
	var kept []string
	for _, o := range readOptions(words, runSwitches) {
		kept = append(kept, c.readRunOption(o, m)...)
	}
	written := attributes{{"image", quote(image.text())}}
	written.add("run_options", list(kept))
	m.docker = written.object()
}

// readImage infers from the tag of one of Ray's own images whether its Ray and its Python are new enough.
func readImage(source *value) *container {
	found := &container{source: source, image: source.text()}
	match := rayImage.FindStringSubmatch(found.image)
	if match == nil {
		return found
	}
	tag, release := match[2], tagRelease.FindString(match[2])
	// The latest tags of ray-ml have stayed at Ray 2.30.
	hasOldRay := release != "" && ray.CheckRelease(release) != nil || match[1] == "-ml" && (tag == "" || strings.HasPrefix(tag, "latest"))
	// Without a Python in its tag, the image of an old Ray has 3.9 or older.
	found.isOfficialImage, found.hasOldPython = true, hasOldRay && match[1] != "-llm"
	if python := tagPython.FindStringSubmatch(tag); python != nil {
		found.hasOldPython = ray.CheckPython("3."+python[1]) != nil
	}
	if hasOldRay {
		source.noteChanged("Its Ray is too old for Rayfleet, so each node installs %s. Check that your code runs on that version, or move to a newer image.", ray.DefaultVersion)
	}
	return found
}

// splitWords reads an item of run_options, which Ray pastes into a command line.
func splitWords(item *value) []word {
	script, err := parseScript("docker " + strings.ReplaceAll(strings.ReplaceAll(item.arguments(), "\\\n", ""), "\n", " "))
	if err == nil && len(script.Stmts) == 1 && len(script.Stmts[0].Redirs) == 0 {
		if call, ok := script.Stmts[0].Cmd.(*syntax.CallExpr); ok {
			return readWords(item, call.Args[1:])
		}
	}
	item.drop("It has shell syntax besides the arguments of docker run. Write the arguments in run_options, one word in each element.")
	return nil
}

// readRunOption returns the words that an option adds to run_options.
func (c *converter) readRunOption(o option, m *machine) []string {
	m.container.setsUser = m.container.setsUser || o.name == "--user" || strings.HasPrefix(o.name, "-u")
	if m.lacksGPUs && (o.name == "--gpus" || o.String() == "--runtime=nvidia" && m.hasDefaultImage()) {
		o.source.note(o.part(), Blocks, "It asks Docker for GPUs on an instance type that has none. Remove it: Rayfleet gives the container the GPUs of any node that has them.")
	}
	switch {
	case (o.name == "-e" || o.name == "--env") && strings.Contains(o.text, "="):
		c.setVariable(m, o.word)
	case o.name == "-e" || o.name == "--env":
		o.drop("It copies a variable from the VM's shell, but Rayfleet does not start Docker from that shell. Set the variable in env or secret_env.")
	case slices.Contains(reservedRunOptions, o.name):
		o.drop("Rayfleet names and starts the container itself, on the VM's network, so there is nothing to do.")
	case !o.literal:
		o.drop(shellAdvice, "run_options")
	case len(c.findSecrets(o.String())) > 0:
		o.drop(credentialAdvice)
	case o.name == "" && !strings.HasPrefix(o.text, "-"):
		o.drop("It belongs to no option, so Docker would take it as the image. Add it to run_options after its option.")
	case len(o.name) == len("-v") && o.text != "":
		return []string{o.name, o.text}
	default:
		return []string{o.String()}
	}
	return nil
}
