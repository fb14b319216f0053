package offsets

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"strconv"
	"strings"
	"time"
)

const (
	// MaxMetadata is Kafka's default limit on a commit's metadata, in
	// characters. A commit of a Tracker's progress never passes it.
	MaxMetadata = 4096

	// MaxTiers is the most tiers that a commit can name.
	MaxTiers = 32

	magic   = "keyrail/"
	version = 1

	// What is left of MaxMetadata after the magic, base64 and the other
	// fields at their largest.
	maxHoleBytes = 2800

	flagHolding    = 1 << 0
	flagUnfinished = 1 << 1 // the commit's offset is a hole
	flagTiming     = 1 << 2
	flagReplaying  = 1 << 3
	flagPaused     = 1 << 4
	flagStill      = 1 << 5
	flagDraining   = 1 << 6
)

var (
	// ErrForeign means that keyrail did not write some metadata for the offset
	// that it came with: another consumer or an operator made the commit.
	ErrForeign = errors.New("keyrail did not make this commit")

	// ErrNewerFormat means that a later release of keyrail made a commit.
	ErrNewerFormat = errors.New("a newer release of keyrail made this commit")
)

// A Commit is what the group stores for one partition of a source or of a
// side topic.
type Commit struct {
	Progress

	// Checkpoint numbers the last checkpoint that committed the side topics.
	// It is the same in all the commits that belong together.
	Checkpoint uint64
	// TopicID is the id of the topic whose offsets these are.
	TopicID [16]byte
	// Tiers are the delays of the tiers that have unfinished records.
	Tiers []time.Duration
	// Holding says that the hold topic has unfinished records.
	Holding bool
	// Timing says that the timer topics have unfinished records.
	Timing bool
	// Replaying says that the control topic has unfinished records.
	Replaying bool
	// Paused says that an operator has paused the partition, and Still that its
	// calls have ended since, apart from replays.
	Paused, Still bool
	// Draining says that an operator has stopped the reading of the source.
	Draining bool
}

// Metadata returns the text to commit with c.Offset().
func (c Commit) Metadata() string {
	flags := flagIf(c.Holding, flagHolding) | flagIf(len(c.Holes) > 0, flagUnfinished) | flagIf(c.Timing, flagTiming) |
		flagIf(c.Replaying, flagReplaying) | flagIf(c.Paused, flagPaused) | flagIf(c.Still, flagStill) | flagIf(c.Draining, flagDraining)
	b := append(make([]byte, 0, 64+len(c.Holes)), flags)
	b = append(b, c.TopicID[:]...)
	b = binary.AppendUvarint(b, c.Checkpoint)
	b = binary.AppendUvarint(b, uint64(c.Offset()))
	b = binary.AppendUvarint(b, uint64(c.Next-c.Offset()))
	b = binary.AppendUvarint(b, uint64(len(c.Tiers)))
	for _, delay := range c.Tiers {
		b = binary.AppendUvarint(b, uint64(delay.Milliseconds()))
	}
	for i := 1; i < len(c.Holes); i++ {
		b = binary.AppendUvarint(b, uint64(c.Holes[i]-c.Holes[i-1]))
	}
	b = binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
	return magic + strconv.Itoa(version) + ":" + base64.RawURLEncoding.EncodeToString(b)
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// Parse decodes a commit. Its error wraps [ErrForeign] or [ErrNewerFormat].
func Parse(offset int64, metadata string) (Commit, error) {
	rest, ours := strings.CutPrefix(metadata, magic)
	versionText, text, found := strings.Cut(rest, ":")
	v, err := strconv.ParseUint(versionText, 10, 16)
	if !ours || !found || err != nil || v < version {
		return Commit{}, ErrForeign
	}
	if v > version {
		return Commit{}, fmt.Errorf("%w (format %d)", ErrNewerFormat, v)
	}
	b, err := base64.RawURLEncoding.DecodeString(text)
	body := len(b) - crc32.Size
	if err != nil || body < 0 || crc32.ChecksumIEEE(b[:body]) != binary.BigEndian.Uint32(b[body:]) {
		return Commit{}, ErrForeign
	}
	c, ok := decode(b[:body])
	if !ok || c.Offset() != offset {
		return Commit{}, ErrForeign
	}
	return c, nil
}

func decode(b []byte) (c Commit, ok bool) {
	if len(b) < 1+len(c.TopicID) {
		return c, false
	}
	flags := b[0]
	b = b[1+copy(c.TopicID[:], b[1:]):]
	ok = true
	read := func(most uint64) uint64 {
		v, n := binary.Uvarint(b)
		if n <= 0 || v > most {
			ok, b = false, nil
			return 0
		}
		b = b[n:]
		return v
	}

	c.Holding, c.Timing = flags&flagHolding != 0, flags&flagTiming != 0
	c.Replaying, c.Paused, c.Still = flags&flagReplaying != 0, flags&flagPaused != 0, flags&flagStill != 0
	c.Draining = flags&flagDraining != 0
	c.Checkpoint = read(math.MaxUint64)
	offset := int64(read(math.MaxInt64))
	c.Next = offset + int64(read(uint64(math.MaxInt64-offset)))
	for range read(MaxTiers) {
		ms := read(uint64(math.MaxInt64 / time.Millisecond))
		c.Tiers = append(c.Tiers, time.Duration(ms)*time.Millisecond)
		ok = ok && ms > 0
	}
	if flags&flagUnfinished == 0 {
		return c, ok && len(b) == 0 && c.Next == offset
	}
	if len(b) > maxHoleBytes {
		return c, false
	}
	c.Holes = append(c.Holes, offset)
	for ok && len(b) > 0 {
		gap := int64(read(uint64(c.Next - offset)))
		offset += gap
		c.Holes = append(c.Holes, offset)
		ok = ok && gap > 0
	}
	return c, ok && offset < c.Next
}
