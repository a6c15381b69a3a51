package gcptest

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/vm/vmtest"
)

const maxPage = 500

type instance struct {
	name, zone, ip string
	created        time.Time
	properties     *computepb.InstanceProperties
	// preempted is closed at the notice.
	preempted chan struct{}

	status      string
	machine     *vmtest.Machine
	metadataURL string
}

func (i *instance) id() string { return i.name + "." + i.zone }

func (i *instance) startupScript() string {
	for _, item := range i.properties.GetMetadata().GetItems() {
		if item.GetKey() == "startup-script" {
			return item.GetValue()
		}
	}
	return ""
}

func (e *Emulator) find(id string) *instance {
	for _, i := range e.instances {
		if i.id() == id {
			return i
		}
	}
	return nil
}

func (e *Emulator) create(name, zone string, properties *computepb.InstanceProperties) {
	i := &instance{
		name: name, zone: zone, ip: nextAddress(), created: time.Now(),
		properties: properties, preempted: make(chan struct{}), status: "RUNNING",
	}
	e.instances = append(e.instances, i)
	if e.booting {
		i.machine = vmtest.Boot(e.t, i.startupScript(), e.metadataOf(i), func() { e.Stop(i.id()) }, e.bootEnv...)
	}
}

// BootVMs implements vmtest.Emulator.
func (e *Emulator) BootVMs(env ...string) { e.locked(func() { e.booting, e.bootEnv = true, env }) }

// Stop does to a VM what its power-off does: it stays, with its disk, as TERMINATED.
func (e *Emulator) Stop(id string) {
	e.locked(func() {
		if i := e.find(id); i != nil {
			i.status = "TERMINATED"
			i.unplug()
		}
	})
}

func (i *instance) unplug() {
	if i.machine != nil {
		i.machine.Unplug()
	}
}

func (e *Emulator) deleteInstance(c call) (proto.Message, *apiError) {
	victims := e.find(c.path["instance"] + "." + c.path["zone"])
	if victims == nil {
		return nil, notFound("instances/" + c.path["instance"])
	}
	victims.unplug()
	for _, group := range e.endpointGroups {
		group.drop(func(endpoint Endpoint) bool { return endpoint.VM == victims.id() })
	}
	e.instances = slices.DeleteFunc(e.instances, func(i *instance) bool { return i == victims })
	return &computepb.Operation{Name: new("delete-" + victims.name), Status: computepb.Operation_RUNNING.Enum()}, nil
}

// Instances implements vmtest.Emulator.
func (e *Emulator) Instances() []vmtest.Instance {
	e.mu.Lock()
	defer e.mu.Unlock()
	var all []vmtest.Instance
	for _, i := range e.instances {
		all = append(all, vmtest.Instance{
			ID: i.id(), Zone: i.zone, Market: marketOf(i.properties), Tags: maps.Clone(i.properties.GetLabels()), UserData: i.startupScript(),
			PublicIP: len(i.properties.GetNetworkInterfaces()[0].GetAccessConfigs()) > 0, Machine: i.machine,
		})
	}
	return all
}

// Properties returns what a VM was launched with, or nil if there is no such VM.
func (e *Emulator) Properties(id string) *computepb.InstanceProperties {
	e.mu.Lock()
	defer e.mu.Unlock()
	if i := e.find(id); i != nil {
		return proto.CloneOf(i.properties)
	}
	return nil
}

var labelTerm = regexp.MustCompile(`\(labels\.([a-z0-9_-]+) = "([^"]*)"\)`)

func (e *Emulator) aggregatedList(c call) (proto.Message, *apiError) {
	filter := c.query.Get("filter")
	if strings.TrimSpace(labelTerm.ReplaceAllString(filter, "")) != "" {
		return nil, invalid("The emulator filters only by labels, not by %q.", filter)
	}
	terms := labelTerm.FindAllStringSubmatch(filter, -1)
	matches := slices.DeleteFunc(slices.Clone(e.instances), func(i *instance) bool {
		return e.unlisted || slices.Contains(e.unreachable, i.zone) ||
			slices.ContainsFunc(terms, func(term []string) bool { return i.properties.GetLabels()[term[1]] != term[2] })
	})
	slices.SortFunc(matches, func(a, b *instance) int { return strings.Compare(a.id(), b.id()) })
	matches = slices.DeleteFunc(matches, func(i *instance) bool { return i.id() <= c.query.Get("pageToken") })

	page := &computepb.InstanceAggregatedList{Items: map[string]*computepb.InstancesScopedList{}}
	size, _ := strconv.Atoi(c.query.Get("maxResults"))
	if size = min(cmp.Or(size, maxPage), maxPage); len(matches) > size {
		matches = matches[:size]
		page.NextPageToken = new(matches[size-1].id())
	}
	for _, zone := range Zones {
		page.Items["zones/"+zone] = &computepb.InstancesScopedList{}
	}
	for _, zone := range e.unreachable {
		page.Unreachables = append(page.Unreachables, "zones/"+zone)
	}
	for _, i := range matches {
		scope := page.Items["zones/"+i.zone]
		scope.Instances = append(scope.Instances, &computepb.Instance{
			Name: &i.name, Zone: new(projectURL + "/zones/" + i.zone), Status: &i.status, CreationTimestamp: new(i.created.Format(time.RFC3339Nano)),
			Labels: i.properties.GetLabels(), Scheduling: i.properties.GetScheduling(),
			MachineType:       new(projectURL + "/zones/" + i.zone + "/machineTypes/" + i.properties.GetMachineType()),
			NetworkInterfaces: []*computepb.NetworkInterface{{NetworkIP: &i.ip}},
		})
	}
	return page, nil
}
