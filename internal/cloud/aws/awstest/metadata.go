package awstest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/vm/vmtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// NoticePeriod is how long before it takes a VM back EC2 says so.
const NoticePeriod = 2 * time.Minute

// BootVMs implements vmtest.Emulator.
func (e *Emulator) BootVMs(env ...string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.booting, e.bootEnv = true, env
}

// GiveNotice implements vmtest.Emulator.
func (e *Emulator) GiveNotice(id string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if i := e.instance(id); i != nil {
		i.notice = time.Now().Add(NoticePeriod)
	} else {
		e.t.Errorf("there is no instance %s to give notice to", id)
	}
}

// RecommendRebalance puts a rebalance recommendation in an instance's metadata.
func (e *Emulator) RecommendRebalance(id string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if i := e.instance(id); i != nil {
		i.rebalance = time.Now()
	} else {
		e.t.Errorf("there is no instance %s to recommend rebalancing to", id)
	}
}

// Metadata serves an instance's metadata until the test ends, and returns the URL.
func (e *Emulator) Metadata(id string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	i := e.instance(id)
	if i == nil {
		e.t.Fatalf("there is no instance %s", id)
	}
	return e.serveMetadata(i)
}

// boot needs mu held.
func (e *Emulator) boot(i *instance) {
	poweredOff := func() {
		e.changing.Lock()
		defer e.changing.Unlock()
		e.setReason(i, PoweredOff)
		if i.onPowerOff != "terminate" && i.Market != fleet.Spot {
			e.Query("ec2", "StopInstances", "InstanceId.1", i.ID)
			return
		}
		e.terminate(i)
	}
	if e.booter != nil {
		i.Machine = e.booter(Launch{Instance: i.Instance, IP: i.ip, MetadataURL: e.serveMetadata(i), PoweredOff: poweredOff})
		return
	}
	i.Machine = vmtest.Boot(e.t, i.UserData, e.serveMetadata(i), poweredOff, e.bootEnv...)
}

// CredentialsOf returns the keys that an instance gets from its metadata.
func CredentialsOf(id string) aws.Credentials {
	return aws.Credentials{AccessKeyID: id, SecretAccessKey: "secret/of+" + id, SessionToken: "token/of+" + id + "=="}
}

// serveMetadata speaks only version 2 of the protocol.
func (e *Emulator) serveMetadata(i *instance) string {
	const lifetimeHeader, roles = "X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "iam/security-credentials/"
	session, keys := fleet.NewID(), CredentialsOf(i.ID)
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /latest/api/token", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(lifetimeHeader) == "" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		w.Header().Set(lifetimeHeader, r.Header.Get(lifetimeHeader))
		fmt.Fprint(w, session)
	})
	mux.HandleFunc("GET /latest/meta-data/{path...}", func(w http.ResponseWriter, r *http.Request) {
		values := map[string]string{
			"instance-id": i.ID, "local-ipv4": i.ip, roles: i.role,
			"local-hostname": "ip-" + strings.ReplaceAll(i.ip, ".", "-") + "." + Region + ".compute.internal",
			roles + i.role: fmt.Sprintf("{\n  \"Code\" : \"Success\",\n  \"AccessKeyId\" : %q,\n  \"SecretAccessKey\" : %q,\n  \"Token\" : %q,\n  \"Expiration\" : %q\n}",
				keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken, time.Now().Add(6*time.Hour).UTC().Format(time.RFC3339)),
		}
		e.mu.Lock()
		if !i.notice.IsZero() {
			values["spot/instance-action"] = fmt.Sprintf(`{"action": "terminate", "time": %q}`, i.notice.UTC().Format(time.RFC3339))
		}
		if !i.rebalance.IsZero() {
			values["events/recommendations/rebalance"] = fmt.Sprintf(`{"noticeTime": %q}`, i.rebalance.UTC().Format(time.RFC3339))
		}
		e.mu.Unlock()
		switch value, found := values[r.PathValue("path")]; {
		case r.Header.Get("X-Aws-Ec2-Metadata-Token") != session:
			w.WriteHeader(http.StatusUnauthorized)
		case !found:
			w.WriteHeader(http.StatusNotFound)
		default:
			fmt.Fprint(w, value)
		}
	})
	server := httptest.NewServer(mux)
	e.t.Cleanup(server.Close)
	return server.URL
}
