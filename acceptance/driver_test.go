//go:build acceptance

package acceptance

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// connected returns a command that has the cluster's variables, set as the manual says.
func (s *fixture) connected(args ...string) *exec.Cmd {
	command := exec.Command("sh", append([]string{"-c", `eval "$("$0" env ` + s.name + `)" && exec "$@"`, rayfleetPath}, args...)...)
	command.Env = append(os.Environ(), s.account.Env...)
	return command
}

func (s *fixture) rayCommand(args ...string) string {
	s.Helper()
	output, err := s.connected(append([]string{rayPath}, args...)...).CombinedOutput()
	if err != nil {
		s.Fatalf("ray %v: %v\n%s", args, err, output)
	}
	return string(output)
}

// driver is a Python program on the cluster that runs the statements it is sent.
type driver struct {
	*fixture
	input   io.Writer
	answers *json.Decoder
	log     string
	stop    func()
}

func (s *fixture) startDriver() *driver {
	signals := s.TempDir()
	d := &driver{fixture: s, log: filepath.Join(signals, "driver.log")}
	log, err := os.Create(d.log)
	s.must(err)
	answers, answering, err := os.Pipe()
	s.must(err)
	command := s.connected("python", "testdata/driver.py", signals)
	command.Stdout, command.Stderr, command.ExtraFiles = log, log, []*os.File{answering}
	d.input, err = command.StdinPipe()
	s.must(err)
	s.must(command.Start())
	s.must(answering.Close())
	d.answers = json.NewDecoder(answers)
	d.stop = sync.OnceFunc(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	s.Cleanup(d.stop)
	d.do("pass")
	return d
}

func (d *driver) do(format string, args ...any) json.RawMessage {
	d.Helper()
	statement := fmt.Sprintf(format, args...)
	_, err := fmt.Fprintln(d.input, statement)
	var reply struct {
		Answer json.RawMessage
		Error  string
	}
	if err == nil {
		err = d.answers.Decode(&reply)
	}
	if err != nil || reply.Error != "" {
		log, _ := os.ReadFile(d.log)
		d.Fatalf("%s: %v\n%s\n%s\n%s", statement, err, reply.Error, log, d.headLog())
	}
	return reply.Answer
}

func ask[T any](d *driver, format string, args ...any) (answer T) {
	d.Helper()
	d.must(json.Unmarshal(d.do("answer = "+format, args...), &answer))
	return answer
}

// occupy starts one-CPU tasks that run until finish, and returns their VMs once they all run.
func (d *driver) occupy(name string, count int) (vms []string) {
	d.Helper()
	d.do("%s = [hold.remote(%[1]q) for _ in range(%d)]", name, count)
	d.eventually("the tasks run", func() bool {
		// This raises the error of a task that has failed.
		d.do("get(ray.wait(%s, timeout=0)[0])", name)
		vms = ask[[]string](d, "holders(%q)", name)
		return len(vms) == count
	})
	return vms
}

// finish fails unless every task of that name was left to end by itself.
func (d *driver) finish(name string) {
	d.Helper()
	d.do("release(%q); get(%[1]s)", name)
}
