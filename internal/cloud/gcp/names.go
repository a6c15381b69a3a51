package gcp

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	maxLabels      = 64
	maxLabelLength = 63
	// maxClusterInName keeps a VM's name within 63 characters.
	maxClusterInName = 28
)

var (
	resourceName = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)
	// Lengths are checked separately, because a pattern with a bounded repetition of Unicode classes takes megabytes.
	labelKey   = regexp.MustCompile(`^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]*$`)
	labelValue = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{N}_-]*$`)
)

// vmID carries the zone, which every call about a VM needs.
func vmID(name, zone string) string { return name + "." + zone }

func parseVMID(id string) (name, zone string, err error) {
	name, zone, _ = strings.Cut(id, ".")
	if !resourceName.MatchString(name) || !resourceName.MatchString(zone) {
		return "", "", fmt.Errorf("%q is not the ID of a Compute Engine VM, which is NAME.ZONE", id)
	}
	return name, zone, nil
}

func launchID(tags cloud.Tags) string {
	return fleet.DeriveID(tags.StoreID, tags.Cluster.ID, tags.LaunchToken)
}

// vmNames returns the same names when a launch is repeated. Users' IAM conditions rely on the prefix ray-CLUSTER-ROLE-.
func vmNames(request cloud.LaunchRequest) []string {
	cluster := strings.ReplaceAll(request.Tags.Cluster.Name, "_", "-")
	role := "worker"
	if request.Tags.IsHead() {
		role = "head"
	}
	names := make([]string, request.Count)
	for i := range names {
		names[i] = fmt.Sprintf("ray-%.*s-%s-%s-%02d", maxClusterInName, cluster, role, launchID(request.Tags), i)
	}
	return names
}

func labelFilter(key, value string) string { return fmt.Sprintf("(labels.%s = %q)", key, value) }

func ownerFilter(owner cloud.Owner) string {
	if owner.WholeStore() {
		return labelFilter(cloud.TagStore, owner.StoreID)
	}
	return labelFilter(cloud.TagStore, owner.StoreID) + " " + labelFilter(cloud.TagClusterID, owner.Cluster.ID)
}

func checkUserLabels(labels map[string]string) error {
	if room := maxLabels - len((cloud.Tags{}).Pairs()); len(labels) > room {
		return cloud.Refuse(cloud.BadRequest, "there are %d tags, and a VM has room for %d beside Rayfleet's own; remove some", len(labels), room)
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if strings.HasPrefix(key, cloud.TagPrefix) {
			return cloud.Refuse(cloud.BadRequest, "the tag %q begins with %q, which is reserved for Rayfleet; rename it", key, cloud.TagPrefix)
		}
		longest := max(utf8.RuneCountInString(key), utf8.RuneCountInString(labels[key]))
		if longest > maxLabelLength || !labelKey.MatchString(key) || !labelValue.MatchString(labels[key]) {
			return cloud.Refuse(cloud.BadRequest, `the tag %q = %q cannot be a Compute Engine label; write the key and the value `+
				`with at most 63 lowercase letters, digits, "-" and "_", and begin the key with a letter`, key, labels[key])
		}
	}
	return nil
}

// fromProject drops the host and the API's version from a resource's URL.
func fromProject(reference string) string {
	if _, rest, found := strings.Cut(reference, "/projects/"); found {
		return "projects/" + rest
	}
	return reference
}

// resource identifies a Compute Engine resource. The region of a global resource is empty.
type resource struct{ project, region, collection, name string }

var resourcePath = regexp.MustCompile(`^(?:projects/([^/]+)/)?(?:global|regions/([^/]+))/([A-Za-z]+)/((?:family/)?[^/]+)$`)

// resolve reads a name, a path or a URL. A bare name is in defaultRegion, or global if that is empty.
func (e *engine) resolve(reference, collection, defaultRegion string) (resource, error) {
	found := resource{project: e.project, region: defaultRegion, collection: collection, name: reference}
	if match := resourcePath.FindStringSubmatch(fromProject(reference)); match != nil && match[3] == collection {
		found.region, found.name = match[2], match[4]
		if match[1] != "" {
			found.project = match[1]
		}
	}
	if !resourceName.MatchString(strings.TrimPrefix(found.name, "family/")) {
		example := resource{"PROJECT", defaultRegion, collection, "NAME"}
		return found, cloud.Refuse(cloud.BadRequest, "%q is not a valid reference to one of Compute Engine's %s; write NAME or %s", reference, collection, example)
	}
	if found.region != "" && found.region != e.region {
		return found, cloud.Refuse(cloud.BadRequest, "%s is not in the provider's region, %s; choose one that is", found, e.region)
	}
	return found, nil
}

func (r resource) String() string {
	place := "global"
	if r.region != "" {
		place = "regions/" + r.region
	}
	return strings.Join([]string{"projects", r.project, place, r.collection, r.name}, "/")
}
