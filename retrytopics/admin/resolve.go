package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

const (
	// loadBytes is how much of the letters is in memory at once.
	loadBytes = 32 << 20
	// loadGap is how many offsets are read through, not fetched around.
	loadGap = 2000
	// A transaction fits one receipt for each partition and, unless it is one
	// letter, Kafka's default limit on a batch.
	transactionLetters, transactionBytes = 1000, 900 << 10
)

// A Pace says how fast [Route.Resolve] goes.
type Pace struct {
	// Rate is the most letters a second; zero is no limit.
	Rate float64
	// Follow makes a replay keep only a few seconds ahead of the workers, and return
	// once they have finished. It has no effect unless the resolution is Attended.
	Follow bool
	// Report, if set, is called as the tally changes.
	Report func(Tally)
}

// A Tally is how far a resolution has got.
type Tally struct {
	// Queued counts the letters that have their command and their receipt.
	Queued int
	// Of those, a replay that is followed counts the finished. One that the handler
	// skips has succeeded.
	Succeeded, DiedAgain int
	// Dropped counts the letters that were passed over: another run resolved them,
	// they expired, or an older letter of their key died again.
	Dropped int
}

// Resolve carries out a resolution, and returns how far it got even with an error.
//
// Each command is written in one transaction with its letter's receipt, so a run
// that is cut short or repeated resolves no letter twice. It stops any other run on
// the route, which returns [ErrTakenOver]. When ctx ends it finishes the
// transaction under way.
func (r Route) Resolve(ctx context.Context, res *Resolution, pace Pace) (Tally, error) {
	w, err := r.openReceiptWriter(ctx)
	if err != nil {
		return Tally{}, err
	}
	defer w.close()
	current, err := r.refresh(ctx, res)
	if err != nil {
		return Tally{}, err
	}
	run := &resolver{Route: r, command: res.command, writer: w, follower: newFollower(r, current.read, pace.Report), step: transactionLetters}
	run.tally.Dropped = len(res.Letters) - len(current.Letters)
	run.following = pace.Follow && res.Attended && res.command == retrytopics.Replay
	if pace.Rate > 0 {
		run.step = int(max(1, min(pace.Rate/10, transactionLetters)))
		run.limiter = rate.NewLimiter(rate.Limit(pace.Rate), run.step)
	}
	err = run.resolve(ctx, current.Letters)
	return run.tally, err
}

// refresh returns what is left of a resolution, which was planned while another
// run could still write.
func (r Route) refresh(ctx context.Context, res *Resolution) (*Resolution, error) {
	stale := false
	_, err := r.readTail(ctx, res.before, func(_ *kgo.Record, b retrytopics.Block) error {
		stale = stale || len(b.Resolved) > 0
		return nil
	})
	if err != nil || !stale {
		return res, err
	}
	type letterID struct {
		originID
		offset int64
	}
	agreed := map[letterID]bool{}
	for _, c := range res.Letters {
		agreed[letterID{idOf(c.Origin), c.offset}] = true
	}
	s := res.selection
	s.Match = func(l Letter) bool { return agreed[letterID{idOf(l.Origin), l.Record.Offset}] }
	return r.plan(ctx, res.command, s)
}

// A resolver is one run of [Route.Resolve].
type resolver struct {
	Route
	*follower
	command   retrytopics.Command
	writer    *receiptWriter
	following bool
	limiter   *rate.Limiter // nil for no limit
	step      int           // the most letters in a transaction
}

func (r *resolver) resolve(ctx context.Context, letters []*Candidate) error {
	if err := r.readDeaths(ctx); err != nil {
		return err
	}
	for len(letters) > 0 {
		n := fitting(letters, len(letters), loadBytes)
		commands, err := r.load(ctx, letters[:n])
		if err == nil {
			err = r.send(ctx, letters[:n], commands)
		}
		if err != nil {
			return err
		}
		letters = letters[n:]
	}
	if !r.following {
		return nil
	}
	return r.await(ctx, func() bool { return r.unfinished() == 0 })
}

