package ray

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const (
	// dialTimeout limits the wait for a worker that no longer exists.
	dialTimeout = 10 * time.Second
	// An uploaded package has its name after packagesPath in the API, and after packageScheme in a runtime environment.
	packagesPath  = "/api/packages/gcs/"
	packageScheme = "gcs://"
)

// Jobs talks to Ray's Jobs API.
type Jobs struct {
	url, token string
	client     http.Client
	control    *Client
}

// NewJobs returns a client of the dashboard at a URL. It uses no proxy, since it runs on the head.
func NewJobs(dashboardURL, token string, control *Client) *Jobs {
	transport := &http.Transport{DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, IdleConnTimeout: time.Minute}
	return &Jobs{url: dashboardURL, token: token, control: control, client: http.Client{Transport: transport}}
}

// statusError is an HTTP response with a status other than 200.
type statusError struct {
	status int
	text   string
}

// Error gives the last line of a Python traceback, which says what is wrong.
func (e *statusError) Error() string {
	return fmt.Sprintf("status %d: %s", e.status, strings.TrimRight(fleet.LastLine(e.text), "."))
}

func hasStatus(err error, status int) bool {
	answer, isStatusError := errors.AsType[*statusError](err)
	return isStatusError && answer.status == status
}

func (j *Jobs) newRequest(ctx context.Context, method, address string, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err == nil {
		request.Header.Set("Authorization", "Bearer "+j.token)
	}
	return request, err
}

func (j *Jobs) call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := j.newRequest(ctx, method, j.url+path, body)
	if err != nil {
		return nil, err
	}
	response, err := j.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = &statusError{response.StatusCode, string(answer)}
	}
	return answer, err
}

// List returns every submission and driver.
func (j *Jobs) List(ctx context.Context) ([]fleet.RayJob, error) {
	var listed []struct {
		SubmissionID string `json:"submission_id"`
		Status       string `json:"status"`
		Message      string `json:"message"`
		StartTime    int64  `json:"start_time"`
		Node         string `json:"driver_node_id"`
		Agent        string `json:"driver_agent_http_address"`
	}
	answer, err := j.call(ctx, http.MethodGet, "/api/jobs/", nil)
	if err == nil {
		err = json.Unmarshal(answer, &listed)
	}
	if err != nil {
		return nil, fmt.Errorf("listing Ray's jobs: %w", err)
	}
	statuses := map[string]fleet.JobStatus{"PENDING": fleet.JobPending, "SUCCEEDED": fleet.JobSucceeded, "FAILED": fleet.JobFailed, "STOPPED": fleet.JobFailed}
	jobs := make([]fleet.RayJob, len(listed))
	for i, job := range listed {
		jobs[i] = fleet.RayJob{
			SubmissionID: job.SubmissionID, Status: cmp.Or(statuses[job.Status], fleet.JobRunning),
			Message: shortMessage(job.Message), StartedAt: time.UnixMilli(job.StartTime), Node: job.Node, LogURL: jobLogURL(job.Agent, job.SubmissionID),
		}
	}
	return jobs, nil
}

// shortMessage removes the traceback and the quoted log from a failure's message. The log is stored separately.
func shortMessage(message string) string {
	// Ray 2.52 fails to quote a log that is not valid UTF-8, and reports its own error in place of the job's.
	if strings.HasPrefix(message, "Traceback") && strings.Contains(message, "get_last_n_log_lines") {
		return "Job entrypoint command failed. Ray lost its exit code, because it could not read the log."
	}
	message, _, _ = strings.Cut(message, ", last available logs")
	message, _, _ = strings.Cut(message, "Full traceback:")
	return strings.TrimSpace(message)
}

type submission struct {
	Entrypoint    string                     `json:"entrypoint"`
	SubmissionID  string                     `json:"submission_id"`
	RuntimeEnv    map[string]json.RawMessage `json:"runtime_env,omitempty"`
	CPUs          float64                    `json:"entrypoint_num_cpus,omitempty"`
	GPUs          float64                    `json:"entrypoint_num_gpus,omitempty"`
	Memory        int64                      `json:"entrypoint_memory,omitempty"`
	Resources     fleet.Amounts              `json:"entrypoint_resources,omitempty"`
	LabelSelector scheduling.SelectorText    `json:"entrypoint_label_selector,omitempty"`
}

