package webhook

import (
	"cmp"
	"crypto/tls"
	"errors"
	"maps"
	"math"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"
)

// Config describes a webhook. Only URL is required.
type Config struct {
	// URL is the http or https address to post to. A user and password in it
	// are sent as basic authentication. Errors name only its host.
	URL string
	// ReadyURL is what [Handler.WaitReady] asks: a whole URL, or a path such as
	// "/healthz" on URL's host.
	ReadyURL string

	// Header is sent with each request. It cannot have a name that the handler
	// or HTTP itself sets. No error, log or span shows its values.
	Header http.Header
	// ContentType is the media type of the values. By default it is
	// application/json for valid JSON, and otherwise application/octet-stream.
	ContentType string
	// Secrets sign each request as Standard Webhooks says, once each, so that a
	// secret can be rotated. Each is "whsec_" and the base64 of 24 to 64 bytes.
	Secrets []string
	// CloudEvents sends each record as a CloudEvent. A record that is one keeps
	// its attributes and its content mode; any other is given attributes.
	CloudEvents bool
	// Statuses overrides the outcomes of replies.
	Statuses Statuses

	// Propagator writes the trace context; the W3C one by default. A call that is
	// made in a recording span gets a client span from that span's provider.
	Propagator propagation.TextMapPropagator

	// TLS has the roots to trust and the client certificate for an https URL.
	// Its GetClientCertificate can reload a certificate that is rotated.
	TLS *tls.Config
	// Transport, if set, makes the requests, and takes the place of TLS. The
	// default follows the proxy environment variables and keeps a connection for
	// each concurrent call.
	Transport http.RoundTripper
}

// New checks cfg and returns its handler. It does no I/O.
func New(cfg Config) (*Handler, error) {
	u, err := parseURL("the webhook URL", cfg.URL)
	switch {
	case err != nil:
		return nil, err
	case cfg.TLS != nil && cfg.Transport != nil:
		return nil, errors.New("the webhook has both TLS and a Transport: put the TLS settings in the transport")
	case cfg.TLS != nil && u.Scheme != "https":
		return nil, errors.New("the webhook has TLS settings, but its URL starts with http://: use https://, or remove them")
	case cfg.ContentType != "" && !isMediaType(cfg.ContentType):
		return nil, errors.New("the webhook's content type is malformed: write it like application/x-protobuf")
	}
	h := &Handler{
		transport: cfg.Transport, contentType: cfg.ContentType, cloudEvents: cfg.CloudEvents,
		statuses: maps.Clone(cfg.Statuses), tracing: newTracing(cfg.Propagator, u),
	}
	if h.transport == nil {
		h.transport = newTransport(cfg.TLS)
	}
	fixed, err := h.fixedHeader(cfg.Header)
	if err != nil {
		return nil, err
	}
	if u.User != nil && fixed["Authorization"] != nil {
		return nil, errors.New("the webhook has both a user in its URL and an Authorization header: remove one")
	}
	h.target = newEndpoint(u, fixed)

	var badReady, badSecret error
	h.ready, badReady = h.readyEndpoint(u, cfg.ReadyURL)
	h.signer, badSecret = newSigner(cfg.Secrets)
	if err := cmp.Or(badReady, badSecret, h.statuses.check()); err != nil {
		return nil, err
	}
	return h, nil
}

// An endpoint is a URL and the headers that each request to it has.
type endpoint struct {
	url    string // without the user
	host   string
	header http.Header // whose values the requests share
}

func newEndpoint(u *url.URL, fixed http.Header) endpoint {
	req := http.Request{Header: http.Header{"User-Agent": {"keyrail"}}}
	maps.Copy(req.Header, fixed)
	if u.User != nil {
		password, _ := u.User.Password()
		req.SetBasicAuth(u.User.Username(), password)
	}
	bare := *u
	bare.User = nil
	// A clone's values have no room to spare, so a transport may add to them.
	return endpoint{url: bare.String(), host: u.Host, header: req.Header.Clone()}
}

// parseURL never quotes raw, which may hold a secret; url.Parse's errors do.
func parseURL(what, raw string) (*url.URL, error) {
	const example = "http://localhost:8080/events"
	scheme, _, _ := strings.Cut(strings.ToLower(raw), "://")
	u, err := url.Parse(raw)
	switch {
	case scheme != "http" && scheme != "https":
		return nil, errors.New(what + " does not start with http:// or https://: write it like " + example)
	case err != nil:
		return nil, errors.New(what + " is malformed: write it like " + example + ", with special characters percent-encoded")
	case u.Hostname() == "":
		return nil, errors.New(what + " has no host: write it like " + example)
	}
	if port := u.Port(); port != "" {
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return nil, errors.New(what + "'s port is out of range: use 1 to 65535")
		}
	}
	// url.Parse lets a space stand in the query, where it would break every
	// request and so dead-letter every record.
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20")
	return u, nil
}

func newTransport(config *tls.Config) *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:     config.Clone(), // net/http adds to it
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		DisableCompression:  true,
		IdleConnTimeout:     90 * time.Second,
		// The route's concurrency bounds the connections. A lower limit here
		// would close and reopen them until the local ports ran out.
		MaxIdleConnsPerHost: math.MaxInt,
	}
}
