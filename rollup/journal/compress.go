package journal

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/zstd"

	"livecube/rollup/pages"
)

// The first byte of a compressed part names its method. Ids and times seldom
// repeat within a page, and for those Huffman coding alone is as small as
// Zstandard and several times as fast.
const (
	zstdMethod = iota
	huffmanMethod
)

const (
	// huffmanBytes is how much shares one code.
	huffmanBytes = 128 << 10
	// One page in trialEvery is compressed both ways, and the next ones follow it.
	trialEvery = 16
	// Huffman coding is chosen unless it is larger by this fraction.
	huffmanExcess = 8
)

// Neither constructor can fail without options that are out of range.
var (
	zstdWriter, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(true), zstd.WithWindowSize(1<<17))
	zstdReader, _ = zstd.NewReader(nil)
)

// choice is how one part of a stream's pages is being compressed. It is safe for concurrent use.
type choice struct {
	pages   atomic.Uint32
	huffman atomic.Bool
}

// compressor keeps its memory between parts.
type compressor struct {
	coder         huff0.Scratch
	coded, zipped []byte
}

// compress returns bytes that are valid until its next call.
func (c *compressor) compress(part []byte, how *choice) []byte {
	trial, huffman := how.pages.Add(1)%trialEvery == 1, how.huffman.Load()
	if trial || huffman {
		c.code(part)
	}
	if trial || !huffman {
		c.zipped = zstdWriter.EncodeAll(part, append(c.zipped[:0], zstdMethod))
	}
	if trial {
		huffman = len(c.coded) <= len(c.zipped)+len(c.zipped)/huffmanExcess
		how.huffman.Store(huffman)
	}
	if huffman {
		return c.coded
	}
	return c.zipped
}

// code writes each stretch of a part after its size and its coded size. They are equal if it is left as it is.
func (c *compressor) code(part []byte) {
	c.coded, c.coder.Reuse = append(c.coded[:0], huffmanMethod), huff0.ReusePolicyNone
	for stretch := range slices.Chunk(part, huffmanBytes) {
		coded, _, err := huff0.Compress4X(stretch, &c.coder)
		if err != nil || len(coded) >= len(stretch) { // too short, too even, or one byte repeated
			coded = stretch
		}
		c.coded = binary.AppendUvarint(binary.AppendUvarint(c.coded, uint64(len(stretch))), uint64(len(coded)))
		c.coded = append(c.coded, coded...)
	}
}

// decompress appends what a part holds to dst.
func decompress(dst, part []byte) (_ []byte, err error) {
	switch part[0] {
	case zstdMethod:
		dst, err = zstdReader.DecodeAll(part[1:], dst)
	case huffmanMethod:
		dst, err = uncode(dst, part[1:])
	default:
		err = errors.New("its compression is unknown")
	}
	if err != nil {
		return nil, pages.Damaged("a journal page: %v", err)
	}
	return dst, nil
}

func uncode(dst, part []byte) ([]byte, error) {
	var table *huff0.Scratch
	for len(part) > 0 {
		size, at := binary.Uvarint(part)
		stretch, rest := cutPart(part[at:])
		if part = rest; len(stretch) < int(size) {
			var err error
			if table, stretch, err = huff0.ReadTable(stretch, table); err != nil {
				return nil, err
			}
			dst = slices.Grow(dst, int(size))
			if stretch, err = table.Decoder().Decompress4X(dst[len(dst):len(dst):len(dst)+int(size)], stretch); err != nil {
				return nil, err
			}
		}
		dst = append(dst, stretch...)
	}
	return dst, nil
}

// cutPart takes bytes that come after their length.
func cutPart(data []byte) (part, rest []byte) {
	size, at := binary.Uvarint(data)
	return data[at : at+int(size)], data[at+int(size):]
}
