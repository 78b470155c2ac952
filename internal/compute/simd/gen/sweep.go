package main

import (
	"math"

	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
)

func init() {
	file("sweep",
		kernel{"SweepLogistic", overRows((*sweep).logistic)},
		kernel{"Advance", overRows((*sweep).advance)},
	)
}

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
		m.either(m.is(sparse.length("Starts"), ne, imm(0)), func() { body(sparse) }, func() { body(dense) })
	}
}

func newSweep(m *machine, sparse bool) *sweep {
	return &sweep{m, sparse, m.code.Param("s").Dereference(m.integer("s")), m.counter()}
}

func (s *sweep) field(name string) operand.Mem  { return resolve(s.fields.Field(name)) }
func (s *sweep) length(name string) operand.Mem { return resolve(s.fields.Field(name).Len()) }

func (s *sweep) base(name string) integer { return s.copy(resolve(s.fields.Field(name).Base())) }

// item is an element of the named slice of 8-byte values.
func (s *sweep) item(name string, i integer) operand.Mem { return s.element(s.base(name), i) }

// given runs body unless the named slice is empty.
func (s *sweep) given(name string, body func()) {
	s.when(s.is(s.length(name), ne, imm(0)), body)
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
		s.decrease(r.count, first)
		s.assignAddress(r.indices, indexed(r.indices, first, 4))
	} else {
		first, r.count = s.copy(s.field("Stride")), s.copy(s.field("Cols"))
		s.multiply(first, r.i)
	}
	s.assignAddress(r.values, s.element(r.values, first))
	return r
}

// within runs body if Rows has an entry so many after k.
func (s *sweep) within(later int, body func()) {
	s.when(s.is(s.locate(at(s.k, later)), lt, s.length("Rows")), body)
}

// prefetch brings in the rows to come in three stages: what locates them, the pages
// at their ends, and their values. The CPU stalls while it looks up a page, so for
// large data the first two stages take several rows at once, and the stalls overlap.
func (s *sweep) prefetch() {
	const locate, page, values, burst = 24, 12, 4, 8 // in rows
	const large, longest = 1 << 20, 1024             // values; the CPU finds the rest of a row itself
	small, done := s.label("small"), s.label("located")
	s.jumpIf(s.is(s.length("Values"), lt, imm(large)), small)
	s.jumpIf(s.has(s.k, burst-1), done)
	s.within(locate+burst, func() {
		top := s.here("burst")
		s.prefetchPlace(locate)
		r := s.row(page)
		s.prefetchValue(r, s.copy(imm(0)), 0)
		s.prefetchValue(r, r.count, -1)
		s.increment(s.k)
		s.jumpIf(s.has(s.k, burst-1), top)
		s.decrease(s.k, imm(burst))
	})
	s.jump(done)
	s.mark(small)
	s.within(page, func() { s.prefetchPlace(page) })
	s.mark(done)

	s.within(values, func() {
		r, most := s.row(values), s.copy(imm(longest))
		s.assignIf(s.is(r.count, gt, most), r.count, most)
		s.prefetchValue(r, r.count, -1)
		at, step := s.copy(imm(0)), 8 // a cache line
		top := s.here("fetch")
		s.prefetchValue(r, at, 0)
		if s.sparse { // a line of indices goes with two of values
			s.fetch(s.element(r.values, at).Offset(64))
			step *= 2
		}
		s.increase(at, imm(step))
		s.jumpIf(s.is(at, lt, r.count), top)
	})
}

// prefetchPlace fetches all but the values of the row so many after k.
func (s *sweep) prefetchPlace(later int) {
	i := s.copy(s.item("Rows", s.k).Offset(8 * later))
	s.fetch(s.item("Y", i))
	for _, name := range []string{"Weights", "Offsets"} {
		s.given(name, func() { s.fetch(s.item(name, i)) })
	}
	if s.sparse {
		start := s.item("Starts", i)
		s.fetch(start)
		s.fetch(start.Offset(8))
	}
}

func (s *sweep) prefetchValue(r row, at integer, bytes int) {
	s.fetch(s.element(r.values, at).Offset(bytes))
	if s.sparse {
		s.fetch(indexed(r.indices, at, 4).Offset(bytes))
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
				j := s.index(place)
				place = s.element(w, j)
			}
			body(first+k, at(values, 8*k), place)
		}
		s.increase(places, imm(size*n))
		s.increase(values, imm(8*n))
	}
	s.countDown(count, 4, func() { run(0, 4) })
	for _, n := range []int{2, 1} {
		s.when(s.has(count, n), func() { run(n, n) })
	}
}

// byWidth runs narrow for a row that is sparse or too short to repay vectors, and otherwise wide.
func (s *sweep) byWidth(r row, narrow, wide func()) {
	if s.sparse {
		narrow()
		return
	}
	const leastWide = 8 // values
	s.either(s.is(r.count, ge, imm(leastWide)), wide, narrow)
}

// A coding is how W holds the coefficients. Both functions work in place, on a scalar or a vector.
type coding struct{ decode, encode func(w vector) }

var verbatim = coding{func(vector) {}, func(vector) {}}

// byCoding runs body with the coding of step k.
func (s *sweep) byCoding(body func(c coding)) {
	s.either(s.is(s.length("Thresholds"), ne, imm(0)), func() {
		high, sign := s.broadcast(s.item("Thresholds", s.k)), s.constant(math.Copysign(0, -1))
		low := s.or(high, sign)
		combine := func(w vector, first operation, a vector, second operation, b vector, last operation) {
			w = part(w, width(w)) // a scalar's other lanes do no harm
			t := s.value(first, w, a)
			s.update(second, t, b)
			s.update(last, w, t)
		}
		body(coding{
			decode: func(w vector) { combine(w, opMax, low, opMin, high, opSub) },
			encode: func(w vector) { combine(w, opAnd, sign, opOr, high, opAdd) },
		})
	}, func() { body(verbatim) })
}

