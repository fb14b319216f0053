package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/keyrail/keyrail/offsets"
)

const noteTimeout = 5 * time.Second

// A Note is for one source partition.
type Note struct {
	Topic     string
	Partition int32
	offsets.Note
}

// Member returns the id under which the group knows the worker, or "".
func (g *Group) Member() string {
	m, _ := g.member()
	return m.id
}

// WriteNotes leaves notes for operators. It reports whether it is done with
// them, which it also is if it has no right to: the work does not depend on them.
func (g *Group) WriteNotes(ctx context.Context, notes []Note) bool {
	c := g.cluster
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	var commits kadm.Offsets
	for _, n := range notes {
		// With no offset, lag monitors pass over the group.
		commits.Add(kadm.Offset{Topic: n.Topic, Partition: n.Partition, At: -1, LeaderEpoch: -1, Metadata: n.Metadata()})
	}
	err := kadm.NewClient(c.client).CommitAllOffsets(ctx, c.names().NotesGroup(), commits)
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		c.log.Warn("keyrail status cannot show this worker's halts and outages; grant Read on the group "+c.names().NotesGroup(), err)
		return true
	}
	return err == nil
}