// fitting returns how many of the first letters fit the limits, and at least one.
func fitting(letters []*Candidate, most, bytes int) int {
	for i, c := range letters {
		if bytes -= c.bytes; i > 0 && (i >= most || bytes < 0) {
			return i
		}
	}
	return len(letters)
}

// load returns the commands for letters, apart from those that have expired.
func (r *resolver) load(ctx context.Context, letters []*Candidate) (map[*Candidate]*kgo.Record, error) {
	commands, stored := make(map[*Candidate]*kgo.Record, len(letters)), map[originID]*Candidate{}
	var spans []scan.Span
	for _, c := range slices.SortedFunc(slices.Values(letters), func(a, b *Candidate) int {
		return cmp.Or(cmp.Compare(a.Origin.Partition, b.Origin.Partition), cmp.Compare(a.offset, b.offset))
	}) {
		if c.Gone {
			commands[c] = r.commandFor(r.goneLetter(c.Key, idOf(c.Origin), time.Now()))
			continue
		}
		stored[originID{c.Origin.Partition, c.offset}] = c
		if n := len(spans); n == 0 || spans[n-1].Partition != c.Origin.Partition || c.offset > spans[n-1].End+loadGap {
			spans = append(spans, scan.Span{Topic: r.Names.DLQ(), Partition: c.Origin.Partition, Start: c.offset, SkipDeleted: true})
		}
		spans[len(spans)-1].End = c.offset + 1
	}
	return commands, r.readBlocks(ctx, spans, func(record *kgo.Record, b retrytopics.Block) error {
		if c := stored[originID{record.Partition, record.Offset}]; c != nil && b.IsCopy() {
			commands[c] = r.commandFor(Letter{Record: record, Origin: b.Origin, Failure: b.Failure})
		}
		return nil
	})
}

// commandFor returns a record for the control topic that shares no memory with l.
func (r *resolver) commandFor(l Letter) *kgo.Record {
	record := &kgo.Record{Topic: r.Names.Control(), Partition: l.Record.Partition, Key: slices.Clone(l.Record.Key)}
	if r.command == retrytopics.Replay {
		record.Value = slices.Clone(l.Record.Value)
		for _, h := range l.Headers() {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: strings.Clone(h.Key), Value: slices.Clone(h.Value)})
		}
	}
	return withBlock(record, retrytopics.Block{Command: r.command, Origin: l.Origin, Failure: l.Failure})
}

// send writes the commands of letters in order, as fast as the pace allows.
func (r *resolver) send(ctx context.Context, letters []*Candidate, commands map[*Candidate]*kgo.Record) error {
	for len(letters) > 0 {
		n, err := r.admit(ctx, letters)
		if err != nil {
			return err
		}
		var sent []*Candidate
		var records []*kgo.Record
		for _, c := range letters[:n] {
			if commands[c] != nil && (r.command == retrytopics.Skip || !r.isBehind(c)) {
				sent, records = append(sent, c), append(records, commands[c])
			}
		}
		if err := r.writer.write(ctx, append(records, r.receiptsFor(sent)...)); err != nil {
			return err
		}
		r.queued(sent, records, n-len(sent))
		letters = letters[n:]
	}
	return nil
}

// admit waits until some of the first letters may be sent, and returns how many.
func (r *resolver) admit(ctx context.Context, letters []*Candidate) (int, error) {
	most := r.step
	if r.following {
		if err := r.await(ctx, func() bool { return r.room() > 0 }); err != nil {
			return 0, err
		}
		most = min(most, r.room())
	}
	n := fitting(letters, most, transactionBytes)
	if r.limiter != nil {
		return n, r.limiter.WaitN(ctx, n)
	}
	return n, ctx.Err()
}

func (r *resolver) receiptsFor(letters []*Candidate) (receipts []*kgo.Record) {
	resolved := map[int32][]int64{}
	for _, c := range letters {
		if !c.Gone {
			resolved[c.Origin.Partition] = append(resolved[c.Origin.Partition], c.offset)
		}
	}
	for partition, offsets := range resolved {
		receipt := &kgo.Record{Topic: r.Names.DLQ(), Partition: partition}
		receipts = append(receipts, withBlock(receipt, retrytopics.Block{Command: r.command, Resolved: offsets}))
	}
	return receipts
}
