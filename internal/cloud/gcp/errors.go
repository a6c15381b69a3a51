package gcp

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/googleapi"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
)

// kindsByCode is in order of precedence, so that of several errors the one that needs the user is reported.
// Codes are compared without case or underscores, because calls return quotaExceeded and operations QUOTA_EXCEEDED.
var kindsByCode = []struct {
	kind  cloud.RefusalKind
	words []string
}{
	{cloud.Forbidden, []string{"forbidden", "permission", "accessnotconfigured", "accessdenied"}},
	{cloud.OverQuota, []string{"quotaexceeded"}},
	{cloud.NoCapacity, []string{"resourcepoolexhausted", "ipspaceexhausted", "stockout"}},
	{cloud.Throttled, []string{"ratelimitexceeded", "rateexceeded", "resourcenotready"}},
}

var remedies = map[cloud.RefusalKind]string{
	cloud.NoCapacity: "allow more zones, another market or another instance type",
	cloud.OverQuota:  "ask Google for a higher quota, or lower the cluster's limits",
	cloud.Throttled:  "try again shortly",
	cloud.Forbidden:  "check the credentials, and that this identity has the permissions in Rayfleet's Google Cloud guide",
	cloud.BadRequest: "correct the setting named in this error",
}

// failure holds the errors that Google returned for one call or operation.
type failure struct {
	status          int
	codes, messages []string
}

func callFailure(err error) (failure, bool) {
	answer, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return failure{}, false
	}
	f := failure{status: answer.Code}
	for _, item := range answer.Errors {
		f.add(item.Reason, item.Message)
	}
	if len(f.codes) == 0 {
		f.add(fmt.Sprint("HTTP ", answer.Code), cmp.Or(answer.Message, http.StatusText(answer.Code)))
	}
	return f, true
}

func operationFailure(operation *computepb.Operation) failure {
	f := failure{status: int(operation.GetHttpErrorStatusCode())}
	for _, item := range operation.GetError().GetErrors() {
		f.add(item.GetCode(), item.GetMessage())
	}
	return f
}

// add keeps one message for each code, because a batch repeats it for every VM.
func (f *failure) add(code, message string) {
	if !slices.Contains(f.codes, code) {
		f.codes, f.messages = append(f.codes, code), append(f.messages, code+": "+strings.TrimSuffix(message, "."))
	}
}

func (f failure) String() string { return strings.Join(f.messages, "; ") }

func (f failure) mentions(words ...string) bool {
	codes := strings.ToLower(strings.ReplaceAll(strings.Join(f.codes, " "), "_", ""))
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(codes, word) })
}

// kind is empty if the failure leaves the outcome unknown.
func (f failure) kind() cloud.RefusalKind {
	for _, rule := range kindsByCode {
		if f.mentions(rule.words...) {
			return rule.kind
		}
	}
	switch f.status {
	case http.StatusTooManyRequests:
		return cloud.Throttled
	case http.StatusUnauthorized, http.StatusForbidden:
		return cloud.Forbidden
	case http.StatusBadRequest, http.StatusNotFound, http.StatusPreconditionFailed, http.StatusRequestEntityTooLarge:
		return cloud.BadRequest
	}
	return ""
}

// finalKind classifies a launch operation that has ended. Repeating the launch would return the same operation, so even a
// transient fault is final. It counts as NoCapacity, which makes the caller back off and try another zone.
func (f failure) finalKind() cloud.RefusalKind {
	kind := f.kind()
	// These codes name no cause: the first is a summary, and the second means that a VM was preempted during its creation.
	vague := !slices.ContainsFunc(f.codes, func(code string) bool {
		return code != "VM_MIN_COUNT_NOT_REACHED" && code != "UNSUPPORTED_OPERATION"
	})
	if kind == "" || kind == cloud.Throttled || vague {
		return cloud.NoCapacity
	}
	return kind
}

func (f failure) refusal(doing string, kind cloud.RefusalKind) error {
	if f.mentions("accessnotconfigured") {
		// Google's message names the API, and the page on which to enable it.
		return cloud.Refuse(kind, "%s: %w: %s", doing, cloud.ErrAPIDisabled, f)
	}
	return cloud.Refuse(kind, "%s: %s; %s", doing, f, remedies[kind])
}

// classify returns a call's error as a Refusal if it is one.
func classify(doing string, err error) error {
	f, answered := callFailure(err)
	switch {
	case !answered:
		return fmt.Errorf("%s: %w", doing, err)
	case f.kind() == "":
		return fmt.Errorf("%s: %s", doing, f)
	}
	return f.refusal(doing, f.kind())
}

func isNotFound(err error) bool {
	f, _ := callFailure(err)
	return f.status == http.StatusNotFound
}

// outcomeUnknown is for a step that failed when VMs may exist. It does not wrap err, so that no caller finds a Refusal in it.
func outcomeUnknown(doing string, err error) error {
	return errors.New(doing + ", with the outcome unknown: " + err.Error())
}
