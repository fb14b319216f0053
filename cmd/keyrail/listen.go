package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/keyrail/keyrail/worker"
)

func newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "keyrail_build_info", Help: "1, with the release in its labels.",
		ConstLabels: prometheus.Labels{"version": buildVersion(), "goversion": runtime.Version()},
	}, func() float64 { return 1 }))
	return registry
}

// notJoined stands in for the worker's metrics until end is called, so that an
// alert can see one that never gets to run.
func notJoined(group string) (_ prometheus.Gatherer, end func()) {
	registry := prometheus.NewRegistry()
	joined := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "keyrail_joined", Help: "1 while the worker is a member of its group.", ConstLabels: prometheus.Labels{"group": group},
	})
	registry.MustRegister(joined)
	return registry, func() { registry.Unregister(joined) }
}

// listen serves w's metrics and probes on addr until the server is closed.
func listen(addr string, profiles bool, w *worker.Worker, metrics prometheus.Gatherer, log *slog.Logger) (*http.Server, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%w: give --listen a free address of this machine", err)
	}

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.Handle("GET /livez", probe(w.Alive, "the worker's own loop is stuck"))
	mux.Handle("GET /readyz", probe(func() bool { return w.Stats().Joined }, "not a member of the group"))
	if profiles { // but not pprof.Cmdline: flags can hold secrets
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	server := &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 10 * time.Second,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("stopped serving metrics and probes", "error", err)
		}
	}()
	log.Info("serving /metrics, /livez and /readyz", "address", listener.Addr().String())
	return server, nil
}

func probe(passes func() bool, otherwise string) http.HandlerFunc {
	return func(rw http.ResponseWriter, _ *http.Request) {
		if !passes() {
			http.Error(rw, otherwise, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(rw, "ok")
	}
}
