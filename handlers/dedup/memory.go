package dedup

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"
)

// MemoryConfig bounds a store in memory. A zero field is its default.
type MemoryConfig struct {
	// Retention is how long an id is kept; 24 hours by default.
	Retention time.Duration
	// MaxIDs is the most ids to keep, the oldest going first; a million by default.
	MaxIDs int
}

// NewMemory returns a store that lives and dies with the process. It catches a
// producer's resends, but no repeat that a crash or another worker's loss causes.
func NewMemory(cfg MemoryConfig) (Store, error) {
	switch {
	case cfg.Retention < 0:
		return nil, fmt.Errorf("MemoryConfig.Retention is %v: use a positive time, or 0 for the default", cfg.Retention)
	case cfg.MaxIDs < 0:
		return nil, fmt.Errorf("MemoryConfig.MaxIDs is %d: use a positive number, or 0 for the default", cfg.MaxIDs)
	}
	return &memory{
		retention: cmp.Or(cfg.Retention, 24*time.Hour),
		maxIDs:    cmp.Or(cfg.MaxIDs, 1_000_000),
		born:      time.Now(),
		keys:      make(map[Key]struct{}),
	}, nil
}

type memory struct {
	retention time.Duration
	maxIDs    int
	born      time.Time

	mu    sync.Mutex
	keys  map[Key]struct{}
	marks []mark // one for each of keys, oldest first
}

type mark struct {
	key Key
	at  time.Duration // since born
}

func (m *memory) Seen(_ context.Context, key Key) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.prune()
	_, seen := m.keys[key]
	return seen, nil
}

func (m *memory) Mark(_ context.Context, key Key) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, seen := m.keys[key]; !seen {
		m.keys[key] = struct{}{}
		m.marks = append(m.marks, mark{key, time.Since(m.born)})
	}
	m.prune()
	return nil
}

func (m *memory) prune() {
	now := time.Since(m.born)
	for len(m.marks) > m.maxIDs || len(m.marks) > 0 && now-m.marks[0].at >= m.retention {
		delete(m.keys, m.marks[0].key)
		m.marks = m.marks[1:]
	}
}
