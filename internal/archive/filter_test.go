package archive

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newTree returns a new directory that holds empty files. It also hides the developer's own Git settings.
func newTree(t *testing.T, files ...string) string {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", filepath.Join(home, ".config"))
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(home, ".gitconfig"))
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	dir := t.TempDir()
	for _, name := range files {
		writeFile(t, dir, name, "")
	}
	return dir
}

func writeFile(t *testing.T, dir, name, content string) {
	t.Helper()
	file := filepath.Join(dir, name)
	must(t, errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(content), 0o600)))
}

// packedFiles returns the sorted paths of all but the directories in the archive of a source.
func packedFiles(t *testing.T, filter Filter, source string) (names []string) {
	t.Helper()
	packed, err := filter.Pack(source, "top")
	must(t, err)
	for reader := tar.NewReader(bytes.NewReader(packed)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			slices.Sort(names)
			return names
		}
		must(t, err)
		if header.Typeflag != tar.TypeDir {
			names = append(names, strings.TrimPrefix(header.Name, "top/"))
		}
	}
}

func requireNames(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the files (-want +got):\n%s", diff)
	}
}

// The digests were computed by version 0.1.0. A change to them would replace every worker, and run every job again, on an upgrade.
func TestUnfilteredArchivesMatchTheFirstRelease(t *testing.T) {
	dir := newTree(t, ".git/HEAD", ".terraform/plugin", "terraform.tfstate", "prod.tfvars", "a/__pycache__/b.pyc", "data/big.bin")
	for _, name := range []string{".env", "main.tf", "a/b.py", "a.py", "a-b/c.py", "runs/1/log", "run.sh", "é " + strings.Repeat("long", 30)} {
		writeFile(t, dir, name, "content of "+name)
	}
	writeFile(t, dir, ".gitignore", ".env\nruns/\n")
	link := filepath.Join(t.TempDir(), "link")
	must(t, errors.Join(os.Chmod(dir+"/run.sh", 0o700), os.Mkdir(dir+"/empty", 0o700), os.Symlink("a/b.py", dir+"/b.py"), os.Symlink(dir, link)))
	t.Chdir(dir)

	digest := func(packed []byte, err error) string {
		must(t, err)
		return fmt.Sprintf("%x", sha256.Sum256(packed))
	}
	legacyDigest := func(source string, excludes ...string) string {
		digest, err := LegacyDigest(source, excludes, false)
		must(t, err)
		return digest
	}
	for _, source := range []string{dir, link, "./", "a/.."} {
		got := map[string]string{
			"directory":     digest(FilesFilter(nil, false).Pack(source, "~/app")),
			"file":          digest(FilesFilter(nil, false).Pack(source+"/run.sh", "/etc/start")),
			"job":           legacyDigest(source, DefaultExcludes...),
			"job, excludes": legacyDigest(source, "data/*.bin", "runs/"),
		}
		if diff := cmp.Diff(map[string]string{
			"directory":     "88e2360339e2d3b33c1da72e37c16f911544de96a02aefa40cea691c68f3d467",
			"file":          "ca004ee22a2e62c08d87c00ba63a886bd4ba5b24176e9c4fd0a80d1ef56f2a03",
			"job":           "f01c03935a78f122d492f40a8ac3a7f547ae8fa3d6c2ea8c711d4f67d77fc5ad",
			"job, excludes": "20da0e31c25de6f2e01f50fd350b7b9f1a7ca587bd96ba0cb465ad91fcfc1cb5",
		}, got); diff != "" {
			t.Errorf("the digests of %s (-want +got):\n%s", source, diff)
		}
	}
}

func TestPatternsAndGitRulesCombine(t *testing.T) {
	dir := newTree(t, ".env", "app.py", "main.tf", "lib/main.tf", "lib/runs", "runs/log", "runs/tmp/x", "terraform.tfstate", "__pycache__/app.pyc")
	writeFile(t, dir, ".gitignore", ".gitignore\n.env\nruns/\n")
	for _, c := range []struct {
		patterns     []string
		useGitignore bool
		want         string
	}{
		{nil, false, ".env .gitignore app.py lib/main.tf lib/runs main.tf runs/log runs/tmp/x"},
		{nil, true, "app.py lib/main.tf lib/runs main.tf"},
		{[]string{"*.tf", "runs/", ".*"}, false, "app.py lib/runs"},
		{[]string{"/main.tf"}, true, "app.py lib/main.tf lib/runs"},
		{[]string{"*.tf", "!lib/*.tf"}, true, "app.py lib/main.tf lib/runs"},
		{[]string{"!lib/*.tf", "*.tf"}, true, "app.py lib/runs"},
		{[]string{"*", "!*/", "!*.py"}, false, "app.py"},
		{[]string{"# a comment\r\n*.tf\r\nlib\r\n"}, true, "app.py"},
		{[]string{"lib", "*.tf", "!.env"}, true, ".env app.py"},
		{[]string{"lib", "*.tf", "!runs/", "tmp"}, true, "app.py runs/log"},
		// As in Git, a file does not come back while its directory is left out.
		{[]string{"lib", "*.tf", "!runs/log"}, true, "app.py"},
		{[]string{"lib", "*.tf", "!*.tfstate", "!__pycache__"}, true, "app.py"},
	} {
		if got := strings.Join(packedFiles(t, FilesFilter(c.patterns, c.useGitignore), dir), " "); got != c.want {
			t.Errorf("%q with use_gitignore %t kept %q, want %q", c.patterns, c.useGitignore, got, c.want)
		}
	}
}

func TestASourceIsCopiedEvenIfARuleMatchesIt(t *testing.T) {
	dir := newTree(t, ".git/HEAD", ".env", "build/out/app.py", "build/out/cache")
	writeFile(t, dir, ".gitignore", ".env\nbuild/\n")
	writeFile(t, dir, "build/out/.gitignore", ".gitignore\ncache\n")
	filter := FilesFilter([]string{".env", "out"}, true)
	requireNames(t, packedFiles(t, filter, dir+"/.env"), "top")
	requireNames(t, packedFiles(t, filter, dir+"/build/out"), "app.py")
}

func TestAJobCanUseGitignore(t *testing.T) {
	dir := newTree(t, ".git/HEAD", ".env", "app.py", "notes.md")
	writeFile(t, dir, ".gitignore", ".env\n")
	requireNames(t, zipped(t, JobFilter([]string{"*.md"}, true), dir), ".gitignore", "app.py")
}

func TestExcludedFilesDoNotCountTowardsTheSizeLimit(t *testing.T) {
	dir := newTree(t, "app.py", "runs/model.bin")
	must(t, os.Truncate(dir+"/runs/model.bin", maxBytes+1))
	if _, err := FilesFilter(nil, false).Pack(dir, "app"); err == nil || !strings.Contains(err.Error(), "use files_exclude or use_gitignore to leave out large files, such as runs/model.bin") {
		t.Errorf("a directory that is too large gave %v", err)
	}
	requireNames(t, packedFiles(t, FilesFilter([]string{"runs/"}, false), dir), "app.py")
}

func TestCheckPattern(t *testing.T) {
	for pattern, want := range map[string]string{
		"*.tf": "", "/runs/": "", "!.env": "", "**/a[0-9]": "", `\#draft`: "", "# a comment\n\n*.tf\n": "",
		" ": "empty", "./runs": `write "/runs"`, "!./runs": `write "!/runs"`, "../runs": "from the top", "a[": "unclosed bracket", "!": "empty",
		"*.tf\n./runs\n": `write "/runs"`,
	} {
		if err := CheckPattern(pattern); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", pattern, err, want)
		}
	}
}
