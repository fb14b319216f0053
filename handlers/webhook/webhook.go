// Package webhook hands records to an HTTP service, one POST for each attempt.
//
// The body is the record's value, and its place, key and headers travel in
// Keyrail-* headers. The reply's status is the outcome:
//
//	2xx                                               done
//	400, 413, 415, 422                                [worker.Permanent]
//	3xx, 401, 403, 404, 405, 429, 502, 503            [worker.Unavailable]
//	no connection                                     [worker.Unavailable]
//	425 with a Keyrail-Deliver-At header              [worker.Defer]
//	any other status, a timeout, a broken connection  retry
//
// Redirects are never followed, and Retry-After is honoured. docs/webhook.md
// has the whole contract.
package webhook

import (
	"bytes"
	"context"
	"errors"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/keyrail/keyrail/worker"
)

// Config describes a webhook.
type Config struct {
	// URL is the http or https address to post to. A user and password in it
	// are sent as basic authentication. Errors name only its host.
	URL string

	// Transport, if set, makes the requests: for client certificates, tokens
	// or signatures. The default follows the proxy environment variables and
	// keeps a connection for each concurrent call.
	Transport http.RoundTripper
}

// New checks cfg and returns its handler. It does no I/O. A call lasts at most
// as long as its context, which the route's Timeout ends.
func New(cfg Config) (worker.Handler, error) {
	u, err := parseURL(cfg.URL)
	if err != nil {
		return nil, err
	}
	h := &handler{host: u.Host, user: u.User, transport: cfg.Transport}
	u.User = nil
	h.url = u.String()
	if h.transport == nil {
		h.transport = newTransport()
	}
	return h, nil
}

// parseURL never quotes raw, which may hold a secret; url.Parse's errors do.
func parseURL(raw string) (*url.URL, error) {
	const example = "http://localhost:8080/events"
	scheme, _, _ := strings.Cut(strings.ToLower(raw), "://")
	u, err := url.Parse(raw)
	switch {
	case scheme != "http" && scheme != "https":
		return nil, errors.New("the webhook URL does not start with http:// or https://: write it like " + example)
	case err != nil:
		return nil, errors.New("the webhook URL is malformed: write it like " + example + ", with special characters percent-encoded")
	case u.Hostname() == "":
		return nil, errors.New("the webhook URL has no host: write it like " + example)
	}
	if port := u.Port(); port != "" {
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return nil, errors.New("the webhook URL's port is out of range: use 1 to 65535")
		}
	}
	// url.Parse lets a space stand in the query, where it would break every
	// request and so dead-letter every record.
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20")
	return u, nil
}

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		DisableCompression:  true,
		IdleConnTimeout:     90 * time.Second,
		// The route's concurrency bounds the connections. A lower limit here
		// would close and reopen them until the local ports ran out.
		MaxIdleConnsPerHost: math.MaxInt,
	}
}

type handler struct {
	url       string // without the user
	host      string
	user      *url.Userinfo
	transport http.RoundTripper
}

func (h *handler) Handle(ctx context.Context, r *worker.Record) error {
	header, err := requestHeader(ctx, r)
	if err != nil {
		return worker.Permanent(err)
	}

	var connecting atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connecting.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connecting.Store(false) },
	})
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(r.Value))
	if err != nil {
		return requestFailure(h.host, err, false)
	}
	req.Header = header
	if h.user != nil {
		password, _ := h.user.Password()
		req.SetBasicAuth(h.user.Username(), password)
	}

	// An http.Client would parse redirects and put the URL into its errors.
	resp, err := h.transport.RoundTrip(req)
	if err != nil {
		return requestFailure(h.host, err, connecting.Load())
	}
	defer resp.Body.Close()
	return replyOutcome(h.host, resp, drain(resp))
}
