package archive

import (
	"archive/zip"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
)

// zipped returns the names in a directory's zip. An executable's name ends in a star.
func zipped(t *testing.T, filter Filter, dir string) (names []string) {
	t.Helper()
	packed, _, err := filter.Zip(dir)
	must(t, err)
	reader, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	must(t, err)
	for _, file := range reader.File {
		// This is where Ray reads the mode.
		if file.ExternalAttrs>>16&0o777 == 0o755 {
			file.Name += "*"
		}
		names = append(names, file.Name)
	}
	return names
}

func TestAZipKeepsExecutablesAndEmptyDirectories(t *testing.T) {
	dir := newTree(t, "run.sh", "a.py", "logs/old.log", "terraform.tfstate")
	must(t, errors.Join(os.Chmod(dir+"/run.sh", 0o700), os.Symlink("run.sh", dir+"/start"), os.Symlink("a.py", dir+"/b.py"), os.MkdirAll(dir+"/out/empty", 0o700)))
	requireNames(t, zipped(t, JobFilter([]string{"*.log"}, false), dir), "a.py", "b.py", "out/empty/", "run.sh*", "start*")
}

func TestExcludesAreInGitignoreSyntaxAndGlobsStillWork(t *testing.T) {
	dir := newTree(t, "#draft", "a.ckpt", "m/b.ckpt", "m/n/c.ckpt", "m/n/d.py", "terraform.tfstate")
	must(t, os.Symlink("a.ckpt", dir+"/venv"))
	for patterns, want := range map[string]string{
		"**/*.ckpt":              "#draft m/n/d.py venv",
		"*.ckpt !b.ckpt":         "#draft m/b.ckpt m/n/d.py venv",
		"/*.ckpt m/**/c.ckpt":    "#draft m/b.ckpt m/n/d.py venv",
		"m/**":                   "#draft a.ckpt venv",
		"*/":                     "#draft a.ckpt venv",
		"[!a].ckpt":              "#draft a.ckpt m/n/d.py venv",
		"* !*/ !*.py !*.tfstate": "m/n/d.py",
		"#draft venv/ m/n":       "a.ckpt m/b.ckpt",
	} {
		if got := strings.Join(zipped(t, JobFilter(strings.Fields(patterns), false), dir), " "); got != want {
			t.Errorf("%s kept %q, want %q", patterns, got, want)
		}
	}
}

func TestWhatChangesADigest(t *testing.T) {
	dir, filter := newTree(t, "a.py"), JobFilter([]string{"**/*.ckpt"}, false)
	_, before, err := filter.Zip(dir)
	must(t, err)
	for _, c := range []struct {
		name    string
		edit    func()
		changes bool
	}{
		{"an empty directory", func() { must(t, os.Mkdir(dir+"/out", 0o700)) }, false},
		{"an excluded file", func() { writeFile(t, dir, "out/1/a.ckpt", "") }, false},
		{"chmod g+r", func() { must(t, os.Chmod(dir+"/a.py", 0o640)) }, false},
		{"chmod +x", func() { must(t, os.Chmod(dir+"/a.py", 0o750)) }, true},
		{"new content", func() { writeFile(t, dir, "a.py", "1") }, true},
		{"a new name", func() { must(t, os.Rename(dir+"/a.py", dir+"/b.py")) }, true},
	} {
		c.edit()
		after, err := filter.Digest(dir)
		if must(t, err); (after != before) != c.changes || IsLegacyDigest(after) {
			t.Errorf("%s took the digest from %s to %s", c.name, before, after)
		}
		before = after
	}
}

// The large file is a sparse terabyte, so the test fails if the file is read before its size is checked.
func TestSizeLimitsAreCheckedBeforeReading(t *testing.T) {
	plain, linked := newTree(t, "big"), t.TempDir()
	must(t, errors.Join(os.Truncate(plain+"/big", 1<<40), os.Symlink(plain+"/big", linked+"/big")))
	for _, dir := range []string{plain, linked} {
		const want = "100 MiB or more, which is over Ray's limit for a working directory; use excludes or use_gitignore to leave out large files, such as big"
		if _, _, err := JobFilter(nil, false).Zip(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a working directory gave %v", err)
		}
		if _, err := FilesFilter(nil, false).Pack(dir+"/big", "big"); err == nil || !strings.Contains(err.Error(), "256 MiB, the limit for one entry of files") {
			t.Errorf("a file gave %v", err)
		}
	}
	requireNames(t, packedFiles(t, FilesFilter(nil, false), linked), "big")
}

func TestTheSizeOfAZipIsKnownBeforeItIsWritten(t *testing.T) {
	dir, filter := newTree(t, "a", "é/b"), JobFilter(nil, false)
	writeFile(t, dir, "c", "content")
	must(t, os.Chmod(dir+"/c", 0o700))
	_, size, err := filter.listForZip(dir)
	must(t, err)
	if packed, _, err := filter.Zip(dir); err != nil || int64(len(packed)) != size {
		t.Errorf("a zip of %d bytes was counted as %d: %v", len(packed), size, err)
	}
}

// The error must not be fs.ErrNotExist, which callers read as a missing working directory.
func TestZipExplainsAnUnusableLink(t *testing.T) {
	for target, want := range map[string]string{"missing": "whose target cannot be read", ".": "a link to a directory", os.DevNull: "not a regular file"} {
		dir := t.TempDir()
		must(t, os.Symlink(target, dir+"/link"))
		if _, err := JobFilter(nil, false).Digest(dir); err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), want) {
			t.Errorf("a link to %s gave %v, want %q", target, err, want)
		}
	}
}
