package main

func init() {
	file("vector",
		kernel{"dot", "func(x, y []T) T", dot},
		kernel{"axpy", "func(a T, x, y []T)", axpy},
		kernel{"scale", "func(a T, x []T)", scale},
		kernel{"narrow", "func(dst []float32, x []float64)", narrow},
		kernel{"widen", "func(dst []float64, x []float32)", widen},
	)
}

func dot(m *machine) {
	x, y := m.integer("x"), m.integer("y")
	sums := []vector{m.zero(), m.zero(), m.zero(), m.zero()}
	m.each(m.length("x"), len(sums), func(s span) {
		m.addProduct(sums[s.slot], s.load(x), s.load(y))
	})
	m.result(m.sum(m.add(sums[0], m.add(sums[1], m.add(sums[2], sums[3])))))
}

func axpy(m *machine) {
	a, x, y := m.scalar("a"), m.integer("x"), m.integer("y")
	m.each(m.length("x"), 4, func(s span) {
		v := s.load(y)
		m.addProduct(v, a, s.load(x))
		s.store(y, v)
	})
}

func scale(m *machine) {
	a, x := m.scalar("a"), m.integer("x")
	m.each(m.length("x"), 4, func(s span) { s.store(x, m.mul(a, s.load(x))) })
}

func narrow(m *machine) {
	dst, x := m.integer("dst"), m.integer("x")
	m.each(m.length("dst"), 2, func(s span) { s.storeAs(dst, 4, s.load(x)) })
}

// storeAs writes a span of float64 as elements of the given size, and uses v up.
func (s span) storeAs(base integer, size int, v vector) {
	if size == 4 && s.m.avx512 {
		s.m.VCVTPD2PS(v, v.AsY())
	} else if size == 4 {
		s.m.VCVTPD2PSY(v, v.AsX())
	}
	s.storeSized(base, size, v)
}

func widen(m *machine) {
	dst, x := m.integer("dst"), m.integer("x")
	m.each(m.length("dst"), 2, func(s span) {
		_, half := move(s.loadSized(x, 4), m.bytes()/2)
		s.store(dst, m.value("VCVTPS2PD", half))
	})
}
