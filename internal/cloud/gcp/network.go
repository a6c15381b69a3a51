package gcp

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

var (
	sshKeyLine = regexp.MustCompile(`^[^:\s]+:\S+ \S`)
	email      = regexp.MustCompile(`^[^@/\s]+@[^@/\s]+$`)
)

func (e *engine) Zones(ctx context.Context, network fleet.Network) ([]fleet.Zone, error) {
	if err := e.checkLocation(); err != nil {
		return nil, err
	}
	if err := checkNetwork(network); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	all, err := e.regionZones(ctx)
	if err != nil {
		return nil, err
	}
	subnetwork, err := e.resolve(network.GCP.Subnetwork, "subnetworks", e.region)
	if err != nil {
		return nil, err
	}
	request := &computepb.GetSubnetworkRequest{Project: subnetwork.project, Region: e.region, Subnetwork: subnetwork.name}
	if _, err := e.subnetworks.Get(ctx, request, withRetries); err != nil {
		return nil, classify("looking up the subnetwork", err)
	}
	names := network.GCP.Zones
	if len(names) == 0 {
		names = all
	}
	var zones []fleet.Zone
	for _, name := range names {
		if !slices.Contains(all, name) {
			return nil, cloud.Refuse(cloud.BadRequest, "%s has no zone %q; choose among %s", e.region, name, strings.Join(all, ", "))
		}
		if zone := (fleet.Zone{Name: name, Subnet: subnetwork.String()}); !slices.Contains(zones, zone) {
			zones = append(zones, zone)
		}
	}
	return zones, nil
}

func (e *engine) regionZones(ctx context.Context) ([]string, error) {
	return e.knownZones.Get(e.region, func() ([]string, error) {
		region, err := e.regions.Get(ctx, &computepb.GetRegionRequest{Project: e.project, Region: e.region}, withRetries)
		if err != nil {
			return nil, classify("looking up the region "+e.region, err)
		}
		var zones []string
		for _, zone := range region.GetZones() {
			zones = append(zones, path.Base(zone))
		}
		slices.Sort(zones)
		return zones, nil
	})
}

func checkNetwork(network fleet.Network) error {
	if err := cloud.CheckNetworkCloud(network, cloudName); err != nil {
		return err
	}
	if network.GCP == nil {
		return cloud.Refuse(cloud.BadRequest, "a cluster on Google Cloud needs a gcp attribute; add gcp = { subnetwork, head_service_account, worker_service_account }")
	}
	for _, account := range []string{network.GCP.HeadServiceAccount, network.GCP.WorkerServiceAccount} {
		if !email.MatchString(account) {
			return cloud.Refuse(cloud.BadRequest, "%q is not a service account's email; write NAME@PROJECT.iam.gserviceaccount.com", account)
		}
	}
	for _, tag := range network.GCP.NetworkTags {
		if !resourceName.MatchString(tag) {
			return cloud.Refuse(cloud.BadRequest, `%q cannot be a network tag; use at most 63 lowercase letters, digits and "-", and begin with a letter`, tag)
		}
	}
	if network.SSHKey != "" && !sshKeyLine.MatchString(network.SSHKey) {
		return cloud.Refuse(cloud.BadRequest, `on Google Cloud, write ssh_key as USER:PUBLIC_KEY, such as "ubuntu:ssh-ed25519 AAAA..."`)
	}
	return checkUserLabels(network.Tags)
}
