package gcp

import (
	"time"

	"github.com/googleapis/gax-go/v2"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/gcs"
)

const maxAttempts = 7

// withRetries is the option for a call that is safe to repeat. By default the SDK retries no deletion, and no read after a 500 or a lost connection.
var withRetries = gax.WithRetry(func() gax.Retryer {
	attempts := 0
	return gax.OnErrorFunc(gax.Backoff{Initial: 250 * time.Millisecond, Multiplier: 2}, func(err error) bool {
		attempts++
		return attempts < maxAttempts && gcs.Transient(err)
	})
})
