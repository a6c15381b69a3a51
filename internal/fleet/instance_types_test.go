package fleet

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func testCatalog() Catalog {
	describe := func(name string, cpus, gpus int64, price float64) InstanceTypeInfo {
		return InstanceTypeInfo{
			Defaults: Shape{
				Resources: scheduling.Resources{scheduling.CPU: scheduling.Units(cpus), scheduling.GPU: scheduling.Units(gpus)},
				Labels:    scheduling.Labels{scheduling.LabelRegion: "east", scheduling.LabelInstanceType: name},
			},
			Measured: scheduling.Resources{scheduling.Memory: scheduling.Units((cpus + 1) << 30)}, Zones: []string{"a"},
			Architecture: "amd64", DefaultImage: "image", Prices: map[Market]float64{OnDemand: price},
		}
	}
	return Catalog{"small": describe("small", 2, 0, 1), "large": describe("large", 8, 0, 3), "gpu": describe("gpu", 0, 1, 5)}
}

func TestACatalogIsReadAsItWasStored(t *testing.T) {
	stored, err := json.Marshal(testCatalog())
	var read Catalog
	if err != nil || json.Unmarshal(stored, &read) != nil || !reflect.DeepEqual(read, testCatalog()) || strings.Count(string(stored), `"east"`) != 2 {
		t.Errorf("stored %s (%v), and read %+v", stored, err, read)
	}
	if err := json.Unmarshal([]byte(`{"shared": [], "types": {"small": {}}}`), &read); err == nil {
		t.Error("a type without a description was read")
	}
}

func TestAnInstanceTypeHasTheSameLaunchHashAloneAndAmongOthers(t *testing.T) {
	hash := func(spec NodeTypeSpec) string {
		template, err := spec.Template(ClusterSpec{})
		if err != nil {
			t.Fatal(err)
		}
		return template.Hash()
	}
	flexible := NodeTypeSpec{Machine: Machine{Requirements: &Requirements{}}, Matches: testCatalog()}
	for i, name := range testCatalog().Names() {
		if alone := (NodeTypeSpec{Machine: Machine{InstanceType: name}, InstanceTypeInfo: testCatalog()[name]}); hash(alone) != hash(flexible.PerInstanceType()[i]) {
			t.Errorf("the launch hash of %s depends on the other types", name)
		}
	}
}

func TestMinimumsAreCheckedWithTheCheapestAndSmallestType(t *testing.T) {
	specs := Specs{
		Cluster:   &ClusterSpec{MaxHourlyCost: new(2.0), MaxResources: Amounts{"CPU": 1, "GPU": 1}},
		NodeTypes: map[string]NodeTypeSpec{"any": {Matches: testCatalog()}},
	}
	for replicas, fits := range map[int]bool{2: true, 3: false} {
		specs.Groups = map[string]GroupSpec{"g": {NodeType: "any", Replicas: replicas}}
		if err := specs.CheckMinimums(); (err == nil) != fits {
			t.Errorf("with %d replicas the error is %v", replicas, err)
		}
	}
}
