//go:build integration && unix

// Package pgtest runs a PostgreSQL server on loopback for keyrail's own tests.
package pgtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// stuckAfter turns a hang into a failure.
const stuckAfter = 3 * time.Minute

// A Server is a PostgreSQL server that lasts as long as the test that started it.
type Server struct {
	t         testing.TB
	bin, dir  string
	port      int
	owner     *syscall.Credential // nil unless the tests run as root, which the server refuses to
	process   *exec.Cmd
	databases atomic.Int32
}

// Start fails the test if PostgreSQL is not installed.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{t: t, bin: findBinaries(t), port: freePort()}
	var err error
	// Unlike t.TempDir, this has no parent that shuts out the server's user.
	s.dir, err = os.MkdirTemp("", "keyrail-postgres-")
	check(t, err)
	t.Cleanup(func() {
		s.Crash()
		check(t, os.RemoveAll(s.dir))
	})
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		check(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		check(t, os.Chown(s.dir, uid, gid))
	}
	if out, err := s.command("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	s.Revive()
	return s
}

func findBinaries(t testing.TB) string {
	if path, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(path)
	}
	// Debian keeps the server's programs off PATH.
	dirs, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(dirs) == 0 {
		t.Fatal("these tests need PostgreSQL: install it, and put initdb on PATH")
	}
	return filepath.Dir(dirs[len(dirs)-1])
}

// freePort picks below the ephemeral range, so that no outgoing connection can
// take the port while the server is down.
func freePort() int {
	for {
		port := 20000 + rand.N(12000)
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			l.Close()
			return port
		}
	}
}

func (s *Server) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, name), append(args, "-D", filepath.Join(s.dir, "data"))...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

// Crash stops the server without a checkpoint, so that it next starts by
// recovering from its write-ahead log.
func (s *Server) Crash() {
	if s.process != nil {
		check(s.t, s.process.Process.Signal(syscall.SIGQUIT))
		_ = s.process.Wait()
		s.process = nil
	}
}

// Revive starts the server on its storage and waits until it takes connections.
func (s *Server) Revive() {
	log, err := os.OpenFile(filepath.Join(s.dir, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	check(s.t, err)
	defer log.Close()
	cmd := s.command("postgres", "-h", "127.0.0.1", "-p", strconv.Itoa(s.port), "-k", "", "-N", "200")
	cmd.Stdout, cmd.Stderr = log, log
	check(s.t, cmd.Start())
	s.process = cmd
	Await(s.t, "PostgreSQL to start", func() bool {
		conn, err := pgx.Connect(context.Background(), s.dsn("postgres"))
		return err == nil && conn.Close(context.Background()) == nil
	})
}

// Logged returns how often a regular expression matches in the server's log.
func (s *Server) Logged(pattern string) int {
	log, err := os.ReadFile(filepath.Join(s.dir, "log"))
	check(s.t, err)
	return len(regexp.MustCompile(pattern).FindAll(log, -1))
}

func (s *Server) dsn(database string) string {
	return fmt.Sprintf("postgres://postgres@127.0.0.1:%d/%s?sslmode=disable", s.port, database)
}

// A Database is an empty database and a pool on it.
type Database struct {
	*pgxpool.Pool
	DSN string // a URL with a query, to which more can be added after "&"
	t   testing.TB
}

// NewDatabase returns a database whose pool is closed when t ends.
func (s *Server) NewDatabase(t testing.TB) *Database {
	t.Helper()
	name := fmt.Sprint("test", s.databases.Add(1))
	admin, err := pgx.Connect(t.Context(), s.dsn("postgres"))
	check(t, err)
	defer admin.Close(t.Context())
	_, err = admin.Exec(t.Context(), "CREATE DATABASE "+name+" TEMPLATE template0")
	check(t, err)

	db := &Database{DSN: s.dsn(name) + "&pool_max_conns=16", t: t}
	db.Pool, err = pgxpool.New(context.Background(), db.DSN)
	check(t, err)
	t.Cleanup(db.Close)
	return db
}

// Run executes sql, which may be several statements.
func (db *Database) Run(sql string) {
	db.t.Helper()
	_, err := db.Exec(db.t.Context(), sql)
	check(db.t, err)
}

// Int returns the one number that sql selects.
func (db *Database) Int(sql string) (n int) {
	db.t.Helper()
	check(db.t, db.QueryRow(db.t.Context(), sql).Scan(&n))
	return n
}

// Hold executes sql in a transaction that stays open until the caller ends it,
// or the test ends.
func (db *Database) Hold(sql string) pgx.Tx {
	db.t.Helper()
	tx, err := db.Begin(db.t.Context())
	check(db.t, err)
	db.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	_, err = tx.Exec(db.t.Context(), sql)
	check(db.t, err)
	return tx
}

// Await polls until done returns true, for a state that raises no event.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	ticks, stuck := time.Tick(25*time.Millisecond), time.After(stuckAfter)
	for !done() {
		select {
		case <-ticks:
		case <-stuck:
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
