//go:build acceptance

package acceptance

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

// servePort returns the cluster's serve attribute, with a port that no other test has.
func (s *fixture) servePort() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	s.must(listener.Close())
	return fmt.Sprintf("serve = { port = %d }\n", listener.Addr().(*net.TCPAddr).Port)
}

// writeApp writes testdata/service.py, after an edit if one is given, as app.py of a working directory. It returns the directory.
func (s *fixture) writeApp(oldAndNew ...string) string {
	source, err := os.ReadFile("testdata/service.py")
	s.must(err)
	dir := filepath.Join(s.dir, "app")
	s.must(os.MkdirAll(dir, 0o700))
	s.must(os.WriteFile(filepath.Join(dir, "app.py"), []byte(strings.NewReplacer(oldAndNew...).Replace(string(source))), 0o600))
	return dir
}

func service(name, dir, attributes string) string {
	return fmt.Sprintf(`
resource "rayfleet_service" %[1]q {
  cluster     = rayfleet_cluster.main.id
  name        = %[1]q
  import_path = "app:build"
  working_dir = %q
  %s
}
`, name, dir, attributes)
}

// awaitService waits for the service named api.
func (s *fixture) awaitService(status fleet.ServiceStatus) (found lifecycle.ServiceStatus) {
	s.Helper()
	s.eventually("the service is "+string(status), func() bool {
		return slices.ContainsFunc(s.status().Services, func(service lifecycle.ServiceStatus) bool {
			found = service
			return service.Name == "api" && service.Status == status
		})
	})
	return found
}

// reply is what testdata/service.py answers.
type reply struct{ text, vm, pid string }

// request opens a new connection, as a new client would.
func request(url string) (answer reply, err error) {
	client := http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return answer, err
	}
	if response.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("%s: %s", response.Status, body)
	}
	_, err = fmt.Sscan(string(body), &answer.text, &answer.vm, &answer.pid)
	return answer, err
}

func (s *fixture) awaitReply(url, text string) (answer reply) {
	s.Helper()
	s.eventually(url+" answers "+text, func() bool {
		answer, _ = request(url)
		return answer.text == text
	})
	return answer
}

// requestStream sends ten requests a second, whether or not the earlier ones have been answered.
type requestStream struct {
	*fixture
	stop func()

	mu       sync.Mutex
	answered int
	longest  time.Duration
	failures []error
}

func (s *fixture) startRequests(url string) *requestStream {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	r := &requestStream{fixture: s, stop: func() { cancel(); running.Wait() }}
	running.Go(func() {
		for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
			running.Go(func() { r.send(url) })
		}
	})
	return r
}

func (r *requestStream) send(url string) {
	began := time.Now()
	_, err := request(url)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.failures = append(r.failures, err)
	} else {
		r.answered, r.longest = r.answered+1, max(r.longest, time.Since(began))
	}
}

// requireNoneFailed logs and resets the counts.
func (r *requestStream) requireNoneFailed(during string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Logf("%s: %d requests answered, the slowest in %s, and %d failed", during, r.answered, r.longest.Round(time.Millisecond), len(r.failures))
	if r.answered == 0 || len(r.failures) > 0 {
		r.Errorf("requests failed during %s: %v", during, r.failures[:min(len(r.failures), 3)])
	}
	r.answered, r.longest, r.failures = 0, 0, nil
}
