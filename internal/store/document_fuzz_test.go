package store_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// oneObject is a store that has the same bytes under every key.
type oneObject struct {
	store.Store
	data []byte
}

func (*oneObject) Location() string { return "memory" }

func (s *oneObject) Get(context.Context, string) ([]byte, store.Version, error) {
	return s.data, "1", nil
}

func (s *oneObject) Put(_ context.Context, _ string, data []byte, _ store.Version) (store.Version, error) {
	s.data = data
	return "1", nil
}

// FuzzDocument reads the same bytes as every kind of document. They are refused as a whole, or can be written and read again.
func FuzzDocument(f *testing.F) {
	for _, data := range []string{
		`null`, `{}`, `[]`, `"token"`,
		`{"name": "a", "max_workers": 3, "max_resources": {"GPU": 0.5}, "head": {"env": {"A": "é\n"}}, "zones": [{"name": "x"}]}`,
		`{"name": "a", "hourly_price": 1e-3, "offer": {"defaults": {"resources": {"memory": 99999999999999.9999}}, "measured": {}}}`,
		`{"name": "a", "node_type": "t", "idle_timeout": "1m", "drain_timeout": "1.5h", "boot_timeout": "0", "max_replicas": 2}`,
		`{"name": "a", "resources": {"CPU": 0.1}, "quantity": 2, "selector": {"zone": "!in(a, b)"}}`,
		`{"name": "a", "run_id": "r", "run": {"entrypoint": "true"}, "deletion_rules": [{"on": "failed", "policy": "delete_self"}]}`,
		`{"revision": 7, "launches": [{"count": 1, "at": "2026-01-01T00:00:00.5+01:00", "template": {"shape": {"resources": {"CPU": -0.0001}}}}]}`,
		`{"epoch": 2, "launch": {"at": "0000-01-01T00:00:00-23:59", "unlisted": ["vm"]}}`,
	} {
		f.Add([]byte(`{"format": 1, "data": ` + data + `}`))
	}
	for _, document := range []string{``, `null`, `{"format": 1}`, `{"format": 2, "data": {}}`, `{"format": 0, "data": {}}`, `{"format": 1, "data": "a", "newer": [{"format": 2}]}`, `{"format": 1, "data": {`} {
		f.Add([]byte(document))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		object := &oneObject{data: data}
		docs := store.Cluster{Store: object, Name: "demo"}
		checkDocument(t, object, docs.Spec())
		checkDocument(t, object, docs.NodeType("a"))
		checkDocument(t, object, docs.Group("a"))
		checkDocument(t, object, docs.Request("a"))
		checkDocument(t, object, docs.Job("a"))
		checkDocument(t, object, docs.JobLog("a"))
		checkDocument(t, object, docs.Head())
		checkDocument(t, object, docs.Token())
		checkDocument(t, object, docs.Ledger())
		checkDocument(t, object, docs.Report())
		checkDocument(t, object, docs.Template("a"))
		checkDocument(t, object, docs.Log("a"))
	})
}

func checkDocument[T any](t *testing.T, object *oneObject, document store.Document[T]) {
	t.Helper()
	original := object.data
	defer func() { object.data = original }()

	value, version, err := document.Read(t.Context())
	if err != nil {
		refused := errors.Is(err, store.ErrDamaged) || errors.Is(err, store.ErrNewerFormat)
		if !refused || version == store.Absent || !reflect.ValueOf(&value).Elem().IsZero() {
			t.Fatalf("the refusal of a %T is %v, at version %q and with %+[1]v", value, err, version)
		}
		return
	}
	var envelope struct {
		Format int
		Data   *json.RawMessage
	}
	if json.Unmarshal(original, &envelope) != nil || envelope.Format != 1 || envelope.Data == nil {
		t.Fatalf("%q has no data of a known format, and reads as a %T", original, value)
	}

	var written [2][]byte
	for i := range written {
		if _, err = document.Write(t.Context(), value, version); err == nil {
			value, _, err = document.Read(t.Context())
		}
		// Go reads an offset of 24 hours in a time, and will not write one.
		if err != nil && strings.Contains(err.Error(), "timezone hour") {
			return
		}
		if written[i] = object.data; err != nil {
			t.Fatalf("a %T that was read cannot be written and read again: %v", value, err)
		}
	}
	if !bytes.Equal(written[0], written[1]) {
		t.Fatalf("a %T changes each time that it is written:\n%s\n%s", value, written[0], written[1])
	}
}
