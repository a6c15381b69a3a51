package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// Service is written by Terraform.
func (c Cluster) Service(name string) Document[fleet.ServiceSpec] {
	return documentIn[fleet.ServiceSpec](c, "spec", servicesFolder+name)
}

// servicePackages is below jobs/, which heads of every release may read. No job's name has a dot.
func (c Cluster) servicePackages(service string) string {
	return c.folder("jobs") + service + ".service/"
}

func (c Cluster) servicePackageKey(service string, digest fleet.Digest) string {
	return c.servicePackages(service) + string(digest) + ".zip"
}

// PutServicePackage stores a service's working directory beside its earlier ones, and returns its digest.
func (c Cluster) PutServicePackage(ctx context.Context, service string, data []byte) (fleet.Digest, error) {
	digest := DigestOf(data)
	key := c.servicePackageKey(service, digest)
	if _, err := c.Store.Put(ctx, key, data, Overwrite); err != nil {
		return "", fmt.Errorf("uploading %s: %w", key, err)
	}
	return digest, nil
}

// ServicePackage downloads a service's working directory, and fails if its content does not match the digest.
func (c Cluster) ServicePackage(ctx context.Context, service string, digest fleet.Digest) ([]byte, error) {
	return c.getVerified(ctx, c.servicePackageKey(service, digest), digest)
}

// DeleteServicePackages deletes all of a service's packages but those to keep.
func (c Cluster) DeleteServicePackages(ctx context.Context, service string, keep ...fleet.Digest) error {
	entries, err := c.Store.List(ctx, c.servicePackages(service))
	for _, entry := range entries {
		kept := slices.ContainsFunc(keep, func(digest fleet.Digest) bool { return entry.Key == c.servicePackageKey(service, digest) })
		if err == nil && !kept {
			err = c.Store.Delete(ctx, entry.Key)
		}
	}
	return err
}
