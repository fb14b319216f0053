package main

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/pflag"

	"github.com/keyrail/keyrail/handlers/dedup"
	"github.com/keyrail/keyrail/handlers/dedup/redisdedup"
	"github.com/keyrail/keyrail/worker"
)

type dedupStore int

const (
	noDedup dedupStore = iota
	dedupInMemory
	dedupInRedis
)

// dedupOptions are the settings that make a route skip ids that it has handled.
type dedupOptions struct {
	store     dedupStore
	retention time.Duration
	maxIDs    int
	url       string
	prefix    string

	client *redis.Client // once wrap has made one
}

func (o *dedupOptions) addFlags(f *pflag.FlagSet) {
	f.Var(newChoice(&o.store, []option[dedupStore]{{"none", noDedup}, {"memory", dedupInMemory}, {"redis", dedupInRedis}}),
		"dedup", "`store` of handled ids, whose repeats are skipped: none, memory or redis")
	f.Var(newSpan(&o.retention, oneDay), "dedup-retention", "how long an id is kept")
	f.Var(newCount(&o.maxIDs, 1_000_000), "dedup-max-ids", "most ids to keep in memory for a topic")
	f.StringVar(&o.url, "dedup-redis-url", "", "`URL` of Redis, such as redis://USER:PASSWORD@HOST:6379/0, or rediss:// for TLS")
	f.StringVar(&o.prefix, "dedup-redis-prefix", "keyrail:dedup:", "`text` that starts each Redis key")
}

func (o *dedupOptions) needs() []need {
	return []need{
		{"dedup-retention", "--dedup", o.store != noDedup},
		{"dedup-max-ids", "--dedup memory", o.store == dedupInMemory},
		{"dedup-redis-url", "--dedup redis", o.store == dedupInRedis},
		{"dedup-redis-prefix", "--dedup redis", o.store == dedupInRedis},
	}
}

func (o *dedupOptions) wrap(cfg *worker.Config, next worker.Handler) (_ worker.Handler, err error) {
	var store dedup.Store
	switch {
	case o.store == noDedup:
		return next, nil
	case o.store == dedupInMemory:
		store, err = dedup.NewMemory(dedup.MemoryConfig{Retention: o.retention, MaxIDs: o.maxIDs})
	case cfg.Broadcast:
		err = errors.New("--dedup redis would give each record to only one worker of a --broadcast: use memory")
	default:
		store, err = o.openRedis()
	}
	if err != nil {
		return nil, err
	}
	return dedup.Wrap(dedup.Config{Group: cmp.Or(cfg.Group, "broadcast"), Store: store, Logger: cfg.Logger}, next)
}

// quietRedis keeps its client's own lines out of the log. The worker logs its errors.
var quietRedis = sync.OnceFunc(logging.Disable)

func (o *dedupOptions) openRedis() (dedup.Store, error) {
	if o.url == "" {
		return nil, errors.New("--dedup redis needs --dedup-redis-url")
	}
	options, err := redis.ParseURL(o.url)
	if err != nil { // which may quote the password
		return nil, errors.New("--dedup-redis-url is not valid: write redis://USER:PASSWORD@HOST:6379/0, with special characters percent-encoded")
	}
	quietRedis()
	options.ContextTimeoutEnabled = true
	o.client = redis.NewClient(options)
	store, err := redisdedup.New(o.client, redisdedup.Config{Prefix: o.prefix, Retention: o.retention})
	if err != nil {
		return nil, inFlags(err.Error(), map[string]string{"Retention": "--dedup-retention"})
	}
	return store, nil
}

func (o *dedupOptions) close() {
	if o.client != nil {
		o.client.Close()
	}
}
