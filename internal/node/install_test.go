package node

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// indexedRay is the version in the tests' index. The real Python does not have it, whichever Ray it has.
const indexedRay = "2.99.0"

// newMachineWithPip has the real Python and pip, and an index with a Ray that needs one package, and another for Serve.
func newMachineWithPip(t *testing.T, imageRay string) *machine {
	m := newMachine(t, imageRay)
	m.addPython("python3")
	m.publish("ray", indexedRay, "Provides-Extra: default", "Provides-Extra: serve",
		`Requires-Dist: fordefault; extra == "default"`, `Requires-Dist: forserve; extra == "serve"`)
	m.publish("fordefault", "1.0")
	m.publish("forserve", "1.0")
	return m
}

func templateWith(settings fleet.Settings) fleet.Template {
	return fleet.Template{Ray: fleet.RayVersion{Version: indexedRay}, Settings: settings}
}

// requireRay runs the command that would start Ray.
func (m *machine) requireRay(version string) {
	m.Helper()
	if output, err := m.sh.output(m.Context(), append(m.sh.ray, "--version")...); !strings.Contains(output, version) || m.python.Ray != version {
		m.Fatalf("%v printed %q (%v), and the node reports %+v; want Ray %s", m.sh.ray, output, err, m.python, version)
	}
}

func TestRayIsInstalledUnlessTheImageHasIt(t *testing.T) {
	for _, c := range []struct {
		image    string
		required bool
		want     string
	}{{indexedRay, true, indexedRay}, {"2.53.0", false, "2.53.0"}, {"2.53.0", true, indexedRay}, {"2.9.0", false, indexedRay}} {
		m := newMachineWithPip(t, c.image)
		template := templateWith(fleet.Settings{SetupCommands: []string{"ray --version >seen"}})
		template.Ray.Required = c.required
		m.must(m.setUp(template))
		m.requireRay(c.want)
		if installed := m.read("venv/bin/ray") != ""; !strings.Contains(m.read("seen"), c.want) || installed != (c.want != c.image) {
			t.Errorf("%+v: set-up saw %q, and Ray was installed: %t", c, m.read("seen"), installed)
		}
	}
}

func TestAWorkerFollowsAnEditedRayVersion(t *testing.T) {
	for _, required := range []bool{true, false} {
		m := newMachineWithPip(t, "2.53.0")
		template := templateWith(fleet.Settings{})
		template.Ray.Required = !required
		template.Ray = template.Ray.EditedTo(fleet.RayVersion{Version: indexedRay, Required: required})
		m.must(m.setUp(template))
		m.requireRay(indexedRay)
	}
}

func TestTheImagesRayIsCheckedWithItsOwnPython(t *testing.T) {
	// The machine's python3 does not run.
	m := newMachine(t, "2.54.0")
	m.write("bin/ray", "#!"+realPython+"\nprint('ray, version 2.54.0')")
	if m.must(m.setUp(fleet.Template{})); !strings.HasPrefix(m.python.Version, "3.") {
		t.Errorf("the node reports %+v", m.python)
	}
}

func TestRayDataGetsAPandasThatItWorksWith(t *testing.T) {
	m := newMachine(t, "missing")
	m.must(exec.Command(realPython, "-m", "venv", m.root+"/own").Run())
	m.publish("ray", "2.54.0", "Provides-Extra: default", "Provides-Extra: data", `Requires-Dist: pandas; extra == "data"`)
	m.publish("pandas", "2.3")
	m.publish("pandas", "3.0")
	m.must(m.setUp(fleet.Template{
		Ray: fleet.RayVersion{Version: "2.54.0"}, Settings: fleet.Settings{Activate: "source ~/own/bin/activate", RayExtras: []string{"data"}},
	}))
	if pandas := m.python.Packages["pandas"]; pandas.Version != "2.3" {
		t.Errorf("the node has pandas %+v", pandas)
	}
}

