package kafka

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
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
	// Records of the part before may still be in use, so the two share partBytes.
	rest := kbin.Reader{Src: b.inHand}
	for len(rest.Src) > 0 && len(b.inHand)-len(rest.Src) <= partBytes/2 {
		rest.VarintBytes()
	}
	b.inHand = slices.Clone(b.inHand[:len(b.inHand)-len(rest.Src)])
	return nil
}

// takeRecords adds records in hand to a run, until either is at its end.
func (c *Cursor) takeRecords(run *core.Run) error {
	b := &c.open
	all := kbin.Reader{Src: b.inHand}
	limit := max(len(b.inHand)-(runBytes-run.Bytes), 0)
	for ; b.left > 0 && len(all.Src) > limit && len(c.records) < runRecords; b.left-- {
		in := kbin.Reader{Src: all.VarintBytes()}
		in.Int8() // attributes, which are unused
		timestamp := b.FirstTimestamp + in.Varlong()
		offset := b.FirstOffset + int64(in.Varint())
		key, value := in.VarintBytes(), in.VarintBytes()
		var headers []retrytopics.Header
		if n := int(in.Varint()); n > len(in.Src) {
			return errMalformed
		} else if n > 0 && offset >= c.position {
			headers = c.takeHeaders(&in, n)
		}
		if !in.Ok() || offset >= b.next {
			return errMalformed
		}
		if offset < c.position {
			continue
		}
		if b.Attributes&logAppendTime != 0 {
			timestamp = b.MaxTimestamp
		}
		c.records = append(c.records, core.Record{Offset: offset, Timestamp: timestamp, Key: key, Value: value, Headers: headers})
		c.position = offset + 1
	}
	taken := len(b.inHand) - len(all.Src)
	b.inHand, b.consumed, run.Bytes = all.Src, b.consumed+taken, run.Bytes+taken
	return nil
}

func (c *Cursor) takeHeaders(in *kbin.Reader, n int) []retrytopics.Header {
	// A header array keeps alive the buffers of all the records that share it.
	const shared, sharedNames, longestName = 128, 32, 128
	if len(c.headers) < n {
		c.headers = make([]retrytopics.Header, max(n, min(n*int(c.open.left), shared)))
	}
	headers := c.headers[:n:n]
	c.headers = c.headers[n:]
	for i := range headers {
		h, name := &headers[i], in.VarintBytes()
		h.Value = in.VarintBytes()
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
	return headers
}
