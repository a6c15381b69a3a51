package node

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheHeadCountsAsGoneOnlyAfterRepeatedFailedProbes(t *testing.T) {
	refused, silent := error(syscall.ECONNREFUSED), os.ErrDeadlineExceeded
	type spell struct {
		outcome error
		probes  int
	}
	for name, c := range map[string]struct {
		spells []spell
		gone   bool
	}{
		"a closed port":      {[]spell{{nil, 1}, {refused, maxRefusedProbes}}, true},
		"brief refusals":     {[]spell{{refused, maxRefusedProbes - 1}, {nil, 1}, {refused, maxRefusedProbes - 1}}, false},
		"a minute's silence": {[]spell{{silent, 30}}, false},
		"a long silence":     {[]spell{{silent, maxFailedProbes}}, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			err := watch(ctx, func() error {
				for i := range c.spells {
					if c.spells[i].probes > 0 {
						c.spells[i].probes--
						return c.spells[i].outcome
					}
				}
				return nil
			})
			if gone := ctx.Err() == nil; gone != c.gone || !gone && !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s: the watch ended with %v", name, err)
			}
		})
	}
}

func TestTheTailKeepsTheLastWholeLines(t *testing.T) {
	output := &tail{console: io.Discard}
	line := strings.Repeat("x", 99) + "\n"
	for range 1000 {
		_, _ = io.WriteString(output, line)
	}
	_, _ = io.WriteString(output, "the end")
	if kept := output.String(); len(kept) > tailBytes || !strings.HasPrefix(kept, line) || !strings.HasSuffix(kept, line+"the end") {
		t.Fatalf("kept %d bytes, from %.20q", len(kept), kept)
	}
}
