//go:build acceptance

package guests

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws/awstest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/vm/vmtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// machine is a launched VM. Its Root is a directory with its user data and its console.
type machine struct {
	vmtest.Machine
	awstest.Launch
	// ended is done when it no longer runs. The cause is errPoweredOff if that was its own doing.
	ended context.Context
}

var errPoweredOff = errors.New("it has powered itself off")

// workerKind says how a test runs its workers. A head always runs in namespaces, because an emulated CPU is too slow for Ray's dashboard.
type workerKind int

const (
	inQEMU workerKind = iota
	inNamespaces
)

// machines boots the VMs that EC2 launches.
type machines struct {
	t       *testing.T
	dir     string
	workers workerKind
	running sync.WaitGroup

	mu            sync.Mutex
	byGroup, byID map[string]*machine
}

func bootMachines(t *testing.T, ec2 *awstest.Emulator, dir string, workers workerKind) *machines {
	all := &machines{t: t, dir: dir, workers: workers, byGroup: map[string]*machine{}, byID: map[string]*machine{}}
	ec2.BootWith(all.boot)
	t.Cleanup(all.running.Wait)
	return all
}

// of returns a group's latest VM, or nil if it has not been launched.
func (all *machines) of(group string) *machine {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byGroup[group]
}

func (all *machines) withID(id string) *machine {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byID[id]
}

func (all *machines) boot(launch awstest.Launch) *vmtest.Machine {
	group := cloud.TagsOf(launch.Tags).Group
	ended, end := context.WithCancelCause(context.Background())
	power, unplug := context.WithCancel(all.t.Context())
	m := &machine{Launch: launch, ended: ended, Machine: vmtest.Machine{Root: filepath.Join(all.dir, group+"-"+launch.ID), Unplug: unplug}}
	start := m.namespacesCommand
	if group != fleet.HeadGroup && all.workers == inQEMU {
		// EC2's termination does not reach a guest, so that the autoscaler cannot hide one that fails to end itself.
		start, m.Unplug = m.guestCommand, func() {}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.byGroup[group], all.byID[m.ID] = m, m
	all.running.Go(func() {
		defer unplug()
		err := m.run(power, start)
		if err == nil {
			launch.PoweredOff()
			err = errPoweredOff
		}
		end(err)
	})
	return &m.Machine
}

// run returns nil when the machine has powered itself off.
func (m *machine) run(power context.Context, start func(context.Context, string) (*exec.Cmd, error)) error {
	if err := errors.Join(
		os.Mkdir(m.Root, 0o755),
		os.WriteFile(filepath.Join(m.Root, "user-data"), []byte(m.UserData), 0o600),
		os.WriteFile(filepath.Join(m.Root, "meta-data"), []byte("{instance-id: "+m.ID+", local-hostname: "+m.ID+"}"), 0o600),
		os.WriteFile(filepath.Join(m.Root, "vendor-data"), nil, 0o600),
	); err != nil {
		return err
	}
	metadata := http.NewServeMux()
	metadata.Handle("/latest/", proxyTo(m.MetadataURL))
	metadata.Handle("/", http.FileServer(http.Dir(m.Root)))
	metadataURL, err := serve(power, anyAddress, metadata)
	if err != nil {
		return err
	}
	command, err := start(power, metadataURL)
	if err != nil {
		return err
	}
	console, err := os.Create(filepath.Join(m.Root, "console.log"))
	if err != nil {
		return err
	}
	defer console.Close()
	command.Dir, command.Stdout, command.Stderr = m.Root, console, console
	return command.Run()
}

// link names the VM's port on the bridge. Linux allows 15 characters.
func (m *machine) link() string { return m.ID[:15] }

func (m *machine) namespacesCommand(power context.Context, metadataURL string) (*exec.Cmd, error) {
	script, err := filepath.Abs("testdata/namespaces.sh")
	return exec.CommandContext(power, "unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child",
		script, filepath.Join(*toolsDir, "root"), fmt.Sprintf("/proc/%d/ns/net", os.Getpid()), bridge, m.link(), m.IP+"/16", metadataURL), err
}

func (m *machine) guestCommand(power context.Context, metadataURL string) (*exec.Cmd, error) {
	address, tap := net.ParseIP(m.IP).To4(), m.link()
	kernel := []string{
		"root=/dev/nvme0n1", "rootwait", "rw", "console=ttyS0", "quiet", "systemd.journald.forward_to_console",
		"net.ifnames=0", "ip=" + m.IP + ":::255.255.0.0::eth0:off",
		"ds=nocloud-net;s=" + metadataURL + "/", "systemd.setenv=RAYFLEET_METADATA=" + metadataURL,
		// With fixed addresses, QEMU can reuse the code that it has translated for earlier processes.
		"norandmaps",
		// These spare an emulated CPU some work.
		"mitigations=off", "apparmor=0", "cryptomgr.notests", "init_on_alloc=0", "tsc=reliable", "nowatchdog",
	}
	// Linux shares the CPU between sessions, so on a busy machine a session of its own keeps a guest from starving.
	command := exec.CommandContext(power, "setsid", "qemu-system-x86_64", "-nodefaults", "-display", "none", "-serial", "stdio",
		"-accel", *accel, "-machine", "q35", "-cpu", "Westmere,+rdrand", "-m", "3G",
		"-kernel", filepath.Join(*toolsDir, "root", "vmlinuz"), "-append", strings.Join(kernel, " "),
		"-drive", "id=disk,if=none,snapshot=on,format=raw,file="+filepath.Join(*toolsDir, "disk.raw"), "-device", "nvme,drive=disk,serial=root",
		"-netdev", "tap,id=vpc,script=no,downscript=no,ifname="+tap, "-device", "virtio-net-pci,netdev=vpc,romfile=,mac=02:00:"+net.HardwareAddr(address).String())
	return command, errors.Join(run("ip", "tuntap", "add", tap, "mode", "tap"), run("ip", "link", "set", tap, "master", bridge, "up"))
}
