package node

import (
	"bytes"
	"io"
	"regexp"
	"strings"
	"sync"
)

const tailBytes = 32 << 10

// noTerminalWarning is what an interactive bash prints when it has no terminal. It would only mislead the reader of a log.
var noTerminalWarning = regexp.MustCompile(`(?m)^bash: (cannot set terminal process group .*|no job control in this shell)\n`)

// tail copies output to the console, and keeps the last tailBytes of it.
type tail struct {
	console io.Writer
	mu      sync.Mutex
	kept    []byte
	secrets []string
}

// hide masks a secret in the log. A secret that is encoded, or split across writes, is not recognized.
func (t *tail) hide(secret string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if secret != "" {
		t.secrets = append(t.secrets, secret)
	}
}

// masked returns the text without the secrets.
func (t *tail) masked(text string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, secret := range t.secrets {
		text = strings.ReplaceAll(text, secret, "[secret]")
	}
	return text
}

// Write never fails, because a full disk under the console must not break Ray's output.
func (t *tail) Write(data []byte) (int, error) {
	shown := []byte(t.masked(noTerminalWarning.ReplaceAllString(string(data), "")))
	t.mu.Lock()
	defer t.mu.Unlock()
	_, _ = t.console.Write(shown)
	if t.kept = append(t.kept, shown...); len(t.kept) > tailBytes {
		t.kept = t.kept[len(t.kept)-tailBytes:]
		if _, wholeLines, _ := bytes.Cut(t.kept, []byte("\n")); len(wholeLines) > 0 {
			t.kept = wholeLines
		}
	}
	return len(data), nil
}

// prepend puts the output of an earlier boot before what is kept. The next Write drops any excess.
func (t *tail) prepend(earlier string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append([]byte(earlier), t.kept...)
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.kept)
}
