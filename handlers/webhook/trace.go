package webhook

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

// tracing puts each request in a client span, by OpenTelemetry's HTTP
// conventions. It leaves out url.full, since a path or a query may be a secret.
type tracing struct {
	propagator propagation.TextMapPropagator
	options    []trace.SpanStartOption
}

func newTracing(propagator propagation.TextMapPropagator, u *url.URL) tracing {
	if propagator == nil {
		propagator = propagation.TraceContext{}
	}
	port, err := strconv.Atoi(u.Port())
	if err != nil {
		port = map[string]int{"http": 80, "https": 443}[u.Scheme]
	}
	return tracing{propagator, []trace.SpanStartOption{
		trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(
			attribute.String("http.request.method", http.MethodPost),
			attribute.String("url.scheme", u.Scheme),
			attribute.String("server.address", u.Hostname()),
			attribute.Int("server.port", port),
		),
	}}
}

// start writes the trace context to header: the new span's, which is nil unless
// ctx's is recording, or else ctx's, or else the record's. Parsing the record's
// and writing it afresh lets only a valid one through.
func (t *tracing) start(ctx context.Context, header http.Header, r *worker.Record) (_ context.Context, span trace.Span) {
	switch parent := trace.SpanFromContext(ctx); {
	case parent.IsRecording():
		ctx, span = parent.TracerProvider().Tracer("github.com/keyrail/keyrail/handlers/webhook").Start(ctx, http.MethodPost, t.options...)
	case !parent.SpanContext().IsValid():
		ctx = t.propagator.Extract(ctx, r.Carrier())
	}
	t.propagator.Inject(ctx, propagation.HeaderCarrier(header))
	return ctx, span
}

// endSpan marks as errors the calls that failed, whatever their status.
func endSpan(span trace.Span, status int, err error) {
	if span == nil {
		return
	}
	if status != 0 {
		span.SetAttributes(attribute.Int("http.response.status_code", status))
	}
	if f, failed := errors.AsType[*failure](err); failed {
		span.SetStatus(codes.Error, retrytopics.ErrorText(f.summary))
		span.SetAttributes(attribute.String("error.type", errorType(status, err)))
	}
	span.End()
}

func errorType(status int, err error) string {
	switch {
	case status != 0:
		return strconv.Itoa(status)
	case errors.Is(err, worker.ErrUnavailable):
		return "no_connection"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	case errors.Is(err, context.Canceled):
		return "cancelled"
	}
	return "no_reply"
}
