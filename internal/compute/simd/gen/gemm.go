package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

func init() {
	file("gemm",
		kernel{"panel", panel},
		kernel{"strip", strip},
	)
}

// These agree with gemm.go in package simd.
const (
	tileRows   = 6
	rowVectors = 8   // the width of a panel of one row
	maxDepth   = 256 // of a packed panel
)

// tileVectors is the width of a tile whose sums fill three quarters of the registers.
func (m *machine) tileVectors() int { return m.bytes() / 16 }

// A product holds the state of a panel kernel. Strides are in bytes.
type product struct {
	*machine
	a, down, across integer
	b, ldb          integer
	c, ldc          integer
	rows            integer
	edge            mask // the lanes in use of a row's last vector
}

// panel multiplies A by a strip of B that is at most one tile wide, going down C a tile at a time.
// The packed copy of the strip lies in the frame, where it costs neither allocation nor clearing.
func panel(m *machine) {
	m.Attributes(0)
	p := &product{machine: m, b: m.integer("b"), ldb: m.stride("ldb")}
	m.when("pack", p.pack)
	p.a, p.down, p.across = m.integer("a"), m.stride("down"), m.stride("across")
	p.c, p.ldc, p.rows = m.integer("c"), m.stride("ldc"), m.integer("rows")

	done, cols := m.label("done"), m.integer("cols")
	m.CMPQ(cols, imm(rowVectors*m.lanes()))
	m.unless(m.JNE, func() {
		p.tile(1, rowVectors, false)
		m.JMP(done)
	})
	p.edge = p.lastLanes(cols)
	for vectors := m.tileVectors(); vectors > 0; vectors-- {
		m.CMPQ(cols, imm(vectors*m.lanes()))
		m.unless(m.JNE, func() { p.column(vectors, false, done) })
		m.CMPQ(cols, imm((vectors-1)*m.lanes()))
		m.unless(m.JLE, func() { p.column(vectors, true, done) })
	}
	m.mark(done)
}

// stride loads a count of elements as one of bytes.
func (m *machine) stride(name string) integer {
	r := m.integer(name)
	m.SHLQ(pick[operand.U8](m, 2, 3), r)
	return r
}

// lastLanes selects the lanes that n elements use in their last vector.
func (m *machine) lastLanes(n integer) mask {
	rest := m.locate(at(n, -1))
	m.ANDQ(imm(m.lanes()-1), rest)
	m.INCQ(rest)
	return m.firstLanes(rest)
}

// column covers all rows with tiles of one width, then jumps to done.
func (p *product) column(vectors int, ragged bool, done operand.LabelRef) {
	next := p.here("next")
	heights := []int{tileRows, 5, 4, 3, 2, 1}
	if vectors == 1 { // eight sums keep both multipliers busy
		heights = append([]int{8}, heights...)
	}
	for _, height := range heights {
		p.CMPQ(p.rows, imm(height))
		p.unless(p.JLT, func() {
			// Low tiles wait on their own sums, so 7 or 8 rows start with 4.
			lower := p.label("lower")
			if 4 < height && height <= tileRows {
				p.CMPQ(p.locate(at(p.rows, -7)), imm(2))
				p.JCS(lower)
			}
			p.tile(height, vectors, ragged)
			p.SUBQ(imm(height), p.rows)
			p.JNE(next)
			p.JMP(done)
			p.mark(lower)
		})
	}
}

