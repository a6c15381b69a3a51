package store

import (
	"context"
	"fmt"
	"io"
	"time"
)

const (
	// AnswerTimeout bounds one request to a bucket that transfers almost no data.
	AnswerTimeout = 20 * time.Second
	// slowestRate is in bytes a second. A transfer that is slower has stalled.
	slowestRate = 32 << 10
)

// TransferTimeout bounds one attempt to upload or download so many bytes.
func TransferTimeout(size int64) time.Duration {
	return AnswerTimeout + time.Duration(size/slowestRate)*time.Second
}

// ReadBody reads a download within its TransferTimeout. Size is negative if it is unknown.
// Cancel must end the download's request.
func ReadBody(body io.Reader, size int64, cancel context.CancelFunc) ([]byte, error) {
	// Nothing in a store is larger than an archive of files.
	const largest = 256 << 20
	if size < 0 {
		size = largest
	}
	timeout := TransferTimeout(size)
	timer := time.AfterFunc(timeout, cancel)
	data, err := io.ReadAll(body)
	if inTime := timer.Stop(); err != nil && !inTime {
		err = fmt.Errorf("the download got %d bytes in %s: %w", len(data), timeout, context.DeadlineExceeded)
	}
	return data, err
}
