package aws_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws/awstest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/vm"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

func seedOf(t *testing.T, userData string) (seed vm.Seed) {
	t.Helper()
	encoded := regexp.MustCompile(`seed\.json <<<'(.*)'`).FindStringSubmatch(userData)
	if encoded == nil {
		t.Fatalf("there is no seed in:\n%s", userData)
	}
	data, err := base64.StdEncoding.DecodeString(encoded[1])
	check(t, err)
	check(t, json.Unmarshal(data, &seed))
	return seed
}

func TestUserDataIsSmallAndClean(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	a.launch(a.request(small, 1))
	userData := a.Instances()[0].UserData
	if len(userData) > awstest.MaxUserData*3/4 {
		t.Errorf("the user data has %d bytes", len(userData))
	}
	shellcheck := exec.Command("shellcheck", "-")
	shellcheck.Stdin = strings.NewReader(userData)
	if output, err := shellcheck.CombinedOutput(); err != nil {
		t.Errorf("shellcheck: %v\n%s", err, output)
	}
}

func TestWhereARealVMFetchesItsAgent(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]aws.Config{
		`'https://plain.s3.'"$region"'.amazonaws.com/a/b/key'`:    {Store: "s3://plain/a/b/", Region: "eu-west-1"},
		`'https://s3.'"$region"'.amazonaws.com.cn/with.dots/key'`: {Store: "s3://with.dots", Region: "cn-north-1"},
	} {
		if _, vms := open(t, config); aws.ObjectURL(vms, "key") != want {
			t.Errorf("got %s, want %s", aws.ObjectURL(vms, "key"), want)
		}
	}
}

// curlThatCannotSign returns a directory with a curl that, like Ubuntu 20.04's, has no --aws-sigv4.
func curlThatCannotSign(t *testing.T) string {
	t.Helper()
	curl, err := exec.LookPath("curl")
	check(t, err)
	dir := t.TempDir()
	script := "#!/bin/bash\n[[ $* != *--aws-sigv4* ]] || exit 2\nexec " + fleet.ShellQuote(curl) + ` "$@"`
	check(t, os.WriteFile(dir+"/curl", []byte(script), 0o700))
	return dir
}

func TestS3RefusesAnUnsignedSessionToken(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	keys := awstest.CredentialsOf(a.launch(a.request(small, 1))[0])
	_, err := a.store.Put(t.Context(), "blob", []byte("agent"), store.Overwrite)
	check(t, err)
	// An empty session token is left out of the signature, as curl 7.81 leaves out a real one.
	unsignedToken, wrongSecret := keys, keys
	unsignedToken.SessionToken, wrongSecret.SecretAccessKey = "", "wrong"
	for want, signWith := range map[string]sdk.Credentials{
		"agent": keys, "not signed: x-amz-security-token": unsignedToken, "SignatureDoesNotMatch": wrongSecret,
	} {
		get, err := http.NewRequestWithContext(t.Context(), http.MethodGet, a.URL+"/"+a.Bucket+"/"+awstest.Prefix+"blob", http.NoBody)
		check(t, err)
		get.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
		check(t, v4.NewSigner().SignHTTP(t.Context(), signWith, get, "UNSIGNED-PAYLOAD", "s3", awstest.Region, time.Now()))
		get.Header.Set("X-Amz-Security-Token", keys.SessionToken)
		response, err := http.DefaultClient.Do(get)
		check(t, err)
		body, err := io.ReadAll(response.Body)
		check(t, errors.Join(err, response.Body.Close()))
		if !strings.Contains(string(body), want) {
			t.Errorf("S3 answered %s, want %q", body, want)
		}
	}
}

