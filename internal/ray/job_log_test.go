package ray

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// serveJob stands in for the dashboard and the agent of one failed job. A nil log is a missing file.
func serveJob(t *testing.T, message string, log *string) (*Jobs, fleet.RayJob) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer token":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/api/jobs/":
			fmt.Fprintf(w, `[{"submission_id": "a-1", "status": "FAILED", "message": %q, "driver_agent_http_address": "http://%s"}]`, message, r.Host)
		case r.URL.Path != "/logs/job-driver-a-1.log" || log == nil:
			http.NotFound(w, r)
		case *log == "":
			w.WriteHeader(http.StatusRequestedRangeNotSatisfiable)
		default:
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(*log))
		}
	}))
	t.Cleanup(server.Close)
	client := NewJobs(server.URL, "token", nil)
	listed, err := client.List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return client, listed[0]
}

func TestTheEndOfALogIsKeptByteForByte(t *testing.T) {
	const most = fleet.MaxJobLogBytes
	for name, c := range map[string]struct {
		log   string
		start int
	}{
		"empty":                        {"", 0},
		"Latin-1 and NUL":              {"\xa9 caf\xe9\n\x00the real error\n", 0},
		"one long line":                {strings.Repeat("x", most) + "the end", len("the end")},
		"a character cut by the limit": {"€" + strings.Repeat("x", most-2), len("€")},
	} {
		client, job := serveJob(t, "", &c.log)
		stream, err := client.OpenLog(t.Context(), job.LogURL)
		if err != nil {
			t.Fatal(name, err)
		}
		log, err := stream.Compress()
		text, start, readErr := log.Output()
		if err := errors.Join(err, readErr, stream.Close()); err != nil || text != c.log[c.start:] || start != int64(c.start) {
			t.Errorf("%s: got %d bytes from offset %d of %d: %v", name, len(text), start, len(c.log), err)
		}
		if !strings.HasSuffix(c.log, log.Text) || (log.Text == "") != (c.log == "") || len(log.Text)+len(log.Gzip) > most/64 {
			t.Errorf("%s: stored %d bytes of text and %d compressed", name, len(log.Text), len(log.Gzip))
		}
	}
}

func TestADeletedLogIsNotAnEmptyOne(t *testing.T) {
	client, job := serveJob(t, "", nil)
	if _, err := client.OpenLog(t.Context(), job.LogURL); !errors.Is(err, fleet.ErrNoJobLog) {
		t.Fatal(err)
	}
}

func TestAFailuresMessageHoldsNeitherLogNorTraceback(t *testing.T) {
	for message, want := range map[string]string{
		"Job entrypoint command failed with exit code 3, last available logs (truncated to 20,000 chars):\nsecret": "Job entrypoint command failed with exit code 3",
		"Traceback (most recent call last):\n  log_tail = await self._log_client.get_last_n_log_lines(self._job_id)\nUnicodeDecodeError: 'utf-8' codec": "Job entrypoint command failed. " +
			"Ray lost its exit code, because it could not read the log.",
	} {
		if _, job := serveJob(t, message, nil); job.Message != want {
			t.Errorf("got %q, want %q", job.Message, want)
		}
	}
}

func TestDeleteAcceptsOnlyAJobThatIsGone(t *testing.T) {
	statuses := map[string]int{"DELETE /api/jobs/finished": http.StatusOK, "DELETE /api/jobs/unknown": http.StatusNotFound}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(cmp.Or(statuses[r.Method+" "+r.URL.Path], http.StatusInternalServerError))
	}))
	defer server.Close()
	for id, gone := range map[string]bool{"finished": true, "unknown": true, "running": false} {
		if err := NewJobs(server.URL, "token", nil).Delete(t.Context(), id); (err == nil) != gone {
			t.Errorf("deleting the %s job gave %v", id, err)
		}
	}
}
