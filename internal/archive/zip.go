package archive

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"strings"
)

const (
	// maxZipBytes is the limit of Ray's dashboard on an upload.
	maxZipBytes = 100 << 20
	// A zip has zipEndBytes of its own, and for each entry zipEntryBytes and its name twice.
	zipEndBytes, zipEntryBytes = 22, 92
	// digestPrefix tells a Digest from a LegacyDigest.
	digestPrefix = "sha256:"
)

// Zip packs a directory in the form in which Ray takes a working directory. It also returns the directory's Digest.
func (f Filter) Zip(dir string) (packed []byte, digest string, err error) {
	entries, size, err := f.listForZip(dir)
	if err != nil {
		return nil, "", err
	}
	buffer := bytes.NewBuffer(make([]byte, 0, size))
	digest, err = writeZip(buffer, entries)
	return buffer.Bytes(), digest, err
}

// Digest changes with the names and contents of a directory's files, and with whether they are executable.
// Empty directories do not count. Git does not track them, so they differ between checkouts.
func (f Filter) Digest(dir string) (string, error) {
	entries, _, err := f.listForZip(dir)
	if err != nil {
		return "", err
	}
	return writeZip(io.Discard, entries)
}

// LegacyDigest returns the digest that version 0.1.0 gave a directory: the SHA-256 of a zip with no modes and no directories,
// and with the excludes read as plain globs.
func LegacyDigest(dir string, excludes []string, useGitignore bool) (string, error) {
	filter := JobFilter(nil, useGitignore)
	filter.globs = append(filter.globs, excludes...)
	entries, _, err := filter.listForZip(dir)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	writer := zip.NewWriter(hash)
	for _, e := range entries {
		if !e.IsDir() {
			if _, err := addToZip(writer, &zip.FileHeader{Name: e.relative}, e); err != nil {
				return "", err
			}
		}
	}
	err = writer.Close()
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

// IsLegacyDigest reports whether a digest has the format of version 0.1.0.
func IsLegacyDigest(digest string) bool {
	return digest != "" && !strings.HasPrefix(digest, digestPrefix)
}

// listForZip returns the files and empty directories that the filter keeps, and the size of their zip.
// It fails if that is too large, before any file is read.
func (f Filter) listForZip(dir string) (entries []entry, size int64, err error) {
	size = zipEndBytes
	err = f.walk(dir, false, func(e entry) (err error) {
		switch {
		case e.relative == "." && !e.IsDir():
			return fmt.Errorf("%s is a file; name the directory that holds it", dir)
		case e.IsDir():
			// Only a directory that is empty on disk gets an entry. As in Ray, one whose contents are all excluded gets none.
			if children, err := os.ReadDir(e.file); err != nil || len(children) > 0 || e.relative == "." {
				return err
			}
		default:
			// Ray unpacks no links, so a link to a file becomes the file.
			switch e.FileInfo, err = os.Stat(e.file); {
			case err != nil:
				// The error is not wrapped, or callers would conclude that the whole directory is missing.
				return fmt.Errorf("%s is a link whose target cannot be read; repair it, or add it to excludes", e.file)
			case e.IsDir():
				return fmt.Errorf("%s is a link to a directory, which Ray cannot unpack; add it to excludes", e.file)
			case !e.Mode().IsRegular():
				return fmt.Errorf("%s is not a regular file; add it to excludes", e.file)
			}
			size += e.Size()
		}
		if entries, size = append(entries, e), size+zipEntryBytes+2*int64(len(e.relative)); size >= maxZipBytes {
			return fmt.Errorf("%s holds %d MiB or more, which is over Ray's limit for a working directory; %s", dir, maxZipBytes>>20, f.sizeAdvice(entries))
		}
		return nil
	})
	return entries, size, err
}

func writeZip(to io.Writer, entries []entry) (digest string, err error) {
	writer, hash := zip.NewWriter(to), sha256.New()
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.relative}
		if e.IsDir() {
			if _, err := writer.Create(e.relative + "/"); err != nil {
				return "", err
			}
			continue
		}
		// Any other file gets the node's default mode.
		executable := e.Mode()&0o100 != 0
		if executable {
			header.SetMode(0o755)
		}
		sum, err := addToZip(writer, header, e)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(hash, "%x %t %x\n", e.relative, executable, sum)
	}
	return fmt.Sprintf("%s%x", digestPrefix, hash.Sum(nil)), writer.Close()
}

// addToZip adds a file without compressing it, and returns the SHA-256 of its content.
func addToZip(writer *zip.Writer, header *zip.FileHeader, e entry) ([]byte, error) {
	file, err := os.Open(e.file)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := writer.CreateHeader(header)
	if err != nil {
		return nil, err
	}
	// A file that is still growing is cut at the size that was checked.
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(content, hash), io.LimitReader(file, e.Size()))
	return hash.Sum(nil), err
}
