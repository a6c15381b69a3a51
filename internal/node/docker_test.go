package node

import (
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func TestDockersCommandLines(t *testing.T) {
	m := newMachine(t, "2.54.0")
	m.write("dev/nvidia0", "")
	m.write("dev/nvidia-caps/nvidia-cap1", "")
	err := m.setUp(fleet.Template{Shape: fleet.Shape{Resources: scheduling.Resources{scheduling.GPU: scheduling.One}}, Settings: fleet.Settings{
		Docker:    &fleet.Docker{Image: "ours.example/team/ray:1", RunOptions: []string{"--volume=/data:/data"}},
		SecretEnv: map[string]string{"KEY": "known"}, SetupCommands: []string{`echo "$KEY" >seen`},
	}})
	calls := m.read("calls")
	if err != nil || m.read("seen") != "hunter2\n" || strings.Contains(calls, "hunter2") || m.read(cloud.BootstrapFile) != cloud.BootstrapContent {
		t.Fatalf("set-up gave %v after:\n%s", err, calls)
	}
	want := `docker info
docker login --username vm --password-stdin ours.example
with s3cret
docker image inspect ours.example/team/ray:1
docker pull --quiet ours.example/team/ray:1
docker run --detach --init --name rayfleet --network host --ulimit nofile=1048576 --ulimit memlock=-1 --ipc host --gpus all ` +
		`--device ` + m.root + `/dev/nvidia0 --volume=/data:/data --entrypoint sleep ours.example/team/ray:1 infinity
docker exec --interactive --env KEY rayfleet /bin/sh`
	if !strings.HasPrefix(calls, want) {
		t.Fatalf("the calls were:\n%s", calls)
	}

	sized := fleet.Template{Shape: fleet.Shape{Resources: scheduling.Resources{scheduling.ObjectStoreMemory: scheduling.Units(1e9)}}}
	sized.Docker = &fleet.Docker{Image: "ray"}
	if args := strings.Join(dockerRun(sized, nil), " "); !strings.Contains(args, "--shm-size 1100000000") || strings.Contains(args, "--gpus") {
		t.Errorf("for a declared object store and no GPU: %s", args)
	}
}

func TestADeclaredLoginGoesToTheImagesRegistry(t *testing.T) {
	for image, registry := range map[string]string{"team/ray": "docker.io", "ray:2.54": "docker.io", "registry.example:5000/ray": "registry.example:5000"} {
		m := newMachine(t, "2.54.0")
		login := &fleet.DockerLogin{Username: "me", PasswordSecret: "known"}
		m.must(m.setUp(fleet.Template{Settings: fleet.Settings{Docker: &fleet.Docker{Image: image, Login: login}}}))
		if calls := m.read("calls"); !strings.Contains(calls, "docker login --username me --password-stdin "+registry+"\nwith hunter2\n") {
			t.Errorf("for %s the calls were:\n%s", image, calls)
		}
	}
}

func TestAPullIsRetriedUnlessTheRegistryRefusesIt(t *testing.T) {
	withoutDelays(t, &registryRetries)
	for name, c := range map[string]struct {
		pull, failure string
		tries         int
	}{
		"a timeout that passes": {pull: `[ "$(grep -c 'docker pull' calls)" = 3 ] || { echo TLS handshake timeout; exit 1; }`, tries: 3},
		"a lasting rate limit":  {pull: "echo toomanyrequests; exit 1", failure: "on the last of 6 tries", tries: 6},
		"a private image":       {pull: "echo pull access denied; exit 1", failure: "set docker.login", tries: 1},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, "2.54.0")
			m.write("pull", "#!/bin/sh\n"+c.pull)
			if err := m.setUp(fleet.Template{Settings: fleet.Settings{Docker: &fleet.Docker{Image: "ray"}}}); c.failure == "" {
				m.must(err)
			} else {
				m.requireFailure(err, c.failure)
			}
			if tries := strings.Count(m.read("calls"), "docker pull"); tries != c.tries {
				t.Errorf("it pulled %d times, want %d", tries, c.tries)
			}
		})
	}
}
