package inbox_test

import (
	_ "embed"
	"testing"

	"github.com/keyrail/keyrail/handlers/inbox"
)

// Databases hold this table, so the file never changes: a new schema is a new version.
//
//go:embed testdata/v1_schema.sql
var schemaV1 string

func TestSchemaIsVersion1(t *testing.T) {
	if got, err := inbox.Schema(""); err != nil || got != schemaV1 {
		t.Errorf("got %v and\n%s", err, got)
	}
}
