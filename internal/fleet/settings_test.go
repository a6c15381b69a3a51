package fleet

import (
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// fullSettings sets every setting of version 0.2.0 to a value that depends on the word.
func fullSettings(word string, number int) Settings {
	list, entries := []string{word, "both"}, map[string]string{word: word, "both": word}
	return Settings{
		Image: word, DiskGB: number, Market: Market(word), SpotMaxPrice: new(float64(number)), Zones: list, LaunchTemplate: word,
		SetupCommands: list, Env: entries, SecretEnv: entries, RayStartFlags: list, Docker: &Docker{Image: word, RunOptions: []string{}},
		Files: entries, Archives: map[string]Digest{word: "a", "both": Digest(word)}, FilesExclude: list, UseGitignore: new(number > 1),
		User: word, HostCommands: list, Activate: word, PythonVersion: word, RayExtras: list,
	}
}

// Running VMs are tagged with these hashes, so a change to one would make an upgrade replace them.
func TestInheritedSettingsKeepTheirLaunchHashes(t *testing.T) {
	own, cluster := fullSettings("own", 1), fullSettings("cluster", 2)
	empty := Settings{Zones: []string{}, SetupCommands: []string{}, Env: map[string]string{}, RayExtras: []string{}}
	var hashes []string
	for _, merged := range []Settings{own.Over(cluster), empty.Over(cluster), own.Over(empty), empty.Over(empty)} {
		hashes = append(hashes, Template{Settings: merged}.Hash())
	}
	if want := []string{"c7da3200cd1153da", "167d0d6bf715ff59", "243d4dc2b7b6ae5f", "d9c9bcc1ebe94f0a"}; !slices.Equal(hashes, want) {
		t.Errorf("the hashes are %q, want %q", hashes, want)
	}
}

func TestSettingsOutsideTheHashAreInherited(t *testing.T) {
	want := Settings{
		SpotMaxPrice: new(1.0), Zones: []string{"own", "both"}, UseGitignore: new(false),
		Files: map[string]string{"cluster": "cluster", "own": "own", "both": "own"}, FilesExclude: []string{"cluster", "both", "own", "both"},
	}
	if diff := cmp.Diff(want, fullSettings("own", 1).Over(fullSettings("cluster", 2)).Only(AffectsLaunch, AffectsUpload)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestDifferencesNamesOnlyBootSettings(t *testing.T) {
	want := []string{
		"activate", "disk_gb", "docker", "env", "host_commands", "image", "launch_template",
		"python_version", "ray_extras", "ray_start_flags", "secret_env", "setup_commands", "user",
	}
	if got := fullSettings("own", 1).Differences(fullSettings("cluster", 2)); !slices.Equal(got, want) {
		t.Errorf("the differences are %v", got)
	}
}

func TestASettingWithoutItsTagsPanics(t *testing.T) {
	for _, tag := range []reflect.StructTag{
		`json:"a,omitzero" affects:"boot"`, `json:"a,omitzero" inherit:"replace"`, `json:"a" inherit:"replace" affects:"boot"`,
	} {
		t.Run(string(tag), func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("the field was accepted")
				}
			}()
			parseSettingFields(reflect.StructOf([]reflect.StructField{{Name: "A", Type: reflect.TypeFor[string](), Tag: tag}}))
		})
	}
}

func TestSettingsAreInheritedButNotTheHeadsMarket(t *testing.T) {
	cluster := ClusterSpec{
		Settings:             Settings{Market: Spot, DiskGB: 50, SetupCommands: []string{"first"}, Env: map[string]string{"A": "cluster", "B": "cluster"}},
		HeadInstanceTypeInfo: InstanceTypeInfo{DefaultImage: "ubuntu"},
	}
	own := Settings{Image: "own", SetupCommands: []string{"second"}, Env: map[string]string{"B": "own"}, Zones: []string{}}
	if diff := cmp.Diff(Settings{
		Image: "own", Market: Spot, DiskGB: 50, SetupCommands: []string{"first", "second"}, Env: map[string]string{"A": "cluster", "B": "own"},
	}, own.Over(cluster.Settings)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if head, err := cluster.HeadTemplate(); head.Market != OnDemand || head.DiskGB != 50 || head.Image != "ubuntu" {
		t.Errorf("the head is %+v (%v)", head, err)
	}
}