// tile computes height × vectors of C in registers, and moves a and c below it.
func (p *product) tile(height, vectors int, ragged bool) {
	p.Commentf("%d × %d", height, vectors*p.lanes())
	load := func(row integer, j int) vector {
		if ragged && j == vectors-1 {
			return p.loadMasked(at(row, j*p.bytes()), p.edge)
		}
		return p.load(at(row, j*p.bytes()))
	}
	sums := make([][]vector, height)
	for i := range sums {
		for range vectors {
			sums[i] = append(sums[i], p.zero())
		}
	}
	p.when("add", func() {
		c := p.copy(p.c)
		for _, row := range sums {
			for j, sum := range row {
				p.VMOVAPS(load(c, j), sum)
			}
			p.ADDQ(p.ldc, c)
		}
	})

	a, b := p.walk(p.a, p.down, height), p.copy(p.b)
	p.repeat(p.integer("depth"), func() {
		factors := make([]vector, vectors)
		for i, row := range sums {
			x := p.broadcast(a.row(i))
			for j, sum := range row {
				if i == 0 {
					factors[j] = load(b, j)
				}
				p.addProduct(sum, x, factors[j])
			}
		}
		a.advance(p.across)
		p.ADDQ(p.ldb, b)
	})

	if ragged {
		p.storeEdge(sums)
		vectors--
	}
	for _, row := range sums {
		for j, sum := range row[:vectors] {
			p.store(at(p.c, j*p.bytes()), sum)
		}
		p.ADDQ(p.ldc, p.c)
		p.ADDQ(p.down, p.a)
	}
}

// storeEdge writes the last vector of each row of a ragged tile.
func (p *product) storeEdge(sums [][]vector) {
	last, c := len(sums[0])-1, p.walk(p.c, p.ldc, len(sums))
	if p.avx512 {
		for i, row := range sums {
			p.storeMasked(c.row(i).Offset(last*p.bytes()), row[last], p.edge)
		}
		return
	}
	for bytes := 16; bytes >= p.size; bytes /= 2 { // as in each, halves beat a mask
		p.TESTQ(imm(bytes/p.size), p.address("cols"))
		p.unless(p.JEQ, func() {
			for i, row := range sums {
				name, part := move(row[last], bytes)
				p.op(name, part, c.row(i).Offset(last*p.bytes()))
				if bytes == 16 {
					p.VEXTRACTF128(operand.U8(1), row[last], part)
				} else if bytes > p.size {
					p.VUNPCKHPD(part, part, part)
				}
			}
			c.advance(imm(bytes))
		})
	}
}

// A walk moves along several rows of a matrix at once, with one pointer for every three.
type walk struct {
	m        *machine
	pointers []integer
	stride   integer
}

func (m *machine) walk(first, stride integer, rows int) walk {
	w := walk{m, []integer{m.copy(first)}, stride}
	for i := 3; i < rows; i += 3 {
		next := m.locate(w.row(i - 1))
		m.ADDQ(stride, next)
		w.pointers = append(w.pointers, next)
	}
	return w
}

func (w walk) row(i int) operand.Mem {
	if i%3 == 0 {
		return at(w.pointers[i/3], 0)
	}
	return operand.Mem{Base: w.pointers[i/3], Index: w.stride, Scale: uint8(i % 3)}
}

func (w walk) advance(bytes operand.Op) { w.m.advance(bytes, w.pointers...) }

// pack copies the strip of B to aligned, adjacent rows, and points b at them.
func (p *product) pack() {
	pitch := p.tileVectors() * p.bytes()
	packed := p.locate(p.AllocLocal(maxDepth*pitch + 64).Offset(63))
	p.ANDQ(imm(-64), packed)
	sign := p.zero()
	p.when("negate", func() { p.VMOVAPS(p.constant(math.Copysign(0, -1)), sign) })
	p.either("transpose",
		func() { p.packColumns(p.copy(packed), pitch, sign) },
		func() { p.packRows(p.copy(packed), pitch, sign) })
	p.MOVQ(packed, p.b)
	p.MOVQ(imm(pitch), p.ldb)
}

func (p *product) packRows(to integer, pitch int, sign vector) {
	depth, cols, done := p.integer("depth"), p.integer("cols"), p.label("packed")
	edge := p.lastLanes(cols)
	for vectors := p.tileVectors(); vectors > 0; vectors-- {
		p.CMPQ(cols, imm((vectors-1)*p.lanes()))
		p.unless(p.JLE, func() {
			p.countDown(depth, 1, func() {
				for j := range vectors - 1 {
					p.store(at(to, j*p.bytes()), p.value("VXORPS", at(p.b, j*p.bytes()), sign))
				}
				last := (vectors - 1) * p.bytes()
				p.store(at(to, last), p.value("VXORPS", p.loadMasked(at(p.b, last), edge), sign))
				p.ADDQ(p.ldb, p.b)
				p.ADDQ(imm(pitch), to)
			})
			p.JMP(done)
		})
	}
	p.mark(done)
}

