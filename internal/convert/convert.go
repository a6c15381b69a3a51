// Package convert turns a cluster file of `ray up` into a Terraform configuration.
//
// Reading a value marks it as used, and every value that is unused at the end gets a note. So even a setting that this package
// does not know is reported. Notes and errors name settings without quoting their values, because any value may be a credential.
package convert

import (
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Result is a converted cluster file.
type Result struct {
	// HCL is formatted, and begins with the notes as comments.
	HCL   string
	Notes Notes
}

// dialect is what differs between the clouds' files.
type dialect struct {
	name, storeScheme, secretService string
	// defaultHead is the head_node_type, and defaultNodes the machines, that Ray assumes.
	defaultHead, defaultNodes string
	// createsAccounts says that under ray up the cloud created the SSH user's account, so the image may lack that account.
	createsAccounts bool
	// readNode reads one node_config, and readProvider the provider once all of those are read.
	readNode     func(c *converter, config *value, m *machine)
	readProvider func(c *converter, provider *value)
}

// converter builds the configuration. Its steps record the first error in file.err instead of returning it.
type converter struct {
	*file
	cloud dialect

	name       string
	maxWorkers int
	rayVersion string
	head       *machine
	groups     []*group
	// labels are the groups' names in Terraform.
	labels    map[string]bool
	shared    settings
	requested requestedNetwork
	// leftOut are the destinations of the mounts that are not carried over.
	leftOut []string
	// provider is the aws or gcp attribute of the provider block, and network the cluster's attributes about its network.
	provider, network attributes

	variables []variable
	// secretNames has the environment variable that stands for each credential.
	secretNames map[string]string
}

// Convert reads an AWS or GCP cluster file.
func Convert(input io.Reader) (Result, error) {
	f, err := load(input)
	if err != nil {
		return Result{}, err
	}
	c := &converter{file: f, labels: map[string]bool{}, secretNames: map[string]string{}}
	c.collectSecrets(c.root)
	for _, step := range []func(){c.readIdentity, c.readFiles, c.readNodeTypes, c.readProvider, c.inherit} {
		if step(); c.err != nil {
			return Result{}, c.err
		}
	}
	noteUnused(c.root)
	notes := c.notes.sorted()
	return Result{HCL: c.write(notes), Notes: notes}, nil
}

func (c *converter) readIdentity() {
	switch cloud := c.root.get("provider", "type"); strings.ToLower(cloud.text()) {
	case "aws":
		c.cloud = awsDialect
	case "gcp":
		c.cloud = gcpDialect
	case "":
		cloud.fail("is missing; set it to aws or gcp")
	default:
		cloud.fail("is %q, and only aws and gcp can be converted; to run Rayfleet on this machine instead, use an empty provider block", cloud.text())
	}
	name := c.root.get("cluster_name")
	if name.text() == "" {
		c.name = defaultName
		c.assumed(name.path).noteChanged("The cluster gets Ray's default name. Change name if you passed --cluster-name to ray up.")
	} else if c.name = validName(name.text(), "ray"); c.name != name.text() {
		name.noteChanged("A name has at most 63 lowercase letters, digits, - and _, so the cluster is now named %q.", c.name)
	}
}

func (c *converter) readProvider() {
	provider := c.root.get("provider")
	provider.get("cache_stopped_nodes").isFalse()
	c.cloud.readProvider(c, provider)
	c.addSharedAttributes()
	c.variable("bucket", "string", "An existing bucket, in which Rayfleet keeps the cluster's documents.")
	c.provider.add("store", expression(`"`+c.cloud.storeScheme+`://${var.bucket}"`))
}

const maxNameLength = 63

var (
	accents    = regexp.MustCompile(`\p{Mn}`)
	notInNames = regexp.MustCompile(`[^a-z0-9_-]+`)
)

// validName returns the nearest name that fleet.CheckName accepts.
func validName(name, fallback string) string {
	name = notInNames.ReplaceAllString(accents.ReplaceAllString(strings.ToLower(norm.NFKD.String(name)), ""), "-")
	name = strings.TrimLeft(name, "-_")
	if name = strings.TrimRight(name[:min(len(name), maxNameLength)], "-_"); name == "" {
		return fallback
	}
	return name
}
