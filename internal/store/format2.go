//go:build format2

package store

import (
	"encoding/json"
	"fmt"
)

// The build tag format2 makes a release with a format 2, for make test-upgrade. No real release has it.
// A program that read this format as format 1 would lose every spec and run finished jobs again.
func init() {
	spec := renameField("cluster_id", "owner_id")
	formats = append(formats, format{
		clusterSpecKind: spec, nodeTypeKind: spec, groupKind: spec, requestKind: spec, jobKind: spec,
		ledgerKind: renameField("jobs", "job_records"),
	})
}

func renameField(inGo, stored string) conversion {
	rename := func(from, to string) func(json.RawMessage) (json.RawMessage, error) {
		return func(data json.RawMessage) (json.RawMessage, error) {
			var fields map[string]json.RawMessage
			if err := json.Unmarshal(data, &fields); err != nil {
				return nil, err
			}
			if _, found := fields[to]; found {
				return nil, fmt.Errorf("it has the field %s of another format", to)
			}
			if value, found := fields[from]; found {
				fields[to] = value
				delete(fields, from)
			}
			return json.Marshal(fields)
		}
	}
	return conversion{toStored: rename(inGo, stored), fromStored: rename(stored, inGo)}
}
