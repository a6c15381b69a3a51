package node

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// updateHeadFiles passes each spec to updateFiles in turn, and returns what the head's log then records about its files.
func (m *machine) updateHeadFiles(atBoot map[string]fleet.Digest, edits ...map[string]fleet.Digest) fleet.HeadFiles {
	specs := make(chan fleet.ClusterSpec, len(edits))
	for _, archives := range edits {
		specs <- fleet.ClusterSpec{Settings: fleet.Settings{Archives: archives}}
	}
	close(specs)
	m.must(m.updateFiles(m.Context(), m.sh, atBoot, specs))
	return *m.journal.log.Files
}

func TestAnEditOfFilesReachesTheHead(t *testing.T) {
	m := newMachine(t, "2.54.0")
	m.write("source/main.py", "old")
	m.write("source/deleted.py", "old")
	m.write("source/config/site", "the outer one's")
	m.write("inner/site", "the inner one's")
	atBoot := map[string]fleet.Digest{"~/app": m.upload("source", "~/app"), "~/app/config": m.upload("inner", "~/app/config")}
	m.must(m.setUp(fleet.Template{Settings: fleet.Settings{Archives: atBoot}}))
	m.write("app/results.csv", "a job's")

	m.write("source/main.py", "new")
	m.must(os.Remove(m.root + "/source/deleted.py"))
	edited := fleet.Merge(atBoot, map[string]fleet.Digest{"~/app": m.upload("source", "~/app")})
	if has := m.updateHeadFiles(atBoot, atBoot, edited, edited); has.Archives["~/app"] != edited["~/app"] || has.Failure != "" {
		t.Fatalf("the head has %+v", has)
	}
	for name, want := range map[string]string{"main.py": "new", "deleted.py": "", "results.csv": "a job's", "config/site": "the inner one's"} {
		if got := m.read("app/" + name); got != want {
			t.Errorf("%s has %q, want %q", name, got, want)
		}
	}
	if events := m.events(); !slices.Equal(events, []fleet.EventKind{fleet.EventFilesUpdated}) {
		t.Errorf("the events are %v", events)
	}
}

func TestAFailedUpdateOfFilesIsRecordedOnce(t *testing.T) {
	m := newMachine(t, "2.54.0")
	m.must(m.setUp(fleet.Template{}))
	m.write("source/main.py", "new")
	m.write("blocked", "a file where a directory should be")
	edited := map[string]fleet.Digest{"~/blocked/app": m.upload("source", "~/blocked/app")}
	has := m.updateHeadFiles(nil, edited, edited)
	if events := m.events(); len(has.Archives) > 0 || has.Failed != edited["~/blocked/app"] || !slices.Equal(events, []fleet.EventKind{fleet.EventFilesFailed}) {
		t.Errorf("the head has %+v, and the events are %v", has, events)
	}
}

// Only root can change a file's owner, so the stand-in for tar lists the owners that root's tar would give them.
func TestFilesThatRootUnpacksBelongToTheUser(t *testing.T) {
	m := newMachine(t, "2.54.0")
	m.write("source/main.py", "")
	m.write("bin/id", "#!/bin/sh\necho 1234567890")
	m.write("bin/tar", `#!/bin/sh
case $* in *--same-owner*) PATH=/usr/bin:/bin tar -tv --numeric-owner -f - >"$HOME/unpacked" ;; *) exit 2 ;; esac`)
	m.must(m.setUp(fleet.Template{Settings: fleet.Settings{
		Docker: &fleet.Docker{Image: "ray"}, Archives: map[string]fleet.Digest{"~/app": m.upload("source", "~/app")},
	}}))
	if listing := m.read("unpacked"); strings.Count(listing, " 1234567890/1234567890 ") != 2 {
		t.Errorf("the directory and its file should be the user's:\n%s", listing)
	}
}
