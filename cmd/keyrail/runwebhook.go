package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/time/rate"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/reread"
	"github.com/keyrail/keyrail/cmd/keyrail/internal/tlsfiles"
	"github.com/keyrail/keyrail/handlers/webhook"
	"github.com/keyrail/keyrail/worker"
)

// webhookOptions are the settings that all of a route's URLs share.
type webhookOptions struct {
	config      webhook.Config // the fields that one flag sets
	headers     []string
	headerFiles []string
	secrets     []string
	secretFile  string
	statuses    []string
	tls         tlsfiles.Files

	opened []*webhook.Handler
}

func (o *webhookOptions) addFlags(f *pflag.FlagSet) {
	f.StringVar(&o.config.ReadyURL, "webhook-ready", "", "`URL`, or path on the webhook's host, that must answer a GET with 2xx before the group is joined")
	f.StringArrayVar(&o.headers, "webhook-header", nil, "`NAME=VALUE` of a header for each request; repeat for several")
	f.StringArrayVar(&o.headerFiles, "webhook-header-file", nil, "`NAME=FILE` of a header whose value is in a file; repeat for several")
	f.StringVar(&o.secretFile, "webhook-secret-file", "", "`file` of whsec_ secrets, one on each line, to sign requests with")
	f.StringArrayVar(&o.secrets, "webhook-secret", nil, "the `secret` itself; set its variable instead, since ps shows flags")
	f.StringVar(&o.tls.CA, "webhook-ca-file", "", "PEM `file` of the webhook's CA (default the system's roots)")
	f.StringVar(&o.tls.Cert, "webhook-cert-file", "", "PEM `file` of the certificate to show the webhook, for mutual TLS")
	f.StringVar(&o.tls.Key, "webhook-key-file", "", "PEM `file` of that certificate's key")
	f.StringVar(&o.config.ContentType, "webhook-content-type", "", "media `type` of the values (default JSON where a value is, else octet-stream)")
	f.BoolVar(&o.config.CloudEvents, "webhook-cloudevents", false, "send each record as a CloudEvent")
	f.Var(listFlag{&o.statuses, "STATUS=OUTCOME", checkStatus}, "webhook-status",
		"outcome of a code or class, such as 409=done or 4xx=permanent: done, skip, retry, permanent or unavailable")
}

// checkStatus lets the library judge one pair.
func checkStatus(pair string) error {
	status, outcome, _ := strings.Cut(strings.ToLower(pair), "=")
	_, err := webhook.New(webhook.Config{URL: "http://localhost", Statuses: webhook.Statuses{status: webhook.Outcome(outcome)}})
	return err
}

