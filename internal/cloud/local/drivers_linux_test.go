package local

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAddressFileIsRestoredToTheHead(t *testing.T) {
	scratch := t.TempDir()
	file := filepath.Join(scratch, "ray", "session_latest", "node_ip_address.json")
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		t.Fatal(err)
	}
	stop := keepDriversOnHead(scratch, "127.0.0.2")
	if err := os.WriteFile(file, []byte(`{"node_ip_address": "127.0.0.3"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	stop()
	if found, err := os.ReadFile(file); string(found) != `{"node_ip_address": "127.0.0.2"}` {
		t.Fatalf("the file has %s (%v)", found, err)
	}
}
