//go:build integration && unix

package outbox_test

import (
	"strings"

	"github.com/jackc/pgx/v5"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

func keepsTrace(r *rig) {
	recorder := tracetest.NewSpanRecorder()
	r.spans = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	ctx, checkout := r.spans.Tracer("shop").Start(r.Context(), "checkout")
	r.must(pgx.BeginFunc(ctx, r.db, func(tx pgx.Tx) error { return r.box.Add(ctx, tx, record("orders", "traced")) }))
	r.must(r.add(record("orders", "not traced")))
	r.relay()
	r.awaitRows(0)

	sends, records := recorder.Ended(), r.read("orders")
	if len(sends) != 2 || sends[0].Parent().SpanID() != checkout.SpanContext().SpanID() || sends[1].Parent().IsValid() {
		r.Fatalf("want a send under the transaction's span and one with no parent, got %v", tracetest.SpanStubsFromReadOnlySpans(sends))
	}
	for i, send := range sends {
		var parents []string
		for _, h := range records[i].Headers {
			if h.Key == "traceparent" {
				parents = append(parents, string(h.Value))
			}
		}
		if len(parents) != 1 || !strings.Contains(parents[0], send.SpanContext().SpanID().String()) {
			r.Errorf("record %d has the parents %q, want its send span", i, parents)
		}
	}
}
