// Package pgschema names, creates and checks the Postgres tables of the inbox
// and the outbox. Applications use those packages instead.
package pgschema

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// LockClass is the first half of the key of each advisory lock that keyrail
// takes. The second is a table's oid, or 0 while a table is created.
const LockClass = 0x6b726169

// Postgres cuts a longer name short without an error.
const maxIdentifier = 63

// A Table is one of keyrail's tables, under a name that a user chose.
type Table struct {
	Name    string // from [Quote]
	Kind    string // "inbox" or "outbox"
	Version int
	Create  string // the statements that make it
}

// Quote returns "table" or "schema.table" as SQL. Each part is taken as it is
// typed, case included.
func Quote(name string) (string, error) {
	parts := strings.Split(name, ".")
	for _, part := range parts {
		if len(parts) > 2 || part == "" || len(part) > maxIdentifier || !IsText(part) {
			return "", fmt.Errorf("%q is not a table's name: use TABLE or SCHEMA.TABLE, each 1 to %d bytes of text", name, maxIdentifier)
		}
	}
	return pgx.Identifier(parts).Sanitize(), nil
}

// IsText reports whether Postgres can hold s in a text column.
func IsText(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }

// SQL returns the statements that make the table and record its version.
func (t Table) SQL() string {
	return fmt.Sprintf("%s\nCOMMENT ON TABLE %s IS '%s';\n", t.Create, t.Name, t.stamp())
}

func (t Table) family() string { return "keyrail " + t.Kind + " version " }
func (t Table) stamp() string  { return fmt.Sprint(t.family(), t.Version) }

// Ensure creates the table if it is missing, and otherwise checks its kind and
// version, which takes no right to create. Several processes may call it at once.
func (t Table) Ensure(ctx context.Context, db *pgxpool.Pool, log *slog.Logger) error {
	var created bool
	err := pgx.BeginTxFunc(ctx, db, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1, 0)", LockClass); err != nil {
			return err
		}
		// Reading pg_class locks it, which is what makes this session notice a
		// table that was created while it waited.
		var stamp *string
		err := tx.QueryRow(ctx, `SELECT (SELECT coalesce(obj_description(oid, 'pg_class'), '') FROM pg_class WHERE oid = to_regclass($1))`,
			t.Name).Scan(&stamp)
		switch {
		case err != nil:
			return err
		case stamp == nil:
			if _, err := tx.Exec(ctx, t.SQL()); err != nil {
				return fmt.Errorf("it does not exist and cannot be created; check its name, or have its schema applied by a role that may: %w", err)
			}
			created = true
			return nil
		case *stamp == t.stamp():
			return nil
		case strings.HasPrefix(*stamp, t.family()):
			return fmt.Errorf("it is %q and this program knows version %d: upgrade keyrail", *stamp, t.Version)
		}
		return fmt.Errorf("it exists and lacks the comment %q: choose another name or, if it was restored without comments, put that one back", t.stamp())
	})
	if err != nil {
		return fmt.Errorf("open the %s table %s: %w", t.Kind, t.Name, err)
	}
	if created {
		log.Info("created the "+t.Kind+" table", "table", t.Name)
	}
	return nil
}
