package convert

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Ray's defaults on both clouds.
const (
	defaultName        = "default"
	defaultMaxWorkers  = 2
	defaultIdleMinutes = 5
)

// Files say "never" with a number that may not fit in a duration.
const longestIdle = 100 * 365 * 24 * time.Hour

// nodeType is where one kind of node is declared, in either form of the file.
type nodeType struct {
	// entry has the keys of an entry of available_node_types, and is missing in the legacy form.
	entry, config, resources, least *value
}

// group is a node type and its worker group, which share a name.
type group struct {
	*machine
	name string
	// most is negative if only the cluster limits the group.
	least, most int
	idle        time.Duration
}

// label is the group's name in Terraform.
func (g *group) label() string {
	if g.name[0] <= '9' {
		return "workers_" + strings.ReplaceAll(g.name, "-", "_")
	}
	return strings.ReplaceAll(g.name, "-", "_")
}

func (c *converter) readNodeTypes() {
	limit := c.root.get("max_workers")
	if c.maxWorkers = limit.count(defaultMaxWorkers); !limit.given() {
		c.assumed("max_workers").remark("Ray's default of %d is written out. Raise it to let the cluster grow.", defaultMaxWorkers)
	}
	if types := c.root.get("available_node_types"); !types.empty() {
		c.readAvailableTypes(types)
	} else {
		c.readLegacyTypes()
	}
	least := 0
	for _, g := range c.groups {
		least += g.least
	}
	if least > c.maxWorkers {
		limit.fail("is %d, and the node types' min_workers add up to %d, which Ray refuses too; raise the one or lower the others", c.maxWorkers, least)
	}
}

// assumed is a place for notes about what Ray does when a key is missing.
func (c *converter) assumed(path string) *value { return &value{file: c.file, path: path} }

func (c *converter) readAvailableTypes(types *value) {
	declared := func(entry *value) nodeType {
		return nodeType{entry: entry, config: entry.get("node_config"), resources: entry.get("resources"), least: entry.get("min_workers")}
	}
	head := c.findHead(types)
	c.readHead(declared(head))
	for _, entry := range types.entries() {
		if entry == head && entry.get("max_workers").count(0) == 0 {
			if least := entry.get("min_workers"); least.count(0) > 0 {
				least.drop("The head's type has no workers unless it has max_workers. To have some, add that key and convert again.")
			}
			continue
		}
		if !entry.given() {
			entry.note("", Dropped, "The node type is empty. Fill it in and convert again, if you need it.")
			continue
		}
		if g := c.addGroup(entry.key, declared(entry)); g != nil && g.name != entry.key {
			entry.note("now "+g.name, Changed, `A group's name is unique, is not "head", and has only lowercase letters, digits, - and _. `+
				"Update any selector on the label %s.", scheduling.LabelGroup)
		}
	}
}

func (c *converter) findHead(types *value) *value {
	named := c.root.get("head_node_type")
	if name := named.text(); name != "" {
		entries := types.entries()
		i := slices.IndexFunc(entries, func(entry *value) bool { return entry.key == name })
		if i < 0 {
			i = slices.IndexFunc(entries, func(entry *value) bool { return named.is(entry.key) })
		}
		if i < 0 || !entries[i].given() {
			named.fail("is not among available_node_types; name one of those")
			return named
		}
		return entries[i]
	}
	if head := types.get(c.cloud.defaultHead); head.given() {
		return head
	}
	candidates := types.entries()
	if len(candidates) > 1 {
		candidates = slices.DeleteFunc(slices.Clone(candidates), func(entry *value) bool { return !strings.Contains(strings.ToLower(entry.key), "head") })
	}
	if len(candidates) != 1 {
		types.fail("has no %s, and there is no head_node_type; add one that names the head's type", c.cloud.defaultHead)
		return named
	}
	candidates[0].remark("There is no head_node_type, so this is taken as the head. If it is not, add that key and convert again.")
	return candidates[0]
}

