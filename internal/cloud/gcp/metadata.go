package gcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/vm"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/retry"
)

const metadataTimeout = 5 * time.Second

var metadataRetries = retry.Policy{MaxAttempts: 5, FirstDelay: 125 * time.Millisecond, Jitter: 1}

// metadataServer is a client of the metadata server. Google's own client takes another address only from a process-wide variable.
type metadataServer struct {
	url    string
	client *http.Client
}

func newMetadataServer() (*metadataServer, error) {
	url, err := vm.MetadataURL()
	// A transport of its own uses no proxy.
	return &metadataServer{url: url, client: &http.Client{Transport: &http.Transport{}}}, err
}

func (m *metadataServer) readOnce(ctx context.Context, key string, timeout time.Duration) (value, etag string, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, m.url+"/computeMetadata/v1/instance/"+key, nil)
	if err != nil {
		return "", "", err
	}
	request.Header.Set("Metadata-Flavor", "Google")
	response, err := m.client.Do(request)
	if err != nil {
		return "", "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", "", errors.New(response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return strings.TrimSpace(string(body)), response.Header.Get("ETag"), err
}

func (m *metadataServer) read(ctx context.Context, key string) (string, error) {
	var value string
	err := metadataRetries.Do(ctx, func() (_ bool, err error) {
		value, _, err = m.readOnce(ctx, key, metadataTimeout)
		return true, err
	})
	if err != nil {
		return "", fmt.Errorf("reading %s from the metadata server: %w", key, err)
	}
	return value, nil
}

func (m *metadataServer) identity(ctx context.Context) (cloud.Identity, error) {
	name, err := m.read(ctx, "name")
	if err != nil {
		return cloud.Identity{}, err
	}
	zone, err := m.read(ctx, "zone")
	if err != nil {
		return cloud.Identity{}, err
	}
	ip, err := m.read(ctx, "network-interfaces/0/ip")
	return cloud.Identity{ID: vmID(name, path.Base(zone)), IP: ip, Hostname: name}, err
}

// Token makes the server an oauth2.TokenSource for the VM's service account.
func (m *metadataServer) Token() (*oauth2.Token, error) { return m.token(context.Background()) }

func (m *metadataServer) token(ctx context.Context) (*oauth2.Token, error) {
	answer, err := m.read(ctx, "service-accounts/default/token")
	if err != nil {
		return nil, err
	}
	var token oauth2.Token
	if json.Unmarshal([]byte(answer), &token) != nil || token.AccessToken == "" {
		return nil, errors.New("the metadata server gave no access token; check the VM's service account")
	}
	token.Expiry = time.Now().Add(time.Duration(token.ExpiresIn) * time.Second)
	return &token, nil
}
