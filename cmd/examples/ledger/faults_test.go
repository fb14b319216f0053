//go:build integration && unix

package main

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyrail/keyrail/handlers/pgschema/pgtest"
)

// A system is the three roles, each a process, on two databases of one server.
type system struct {
	t            *testing.T
	options      options
	dir, url     string
	postgres     *pgtest.Server
	front, books *pgtest.Database
	running      map[string]*exec.Cmd
}

func startSystem(t *testing.T, o options) *system {
	s := &system{t: t, options: o, dir: t.TempDir(), postgres: pgtest.Start(t), running: map[string]*exec.Cmd{}}
	s.front, s.books = s.postgres.NewDatabase(t), s.postgres.NewDatabase(t)
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", filepath.Join(s.dir, "ledger"), ".").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	t.Cleanup(func() {
		for role := range s.running {
			s.signal(role, syscall.SIGKILL)
		}
		for role := range roles {
			if log, _ := os.ReadFile(filepath.Join(s.dir, role+".log")); t.Failed() {
				t.Logf("the end of the %s's log:\n%s", role, log[max(len(log)-3000, 0):])
			}
		}
	})
	// With the tables in place, no role's start depends on a statement's speed.
	_, err := newAPI(t.Context(), s.front.Pool, o.topic)
	must(t, err)
	_, err = newBooks(t.Context(), s.books.Pool, o.group)
	must(t, err)

	url, err := s.start("api").ReadString('\n')
	must(t, err)
	s.url = strings.TrimSpace(url)
	s.start("relay")
	s.start("worker")
	return s
}

