// Package webhook hands records to an HTTP service, one POST for each attempt.
//
// The body is the record's value, and its place, key and headers travel in
// Keyrail-* headers. Unless [Config.Statuses] says otherwise, the reply's
// status gives the outcome like this:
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
	"maps"
	"net/http"

	"github.com/keyrail/keyrail/worker"
)

// A Handler posts records to one URL. It is safe for concurrent use.
type Handler struct {
	target      endpoint
	ready       *endpoint // nil without a ReadyURL
	transport   http.RoundTripper
	contentType string
	cloudEvents bool
	signer      signer
	statuses    Statuses
	tracing     tracing
}

// Handle posts r. It lasts at most as long as ctx, which the route's Timeout ends.
func (h *Handler) Handle(ctx context.Context, r *worker.Record) error {
	header, err := h.requestHeader(r)
	if err != nil {
		return worker.Permanent(err)
	}
	ctx, span := h.tracing.start(ctx, header, r)
	reply, err := h.send(ctx, http.MethodPost, &h.target, header, r.Value)
	if err == nil {
		err = h.replyOutcome(reply)
	}
	endSpan(span, reply.status, err)
	return err
}

// send makes one request, with header and the endpoint's fixed headers. An error
// means that there was no reply.
func (h *Handler) send(ctx context.Context, method string, to *endpoint, header http.Header, body []byte) (reply, error) {
	var conn connection
	ctx = conn.watch(ctx)
	req, err := http.NewRequestWithContext(ctx, method, to.url, bytes.NewReader(body))
	if err != nil {
		return reply{}, requestFailure(to.host, err, false)
	}
	maps.Copy(header, to.header)
	req.Header = header

	// An http.Client would parse redirects and put the URL into its errors.
	resp, err := h.transport.RoundTrip(req)
	if err != nil {
		return reply{}, requestFailure(to.host, err, conn.neverMade(err))
	}
	defer resp.Body.Close()
	return reply{resp.StatusCode, resp.Header, drain(resp)}, nil
}
