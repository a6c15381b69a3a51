package lifecycle

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// agentPath finds the build of this program for a VM's architecture. It is the running executable or a file beside it.
func agentPath(architecture string) (string, error) {
	self, err := os.Executable()
	if err != nil || architecture == "" || runtime.GOOS == "linux" && runtime.GOARCH == architecture {
		return self, err
	}
	file := filepath.Join(filepath.Dir(self), "rayfleet-linux-"+architecture)
	if _, err := os.Stat(file); err != nil {
		return "", fmt.Errorf("this instance type runs Linux on %s, and the provider was installed without %s. "+
			"Reinstall the provider with make install, which adds that file, then run terraform init -upgrade", architecture, filepath.Base(file))
	}
	return file, nil
}

func readAgent(info fleet.InstanceTypeInfo) ([]byte, error) {
	file, err := agentPath(info.Architecture)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(file)
}

type agentKey struct {
	cluster      fleet.ClusterRef
	architecture string
}

// uploadHeadAgent stores the program that a standby needs after an edit of the head's architecture.
func (a *Applier) uploadHeadAgent(ctx context.Context, c Cluster, spec *fleet.ClusterSpec) (err error) {
	if spec.HighAvailability != nil {
		spec.HeadAgent, err = a.uploadAgent(ctx, c, spec.HeadInstanceTypeInfo)
	}
	return err
}

// uploadAgent stores the program that VMs of an instance type download. Local VMs download none, so for them it returns "".
func (a *Applier) uploadAgent(ctx context.Context, c Cluster, info fleet.InstanceTypeInfo) (fleet.Digest, error) {
	if info.Architecture == "" {
		return "", nil
	}
	a.agentsMutex.Lock()
	defer a.agentsMutex.Unlock()
	key := agentKey{c.Owner.Cluster, info.Architecture}
	if a.agents[key] != "" {
		return a.agents[key], nil
	}
	program, err := readAgent(info)
	if err == nil {
		a.agents[key], err = c.Docs.PutBlob(ctx, program)
	}
	return a.agents[key], err
}
