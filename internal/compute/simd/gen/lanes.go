package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

func init() {
	file("lanes",
		kernel{"panelDistances", onQuads(panelDistances)},
		kernel{"panelFactor", onQuads(panelFactor)},
		kernel{"panelSolve", onQuads(panelSolve)},
		kernel{"panelSolveTransposed", onQuads(panelSolveTransposed)},
		kernel{"panelMul", onQuads(panelMul)},
		kernel{"quadDot", onQuads(quadDot)},
		kernel{"evaluatePieces", onQuads(evaluatePieces)},
	)
}

// Bytes in a Quad, and in one column of a panel.
const quad, column = 32, 4 * 32

// onQuads gives a kernel vectors of four lanes on every CPU.
func onQuads(body func(m *machine)) func(m *machine) {
	return func(m *machine) {
		if m.set.narrow != nil {
			m.use(m.set.narrow)
		}
		body(m)
	}
}

// times runs body n times, and leaves n alone.
func (m *machine) times(n integer, body func()) { m.countDown(m.copy(n), 1, body) }

// fourOf returns f(0), …, f(3).
func fourOf[V any](f func(r int) V) [4]V { return [4]V{f(0), f(1), f(2), f(3)} }

func panelDistances(m *machine) {
	panel, x, stride := m.integer("panel"), m.integer("x"), m.scaled(m.integer("stride"), 5)
	n, dims := m.length("panel"), m.integer("dims")
	last := m.plus(x, m.scaled(n, 3)) // just after the four points of the rows
	least, minusOne := m.constant(math.Inf(1)), m.bits(math.MaxUint64)
	m.countDown(n, 4, func() {
		sums := fourOf(func(int) vector { return m.zero() })
		point, rows := m.copy(x), m.copy(last)
		m.times(dims, func() {
			v := m.load(at(point, 0))
			for r, sum := range sums {
				difference := m.sub(v, at(rows, (r-4)*quad))
				m.addProduct(sum, difference, difference)
			}
			m.advance(stride, point, rows)
		})
		// The number before 0 is a NaN, which loses every comparison.
		lowest := m.constant(math.Inf(1))
		for r, sum := range sums {
			m.store(at(panel, r*quad), sum)
			m.compute(opLesser, lowest, m.value(opAddBits, sum, minusOne), lowest)
		}
		m.compute(opMin, least, lowest, least)
		m.increase(panel, imm(column))
		m.increase(x, imm(quad))
	})
	m.result(m.least(least))
}

// An eliminator does forward substitution on four vectors, two elements at a time.
type eliminator struct {
	*machine
	first   integer                                  // the vectors' first elements
	step    int                                      // bytes between elements
	element func(base integer, r, k int) operand.Mem // element k of vector r, from base
	factor  integer                                  // the panel that holds the rows of these elements
	done    integer                                  // elements before this panel's
}

// pair solves for the elements that go with rows j and j+1 of the panel. If the vectors
// are the panel itself, it also takes their pivots.
func (e eliminator) pair(j int, pivots bool) {
	x, row := e.copy(e.first), e.copy(e.factor)
	sums := [2][4]vector{}
	for c := range sums {
		sums[c] = fourOf(func(int) vector { return e.zero() })
	}
	eliminate := func(k int) {
		l := [2]vector{e.load(at(row, k*column+j*quad)), e.load(at(row, k*column+(j+1)*quad))}
		for r := range 4 {
			v := e.load(e.element(x, r, k))
			e.subProduct(sums[0][r], v, l[0])
			e.subProduct(sums[1][r], v, l[1])
		}
	}
	e.countDown(e.copy(e.done), 4, func() {
		for k := range 4 {
			eliminate(k)
		}
		e.increase(x, imm(4*e.step))
		e.increase(row, imm(4*column))
	})
	for k := range j {
		eliminate(k)
	}
	for c := range sums {
		k := j + c
		for r := range 4 {
			sums[c][r] = e.add(sums[c][r], e.element(x, r, k))
		}
		if c == 1 {
			below := e.load(at(row, j*column+k*quad))
			for r := range 4 {
				e.subProduct(sums[1][r], sums[0][r], below)
			}
		}
		var reciprocal vector
		if pivots {
			reciprocal = e.div(e.constant(1), e.sqrt(sums[c][k]))
		} else {
			reciprocal = e.load(at(row, k*column+k*quad))
		}
		for r := range 4 {
			sums[c][r] = e.mul(sums[c][r], reciprocal)
			if pivots && r == k {
				e.store(e.element(x, r, k), reciprocal)
			} else if !pivots || r > k {
				e.store(e.element(x, r, k), sums[c][r])
			}
		}
	}
}

// panels solves for the elements that go with the first n rows of the factor.
func (e eliminator) panels(n integer) {
	e.countDown(n, 4, func() {
		e.pair(0, false)
		e.pair(2, false)
		e.increase(e.done, imm(4))
		e.increase(e.factor, e.scaled(e.done, 7))
	})
}

func panelFactor(m *machine) {
	a, n := m.integer("a"), m.integer("n")
	panel := m.plus(a, m.scaled(m.length("a"), 5))
	m.decrease(panel, m.scaled(n, 7))
	e := eliminator{m, panel, column, func(base integer, r, k int) operand.Mem { return at(base, k*column+r*quad) }, a, m.counter()}
	m.decrease(n, imm(4))
	e.panels(n)
	e.pair(0, true)
	e.pair(2, true)
}

func panelSolve(m *machine) {
	stride := m.scaled(m.integer("stride"), 5)
	thrice := m.plus(stride, m.scaled(stride, 1))
	element := func(base integer, r, k int) operand.Mem {
		if r == 0 {
			return at(base, k*quad)
		}
		return operand.Mem{Base: base, Index: [...]integer{1: stride, stride, thrice}[r], Scale: uint8(2 - r%2), Disp: k * quad}
	}
	eliminator{m, m.integer("x"), quad, element, m.integer("factor"), m.counter()}.panels(m.integer("n"))
}

