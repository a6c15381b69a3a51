//go:build acceptance

package acceptance

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/vm/vmtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const clusterName = "test"

// waitTimeout only bounds a wait that has gone wrong.
var waitTimeout = 3 * time.Minute

// fixture is one test's store. When the test ends, it must hold no cluster.
type fixture struct {
	testing.TB
	dir, store string
	// ray is the provider's ray_path.
	ray string
	// name is the cluster's. On a cloud, account replaces store and ray.
	name    string
	account vmtest.Account
}

func newFixture(t testing.TB) *fixture {
	s := &fixture{TB: t, dir: t.TempDir(), store: filepath.Join(t.TempDir(), "store"), ray: rayPath, name: clusterName}
	s.account.Env = []string{"RAYFLEET_STORE=" + s.store}
	t.Cleanup(s.requireNothingLeft)
	if *recording != "" {
		s.sampleDocuments()
	}
	return s
}

func (s *fixture) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// config puts the provider block before some HCL.
func (s *fixture) config(format string, args ...any) string {
	return fmt.Sprintf(`
terraform {
  required_providers {
    rayfleet = { source = "registry.terraform.io/rayfleet/rayfleet" }
  }
}
provider "rayfleet" {
  %s
}
`, cmp.Or(s.account.Provider, fmt.Sprintf("local = { store = %q, ray_path = %q }", s.store, s.ray))) + fmt.Sprintf(format, args...)
}

// script writes a shell script and returns its path.
func (s *fixture) script(name, body string) string {
	path := filepath.Join(s.dir, name)
	s.must(os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700))
	return path
}

// slowBoots puts a gate before the real Ray, and returns the function that closes and opens it.
func (s *fixture) slowBoots() func(closed bool) {
	gate := filepath.Join(s.dir, "gate")
	s.ray = s.script("gated-ray", fmt.Sprintf(`while [ -e %q ]; do sleep 0.1; done; exec %q "$@"`, gate, rayPath))
	return func(closed bool) {
		if closed {
			s.must(os.WriteFile(gate, nil, 0o600))
		} else {
			s.must(os.Remove(gate))
		}
	}
}

// rayfleet runs one of the program's commands on the fixture's store, and returns its output.
func (s *fixture) rayfleet(args ...string) (string, error) {
	command := exec.Command(rayfleetPath, args...)
	command.Env = append(os.Environ(), s.account.Env...)
	var stderr bytes.Buffer
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", command, err, &stderr)
	}
	return string(output), err
}

func (s *fixture) status() lifecycle.Status {
	s.Helper()
	output, err := s.rayfleet("status", "--json", s.name)
	var status lifecycle.Status
	if json.Unmarshal([]byte(output), &status) != nil {
		s.Fatalf("status printed %q: %v", output, err)
	}
	return status
}

func (s *fixture) eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			status, _ := s.rayfleet("status", s.name)
			s.Fatalf("never saw that %s\n%s\n%s", what, status, s.headLog())
		}
	}
}

// nodes returns the sorted IDs of a group's nodes that are in one of the states, or in any.
func nodes(status lifecycle.Status, group string, states ...fleet.NodeState) []string {
	var ids []string
	for _, node := range status.Nodes {
		if node.Group == group && (len(states) == 0 || slices.Contains(states, node.State)) {
			ids = append(ids, node.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

// awaitSize returns a group's nodes once it has this many, all ready.
func (s *fixture) awaitSize(group string, size int) (ready []string) {
	s.Helper()
	s.eventually(fmt.Sprintf("group %s has just %d ready nodes", group, size), func() bool {
		status := s.status()
		ready = nodes(status, group, fleet.NodeReady)
		return len(ready) == size && len(nodes(status, group)) == size
	})
	return ready
}

func (s *fixture) awaitUnmet(reason scheduling.Reason) (found fleet.Unmet) {
	s.Helper()
	s.eventually(fmt.Sprintf("demand waits with the reason %s", reason), func() bool {
		return slices.ContainsFunc(s.status().Unmet, func(unmet fleet.Unmet) bool {
			found = unmet
			return unmet.Reason == reason
		})
	})
	return found
}

func (s *fixture) requireNodes(group string, want ...string) {
	s.Helper()
	status := s.status()
	if all, ready := nodes(status, group), nodes(status, group, fleet.NodeReady); !slices.Equal(all, want) || !slices.Equal(ready, want) {
		s.Fatalf("group %s should have just %v, all ready, but the nodes are %+v", group, want, status.Nodes)
	}
}

func (s *fixture) requireContains(text string, wanted ...string) {
	s.Helper()
	// Terraform wraps its messages.
	flat := strings.Join(strings.Fields(text), " ")
	for _, part := range wanted {
		if !strings.Contains(flat, part) {
			s.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}
