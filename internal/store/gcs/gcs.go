// Package gcs keeps a store in a Cloud Storage bucket. An object's version is its generation.
//
// It uses Google's generated client, google.golang.org/api/storage/v1, and not cloud.google.com/go/storage.
// That client (v1.72.0) links in over 200 more packages, mostly for gRPC's xDS and OpenTelemetry. They grow the program,
// which every VM downloads, from 76 MB to 95 MB, and add 11 MB to the resident memory of each process.
// The generated client does not retry these calls, so pace.go does.
package gcs

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/api/storage/v1"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// writeIDKey is the metadata key of a random ID, by which a retried write recognizes that its first attempt succeeded.
const writeIDKey = "rayfleet-write"

var locationPattern = regexp.MustCompile(`^gs://([a-z0-9][a-z0-9._-]+[a-z0-9])(/.*)?$`)

// Bucket is a store under a prefix of a bucket.
type Bucket struct {
	objects *storage.ObjectsService
	// prefix is empty or ends in a slash.
	name, prefix string
	writes       pacer
}

// New returns the store at gs://BUCKET or gs://BUCKET/PREFIX, and makes no call.
// The endpoint has no API path, and the client adds the credentials.
func New(ctx context.Context, location, endpoint string, client *http.Client) (*Bucket, error) {
	match := locationPattern.FindStringSubmatch(location)
	if match == nil {
		return nil, fmt.Errorf("the store %q is not in Cloud Storage; write gs://BUCKET or gs://BUCKET/PREFIX", location)
	}
	service, err := storage.NewService(ctx, option.WithHTTPClient(client), option.WithEndpoint(endpoint+"/storage/v1/"))
	if err != nil {
		return nil, err
	}
	prefix := strings.TrimLeft(strings.TrimRight(match[2], "/")+"/", "/")
	return &Bucket{objects: service.Objects, name: match[1], prefix: prefix}, nil
}

// Location implements store.Store.
func (b *Bucket) Location() string { return strings.TrimSuffix("gs://"+b.name+"/"+b.prefix, "/") }

// Object returns the bucket's name and the whole name of a key's object.
func (b *Bucket) Object(key string) (bucket, object string) { return b.name, b.prefix + key }

// Create only checks that the bucket exists. It lists objects, so that nobody needs a permission on the bucket itself.
func (b *Bucket) Create(ctx context.Context) error {
	return b.explain(retryWithin(ctx, store.AnswerTimeout, func(ctx context.Context) error {
		_, err := b.objects.List(b.name).Prefix(b.prefix).MaxResults(1).Fields("kind").Context(ctx).Do()
		return err
	}))
}

// Get implements store.Store.
func (b *Bucket) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	var (
		data       []byte
		generation string
	)
	err := retryTransient(ctx, func() (err error) {
		data, generation, err = b.download(ctx, key)
		return err
	})
	switch {
	case statusOf(err) == http.StatusNotFound:
		return nil, store.Absent, b.explainNotFound(ctx, err)
	case err != nil:
		return nil, store.Absent, b.explain(err)
	case generation == "":
		return nil, store.Absent, fmt.Errorf("%s answered without the object's generation; check the storage endpoint", b.Location())
	}
	return data, store.Version(generation), nil
}

// download has one time limit for the response headers, and then one for the body that depends on its size.
func (b *Bucket) download(ctx context.Context, key string) (data []byte, generation string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(store.AnswerTimeout, cancel)
	response, err := b.objects.Get(b.name, b.prefix+key).Context(ctx).Download()
	if err == nil {
		defer response.Body.Close()
	}
	if inTime := timer.Stop(); !inTime {
		err = fmt.Errorf("no answer in %s: %w", store.AnswerTimeout, context.DeadlineExceeded)
	}
	if err != nil {
		return nil, "", err
	}
	data, err = store.ReadBody(response.Body, response.ContentLength, cancel)
	return data, response.Header.Get("X-Goog-Generation"), err
}

// explainNotFound distinguishes a missing object from a missing bucket, which have the same HTTP status.
func (b *Bucket) explainNotFound(ctx context.Context, notFound error) error {
	if !strings.Contains(notFound.Error(), "No such object") {
		if err := b.Create(ctx); err != nil {
			return err
		}
	}
	return store.ErrNotFound
}