// readLegacyTypes reads head_node and worker_nodes, with Ray's default machine for one that is missing.
func (c *converter) readLegacyTypes() {
	// Anyscale's compute configs describe the head there, and the default machines would pass for theirs.
	if named := c.root.get("head_node_type"); len(named.children) > 0 {
		named.fail(`describes a machine, and "ray up" takes only a name there; move the machines to available_node_types`)
	}
	declared := func(key string) nodeType {
		config, least := c.root.get(key), c.root.get("min_workers")
		if config.empty() {
			config, least = c.defaultNode(key), c.assumed("min_workers")
		}
		return nodeType{entry: c.assumed(key), config: config, resources: config.get("resources"), least: least}
	}
	c.readHead(declared("head_node"))
	if c.maxWorkers > 0 || !c.root.get("worker_nodes").empty() {
		c.addGroup("worker", declared("worker_nodes"))
	}
}

func (c *converter) defaultNode(key string) *value {
	node := c.assumed(map[string]string{"head_node": "the head's machine", "worker_nodes": "the workers' machine"}[key])
	node.remark("Ray's default is written out. Check the instance type, the disk and the market.")
	defaults, err := parse([]byte(c.cloud.defaultNodes))
	if err != nil {
		panic(err)
	}
	found := c.expand(defaults, c.assumed(""), 0).get(key)
	found.placeAt(node)
	return found
}

// placeAt has notes about a value that is not in the file name another place.
func (v *value) placeAt(place *value) {
	v.path, v.line = place.path, place.line
	for _, child := range v.children {
		child.placeAt(place)
	}
}

func (c *converter) readHead(t nodeType) {
	if isTPU(t.config) {
		t.config.fail("is a TPU VM, which Rayfleet does not launch; give the head a machineType instead")
	}
	c.head = c.readMachine(t, true)
	c.head.offerHeadResources()
}

func (c *converter) addGroup(name string, t nodeType) *group {
	if isTPU(t.config) {
		t.entry.or(t.config).drop("Rayfleet does not launch TPU VMs. Keep this work on Ray's launcher or KubeRay.")
		return nil
	}
	if len(c.findSecrets(name)) > 0 {
		name = ""
	}
	g := &group{machine: c.readMachine(t, false), least: t.least.count(0), most: -1}
	c.nameGroup(g, validName(name, "worker"))
	if most := t.entry.get("max_workers"); !most.empty() {
		if g.most = most.count(0); g.least > g.most {
			g.least = g.most
			t.least.drop("It is above max_workers, which wins, so min_replicas is %d. Raise both if you need more.", g.most)
		}
	}
	var seconds float64
	if own := t.entry.get("idle_timeout_s"); !own.empty() {
		seconds = own.number(0)
	} else {
		seconds = 60 * c.root.get("idle_timeout_minutes").number(defaultIdleMinutes)
	}
	g.idle = time.Duration(min(seconds, longestIdle.Seconds()) * float64(time.Second)).Round(time.Millisecond)
	c.groups = append(c.groups, g)
	return g
}

func (c *converter) nameGroup(g *group, name string) {
	if name == fleet.HeadGroup {
		name += "-workers"
	}
	g.name = name
	for number := len(c.groups) + 1; c.labels[g.label()]; number++ {
		suffix := fmt.Sprint("-", number)
		g.name = name[:min(len(name), longestName-len(suffix))] + suffix
	}
	c.labels[g.label()] = true
}

// offerHeadResources covers a difference that no key shows: Ray's head offers the CPUs and GPUs that the file does not declare, and ours only with run_tasks.
func (m *machine) offerHeadResources() {
	_, declaresCPUs := m.resources[scheduling.CPU]
	_, declaresGPUs := m.resources[scheduling.GPU]
	m.runsTasks = !declaresCPUs || !declaresGPUs && !m.lacksGPUs
}
