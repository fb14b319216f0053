package kafka

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

// A run ends with the record that takes it past either of these.
const (
	runRecords = 256
	runBytes   = 256 << 10
)

// A batch is swollen if it decompresses to more than swollenFactor times its
// cursor's read-ahead. Memory must not grow with the number of partitions times
// a size that producers choose, so all cursors share Options.SpareBytes for
// such batches. That is enough while handlers keep up. Beyond it a batch stays
// compressed, and is decompressed again for each part of it.
const (
	swollenFactor = 4
	// swollenAtOnce is how many of them a worker may be decompressing.
	swollenAtOnce = 2
)

var errMalformed = errors.New("its records are malformed")

// A decoder is the part of a cursor that turns a chunk into runs. It takes
// records one by one, so that a batch of any size costs one run's memory.
type decoder struct {
	position int64 // where the last run ended
	current  chunk // from the open batch on
	records  []core.Record
	headers  []retrytopics.Header // room for those of the next records
	names    []string             // of the last record's headers, to share

	open     openBatch
	borrowed int64 // of the fetcher's spare bytes, for the open batch
	modest   bool  // the last batch was not swollen, so the next is unlikely to be
}

// An openBatch is the first batch of the current chunk, or zero.
type openBatch struct {
	frame
	kmsg.RecordBatch
	left     int32  // records
	consumed int    // bytes, after decompression
	inHand   []byte // whole records that follow those
}

// decode returns a run from the current chunk.
func (c *Cursor) decode(partBytes int) (run core.Run, err error) {
	from, b := c.position, &c.open
	for len(c.current.data) > 0 && len(c.records) < runRecords && run.Bytes < runBytes && err == nil {
		switch {
		case b.size == 0:
			err = c.openBatch()
		case b.left <= 0:
			if b.consumed == 0 { // it is passed over, and takes room in the buffer all the same
				run.Bytes += b.size
			}
			c.current.data, c.position = c.current.data[b.size:], max(c.position, b.next)
			c.closeBatch()
		case len(b.inHand) == 0:
			err = c.inflate(partBytes)
		default:
			err = c.takeRecords(&run)
		}
	}
	if err != nil {
		failed := &BatchError{c.topic, c.position, b.next, err}
		if c.closeBatch(); c.position == from {
			return core.Run{}, failed
		} // otherwise the next Read meets it again
	}
	run.Records, run.Next = c.records, c.position
	return run, nil
}

func (c *Cursor) openBatch() error {
	b, ch := &c.open, &c.current
	b.frame, _ = peek(ch.data)
	if err := readHeader(ch.data[:b.size], &b.RecordBatch); err != nil {
		return err
	}
	aborted := -1
	if b.Attributes&transactional != 0 {
		aborted = slices.IndexFunc(ch.aborted, func(a abortedTxn) bool { return a.ProducerID == b.ProducerID && a.FirstOffset < b.next })
	}
	switch isControl := b.Attributes&control != 0; {
	case aborted >= 0 && isControl:
		ch.aborted = slices.Delete(ch.aborted, aborted, aborted+1)
	case aborted < 0 && !isControl && b.next > c.position:
		b.left = b.NumRecords
	}
	return nil
}

func (c *Cursor) closeBatch() {
	if c.borrowed > 0 {
		c.fetcher.spare.Add(c.borrowed)
	}
	c.open, c.borrowed, c.headers = openBatch{}, 0, nil
}

// inflate takes in hand the rest of the open batch, or a part of it.
func (c *Cursor) inflate(partBytes int) error {
	b, f := &c.open, c.fetcher
	codec := kgo.CompressionCodecType(b.Attributes & codecBits)
	if codec != kgo.CodecNone && !c.modest {
		f.swollen <- struct{}{}
		defer func() { <-f.swollen }()
	}
	decompressor, reused := f.decompressor, b.consumed > 0 && codec != kgo.CodecNone
	if reused { // the batch has passed the limit on its size already
		room := workspaces.Get().(*workspace)
		defer workspaces.Put(room)
		decompressor = room
	}
	data, err := decompressor.Decompress(b.Records, codec)
	if err != nil {
		return err
	}
	if b.consumed >= len(data) {
		return errMalformed
	}
	b.inHand = data[b.consumed:]
	if c.modest = !reused && len(data) <= max(partBytes, 2*b.size); c.modest {
		return nil
	}
	if f.spare.Add(-int64(len(data))) >= 0 {
		c.borrowed += int64(len(data))
		if reused {
			b.inHand = slices.Clone(b.inHand)
		}
		return nil
	}
	f.spare.Add(int64(len(data)))
	c.passOver()
	// Records of the part before may still be in use, so the two share partBytes.
	end := 0
	for end < len(b.inHand) && end <= partBytes/2 {
		_, end = field(b.inHand, end)
	}
	b.inHand = slices.Clone(b.inHand[:min(end, len(b.inHand))])
	return nil
}