// open returns the handler for address, which its errors call flag.
func (o *webhookOptions) open(flag, address string, log *slog.Logger) (worker.Handler, error) {
	cfg, err := o.fixedConfig(flag, address, log)
	if err != nil {
		return nil, err
	}
	var names, paths []string
	for _, pair := range o.headerFiles {
		name, path, _ := strings.Cut(pair, "=")
		if path == "" {
			return nil, errors.New("--webhook-header-file has no file: use NAME=FILE, such as Authorization=/run/secrets/token")
		}
		names, paths = append(names, name), append(paths, path)
	}
	if o.secretFile != "" {
		paths = append(paths, o.secretFile)
	}
	if len(paths) == 0 {
		h, err := webhook.New(cfg)
		o.opened = append(o.opened, h)
		return h, err
	}

	files, err := reread.Open(log, func(texts []string) (*webhook.Handler, error) { return withFiles(cfg, names, texts) }, paths...)
	if err != nil {
		flag := "--webhook-header-file"
		if len(names) == 0 {
			flag = "--webhook-secret-file"
		} else if o.secretFile != "" {
			flag += " or --webhook-secret-file"
		}
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	h := &rotatingWebhook{files: files, look: rate.Sometimes{Interval: time.Second}}
	o.opened = append(o.opened, files.Get())
	return h, nil
}

// fixedConfig returns all of the configuration but the secrets in files. The
// library checks it after each setting, so that its error can name that one.
func (o *webhookOptions) fixedConfig(flag, address string, log *slog.Logger) (cfg webhook.Config, _ error) {
	for _, step := range []struct {
		flag string
		add  func() error
	}{
		{flag, func() error { cfg = o.config; cfg.URL, cfg.ReadyURL, cfg.ContentType = address, "", ""; return nil }},
		{"--webhook-ready", func() error { cfg.ReadyURL = o.config.ReadyURL; return nil }},
		{"--webhook-content-type", func() error { cfg.ContentType = o.config.ContentType; return nil }},
		{"--webhook-header", func() error { return o.addHeaders(&cfg) }},
		{"--webhook-secret", func() error { cfg.Secrets = strings.Fields(strings.Join(o.secrets, " ")); return nil }},
		{"--webhook-status", func() error { return o.addStatuses(&cfg) }},
		{"--webhook-ca-file", func() error { return addTLS(&cfg, tlsfiles.Files{CA: o.tls.CA}, nil) }},
		{"--webhook-cert-file and --webhook-key-file", func() error { return addTLS(&cfg, o.tls, log) }},
	} {
		err := step.add()
		if err == nil {
			_, err = webhook.New(cfg)
		}
		if err != nil {
			return cfg, fmt.Errorf("%s: %w", step.flag, err)
		}
	}
	return cfg, nil
}

// addHeaders also takes "Name: value", as curl does.
func (o *webhookOptions) addHeaders(cfg *webhook.Config) error {
	cfg.Header = http.Header{}
	for _, pair := range o.headers {
		end := strings.IndexAny(pair, "=:")
		if end < 0 {
			return errors.New("a header has no value: use NAME=VALUE")
		}
		cfg.Header.Add(pair[:end], pair[end+1:])
	}
	return nil
}

func (o *webhookOptions) addStatuses(cfg *webhook.Config) error {
	cfg.Statuses = webhook.Statuses{}
	for _, pair := range o.statuses {
		status, outcome, _ := strings.Cut(strings.ToLower(pair), "=")
		if _, twice := cfg.Statuses[status]; twice {
			return fmt.Errorf("%s has two outcomes: keep one", status)
		}
		cfg.Statuses[status] = webhook.Outcome(outcome)
	}
	return nil
}

// addTLS needs a URL that the library has accepted.
func addTLS(cfg *webhook.Config, files tlsfiles.Files, log *slog.Logger) error {
	if files == (tlsfiles.Files{}) {
		return nil
	}
	source, err := files.Open(log)
	if err == nil {
		u, _ := url.Parse(cfg.URL)
		cfg.TLS = source.Config(u.Hostname())
	}
	return err
}

// withFiles returns a handler that has a header for each of names, with its
// text, and signs with the secrets of any text after those.
func withFiles(cfg webhook.Config, names, texts []string) (*webhook.Handler, error) {
	cfg.Header = cfg.Header.Clone()
	for i, text := range texts {
		switch {
		case strings.TrimSpace(text) == "":
			return nil, errors.New("a file is empty: put its secret in it")
		case i < len(names):
			cfg.Header.Add(names[i], text)
		default:
			cfg.Secrets = slices.Concat(cfg.Secrets, strings.Fields(text))
		}
	}
	return webhook.New(cfg)
}

// A rotatingWebhook follows the files of its secrets. Each change makes a new handler.
type rotatingWebhook struct {
	files   *reread.Value[*webhook.Handler]
	look    rate.Sometimes
	current atomic.Pointer[webhook.Handler]
}

func (w *rotatingWebhook) Handle(ctx context.Context, r *worker.Record) error {
	w.look.Do(func() { w.current.Store(w.files.Get()) })
	return w.current.Load().Handle(ctx, r)
}
