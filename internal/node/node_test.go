package node

import (
	"io"
	"strings"
	"testing"
)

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
