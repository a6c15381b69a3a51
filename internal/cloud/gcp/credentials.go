package gcp

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/iamcredentials/v1"
	"google.golang.org/api/option"
)

const (
	tokenVariable = "GOOGLE_OAUTH_ACCESS_TOKEN"
	// scope allows every API, so that only IAM limits what an identity may do.
	scope = "https://www.googleapis.com/auth/cloud-platform"
	// callTimeout bounds any one call that is not meant to block.
	callTimeout = time.Minute
)

type tokenFunc func() (*oauth2.Token, error)

func (f tokenFunc) Token() (*oauth2.Token, error) { return f() }

func authorized(tokens oauth2.TokenSource) *http.Client {
	return &http.Client{Transport: &oauth2.Transport{Source: oauth2.ReuseTokenSource(nil, tokens)}}
}

// userTokens looks for Application Default Credentials at first use, because the search can make a network request.
func userTokens() oauth2.TokenSource {
	if token := os.Getenv(tokenVariable); token != "" {
		return oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token})
	}
	find := sync.OnceValues(func() (oauth2.TokenSource, error) {
		// The source keeps this context for every refresh, so it must outlive any request.
		ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: callTimeout})
		return google.DefaultTokenSource(ctx, scope)
	})
	return tokenFunc(func() (*oauth2.Token, error) {
		source, err := find()
		if err != nil {
			return nil, fmt.Errorf("%w; run gcloud auth application-default login, or set GOOGLE_APPLICATION_CREDENTIALS", err)
		}
		return source.Token()
	})
}

func impersonate(ctx context.Context, own oauth2.TokenSource, account string, custom endpoints) (oauth2.TokenSource, error) {
	service, err := iamcredentials.NewService(ctx, option.WithHTTPClient(authorized(own)), option.WithEndpoint(custom.url("iamcredentials")+"/"))
	if err != nil {
		return nil, err
	}
	accounts := service.Projects.ServiceAccounts
	return tokenFunc(func() (*oauth2.Token, error) {
		ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
		defer cancel()
		request := &iamcredentials.GenerateAccessTokenRequest{Scope: []string{scope}}
		var granted *iamcredentials.GenerateAccessTokenResponse
		err := gax.Invoke(ctx, func(ctx context.Context, _ gax.CallSettings) (err error) {
			granted, err = accounts.GenerateAccessToken("projects/-/serviceAccounts/"+account, request).Context(ctx).Do()
			return err
		}, withRetries)
		if err != nil {
			// The cause is not wrapped, or callers would take its HTTP status for that of the call which needed the token.
			return nil, fmt.Errorf("impersonating %s: %s; check that it exists and that you have roles/iam.serviceAccountTokenCreator on it",
				account, err.Error())
		}
		expiry, err := time.Parse(time.RFC3339, granted.ExpireTime)
		return &oauth2.Token{AccessToken: granted.AccessToken, Expiry: expiry}, err
	}), nil
}
