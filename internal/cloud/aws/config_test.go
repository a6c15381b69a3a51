package aws_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws/awstest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func TestOpenMakesNoCallAndLocationIsCached(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	if a.Calls() > 0 {
		t.Errorf("opening made %d calls", a.Calls())
	}
	for range 2 {
		location, err := a.vms.Location(t.Context())
		if want := (fleet.Location{Cloud: "aws", Account: a.AccountID, Region: awstest.Region}); err != nil || location != want || a.Calls() != 1 {
			t.Errorf("the location is %v (%v) after %d calls, want %v", location, err, a.Calls(), want)
		}
	}
}

func TestOpenRefusesMistakes(t *testing.T) {
	t.Parallel()
	for text, config := range map[string]aws.Config{
		"write s3://BUCKET": {Store: "bucket"},
		"not a service":     {Store: "s3://bucket", Endpoints: map[string]string{"ec3": "http://127.0.0.1"}},
		"must be a URL":     {Store: "s3://bucket", Endpoints: map[string]string{"ec2": "localhost:5000"}},
		"nobody":            {Store: "s3://bucket", Profile: "nobody"},
	} {
		if _, _, err := aws.Open(t.Context(), config); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%+v gave %v, want %q", config, err, text)
		}
	}
}

func TestStoreNeedsNoRegionAndSDKEndpointsReachVMs(t *testing.T) {
	a := newAccount(t)
	t.Setenv("AWS_ENDPOINT_URL", a.URL)
	t.Setenv("AWS_ENDPOINT_URL_ECR", a.URL+"/ecr")
	s, vms := open(t, aws.Config{Store: a.Store()})
	check(t, s.Create(t.Context()))
	_, err := vms.Location(t.Context())
	wantRefusal(t, err, cloud.BadRequest, "AWS_REGION")

	_, a.vms = open(t, aws.Config{Store: a.Store(), Region: awstest.Region, Endpoints: map[string]string{"secretsmanager": a.URL + "/secrets"}})
	a.launch(a.request(small, 1))
	if endpoints := seedOf(t, a.Instances()[0].UserData).Endpoints; endpoints["s3"] != a.URL ||
		endpoints["ecr"] != a.URL+"/ecr" || endpoints["secretsmanager"] != a.URL+"/secrets" {
		t.Errorf("the VM is told %v", endpoints)
	}
}

func TestProfileAndAssumedRole(t *testing.T) {
	a := newAccount(t)
	role := "arn:aws:iam::" + a.AccountID + ":role/"
	file := filepath.Join(t.TempDir(), "config")
	check(t, os.WriteFile(file, fmt.Appendf(nil, "[profile keys]\naws_access_key_id = from-file\naws_secret_access_key = x\n"+
		"[profile team]\nregion = %s\nsource_profile = keys\nrole_arn = %sfirst\n", awstest.Region, role), 0o600))
	t.Setenv("AWS_CONFIG_FILE", file)
	// Should the configured endpoint be overlooked, the call still stays on loopback.
	other := moto.NewAccount(t)
	t.Setenv("AWS_ENDPOINT_URL_STS", other.URL)
	_, vms := open(t, aws.Config{
		Store: a.Store(), Profile: "team", Endpoints: a.Endpoints(), AssumeRole: &aws.AssumeRole{RoleARN: role + "second", ExternalID: "shared"},
	})
	location, err := vms.Location(t.Context())
	check(t, err)
	assumed := a.CallsOf("AssumeRole")
	if len(assumed) != 2 || assumed[0].AccessKey != "from-file" || location.Region != awstest.Region {
		t.Fatalf("in %v the roles assumed were %v", location, assumed)
	}
	wantParameters(t, assumed[1].Form, map[string]string{"RoleArn": role + "second", "ExternalId": "shared", "RoleSessionName": "rayfleet"})
	if key := a.lastCall("GetCallerIdentity").AccessKey; key == assumed[0].AccessKey || key == assumed[1].AccessKey {
		t.Errorf("the call was signed by %s, and not by the role", key)
	}
}