// Put implements store.Store. It waits until a second has passed since its last write of the key.
func (b *Bucket) Put(ctx context.Context, key string, data []byte, expected store.Version) (store.Version, error) {
	var generation int64
	if expected != store.Absent && expected != store.Overwrite {
		var err error
		if generation, err = strconv.ParseInt(string(expected), 10, 64); err != nil {
			return store.Absent, fmt.Errorf("%q is not a generation: %w", expected, store.ErrConflict)
		}
	}
	if err := b.writes.wait(ctx, key); err != nil {
		return store.Absent, err
	}
	object := &storage.Object{Name: b.prefix + key, Crc32c: checksum(data), Metadata: map[string]string{writeIDKey: fleet.NewID()}}
	var (
		written  *storage.Object
		attempts int
	)
	err := retryWithin(ctx, store.TransferTimeout(int64(len(data))), func(ctx context.Context) (err error) {
		attempts++
		// Without a chunk size the SDK sets aside 16 MiB for every write.
		call := b.objects.Insert(b.name, object).Media(bytes.NewReader(data), googleapi.ChunkSize(0))
		if expected != store.Overwrite {
			call.IfGenerationMatch(generation)
		}
		written, err = call.Context(ctx).Do()
		return err
	})
	if statusOf(err) == http.StatusPreconditionFailed && attempts > 1 {
		written, err = b.findOwnWrite(ctx, object)
	}
	if err != nil {
		return store.Absent, b.explain(err)
	}
	b.writes.note(key)
	return versionOf(written), nil
}

// findOwnWrite returns the stored object if an earlier attempt wrote it and its response was lost. Otherwise it returns ErrConflict.
func (b *Bucket) findOwnWrite(ctx context.Context, sent *storage.Object) (*storage.Object, error) {
	var stored *storage.Object
	err := retryWithin(ctx, store.AnswerTimeout, func(ctx context.Context) (err error) {
		stored, err = b.objects.Get(b.name, sent.Name).Context(ctx).Do()
		return err
	})
	if statusOf(err) == http.StatusNotFound || err == nil && stored.Metadata[writeIDKey] != sent.Metadata[writeIDKey] {
		return nil, store.ErrConflict
	}
	return stored, err
}

// Delete implements store.Store.
func (b *Bucket) Delete(ctx context.Context, key string) error {
	err := retryWithin(ctx, store.AnswerTimeout, func(ctx context.Context) error {
		return b.objects.Delete(b.name, b.prefix+key).Context(ctx).Do()
	})
	if statusOf(err) == http.StatusNotFound {
		return nil
	}
	return b.explain(err)
}

// List implements store.Store. Cloud Storage lists in the order of names.
func (b *Bucket) List(ctx context.Context, prefix string) ([]store.Entry, error) {
	var entries []store.Entry
	err := retryWithin(ctx, store.AnswerTimeout, func(ctx context.Context) error {
		entries = nil
		call := b.objects.List(b.name).Prefix(b.prefix+prefix).Fields("nextPageToken", "items(name,generation)")
		return call.Pages(ctx, func(page *storage.Objects) error {
			for _, object := range page.Items {
				entries = append(entries, store.Entry{Key: strings.TrimPrefix(object.Name, b.prefix), Version: versionOf(object)})
			}
			return nil
		})
	})
	if err != nil {
		return nil, b.explain(err)
	}
	return entries, nil
}

// explain translates the error of a call for which "not found" can only mean the bucket.
func (b *Bucket) explain(err error) error {
	switch statusOf(err) {
	case http.StatusNotFound:
		return fmt.Errorf("%w: there is no bucket %s", store.ErrNoStore, b.name)
	case http.StatusPreconditionFailed:
		return store.ErrConflict
	case http.StatusUnauthorized:
		return fmt.Errorf("%w; renew your Google credentials", err)
	case http.StatusForbidden:
		return fmt.Errorf("%w: %w; grant this identity access to the objects in %s", store.ErrDenied, err, b.Location())
	}
	return err
}

func statusOf(err error) int {
	if answer, ok := errors.AsType[*googleapi.Error](err); ok {
		return answer.Code
	}
	return 0
}

func versionOf(object *storage.Object) store.Version {
	return store.Version(strconv.FormatInt(object.Generation, 10))
}

func checksum(data []byte) string {
	sum := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, sum))
}
