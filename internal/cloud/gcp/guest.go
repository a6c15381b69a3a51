package gcp

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/option"
	"google.golang.org/api/secretmanager/v1"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/retry"
)

// noticeWatch is how long one request waits for a notice.
const noticeWatch = time.Minute

var secretRetries = retry.Policy{MaxAttempts: 5, FirstDelay: 250 * time.Millisecond, Jitter: 1}

var (
	secretName = regexp.MustCompile(`^[\w-]+$`)
	secretPath = regexp.MustCompile(`^projects/[\w.:-]+/secrets/[\w-]+(/versions/[\w-]+)?$`)
	// Artifact Registry also serves the hosts of the former Container Registry.
	registryHost = regexp.MustCompile(`^([a-z0-9-]+-docker\.pkg\.dev|([a-z]+\.)?gcr\.io)$`)
)

type guest struct {
	metadata *metadataServer
	project  string
	secrets  *secretmanager.ProjectsSecretsVersionsService
}

func newGuest(ctx context.Context, metadata *metadataServer, project string, custom endpoints, client *http.Client) (*guest, error) {
	service, err := secretmanager.NewService(ctx, option.WithHTTPClient(client), option.WithEndpoint(custom.url("secretmanager")+"/"))
	if err != nil {
		return nil, err
	}
	return &guest{metadata: metadata, project: project, secrets: service.Projects.Secrets.Versions}, nil
}

func (g *guest) AwaitNotice(ctx context.Context) (time.Time, error) {
	key := "preempted"
	for {
		value, etag, err := g.metadata.readOnce(ctx, key, noticeWatch+metadataTimeout)
		if err == nil && value == "TRUE" {
			return time.Now().Add(noticePeriod), nil
		}
		// Passing the last ETag ensures that a change between two requests is not missed.
		if key = "preempted"; etag != "" {
			key += fmt.Sprintf("?wait_for_change=true&timeout_sec=%.0f&last_etag=%s", noticeWatch.Seconds(), url.QueryEscape(etag))
		}
		if err := gax.Sleep(ctx, time.Second); err != nil {
			return time.Time{}, err
		}
	}
}

// secretVersion returns the full name of a secret's version. Its error omits the reference, which may by mistake be the secret itself.
func secretVersion(project, reference string) (string, error) {
	if secretName.MatchString(reference) {
		reference = "projects/" + project + "/secrets/" + reference
	}
	match := secretPath.FindStringSubmatch(reference)
	if match == nil {
		return "", errors.New("the value is not a reference to a secret in Secret Manager; write NAME or projects/PROJECT/secrets/NAME/versions/VERSION")
	}
	if match[1] == "" {
		reference += "/versions/latest"
	}
	return reference, nil
}

func (g *guest) Secret(ctx context.Context, reference string) (string, error) {
	version, err := secretVersion(g.project, reference)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var answer *secretmanager.AccessSecretVersionResponse
	err = secretRetries.Do(ctx, func() (_ bool, err error) {
		if answer, err = g.secrets.Access(version).Context(ctx).Do(); err != nil {
			err = classify("reading the secret "+version, err)
		}
		_, definite := cloud.Definite(err)
		return !definite, err
	})
	if err != nil {
		return "", err
	}
	return payloadOf(answer)
}

func payloadOf(answer *secretmanager.AccessSecretVersionResponse) (string, error) {
	if answer.Payload != nil {
		if value, err := base64.StdEncoding.DecodeString(answer.Payload.Data); err == nil {
			return string(value), nil
		}
	}
	return "", fmt.Errorf("the secret %s came without a readable value", answer.Name)
}

func (g *guest) RegistryLogin(ctx context.Context, registry string) (*cloud.Login, error) {
	if !registryHost.MatchString(registry) {
		return nil, nil
	}
	token, err := g.metadata.token(ctx)
	if err != nil {
		return nil, err
	}
	return &cloud.Login{User: "oauth2accesstoken", Password: token.AccessToken}, nil
}

// AwaitRebalance only waits, because Compute Engine gives no warning before its preemption notice.
func (g *guest) AwaitRebalance(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}
