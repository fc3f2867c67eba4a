package aggregate

import (
	"encoding/binary"

	"github.com/RoaringBitmap/roaring/v2"

	"livecube/rollup/column"
	"livecube/rollup/pages"
)

// A Roaring bitmap of sparse ids spends much on each container, so sets up to this size are stored as lists.
const maxListedIDs = 1024

// appendSet writes ascending ids: a varint of twice the count and then the gaps between
// them, or one of twice the length plus one and then a portable Roaring bitmap.
func appendSet(dst []byte, ids []uint32) ([]byte, error) {
	if len(ids) > maxListedIDs {
		bitmap := roaring.BitmapOf(ids...)
		bitmap.RunOptimize()
		data, err := bitmap.ToBytes()
		return append(binary.AppendUvarint(dst, uint64(len(data))<<1|1), data...), err
	}
	dst = binary.AppendUvarint(dst, uint64(len(ids))<<1)
	var previous uint32
	for _, id := range ids {
		dst, previous = binary.AppendUvarint(dst, uint64(id-previous)), id
	}
	return dst, nil
}

// readSet reads the cell of a distinct count that data starts with. It appends
// a small set to ids, and returns a large one as a bitmap over data.
func readSet(data []byte, ids []uint32) ([]uint32, *roaring.Bitmap, error) {
	head, at := binary.Uvarint(data)
	if head&1 == 1 {
		bitmap := roaring.New()
		if _, err := bitmap.FromBuffer(data[at : at+int(head>>1)]); err != nil {
			return ids, nil, pages.Damaged("a set of ids: %v", err)
		}
		return ids, bitmap, nil
	}
	var id uint32
	for range head >> 1 {
		gap, size := binary.Uvarint(data[at:])
		id, at = id+uint32(gap), at+size
		ids = append(ids, id)
	}
	return ids, nil, nil
}

// Members lists the ids in the cells of a distinct count, with repeats.
func Members(cells *column.Vector) ([]int64, error) {
	var members []int64
	for _, offset := range cells.Values {
		ids, bitmap, err := readSet(cells.Bytes[offset:], nil)
		if err != nil {
			return nil, err
		}
		if bitmap != nil {
			ids = bitmap.ToArray()
		}
		for _, id := range ids {
			members = append(members, int64(id))
		}
	}
	return members, nil
}
