package webhook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

const (
	maxRetryAfter = 24 * time.Hour
	excerptBytes  = 256

	// A body that is longer or slower costs its connection, and nothing else.
	maxDrainBytes = 256 << 10
	maxDrainTime  = time.Second
)

type reply struct {
	status  int
	header  http.Header
	excerpt string // the start of the body
}

// A failure has a summary that is safe to log, and a detail that may quote the
// reply and so goes only into the headers of the record's copy.
type failure struct {
	summary string
	detail  string
	outcome error
}

func (f *failure) Error() string {
	if f.detail == "" {
		return f.summary
	}
	return f.summary + ": " + f.detail
}

func (f *failure) Unwrap() error        { return f.outcome }
func (f *failure) LogValue() slog.Value { return slog.StringValue(f.summary) }

// drain reads the body, so that the connection can be used again, and returns
// its start. The status alone is the outcome, so a read error changes nothing.
func drain(resp *http.Response) string {
	if resp.Body == http.NoBody {
		return ""
	}
	defer time.AfterFunc(maxDrainTime, func() { resp.Body.Close() }).Stop()
	excerpt, _ := io.ReadAll(io.LimitReader(resp.Body, excerptBytes))
	_, _ = io.CopyN(io.Discard, resp.Body, maxDrainBytes)
	return string(excerpt)
}

func statusText(host string, code int) string {
	return strings.TrimSpace(fmt.Sprintf("webhook %s answered %d %s", host, code, http.StatusText(code)))
}

func (h *Handler) replyOutcome(r reply) error {
	code := r.status
	outcome := h.statuses.outcome(code)
	var remark string
	if code == http.StatusTooEarly && r.header.Get(retrytopics.DeliverAt) != "" {
		at, err := retrytopics.ParseDeliverAt([]byte(r.header.Get(retrytopics.DeliverAt)))
		if err == nil {
			return worker.Defer(at)
		}
		outcome, remark = Retry, ", but "+err.Error()
	}
	if outcome == Done {
		return nil
	}

	summary := statusText(h.target.host, code) + remark
	f := &failure{summary: summary, outcome: errors.New(summary)}
	// Such a page says nothing about the record, and often echoes the URL.
	if outcome != Unavailable && defaultOutcome(code) != Unavailable {
		f.detail = strings.TrimSpace(r.excerpt)
	}
	switch outcome {
	case Skip:
		return worker.Skip(summary)
	case Permanent:
		f.outcome = worker.Permanent(f.outcome)
		return f
	case Unavailable:
		f.outcome = worker.Unavailable(f.outcome)
	}
	if d := retryAfter(r.header.Get("Retry-After")); d > 0 {
		f.outcome = worker.RetryAfter(d, f.outcome)
	}
	return f
}

// retryAfter reads seconds or an HTTP date. Anything else asks for no wait.
func retryAfter(value string) time.Duration {
	// Out of range, ParseUint returns the largest number that fits.
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(time.Until(at), maxRetryAfter)
	}
	return 0
}

// requestFailure is the outcome of a request that got no reply. Until there is
// a connection the record cannot be at fault; afterwards it may be what crashed
// or stalled the service, so it spends an attempt.
func requestFailure(host string, err error, noConnection bool) error {
	f := &failure{outcome: err}
	netErr, onWire := errors.AsType[*net.OpError](err)

	var what string
	switch {
	case errors.Is(err, context.Canceled):
		what = "the call was cancelled"
	case noConnection:
		what, f.outcome = "no connection: "+err.Error(), worker.Unavailable(err)
	case errors.Is(err, context.DeadlineExceeded):
		what = "no reply before the timeout"
	case onWire:
		what = "the connection broke: " + netErr.Error()
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		what = "the connection closed before the reply"
	default:
		// net/http quotes a reply that it cannot parse.
		what, f.detail = "no valid HTTP reply", err.Error()
	}
	f.summary = "webhook " + host + ": " + what
	return f
}