func TestBoot(t *testing.T) {
	t.Parallel()
	const agent = "#!/bin/bash\necho \"agent: $1\"\nuntil [ -e \"$RAYFLEET_ROOT/go\" ]; do sleep 0.05; done\n"
	request := func(a *account, stored string) cloud.LaunchRequest {
		request := a.request(small, 1)
		request.Agent = store.DigestOf([]byte(agent))
		_, err := a.store.Put(t.Context(), store.BlobKey(a.owner.Cluster.Name, request.Agent), []byte(stored), store.Overwrite)
		check(a.t, err)
		return request
	}
	t.Run("the agent runs, from a bucket in another region, and the VM ends with it", func(t *testing.T) {
		t.Parallel()
		a := newAccount(t)
		a.BootVMs("PATH=" + curlThatCannotSign(t) + ":" + os.Getenv("PATH"))
		a.Fail("GetObject", awstest.Fault{Status: http.StatusMovedPermanently, Code: "PermanentRedirect", Header: http.Header{"X-Amz-Bucket-Region": {"eu-west-1"}}})
		id := a.launch(request(a, agent))[0]
		machine := a.Instances()[0].Machine
		await(t, "the agent runs", func() bool { return strings.Contains(machine.Console(), "agent: node") })
		if fetch := a.lastCall("GetObject"); fetch.AccessKey != id || fetch.Region != "eu-west-1" {
			t.Errorf("the agent was fetched with %+v", fetch)
		}
		check(t, os.WriteFile(machine.Root+"/go", nil, 0o600))
		await(t, "the VM is deleted", func() bool { return len(a.list()) == 0 })
	})
	t.Run("a wrong checksum ends the VM", func(t *testing.T) {
		t.Parallel()
		a := newAccount(t)
		a.BootVMs("RAYFLEET_FETCH_SECONDS=0")
		a.launch(request(a, agent+"# changed\n"))
		await(t, "the VM is deleted", func() bool { return len(a.list()) == 0 })
		if len(a.CallsOf("GetObject")) != 1 {
			t.Errorf("the fetches were %v", a.CallsOf("GetObject"))
		}
	})
}

func TestOnVM(t *testing.T) {
	a := newAccount(t)
	request := a.request(small, 1)
	id := a.launch(request)[0]
	seed := seedOf(t, a.Instances()[0].UserData)
	t.Setenv("RAYFLEET_METADATA", a.Metadata(id))
	s, vms, host, err := aws.OnVM(t.Context(), seed)
	check(t, err)
	if self, ip := host.Self(), a.list()[0].IP; self.ID != id || self.IP != ip || self.Boot != request.Boot() ||
		self.Hostname != "ip-"+strings.ReplaceAll(ip, ".", "-") {
		t.Errorf("%s at %s thinks it is %+v", id, ip, self)
	}

	_, err = s.Put(t.Context(), "logs/test/"+id, []byte("hello"), store.Overwrite)
	check(t, err)
	replayed, err := vms.Launch(t.Context(), request)
	if err != nil || len(replayed) != 1 || a.lastCall("RunInstances").AccessKey != id || a.lastCall("PutObject").AccessKey != id {
		t.Errorf("with the VM's identity, the replay gave %v: %v", replayed, err)
	}
	if launches := a.CallsOf("RunInstances"); launches[0].Form.Encode() != launches[1].Form.Encode() || len(a.CallsOf("GetCallerIdentity")) != 1 {
		t.Error("the VM worded the launch differently, or asked STS")
	}

	for _, reference := range []string{a.PutSecret("team/key", "s3cret"), "team/key"} {
		if value, err := host.Secret(t.Context(), reference); err != nil || value != "s3cret" {
			t.Errorf("%s is %q: %v", reference, value, err)
		}
	}
	_, err = host.Secret(t.Context(), "arn:aws:secretsmanager:eu-west-1:"+a.AccountID+":secret:missing")
	if wantRefusal(t, err, cloud.BadRequest, "ResourceNotFoundException"); a.lastCall("GetSecretValue").Region != "eu-west-1" {
		t.Error("the secret was not looked for in its own region")
	}

	if login, err := host.RegistryLogin(t.Context(), a.Account().Registry); err != nil || login == nil || login.User != "AWS" || login.Password == "" {
		t.Errorf("the login is %+v: %v", login, err)
	}
	for _, registry := range []string{"docker.io", "public.ecr.aws", a.Account().Registry + ".example.com"} {
		if login, err := host.RegistryLogin(t.Context(), registry); err != nil || login != nil {
			t.Errorf("%s is given %+v: %v", registry, login, err)
		}
	}

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := host.AwaitNotice(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("without a notice, waiting gave %v", err)
	}
	if err := host.AwaitRebalance(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("without a recommendation, waiting gave %v", err)
	}
	a.RecommendRebalance(id)
	if err := host.AwaitRebalance(t.Context()); err != nil {
		t.Errorf("with a recommendation, waiting gave %v", err)
	}
	a.GiveNotice(id)
	if at, err := host.AwaitNotice(t.Context()); err != nil || !at.After(time.Now()) {
		t.Errorf("the notice is for %v: %v", at, err)
	}
	if location, _ := vms.Location(t.Context()); location != (fleet.Location{Cloud: "aws", Account: a.AccountID, Region: awstest.Region}) {
		t.Errorf("the VM is in %v", location)
	}
}