// start returns the role's standard output.
func (s *system) start(role string) *bufio.Reader {
	db, o := s.front, s.options
	if role == "worker" {
		db = s.books
	}
	cmd := exec.Command(filepath.Join(s.dir, "ledger"), role, "-brokers", o.brokers, "-topic", o.topic, "-group", o.group,
		"-session-timeout", o.sessionTimeout.String(), "-listen", "127.0.0.1:0")
	cmd.Env = append(os.Environ(), "DATABASE_URL="+db.DSN+"&statement_timeout=2500")
	log, err := os.OpenFile(filepath.Join(s.dir, role+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	must(s.t, err)
	defer log.Close()
	cmd.Stderr = log
	stdout, err := cmd.StdoutPipe()
	must(s.t, err)
	must(s.t, cmd.Start())
	s.running[role] = cmd
	return bufio.NewReader(stdout)
}

// signal returns the role's exit status.
func (s *system) signal(role string, signal syscall.Signal) int {
	cmd := s.running[role]
	delete(s.running, role)
	must(s.t, cmd.Process.Signal(signal))
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode()
}

func (s *system) awaitApplied(n int) {
	pgtest.Await(s.t, fmt.Sprint(n, " transfers to be applied"), func() bool { return applied(s.books) >= n })
}

// awaitTimeout calls cause, and waits until a statement that matches a pattern
// has timed out since.
func (s *system) awaitTimeout(statement string, cause func()) {
	timeout := `due to statement timeout.*\n(.*CONTEXT:.*\n)?.*STATEMENT:[\sA-Z;]*` + statement
	before := s.postgres.Logged(timeout)
	cause()
	pgtest.Await(s.t, "a statement timeout", func() bool { return s.postgres.Logged(timeout) > before })
}

// A fault strikes while the transfers that it is given go through. All earlier
// ones, of which there are done, have been applied.
type fault struct {
	name   string
	strike func(s *system, transfers []transfer, done int)
}

var faults = []fault{
	{"no fault", func(s *system, transfers []transfer, _ int) { submit(s.t, s.url, transfers)() }},
	{"kill -9 of the worker and the relay", func(s *system, transfers []transfer, done int) {
		defer submit(s.t, s.url, transfers)()
		s.awaitApplied(done + len(transfers)/8)
		for _, role := range []string{"worker", "relay"} {
			s.signal(role, syscall.SIGKILL)
			s.start(role)
		}
	}},
	{"kill -9 of a relay that has sent rows and cannot delete them", func(s *system, transfers []transfer, _ int) {
		s.signal("relay", syscall.SIGKILL)
		submit(s.t, s.url, transfers)()
		lock := s.front.Hold("SELECT FROM keyrail_outbox FOR SHARE")
		s.awaitTimeout(`DELETE FROM "keyrail_outbox"`, func() { s.start("relay") })
		s.signal("relay", syscall.SIGKILL)
		must(s.t, lock.Rollback(s.t.Context()))
		s.start("relay")
	}},
	{"a crash of Postgres", func(s *system, transfers []transfer, done int) {
		defer submit(s.t, s.url, transfers)()
		s.awaitApplied(done + len(transfers)/8)
		s.postgres.Crash()
		s.postgres.Revive()
		s.front.Reset()
		s.books.Reset()
	}},
	{"timeouts in the api", lockOut(func(s *system) *pgtest.Database { return s.front }, "keyrail_outbox")},
	{"timeouts in the inbox", lockOut(func(s *system) *pgtest.Database { return s.books }, "keyrail_inbox")},
	{"timeouts in the handler", lockOut(func(s *system) *pgtest.Database { return s.books }, "balances")},
}

func lockOut(db func(*system) *pgtest.Database, table string) func(*system, []transfer, int) {
	return func(s *system, transfers []transfer, _ int) {
		lock := db(s).Hold("LOCK " + table + " IN SHARE MODE")
		var wait func()
		s.awaitTimeout(`INSERT INTO "?`+table, func() { wait = submit(s.t, s.url, transfers) })
		must(s.t, lock.Rollback(s.t.Context()))
		wait()
	}
}

func TestEveryBalanceIsExactAfterFaults(t *testing.T) {
	o, admin := newTopic(t)
	s := startSystem(t, o)
	transfers := newTransfers(*transferCount)

	// A long run meets each fault several times.
	rounds := len(faults) * (1 + len(transfers)/50_000)
	done := 0
	for i, share := range slices.Collect(slices.Chunk(transfers, (len(transfers)+rounds-1)/rounds)) {
		f := faults[i%len(faults)]
		t.Logf("%d transfers: %s", len(share), f.name)
		f.strike(s, share, done)
		done += len(share)
		s.awaitApplied(done)
	}

	changed := transfers[0]
	changed.Cents++
	for tr, want := range map[transfer]int{transfers[0]: http.StatusAccepted, changed: http.StatusConflict, {ID: "x"}: http.StatusBadRequest} {
		pgtest.Await(t, "a connection that outlived no crash", func() bool {
			status, err := postOnce(t.Context(), s.url, tr)
			must(t, err)
			if status != want && status != http.StatusServiceUnavailable {
				t.Fatalf("post %v: status %d, want %d", tr, status, want)
			}
			return status == want
		})
	}

	// Every duplicate must have had its chance to do harm.
	pgtest.Await(t, "an empty outbox", func() bool { return s.front.Int("SELECT count(*) FROM keyrail_outbox") == 0 })
	var records int64
	pgtest.Await(t, "the group to commit the whole topic", func() bool {
		ends, err := admin.ListEndOffsets(t.Context(), o.topic)
		must(t, err)
		commits, err := admin.FetchOffsets(t.Context(), o.group)
		must(t, err)
		var committed int64
		records = 0
		ends.Each(func(end kadm.ListedOffset) {
			records += end.Offset
			committed += commits[o.topic][end.Partition].At
		})
		return committed == records
	})
	for role := range roles {
		if status := s.signal(role, syscall.SIGTERM); status != 0 {
			t.Errorf("the %s exited with status %d", role, status)
		}
	}

	expectBalances(t, s.books, transfers)
	if n := applied(s.books); n != len(transfers) {
		t.Errorf("the inbox has %d ids, want %d", n, len(transfers))
	}
	if records <= int64(len(transfers)) {
		t.Error("the faults left no duplicate in the topic")
	}
	t.Logf("%d transfers, %d records in the topic, %d repeats refused by the inbox, %d statement timeouts",
		len(transfers), records, s.postgres.Logged(`unique constraint "keyrail_inbox_pkey"`), s.postgres.Logged("due to statement timeout"))
}
