package main

import (
	"math"

	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func init() {
	file("sweep",
		kernel{"SweepLogistic", overRows((*sweep).logistic)},
		kernel{"Advance", overRows((*sweep).advance)},
	)
}

// A scalar is a register whose first lane holds a float64.
type scalar = reg.VecVirtual

// A sweep emits the parts of step k. Each step waits for the one before, so the
// way from one slope to the next is kept as short as it can be.
type sweep struct {
	*machine
	sparse bool
	fields gotypes.Component
	k      integer
}

// overRows is the kernel that runs body on its simd.Sweep, whose rows may be sparse or dense.
func overRows(body func(s *sweep)) func(m *machine) {
	return func(m *machine) {
		sparse, dense := newSweep(m, true), newSweep(m, false)
		m.CMPQ(sparse.length("Starts"), imm(0))
		m.branch(m.JEQ, func() { body(sparse) }, func() { body(dense) })
	}
}

func newSweep(m *machine, sparse bool) *sweep {
	return &sweep{m, sparse, m.Dereference(m.Param("s")), m.counter()}
}

func (s *sweep) field(name string) operand.Mem  { return resolve(s.fields.Field(name)) }
func (s *sweep) length(name string) operand.Mem { return resolve(s.fields.Field(name).Len()) }

func (s *sweep) base(name string) integer { return s.copy(resolve(s.fields.Field(name).Base())) }

// item is an element of the named slice of 8-byte values.
func (s *sweep) item(name string, i integer) operand.Mem { return s.element(s.base(name), i) }

// given runs body unless the named slice is empty.
func (s *sweep) given(name string, body func()) {
	s.CMPQ(s.length(name), imm(0))
	s.unless(s.JEQ, body)
}

// sd emits a scalar instruction whose last operand is a new register, and returns that.
func (s *sweep) sd(name string, operands ...operand.Op) scalar {
	x := s.XMM()
	s.op(name, append(operands, x)...)
	return x
}

// fma is a·b + c.
func (s *sweep) fma(a scalar, b, c operand.Op) scalar {
	sum := s.XMM()
	if _, inMemory := c.(operand.Mem); inMemory {
		s.VMOVSD(c, sum)
	} else {
		s.VMOVAPD(c, sum)
	}
	s.VFMADD231SD(b, a, sum)
	return sum
}

// A row is where the values of row i lie.
type row struct{ i, values, indices, count integer }

// row finds the row of the step so many after k.
func (s *sweep) row(later int) row {
	r := row{i: s.copy(s.item("Rows", s.k).Offset(8 * later)), values: s.base("Values")}
	var first integer
	if s.sparse {
		start := s.item("Starts", r.i)
		first, r.count, r.indices = s.copy(start), s.copy(start.Offset(8)), s.base("Indices")
		s.SUBQ(first, r.count)
		s.LEAQ(operand.Mem{Base: r.indices, Index: first, Scale: 4}, r.indices)
	} else {
		first, r.count = s.copy(s.field("Stride")), s.copy(s.field("Cols"))
		s.IMULQ(r.i, first)
	}
	s.LEAQ(s.element(r.values, first), r.values)
	return r
}

// within runs body if Rows has an entry so many after k.
func (s *sweep) within(later int, body func()) {
	s.CMPQ(s.locate(at(s.k, later)), s.length("Rows"))
	s.unless(s.JGE, body)
}

// prefetch brings in the rows to come in three stages: what locates them, the pages
// at their ends, and their values. The CPU stalls while it looks up a page, so for
// large data the first two stages take several rows at once, and the stalls overlap.
func (s *sweep) prefetch() {
	const locate, page, values, burst = 24, 12, 4, 8 // in rows
	const large, longest = 1 << 20, 1024             // values; the CPU finds the rest of a row itself
	small, done := s.label("small"), s.label("located")
	s.CMPQ(s.length("Values"), imm(large))
	s.JLT(small)
	s.TESTQ(imm(burst-1), s.k)
	s.JNE(done)
	s.within(locate+burst, func() {
		top := s.here("burst")
		s.prefetchPlace(locate)
		r := s.row(page)
		s.prefetchValue(r, s.copy(imm(0)), 0)
		s.prefetchValue(r, r.count, -1)
		s.INCQ(s.k)
		s.TESTQ(imm(burst-1), s.k)
		s.JNE(top)
		s.SUBQ(imm(burst), s.k)
	})
	s.JMP(done)
	s.mark(small)
	s.within(page, func() { s.prefetchPlace(page) })
	s.mark(done)

	s.within(values, func() {
		r, most := s.row(values), s.copy(imm(longest))
		s.CMPQ(r.count, most)
		s.CMOVQGT(most, r.count)
		s.prefetchValue(r, r.count, -1)
		at, step := s.copy(imm(0)), 8 // a cache line
		top := s.here("fetch")
		s.prefetchValue(r, at, 0)
		if s.sparse { // a line of indices goes with two of values
			s.PREFETCHT0(s.element(r.values, at).Offset(64))
			step *= 2
		}
		s.ADDQ(imm(step), at)
		s.CMPQ(at, r.count)
		s.JLT(top)
	})
}

// prefetchPlace fetches all but the values of the row so many after k.
func (s *sweep) prefetchPlace(later int) {
	i := s.copy(s.item("Rows", s.k).Offset(8 * later))
	s.PREFETCHT0(s.item("Y", i))
	for _, name := range []string{"Weights", "Offsets"} {
		s.given(name, func() { s.PREFETCHT0(s.item(name, i)) })
	}
	if s.sparse {
		start := s.item("Starts", i)
		s.PREFETCHT0(start)
		s.PREFETCHT0(start.Offset(8))
	}
}

func (s *sweep) prefetchValue(r row, at integer, bytes int) {
	s.PREFETCHT0(s.element(r.values, at).Offset(bytes))
	if s.sparse {
		s.PREFETCHT0(operand.Mem{Base: r.indices, Index: at, Scale: 4, Disp: bytes})
	}
}

// singly runs body on each stored value of a row and its place in w.
func (s *sweep) singly(r row, w integer, body func(slot int, x, w operand.Mem)) {
	count, values := s.copy(r.count), s.copy(r.values)
	places, size := w, 8
	if s.sparse {
		places, size = r.indices, 4
	}
	places = s.copy(places)
	run := func(first, n int) {
		for k := range n {
			place := at(places, size*k)
			if s.sparse {
				j := s.GP64()
				s.MOVLQZX(place, j)
				place = s.element(w, j)
			}
			body(first+k, at(values, 8*k), place)
		}
		s.ADDQ(imm(size*n), places)
		s.ADDQ(imm(8*n), values)
	}
	s.countDown(count, 4, func() { run(0, 4) })
	for _, n := range []int{2, 1} {
		s.TESTQ(imm(n), count)
		s.unless(s.JEQ, func() { run(n, n) })
	}
}

// byWidth runs narrow for a row that is sparse or too short to repay vectors, and otherwise wide.
func (s *sweep) byWidth(r row, narrow, wide func()) {
	if s.sparse {
		narrow()
		return
	}
	const leastWide = 8 // values
	s.CMPQ(r.count, imm(leastWide))
	s.branch(s.JLT, wide, narrow)
}

// A coding is how W holds the coefficients. Both functions work in place, on a scalar or a vector.
type coding struct{ decode, encode func(w reg.Register) }

var verbatim = coding{func(reg.Register) {}, func(reg.Register) {}}

// byCoding runs body with the coding of step k.
func (s *sweep) byCoding(body func(c coding)) {
	s.CMPQ(s.length("Thresholds"), imm(0))
	s.branch(s.JEQ, func() {
		high, sign := s.broadcast(s.item("Thresholds", s.k)), s.constant(math.Copysign(0, -1))
		low := s.or(high, sign)
		like := func(w reg.Register, v vector) reg.Register {
			if w.Size() == 16 {
				return v.AsX()
			}
			return v
		}
		combine := func(w reg.Register, first string, a vector, second string, b vector, last string) {
			t := s.XMM()
			if w.Size() > 16 {
				t = s.vector()
			}
			s.op(first, like(w, a), w, t)
			s.op(second, like(w, b), t, t)
			s.op(last, t, w, w)
		}
		body(coding{
			decode: func(w reg.Register) { combine(w, "VMAXPD", low, "VMINPD", high, "VSUBPD") },
			encode: func(w reg.Register) { combine(w, "VANDPD", sign, "VORPD", high, "VADDPD") },
		})
	}, func() { body(verbatim) })
}

// dot is x·W.
func (s *sweep) dot(r row, c coding) scalar {
	w, sums, dot := s.base("W"), []vector{s.zero(), s.zero(), s.zero(), s.zero()}, s.XMM()
	s.byWidth(r, func() {
		s.singly(r, w, func(slot int, x, w operand.Mem) {
			v := s.sd("VMOVSD", w)
			c.decode(v)
			s.VFMADD231SD(x, v, sums[slot].AsX())
		})
		pair := func(k int) scalar { return s.sd("VADDSD", sums[k].AsX(), sums[k+1].AsX()) }
		s.VADDSD(pair(0), pair(2), dot)
	}, func() {
		s.each(s.copy(r.count), len(sums), func(p span) {
			v := p.load(w)
			c.decode(v)
			s.addProduct(sums[p.slot], v, p.load(r.values))
		})
		s.VMOVAPD(s.sum(s.add(s.add(sums[0], sums[1]), s.add(sums[2], sums[3]))).AsX(), dot)
	})
	return dot
}

// axpy adds a·x to the named vector.
func (s *sweep) axpy(a scalar, r row, name string, c coding) {
	w := s.base(name)
	s.byWidth(r, func() {
		s.singly(r, w, func(_ int, x, w operand.Mem) {
			v := s.sd("VMOVSD", w)
			c.decode(v)
			s.VFMADD231SD(x, a, v)
			c.encode(v)
			s.VMOVSD(v, w)
		})
	}, func() {
		wide := s.value("VBROADCASTSD", a)
		s.each(s.copy(r.count), 4, func(p span) {
			v := p.load(w)
			c.decode(v)
			s.addProduct(v, wide, p.load(r.values))
			c.encode(v)
			p.store(w, v)
		})
	})
}

// predict returns the terms of the linear predictor dot·scale + shift, and stores it in Z.
func (s *sweep) predict(r row) (z, dot, scale, shift scalar) {
	scale, shift = s.sd("VMOVSD", s.item("Scales", s.k)), s.sd("VMOVSD", s.field("Intercept"))
	s.given("Offsets", func() { s.VADDSD(s.item("Offsets", r.i), shift, shift) })
	dot = s.XMM()
	s.byCoding(func(c coding) { s.VMOVAPD(s.dot(r, c), dot) })
	z = s.fma(dot, scale, shift)
	s.VMOVSD(z, s.item("Z", s.k))
	return z, dot, scale, shift
}

// gain is what the step adds to W, as a multiple of −slope·x.
func (s *sweep) gain(r row) scalar {
	gain := s.sd("VMOVSD", s.item("Eta", s.k))
	s.given("Weights", func() {
		s.VMULSD(s.sd("VMULSD", s.item("Weights", r.i), s.sd("VMOVSD", s.field("WeightScale"))), gain, gain)
	})
	return s.sd("VDIVSD", s.item("Scales", s.k).Offset(8), gain)
}

// move adds a·x to W, and does as much for the intercept and the averages.
func (s *sweep) move(a scalar, r row) {
	s.byCoding(func(c coding) { s.axpy(a, r, "W", c) })
	intercept := s.sd("VMOVSD", s.field("Intercept"))
	s.given("Mix", func() {
		average := s.sd("VMOVSD", s.field("Average"))
		s.VMOVSD(s.fma(s.sd("VSUBSD", average, intercept), s.item("Mix", s.k), average), s.field("Average"))
		s.axpy(s.sd("VMULSD", s.negative(s.item("Shares", s.k)), a), r, "Rest", verbatim)
	})
	rate := s.sd("VMULSD", s.item("Scales", s.k).Offset(8), s.sd("VMOVSD", s.field("InterceptRate")))
	s.VMOVSD(s.fma(a, rate, intercept), s.field("Intercept"))
}

func (s *sweep) negative(x operand.Op) scalar {
	return s.sd("VMULSD", x, s.sd("VMOVSD", s.literal(-1)))
}

// advance ends step k − 1 and begins step k, where there are such steps.
func (s *sweep) advance() {
	s.Load(s.Param("k"), s.k)
	s.DECQ(s.k)
	s.unless(s.JLT, func() {
		r := s.row(0)
		s.move(s.sd("VMULSD", s.address("slope"), s.negative(s.gain(r))), r)
	})
	s.INCQ(s.k)
	s.result(s.zero())
	s.CMPQ(s.k, s.length("Z"))
	s.unless(s.JGE, func() {
		z, _, _, _ := s.predict(s.row(0))
		s.result(z)
		s.prefetch()
	})
}

// logistic takes every step, with −slope = y/(1 + 2ᵘ) for u = y·z·log₂e.
func (s *sweep) logistic() {
	top := s.here("step")
	s.prefetch()
	r := s.row(0)
	y := s.sd("VMOVSD", s.item("Y", r.i))
	gain, factor := s.sd("VMULSD", s.gain(r), y), s.sd("VMULSD", s.literal(math.Log2E), y)
	_, dot, scale, shift := s.predict(r)
	s.move(s.sigmoid(gain, s.fma(dot, s.sd("VMULSD", factor, scale), s.sd("VMULSD", factor, shift))), r)
	s.INCQ(s.k)
	s.CMPQ(s.k, s.length("Z"))
	s.JLT(top)
}

// sigmoid is gain/(1 + 2ᵘ). It splits u into an integer n and a rest x, for which
// 2ˣ = (even + odd)/(even − odd) by Padé's approximation, so one division serves both.
func (s *sweep) sigmoid(gain, u scalar) scalar {
	const limit = 500 // keeps 2ⁿ and its products normal numbers
	const l = math.Ln2
	n := s.sd("VROUNDSD", operand.U8(8), u, u)
	x := s.sd("VSUBSD", n, u)
	n = s.sd("VMINSD", s.literal(limit), s.sd("VMAXSD", s.literal(-limit), n))
	power := s.sd("VPSLLQ", operand.U8(52), s.sd("VADDSD", s.literal(0x1p52+1023), n))

	square := s.sd("VMULSD", x, x)
	fourth := s.sd("VMULSD", square, square)
	quadratic := func(a, b, c float64) scalar {
		return s.fma(fourth, s.literal(c), s.fma(square, s.literal(b), s.literal(a)))
	}
	even := quadratic(1, l*l/9, l*l*l*l/1008)
	oddOverX := quadratic(l/2, l*l*l/72, l*l*l*l*l/30240)

	combine := func(ofEven, ofOdd scalar) scalar {
		return s.fma(oddOverX, s.sd("VMULSD", x, ofOdd), s.sd("VMULSD", even, ofEven))
	}
	below := combine(s.sd("VADDSD", s.literal(1), power), s.sd("VSUBSD", s.literal(1), power))
	return s.sd("VDIVSD", below, combine(gain, s.negative(gain)))
}