func TestALaterNodeGetsTheEarlierNodesPackages(t *testing.T) {
	first := newMachineWithPip(t, "missing")
	first.must(first.setUp(templateWith(fleet.Settings{})))
	cluster := fleet.Python{}.With(first.python, true)

	later := newMachineWithPip(t, "missing")
	later.publish("fordefault", "2.0")
	later.publish("forserve", "2.0")
	_, err := later.docs.Python().Write(t.Context(), cluster, store.Absent)
	later.must(err)
	later.must(later.setUp(templateWith(fleet.Settings{RayExtras: []string{"serve"}, SetupCommands: []string{"{ fordefault; forserve; } >seen"}})))
	if seen := later.read("seen"); seen != "fordefault, version 1.0\nforserve, version 2.0\n" {
		t.Errorf("the later node has:\n%s", seen)
	}
	if packages := cluster.With(later.python, false).Packages; len(packages) != 2 || packages["forserve"].Version != "2.0" {
		t.Errorf("the cluster's packages are then %v", packages)
	}

	withdrawn := newMachineWithPip(t, "missing")
	withdrawn.docs = later.docs
	withdrawn.publish("fordefault", "2.0")
	withdrawn.must(os.Remove(withdrawn.root + "/index/fordefault-1.0-py3-none-any.whl"))
	withdrawn.must(withdrawn.setUp(templateWith(fleet.Settings{})))
	if events := withdrawn.events(); !slices.Equal(events, []fleet.EventKind{fleet.EventPackagesDiffer}) {
		t.Errorf("a node that cannot get the same packages recorded %v", events)
	}
}

// unlistableStore is a bucket as seen by an identity without permission to list it.
type unlistableStore struct{ store.Store }

func (s unlistableStore) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	data, version, err := s.Store.Get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		err = store.ErrDenied
	}
	return data, version, err
}

func TestAWorkerThatMayNotListBootsBeforeTheClusterHasAPython(t *testing.T) {
	m := newMachine(t, indexedRay)
	m.docs.Store = unlistableStore{m.docs.Store}
	m.must(m.setUp(templateWith(fleet.Settings{})))
	m.requireRay(indexedRay)
}

func TestRayIsInstalledIntoTheEnvironmentThatSetUpMakes(t *testing.T) {
	// The image's Ray is outside the environment, so it does not count.
	m := newMachineWithPip(t, "2.54.0")
	template := templateWith(fleet.Settings{
		SetupCommands: []string{`~/bin/python3 -m venv --system-site-packages ~/own && echo "[$VIRTUAL_ENV]" >seen`},
		Activate:      "source ~/own/bin/activate",
	})
	template.Ray.Required = true
	m.must(m.setUp(template))
	m.requireRay(indexedRay)
	if m.sh.ray[0] != m.root+"/own/bin/ray" || m.read("seen") != "[]\n" || m.read("venv/pyvenv.cfg") != "" {
		t.Errorf("Ray is %v, and set-up saw the environment %s", m.sh.ray, m.read("seen"))
	}

	template.SetupCommands, template.PythonVersion = nil, "3.98"
	m.requireFailure(m.setUp(template), "activate selects Python", "python_version is 3.98", "make the environment with Python 3.98")
}

func TestATooOldPythonIsReplacedOrReported(t *testing.T) {
	const oldPython = `#!/bin/sh
[ "$1" = -c ] && printf '\nrayfleet-python {"version": "3.8", "executable": "%s", "is_environment": true}\n' "$0"`
	m := newMachineWithPip(t, "2.9.0")
	m.write("bin/python3", oldPython)
	m.write("bin/python3.12", "#!/bin/sh\nexit 127")
	m.write("bin/uv", "#!/bin/sh\nexit 127")
	m.requireFailure(m.setUp(templateWith(fleet.Settings{})), "the node has Python 3.8 and needs 3.12", "use an image that has python3.12")
	m.requireFailure(m.setUp(templateWith(fleet.Settings{Activate: "PATH=~/bin:$PATH"})), "Ray needs 3.10 or later", "make the environment with a newer Python")

	m.addPython("python3.12")
	m.must(m.setUp(templateWith(fleet.Settings{})))
	m.requireRay(indexedRay)
}
