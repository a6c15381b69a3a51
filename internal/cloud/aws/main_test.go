package aws_test

import (
	"errors"
	"log"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws/awstest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

var (
	moto  *awstest.Moto
	small = fleet.Machine{InstanceType: "m6i.large"}
)

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		// With a root and no metadata address, OnVM fails rather than use the real one.
		"RAYFLEET_ROOT": os.DevNull, "RAYFLEET_METADATA": "",
	} {
		os.Setenv(name, value)
	}
	var err error
	if moto, err = awstest.StartMoto(); err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := moto.Stop(); err != nil {
		log.Fatal(err)
	}
}

type account struct {
	*awstest.Emulator
	t     *testing.T
	store store.Store
	vms   cloud.Cloud
	owner cloud.Owner
}

func newAccount(t *testing.T) *account {
	a := &account{Emulator: moto.NewAccount(t), t: t, owner: cloudtest.NewOwner()}
	a.store, a.vms = open(t, a.config())
	return a
}

func open(t *testing.T, config aws.Config) (store.Store, cloud.Cloud) {
	t.Helper()
	s, vms, err := aws.Open(t.Context(), config)
	check(t, err)
	aws.SetConsistencyTimeout(vms, time.Minute)
	return s, vms
}

func (a *account) config() aws.Config {
	return aws.Config{Store: a.Store(), Region: awstest.Region, Endpoints: a.Endpoints()}
}

func (a *account) network() fleet.Network {
	own := a.Network
	return fleet.Network{AWS: &own}
}

func (a *account) request(machine fleet.Machine, count int) cloud.LaunchRequest {
	a.t.Helper()
	return cloudtest.Request(a.owner, cloudtest.Order(a.t, a.vms, machine, a.network()), count)
}

func (a *account) launch(request cloud.LaunchRequest) []string {
	a.t.Helper()
	ids, err := a.vms.Launch(a.t.Context(), request)
	check(a.t, err)
	return slices.Sorted(slices.Values(ids))
}

func (a *account) list() []cloud.VM {
	a.t.Helper()
	vms, err := a.vms.List(a.t.Context(), a.owner)
	check(a.t, err)
	return vms
}

func (a *account) lastCall(action string) awstest.Call {
	calls := a.CallsOf(action)
	return calls[len(calls)-1]
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t *testing.T, err error, kind cloud.RefusalKind, text string) {
	t.Helper()
	if refusal, ok := errors.AsType[*cloud.Refusal](err); !ok || refusal.Kind != kind || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a refusal for %s that says %q", err, kind, text)
	}
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
