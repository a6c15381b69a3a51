package dir

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

func TestAKeptListingShowsAnotherProcesssChangeAtOnce(t *testing.T) {
	put := func(key string) func(*Store) error {
		return func(s *Store) error {
			_, err := s.Put(t.Context(), key, []byte("new"), store.Overwrite)
			return err
		}
	}
	for name, change := range map[string]func(*Store) error{
		"overwritten": func(s *Store) error {
			_, err := s.Put(t.Context(), "a/b/one", []byte("edited"), store.Overwrite)
			return err
		},
		"added":              put("a/b/three"),
		"added in directory": put("a/c/one"),
		"deleted":            func(s *Store) error { return s.Delete(t.Context(), "a/b/one") },
	} {
		t.Run(name, func(t *testing.T) {
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			root := t.TempDir()
			reader, writer := New(root), New(root)
			must(put("a/b/one")(writer))
			must(put("a/b/two")(writer))
			must(filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
				return os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour))
			}))
			before, err := reader.List(t.Context(), "a/")
			must(err)
			if !reader.listings["a/"].current() {
				t.Fatal("the listing was not kept")
			}
			must(change(writer))
			got, err := reader.List(t.Context(), "a/")
			must(err)
			want, err := writer.List(t.Context(), "a/")
			must(err)
			if !slices.Equal(got, want) || slices.Equal(got, before) {
				t.Fatalf("listed %v before the change and %v after it, want %v", before, got, want)
			}
		})
	}
}
