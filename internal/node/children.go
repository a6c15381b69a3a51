package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// outputDelay bounds the wait for grandchildren that still hold a dead child's output open.
const outputDelay = 500 * time.Millisecond

// run runs a command. Its error continues a sentence whose subject is the command, such as "ended (exit status 1)".
func run(ctx context.Context, command *exec.Cmd, output io.Writer) error {
	command.Stdout, command.Stderr, command.WaitDelay = output, output, max(command.WaitDelay, outputDelay)
	release := dieWithCaller(command)
	defer release()
	if err := command.Start(); err != nil {
		return fmt.Errorf("did not start: %w", err)
	}
	stop := context.AfterFunc(ctx, func() { _ = command.Process.Kill() })
	defer stop()
	if err := command.Wait(); command.ProcessState == nil {
		return fmt.Errorf("could not be waited for: %w", err)
	}
	if !command.ProcessState.Success() {
		return fmt.Errorf("ended (%s)", command.ProcessState)
	}
	return nil
}

// runLeavingServices is run for a command that starts background processes.
// It keeps reading their output after the command exits, because a broken pipe would kill them.
func runLeavingServices(ctx context.Context, command *exec.Cmd, output io.Writer) error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("did not start: %w", err)
	}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		defer reader.Close()
		_, _ = io.Copy(output, reader)
	}()
	err = errors.Join(run(ctx, command, writer), writer.Close())
	select {
	case <-drained:
	case <-time.After(outputDelay):
	}
	return err
}

// runForever runs a command that should never exit, so it returns an error even for exit status 0.
func runForever(ctx context.Context, command *exec.Cmd, output io.Writer) error {
	return cmp.Or(run(ctx, command, output), errors.New("ended (exit status 0)"))
}
