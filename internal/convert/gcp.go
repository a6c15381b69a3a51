package convert

import (
	"path"
	"regexp"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

var gcpDialect = dialect{
	name: "gcp", storeScheme: "gs", secretService: "Secret Manager", defaultHead: "ray_head_default", createsAccounts: true,
	defaultNodes: `
head_node: &node {machineType: n1-standard-2, resources: {CPU: 2}, disks: [{initializeParams: {diskSizeGb: 50}}]}
worker_nodes: {<<: *node, scheduling: {preemptible: true}}`,
	readNode: (*converter).readGCPNode, readProvider: (*converter).readGCPProvider,
}

// gcpAccelerated are the series that come with their GPUs.
var gcpAccelerated = regexp.MustCompile(`^[ag]\d`)

func isTPU(config *value) bool {
	return config.get("acceleratorType").given() || config.get("acceleratorConfig").given()
}

func (c *converter) readGCPNode(config *value, m *machine) {
	m.hasGPUs = gcpAccelerated.MatchString(m.setInstanceType(config.get("machineType")))
	readGCPAccelerators(config.get("guestAccelerators"), m)
	readGCPDisks(config.get("disks"), m)
	readGCPScheduling(config.get("scheduling"), m)
	readGCPMetadata(config.get("metadata"), m)
	template := config.get("sourceInstanceTemplate")
	if m.launchTemplate = optional(template.text()); m.launchTemplate != "" {
		template.noteChanged("Rayfleet overrides a template's service account and subnetwork. It rejects a template that has a startup script or spot options. " +
			"Move those settings into this configuration.")
	}
	c.readGCPNetwork(config)

	account := config.get("serviceAccounts").first()
	c.requested.addIdentity(m, account.get("email"))
	for _, scope := range account.get("scopes").each() {
		scope.is("https://www.googleapis.com/auth/cloud-platform")
	}
	for _, entry := range config.get("labels").entries() {
		if entry.given() {
			c.requested.tags = append(c.requested.tags, tag{entry, entry.key, entry.text()})
		}
	}
}

func readGCPAccelerators(accelerators *value, m *machine) {
	if m.hasGPUs {
		accelerators.drop("This machine type comes with its GPUs, and Rayfleet looks them up, so there is nothing to do.")
		return
	}
	accelerator := accelerators.first()
	kind, count := accelerator.get("acceleratorType").text(), accelerator.get("acceleratorCount").count(1)
	if kind == "" || count == 0 {
		accelerator.drop("It attaches no GPU. To attach some, set gpus.")
		return
	}
	m.hasGPUs, m.gpus = true, attributes{{"type", quote(path.Base(kind))}, {"count", number(count)}}.object()
}

func readGCPDisks(disks *value, m *machine) {
	for i, disk := range disks.each() {
		// Compute Engine takes the boot disk only as the first.
		if i > 0 {
			disk.drop(diskAdvice)
			continue
		}
		disk.get("boot").isTrue()
		disk.get("autoDelete").isTrue()
		disk.get("type").is("PERSISTENT")
		m.setDisk(disk.get("initializeParams", "diskSizeGb").or(disk.get("diskSizeGb")))
		m.image = optional(disk.get("initializeParams", "sourceImage").text())
	}
}

// readGCPMetadata does what install-nvidia-driver asks of a Deep Learning VM image. The default image of a GPU type has the driver.
func readGCPMetadata(metadata *value, m *machine) {
	for _, item := range metadata.get("items").each() {
		if !item.get("key").is("install-nvidia-driver") || !item.get("value").isTrue() {
			item.drop("%s", adviceFor(item.path))
		} else if m.hasGPUs && m.image != "" {
			m.provide("nvidia-smi >/dev/null 2>&1 || [ ! -x /opt/deeplearning/install-driver.sh ] || /opt/deeplearning/install-driver.sh")
		}
	}
}

// readGCPScheduling takes a mapping, as the API has it, or a list of them, as Ray's examples do.
func readGCPScheduling(scheduling *value, m *machine) {
	for _, part := range scheduling.each() {
		part.get("provisioningModel").is("STANDARD")
		preemptible, spot := part.get("preemptible").boolean(), part.get("provisioningModel").is("SPOT")
		if preemptible || spot {
			m.market = quote(string(fleet.Spot))
		}
	}
	// What follows from the market and the GPUs needs no attribute.
	for _, part := range scheduling.each() {
		if m.market != "" || m.hasGPUs {
			part.get("onHostMaintenance").is("TERMINATE")
		} else {
			part.get("onHostMaintenance").is("MIGRATE")
		}
		if m.market != "" {
			part.get("automaticRestart").isFalse()
			part.get("instanceTerminationAction").is("DELETE")
		} else {
			part.get("automaticRestart").isTrue()
		}
	}
}

func (c *converter) readGCPNetwork(config *value) {
	primary := config.get("networkInterfaces").first()
	c.requested.subnets = append(c.requested.subnets, requestedName(primary.get("subnetwork")))
	c.requested.firewall = append(c.requested.firewall, requestedList(config.get("tags", "items")))
	primary.get("kind").is("compute#networkInterface")
	access := primary.get("accessConfigs").first()
	access.get("kind").is("compute#accessConfig")
	access.get("type").is("ONE_TO_ONE_NAT")
	access.get("name").is("External NAT", "external-nat")
	// The interface that Ray adds to a node without one has a public address.
	c.requested.addPublicIP(access.or(config), access.given() || !primary.given())
}

func (c *converter) readGCPProvider(provider *value) {
	zones, region := provider.get("availability_zone").names(), provider.get("region").lowercase()
	if region == "" && len(zones) > 0 {
		region = zones[0][:max(0, strings.LastIndex(zones[0], "-"))]
	}
	c.provider.add("project", c.orVariable(optional(provider.get("project_id").text()), "project", "string", "The project of the VMs."))
	c.provider.add("region", c.orVariable(optional(region), "region", "string", "The region of the VMs."))

	var network attributes
	network.add("subnetwork", c.orVariable(firstOf(c.requested.subnets, "subnetwork"), "subnetwork", "string",
		"A subnetwork whose firewall lets the nodes reach each other on every port."))
	network.add("zones", list(zones))
	network.add("network_tags", union(c.requested.firewall, "network_tags"))
	network = append(network, c.identities("service_account", "The email of the service account", "Google Cloud")...)
	c.network.add("gcp", network.object())
}
