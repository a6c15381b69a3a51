package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"
)

// ActAsRelease makes the package a release whose newest format is the given one, until the test ends.
// Each format N after the first stores the field cluster_id as cluster_N.
func ActAsRelease(t *testing.T, newest int) {
	released := formats
	t.Cleanup(func() { formats = released })
	replace := func(from, to string) func(json.RawMessage) (json.RawMessage, error) {
		return func(data json.RawMessage) (json.RawMessage, error) {
			return bytes.ReplaceAll(data, []byte(from), []byte(to)), nil
		}
	}
	formats = []format{{}}
	for number := 2; number <= newest; number++ {
		stored := fmt.Sprintf("cluster_%d", number)
		rename := conversion{toStored: replace("cluster_id", stored), fromStored: replace(stored, "cluster_id")}
		formats = append(formats, format{clusterSpecKind: rename, groupKind: rename, ledgerKind: rename})
	}
}
