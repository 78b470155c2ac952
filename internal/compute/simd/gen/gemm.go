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
	m.code.Attributes(0) // the frame is large
	p := &product{machine: m, b: m.integer("b"), ldb: m.stride("ldb")}
	m.when(m.flag("pack"), p.pack)
	p.a, p.down, p.across = m.integer("a"), m.stride("down"), m.stride("across")
	p.c, p.ldc, p.rows = m.integer("c"), m.stride("ldc"), m.integer("rows")

	done, cols := m.label("done"), m.integer("cols")
	m.when(m.is(cols, eq, imm(rowVectors*m.lanes())), func() {
		p.tile(1, rowVectors, false)
		m.jump(done)
	})
	p.edge = p.lastLanes(cols)
	for vectors := m.tileVectors(); vectors > 0; vectors-- {
		m.when(m.is(cols, eq, imm(vectors*m.lanes())), func() { p.column(vectors, false, done) })
		m.when(m.is(cols, gt, imm((vectors-1)*m.lanes())), func() { p.column(vectors, true, done) })
	}
	m.mark(done)
}

// lastLanes selects the lanes that n elements use in their last vector.
func (m *machine) lastLanes(n integer) mask {
	rest := m.locate(at(n, -1))
	m.keepBits(rest, m.lanes()-1)
	m.increment(rest)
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
		p.when(p.is(p.rows, ge, imm(height)), func() {
			// Low tiles wait on their own sums, so 7 or 8 rows start with 4.
			lower := p.label("lower")
			if 4 < height && height <= tileRows {
				p.jumpIf(p.is(p.locate(at(p.rows, -7)), below, imm(2)), lower)
			}
			p.tile(height, vectors, ragged)
			p.decrease(p.rows, imm(height))
			p.jumpIf(ne, next)
			p.jump(done)
			p.mark(lower)
		})
	}
}

// tile computes height × vectors of C in registers, and moves a and c below it.
func (p *product) tile(height, vectors int, ragged bool) {
	p.code.Commentf("%d × %d", height, vectors*p.lanes())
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
	p.when(p.flag("add"), func() {
		c := p.copy(p.c)
		for _, row := range sums {
			for j, sum := range row {
				p.move(sum, load(c, j))
			}
			p.increase(c, p.ldc)
		}
	})

	a, b := p.walk(p.a, p.down, height), p.copy(p.b)
	p.repeat(p.integer("depth"), func() {
		terms := make([]vector, vectors)
		for i, row := range sums {
			x := p.factor(a.row(i))
			for j, sum := range row {
				if i == 0 {
					terms[j] = load(b, j)
				}
				p.addProduct(sum, x, terms[j])
			}
		}
		a.advance(p.across)
		p.increase(b, p.ldb)
	})

	if ragged {
		p.storeEdge(sums)
		vectors--
	}
	for _, row := range sums {
		for j, sum := range row[:vectors] {
			p.store(at(p.c, j*p.bytes()), sum)
		}
		p.increase(p.c, p.ldc)
		p.increase(p.a, p.down)
	}
}

