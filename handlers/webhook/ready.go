package webhook

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	probeTimeout   = 5 * time.Second
	firstProbeWait = 50 * time.Millisecond
	lastProbeWait  = time.Second
	remindEvery    = 30 * time.Second
)

// readyEndpoint returns nil if raw is empty. The webhook's credentials go only
// to its own scheme, host and port.
func (h *Handler) readyEndpoint(target *url.URL, raw string) (*endpoint, error) {
	if raw == "" {
		return nil, nil
	}
	if strings.HasPrefix(raw, "/") {
		raw = (&url.URL{Scheme: target.Scheme, Host: target.Host}).String() + raw
	}
	u, err := parseURL("the webhook's ready URL", raw)
	if err != nil {
		return nil, err
	}
	var fixed http.Header
	if u.Scheme == target.Scheme && u.Host == target.Host {
		fixed = h.target.header
	}
	ready := newEndpoint(u, fixed)
	return &ready, nil
}

// WaitReady returns nil once a GET of [Config.ReadyURL] is answered with 2xx, or
// at once if there is no such URL. Call it before the worker's Run, so that a
// worker whose service is starting takes no partitions from those that can work.
//
// It asks about once a second until ctx ends, and tells log why it is waiting.
func (h *Handler) WaitReady(ctx context.Context, log *slog.Logger) error {
	if h.ready == nil {
		return nil
	}
	var told time.Time
	for wait := firstProbeWait; ; wait = min(2*wait, lastProbeWait) {
		err := h.probe(ctx)
		if err == nil {
			log.Info("the webhook is ready", "host", h.ready.host)
			return nil
		}
		if ctx.Err() == nil && time.Since(told) >= remindEvery {
			told = time.Now()
			log.Warn("waiting for the webhook to be ready before joining the group", "error", err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("stopped waiting for the webhook to be ready: %w", ctx.Err())
		case <-time.After(wait):
		}
	}
}

func (h *Handler) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	resp, err := h.send(ctx, http.MethodGet, h.ready, http.Header{}, nil)
	if err == nil && resp.status/100 != 2 {
		return errors.New(statusText(h.ready.host, resp.status))
	}
	return err
}
