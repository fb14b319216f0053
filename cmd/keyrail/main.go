// Keyrail hands the records of a Kafka topic to an HTTP service, and keeps each
// key's order through retries. docs/cli.md describes its commands.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// A signal that comes again within echoTime counts once: GNU timeout and some
// launchers send it to both the process and its group.
const echoTime = 200 * time.Millisecond

func main() {
	os.Exit(execute(untilSignal(), os.Args[1:], os.Stdout, os.Stderr))
}

// untilSignal returns a context that the first SIGINT or SIGTERM ends. The
// second ends the process, with the status that a shell gives for that signal.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		first := (<-signals).(syscall.Signal)
		at := time.Now()
		cancel()
		second := (<-signals).(syscall.Signal)
		for second == first && time.Since(at) < echoTime {
			second = (<-signals).(syscall.Signal)
		}
		fmt.Fprintln(os.Stderr, "keyrail: second signal: exiting at once; a worker repeats the records since its last checkpoint")
		os.Exit(128 + int(second))
	}()
	return ctx
}
