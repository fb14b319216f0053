package main

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/pflag"

	"github.com/keyrail/keyrail/handlers"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

// destinations are the settings of which a route has one.
var destinations = []string{"webhook", "dispatch", "forward"}

// handlerOptions are the settings that say what a route does with a record.
type handlerOptions struct {
	url        string
	dispatch   []string
	dispatchBy string
	forward    string
	webhook    webhookOptions
	dedup      dedupOptions
}

func (o *handlerOptions) addFlags(f *pflag.FlagSet) {
	f.StringVar(&o.url, "webhook", "", "`URL` to post each record to")
	f.StringArrayVar(&o.dispatch, "dispatch", nil, "in place of --webhook, a `KIND=URL` to post one kind of record to; repeat for each kind")
	f.StringVar(&o.dispatchBy, "dispatch-by", "", "`name` of the header that has a record's kind")
	f.StringVar(&o.forward, "forward", "", "`topic` to copy each record to, once and in key order, in place of --webhook")
	o.webhook.addFlags(f)
	o.dedup.addFlags(f)
}

func (o *handlerOptions) needs() []need {
	return append(o.dedup.needs(),
		need{"dispatch-by", "--dispatch KIND=URL", len(o.dispatch) > 0},
		need{"webhook-ready", "--webhook or --dispatch", o.forward == ""},
	)
}

// outputs returns the topics that the handler of source writes to.
func (o *handlerOptions) outputs(source string) ([]string, error) {
	switch o.forward {
	case "":
		return nil, nil
	case source:
		return nil, fmt.Errorf("--forward names %q, which is its own source, so records would go round for ever: name another", o.forward)
	}
	if err := retrytopics.CheckName(o.forward); err != nil {
		return nil, fmt.Errorf("--forward: %w", err)
	}
	return []string{o.forward}, nil
}

// open returns the handler for a route of cfg. It opens no connection.
func (o *handlerOptions) open(cfg *worker.Config) (worker.Handler, error) {
	o.webhook.config.Propagator = cfg.Propagator
	h, err := o.destination(cfg.Logger)
	switch {
	case err != nil:
		return nil, err
	case o.forward != "" && o.dedup.store != noDedup:
		return nil, errors.New("--dedup cannot go with --forward, since a crash would lose a record that is marked but whose copy is not committed: remove one")
	}
	return o.dedup.wrap(cfg, h)
}

func (o *handlerOptions) destination(log *slog.Logger) (worker.Handler, error) {
	var given []string
	for i, set := range []bool{o.url != "", len(o.dispatch) > 0, o.forward != ""} {
		if set {
			given = append(given, destinations[i])
		}
	}
	switch {
	case len(given) == 0:
		return nil, errors.New("missing --webhook URL")
	case len(given) > 1:
		return nil, fmt.Errorf("--%s cannot go with --%s, since it takes its place: remove one", given[1], given[0])
	case o.forward != "":
		return handlers.Forward(o.forward, nil), nil
	case o.url != "":
		return o.webhook.open("--webhook", o.url, log)
	case o.dispatchBy == "":
		return nil, errors.New("--dispatch needs --dispatch-by, the name of the header that has a record's kind")
	}

	kinds := map[string]worker.Handler{}
	for _, pair := range o.dispatch {
		kind, url, ok := strings.Cut(pair, "=")
		if !ok || strings.Contains(kind, "://") {
			return nil, errors.New("--dispatch has a URL without its kind: use KIND=URL, such as sms=http://localhost:8080/sms")
		}
		if kinds[kind] != nil {
			return nil, fmt.Errorf("--dispatch has two URLs for %q: keep one", kind)
		}
		var err error
		if kinds[kind], err = o.webhook.open(fmt.Sprintf("--dispatch %q", kind), url, log); err != nil {
			return nil, err
		}
	}
	return handlers.ByHeader(o.dispatchBy, kinds), nil
}
