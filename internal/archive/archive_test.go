package archive

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestOnlyContentChangesAnArchive(t *testing.T) {
	pack := func(files map[string]string, mode os.FileMode) []byte {
		dir := t.TempDir()
		for name, content := range files {
			path := filepath.Join(dir, name)
			err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), mode),
				os.Chtimes(path, time.Time{}, time.Unix(int64(mode), 0)))
			if err != nil {
				t.Fatal(err)
			}
		}
		packed, err := FilesFilter(nil, false).Pack(dir, "~/src")
		if err != nil {
			t.Fatal(err)
		}
		return packed
	}
	first := pack(map[string]string{"a/b.py": "1"}, 0o644)
	if !bytes.Equal(first, pack(map[string]string{"a/b.py": "1", ".git/HEAD": "x", "a/__pycache__/b.pyc": "x", "terraform.tfstate": "x"}, 0o600)) {
		t.Error("times, permissions or files that are left out changed it")
	}
	if bytes.Equal(first, pack(map[string]string{"a/b.py": "2"}, 0o644)) || bytes.Equal(first, pack(map[string]string{"a/b.py": "1"}, 0o755)) {
		t.Error("new content, or making a file runnable, did not change it")
	}
}

func TestCheckTarget(t *testing.T) {
	for target, valid := range map[string]bool{
		"/etc/a": true, "~/a/": true, "a b": true, "": false, "/": false, "~": false, "~/": false, "~root/a": false, "a/../b": false,
	} {
		if err := CheckTarget(target); (err == nil) != valid {
			t.Errorf("%q gave %v", target, err)
		}
	}
}
