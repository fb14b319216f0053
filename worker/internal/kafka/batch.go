package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Where things stand in a batch, and the bits of its attributes.
const (
	lengthAt, magicAt, attributesAt, lastDeltaAt, headerSize = 8, 16, 21, 23, 61

	codecBits     = 0b111
	logAppendTime = 1 << 3
	transactional = 1 << 4
	control       = 1 << 5
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	errOldFormat = errors.New("it is in the format of Kafka before 0.11")
)

type abortedTxn = kmsg.FetchResponseTopicPartitionAbortedTransaction

// A chunk is the whole batches that one fetch returned for one partition.
type chunk struct {
	data    []byte
	aborted []abortedTxn // those whose marker is yet to come
}

func (ch chunk) memory() int { return len(ch.data) + 128 }

// A frame is where a batch ends, in its chunk and in its log.
type frame struct {
	size int
	next int64
}

// peek reads the frame of the first batch in data, if all of it is there.
func peek(data []byte) (f frame, ok bool) {
	if len(data) <= magicAt {
		return f, false
	}
	f = frame{size: lengthAt + 4 + int(binary.BigEndian.Uint32(data[lengthAt:])), next: int64(binary.BigEndian.Uint64(data)) + 1}
	if f.size > len(data) {
		return f, false
	}
	// The formats before 2 start with their last offset.
	if data[magicAt] >= 2 && f.size >= headerSize {
		f.next += int64(int32(binary.BigEndian.Uint32(data[lastDeltaAt:])))
	}
	return f, true
}

// wholeBatches cuts off the partial batch that may end a fetch, and returns
// the offset after the rest.
func wholeBatches(data []byte) (whole []byte, next int64) {
	size := 0
	for f, ok := peek(data); ok; f, ok = peek(data[size:]) {
		size, next = size+f.size, f.next
	}
	return data[:size], next
}

// readHeader checks one whole batch, and reads all but its records.
func readHeader(data []byte, into *kmsg.RecordBatch) error {
	if len(data) > magicAt && data[magicAt] < 2 {
		return errOldFormat
	}
	if err := into.ReadFrom(data); err != nil {
		return err
	}
	if into.Magic != 2 || uint32(into.CRC) != crc32.Checksum(data[attributesAt:], castagnoli) {
		return errors.New("its checksum is wrong")
	}
	return nil
}

// A BatchError says that a batch cannot be decoded. Reading it again will not
// help.
type BatchError struct {
	Topic        string
	Offset, Next int64
	Err          error
}

func (e *BatchError) Error() string {
	problem := fmt.Sprintf("is corrupt (%v); repair the broker's log", e.Err)
	switch {
	case errors.Is(e.Err, kgo.ErrMaxDecompress):
		problem = "decompresses to more than four times MaxRecordBytes (--max-record-bytes); raise that"
	case errors.Is(e.Err, errOldFormat):
		problem = "is in the format of Kafka before 0.11; have the producer write it again"
	}
	return fmt.Sprintf("the batch at offset %d of %s %s", e.Offset, e.Topic, problem)
}
