//go:build integration && unix

package main

import (
	"testing"

	"github.com/keyrail/keyrail/handlers/pgschema/pgtest"
)

func TestOutboxRelaysFromPostgres(t *testing.T) {
	db := pgtest.Start(t).NewDatabase(t)
	t.Setenv(databaseVariable, db.DSN)
	start(t, "outbox", "--brokers", closedAddr(t), "--log-level", "error").expectError(t, exitFailure, "cannot reach Kafka")

	_, broker := startBroker(t)
	c := start(t, "outbox", "--brokers", broker, "--topic-prefix", "or")
	c.stderr.await(t, "relaying the outbox")
	db.Run("INSERT INTO keyrail_outbox (topic, key, value) VALUES ('ders', 'order-1', 'paid')")
	pgtest.Await(t, "an empty outbox", func() bool { return db.Int("SELECT count(*) FROM keyrail_outbox") == 0 })
	c.stop()
	c.expectExit(t, 0)
	expectText(t, c.stdout.String(), "keyrail stopped: sent 1 record\n")
	expectText(t, exportLines(t, broker), `{"key":"order-1","value":"paid","headers":[{"key":"keyrail-id"`)
}
