package convert

import (
	"regexp"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

var awsDialect = dialect{
	name: "aws", storeScheme: "s3", secretService: "Secrets Manager", defaultHead: "ray.head.default",
	defaultNodes: `
head_node: {InstanceType: m5.large, BlockDeviceMappings: [{Ebs: {VolumeSize: 256}}]}
worker_nodes: {InstanceType: m5.large, InstanceMarketOptions: {MarketType: spot}}`,
	readNode: (*converter).readAWSNode, readProvider: (*converter).readAWSProvider,
}

var (
	awsAccelerated = regexp.MustCompile(`^(p|g|gr|dl|inf|trn)\d`)
	awsNotNVIDIA   = regexp.MustCompile(`^((dl|inf|trn)\d|g4ad)`)
)

// minSpotPrice is the lowest maximum price that EC2 accepts.
const minSpotPrice = 0.001

func (c *converter) readAWSNode(config *value, m *machine) {
	instanceType := m.setInstanceType(config.get("InstanceType"))
	m.hasGPUs, m.needsDriver = awsAccelerated.MatchString(instanceType), awsNotNVIDIA.MatchString(instanceType)
	if image := config.get("ImageId"); strings.HasPrefix(strings.ToLower(image.text()), "ami-") {
		m.image = quote(image.lowercase())
	} else if !image.empty() {
		m.imageDropped = true
		image.drop("Rayfleet takes only an AMI's ID, and its own default is plain Ubuntu. " +
			"Look up the ID with the data source aws_ami or aws_ssm_parameter, and set image.")
	}
	m.zones = list(config.get("Placement", "AvailabilityZone").names())
	readAWSDisks(config.get("BlockDeviceMappings"), m)
	readAWSMarket(config.get("InstanceMarketOptions"), m)
	readAWSTemplate(config.get("LaunchTemplate"), m)
	c.readAWSNetwork(config)

	profile := config.get("IamInstanceProfile")
	c.requested.addIdentity(m, profile.get("Arn").or(profile.get("Name")))
	c.requested.sshKey = append(c.requested.sshKey, requestedName(config.get("KeyName")))
	for _, specification := range config.get("TagSpecifications").each() {
		if !specification.get("ResourceType").is("instance") {
			specification.drop("Only the tags for instances are converted. Rayfleet puts the same tags on the disks. Add any others to tags.")
			continue
		}
		for _, entry := range specification.get("Tags").items() {
			c.requested.tags = append(c.requested.tags, tag{entry, entry.get("Key").text(), entry.get("Value").text()})
		}
	}
}

func readAWSDisks(disks *value, m *machine) {
	for _, disk := range disks.each() {
		if device := disk.get("DeviceName"); m.diskGB != "" || device.given() && !device.is("/dev/sda1", "/dev/xvda") {
			disk.drop(diskAdvice)
			continue
		}
		volume := disk.get("Ebs")
		m.setDisk(volume.get("VolumeSize"))
		// Rayfleet's boot disks always have these settings, so they need no note.
		volume.get("VolumeType").is("gp3")
		volume.get("Encrypted").isTrue()
		volume.get("DeleteOnTermination").isTrue()
	}
}

func readAWSMarket(options *value, m *machine) {
	if !options.get("MarketType").is("spot") {
		return
	}
	m.market = quote(string(fleet.Spot))
	spot := options.get("SpotOptions")
	spot.get("SpotInstanceType").is("one-time")
	spot.get("InstanceInterruptionBehavior").is("terminate")
	if price := spot.get("MaxPrice").number(0); price >= minSpotPrice && price <= fleet.MaxCount {
		m.spotMaxPrice = number(price)
	} else {
		spot.get("MaxPrice").drop("EC2 does not accept this price. Without spot_max_price, the maximum is the on-demand price.")
	}
}

func readAWSTemplate(template *value, m *machine) {
	name := template.get("LaunchTemplateId").or(template.get("LaunchTemplateName")).text()
	if name == "" {
		return
	}
	if version := template.get("Version").text(); version != "" {
		name += ":" + version
	}
	m.launchTemplate = quote(name)
	template.noteChanged("Rayfleet overrides a template's user data, instance profile and subnet. It rejects a template that has spot options or security groups. " +
		"Move those settings into this configuration.")
}

func (c *converter) readAWSNetwork(config *value) {
	primary := config.get("NetworkInterfaces").first()
	for _, other := range config.get("NetworkInterfaces").each() {
		if other != primary {
			other.drop(templateAdvice)
		}
	}
	primary.get("DeviceIndex").is("0")
	primary.get("NetworkCardIndex").is("0")
	primary.get("DeleteOnTermination").isTrue()
	c.requested.subnets = append(c.requested.subnets, requestedList(primary.get("SubnetId").or(config.get("SubnetIds")).or(config.get("SubnetId"))))
	c.requested.firewall = append(c.requested.firewall, requestedList(primary.get("Groups").or(config.get("SecurityGroupIds"))))
	if public := primary.get("AssociatePublicIpAddress"); public.given() {
		c.requested.addPublicIP(public, public.boolean())
		return
	}
	// Unless told to use private addresses, Ray launches only in subnets that give public ones.
	internal := c.root.get("provider", "use_internal_ips")
	if c.requested.addPublicIP(config, !internal.boolean()); internal.isTrue() {
		internal.noteChanged("Nodes get no public address, even if their subnet assigns them by default. If the network has no NAT, set public_ip.")
	}
}

func (c *converter) readAWSProvider(provider *value) {
	c.provider.add("region", c.orVariable(optional(provider.get("region").lowercase()), "region", "string", "The region of the VMs."))
	c.shared.zones = list(provider.get("availability_zone").names())

	var network attributes
	network.add("subnet_ids", c.orVariable(union(c.requested.subnets, "subnet_ids"), "subnet_ids", "list(string)",
		"Subnets of one VPC, from which nodes can reach S3 and EC2."))
	network.add("security_group_ids", c.orVariable(union(c.requested.firewall, "security_group_ids"), "security_group_ids", "list(string)",
		"Security groups that let the nodes reach each other on every port."))
	network = append(network, c.identities("instance_profile", "The instance profile", "AWS")...)
	c.network.add("aws", network.object())
}
