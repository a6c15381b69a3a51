package gcp

import (
	"context"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/driver"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const cloudName = "gcp"

// Driver describes Compute Engine and Cloud Storage.
var Driver = driver.Driver{
	Name:   cloudName,
	Scheme: "gs",
	Open: func(ctx context.Context, storeURL string, at fleet.Location) (store.Store, cloud.Cloud, error) {
		return Open(ctx, Config{Store: storeURL, Project: at.Account, Region: at.Region})
	},
	OnVM:    OnVM,
	Tunnels: func(ends driver.TunnelEnds) []driver.Tunnel { return []driver.Tunnel{iapTunnel(ends), sshTunnel(ends)} },
}

func iapTunnel(ends driver.TunnelEnds) driver.Tunnel {
	return driver.Tunnel{
		Via:     "iap",
		Command: gcloudSSH(ends, "--tunnel-through-iap"),
		Needs:   "the role roles/iap.tunnelResourceAccessor, the right to log in, and a firewall rule that lets 35.235.240.0/20 reach port 22",
	}
}

func sshTunnel(ends driver.TunnelEnds) driver.Tunnel {
	command := gcloudSSH(ends, "--internal-ip")
	if ends.Network.PublicIP {
		command = gcloudSSH(ends)
	}
	return driver.Tunnel{Via: driver.ViaSSH, Command: command, Needs: "a route to port 22 of the head"}
}

func gcloudSSH(ends driver.TunnelEnds, flags ...string) string {
	name, zone, _ := strings.Cut(ends.HeadID, ".")
	command := []string{"gcloud", "compute", "ssh", name, "--project", ends.Location.Account, "--zone", zone}
	return driver.ShellLine(slices.Concat(command, flags, []string{"--"}, ends.SSHFlags())...)
}
