//go:build integration && unix

package main

import (
	"encoding/hex"
	"testing"

	"github.com/keyrail/keyrail/handlers/pgschema/pgtest"
)

func TestOutboxTracesARowFromPostgres(t *testing.T) {
	db, collector := pgtest.Start(t).NewDatabase(t), startCollector(t)
	_, broker := startBroker(t)
	c, stop := buildBinary(t).startWith(t, []string{collector.endpoint()}, "outbox", "--brokers", broker, "--database", db.DSN)
	c.stderr.await(t, "relaying the outbox")
	db.Run("INSERT INTO keyrail_outbox (topic, header_keys, header_values) VALUES ('orders', '{traceparent}', '{" + producerParent + "}')")
	pgtest.Await(t, "an empty outbox", func() bool { return db.Int("SELECT count(*) FROM keyrail_outbox") == 0 })
	stop()

	spans, _ := collector.spans()
	if len(spans) != 1 || spans[0].Name != "send orders" || hex.EncodeToString(spans[0].TraceId) != producerTrace {
		t.Fatalf("want one send in the row's trace, got %v", spans)
	}
	expectText(t, exportLines(t, broker), producerTrace+"-"+hex.EncodeToString(spans[0].SpanId))
}
