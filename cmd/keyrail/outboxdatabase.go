package main

import (
	"cmp"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// parseDatabase returns no error that quotes text. In a string that is malformed
// a password can end up anywhere, and pgx hides only those that it recognises.
func parseDatabase(text string) (*pgxpool.Config, error) {
	if text == "" {
		return nil, errors.New("missing --database URL, or " + databaseVariable)
	}
	cfg, err := pgxpool.ParseConfig(text)
	if err != nil || misread(text, &cfg.ConnConfig.Config) {
		return nil, errors.New("the database's connection string is not valid, and is not shown because it may hold a password: " +
			"write postgres://USER:PASSWORD@HOST:PORT/DATABASE, percent-encode any of @ / ? # % in a part of it, and check its options and files")
	}
	cfg.ConnConfig.ConnectTimeout = cmp.Or(cfg.ConnConfig.ConnectTimeout, databaseTimeout)
	return cfg, nil
}

// misread reports whether a piece of a password may have been taken for a host,
// a database or a setting, which the error of a failed connection would show.
func misread(text string, cfg *pgconn.Config) bool {
	if scheme, rest, _ := strings.Cut(text, "://"); scheme == "postgres" || scheme == "postgresql" {
		at := strings.LastIndexByte(rest, '@')
		return at >= 0 && strings.ContainsAny(rest[:at], "@/?#")
	}
	for name := range cfg.RuntimeParams {
		if strings.ContainsAny(name, ":/@ ") {
			return true
		}
	}
	// An empty value takes the next pair for its own, as in "user= password=x".
	return strings.Contains(cfg.Host+cfg.User+cfg.Database, "password=")
}