// packColumns transposes, in squares whose side is 16 bytes: two at once, then one, then by elements.
func (p *product) packColumns(to integer, pitch int, sign vector) {
	side, cols := 16/p.size, p.integer("cols")
	for _, height := range []int{2 * side, side, 1} {
		p.countDown(cols, height, func() {
			from, out, depth := p.walk(p.b, p.ldb, height), p.copy(to), p.integer("depth")
			if height > 1 {
				p.countDown(depth, side, func() {
					for i, v := range p.transposeSquares(from, height/side) {
						p.VXORPS(sign.AsY(), v, v)
						name, part := move(v, height*p.size)
						p.op(name, part, at(out, i*pitch))
					}
					from.advance(imm(16))
					p.ADDQ(imm(side*pitch), out)
				})
			}
			p.countDown(depth, 1, func() {
				for i := range height {
					x := p.XMM()
					p.op("VMOVS?", from.row(i), x)
					p.VXORPS(sign.AsX(), x, x)
					p.op("VMOVS?", x, at(out, i*p.size))
				}
				from.advance(imm(p.size))
				p.ADDQ(imm(pitch), out)
			})
			for range height {
				p.ADDQ(p.ldb, p.b)
			}
			p.ADDQ(imm(height*p.size), to)
		})
	}
}

// transposeSquares reads 16 bytes from each row of one or two stacked squares, and returns the columns.
func (m *machine) transposeSquares(from walk, squares int) []vector {
	side := 16 / m.size
	var rows []vector
	for i := range side {
		v := m.YMM()
		m.VMOVUPS(from.row(i), v.AsX())
		m.defines(v)
		if squares == 2 {
			m.VINSERTF128(operand.U8(1), from.row(side+i), v, v)
		}
		rows = append(rows, v)
	}
	// Each round of interleaving moves one bit of the row number to the column number.
	for round := 1; round < side; round *= 2 {
		var next []vector
		for i := range side / 2 {
			low, high := m.YMM(), m.YMM()
			m.op("VUNPCKLP?", rows[i+side/2], rows[i], low)
			m.op("VUNPCKHP?", rows[i+side/2], rows[i], high)
			next = append(next, low, high)
		}
		rows = next
	}
	return rows
}

// strip multiplies A by a B that is at most rowVectors wide, a row at a time. It reads
// more than panel does, but has nothing to set up. Under AVX2 its width is whole vectors.
func strip(m *machine) {
	a, down, across := m.integer("a"), m.stride("down"), m.stride("across")
	ldb, c, ldc := m.stride("ldb"), m.integer("c"), m.stride("ldc")
	rows, cols, done := m.integer("rows"), m.integer("cols"), m.label("done")
	var edge mask
	if m.avx512 {
		edge = m.lastLanes(cols)
	}
	for vectors := 1; vectors <= rowVectors; vectors++ {
		masked := func(j int) bool { return m.avx512 && j == vectors-1 }
		m.CMPQ(cols, imm(vectors*m.lanes()))
		m.unless(m.JGT, func() {
			m.repeat(rows, func() {
				sums, x, b := make([]vector, vectors), m.copy(a), m.integer("b")
				for j := range sums {
					sums[j] = m.zero()
				}
				m.repeat(m.integer("depth"), func() {
					factor := m.broadcast(at(x, 0))
					for j, sum := range sums {
						if masked(j) {
							m.addProduct(sum, factor, m.loadMasked(at(b, j*m.bytes()), edge))
						} else {
							m.addProduct(sum, factor, at(b, j*m.bytes()))
						}
					}
					m.ADDQ(across, x)
					m.ADDQ(ldb, b)
				})
				for j, sum := range sums {
					if masked(j) {
						m.storeMasked(at(c, j*m.bytes()), sum, edge)
					} else {
						m.store(at(c, j*m.bytes()), sum)
					}
				}
				m.ADDQ(down, a)
				m.ADDQ(ldc, c)
			})
			m.JMP(done)
		})
	}
	m.mark(done)
}
