// Package bearer gets OAuth 2 access tokens with client credentials.
package bearer

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	requestTimeout = 8 * time.Second
	// retryPause keeps a worker's many connections from each asking an endpoint that is down.
	retryPause = 2 * time.Second
	// unstatedLife is how long a token is kept if the endpoint does not say.
	unstatedLife = time.Minute
)

// cures is by the error codes of RFC 6749, section 5.2.
var cures = map[string]string{
	"invalid_request":        "check the further fields that it needs, such as an audience",
	"invalid_client":         "check the client's id and secret",
	"invalid_grant":          "check the client's id and secret",
	"unauthorized_client":    "check the client's secret, and allow it the client_credentials grant",
	"unsupported_grant_type": "allow the client_credentials grant",
	"invalid_scope":          "check the scopes",
}

// Config describes an endpoint and a client of it.
type Config struct {
	URL      *url.URL
	TLS      *tls.Config
	ClientID string
	Secret   func() string // called for each request
	Scopes   []string
	Params   map[string]string
	Logger   *slog.Logger // may be nil
}

// An Error says why there is no token. It has none of the endpoint's own words,
// which could repeat the secret.
type Error struct{ host, reason string }

func (e *Error) Error() string { return "no token from " + e.host + ": " + e.reason }

// A Source keeps one token. It is safe for concurrent use.
type Source struct {
	cfg  Config
	http *http.Client
	now  func() time.Time

	mu           sync.Mutex
	token        string
	renew, until time.Time
	err          error // of the last request
}

// New returns a source, which asks for nothing until it is used.
func New(cfg Config) *Source {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	return &Source{cfg: cfg, now: time.Now, http: &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: cfg.TLS, DisableKeepAlives: true},
		// A redirect would take the secret elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Token returns a token that has not expired. It asks for the next once three
// quarters of that one's life are over, and keeps to it while the endpoint is down.
func (s *Source) Token(ctx context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if asked := s.now(); !asked.Before(s.renew) {
		token, life, err := s.request(ctx)
		switch {
		case err == nil:
			s.token, s.renew, s.until, s.err = token, asked.Add(life/4*3), asked.Add(life), nil
			return token, nil
		case ctx.Err() != nil:
			return "", ctx.Err()
		case s.err == nil && s.token != "":
			s.cfg.Logger.Warn("cannot renew the token for Kafka; the last one serves until it expires", "expires", s.until, "error", err)
		}
		s.renew, s.err = s.now().Add(retryPause), err
	}
	if s.err != nil && !s.now().Before(s.until) {
		return "", s.err
	}
	return s.token, nil
}

func (s *Source) request(ctx context.Context) (token string, life time.Duration, err error) {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, s.http), requestTimeout)
	defer cancel()
	grant := clientcredentials.Config{
		TokenURL: s.cfg.URL.String(), ClientID: s.cfg.ClientID, ClientSecret: s.cfg.Secret(),
		Scopes: s.cfg.Scopes, EndpointParams: url.Values{},
	}
	for name, value := range s.cfg.Params {
		grant.EndpointParams.Set(name, value)
	}
	reply, err := grant.Token(ctx)
	switch {
	case err != nil:
		return "", 0, &Error{s.cfg.URL.Host, reason(err)}
	case reply.Expiry.IsZero():
		return reply.AccessToken, unstatedLife, nil
	}
	return reply.AccessToken, time.Until(reply.Expiry), nil
}

func reason(err error) string {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		if cure, known := cures[refusal.ErrorCode]; known {
			return fmt.Sprintf("it answered %s: %s", refusal.ErrorCode, cure)
		}
		return fmt.Sprintf("it answered with status %d: check the URL, and the client's id and secret", refusal.Response.StatusCode)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Sprintf("%v: check the URL's host, and give its CA", untrusted)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Sprintf("%v: check the URL", failure.Err)
	}
	return "its answer has no access token: check the URL"
}
