//go:build acceptance

package acceptance

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/backend"
)

// process is one that runs on a VM of the fixture.
type process struct {
	procfs.Proc
	vm, command string
}

// processes finds them by their working directory or environment, and not by what the store says.
func (s *fixture) processes() []process {
	all, err := procfs.AllProcs()
	s.must(err)
	var found []process
	for _, proc := range all {
		env, _ := proc.Environ()
		cwd, _ := proc.Cwd()
		args, _ := proc.CmdLine()
		for _, place := range append(env, "PWD="+cwd) {
			if rest, ok := strings.CutPrefix(place, "PWD="+s.store+"/vms/"); ok {
				vm, _, _ := strings.Cut(rest, "/")
				found = append(found, process{proc, vm, strings.Join(args, " ")})
				break
			}
		}
	}
	return found
}

func (s *fixture) findProcess(vm, commandPart string) (process, bool) {
	for _, p := range s.processes() {
		if (vm == "" || p.vm == vm) && strings.Contains(p.command, commandPart) {
			return p, true
		}
	}
	return process{}, false
}

// kill ends one of the fixture's own processes as a crash would.
func (s *fixture) kill(vm, commandPart string) process {
	s.Helper()
	p, found := s.findProcess(vm, commandPart)
	if !found {
		s.Fatalf("no process runs %q", commandPart)
	}
	s.must(syscall.Kill(p.PID, syscall.SIGKILL))
	return p
}

func (s *fixture) headLog() string {
	p, found := s.findProcess("", "rayfleet autoscaler")
	if !found {
		return ""
	}
	log, _ := os.ReadFile(filepath.Join(s.store, "vms", p.vm, "console.log"))
	return string(log)
}

// files returns the paths of the store's files, relative to it.
func (s *fixture) files() []string {
	var files []string
	_ = fs.WalkDir(os.DirFS(s.store), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return nil
	})
	return files
}

func (s *fixture) requireNothingLeft() {
	left := s.processes()
	if files := slices.DeleteFunc(s.files(), func(path string) bool { return path == "store.json" }); len(files) > 0 {
		s.Errorf("files were left in the store: %v", files[:min(len(files), 20)])
	}
	var vms []string
	for _, p := range left {
		s.Errorf("a process was left on %s: %.100s", p.vm, p.command)
		vms = append(vms, p.vm)
	}
	if len(vms) > 0 {
		opened, err := backend.OpenLocal(backend.Local{Store: s.store})
		s.must(err)
		s.must(opened.Cloud.Terminate(context.Background(), vms))
	}
}
