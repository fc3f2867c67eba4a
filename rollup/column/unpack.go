package column

// Block is packed columns of equal length.
type Block []byte

// Rows is the length of the columns.
func (b Block) Rows() int { return int(le.Uint32(b)) }

// Columns counts the columns.
func (b Block) Columns() int { return int(le.Uint32(b[4:])) }

// Rows selects rows of a block: those in Only, or if that is nil all of [From, To).
type Rows struct {
	From, To int
	Only     []int32
}

// Len counts the selected rows.
func (r Rows) Len() int {
	if r.Only != nil {
		return len(r.Only)
	}
	return r.To - r.From
}

// At is the i-th selected row.
func (r Rows) At(i int) int {
	if r.Only != nil {
		return int(r.Only[i])
	}
	return r.From + i
}

// Packed is the Values of one column. The zero Packed is all zeros.
type Packed struct {
	data       []byte
	base, step int64
	width      uint
}

func parsePacked(data []byte) Packed {
	return Packed{
		data: data[headerBytes:], width: uint(data[1]),
		step: int64(le.Uint32(data[2:])), base: int64(le.Uint64(data[6:])),
	}
}

func (b Block) start(column int) []byte { return b[le.Uint32(b[8+4*column:]):] }

// Column gives access to single values.
func (b Block) Column(column int) Packed { return parsePacked(b.start(column)) }

// At returns one value.
func (p *Packed) At(row int) int64 {
	if p.width == 0 {
		return p.base
	}
	bit := uint(row) * p.width
	return p.base + p.step*int64(le.Uint64(p.data[bit>>3:])>>(bit&7)&(1<<p.width-1))
}

func (p *Packed) unpack(dst []int64, rows Rows) []int64 {
	dst = Sized(dst, rows.Len())
	data, base, step, width, mask := p.data, p.base, p.step, p.width, uint64(1)<<p.width-1
	switch {
	case width == 0:
		for i := range dst {
			dst[i] = base
		}
	case rows.Only != nil:
		for i, row := range rows.Only {
			bit := uint(row) * width
			dst[i] = base + step*int64(le.Uint64(data[bit>>3:bit>>3+8])>>(bit&7)&mask)
		}
	default:
		bit := uint(rows.From) * width
		for i := range dst {
			dst[i] = base + step*int64(le.Uint64(data[bit>>3:bit>>3+8])>>(bit&7)&mask)
			bit += width
		}
	}
	return dst
}

// Read sets v to the selected rows of a column. v.Bytes points into the block.
func (b Block) Read(column int, rows Rows, v *Vector) {
	data := b.start(column)
	flags, values := data[0], parsePacked(data)
	v.Reset()
	v.Values = values.unpack(v.Values, rows)

	rest := values.data[packedBytes(b.Rows(), values.width):]
	if flags&hasNulls != 0 {
		v.Nulls = Sized(v.Nulls, rows.Len())
		for i := range v.Nulls {
			row := rows.At(i)
			v.Nulls[i] = rest[row/8]>>(row%8)&1 != 0
		}
		rest = rest[(b.Rows()+7)/8:]
	}
	if flags&hasExcess != 0 {
		excess := parsePacked(rest)
		v.Excess = excess.unpack(v.Excess, rows)
		rest = excess.data[packedBytes(b.Rows(), excess.width):]
	}
	if flags&hasBytes != 0 {
		v.Bytes = rest
	}
}
