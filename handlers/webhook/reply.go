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

func replyOutcome(host string, resp *http.Response, excerpt string) error {
	code := resp.StatusCode
	if code/100 == 2 {
		return nil
	}
	summary := strings.TrimSpace(fmt.Sprintf("webhook %s answered %d %s", host, code, http.StatusText(code)))
	f := &failure{summary: summary, detail: strings.TrimSpace(excerpt), outcome: errors.New(summary)}
	switch until := resp.Header.Get(retrytopics.DeliverAt); {
	case code == http.StatusTooEarly && until != "":
		at, err := retrytopics.ParseDeliverAt([]byte(until))
		if err == nil {
			return worker.Defer(at)
		}
		f.summary += ", but " + err.Error()
	case refusesRecord(code):
		f.outcome = worker.Permanent(f.outcome)
		return f
	case refusesEveryRecord(code):
		// Such a page says nothing about the record, and often echoes the URL.
		f.detail, f.outcome = "", worker.Unavailable(f.outcome)
	}
	if d := retryAfter(resp.Header.Get("Retry-After")); d > 0 {
		f.outcome = worker.RetryAfter(d, f.outcome)
	}
	return f
}

func refusesRecord(code int) bool {
	switch code {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType,
		http.StatusUnprocessableEntity:
		return true
	}
	return false
}

func refusesEveryRecord(code int) bool {
	switch code {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed,
		http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable:
		return true
	}
	return code/100 == 3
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
func requestFailure(host string, err error, connecting bool) error {
	f := &failure{outcome: err}
	netErr, onWire := errors.AsType[*net.OpError](err)
	// TLS 1.3 refuses a client's certificate only after the handshake.
	tlsAlert := onWire && netErr.Op == "remote error"

	var what string
	switch {
	case errors.Is(err, context.Canceled):
		what = "the call was cancelled"
	case connecting || tlsAlert:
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
