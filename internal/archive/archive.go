// Package archive packs a user's file or directory for the nodes. The same content always gives the same bytes.
package archive

import (
	"archive/tar"
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// maxBytes bounds an archive, which Terraform and every node hold in memory.
const maxBytes = 256 << 20

// CheckTarget returns an error if a path cannot be a destination on a node.
func CheckTarget(target string) error {
	var cause string
	switch name := path.Base(target); {
	case name == "." || name == "/" || name == "~":
		cause = "it does not end in a file or directory name"
	case slices.Contains(strings.Split(target, "/"), ".."):
		cause = `it contains ".."`
	case strings.HasPrefix(target, "~") && !strings.HasPrefix(target, "~/"):
		cause = `a leading "~" must be followed by "/"`
	case strings.ContainsAny(target, "\x00\n"):
		cause = "it contains a line break or a NUL character"
	default:
		return nil
	}
	return fmt.Errorf(`%q cannot be a destination, because %s; write a path such as "/etc/app.conf", "~/src" or "src"`, target, cause)
}

// Pack returns a tar archive of source, whose top entry has the name of the target. Links within a directory stay links.
func (f Filter) Pack(source, target string) ([]byte, error) {
	entries, size, err := f.list(source)
	if err != nil {
		return nil, err
	}
	// An entry's header and padding take up to two blocks, and so does the archive's end.
	packed := bytes.NewBuffer(make([]byte, 0, size+1024*int64(len(entries)+1)))
	writer := tar.NewWriter(packed)
	for _, e := range entries {
		if err := add(writer, e.file, path.Join(path.Base(target), e.relative), e); err != nil {
			return nil, err
		}
	}
	err = writer.Close()
	return packed.Bytes(), err
}

// list returns the entries of source that the filter keeps, and their size. If they are too large, it fails without reading them.
func (f Filter) list(source string) (entries []entry, size int64, err error) {
	err = f.walk(source, false, func(e entry) error {
		if entries, size = append(entries, e), size+e.Size(); size <= maxBytes {
			return nil
		}
		if e.relative == "." {
			return fmt.Errorf("%s holds more than %d MiB, the limit for one entry of files; put large data in the image or a bucket", source, maxBytes>>20)
		}
		return fmt.Errorf("%s holds more than %d MiB, the limit for one entry of files; %s", source, maxBytes>>20, f.sizeAdvice(entries))
	})
	return entries, size, err
}

func (f Filter) sizeAdvice(entries []entry) string {
	largest := slices.MaxFunc(entries, func(a, b entry) int { return cmp.Compare(a.Size(), b.Size()) })
	return fmt.Sprintf("use %s or use_gitignore to leave out large files, such as %s, and put large data in the image or a bucket", f.attribute, largest.relative)
}

// add keeps only the executable bit of a file's mode, because the other bits differ between checkouts.
func add(writer *tar.Writer, file, name string, info fs.FileInfo) (err error) {
	header := &tar.Header{Name: name, Mode: 0o755}
	var content []byte
	switch mode := info.Mode(); {
	case mode.IsDir():
		header.Typeflag = tar.TypeDir
	case mode&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = os.Readlink(file)
	case mode.IsRegular():
		content, err = os.ReadFile(file)
		if header.Typeflag, header.Size = tar.TypeReg, int64(len(content)); mode&0o100 == 0 {
			header.Mode = 0o644
		}
	default:
		err = fmt.Errorf("%s is not a file, a directory or a link; add it to files_exclude", file)
	}
	if err == nil {
		err = writer.WriteHeader(header)
	}
	if err == nil {
		_, err = writer.Write(content)
	}
	return err
}