func panelSolveTransposed(m *machine) {
	n := m.length("x")
	end, panel := m.plus(m.integer("x"), m.scaled(n, 5)), m.plus(m.integer("factor"), m.scaled(m.length("factor"), 5))
	m.countDown(n, 4, func() { // n counts the columns before the diagonal block
		m.decrease(end, imm(4*quad))
		m.decrease(panel, imm(4*column))
		solved := fourOf(func(r int) vector { return m.load(at(end, r*quad)) })
		for r := 3; r >= 0; r-- {
			solved[r] = m.mul(solved[r], at(panel, r*column+r*quad))
			m.store(at(end, r*quad), solved[r])
			for k := range r {
				m.subProduct(solved[k], solved[r], at(panel, k*column+r*quad))
			}
		}
		x := m.copy(end)
		m.times(n, func() {
			m.decrease(x, imm(quad))
			m.decrease(panel, imm(column))
			v := m.load(at(x, 0))
			for r := range solved {
				m.subProduct(v, solved[r], at(panel, r*quad))
			}
			m.store(at(x, 0), v)
		})
	})
}

func panelMul(m *machine) {
	a, y, x, end := m.integer("a"), m.integer("y"), m.integer("x"), m.counter() // end is the bytes of x before the panel's rows
	from := func(base, offset integer, r int) operand.Mem {
		return indexed(base, offset, 1).Offset(r * quad)
	}
	m.countDown(m.length("y"), 4, func() {
		own := fourOf(func(r int) vector { return m.load(from(x, end, r)) })
		sums := fourOf(func(int) vector { return m.zero() })
		k := m.counter()
		m.countDown(m.copy(end), quad, func() {
			other, sum := m.load(from(x, k, 0)), m.load(from(y, k, 0))
			for r := range sums {
				v := m.load(at(a, r*quad))
				m.addProduct(sums[r], v, other)
				m.addProduct(sum, v, own[r])
			}
			m.store(from(y, k, 0), sum)
			m.increase(k, imm(quad))
			m.increase(a, imm(column))
		})
		for r, sum := range sums {
			for k := range own {
				m.addProduct(sum, own[k], at(a, k*column+r*quad))
			}
			m.store(from(y, end, r), sum)
		}
		m.increase(a, imm(4*column))
		m.increase(end, imm(4*quad))
	})
}

func quadDot(m *machine) {
	x, y, n := m.integer("x"), m.integer("y"), m.length("x")
	sums := fourOf(func(int) vector { return m.zero() })
	for _, unroll := range []int{4, 1} {
		m.countDown(n, unroll, func() {
			for r := range unroll {
				m.addProduct(sums[r], m.load(at(x, r*quad)), at(y, r*quad))
			}
			m.advance(imm(unroll*quad), x, y)
		})
	}
	m.store(at(m.integer("sum"), 0), m.add(m.add(sums[0], sums[1]), m.add(sums[2], sums[3])))
}

// evaluatePieces needs no gather. It takes one x at a time, with the even and the odd
// parts of both polynomials in the lanes, and transposes each four results.
func evaluatePieces(m *machine) {
	const shift, base, last = 49, (1023-112)*8 - 1, 1025 // as in pieces.go
	p, f, g, x, n := m.integer("p"), m.integer("fx"), m.integer("gx"), m.integer("x"), m.length("x")
	first, lastPiece := m.bits(base), m.bits(last)
	fraction, one, middle := m.bits(1<<shift-1), m.constant(1), m.constant(1+1.0/16)
	const run = 4 // Quads whose pieces are found before any is read, to hide the latency
	stack := m.code.AllocLocal(3 * run * quad)
	offsets := func(q int) operand.Mem { return stack.Offset(3 * q * quad) }
	ts := func(q int) operand.Mem { return offsets(q).Offset(quad) }
	squares := func(q int) operand.Mem { return offsets(q).Offset(2 * quad) }

	locate := func(q int) {
		v := m.load(at(x, q*quad))
		piece := m.value(opMinShorts, m.value(opSubShorts, m.value(opShiftRight, v, imm(shift)), first), lastPiece)
		m.store(offsets(q), m.value(opShiftLeft, piece, imm(7)))
		t := m.sub(m.or(m.and(v, fraction), one), middle)
		m.store(ts(q), t)
		m.store(squares(q), m.mul(t, t))
	}
	evaluate := func(q int) {
		parts := fourOf(func(lane int) vector {
			c := m.plus(offsets(q).Offset(8*lane), p)
			square, sum := m.broadcast(squares(q).Offset(8*lane)), m.load(at(c, 3*quad))
			for k := 2; k >= 0; k-- {
				sum = m.mulAdd(sum, square, at(c, k*quad))
			}
			return sum
		})
		var halves [2]vector // f of two lanes, and then g
		for h := range halves {
			t := m.fill(m.newVector(), ts(q).Offset(16*h), 16)
			halves[h] = m.value(opZipLower, parts[2*h], parts[2*h+1])
			m.addProduct(halves[h], t, m.value(opZipUpper, parts[2*h], parts[2*h+1]))
		}
		m.store(at(g, q*quad), m.value(opUpperHalves, halves[0], halves[1]))
		m.store(at(f, q*quad), m.value(opLowerHalves, halves[0], halves[1]))
	}
	for _, count := range []int{run, 1} {
		m.countDown(n, count, func() {
			for _, stage := range []func(int){locate, evaluate} {
				for q := range count {
					stage(q)
				}
			}
			m.advance(imm(count*quad), f, g, x)
		})
	}
}
