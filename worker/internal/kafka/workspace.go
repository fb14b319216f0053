package kafka

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A workspace decompresses each batch over the one before. A swollen batch is
// decompressed once for each part, and fresh memory for each time would outrun
// the garbage collector.
type workspace struct {
	codecs kgo.Decompressor
	buf    []byte
}

var workspaces = sync.Pool{New: func() any {
	w := new(workspace)
	w.codecs = kgo.DefaultDecompressor(w)
	return w
}}

// Decompress returns bytes that are valid until its next call.
func (w *workspace) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	data, err := w.codecs.Decompress(src, codec)
	if cap(data) > cap(w.buf) {
		w.buf = data
	}
	return data, err
}

func (w *workspace) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte { return w.buf[:0] }
func (*workspace) PutDecompressBytes([]byte)                                    {}