// upload stores a zipped working directory in Ray, and returns its URI.
func (j *Jobs) upload(ctx context.Context, digest fleet.Digest, data []byte) (string, error) {
	name := "_ray_pkg_" + string(digest) + ".zip"
	if _, err := j.call(ctx, http.MethodPut, packagesPath+name, data); err != nil {
		return "", fmt.Errorf("uploading working_dir: %w", err)
	}
	return packageScheme + name, nil
}

// Submit submits a job, and also succeeds if Ray already has the ID. It fails with fleet.ErrJobRejected if a retry cannot help.
func (j *Jobs) Submit(ctx context.Context, id string, run fleet.JobRun, workingDir []byte) error {
	request := submission{
		Entrypoint: run.Entrypoint, SubmissionID: id, LabelSelector: run.LabelSelector, Resources: fleet.Merge(run.Resources),
		CPUs: run.Resources[scheduling.CPU], GPUs: run.Resources[scheduling.GPU], Memory: int64(run.Resources[scheduling.Memory]),
	}
	for _, builtIn := range []string{scheduling.CPU, scheduling.GPU, scheduling.Memory} {
		delete(request.Resources, builtIn)
	}
	if err := json.Unmarshal([]byte(cmp.Or(run.RuntimeEnv, "{}")), &request.RuntimeEnv); err != nil {
		return fmt.Errorf("%w: runtime_env: %w", fleet.ErrJobRejected, err)
	}
	if run.Package != "" {
		uri, err := j.upload(ctx, run.Package, workingDir)
		if err != nil {
			return err
		}
		request.RuntimeEnv = fleet.Merge(request.RuntimeEnv, map[string]json.RawMessage{"working_dir": json.RawMessage(`"` + uri + `"`)})
	}
	body, err := json.Marshal(request)
	if err == nil {
		_, err = j.call(ctx, http.MethodPost, "/api/jobs/", body)
	}
	switch answer, isStatusError := errors.AsType[*statusError](err); {
	case isStatusError && strings.Contains(answer.text, "already exists"):
		return nil
	case isStatusError && strings.Contains(answer.text, "unexpected keyword argument 'entrypoint_label_selector'"):
		return fmt.Errorf("%w: this version of Ray does not support entrypoint_label_selector; use Ray %s, or choose the node with entrypoint_resources",
			fleet.ErrJobRejected, DefaultVersion)
	// If Ray's job agent rejects the job with a 400, the dashboard returns a 500 that quotes it.
	case isStatusError && (answer.status == http.StatusBadRequest || strings.Contains(answer.text, "status code 400")):
		return fmt.Errorf("%w: %w", fleet.ErrJobRejected, answer)
	default:
		return err
	}
}

// Stop succeeds if there is no such job.
func (j *Jobs) Stop(ctx context.Context, id string) error {
	var job struct {
		Status string `json:"status"`
	}
	answer, err := j.call(ctx, http.MethodGet, "/api/jobs/"+url.PathEscape(id), nil)
	if hasStatus(err, http.StatusNotFound) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(answer, &job)
	}
	if err != nil {
		return err
	}
	// Ray asks the job's supervisor actor to stop the job. A pending job's supervisor has no node yet, so it would keep asking for one.
	if job.Status == "PENDING" {
		return j.control.killActor(ctx, "SUPERVISOR_ACTOR_RAY_NAMESPACE", supervisorPrefix+id)
	}
	_, err = j.call(ctx, http.MethodPost, "/api/jobs/"+url.PathEscape(id)+"/stop", nil)
	return err
}

// Delete removes a finished job from Ray's list. It succeeds if there is no such job.
func (j *Jobs) Delete(ctx context.Context, id string) error {
	_, err := j.call(ctx, http.MethodDelete, "/api/jobs/"+url.PathEscape(id), nil)
	if hasStatus(err, http.StatusNotFound) {
		return nil
	}
	return err
}
