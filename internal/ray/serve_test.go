package ray

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const threeApplications = `{
	"controller_info": {"worker_id": "c"}, "proxy_location": "EveryNode", "http_options": {"host": "127.0.0.1", "port": 8000}, "target_capacity": 50,
	"applications": {
		"api": {"source": "declarative", "deployed_app_config": {"name": "api", "runtime_env": {"env_vars": {"RAYFLEET_SERVICE": "api"}}}},
		"configured": {"source": "declarative", "deployed_app_config": {"name": "configured", "later_option": 1}},
		"run": {"source": "imperative", "deployed_app_config": null}
	}
}`

// newServe returns a client, and the configurations that it has sent. Each is answered with the status.
func newServe(t *testing.T, status int) (*Serve, *[]string) {
	var sent []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, threeApplications)
			return
		}
		body, _ := io.ReadAll(r.Body)
		sent = append(sent, string(body))
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	return NewServe(NewJobs(server.URL, "token", nil)), &sent
}

func TestRemovingAServiceKeepsWhatWasDeployedByHand(t *testing.T) {
	serve, sent := newServe(t, http.StatusOK)
	if err := errors.Join(serve.Remove(t.Context(), "configured"), serve.Remove(t.Context(), "run"), serve.Remove(t.Context(), "api")); err != nil {
		t.Fatal(err)
	}
	if err := serve.Shutdown(t.Context()); err == nil {
		t.Error("Serve was shut down with applications that were deployed by hand")
	}
	want := `{"proxy_location":"EveryNode","http_options":{"host":"127.0.0.1","port":8000},"target_capacity":50,"applications":[{"name":"configured","later_option":1}]}`
	if !slices.Equal(*sent, []string{want}) {
		t.Errorf("Serve was sent %q", *sent)
	}
}

func TestOnlyABadRequestIsARejection(t *testing.T) {
	for status, want := range map[int]bool{http.StatusBadRequest: true, http.StatusServiceUnavailable: false} {
		serve, _ := newServe(t, status)
		if err := serve.Remove(t.Context(), "api"); err == nil || errors.Is(err, raystate.ErrServeRejected) != want {
			t.Errorf("status %d gave %v", status, err)
		}
	}
}

func TestAnApplicationIsTheSameFromYAMLAndJSON(t *testing.T) {
	encode := func(args, deployments string) string {
		config, err := applicationOf("api", fleet.ServiceRevision{Args: args, Deployments: deployments, RuntimeEnv: `{"env_vars": {"A": "b"}}`}, "gcs://code.zip")
		encoded, encodeErr := json.Marshal(config)
		if err = errors.Join(err, encodeErr); err != nil {
			t.Fatal(err)
		}
		return string(encoded)
	}
	fromJSON := encode(`{"day": "2026-01-02", "size": 2}`, `[{"name": "Model", "num_replicas": 2, "user_config": null}]`)
	if fromYAML := encode("\ufeffday: 2026-01-02\r\nsize: 2\r\n", "# two\r\n- name: Model\r\n  num_replicas: 2\r\n"); fromYAML != fromJSON {
		t.Errorf("YAML gave %s, and JSON %s", fromYAML, fromJSON)
	}
	for _, part := range []string{`"A":"b"`, `"RAYFLEET_SERVICE":"api"`, `"working_dir":"gcs://code.zip"`, `[{"name":"Model","num_replicas":2}]`} {
		if !strings.Contains(fromJSON, part) {
			t.Errorf("%s is missing from %s", part, fromJSON)
		}
	}
}

func TestMistakesInAServiceAreExplained(t *testing.T) {
	deployments := func(text string) error {
		_, err := CheckDeployments(text)
		return err
	}
	for want, err := range map[string]error{
		"must be a list":        deployments("name: Model"),
		"2 has no name":         deployments(`[{name: A}, {num_replicas: 1}]`),
		"A is listed twice":     deployments(`[{name: A}, {name: A}]`),
		"must be an object":     CheckArgs("[1]"),
		"write MODULE:NAME":     CheckImportPath("app.py:model"),
		`must start with "/"`:   CheckRoutePrefix("api"),
		"must not end with one": CheckRoutePrefix("/api/"),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v; want %q", err, want)
		}
	}
	if unknown, err := CheckDeployments(`[{name: A, num_cpus: 1, num_replicas: 2}]`); err != nil || !slices.Equal(unknown, []string{"num_cpus"}) {
		t.Errorf("the unknown options are %v: %v", unknown, err)
	}
}
