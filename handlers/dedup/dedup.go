// Package dedup skips records that a group has already handled, by their ids.
//
// It makes repeats rare, not impossible. A record is marked only after its
// handler succeeded, so it runs again if the worker dies between the two, if
// the store forgets it, or if two copies of it run at the same moment. For an
// effect that happens exactly once, use package inbox.
package dedup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/keyrail/keyrail/worker"
)

const markTimeout = 5 * time.Second

// ErrDuplicate is what a handler of this package, or of an inbox, returns for a
// record that was handled before. The worker counts it as skipped.
var ErrDuplicate = worker.Skip("duplicate")

// A Key stands for one record in one group. Its size does not depend on the
// id, which any producer may choose.
type Key [16]byte

// KeyOf returns the first 16 bytes of the SHA-256 of group, r's topic and r's
// id, with a zero byte after each of the first two. Stores keep keys, so this
// is part of their format.
func KeyOf(group string, r *worker.Record) Key {
	sum := sha256.Sum256([]byte(group + "\x00" + r.Topic + "\x00" + r.ID()))
	return Key(sum[:])
}

// String returns k in hexadecimal.
func (k Key) String() string { return hex.EncodeToString(k[:]) }

// A Store remembers keys for a time. It is safe for concurrent use.
type Store interface {
	Seen(ctx context.Context, key Key) (bool, error)
	Mark(ctx context.Context, key Key) error
}

// Config says where ids are kept, and for whom. Group and Store are required.
type Config struct {
	// Group is the consumer group. Groups that share a store each handle a record.
	Group string
	Store Store
	// Logger is told of marks that failed; [slog.Default] by default.
	Logger *slog.Logger
}

// Wrap returns a handler that passes to next only the records that the store
// has not seen. If the store cannot be read the call is [worker.Unavailable].
func Wrap(cfg Config, next worker.Handler) (worker.Handler, error) {
	switch {
	case cfg.Group == "":
		return nil, errors.New("Config.Group is empty: name the consumer group")
	case cfg.Store == nil:
		return nil, errors.New("Config.Store is nil: use NewMemory or package redisdedup")
	case next == nil:
		return nil, errors.New("the handler to wrap is nil: pass one")
	}
	log := cmp.Or(cfg.Logger, slog.Default())
	return worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
		key := KeyOf(cfg.Group, r)
		switch seen, err := cfg.Store.Seen(ctx, key); {
		case err != nil:
			return worker.Unavailable(fmt.Errorf("read the dedup store: %w", err))
		case seen:
			return ErrDuplicate
		}
		if err := next.Handle(ctx, r); err != nil {
			return err
		}
		// The mark matters most when ctx has ended because the partition is lost.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), markTimeout)
		defer cancel()
		if err := cfg.Store.Mark(ctx, key); err != nil {
			// Failing the call would turn a possible repeat into a certain one.
			log.Warn("handled a record but could not mark it: a duplicate would run again",
				"topic", r.Topic, "partition", r.Partition, "offset", r.Offset, "error", err)
		}
		return nil
	}), nil
}
