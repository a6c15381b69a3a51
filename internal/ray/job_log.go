package ray

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// A job's log is a file with this prefix, its submission ID and this suffix, in the log directory of its node.
const jobLogPrefix, jobLogSuffix = "job-driver-", ".log"

// SubmissionOfLog returns the ID of the submission whose log has a file name, or "" for any other file.
func SubmissionOfLog(name string) string {
	if !strings.HasPrefix(name, jobLogPrefix) || !strings.HasSuffix(name, jobLogSuffix) {
		return ""
	}
	return name[len(jobLogPrefix) : len(name)-len(jobLogSuffix)]
}

// jobLogURL is empty until the job's entrypoint has a node.
func jobLogURL(agentURL, submissionID string) string {
	if agentURL == "" {
		return ""
	}
	return agentURL + "/logs/" + url.PathEscape(jobLogPrefix+submissionID+jobLogSuffix)
}

// OpenLog returns the end of a job's log, and fails with fleet.ErrNoJobLog if its node does not have the file.
//
// It asks the agent of that node for a range of the file. The Jobs API sends the whole log and fails on invalid UTF-8,
// and the state API counts in lines, of which one can be the whole log.
func (j *Jobs) OpenLog(ctx context.Context, logURL string) (fleet.JobLogStream, error) {
	request, err := j.newRequest(ctx, http.MethodGet, logURL, nil)
	if err != nil {
		return fleet.JobLogStream{}, err
	}
	request.Header.Set("Range", fmt.Sprintf("bytes=-%d", fleet.MaxJobLogBytes))
	response, err := j.client.Do(request)
	if err != nil {
		return fleet.JobLogStream{}, err
	}
	stream := fleet.JobLogStream{ReadCloser: response.Body}
	switch response.StatusCode {
	case http.StatusPartialContent:
		var last int64
		if _, err = fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/", &stream.Start, &last); err != nil {
			err = fmt.Errorf("reading the Content-Range of %s: %w", logURL, err)
		}
		stream.End = last + 1
	case http.StatusRequestedRangeNotSatisfiable:
		// The file is empty.
	case http.StatusNotFound:
		err = fleet.ErrNoJobLog
	default:
		text, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10))
		err = &statusError{response.StatusCode, string(text)}
	}
	if err != nil {
		_ = response.Body.Close()
	}
	return stream, err
}
