package migration

import (
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"
)

type event struct{ key, number int }

// A history is what the service has seen.
type history struct {
	handled  map[event]bool
	failed   map[event]bool
	by       map[string]int // successes, by member
	repeated int
	// overtaken counts the records that came while an earlier one of their key
	// was missing, or alone after a later one.
	overtaken int
	refused   int // calls for a broken key
}

// A service fails the first call of about one record a second, and all calls of
// one member for the broken keys.
type service struct {
	t       *testing.T
	changed chan struct{}

	mu      sync.Mutex
	history history
	next    [keys]int
	broken  string // the member for which the first key of each partition fails
}

func newService(t *testing.T) *service {
	return &service{t: t, changed: make(chan struct{}, 1),
		history: history{handled: map[event]bool{}, failed: map[event]bool{}, by: map[string]int{}}}
}

func (s *service) handle(member string, key, value []byte) error {
	k, keyErr := strconv.Atoi(string(key))
	n, numberErr := strconv.Atoi(string(value))
	if err := errors.Join(keyErr, numberErr); err != nil {
		s.t.Error(err)
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case s.changed <- struct{}{}:
	default:
	}
	e, h := event{k, n}, &s.history
	switch {
	case member == s.broken && k < partitions:
		h.refused++
		return errors.New("the account is locked")
	case (n*keys+k)%157 == 5 && !h.failed[e]:
		h.failed[e] = true
		return errors.New("try again")
	case n > s.next[k]:
		h.overtaken++
	case h.handled[e]:
		h.repeated++
	}
	h.handled[e], s.next[k] = true, n+1
	h.by[member]++
	return nil
}

// breakKeysFor makes one key of each partition fail for member, and for no other.
func (s *service) breakKeysFor(member string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken, s.history.refused = member, 0
}

// await returns the history once it is done. Only its counts may be read then.
func (s *service) await(what string, done func(history) bool) history {
	s.t.Helper()
	for giveUp := time.After(stuckAfter); ; {
		s.mu.Lock()
		h, ok := s.history, done(s.history)
		s.mu.Unlock()
		if ok {
			return h
		}
		select {
		case <-s.changed:
		case <-giveUp:
			s.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (s *service) workBy(member string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.history.by[member]
}

func (s *service) awaitWorkBy(member string) {
	s.t.Helper()
	s.await("work by "+member, func(h history) bool { return h.by[member] >= 2*keys })
}

// awaitWaitingKeys breaks keys for member, until they have been retried a few times.
func (s *service) awaitWaitingKeys(member string) {
	s.t.Helper()
	s.breakKeysFor(member)
	s.await("keys to wait", func(h history) bool { return h.refused >= 3*partitions })
}
