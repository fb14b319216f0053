package kafka

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestRecordsAliasTheFetchBuffer(t *testing.T) {
	record := kmsg.Record{Key: []byte("key"), Value: []byte("value"), Headers: []kmsg.Header{{Key: "h", Value: []byte("header")}}}
	data := seal(kmsg.RecordBatch{ProducerID: -1, NumRecords: 1, Records: kbin.AppendVarintBytes(nil, record.AppendTo(nil)[1:])})
	c := &Cursor{fetcher: &fetcher{decompressor: kgo.DefaultDecompressor()}, topic: "orders", decoder: decoder{current: chunk{data: data}}}
	if _, err := c.decode(len(data)); err != nil || len(c.records) != 1 {
		t.Fatalf("decoded %d records: %v", len(c.records), err)
	}
	r := c.records[0]
	for want, got := range map[string][]byte{"key": r.Key, "value": r.Value, "header": r.Headers[0].Value} {
		if string(got) != want || &got[0] != &data[bytes.Index(data, got)] {
			t.Errorf("the %s reads %q, or is a copy", want, got)
		}
	}
}
