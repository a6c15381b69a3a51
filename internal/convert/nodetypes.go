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
const maxIdleTimeout = 100 * 365 * 24 * time.Hour

// nodeType is where one kind of node is declared, in either form of the file.
type nodeType struct {
	// entry has the keys of an entry of available_node_types, and is missing in the legacy form.
	entry, config, resources, minWorkers *value
}

// group is a node type and its worker group, which share a name.
type group struct {
	*machine
	name string
	// maxWorkers is negative if only the cluster limits the group.
	minWorkers, maxWorkers int
	idle                   time.Duration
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
		c.assumed("max_workers").noteChanged("Ray's default of %d is used. Raise max_workers to let the cluster grow.", defaultMaxWorkers)
	}
	if types := c.root.get("available_node_types"); !types.empty() {
		c.readAvailableTypes(types)
	} else {
		c.readLegacyTypes()
	}
	minWorkers := 0
	for _, g := range c.groups {
		minWorkers += g.minWorkers
	}
	if minWorkers > c.maxWorkers {
		limit.fail("is %d, but the node types' min_workers add up to %d, which Ray rejects too; raise max_workers or lower min_workers", c.maxWorkers, minWorkers)
	}
}

// assumed is a place for notes about what Ray does when a key is missing.
func (c *converter) assumed(path string) *value { return &value{file: c.file, path: path} }

func (c *converter) readAvailableTypes(types *value) {
	declared := func(entry *value) nodeType {
		return nodeType{entry: entry, config: entry.get("node_config"), resources: entry.get("resources"), minWorkers: entry.get("min_workers")}
	}
	head := c.findHead(types)
	c.readHead(declared(head))
	for _, entry := range types.entries() {
		if entry == head && entry.get("max_workers").count(0) == 0 {
			if minWorkers := entry.get("min_workers"); minWorkers.count(0) > 0 {
				minWorkers.drop("The head's type has no workers unless it has max_workers. To have some, add that key and convert again.")
			}
			continue
		}
		if !entry.given() {
			entry.note("", Dropped, "The node type is empty. Fill it in and convert again, if you need it.")
			continue
		}
		if g := c.addGroup(entry.key, declared(entry)); g != nil && g.name != entry.key {
			entry.note("now "+g.name, Changed, `A group's name must be unique, must not be "head", and may have only lowercase letters, digits, - and _. `+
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
	candidates[0].noteChanged("There is no head_node_type, so this is taken as the head. If it is not, add that key and convert again.")
	return candidates[0]
}

// readLegacyTypes reads head_node and worker_nodes, with Ray's default machine for one that is missing.
func (c *converter) readLegacyTypes() {
	// Anyscale's compute configs describe the head there, and converting one would silently give Ray's default machines.
	if named := c.root.get("head_node_type"); len(named.children) > 0 {
		named.fail(`describes a machine, and "ray up" takes only a name there; move the machines to available_node_types`)
	}
	declared := func(key string) nodeType {
		config, minWorkers := c.root.get(key), c.root.get("min_workers")
		if config.empty() {
			config, minWorkers = c.defaultNode(key), c.assumed("min_workers")
		}
		return nodeType{entry: c.assumed(key), config: config, resources: config.get("resources"), minWorkers: minWorkers}
	}
	c.readHead(declared("head_node"))
	if c.maxWorkers > 0 || !c.root.get("worker_nodes").empty() {
		c.addGroup("worker", declared("worker_nodes"))
	}
}

func (c *converter) defaultNode(key string) *value {
	node := c.assumed(map[string]string{"head_node": "the head's machine", "worker_nodes": "the workers' machine"}[key])
	node.noteChanged("Ray's default machine is used. Check the instance type, the disk and the market.")
	defaults, err := parse([]byte(c.cloud.defaultNodes))
	if err != nil {
		panic(err)
	}
	found := c.expand(defaults, c.assumed(""), 0).get(key)
	found.setLocation(node)
	return found
}

// setLocation sets the path and line that notes give for a default value, which is not in the file.
func (v *value) setLocation(place *value) {
	v.path, v.line = place.path, place.line
	for _, child := range v.children {
		child.setLocation(place)
	}
}

func (c *converter) readHead(t nodeType) {
	if isTPU(t.config) {
		t.config.fail("is a TPU VM, which Rayfleet does not launch; give the head a machineType instead")
	}
	c.head = c.readMachine(t, true)
	c.head.chooseRunTasks()
}

func (c *converter) addGroup(name string, t nodeType) *group {
	if isTPU(t.config) {
		t.entry.or(t.config).drop("Rayfleet does not launch TPU VMs. Keep this work on Ray's launcher or KubeRay.")
		return nil
	}
	if len(c.findSecrets(name)) > 0 {
		name = ""
	}
	g := &group{machine: c.readMachine(t, false), minWorkers: t.minWorkers.count(0), maxWorkers: -1}
	c.nameGroup(g, validName(name, "worker"))
	if maxWorkers := t.entry.get("max_workers"); !maxWorkers.empty() {
		if g.maxWorkers = maxWorkers.count(0); g.minWorkers > g.maxWorkers {
			g.minWorkers = g.maxWorkers
			t.minWorkers.drop("It is above max_workers, so min_replicas is lowered to %d. Raise both if you need more.", g.maxWorkers)
		}
	}
	var seconds float64
	if own := t.entry.get("idle_timeout_s"); !own.empty() {
		seconds = own.number(0)
	} else {
		seconds = 60 * c.root.get("idle_timeout_minutes").number(defaultIdleMinutes)
	}
	g.idle = time.Duration(min(seconds, maxIdleTimeout.Seconds()) * float64(time.Second)).Round(time.Millisecond)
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
		g.name = name[:min(len(name), maxNameLength-len(suffix))] + suffix
	}
	c.labels[g.label()] = true
}

// chooseRunTasks sets run_tasks unless the file declares the head's CPUs and GPUs.
// Under ray up, the head runs tasks on the ones that it detects. Under Rayfleet, it does so only with run_tasks.
func (m *machine) chooseRunTasks() {
	_, declaresCPUs := m.resources[scheduling.CPU]
	_, declaresGPUs := m.resources[scheduling.GPU]
	m.runsTasks = !declaresCPUs || !declaresGPUs && !m.lacksGPUs
}