// dot is x·W.
func (s *sweep) dot(r row, c coding) scalar {
	w, sums, dot := s.base("W"), []vector{s.zero(), s.zero(), s.zero(), s.zero()}, s.newScalar()
	s.byWidth(r, func() {
		s.singly(r, w, func(slot int, x, w operand.Mem) {
			v := s.loadScalar(w)
			c.decode(v)
			s.addProduct(firstLane(sums[slot]), v, x)
		})
		pair := func(k int) scalar { return s.add(firstLane(sums[k+1]), sums[k]) }
		lower := pair(0)
		s.compute(opAdd, dot, pair(2), lower)
	}, func() {
		s.each(s.copy(r.count), len(sums), func(p span) {
			v := p.load(w)
			c.decode(v)
			s.addProduct(sums[p.slot], v, p.load(r.values))
		})
		s.move(dot, s.sum(s.add(s.add(sums[0], sums[1]), s.add(sums[2], sums[3]))))
	})
	return dot
}

// axpy adds a·x to the named vector.
func (s *sweep) axpy(a scalar, r row, name string, c coding) {
	w := s.base(name)
	s.byWidth(r, func() {
		s.singly(r, w, func(_ int, x, w operand.Mem) {
			v := s.loadScalar(w)
			c.decode(v)
			s.addProduct(v, a, x)
			c.encode(v)
			s.store(w, v)
		})
	}, func() {
		wide := s.broadcast(a)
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
	scale, shift = s.loadScalar(s.item("Scales", s.k)), s.loadScalar(s.field("Intercept"))
	s.given("Offsets", func() { s.update(opAdd, shift, s.item("Offsets", r.i)) })
	dot = s.newScalar()
	s.byCoding(func(c coding) { s.move(dot, s.dot(r, c)) })
	z = s.fma(dot, scale, shift)
	s.store(s.item("Z", s.k), z)
	return z, dot, scale, shift
}

// gain is what the step adds to W, as a multiple of −slope·x.
func (s *sweep) gain(r row) scalar {
	gain := s.loadScalar(s.item("Eta", s.k))
	s.given("Weights", func() {
		weight := s.item("Weights", r.i)
		s.update(opMul, gain, s.mul(s.loadScalar(s.field("WeightScale")), weight))
	})
	return s.div(gain, s.item("Scales", s.k).Offset(8))
}

// descend adds a·x to W, and does as much for the intercept and the averages.
func (s *sweep) descend(a scalar, r row) {
	s.byCoding(func(c coding) { s.axpy(a, r, "W", c) })
	intercept := s.loadScalar(s.field("Intercept"))
	s.given("Mix", func() {
		average := s.loadScalar(s.field("Average"))
		s.store(s.field("Average"), s.fma(s.sub(intercept, average), s.item("Mix", s.k), average))
		s.axpy(s.mul(a, s.negative(s.item("Shares", s.k))), r, "Rest", verbatim)
	})
	scale := s.item("Scales", s.k).Offset(8)
	rate := s.mul(s.loadScalar(s.field("InterceptRate")), scale)
	s.store(s.field("Intercept"), s.fma(a, rate, intercept))
}

func (s *sweep) negative(x operand.Op) scalar {
	return s.mul(s.loadScalar(s.literal(-1)), x)
}

// advance ends step k − 1 and begins step k, where there are such steps.
func (s *sweep) advance() {
	s.assign(s.k, s.address("k"))
	s.decrement(s.k)
	s.when(ge, func() {
		r := s.row(0)
		s.descend(s.mul(s.negative(s.gain(r)), s.address("slope")), r)
	})
	s.increment(s.k)
	s.result(s.zero())
	s.when(s.is(s.k, lt, s.length("Z")), func() {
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
	y := s.loadScalar(s.item("Y", r.i))
	gain, factor := s.mul(y, s.gain(r)), s.mul(y, s.literal(math.Log2E))
	_, dot, scale, shift := s.predict(r)
	s.descend(s.sigmoid(gain, s.fma(dot, s.mul(scale, factor), s.mul(shift, factor))), r)
	s.increment(s.k)
	s.jumpIf(s.is(s.k, lt, s.length("Z")), top)
}

// sigmoid is gain/(1 + 2ᵘ). It splits u into an integer n and a rest x, for which
// 2ˣ = (even + odd)/(even − odd) by Padé's approximation, so one division serves both.
func (s *sweep) sigmoid(gain, u scalar) scalar {
	const limit = 500 // keeps 2ⁿ and its products normal numbers
	const l = math.Ln2
	n := s.value(opRound, u)
	x := s.sub(u, n)
	highest, lowest := s.literal(limit), s.literal(-limit)
	n = s.min(s.max(n, lowest), highest)
	power := s.value(opShiftLeft, s.add(n, s.literal(0x1p52+1023)), imm(52))

	square := s.mul(x, x)
	fourth := s.mul(square, square)
	quadratic := func(a, b, c float64) scalar {
		return s.fma(fourth, s.literal(c), s.fma(square, s.literal(b), s.literal(a)))
	}
	even := quadratic(1, l*l/9, l*l*l*l/1008)
	oddOverX := quadratic(l/2, l*l*l/72, l*l*l*l*l/30240)

	combine := func(ofEven, ofOdd scalar) scalar {
		return s.fma(oddOverX, s.mul(ofOdd, x), s.mul(ofEven, even))
	}
	below := combine(s.add(power, s.literal(1)), s.sub(power, s.literal(1)))
	return s.div(combine(gain, s.negative(gain)), below)
}
