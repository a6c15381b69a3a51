package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/backend"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/driver"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

// tunnel forwards a port of this machine to the head's dashboard and Jobs API.
type tunnel driver.Tunnel

// route is how this machine reaches a cluster's Ray.
type route struct {
	fleet.Endpoints
	// tunnel is nil if none is needed. With one, DashboardURL is the tunnel's local port.
	tunnel *tunnel
}

// router gives a command the flags that choose a tunnel.
type router struct {
	via  string
	port uint16
}

func (r *router) attach(cmd *cobra.Command) {
	kinds := cloudTunnelKinds()
	cmd.Flags().StringVar(&r.via, "via", "", "the kind of tunnel: "+strings.Join(kinds, ", ")+" or ssh (default: the cloud's own, if the dashboard is private)")
	cmd.Flags().Uint16Var(&r.port, "port", 0, "the port on this machine for the tunnel (default: the dashboard's own)")
	// Registering fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("via", cobra.FixedCompletions(append(kinds, driver.ViaSSH), cobra.ShellCompDirectiveNoFileComp))
}

func (r *router) find(ctx context.Context, cluster lifecycle.Cluster) (route, error) {
	status, err := cluster.Status(ctx)
	if err != nil {
		return route{}, err
	}
	if status.HeadAddress == "" {
		return route{}, fmt.Errorf("cluster %s has no address, because it is %s: %s", status.Name, status.Phase, status.Detail)
	}
	spec, _, err := cluster.Docs.Spec().Read(ctx)
	if err != nil {
		return route{}, err
	}
	return r.to(spec, status.HeadID, fleet.Endpoints{Ray: status.HeadAddress, DashboardURL: status.DashboardURL})
}

func (r *router) to(spec fleet.ClusterSpec, head string, at fleet.Endpoints) (route, error) {
	dashboard, err := url.Parse(at.DashboardURL)
	if err != nil {
		return route{}, fmt.Errorf("the autoscaler's report has no valid address for the dashboard: %w", err)
	}
	ends := driver.TunnelEnds{Location: spec.Location, Network: spec.Network, HeadID: head, Dashboard: *dashboard, LocalPort: dashboard.Port()}
	if ends.HeadIP, _, _ = net.SplitHostPort(at.Ray); r.port != 0 {
		ends.LocalPort = strconv.Itoa(int(r.port))
	}
	private := spec.Network.Cloud() != "" && net.ParseIP(dashboard.Hostname()).IsLoopback()
	if !private && r.via == "" && r.port == 0 {
		return route{Endpoints: at}, nil
	}
	var kinds []string
	for _, candidate := range tunnelsTo(ends) {
		if r.via == "" || r.via == candidate.Via {
			at.DashboardURL = "http://127.0.0.1:" + ends.LocalPort
			return route{Endpoints: at, tunnel: new(tunnel(candidate))}, nil
		}
		kinds = append(kinds, candidate.Via)
	}
	return route{}, fmt.Errorf("cluster %s cannot be reached via %q; give --via %s", spec.Name, r.via, strings.Join(kinds, " or "))
}

// tunnelsTo returns the tunnels that can reach a head. The first is the default.
func tunnelsTo(ends driver.TunnelEnds) []driver.Tunnel {
	remote, found := backend.DriverNamed(ends.Network.Cloud())
	if !found {
		// A local cluster's head is this machine, so the tunnel is for use on another machine.
		host, _ := os.Hostname()
		return []driver.Tunnel{{
			Via:     driver.ViaSSH,
			Command: ends.SSHCommand(driver.ShellLine(cmp.Or(host, "HOST"))),
			Needs:   "to be run on another machine, which can log in to this one",
		}}
	}
	tunnels := remote.Tunnels(ends)
	if ends.Network.PublicIP && ends.Network.SSHKey != "" {
		// A user who set both means to log in with ssh.
		ssh := slices.IndexFunc(tunnels, func(t driver.Tunnel) bool { return t.Via == driver.ViaSSH })
		tunnels[0], tunnels[ssh] = tunnels[ssh], tunnels[0]
	}
	return tunnels
}

// cloudTunnelKinds returns the values of --via other than ssh.
func cloudTunnelKinds() []string {
	var kinds []string
	for _, remote := range backend.Drivers {
		for _, t := range remote.Tunnels(driver.TunnelEnds{}) {
			if t.Via != driver.ViaSSH {
				kinds = append(kinds, t.Via)
			}
		}
	}
	return kinds
}

func (t tunnel) instructions() string {
	return fmt.Sprintf("To reach the dashboard and the Jobs API, open a tunnel. Keep this command running in another terminal:\n\n  %s\n\nIt needs %s.\n", t.Command, t.Needs)
}
