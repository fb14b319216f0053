//go:build unix

package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A collector receives OTLP on loopback, over HTTP and gRPC.
type collector struct {
	collectorpb.UnimplementedTraceServiceServer
	url         string
	connections atomic.Int32

	mu       sync.Mutex
	received []*tracepb.ResourceSpans
	token    string // the last x-token header
}

func startCollector(t *testing.T) *collector {
	c, overGRPC := new(collector), grpc.NewServer()
	collectorpb.RegisterTraceServiceServer(overGRPC, c)
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if strings.HasPrefix(req.Header.Get("Content-Type"), "application/grpc") {
			overGRPC.ServeHTTP(w, req)
			return
		}
		body, _ := io.ReadAll(req.Body)
		var export collectorpb.ExportTraceServiceRequest
		if err := proto.Unmarshal(body, &export); err != nil || req.URL.Path != "/v1/traces" {
			t.Errorf("an export to %s: %v", req.URL.Path, err)
		}
		c.keep(&export, "http "+req.Header.Get("X-Token"))
	}))
	s.Config.Protocols = new(http.Protocols)
	s.Config.Protocols.SetHTTP1(true)
	s.Config.Protocols.SetUnencryptedHTTP2(true)
	s.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		c.connections.Add(1)
		return ctx
	}
	s.Start()
	t.Cleanup(s.Close)
	c.url = s.URL
	return c
}

func (c *collector) Export(ctx context.Context, export *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	c.keep(export, "grpc "+strings.Join(metadata.ValueFromIncomingContext(ctx, "x-token"), ","))
	return new(collectorpb.ExportTraceServiceResponse), nil
}

func (c *collector) keep(export *collectorpb.ExportTraceServiceRequest, token string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.received, c.token = append(c.received, export.ResourceSpans...), token
}

func (c *collector) endpoint() string { return "OTEL_EXPORTER_OTLP_ENDPOINT=" + c.url }

// An exportedSpan has its resource's attributes among its own.
type exportedSpan struct {
	*tracepb.Span
	attrs map[string]string
}

// spans also returns the protocol and the x-token of the last export.
func (c *collector) spans() (all []exportedSpan, token string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range c.received {
		for _, scope := range resource.ScopeSpans {
			for _, span := range scope.Spans {
				attrs := map[string]string{}
				for _, a := range slices.Concat(resource.Resource.Attributes, span.Attributes) {
					a.Value.ProtoReflect().Range(func(_ protoreflect.FieldDescriptor, v protoreflect.Value) bool {
						attrs[a.Key] = v.String()
						return false
					})
				}
				all = append(all, exportedSpan{span, attrs})
			}
		}
	}
	return all, c.token
}
