package admin

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

// A Selection says which unresolved dead letters to replay or skip.
type Selection struct {
	Partitions []int32           // none means all
	Match      func(Letter) bool // nil matches all
	// Limit, unless it is zero, takes only so many: the oldest of each partition in turn.
	Limit int
	// Overtaken makes a replay take overtaken letters too, and a skip only those.
	Overtaken bool
}

// An Obstacle is why replaying a letter would break its key's order.
type Obstacle string

// The obstacles.
const (
	// Overtaken means that a newer record of the key has been handled, or has been
	// queued for replay.
	Overtaken Obstacle = "overtaken"
	// MaybeOvertaken means that the source or the group's commit, which would
	// tell, is gone. It is treated as [Overtaken].
	MaybeOvertaken Obstacle = "unknown"
	// Behind means that an older letter of the key stays unresolved.
	Behind Obstacle = "behind"
)

// A Candidate is a dead letter without its payload.
type Candidate struct {
	Key      []byte
	Origin   retrytopics.Origin
	Obstacle Obstacle // empty if there is none
	Parks    bool     // its key waits for it
	// Gone says that only a parked key is left of the letter.
	Gone bool

	offset   int64 // in the dead-letter topic
	bytes    int
	selected bool
}

// An originID is a record's place in the source.
type originID struct {
	partition int32
	offset    int64
}

func idOf(o retrytopics.Origin) originID { return originID{o.Partition, o.Offset} }

func (c *Candidate) key() partitionKey { return partitionKey{c.Origin.Partition, string(c.Key)} }

// A Resolution is a replay or a skip that has been worked out, for [Route.Resolve]
// to carry out.
type Resolution struct {
	// Letters are those that it resolves, in order.
	Letters []*Candidate
	// LeftOut are those that were selected, but whose Obstacle keeps them from a replay.
	LeftOut []*Candidate
	// PastLimit counts the letters that only the selection's Limit leaves out.
	PastLimit int
	// Exposed counts the Letters that a newer record can overtake during a replay,
	// because their partition is not paused.
	Exposed int
	// Earlier counts the replays of earlier runs that the workers have yet to finish.
	Earlier int
	// Attended says that the group has members.
	Attended bool

	command   retrytopics.Command
	selection Selection
	// The dead-letter topic before anything else was read, and as it was read itself.
	before, read []scan.Span
}

// PlanReplay works out which letters can be replayed without breaking their keys'
// order. It changes nothing, and holds no payloads.
func (r Route) PlanReplay(ctx context.Context, s Selection) (*Resolution, error) {
	return r.plan(ctx, retrytopics.Replay, s)
}

// PlanSkip is [Route.PlanReplay] for a skip, which also frees parked keys whose
// letters are gone. Match sees such a key as a letter with no failure and no value,
// at offset -1.
func (r Route) PlanSkip(ctx context.Context, s Selection) (*Resolution, error) {
	return r.plan(ctx, retrytopics.Skip, s)
}

// evidence is what a plan goes by.
type evidence struct {
	Survey
	paused map[int32]bool // once the waiting commands have been obeyed
	parked map[partitionKey]parkedKey
	// The source records that are pending in side topics, those whose last letter is
	// unresolved or skipped, and those with a command that the workers have yet to finish.
	pending, dead, commanded map[originID]bool
	letters                  []*Candidate // the unresolved ones, by partition and origin
}

func (r Route) plan(ctx context.Context, command retrytopics.Command, s Selection) (_ *Resolution, err error) {
	res := &Resolution{command: command, selection: s}
	if res.before, err = r.letterSpans(ctx, s.Partitions); err != nil {
		return nil, err
	}
	// In this order a record that moves on meanwhile is seen in its old place or its new.
	var v evidence
	if v.Survey, err = r.Survey(ctx); err != nil {
		return nil, err
	}
	if err := r.CheckControl(v.Survey); err != nil {
		return nil, err
	}
	if err := r.weighWork(ctx, &v, res); err != nil {
		return nil, err
	}
	if err := r.weighLetters(ctx, &v, res); err != nil {
		return nil, err
	}
	if command == retrytopics.Replay || s.Overtaken {
		if err := r.markOvertaken(ctx, &v); err != nil {
			return nil, err
		}
	}
	res.choose(&v)
	res.Attended = len(v.Members) > 0
	return res, nil
}

