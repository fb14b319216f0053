package main

import (
	"strings"
	"testing"
)

func TestOutboxNeverShowsAPassword(t *testing.T) {
	t.Parallel()
	addr := closedAddr(t)
	host, port, _ := strings.Cut(addr, ":")
	for database, status := range map[string]int{
		"postgres://app:s3cret@" + addr + "/shop":                   exitFailure,
		"postgres://" + addr + "/shop?password=s3cret":              exitFailure,
		"host=" + host + " port=" + port + " password='a s3cret'":   exitFailure,
		"host=" + host + " port=" + port + " user= password=s3cret": exitUsage,
		"host=" + host + " port=" + port + " password=a s3cret":     exitUsage,
		"postgres://app:s3cret@" + addr + "/shop?sslmode=maybe":     exitUsage,
		"postgres://" + addr + "/s3cret@" + addr + "/shop":          exitUsage,
		"postgres://app:%s3cret@" + addr + "/shop":                  exitUsage,
		"host=" + host + " port=" + port + " pg://app:s3cret@x?a=b": exitUsage,
	} {
		c := start(t, "outbox", "--brokers", addr, "--database", database)
		c.expectError(t, status)
		if strings.Contains(c.stderr.String(), "s3cret") {
			t.Errorf("%s shows its password", database)
		}
	}
	c := start(t, "outbox", "--database", "host="+host, "password=s3cret")
	if c.expectError(t, exitUsage, "quote"); strings.Contains(c.stderr.String(), "s3cret") {
		t.Error("an argument shows its password")
	}
}

func TestOutboxPrintsItsSchema(t *testing.T) {
	t.Parallel()
	c := start(t, "outbox", "--print-schema", "--table", "Shop.events")
	c.expectExit(t, 0)
	expectText(t, c.stdout.String(), `CREATE TABLE "Shop"."events"`)
}
