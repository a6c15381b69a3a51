package aws

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
)

const noticeInterval = 2 * time.Second

var registryHost = regexp.MustCompile(`^\d{12}\.dkr[.-]ecr(?:-fips)?\.([a-z0-9-]+)\.(?:amazonaws\.com(?:\.cn)?|on\.aws)$`)

type guest struct {
	api      clients
	metadata *imds.Client
}

func identify(ctx context.Context, metadata *imds.Client) (cloud.Identity, error) {
	var identity cloud.Identity
	for path, field := range map[string]*string{"instance-id": &identity.ID, "local-ipv4": &identity.IP, "local-hostname": &identity.Hostname} {
		value, err := readMetadata(ctx, metadata, path)
		if err != nil {
			return identity, fmt.Errorf("reading %s from the instance's metadata: %w", path, err)
		}
		*field = string(value)
	}
	// The whole name may be too long for a label, and a VPC may give it several domains.
	identity.Hostname = identity.Hostname[:strings.IndexAny(identity.Hostname+".", ". ")]
	return identity, nil
}

func readMetadata(ctx context.Context, metadata *imds.Client, path string) ([]byte, error) {
	found, err := metadata.GetMetadata(ctx, &imds.GetMetadataInput{Path: path})
	if err != nil {
		return nil, err
	}
	defer found.Content.Close()
	return io.ReadAll(found.Content)
}

func (g guest) AwaitNotice(ctx context.Context) (time.Time, error) {
	return g.awaitSignal(ctx, "spot/instance-action")
}

func (g guest) AwaitRebalance(ctx context.Context) error {
	_, err := g.awaitSignal(ctx, "events/recommendations/rebalance")
	return err
}

// awaitSignal returns the time in a document of the metadata that is missing until EC2 sends the signal.
func (g guest) awaitSignal(ctx context.Context, path string) (time.Time, error) {
	for {
		// An interruption notice has the first field, and a rebalance recommendation the second.
		var signal struct{ Time, NoticeTime time.Time }
		if data, err := readMetadata(ctx, g.metadata, path); err == nil && json.Unmarshal(data, &signal) == nil {
			if at := cmp.Or(signal.Time, signal.NoticeTime); !at.IsZero() {
				return at, nil
			}
		}
		select {
		case <-ctx.Done():
			return time.Time{}, ctx.Err()
		case <-time.After(noticeInterval):
		}
	}
}

func (g guest) Secret(ctx context.Context, reference string) (string, error) {
	secret, err := g.api.secrets.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &reference}, func(o *secretsmanager.Options) {
		if parsed, err := arn.Parse(reference); err == nil {
			o.Region = cmp.Or(parsed.Region, o.Region)
		}
	})
	if err != nil {
		return "", classify("reading the secret "+reference+" from Secrets Manager", err)
	}
	return cmp.Or(aws.ToString(secret.SecretString), string(secret.SecretBinary)), nil
}

func (g guest) RegistryLogin(ctx context.Context, registry string) (*cloud.Login, error) {
	host := registryHost.FindStringSubmatch(registry)
	if host == nil {
		return nil, nil
	}
	granted, err := g.api.ecr.GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{}, func(o *ecr.Options) { o.Region = host[1] })
	if err != nil {
		return nil, classify("logging in to "+registry, err)
	}
	for _, authorization := range granted.AuthorizationData {
		decoded, err := base64.StdEncoding.DecodeString(aws.ToString(authorization.AuthorizationToken))
		if user, password, found := strings.Cut(string(decoded), ":"); err == nil && found {
			return &cloud.Login{User: user, Password: password}, nil
		}
	}
	return nil, fmt.Errorf("logging in to %s: ECR's answer has no user and password", registry)
}
