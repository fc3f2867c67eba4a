package journal

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
)

func sampleParts() map[string][]byte {
	random := rand.New(rand.NewPCG(1, 2))
	parts := map[string][]byte{"empty": nil, "short": []byte("abc"), "one byte": bytes.Repeat([]byte{7}, 300_000), "noise": make([]byte, 200_000)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(parts["noise"])
	for range 20_000 {
		parts["ids"] = fmt.Appendf(parts["ids"], "%016x", random.Uint64())
		parts["addresses"] = fmt.Appendf(parts["addresses"], "https://shop.example/goods/%d?from=search", random.IntN(100))
	}
	return parts
}

func TestPartsComeBackUnderEitherMethod(t *testing.T) {
	var c compressor
	for name, part := range sampleParts() {
		for _, huffman := range []bool{false, true} {
			var how choice
			how.pages.Store(1) // past its trial
			how.huffman.Store(huffman)
			got, err := decompress([]byte("before"), c.compress(part, &how))
			if err != nil || !bytes.Equal(got, append([]byte("before"), part...)) {
				t.Errorf("%s, with Huffman %t: %d bytes for %d, %v", name, huffman, len(got), len(part), err)
			}
		}
	}
}

func TestTheMethodFollowsTheData(t *testing.T) {
	var c compressor
	var how choice
	parts := sampleParts()
	for _, next := range []struct {
		part   string
		method byte
	}{{"ids", huffmanMethod}, {"addresses", zstdMethod}, {"ids", huffmanMethod}} {
		for page := range trialEvery {
			if method := c.compress(parts[next.part], &how)[0]; method != next.method {
				t.Fatalf("page %d of %s has method %d", page, next.part, method)
			}
		}
	}
}

func BenchmarkCompress(b *testing.B) {
	for _, name := range []string{"ids", "addresses"} {
		b.Run(name, func(b *testing.B) {
			var c compressor
			var how choice
			part := sampleParts()[name]
			b.SetBytes(int64(len(part)))
			for b.Loop() {
				c.compress(part, &how)
			}
		})
	}
}

// The coder has edges at small sizes and few symbols, and keeps its memory from one part to the next.
func TestPartsOfAnySizeAndSkewComeBack(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var c compressor
	for i := range 3000 {
		part, symbols := make([]byte, i), 1+random.IntN(1<<random.IntN(9))
		if i%500 == 499 {
			part = make([]byte, huffmanBytes+random.IntN(40))
		}
		for at := range part {
			part[at] = byte(random.IntN(1 + random.IntN(symbols)))
		}
		c.code(part)
		if got, err := decompress(nil, c.coded); err != nil || !bytes.Equal(got, part) {
			t.Fatalf("%d bytes of %d symbols came back as %d, %v", len(part), symbols, len(got), err)
		}
	}
}
