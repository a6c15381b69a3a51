package node

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
)

const (
	hostsPath = "/etc/hosts"
	// namePoll is how often a worker reads the head record while its head does not answer.
	namePoll = 2 * time.Second
)

// sharesMachine reports whether the cluster's VMs are processes on one machine. They cannot edit its hosts file,
// so a new head takes the first one's address and ports instead.
func sharesMachine(settings cloud.RaySettings) bool {
	return settings.UsersMachine || settings.Root != ""
}

// headName is the host name by which the nodes of a cluster with high availability know the active head.
// Ray hands the head's address to processes that keep it for life, so the address must stay the same.
func headName(cluster fleet.ClusterRef) string { return "head-" + cluster.ID + ".rayfleet.internal" }

// hostsFile is the VM's, or the copy that Docker has made for the container.
type hostsFile struct {
	sh   shell
	path string
}

func hostsFiles(ready readyNode) []hostsFile {
	files := []hostsFile{{shell{settings: ready.start.Settings}, hostsPath}}
	if ready.sh.inContainer {
		files = append(files, hostsFile{ready.sh.asRoot(), hostsPath})
	}
	return files
}

// pointName makes a name resolve to an address.
func pointName(ctx context.Context, files []hostsFile, name, ip string) error {
	// The address may come from the store, and must not add lines to the file.
	if _, err := netip.ParseAddr(ip); err != nil {
		return fmt.Errorf("the head's address: %w", err)
	}
	for _, file := range files {
		old, err := file.sh.output(ctx, "cat", file.path)
		if err == nil {
			// Docker mounts the file, so it cannot be replaced. It is not truncated either, because a resolver could find it empty.
			command := file.sh.command(nil, "/bin/sh", "-c", `cat 1<>"$0"`, file.path)
			command.Stdin = strings.NewReader(withHost(old, name, ip))
			var output strings.Builder
			err = run(ctx, command, &output)
			old = output.String()
		}
		if err != nil {
			return fmt.Errorf("adding the head's name to %s %w (%s); high_availability needs to write that file", file.path, err, strings.TrimSpace(old))
		}
	}
	return nil
}

// withHost returns a hosts file in which the name has the address. It is never shorter than the old one.
func withHost(hosts, name, ip string) string {
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(hosts)), func(line string) bool { return slices.Contains(strings.Fields(line), name) })
	kept := strings.Join(lines, "")
	if kept != "" && !strings.HasSuffix(kept, "\n") {
		kept += "\n"
	}
	return fmt.Sprintf("%-*s\n", len(hosts)-1, kept+ip+" "+name)
}

// nameFollower keeps the head's name pointed at the active head, on a worker.
type nameFollower struct {
	*node
	name string

	mu    sync.Mutex
	ip    string
	files []hostsFile
}

// nameHead points the head's name at the head that launched this worker, and makes the worker join by that name.
func (n *node) nameHead(ctx context.Context, start *ray.Start) (*nameFollower, error) {
	ip, port, err := net.SplitHostPort(n.self.HeadAddress)
	if err != nil {
		return nil, err
	}
	follower := &nameFollower{node: n, name: headName(n.self.Tags.Cluster), ip: ip}
	start.Self.HeadAddress = net.JoinHostPort(follower.name, port)
	return follower, follower.useFiles(ctx, hostsFiles(readyNode{start: *start}))
}

func (f *nameFollower) useFiles(ctx context.Context, files []hostsFile) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.files = files
	return pointName(ctx, files, f.name, f.ip)
}

// follow reads the head record only while the head does not answer, so that a healthy cluster's workers make no calls to the store.
func (f *nameFollower) follow(ctx context.Context, head *headWatch) error {
	for warned := false; ; {
		if err := pause(ctx, namePoll); err != nil {
			return err
		}
		if answer := head.answer.Load(); answer != nil && answer.session != "" && time.Since(answer.askedAt) < 3*namePoll {
			warned = false
		} else if err := f.update(ctx); err != nil && !warned {
			warned = true
			f.log.Warn("cannot tell whether another head has taken over", "cause", err)
		}
	}
}

func (f *nameFollower) update(ctx context.Context) error {
	reading, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	record, _, err := f.docs.Head().Read(reading)
	if err != nil || !f.self.Tags.InEpochOf(record) {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if record.IP == f.ip {
		return nil
	}
	if err := pointName(ctx, f.files, f.name, record.IP); err != nil {
		return err
	}
	f.ip = record.IP
	f.log.Info("another head has taken over", "head", record.VM(), "ip", record.IP)
	return nil
}
