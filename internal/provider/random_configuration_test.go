//go:build acceptance

package provider

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

const (
	nodeTypeType = "rayfleet_node_type"
	groupType    = "rayfleet_worker_group"
	jobType      = "rayfleet_job"
	requestType  = "rayfleet_capacity_request"
)

// leafTypes are those that nothing refers to.
var leafTypes = []string{groupType, jobType, requestType}

// block is one resource of a configuration.
type block struct {
	typeName, label, name string
	// setting is an attribute that is updated in place.
	setting  int
	nodeType *block
	extra    string
}

func (b *block) address() string { return b.typeName + "." + b.label }

// configuration is one cluster, which comes first, and its members.
type configuration struct {
	*rand.Rand
	blocks []*block
	moves  string
	serial int
}

func newConfiguration(seed uint64) *configuration {
	c := &configuration{Rand: rand.New(rand.NewPCG(seed, 0))}
	for _, typeName := range []string{clusterType, nodeTypeType, nodeTypeType, groupType, groupType, jobType, jobType, requestType} {
		c.add(typeName)
	}
	return c
}

func (c *configuration) fresh(prefix string) string {
	c.serial++
	return fmt.Sprint(prefix, c.serial)
}

func (c *configuration) add(typeName string) *block {
	b := &block{typeName: typeName, label: c.fresh("block"), name: c.fresh("name"), setting: 10}
	if typeName == groupType {
		b.nodeType = c.pick(nodeTypeType)
	}
	c.blocks = append(c.blocks, b)
	return b
}

func (c *configuration) remove(b *block) {
	c.blocks = slices.DeleteFunc(c.blocks, func(other *block) bool { return other == b })
}

func (c *configuration) ofType(typeNames ...string) []*block {
	return slices.DeleteFunc(slices.Clone(c.blocks), func(b *block) bool { return !slices.Contains(typeNames, b.typeName) })
}

func (c *configuration) pick(typeNames ...string) *block {
	blocks := c.ofType(typeNames...)
	return blocks[c.IntN(len(blocks))]
}

// isRemovable reports whether a block can be removed and leave one of its type.
func (c *configuration) isRemovable(b *block) bool {
	return slices.Contains(leafTypes, b.typeName) && len(c.ofType(b.typeName)) > 1
}

func (c *configuration) nameOf(b *block) objectName {
	if b.typeName == clusterType {
		return objectName{clusterType, b.name}
	}
	return objectName{b.typeName, c.blocks[0].name + "/" + b.name}
}

func (c *configuration) String() string {
	var text strings.Builder
	for _, b := range c.blocks {
		fmt.Fprintf(&text, "resource %q %q {\n name = %q\n %s\n}\n", b.typeName, b.label, b.name, b.config(c.blocks[0]))
	}
	return text.String() + c.moves
}

func (b *block) config(cluster *block) string {
	lines := []string{b.extra}
	if b != cluster {
		lines = append(lines, "cluster = "+cluster.address()+".id")
	}
	if b.nodeType != nil {
		lines = append(lines, "node_type = "+b.nodeType.address()+".name")
	}
	return strings.Join(append(lines, fmt.Sprintf(map[string]string{
		clusterType:  "max_workers = %d",
		nodeTypeType: "hourly_price = %d",
		groupType:    "priority = %d\n min_replicas = 1",
		jobType:      "max_retries = %d\n entrypoint = \"true\"",
		requestType:  "quantity = %d\n resources = { CPU = 1 }",
	}[b.typeName], b.setting)), "\n ")
}

// edit is one change to a configuration.
type edit struct {
	description string
	// replaced are the blocks whose objects the apply may delete.
	replaced []*block
	args     []string
	taints   *block
}

func (c *configuration) randomEdit() edit {
	b := c.blocks[c.IntN(len(c.blocks))]
	was := b.address()
	switch choice := c.IntN(12); {
	case choice == 0 && c.isRemovable(b):
		c.remove(b)
		return edit{description: "remove " + was}
	// With more than ten creates at once, Terraform's default parallelism could keep the deletes from starting.
	case choice <= 1 && len(c.blocks) < parallelism-1:
		return edit{description: "add " + c.add(leafTypes[c.IntN(len(leafTypes))]).address()}
	case choice <= 2:
		b.setting++
		return edit{description: "edit " + was}
	case choice == 3:
		b.label = c.fresh("block")
		c.moves += fmt.Sprintf("moved {\n from = %s\n to = %s\n}\n", was, b.address())
		return edit{description: "move " + was + " to " + b.address()}
	case choice == 4:
		b.name = c.fresh("name")
		return edit{description: "change the name of " + was, replaced: []*block{b}}
	case choice == 5:
		return edit{description: "replace " + was, replaced: []*block{b}, args: []string{"-replace", was}}
	case choice == 6:
		return edit{description: "taint " + was, replaced: []*block{b}, taints: b}
	case choice <= 8 && len(c.ofType(b.typeName)) > 1:
		other := b
		for other == b {
			other = c.pick(b.typeName)
		}
		b.name, other.name = other.name, b.name
		return edit{description: "swap the names of " + was + " and " + other.address(), replaced: []*block{b, other}}
	default:
		b.label = c.fresh("block")
		return edit{description: "rename the block " + was + " to " + b.address(), replaced: []*block{b}}
	}
}
