// Package s3 keeps the store in an S3 bucket.
package s3

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const (
	// writeIDKey is the metadata key of a random ID, by which a retried write recognizes that its first attempt succeeded.
	writeIDKey = "rayfleet-write"
	// S3 in any region tells the client where a bucket is, so any region will do when none is configured.
	fallbackRegion = "us-east-1"
	// overlapCode means that another conditional write was in progress. It does not say which write succeeded.
	overlapCode = "ConditionalRequestConflict"
)

type bucket struct {
	address Address
	// client is replaced when S3 says that the bucket is in another region.
	client atomic.Pointer[s3.Client]
}

// New returns the store at an address. It makes no call, and the client's region need not be the bucket's.
func New(client *s3.Client, address Address) store.Store {
	b := &bucket{address: address}
	b.client.Store(s3.New(client.Options(), func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, fallbackRegion)
		o.Retryer = retry.AddWithErrorCodes(o.Retryer, overlapCode)
		o.DisableLogOutputChecksumValidationSkipped = true
		if o.BaseEndpoint != nil {
			o.UsePathStyle = true
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		}
	}))
	return b
}

func (b *bucket) Location() string { return b.address.String() }

// Create only checks that the bucket exists. The user creates it, and chooses its encryption and access rules.
func (b *bucket) Create(ctx context.Context) error {
	_, err := call(b, func(client *s3.Client) (*s3.ListObjectsV2Output, error) {
		return client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: &b.address.Bucket, Prefix: b.key(""), MaxKeys: aws.Int32(1)})
	})
	return err
}

func (b *bucket) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	object, err := call(b, func(client *s3.Client) (*s3.GetObjectOutput, error) {
		return client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.address.Bucket, Key: b.key(key)})
	})
	if codeOf(err) == "NoSuchKey" {
		return nil, store.Absent, store.ErrNotFound
	}
	if err != nil {
		return nil, store.Absent, err
	}
	defer object.Body.Close()
	data, err := store.ReadBody(object.Body, *cmp.Or(object.ContentLength, aws.Int64(-1)), cancel)
	if err != nil {
		return nil, store.Absent, err
	}
	return data, versionOf(object.ETag), nil
}

func (b *bucket) Put(ctx context.Context, key string, data []byte, expected store.Version) (store.Version, error) {
	writeID := fleet.NewID()
	input := &s3.PutObjectInput{Bucket: &b.address.Bucket, Key: b.key(key), Metadata: map[string]string{writeIDKey: writeID}}
	switch expected {
	case store.Overwrite:
	case store.Absent:
		input.IfNoneMatch = aws.String("*")
	default:
		input.IfMatch = aws.String(`"` + string(expected) + `"`)
	}
	written, err := call(b, func(client *s3.Client) (*s3.PutObjectOutput, error) {
		input.Body = bytes.NewReader(data)
		return client.PutObject(ctx, input)
	})
	if code := codeOf(err); code == "PreconditionFailed" || code == "NoSuchKey" {
		return b.versionWrittenBy(ctx, key, writeID)
	}
	if err != nil {
		return store.Absent, err
	}
	return versionOf(written.ETag), nil
}

// versionWrittenBy finds out why a conditional write failed: another writer changed the object, or an earlier attempt
// of this write succeeded and its response was lost.
func (b *bucket) versionWrittenBy(ctx context.Context, key, writeID string) (store.Version, error) {
	object, err := call(b, func(client *s3.Client) (*s3.HeadObjectOutput, error) {
		return client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.address.Bucket, Key: b.key(key)})
	})
	switch {
	case codeOf(err) == "NotFound":
		return store.Absent, store.ErrConflict
	case err != nil:
		return store.Absent, fmt.Errorf("finding out whether the write took effect: %w", err)
	case object.Metadata[writeIDKey] != writeID:
		return store.Absent, store.ErrConflict
	}
	return versionOf(object.ETag), nil
}

func (b *bucket) Delete(ctx context.Context, key string) error {
	_, err := call(b, func(client *s3.Client) (*s3.DeleteObjectOutput, error) {
		return client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.address.Bucket, Key: b.key(key)})
	})
	return err
}

func (b *bucket) List(ctx context.Context, prefix string) ([]store.Entry, error) {
	return call(b, func(client *s3.Client) ([]store.Entry, error) {
		var entries []store.Entry
		pages := s3.NewListObjectsV2Paginator(client, &s3.ListObjectsV2Input{Bucket: &b.address.Bucket, Prefix: b.key(prefix)})
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, err
			}
			for _, object := range page.Contents {
				// The console makes a folder as an empty object.
				if key := aws.ToString(object.Key); !strings.HasSuffix(key, "/") {
					entries = append(entries, store.Entry{Key: strings.TrimPrefix(key, b.address.Prefix), Version: versionOf(object.ETag)})
				}
			}
		}
		slices.SortFunc(entries, func(a, b store.Entry) int { return cmp.Compare(a.Key, b.Key) })
		return entries, nil
	})
}

func (b *bucket) key(key string) *string { return aws.String(b.address.Prefix + key) }

// call makes a request, and repeats it in the bucket's region if it went to another. It adds a remedy to errors that the user can fix.
func call[T any](b *bucket, request func(*s3.Client) (T, error)) (T, error) {
	client := b.client.Load()
	result, err := request(client)
	if failure, ok := errors.AsType[*awshttp.ResponseError](err); ok && failure.Response != nil && failure.Response.Response != nil {
		if region := failure.Response.Header.Get("X-Amz-Bucket-Region"); region != "" && region != client.Options().Region {
			client = s3.New(client.Options(), func(o *s3.Options) { o.Region = region })
			b.client.Store(client)
			result, err = request(client)
		}
	}
	switch codeOf(err) {
	case "NoSuchBucket":
		err = fmt.Errorf("%w: there is no bucket %s; create it, or correct the store's name", store.ErrNoStore, b.address.Bucket)
	case "AccessDenied", "Forbidden":
		err = fmt.Errorf("%w: %w; allow this identity s3:ListBucket on %s, and access to the store's objects", store.ErrDenied, err, b.address.Bucket)
	}
	return result, err
}

func codeOf(err error) string {
	if failure, ok := errors.AsType[smithy.APIError](err); ok {
		return failure.ErrorCode()
	}
	return ""
}

func versionOf(etag *string) store.Version {
	return store.Version(strings.Trim(aws.ToString(etag), `"`))
}
