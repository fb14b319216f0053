package outbox

import (
	"cmp"
	"fmt"

	"github.com/keyrail/keyrail/handlers/pgschema"
)

// DefaultTable is the table's name unless [Config.Table] gives another.
const DefaultTable = "keyrail_outbox"

// Every row is soon deleted, so the table is vacuumed by count, not by share,
// and never truncated, which would lock out its writers.
const createTable = `CREATE TABLE %s (
    seq           bigint      GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id            text        NOT NULL DEFAULT gen_random_uuid()::text,
    topic         text        NOT NULL,
    key           bytea,
    value         bytea,
    header_keys   text[]      NOT NULL DEFAULT '{}',
    header_values bytea[]     NOT NULL DEFAULT '{}',
    created_at    timestamptz NOT NULL DEFAULT now(),
    CHECK (id <> '' AND cardinality(header_keys) = cardinality(header_values) AND array_position(header_keys, NULL) IS NULL)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);`

// Schema returns the SQL that [Open] would create table with, for those who
// apply migrations themselves. An empty name is the default one.
func Schema(table string) (string, error) {
	t, err := describe(table)
	if err != nil {
		return "", err
	}
	return t.SQL(), nil
}

func describe(table string) (pgschema.Table, error) {
	name, err := pgschema.Quote(cmp.Or(table, DefaultTable))
	return pgschema.Table{Name: name, Kind: "outbox", Version: 1, Create: fmt.Sprintf(createTable, name)}, err
}
