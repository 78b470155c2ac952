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
	s.JMP(test)
	top := s.here("row")
	body(s.row(0), s.item("Z", s.k))
	s.INCQ(s.k)
	s.mark(test)
	s.CMPQ(s.k, s.length("Z"))
	s.JLT(top)
}

func (s *sweep) dots() {
	s.eachRow(func(r row, z operand.Mem) {
		s.VMOVSD(s.sd("VADDSD", z, s.dot(r, verbatim)), z)
		s.given("Y", s.prefetch)
	})
}

// axpys finds its rows in the cache, where dots left them, so memory would stand idle.
// If they are consecutive, it fetches as many again meanwhile.
func (s *sweep) axpys() {
	ahead := s.counter() // in bytes of Values
	s.CMPQ(s.length("Y"), imm(0))
	s.unless(s.JNE, func() {
		s.given("Z", func() {
			s.MOVQ(s.length("Z"), s.k)
			s.MOVQ(s.row(-1).values, ahead)
			s.XORL(s.k.As32(), s.k.As32())
			s.SUBQ(s.row(0).values, ahead)
		})
	})
	s.eachRow(func(r row, z operand.Mem) {
		w, next := s.base("W"), s.copy(ahead)
		if !s.sparse {
			a := s.broadcast(z)
			s.ADDQ(r.values, next)
			s.each(s.copy(r.count), 4, func(p span) {
				if p.offset%8 == 0 {
					s.PREFETCHT1(p.memory(next, 8))
				}
				v := p.load(w)
				s.addProduct(v, a, p.load(r.values))
				p.store(w, v)
			})
			return
		}
		a := s.sd("VMOVSD", z)
		s.SARQ(operand.U8(1), next)
		s.ADDQ(r.indices, next)
		s.singly(r, w, func(slot int, x, w operand.Mem) {
			if slot == 0 {
				s.PREFETCHT1(x.Idx(ahead, 1))
				s.PREFETCHT1(at(next, 0))
				s.ADDQ(imm(16), next)
			}
			s.VMOVSD(s.fma(a, x, w), w)
		})
	})
}

func sparseMoments(m *machine) {
	s := newSweep(m, true)
	s.eachRow(func(r row, z operand.Mem) {
		weight, one := s.sd("VMOVDDUP", z), s.sd("VMOVSD", s.literal(1))
		s.singly(r, s.base("W"), func(_ int, x, w operand.Mem) {
			s.ADDQ(w.Index, w.Index) // two sums for each column
			both, sum := s.sd("VMOVDDUP", x), s.sd("VMOVUPD", w)
			s.VFMADD231PD(s.sd("VMULPD", both, weight), s.sd("VBLENDPD", operand.U8(1), one, both), sum)
			s.VMOVUPD(sum, w)
		})
	})
}

// addOuterLower does the columns two at a time, which halves the loops and their loads.
func addOuterLower(m *machine) {
	s := &sweep{machine: m}
	x, slots, n := m.integer("x"), m.integer("slots"), m.length("x")
	line := func(k int) (scale scalar, sum integer) {
		sum = m.GP64()
		m.MOVLQZX(operand.Mem{Base: slots, Index: n, Scale: 4, Disp: 4 * k}, sum)
		m.IMULQ(m.address("stride"), sum)
		m.LEAQ(m.element(m.integer("sum"), sum), sum)
		return s.sd("VMULSD", m.address("weight"), s.sd("VMOVSD", m.element(x, n).Offset(8*k))), sum
	}
	add := func(k integer, scales []scalar, sums []integer) {
		j, value := m.GP64(), s.sd("VMOVSD", m.element(x, k))
		m.MOVLQZX(operand.Mem{Base: slots, Index: k, Scale: 4}, j)
		for r, sum := range sums {
			m.VMOVSD(s.fma(value, scales[r], m.element(sum, j)), m.element(sum, j))
		}
	}
	m.countDown(n, 2, func() { // n is now the first of the last two lines
		scale0, sum0 := line(0)
		scale1, sum1 := line(1)
		k, top := m.copy(n), m.label("column")
		m.INCQ(k)
		add(k, []scalar{scale1}, []integer{sum1})
		m.DECQ(k)
		m.mark(top)
		add(k, []scalar{scale0, scale1}, []integer{sum0, sum1})
		m.DECQ(k)
		m.JGE(top)
	})
	m.unless(m.JEQ, func() {
		m.DECQ(n)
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
	m.reduce(m.length("x"), func(sum vector, s span) { m.op("VADDP?", s.load(x), sum, sum) })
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
