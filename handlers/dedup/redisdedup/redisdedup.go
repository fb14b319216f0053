// Package redisdedup keeps the ids of package dedup in Redis, where all the
// workers of a group see them. An id that Redis evicts, or loses in a restart or
// a failover, lets its record run again.
package redisdedup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyrail/keyrail/handlers/dedup"
)

// formatVersion stands in each key, between the prefix and the [dedup.Key].
const formatVersion = "v1:"

// Config describes a store. A zero field is its default.
type Config struct {
	// Prefix starts each Redis key; "keyrail:dedup:" by default.
	Prefix string
	// Retention is how long an id is kept; 24 hours by default.
	Retention time.Duration
}

// New returns a store on client, which stays the caller's to close. It does no I/O.
func New(client redis.Cmdable, cfg Config) (dedup.Store, error) {
	cfg.Retention = cmp.Or(cfg.Retention, 24*time.Hour)
	switch {
	case client == nil:
		return nil, errors.New("the Redis client is nil: pass one")
	case cfg.Retention < time.Millisecond:
		return nil, fmt.Errorf("Config.Retention is %v: use 1ms or more, or 0 for the default", cfg.Retention)
	}
	return &store{client, cmp.Or(cfg.Prefix, "keyrail:dedup:") + formatVersion, cfg.Retention}, nil
}

type store struct {
	client    redis.Cmdable
	prefix    string
	retention time.Duration
}

func (s *store) Seen(ctx context.Context, key dedup.Key) (bool, error) {
	n, err := s.client.Exists(ctx, s.prefix+key.String()).Result()
	return n > 0, err
}

func (s *store) Mark(ctx context.Context, key dedup.Key) error {
	return s.client.Set(ctx, s.prefix+key.String(), "1", s.retention).Err()
}
