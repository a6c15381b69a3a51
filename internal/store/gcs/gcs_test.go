package gcs_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsouza/fake-gcs-server/fakestorage"
	"github.com/googleapis/gax-go/v2"
	"golang.org/x/oauth2"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/gcp/gcptest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/gcs"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/storetest"
)

const insert = "storage.objects.insert"

func open(t *testing.T, google *gcptest.Emulator, location string) store.Store {
	t.Helper()
	client := oauth2.NewClient(t.Context(), oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "dummy"}))
	bucket, err := gcs.New(t.Context(), location, google.URL, client)
	if err != nil {
		t.Fatal(err)
	}
	return bucket
}

func TestContract(t *testing.T) {
	storetest.Run(t,
		func(t *testing.T) store.Store { return open(t, gcptest.Start(t), gcptest.Store) },
		func(t *testing.T) store.Store { return open(t, gcptest.Start(t), "gs://no-such-bucket") })
}

func TestLocations(t *testing.T) {
	for location, want := range map[string]string{
		"gs://bucket": "gs://bucket", "gs://bucket/": "gs://bucket", "gs://bucket/a/b/": "gs://bucket/a/b",
		"": "", "gs://": "", "s3://bucket": "", "gs://Bucket": "",
	} {
		bucket, err := gcs.New(t.Context(), location, "http://127.0.0.1", http.DefaultClient)
		if (err != nil) != (want == "") || err == nil && bucket.Location() != want {
			t.Errorf("%q gave %v (%v), want %q", location, bucket, err, want)
		}
	}
}

func TestCreateMakesNoBucket(t *testing.T) {
	google := gcptest.Start(t)
	if err := open(t, google, gcptest.Store).Create(t.Context()); err != nil {
		t.Error(err)
	}
	if err := open(t, google, "gs://no-such-bucket").Create(t.Context()); !errors.Is(err, store.ErrNoStore) {
		t.Errorf("a missing bucket gave %v", err)
	}
}

func TestRetriedPutDistinguishesItsWriteFromAnIdenticalOne(t *testing.T) {
	google := gcptest.Start(t)
	ours, theirs := open(t, google, gcptest.Store), open(t, google, gcptest.Store)

	google.Fail(insert, gcptest.Fault{Status: http.StatusServiceUnavailable, AfterEffect: true})
	written, err := ours.Put(t.Context(), "lease", []byte("same"), store.Absent)
	if _, stored, _ := ours.Get(t.Context(), "lease"); err != nil || written != stored {
		t.Fatalf("wrote version %q (%v), and the store has %q", written, err, stored)
	}
	google.Fail(insert, gcptest.Fault{Status: http.StatusServiceUnavailable})
	if _, err := theirs.Put(t.Context(), "lease", []byte("same"), store.Absent); !errors.Is(err, store.ErrConflict) {
		t.Fatalf("the loser's retry gave %v", err)
	}
	if got := google.Objects(); !slices.Equal(got, []string{"lease"}) {
		t.Errorf("the bucket holds %v", got)
	}
}

func TestADeniedReadIsNotAMissingObject(t *testing.T) {
	google := gcptest.Start(t)
	google.Fail("storage.objects.get", gcptest.Fault{Status: http.StatusForbidden, Reason: "forbidden"})
	_, _, err := open(t, google, gcptest.Store).Get(t.Context(), "a")
	if !errors.Is(err, store.ErrDenied) || errors.Is(err, store.ErrNotFound) || !strings.Contains(err.Error(), "grant") || google.Calls() != 1 {
		t.Fatalf("%d calls gave %v", google.Calls(), err)
	}
}

// limiter is a bucket in memory that takes one write a second. It has no socket, so it runs on a fake clock.
type limiter struct {
	bucket    http.Handler
	last      time.Time
	throttled int
}

func (l *limiter) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	if r.Body != nil {
		defer r.Body.Close()
	}
	switch {
	case r.Method != http.MethodPost:
		l.bucket.ServeHTTP(answer, r)
	case time.Since(l.last) < time.Second:
		l.throttled++
		answer.WriteHeader(http.StatusTooManyRequests)
	default:
		l.last = time.Now()
		l.bucket.ServeHTTP(answer, r)
	}
	return answer.Result(), nil
}

func TestOneWriteASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, err := fakestorage.NewServerWithOptions(fakestorage.Options{NoListener: true})
		if err != nil {
			t.Fatal(err)
		}
		server.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: "bucket"})
		limit := &limiter{bucket: server.HTTPHandler()}
		// A second process cannot know of the first one's last write.
		for process, wantThrottled := range []int{0, 1} {
			bucket, err := gcs.New(t.Context(), "gs://bucket", "http://127.0.0.1", &http.Client{Transport: limit})
			if err != nil {
				t.Fatal(err)
			}
			for range 10 {
				if _, err := bucket.Put(t.Context(), "ledger", []byte("x"), store.Overwrite); err != nil {
					t.Fatal(err)
				}
			}
			if limit.throttled != wantThrottled {
				t.Errorf("after process %d, %d writes were throttled", process, limit.throttled)
			}
			if _, _, err := bucket.Get(t.Context(), "missing"); !errors.Is(err, store.ErrNotFound) {
				t.Errorf("a 404 that does not say what is missing gave %v", err)
			}
		}
	})
}

// slowLink is a bucket in memory behind a link that takes some time for each direction. It runs on a fake clock.
type slowLink struct {
	bucket           http.Handler
	upload, download time.Duration
	attempts         int
}

func (l *slowLink) RoundTrip(r *http.Request) (*http.Response, error) {
	if l.attempts++; r.Body != nil {
		defer r.Body.Close()
	}
	if err := gax.Sleep(r.Context(), l.upload); err != nil {
		return nil, err
	}
	answer := httptest.NewRecorder()
	l.bucket.ServeHTTP(answer, r)
	response := answer.Result()
	response.Body = io.NopCloser(io.MultiReader(delay{r.Context(), l.download}, response.Body))
	return response, nil
}

// delay is an empty reader that takes its time.
type delay struct {
	ctx    context.Context
	length time.Duration
}

func (d delay) Read([]byte) (int, error) {
	if err := gax.Sleep(d.ctx, d.length); err != nil {
		return 0, err
	}
	return 0, io.EOF
}

func TestTheTimeLimitFitsTheSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, err := fakestorage.NewServerWithOptions(fakestorage.Options{NoListener: true})
		if err != nil {
			t.Fatal(err)
		}
		server.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: "bucket"})
		link := &slowLink{bucket: server.HTTPHandler()}
		bucket, err := gcs.New(t.Context(), "gs://bucket", "http://127.0.0.1", &http.Client{Transport: link})
		if err != nil {
			t.Fatal(err)
		}
		docs, large := store.Cluster{Store: bucket, Name: "test"}, make([]byte, 4<<20)
		if _, err := bucket.Put(t.Context(), "small", []byte("x"), store.Overwrite); err != nil {
			t.Fatal(err)
		}
		requireTimeout := func(what string, err error) {
			t.Helper()
			if !errors.Is(err, context.DeadlineExceeded) || link.attempts < 3 {
				t.Errorf("%s gave %v after %d attempts", what, err, link.attempts)
			}
			link.attempts = 0
		}

		link.upload = 2 * time.Minute
		if err := docs.PutJobPackage(t.Context(), "job", large); err != nil {
			t.Error(err)
		}
		_, err = bucket.Put(t.Context(), "small", []byte("y"), store.Overwrite)
		requireTimeout("a slow upload of one byte", err)
		_, _, err = bucket.Get(t.Context(), "small")
		requireTimeout("a download without an answer", err)

		link.upload, link.download = 0, 2*time.Minute
		if got, err := docs.JobPackage(t.Context(), "job", store.DigestOf(large)); err != nil || !bytes.Equal(got, large) {
			t.Errorf("downloaded %d bytes: %v", len(got), err)
		}
		_, _, err = bucket.Get(t.Context(), "small")
		requireTimeout("a slow download of one byte", err)
	})
}
