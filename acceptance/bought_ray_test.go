//go:build acceptance

package acceptance

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
)

// Ray's one-machine provider expects these of its head.
const (
	fakeHeadType = "ray.head.default"
	fakeHeadID   = "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"
)

// startRaysAutoscaler starts a head with Ray's own autoscaler, version 2, whose workers are processes on this machine.
func (s *fixture) startRaysAutoscaler(groups []binpack.Group) (connected func(args ...string) *exec.Cmd, stop func()) {
	// The directory holds Unix sockets, so its path must be short.
	dir, err := os.MkdirTemp("", "ray")
	s.must(err)
	// Without this file in its home, Ray calls the clouds' metadata addresses.
	s.must(cloud.WriteBootstrapConfig(dir))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	s.must(listener.Close())
	address := listener.Addr().String()
	_, port, _ := strings.Cut(address, ":")
	config := filepath.Join(dir, "cluster.json")
	s.must(os.WriteFile(config, s.raysClusterFile(groups, address), 0o600))

	connected = func(args ...string) *exec.Cmd {
		command := exec.Command(args[0], args[1:]...)
		command.Env = append(os.Environ(), "HOME="+dir, "RAY_TMPDIR="+dir, "RAY_ADDRESS="+address, "RAY_FAKE_CLUSTER=1", "RAY_enable_autoscaler_v2=1",
			"RAY_enable_worker_prestart=0", "RAY_prestart_worker_first_driver=0", "RAY_raylet_start_wait_time_s=60",
			"RAY_USAGE_STATS_ENABLED=0", "RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1")
		return command
	}
	log, err := os.Create(filepath.Join(s.dir, "head.log"))
	s.must(err)
	defer log.Close()
	head := connected(rayPath, "start", "--head", "--port="+port, "--num-cpus=0", "--num-gpus=0", "--include-dashboard=false", "--disable-usage-stats",
		"--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0", "--autoscaling-config="+config)
	head.Env = append(head.Env, "RAY_CLOUD_INSTANCE_ID="+fakeHeadID, "RAY_OVERRIDE_NODE_ID_FOR_TESTING="+fakeHeadID)
	// The head's processes and the workers stay in this process group after `ray start` has exited.
	head.Stdout, head.Stderr, head.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	s.must(head.Start())
	stop = func() {
		_ = syscall.Kill(-head.Process.Pid, syscall.SIGKILL)
		if s.Failed() {
			s.Logf("Ray's logs are in %s", dir)
			return
		}
		s.eventually("Ray's directory is removed", func() bool { return os.RemoveAll(dir) == nil })
	}
	if err := head.Wait(); err != nil {
		stop()
		output, _ := os.ReadFile(log.Name())
		s.Fatalf("%s: %v\n%s", head, err, output)
	}
	return connected, stop
}

func (s *fixture) raysClusterFile(groups []binpack.Group, address string) []byte {
	type object = map[string]any
	types, maxWorkers := object{fakeHeadType: object{"resources": object{"CPU": 0}, "node_config": object{}, "max_workers": 0}}, 0
	for _, g := range groups {
		types[g.Name] = object{"resources": g.Resources, "labels": object{"ray.io/node-group": g.Name}, "node_config": object{}, "min_workers": 0, "max_workers": g.Max}
		maxWorkers += g.Max
	}
	none := []string{}
	encoded, err := json.Marshal(object{
		"cluster_name": "bought", "available_node_types": types, "head_node_type": fakeHeadType, "max_workers": maxWorkers, "idle_timeout_minutes": 5,
		// The type fake_multinode is this same class, but it reads a file of defaults that some builds of Ray lack.
		"provider": object{
			"type": "external", "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
			"gcs_address": address, "head_node_id": fakeHeadID,
			"use_node_id_as_ip": true, "disable_node_updaters": true, "disable_launch_config_check": true, "launch_multiple": true,
		},
		// Like a KubeRay cluster by default, it launches all the nodes that it has planned at once.
		"upscaling_speed": 1000,
		"file_mounts":     object{}, "cluster_synced_files": none, "initialization_commands": none, "setup_commands": none,
		"head_setup_commands": none, "worker_setup_commands": none, "head_start_ray_commands": none, "worker_start_ray_commands": none,
	})
	s.must(err)
	return encoded
}
