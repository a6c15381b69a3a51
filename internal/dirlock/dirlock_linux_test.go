package dirlock

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
)

func TestAWriterThatCannotGetTheLockNamesItsHolder(t *testing.T) {
	dir := t.TempDir()
	holder := exec.Command("flock", "--no-fork", dir, "sh", "-c", "echo; read -r _")
	input, inputErr := holder.StdinPipe()
	output, outputErr := holder.StdoutPipe()
	must(t, errors.Join(inputErr, outputErr, holder.Start()))
	t.Cleanup(func() { _, _, _ = input.Close(), holder.Process.Kill(), holder.Wait() })
	_, err := output.Read(make([]byte, 1))
	must(t, err)
	pid := holder.Process.Pid
	requireRefusal := func(want string) {
		synctest.Test(t, func(t *testing.T) {
			err := Do(t.Context(), dir, func() error { return os.ErrInvalid })
			if !errors.Is(err, ErrLocked) || !strings.Contains(err.Error(), want) {
				t.Fatalf("got %v, want %q", err, want)
			}
		})
	}

	must(t, Check(dir))
	requireRefusal(fmt.Sprintf("process %d (sh -c); wait for it to finish", pid))

	must(t, holder.Process.Signal(syscall.SIGSTOP))
	_, err = syscall.Wait4(pid, nil, syscall.WUNTRACED, nil)
	must(t, err)
	requireRefusal(fmt.Sprintf("which is stopped; resume it with kill -CONT %d", pid))
	if err := Check(dir); !errors.Is(err, ErrLocked) {
		t.Fatalf("the check gave %v", err)
	}
	must(t, Check(t.TempDir()))

	must(t, holder.Process.Kill())
	must(t, Do(t.Context(), dir, func() error { return nil }))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
