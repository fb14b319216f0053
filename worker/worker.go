// Package worker consumes Kafka topics as a member of a consumer group.
package worker

import (
	"context"
	"errors"
)

// A Worker is one member of a consumer group.
type Worker struct{}

// New checks cfg and returns a worker. It does no I/O.
func New(cfg Config) (*Worker, error) { return nil, errors.New("the engine is being written") }

// Run checks the topics, joins the group and handles records until ctx ends.
func (w *Worker) Run(ctx context.Context) error { return errors.New("the engine is being written") }

// Stats may be called at any time, from any goroutine.
func (w *Worker) Stats() Stats { return Stats{} }