// storeEdge writes the last vector of each row of a ragged tile.
func (p *product) storeEdge(sums [][]vector) {
	last, c := len(sums[0])-1, p.walk(p.c, p.ldc, len(sums))
	if masker := p.masker(); masker != nil {
		for i, row := range sums {
			masker.storeLanes(c.row(i).Offset(last*p.bytes()), row[last], p.size, p.edge)
		}
		return
	}
	for bytes := 16; bytes >= p.size; bytes /= 2 { // by halves, as in each
		p.when(p.has(p.address("cols"), bytes/p.size), func() {
			for i, row := range sums {
				p.storePart(c.row(i).Offset(last*p.bytes()), row[last], bytes)
				if bytes > p.size {
					p.dropPart(row[last], bytes)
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
		m.increase(next, stride)
		w.pointers = append(w.pointers, next)
	}
	return w
}

func (w walk) row(i int) operand.Mem {
	if i%3 == 0 {
		return at(w.pointers[i/3], 0)
	}
	return indexed(w.pointers[i/3], w.stride, i%3)
}

func (w walk) advance(bytes operand.Op) { w.m.advance(bytes, w.pointers...) }

// pack copies the strip of B to aligned, adjacent rows, and points b at them.
func (p *product) pack() {
	pitch := p.tileVectors() * p.bytes()
	packed := p.locate(p.code.AllocLocal(maxDepth*pitch + 64).Offset(63))
	p.keepBits(packed, -64)
	sign := p.zero()
	p.when(p.flag("negate"), func() { p.move(sign, p.constant(math.Copysign(0, -1))) })
	p.either(p.flag("transpose"),
		func() { p.packColumns(p.copy(packed), pitch, sign) },
		func() { p.packRows(p.copy(packed), pitch, sign) })
	p.assign(p.b, packed)
	p.assign(p.ldb, imm(pitch))
}

func (p *product) packRows(to integer, pitch int, sign vector) {
	depth, cols, done := p.integer("depth"), p.integer("cols"), p.label("packed")
	edge := p.lastLanes(cols)
	for vectors := p.tileVectors(); vectors > 0; vectors-- {
		p.when(p.is(cols, gt, imm((vectors-1)*p.lanes())), func() {
			p.countDown(depth, 1, func() {
				for j := range vectors - 1 {
					p.store(at(to, j*p.bytes()), p.value(opXor, sign, at(p.b, j*p.bytes())))
				}
				last := (vectors - 1) * p.bytes()
				p.store(at(to, last), p.value(opXor, sign, p.loadMasked(at(p.b, last), edge)))
				p.increase(p.b, p.ldb)
				p.increase(to, imm(pitch))
			})
			p.jump(done)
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
						p.update(opXor, v, sign)
						p.storePart(at(out, i*pitch), v, height*p.size)
					}
					from.advance(imm(16))
					p.increase(out, imm(side*pitch))
				})
			}
			p.countDown(depth, 1, func() {
				for i := range height {
					x := p.loadScalar(from.row(i))
					p.update(opXor, x, sign)
					p.store(at(out, i*p.size), x)
				}
				from.advance(imm(p.size))
				p.increase(out, imm(pitch))
			})
			for range height {
				p.increase(p.b, p.ldb)
			}
			p.increase(to, imm(height*p.size))
		})
	}
}

// transposeSquares reads 16 bytes from each row of one or two stacked squares, and returns the columns.
func (m *machine) transposeSquares(from walk, squares int) []vector {
	side := 16 / m.size
	var rows []vector
	for i := range side {
		v := m.newSized(32)
		m.loadPart(v, from.row(i), 16)
		if squares == 2 {
			m.update(opLowerHalves, v, from.row(side+i))
		}
		rows = append(rows, v)
	}
	// Each round of interleaving moves one bit of the row number to the column number.
	for round := 1; round < side; round *= 2 {
		var next []vector
		for i := range side / 2 {
			a, b := rows[i], rows[i+side/2]
			next = append(next, m.value(opZipLower, a, b), m.value(opZipUpper, a, b))
		}
		rows = next
	}
	return rows
}

// strip multiplies A by a B that is at most rowVectors wide, a row at a time. It reads
// more than panel does, but has nothing to set up. Without a masker its width is whole vectors.
func strip(m *machine) {
	a, down, across := m.integer("a"), m.stride("down"), m.stride("across")
	ldb, c, ldc := m.stride("ldb"), m.integer("c"), m.stride("ldc")
	rows, cols, done := m.integer("rows"), m.integer("cols"), m.label("done")
	masker := m.masker()
	var edge mask
	if masker != nil {
		edge = m.lastLanes(cols)
	}
	for vectors := 1; vectors <= rowVectors; vectors++ {
		masked := func(j int) bool { return masker != nil && j == vectors-1 }
		m.when(m.is(cols, le, imm(vectors*m.lanes())), func() {
			m.repeat(rows, func() {
				sums, x, b := make([]vector, vectors), m.copy(a), m.integer("b")
				for j := range sums {
					sums[j] = m.zero()
				}
				m.repeat(m.integer("depth"), func() {
					factor := m.factor(at(x, 0))
					for j, sum := range sums {
						if masked(j) {
							m.addProduct(sum, factor, m.loadMasked(at(b, j*m.bytes()), edge))
						} else {
							m.addProduct(sum, factor, at(b, j*m.bytes()))
						}
					}
					m.increase(x, across)
					m.increase(b, ldb)
				})
				for j, sum := range sums {
					if masked(j) {
						masker.storeLanes(at(c, j*m.bytes()), sum, m.size, edge)
					} else {
						m.store(at(c, j*m.bytes()), sum)
					}
				}
				m.increase(a, down)
				m.increase(c, ldc)
			})
			m.jump(done)
		})
	}
	m.mark(done)
}
