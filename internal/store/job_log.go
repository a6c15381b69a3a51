package store

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// WriteJobLog writes the JobLog document through one buffer of its size. A document's own Write makes three copies.
func (c Cluster) WriteJobLog(ctx context.Context, name string, log fleet.JobLog, expected Version) error {
	const longestEscape, otherFields = len(`\u0000`), 1 << 10
	var data bytes.Buffer
	size := base64.StdEncoding.EncodedLen(len(log.Gzip)) + longestEscape*len(log.Text) + otherFields
	// The encoder moves to a larger buffer unless a quarter more is free.
	data.Grow(size + size/4)
	// Version 0.1.0 can read a job's log, so it stays in format 1.
	document := struct {
		Format int          `json:"format"`
		Data   fleet.JobLog `json:"data"`
	}{1, log}
	key := c.JobLog(name).key
	err := json.MarshalWrite(&data, document, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = c.Store.Put(ctx, key, data.Bytes(), expected)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", key, err)
	}
	return nil
}
