package convert

import (
	"slices"
	"strconv"
	"strings"
)

// wish is what one machine asks of something that in Rayfleet is the same for the whole cluster, or for all workers.
type wish struct {
	source *value
	texts  []string
}

func (w wish) String() string { return strings.Join(slices.Sorted(slices.Values(w.texts)), ",") }

type networkWishes struct {
	// firewall is security groups or network tags, and an identity an instance profile or a service account.
	subnets, firewall, headIdentity, workerIdentity, sshKey, publicIP []wish
	tags                                                              []tag
}

type tag struct {
	source    *value
	key, text string
}

func wishFor(source *value) wish { return wish{source, source.texts()} }

// wishForName is for a single name, which may have spaces and commas.
func wishForName(source *value) wish {
	if name := source.text(); name != "" {
		return wish{source, []string{name}}
	}
	return wish{source: source}
}

func (w *networkWishes) addIdentity(m *machine, source *value) {
	if m.isHead {
		w.headIdentity = append(w.headIdentity, wishForName(source))
	} else {
		w.workerIdentity = append(w.workerIdentity, wishForName(source))
	}
}

func (w *networkWishes) addPublicIP(source *value, public bool) {
	w.publicIP = append(w.publicIP, wish{source, []string{strconv.FormatBool(public)}})
}

func differ(wishes []wish) bool { return len(groupBy(wishes, wish.String)) > 1 }

// union grants every wish to every machine.
func union(wishes []wish, attribute string) expression {
	var all []string
	differing := differ(wishes)
	for _, w := range wishes {
		if all = append(all, w.texts...); differing && len(w.texts) > 0 {
			w.source.remark("The node types differ, and a cluster has one %s, so every node gets those of all. Remove what should not be shared.", attribute)
		}
	}
	return list(distinct(all))
}

// firstOf grants the first wish to every machine.
func firstOf(wishes []wish, attribute string) expression {
	chosen := ""
	differing := differ(wishes)
	for _, w := range wishes {
		switch {
		case len(w.texts) == 0:
		case chosen != "" && chosen != w.texts[0]:
			w.source.drop("A cluster has one %s, and an earlier node type's is used. Make that one serve both, or use two clusters.", attribute)
		case differing:
			w.source.remark("A cluster has one %s, so node types that had none or another now have this one.", attribute)
			fallthrough
		default:
			chosen = w.texts[0]
		}
	}
	return optional(chosen)
}

// identities returns the attributes for the head's and the workers' instance profile or service account.
func (c *converter) identities(kind, what, guide string) attributes {
	var both attributes
	for _, role := range []struct {
		name, needs string
		wishes      []wish
	}{
		{"head", "the head, which launches workers and uses the bucket", c.wishes.headIdentity},
		{"worker", "the workers, which read the bucket and write their logs to it", c.wishes.workerIdentity},
	} {
		name := role.name + "_" + kind
		chosen := firstOf(role.wishes, name)
		both.add(name, c.orVariable(chosen, name, "string", what+" of "+role.needs+"."))
		for _, w := range role.wishes {
			if quote(w.String()) == chosen {
				w.source.remark("Nodes now use the bucket with this identity. Grant it the permissions that the %s guide lists.", guide)
			}
		}
	}
	return both
}

// addSharedAttributes adds what the clusters of both clouds have besides their aws or gcp attribute.
func (c *converter) addSharedAttributes() {
	c.network.add("ssh_key", firstOf(c.wishes.sshKey, "ssh_key"))
	mixed := differ(c.wishes.publicIP)
	for _, w := range c.wishes.publicIP {
		if mixed && w.texts[0] == "true" {
			w.source.note("its public address", Dropped, "Either all of a cluster's nodes have one or none, and some had none. Give the network a NAT, or set public_ip.")
		}
	}
	if !mixed && c.wishes.publicIP[0].texts[0] == "true" {
		c.network.add("public_ip", "true")
	}
	c.network.add("tags", object(c.sharedTags(), quote))
}

func (c *converter) sharedTags() map[string]string {
	tags, machines := map[string]string{}, len(c.machines())
	for _, alike := range groupBy(c.wishes.tags, func(t tag) string { return t.key }) {
		conflict := slices.ContainsFunc(alike, func(t tag) bool { return t.text != alike[0].text })
		for _, t := range alike {
			switch {
			case isSecret(t.key, t.text) || len(c.findSecrets(t.key)) > 0:
				t.source.drop(credentialAdvice)
			case t.key == "" || strings.HasPrefix(t.key, "rayfleet-") || strings.HasPrefix(strings.ToLower(t.key), "aws:"):
				t.source.drop("The key is empty, or kept for Rayfleet or the cloud. Add it to tags under another.")
			case conflict:
				t.source.drop("A cluster's VMs all have the same tags, and this one's value differs. Add one value to tags; rayfleet-group tells the groups apart.")
			case len(alike) < machines:
				t.source.remark("A cluster's VMs all have the same tags, so those that lacked this one now have it.")
				fallthrough
			default:
				tags[t.key] = t.text
			}
		}
	}
	return tags
}
