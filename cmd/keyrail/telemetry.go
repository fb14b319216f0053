package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr/funcr"
	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/keyrail/keyrail/retrytopics"
)

// flushSpansWithin is how long an exit waits for the last spans to be exported.
const flushSpansWithin = 3 * time.Second

// telemetry is what the OTEL_* variables ask for.
type telemetry struct {
	propagator propagation.TextMapPropagator
	provider   trace.TracerProvider // nil unless spans are exported
	flush      func()
}

// startTelemetry opens no connection before there is a span to export. As
// OpenTelemetry specifies, a bad variable is logged and never stops the work.
func startTelemetry(log *slog.Logger) telemetry {
	logTracingTroubles(log)
	t := telemetry{propagator: autoprop.NewTextMapPropagator(), flush: func() {}}
	exporter, err := newSpanExporter(context.Background())
	if err != nil {
		log.Warn("no spans will be exported", "error", err)
		return t
	}
	if exporter == nil {
		return t
	}
	self, err := resource.New(context.Background(),
		resource.WithAttributes(attribute.String("service.name", "keyrail"), attribute.String("service.version", buildVersion())),
		resource.WithHost(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		log.Warn("spans lack some resource attributes; check OTEL_RESOURCE_ATTRIBUTES", "error", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(self))
	t.provider, t.flush = provider, func() {
		ctx, cancel := context.WithTimeout(context.Background(), flushSpansWithin)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			log.Warn("exiting without the last spans; check the OTLP endpoint", "error", err)
		}
	}
	return t
}

// logTracingTroubles takes what OpenTelemetry would print, and logs the first
// few and then one a minute.
func logTracingTroubles(log *slog.Logger) {
	sometimes := rate.Sometimes{First: 3, Interval: time.Minute}
	report := func(text string) {
		// The text may quote all of a collector's reply.
		sometimes.Do(func() {
			log.Warn("tracing has a problem; records are not affected", "error", retrytopics.ErrorText(text))
		})
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { report(err.Error()) }))
	const warnings = 1 // and errors, in OpenTelemetry's levels
	otel.SetLogger(funcr.New(func(_, text string) { report(text) }, funcr.Options{Verbosity: warnings}))
}

// newSpanExporter returns nil unless a variable names an exporter or an endpoint.
// The exporters read the other OTEL_EXPORTER_OTLP_* variables themselves.
func newSpanExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	endpoint, protocol := otlpVariable("ENDPOINT"), cmp.Or(otlpVariable("PROTOCOL"), "http/protobuf")
	names := strings.FieldsFunc(strings.ToLower(os.Getenv("OTEL_TRACES_EXPORTER")), func(r rune) bool { return r == ',' || r == ' ' })
	switch {
	case strings.EqualFold(strings.TrimSpace(os.Getenv("OTEL_SDK_DISABLED")), "true"), slices.Contains(names, "none"):
		return nil, nil
	case len(names) == 0 && endpoint == "":
		return nil, nil
	case len(names) > 0 && !slices.Contains(names, "otlp"):
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q: use otlp or none", strings.Join(names, ","))
	}
	// The exporters would pass over a malformed endpoint, and send to localhost.
	u, err := url.Parse(endpoint)
	if err != nil || endpoint != "" && protocol != "grpc" && (u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("the OTLP endpoint is malformed: write OTEL_EXPORTER_OTLP_ENDPOINT like http://collector:4318")
	}

	// The standard's default endpoints are plain text, where Go's use TLS.
	var overHTTP []otlptracehttp.Option
	var overGRPC []otlptracegrpc.Option
	if endpoint == "" {
		overHTTP, overGRPC = append(overHTTP, otlptracehttp.WithInsecure()), append(overGRPC, otlptracegrpc.WithInsecure())
	}
	switch protocol {
	case "http/protobuf", "http/json":
		return otlptracehttp.New(ctx, overHTTP...)
	case "grpc":
		return otlptracegrpc.New(ctx, overGRPC...)
	}
	return nil, fmt.Errorf("the OTLP protocol is %q: set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, http/json or grpc", protocol)
}

// otlpVariable returns the setting for traces, or else the one for all signals.
func otlpVariable(name string) string {
	return cmp.Or(strings.TrimSpace(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name)), strings.TrimSpace(os.Getenv("OTEL_EXPORTER_OTLP_"+name)))
}
