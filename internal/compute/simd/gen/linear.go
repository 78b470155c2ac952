package main

import "github.com/mmcloughlin/avo/operand"

func init() {
	file("linear",
		kernel{"Dots", overRows((*sweep).dots)},
		kernel{"Axpys", overRows((*sweep).axpys)},
		kernel{"SparseMoments", sparseMoments},
		kernel{"addOuterLower", addOuterLower},
		kernel{"LogisticLoss", logisticLoss},
		kernel{"Sum", total},
		kernel{"Multiply", multiply},
		kernel{"SquaredDistance", squaredDistance},
	)
}

// eachRow runs body for each element of Z.
func (s *sweep) eachRow(body func(r row, z operand.Mem)) {
	test := s.label("test")
	s.jump(test)
	top := s.here("row")
	body(s.row(0), s.item("Z", s.k))
	s.increment(s.k)
	s.mark(test)
	s.jumpIf(s.is(s.k, lt, s.length("Z")), top)
}

func (s *sweep) dots() {
	s.eachRow(func(r row, z operand.Mem) {
		s.store(z, s.add(s.dot(r, verbatim), z))
		s.given("Y", s.prefetch)
	})
}

// axpys finds its rows in the cache, where dots left them, so memory would stand idle.
// If they are consecutive, it fetches as many again meanwhile.
func (s *sweep) axpys() {
	ahead := s.counter() // in bytes of Values
	s.when(s.is(s.length("Y"), eq, imm(0)), func() {
		s.given("Z", func() {
			s.assign(s.k, s.length("Z"))
			s.assign(ahead, s.row(-1).values)
			s.clear(s.k)
			s.decrease(ahead, s.row(0).values)
		})
	})
	s.eachRow(func(r row, z operand.Mem) {
		w, next := s.base("W"), s.copy(ahead)
		if !s.sparse {
			a := s.broadcast(z)
			s.increase(next, r.values)
			s.each(s.copy(r.count), 4, func(p span) {
				if p.offset%8 == 0 {
					s.fetchFar(p.memory(next, 8))
				}
				v := p.load(w)
				s.addProduct(v, a, p.load(r.values))
				p.store(w, v)
			})
			return
		}
		a := s.loadScalar(z)
		s.shift(next, -1)
		s.increase(next, r.indices)
		s.singly(r, w, func(slot int, x, w operand.Mem) {
			if slot == 0 {
				s.fetchFar(x.Idx(ahead, 1))
				s.fetchFar(at(next, 0))
				s.increase(next, imm(16))
			}
			s.store(w, s.fma(a, x, w))
		})
	})
}

// sparseMoments works on pairs of lanes, as a column's two sums are adjacent.
func sparseMoments(m *machine) {
	s := newSweep(m, true)
	twice := func(x operand.Mem) vector { return s.fill(s.newSized(16), x, 8) }
	s.eachRow(func(r row, z operand.Mem) {
		weight, one := twice(z), s.loadScalar(s.literal(1))
		s.singly(r, s.base("W"), func(_ int, x, w operand.Mem) {
			column := w.Index.(integer)
			s.increase(column, column)
			both, sum := twice(x), s.move(s.newSized(16), w)
			weighted := s.mul(weight, both)
			s.addProduct(sum, s.value(opWithFirst, both, one), weighted)
			s.store(w, sum)
		})
	})
}

// addOuterLower does the columns two at a time, which halves the loops and their loads.
func addOuterLower(m *machine) {
	x, slots, n := m.integer("x"), m.integer("slots"), m.length("x")
	line := func(k int) (scale scalar, sum integer) {
		sum = m.index(indexed(slots, n, 4).Offset(4 * k))
		m.multiply(sum, m.address("stride"))
		m.assignAddress(sum, m.element(m.integer("sum"), sum))
		return m.mul(m.loadScalar(m.element(x, n).Offset(8*k)), m.address("weight")), sum
	}
	add := func(k integer, scales []scalar, sums []integer) {
		value, j := m.loadScalar(m.element(x, k)), m.index(indexed(slots, k, 4))
		for r, sum := range sums {
			m.store(m.element(sum, j), m.fma(value, scales[r], m.element(sum, j)))
		}
	}
	odd := m.countDown(n, 2, func() { // n is now the first of the last two lines
		scale0, sum0 := line(0)
		scale1, sum1 := line(1)
		k, top := m.copy(n), m.label("column")
		m.increment(k)
		add(k, []scalar{scale1}, []integer{sum1})
		m.decrement(k)
		m.mark(top)
		add(k, []scalar{scale0, scale1}, []integer{sum0, sum1})
		m.decrement(k)
		m.jumpIf(ge, top)
	})
	m.when(odd, func() {
		m.decrement(n)
		scale, sum := line(0)
		add(n, []scalar{scale}, []integer{sum})
	})
}

// logisticLoss works with e = exp(−|z|), which cannot overflow.
func logisticLoss(m *machine) {
	value, slope, curvature := m.integer("value"), m.integer("slope"), m.integer("curvature")
	z, y := m.integer("z"), m.integer("y")
	// Two loops with short chains keep more rows in flight than one with a long chain.
	m.each(m.length("z"), 1, func(s span) { s.store(curvature, m.exp(m.sub(m.zero(), m.abs(s.load(z))))) })
	m.each(m.length("z"), 1, func(s span) {
		e, against := s.load(curvature), m.sub(m.zero(), s.load(y))
		margin, one := m.mul(against, s.load(z)), m.constant(1)
		likelier := m.div(one, m.add(one, e))
		rarer := m.mul(e, likelier)
		s.store(curvature, m.mul(rarer, likelier))
		s.store(slope, m.mul(against, m.choose(m.compare(margin, less, m.zero()), rarer, likelier)))

		// log(1 + e) = 2·atanh(t) for t = e/(2 + e) ≤ 1/3.
		even := atanhSeries(1, 24, 20, 1.0/3)
		t, sum := m.div(e, m.add(e, m.constant(2))), m.max(m.zero(), margin)
		m.addProduct(sum, t, m.polynomial(m.mul(t, t), even))
		s.store(value, sum)
	})
}

func total(m *machine) {
	x := m.integer("x")
	m.reduce(m.length("x"), func(sum vector, s span) { m.update(opAdd, sum, s.load(x)) })
}

func multiply(m *machine) {
	x, y := m.integer("x"), m.integer("y")
	m.each(m.length("x"), 4, func(s span) { s.store(x, m.mul(s.load(x), s.load(y))) })
}

func squaredDistance(m *machine) {
	x, centre, weight := m.integer("x"), m.integer("centre"), m.integer("weight")
	m.reduce(m.length("x"), func(sum vector, s span) {
		e := m.sub(s.load(x), s.load(centre))
		m.addProduct(sum, m.mul(e, s.load(weight)), e)
	})
}
