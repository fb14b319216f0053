package webhook_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/keyrail/keyrail/handlers/webhook"
	"github.com/keyrail/keyrail/worker"
)

func TestARequestInARecordingSpanGetsAClientSpan(t *testing.T) {
	t.Parallel()
	sent := make(chan string, 1)
	up := startServer(t, func(w http.ResponseWriter, req *http.Request) {
		sent <- req.Header.Get("Traceparent")
		code, _ := strconv.Atoi(req.Header.Get("Keyrail-Offset"))
		http.Error(w, "SECRET", code)
	}).URL
	for _, c := range []struct {
		url               string
		status, errorType string
	}{{up, "200", ""}, {up, "409", ""}, {up, "500", "500"}, {closedURL(t), "", "no_connection"}} {
		recorder := tracetest.NewSpanRecorder()
		ctx, parent := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("test").Start(t.Context(), "process")
		code, _ := strconv.ParseInt(c.status, 10, 64)
		_ = newHandler(t, webhook.Config{
			URL: strings.Replace(c.url, "//", "//SECRET:SECRET@", 1) + "/SECRET?SECRET", Header: http.Header{"X-Key": {"SECRET"}},
			Statuses: webhook.Statuses{"409": webhook.Skip},
		}).Handle(ctx, &worker.Record{Offset: code, Key: []byte("SECRET"), Value: []byte("SECRET")})

		span := recorder.Ended()[0]
		attrs := attribute.NewSet(span.Attributes()...)
		status, _ := attrs.Value("http.response.status_code")
		errorType, _ := attrs.Value("error.type")
		got := fmt.Sprintln(span.Name(), span.SpanKind(), span.Parent().SpanID(), status.String(), errorType.String(), span.Status().Code == codes.Error)
		if want := fmt.Sprintln("POST", trace.SpanKindClient, parent.SpanContext().SpanID(), c.status, c.errorType, c.errorType != ""); got != want {
			t.Errorf("got  %swant %s", got, want)
		}
		if all := attrs.Encoded(attribute.DefaultEncoder()) + span.Status().Description; strings.Contains(all, "SECRET") || !strings.Contains(all, "server.address=127.0.0.1") {
			t.Errorf("want the host and no secret in %s", all)
		}
		if c.url == up && !strings.Contains(<-sent, span.SpanContext().SpanID().String()) {
			t.Error("the request's traceparent is not the client span's")
		}
	}
}

func TestThePropagatorChoosesWhatIsPassedOn(t *testing.T) {
	t.Parallel()
	r := &worker.Record{Headers: headers("baggage", "tenant=7", "traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")}
	got := receiverFor(t, webhook.Config{Propagator: propagation.Baggage{}})(t.Context(), t, r).Header
	if got.Get("Baggage") != "tenant=7" || got.Get("Traceparent") != "" {
		t.Errorf("got %v", got)
	}
}
