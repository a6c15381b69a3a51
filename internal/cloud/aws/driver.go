package aws

import (
	"context"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/driver"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// Driver describes EC2 and S3.
var Driver = driver.Driver{
	Name:   name,
	Scheme: "s3",
	Open: func(ctx context.Context, storeURL string, at fleet.Location) (store.Store, cloud.Cloud, error) {
		return Open(ctx, Config{Store: storeURL, Region: at.Region})
	},
	OnVM:    OnVM,
	Tunnels: func(ends driver.TunnelEnds) []driver.Tunnel { return []driver.Tunnel{ssmTunnel(ends), sshTunnel(ends)} },
}

func ssmTunnel(ends driver.TunnelEnds) driver.Tunnel {
	document, parameters := "AWS-StartPortForwardingSession", "portNumber="+ends.Dashboard.Port()+",localPortNumber="+ends.LocalPort
	if host := ends.Dashboard.Hostname(); host != "127.0.0.1" {
		document, parameters = document+"ToRemoteHost", "host="+host+","+parameters
	}
	return driver.Tunnel{
		Via: "ssm",
		Command: driver.ShellLine("aws", "ssm", "start-session", "--region", ends.Location.Region, "--target", ends.HeadID,
			"--document-name", document, "--parameters", parameters),
		Needs: "the Session Manager plugin here, and on the head the SSM agent and a role with AmazonSSMManagedInstanceCore",
	}
}

func sshTunnel(ends driver.TunnelEnds) driver.Tunnel {
	destination := driver.ShellLine("ubuntu@" + ends.HeadIP)
	if ends.Network.PublicIP {
		lookup := driver.ShellLine("aws", "ec2", "describe-instances", "--region", ends.Location.Region, "--instance-ids", ends.HeadID,
			"--query", "Reservations[0].Instances[0].PublicIpAddress", "--output", "text")
		destination = `"ubuntu@$(` + lookup + `)"`
	}
	return driver.Tunnel{
		Via:     driver.ViaSSH,
		Command: ends.SSHCommand(destination),
		Needs:   "the cluster's ssh_key, a route to port 22 of the head, and the image's own user in place of ubuntu",
	}
}
