package publish

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Errors that a send or a transaction may wrap.
var (
	ErrBufferFull = errors.New("the publisher's buffer is full")
	ErrTooLarge   = errors.New("the record is too large")
	ErrClosed     = errors.New("the publisher is closed")
	// ErrCommitUnknown means that a transaction is either wholly committed or
	// not at all, and that the broker did not say which.
	ErrCommitUnknown = errors.New("the transaction may or may not have committed")
)

// A BatchError says which records of a [Publisher.Send] were not confirmed.
type BatchError struct {
	// Errs has an entry for each record, in order: nil if it was confirmed.
	Errs []error
}

func (e *BatchError) Error() string {
	failed := e.Unwrap()
	if len(e.Errs) == 1 {
		return failed[0].Error()
	}
	return fmt.Sprintf("%d of %d records were not confirmed; the first: %v", len(failed), len(e.Errs), failed[0])
}

// Unwrap returns the entries of Errs that are not nil.
func (e *BatchError) Unwrap() []error {
	var failed []error
	for _, err := range e.Errs {
		if err != nil {
			failed = append(failed, err)
		}
	}
	return failed
}

// explain adds the topic, and the cure if there is a usual one, to the error of
// a record that was not confirmed.
func explain(topic string, err error) error {
	var cure string
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		cure = "create the topic, or check its name"
	case errors.Is(err, kerr.UnknownTopicID):
		cure = "the topic was deleted; once it is back, make a new publisher"
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		cure = "grant the right to write to the topic"
	case errors.Is(err, kerr.MessageTooLarge):
		cure = "raise the topic's max.message.bytes, or lower the limit on records, which also caps batches, to below it"
	case errors.Is(err, kgo.ErrRecordTimeout):
		cure = "check the brokers; the record may have been written all the same"
	default:
		return fmt.Errorf("send to %s: %w", topic, err)
	}
	return fmt.Errorf("send to %s: %w (%s)", topic, err, cure)
}
