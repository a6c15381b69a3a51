package fleet

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"unicode/utf8"
)

const (
	// MaxJobLogBytes is how much of the end of a job's log is kept.
	MaxJobLogBytes = 8 << 20
	// SubmissionPrefix starts the ID of each submission that the autoscaler makes.
	SubmissionPrefix = "rayfleet-"

	jobLogTextBytes = 16 << 10
)

// ErrNoJobLog means that a job's node does not have its log.
var ErrNoJobLog = errors.New("the job's node does not have its log")

// JobLog is the output of one attempt, or its end if that is long.
type JobLog struct {
	RunID string `json:"run_id"`
	// Attempt counts from 1. Version 0.1.0 did not record it.
	Attempt int `json:"attempt,omitzero"`
	// Text is the last few kilobytes. Version 0.1.0 reads and writes only this, and kept the whole log in it.
	Text string `json:"text"`
	// Gzip holds the bytes from the offset Start on. As a JSON string they could take six times their size.
	Gzip  []byte `json:"gzip,omitzero"`
	Start int64  `json:"start,omitzero"`
}

// JobLogStream reads a job's log from the offset Start up to the offset End.
type JobLogStream struct {
	io.ReadCloser
	Start, End int64
}

// Compress reads the stream without holding all of it in memory.
func (s JobLogStream) Compress() (JobLog, error) {
	var packed bytes.Buffer
	// Random bytes grow a little when they are compressed, and a buffer that is just too small would double.
	packed.Grow(int(s.End-s.Start) * 101 / 100)
	var text strings.Builder
	writer, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	textBytes := min(s.End-s.Start, jobLogTextBytes)
	if err == nil {
		_, err = io.CopyN(writer, s, s.End-s.Start-textBytes)
	}
	if err == nil {
		_, err = io.CopyN(io.MultiWriter(writer, &text), s, textBytes)
	}
	if err == nil {
		err = writer.Close()
	}
	return JobLog{Text: fromFirstCharacter(text.String(), s.End-textBytes), Gzip: packed.Bytes(), Start: s.Start}, err
}

// Output returns all that is kept of the log, which need not be valid UTF-8, and the offset at which that starts.
func (l JobLog) Output() (text string, start int64, err error) {
	if l.Gzip == nil {
		return l.Text, 0, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(l.Gzip))
	if err != nil {
		return "", 0, err
	}
	var whole strings.Builder
	// The limit guards against what a worker may have written, and leaves room to reach the checksum.
	_, err = io.Copy(&whole, io.LimitReader(reader, MaxJobLogBytes+1))
	text = fromFirstCharacter(whole.String(), l.Start)
	return text, l.Start + int64(whole.Len()-len(text)), err
}

// fromFirstCharacter drops the rest of a character that began before the text's offset in its log.
func fromFirstCharacter(text string, offset int64) string {
	for dropped := 1; offset > 0 && dropped < utf8.UTFMax && text != "" && !utf8.RuneStart(text[0]); dropped++ {
		text = text[1:]
	}
	return text
}

// LogGap is why the store lacks an attempt's log, or may lack its end.
type LogGap string

// The reasons for a gap.
const (
	LogNeverStarted LogGap = "its entrypoint never started"
	LogHeadLost     LogGap = "its head was lost"
	LogNodeLost     LogGap = "its node was lost or terminated"
	LogDeleted      LogGap = "Ray's copy was deleted"
	LogCopyFailed   LogGap = "copying it kept failing"
)
