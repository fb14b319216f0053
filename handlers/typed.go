// Package handlers has ready-made handlers. Those that talk to another system
// are in its subpackages.
package handlers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"

	"github.com/keyrail/keyrail/worker"
)

// Typed returns a handler that decodes each record's value into a new T and
// passes it to handle. For a tombstone, decode is not called and value is nil.
//
// A value that decode refuses is a [worker.Permanent] failure. A decoder that
// depends on something else, such as a schema registry, can choose otherwise
// by returning [worker.Unavailable], [worker.RetryAfter] or [worker.Skip].
//
// A decoder's error may quote the value, so its text goes only into the headers
// of the record's copy: logs and spans show the error's type.
func Typed[T any](
	decode func(data []byte, into *T) error,
	handle func(ctx context.Context, r *worker.Record, value *T) error,
) worker.Handler {
	return worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
		if r.Value == nil {
			return handle(ctx, r, nil)
		}
		value := new(T)
		if err := decode(r.Value, value); err != nil {
			return newDecodeError(reflect.TypeFor[T](), err)
		}
		return handle(ctx, r, value)
	})
}

// JSON is [Typed] with [json.Unmarshal]. The JSON text null is not a tombstone:
// it gives a pointer to the zero T.
func JSON[T any](handle func(ctx context.Context, r *worker.Record, value *T) error) worker.Handler {
	return Typed(func(data []byte, into *T) error { return json.Unmarshal(data, into) }, handle)
}

// A decodeError has one text for the record's copy and another for logs.
type decodeError struct {
	target  reflect.Type
	cause   error
	outcome error // cause, marked with what the worker is to do
}

func newDecodeError(target reflect.Type, cause error) *decodeError {
	e := &decodeError{target: target, cause: cause, outcome: cause}
	_, delayed := errors.AsType[*worker.RetryAfterError](cause)
	if !delayed && !errors.Is(cause, worker.ErrUnavailable) && !errors.Is(cause, worker.ErrSkipped) {
		e.outcome = worker.Permanent(cause)
	}
	return e
}

func (e *decodeError) Error() string { return fmt.Sprintf("decode %v: %v", e.target, e.cause) }
func (e *decodeError) Unwrap() error { return e.outcome }

func (e *decodeError) LogValue() slog.Value {
	root := e.cause
	for errors.Unwrap(root) != nil {
		root = errors.Unwrap(root)
	}
	return slog.StringValue(fmt.Sprintf("decode %v: %T (its text may quote the record and is left out)", e.target, root))
}