func (r Route) weighWork(ctx context.Context, v *evidence, res *Resolution) error {
	v.paused, v.parked, v.pending, v.commanded = map[int32]bool{}, map[partitionKey]parkedKey{}, map[originID]bool{}, map[originID]bool{}
	for _, p := range v.Partitions {
		v.paused[p.Partition] = p.Paused
	}
	parked, err := r.readPending(ctx, v.commits, res.selection.Partitions, func(p pendingRecord) error {
		switch p.Command {
		case "":
			v.pending[idOf(p.Origin)] = true
		case retrytopics.Pause, retrytopics.Drain, retrytopics.Resume:
			v.paused[p.Record.Partition] = p.Command == retrytopics.Pause
		case retrytopics.Replay:
			res.Earlier++
			fallthrough
		case retrytopics.Skip:
			v.commanded[idOf(p.Origin)] = true
		}
		return nil
	})
	for _, p := range parked {
		v.parked[partitionKey{p.Partition, string(p.Key)}] = p
	}
	return err
}

func (r Route) weighLetters(ctx context.Context, v *evidence, res *Resolution) (err error) {
	if res.read, err = r.letterSpans(ctx, res.selection.Partitions); err != nil {
		return err
	}
	v.dead = map[originID]bool{}
	awaited := map[partitionKey]bool{}
	add := func(l Letter) {
		c := &Candidate{
			Key: slices.Clone(l.Record.Key), Origin: l.Origin, Gone: l.Record.Offset < 0,
			offset: l.Record.Offset, bytes: wireSize(l.Record), selected: res.selection.Match == nil || res.selection.Match(l),
		}
		c.Origin.Topic, c.Origin.Partition = r.Names.Source, l.Record.Partition
		if p, parked := v.parked[c.key()]; parked && c.Key != nil && p.Origin == c.Origin.Offset {
			c.Parks, awaited[c.key()] = true, true
		}
		v.letters = append(v.letters, c)
	}
	err = r.readLetters(ctx, res.read, func(l Letter) error {
		if l.Resolved == retrytopics.Replay {
			delete(v.dead, idOf(l.Origin))
			return nil
		}
		if v.dead[idOf(l.Origin)] = true; l.Resolved == "" {
			add(l)
		}
		return nil
	})
	for key, p := range v.parked {
		if res.command == retrytopics.Skip && !awaited[key] && !v.commanded[originID{p.Partition, p.Origin}] {
			add(r.goneLetter(p.Key, originID{p.Partition, p.Origin}, p.Since))
		}
	}
	// A letter that died again lies after its key's newer ones.
	slices.SortStableFunc(v.letters, func(a, b *Candidate) int {
		return cmp.Or(cmp.Compare(a.Origin.Partition, b.Origin.Partition), cmp.Compare(a.Origin.Offset, b.Origin.Offset))
	})
	return err
}

// goneLetter stands in for the letter that parked a key.
func (r Route) goneLetter(key []byte, id originID, at time.Time) Letter {
	return Letter{
		Record:  &kgo.Record{Partition: id.partition, Offset: -1, Key: key, Timestamp: at},
		Origin:  retrytopics.Origin{Topic: r.Names.Source, Partition: id.partition, Offset: id.offset},
		Failure: retrytopics.Failure{First: at, Cause: retrytopics.CausePermanent},
	}
}

// wireSize returns no less than r takes in a batch, even as a command.
func wireSize(r *kgo.Record) int {
	size := len(r.Key) + len(r.Value) + 64
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value) + 8
	}
	return size
}

// choose fills in the letters to take and to leave out.
func (res *Resolution) choose(v *evidence) {
	s, replay := res.selection, res.command == retrytopics.Replay
	staying := map[partitionKey]bool{}
	turn, taken := map[*Candidate]int{}, map[int32]int{}
	for _, c := range v.letters {
		take := c.selected
		switch {
		case !take:
		case !replay:
			take = !s.Overtaken || c.Obstacle != ""
		case c.Obstacle != "" && !s.Overtaken:
			take = false
		case c.Key != nil && staying[c.key()]:
			take, c.Obstacle = false, Behind
		}
		if take {
			turn[c] = taken[c.Origin.Partition]
			taken[c.Origin.Partition]++
			res.Letters = append(res.Letters, c)
			continue
		}
		if c.Key != nil {
			staying[c.key()] = true
		}
		if c.selected && replay {
			res.LeftOut = append(res.LeftOut, c)
		}
	}
	// The partitions take turns, so that all workers share the load and a sample
	// has some of each. Any prefix then has the oldest letters of its keys.
	slices.SortStableFunc(res.Letters, func(a, b *Candidate) int { return cmp.Compare(turn[a], turn[b]) })
	if s.Limit > 0 && s.Limit < len(res.Letters) {
		res.Letters, res.PastLimit = res.Letters[:s.Limit], len(res.Letters)-s.Limit
	}
	for _, c := range res.Letters {
		if replay && c.Key != nil && !c.Parks && !v.paused[c.Origin.Partition] {
			res.Exposed++
		}
	}
}
