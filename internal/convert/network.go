package convert

import (
	"slices"
	"strconv"
	"strings"
)

// requestedValue is one node type's value for a setting that Rayfleet has only once, for the whole cluster or for all workers.
type requestedValue struct {
	source *value
	texts  []string
}

func (r requestedValue) String() string {
	return strings.Join(slices.Sorted(slices.Values(r.texts)), ",")
}

type requestedNetwork struct {
	// firewall is security groups or network tags, and an identity an instance profile or a service account.
	subnets, firewall, headIdentity, workerIdentity, sshKey, publicIP []requestedValue
	tags                                                              []tag
}

type tag struct {
	source    *value
	key, text string
}

func requestedList(source *value) requestedValue { return requestedValue{source, source.texts()} }

// requestedName is for a single name, which may have spaces and commas.
func requestedName(source *value) requestedValue {
	if name := source.text(); name != "" {
		return requestedValue{source, []string{name}}
	}
	return requestedValue{source: source}
}

func (r *requestedNetwork) addIdentity(m *machine, source *value) {
	if m.isHead {
		r.headIdentity = append(r.headIdentity, requestedName(source))
	} else {
		r.workerIdentity = append(r.workerIdentity, requestedName(source))
	}
}

func (r *requestedNetwork) addPublicIP(source *value, public bool) {
	r.publicIP = append(r.publicIP, requestedValue{source, []string{strconv.FormatBool(public)}})
}

func differ(requested []requestedValue) bool {
	return len(groupBy(requested, requestedValue.String)) > 1
}

// union returns the values of all node types together.
func union(requested []requestedValue, attribute string) expression {
	var all []string
	differing := differ(requested)
	for _, r := range requested {
		if all = append(all, r.texts...); differing && len(r.texts) > 0 {
			r.source.noteChanged("The node types have different values, but a cluster has only one %s. "+
				"Every node now gets all the values. Remove any that should not be shared.", attribute)
		}
	}
	return list(distinct(all))
}

// firstOf returns the value of the first node type that has one.
func firstOf(requested []requestedValue, attribute string) expression {
	chosen := ""
	differing := differ(requested)
	for _, r := range requested {
		switch {
		case len(r.texts) == 0:
		case chosen != "" && chosen != r.texts[0]:
			r.source.drop("A cluster has only one %s, so an earlier node type's value is used. Make that value work for both node types, or use two clusters.", attribute)
		case differing:
			r.source.noteChanged("A cluster has only one %s, so this value now applies to the other node types too.", attribute)
			fallthrough
		default:
			chosen = r.texts[0]
		}
	}
	return optional(chosen)
}

// identities returns the attributes for the head's and the workers' instance profile or service account.
func (c *converter) identities(kind, what, guide string) attributes {
	var both attributes
	for _, role := range []struct {
		name, needs string
		requested   []requestedValue
	}{
		{"head", "the head, which launches workers and uses the bucket", c.requested.headIdentity},
		{"worker", "the workers, which read the bucket and write their logs to it", c.requested.workerIdentity},
	} {
		name := role.name + "_" + kind
		chosen := firstOf(role.requested, name)
		both.add(name, c.orVariable(chosen, name, "string", what+" of "+role.needs+"."))
		for _, r := range role.requested {
			if quote(r.String()) == chosen {
				r.source.noteChanged("Nodes now use the bucket with this identity. Grant it the permissions that the %s guide lists.", guide)
			}
		}
	}
	return both
}

// addSharedAttributes adds what the clusters of both clouds have besides their aws or gcp attribute.
func (c *converter) addSharedAttributes() {
	c.network.add("ssh_key", firstOf(c.requested.sshKey, "ssh_key"))
	mixed := differ(c.requested.publicIP)
	for _, r := range c.requested.publicIP {
		if mixed && r.texts[0] == "true" {
			r.source.note("its public address", Dropped,
				"Only some node types had a public address, but public_ip applies to the whole cluster. Give the network a NAT, or set public_ip.")
		}
	}
	if !mixed && c.requested.publicIP[0].texts[0] == "true" {
		c.network.add("public_ip", "true")
	}
	c.network.add("tags", object(c.sharedTags(), quote))
}

func (c *converter) sharedTags() map[string]string {
	tags, machines := map[string]string{}, len(c.machines())
	for _, alike := range groupBy(c.requested.tags, func(t tag) string { return t.key }) {
		conflict := slices.ContainsFunc(alike, func(t tag) bool { return t.text != alike[0].text })
		for _, t := range alike {
			switch {
			case isSecret(t.key, t.text) || len(c.findSecrets(t.key)) > 0:
				t.source.drop(credentialAdvice)
			case t.key == "":
				t.source.drop("The tag has no key. Add it to tags with one.")
			case strings.HasPrefix(t.key, "rayfleet-"):
				t.source.drop("Keys that start with rayfleet- are reserved for Rayfleet. Add the tag to tags with another key.")
			case strings.HasPrefix(strings.ToLower(t.key), "aws:"):
				t.source.drop("Keys that start with aws: are reserved for AWS. Add the tag to tags with another key.")
			case conflict:
				t.source.drop("A cluster's VMs all have the same tags, but the node types give this tag different values. " +
					"Add one value to tags. The tag rayfleet-group tells the groups apart.")
			case len(alike) < machines:
				t.source.noteChanged("A cluster's VMs all have the same tags, so those that lacked this one now have it.")
				fallthrough
			default:
				tags[t.key] = t.text
			}
		}
	}
	return tags
}
