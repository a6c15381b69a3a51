package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// BlobKey returns the key of a blob, which is an agent program or an archive of the user's files.
func BlobKey(cluster string, digest fleet.Digest) string {
	return Cluster{Name: cluster}.folder("blobs") + string(digest)
}

// DigestOf returns the SHA-256 digest that identifies a blob.
func DigestOf(data []byte) fleet.Digest {
	sum := sha256.Sum256(data)
	return fleet.Digest(hex.EncodeToString(sum[:]))
}

// PutBlob uploads the data unless the store has it.
func (c Cluster) PutBlob(ctx context.Context, data []byte) (fleet.Digest, error) {
	digest := DigestOf(data)
	key := BlobKey(c.Name, digest)
	entries, err := c.Store.List(ctx, c.folder("blobs"))
	if err == nil && !slices.ContainsFunc(entries, func(entry Entry) bool { return entry.Key == key }) {
		_, err = c.Store.Put(ctx, key, data, Overwrite)
	}
	if err != nil {
		return "", fmt.Errorf("uploading %s: %w", key, err)
	}
	return digest, nil
}

// Blob downloads a blob, and fails if its content does not match the digest.
func (c Cluster) Blob(ctx context.Context, digest fleet.Digest) ([]byte, error) {
	return c.getVerified(ctx, BlobKey(c.Name, digest), digest)
}

func (c Cluster) getVerified(ctx context.Context, key string, digest fleet.Digest) ([]byte, error) {
	data, _, err := c.Store.Get(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", key, err)
	}
	if DigestOf(data) != digest {
		return nil, fmt.Errorf("%s %w: its content does not match its digest", key, ErrDamaged)
	}
	return data, nil
}
