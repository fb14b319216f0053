package handlers

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/keyrail/keyrail/worker"
)

// HeaderIs returns a [worker.Route.Filter] that passes a record whose last
// header of that name has one of the values. It refuses a record without one.
func HeaderIs(name string, values ...string) func(*worker.Record) bool {
	values = slices.Clone(values)
	return func(r *worker.Record) bool {
		value, ok := r.Header(name)
		return ok && slices.Contains(values, string(value))
	}
}

// ByHeader returns a handler that passes each record to the handler for its
// kind, which is the value of its last header of that name.
//
// A record of any other kind, or of none, is a [worker.Permanent] failure, so a
// new kind is kept as dead letters until it has a handler. To skip other kinds,
// give the route a Filter. The kinds share the route's pool and its key order.
func ByHeader(name string, kinds map[string]worker.Handler) worker.Handler {
	kinds = maps.Clone(kinds)
	// The errors are logged, so they do not quote the record's header.
	missing := worker.Permanent(fmt.Errorf("the record has no %s header", name))
	unknown := worker.Permanent(fmt.Errorf("the record's %s header is none of %q", name, slices.Sorted(maps.Keys(kinds))))
	return worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
		kind, ok := r.Header(name)
		if !ok {
			return missing
		}
		if h := kinds[string(kind)]; h != nil {
			return h.Handle(ctx, r)
		}
		return unknown
	})
}
