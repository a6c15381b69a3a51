package cloud

import (
	"errors"
	"fmt"
)

// RefusalKind classifies why a cloud refused a request.
type RefusalKind string

// The kinds of refusal.
const (
	// NoCapacity applies to one instance type, zone and market.
	NoCapacity RefusalKind = "no capacity"
	// OverQuota applies to one instance type and market, in every zone.
	OverQuota  RefusalKind = "over quota"
	Throttled  RefusalKind = "throttled"
	Forbidden  RefusalKind = "forbidden"
	BadRequest RefusalKind = "bad request"
)

// ErrAPIDisabled is wrapped by the Refusal for a project that has not enabled the cloud's API. The same apply may be about to enable it.
var ErrAPIDisabled = errors.New("the API is not enabled")

// Permanent reports whether the same request will fail until the user acts.
func (k RefusalKind) Permanent() bool { return k != NoCapacity && k != Throttled }

// Refusal is an error for a request that the cloud rejected. After any other error, the request may have taken effect.
type Refusal struct {
	Kind RefusalKind
	// Cause is shown to the user, so it names the cloud's own code and what to do.
	Cause error
}

// Refuse returns a Refusal with a formatted cause.
func Refuse(kind RefusalKind, format string, args ...any) error {
	return &Refusal{Kind: kind, Cause: fmt.Errorf(format, args...)}
}

func (r *Refusal) Error() string { return r.Cause.Error() }

func (r *Refusal) Unwrap() error { return r.Cause }

// Definite returns the Refusal in err, and reports whether it makes the outcome of a launch certain.
// Throttled does not, because an earlier attempt at the same launch may have created VMs.
func Definite(err error) (*Refusal, bool) {
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Kind != Throttled {
		return refusal, true
	}
	return nil, false
}

// StopReason is the reason that the cloud gives for a stopped VM.
type StopReason struct {
	// Kind is set if the cloud refused to run the VM. It is empty after a shutdown or a transient fault.
	Kind RefusalKind
	// Message is shown to the user, so it names the cloud's own code and, with a Kind, what to do.
	Message string
}

// Explain adds the reason, if there is one, to a sentence about the VM.
func (r StopReason) Explain(sentence string) string {
	switch {
	case r.Message == "":
		return sentence
	case r.Kind == "":
		return sentence + " (" + r.Message + ")"
	default:
		return sentence + ": " + r.Message
	}
}
