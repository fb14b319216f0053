package inbox

import (
	"cmp"
	"fmt"

	"github.com/keyrail/keyrail/handlers/pgschema"
)

// A row's digest is a dedup.Key.
const createTable = `CREATE TABLE %[1]s (
    digest     uuid        PRIMARY KEY,
    expires_at timestamptz NOT NULL
);
CREATE INDEX ON %[1]s (expires_at);`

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
	name, err := pgschema.Quote(cmp.Or(table, "keyrail_inbox"))
	return pgschema.Table{Name: name, Kind: "inbox", Version: 1, Create: fmt.Sprintf(createTable, name)}, err
}