// passOver drops the records in hand that lie below the position, so that a seek
// into a swollen batch does not decompress it once for each part on the way.
func (c *Cursor) passOver() {
	for b := &c.open; b.left > 0; b.left-- {
		in, size := field(b.inHand, 0)
		_, i := varint(in, 1)
		delta, i := varint(in, i)
		if i > len(in) || b.FirstOffset+delta >= c.position {
			return
		}
		b.inHand, b.consumed = b.inHand[size:], b.consumed+size
	}
}

// takeRecords adds records in hand to a run, until either is at its end.
func (c *Cursor) takeRecords(run *core.Run) error {
	b := &c.open
	data, at := b.inHand, 0
	for limit := min(len(data), runBytes-run.Bytes); b.left > 0 && at < limit && len(c.records) < runRecords; b.left-- {
		var in, key, value []byte
		var offset, count int64
		in, at = field(data, at)
		timestamp, i := varint(in, 1) // after the attributes, which are unused
		offset, i = varint(in, i)
		key, i = field(in, i)
		value, i = field(in, i)
		count, i = varint(in, i)
		var headers []retrytopics.Header
		if offset += b.FirstOffset; count > int64(len(in)) {
			return errMalformed
		} else if count > 0 && offset >= c.position {
			headers, i = c.takeHeaders(in, i, int(count))
		}
		if i > len(in) || offset >= b.next {
			return errMalformed
		}
		if offset < c.position {
			continue
		}
		if timestamp += b.FirstTimestamp; b.Attributes&logAppendTime != 0 {
			timestamp = b.MaxTimestamp
		}
		c.records = append(c.records, core.Record{Offset: offset, Timestamp: timestamp, Key: key, Value: value, Headers: headers})
		c.position = offset + 1
	}
	b.inHand, b.consumed, run.Bytes = data[at:], b.consumed+at, run.Bytes+at
	return nil
}

// varint reads the number at an index and returns the index after it. Here and
// in field, an index past the end stands for an error, and is passed on.
func varint(data []byte, at int) (n int64, next int) {
	if at+1 < len(data) {
		u, next := int64(data[at]), at+1
		if u >= 0x80 {
			u, next = u&0x7f|int64(data[next])<<7, next+1
		}
		if u < 1<<14 {
			return u>>1 ^ -(u & 1), next
		}
	}
	if n, size := binary.Varint(data[min(at, len(data)):]); size > 0 {
		return n, at + size
	}
	return 0, len(data) + 1
}

// field reads bytes that follow their length, which is negative for null.
func field(data []byte, at int) (bytes []byte, next int) {
	size, at := varint(data, at)
	switch {
	case size < 0:
		return nil, at
	case size > int64(len(data)-at):
		return nil, len(data) + 1
	}
	next = at + int(size)
	return data[at:next:next], next
}

func (c *Cursor) takeHeaders(in []byte, at, n int) ([]retrytopics.Header, int) {
	// A header array keeps alive the buffers of all the records that share it.
	const shared, sharedNames, longestName = 128, 32, 128
	if len(c.headers) < n {
		c.headers = make([]retrytopics.Header, max(n, min(n*int(c.open.left), shared)))
	}
	headers := c.headers[:n:n]
	c.headers = c.headers[n:]
	for i := range headers {
		var name []byte
		h := &headers[i]
		name, at = field(in, at)
		h.Value, at = field(in, at)
		if i < len(c.names) && c.names[i] == string(name) {
			h.Key = c.names[i]
			continue
		}
		if h.Key = string(name); i < sharedNames && len(name) <= longestName {
			if c.names == nil {
				c.names = make([]string, sharedNames)
			}
			c.names[i] = h.Key
		}
	}
	return headers, at
}
