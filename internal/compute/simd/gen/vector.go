package main

func init() {
	file("vector",
		kernel{"Dot", dot},
		kernel{"Axpy", axpy},
		kernel{"Scale", scale},
		kernel{"narrow", narrow},
		kernel{"widen", widen},
		kernel{"prefetch", prefetch},
	)
}

// reduce returns from the kernel the sum over n elements of what add adds to its accumulator.
func (m *machine) reduce(n integer, add func(sum vector, s span)) {
	sums := []vector{m.zero(), m.zero(), m.zero(), m.zero()}
	m.each(n, len(sums), func(s span) { add(sums[s.slot], s) })
	m.result(m.sum(m.add(m.add(sums[0], sums[1]), m.add(sums[2], sums[3]))))
}

func dot(m *machine) {
	x, y := m.integer("x"), m.integer("y")
	m.reduce(m.length("x"), func(sum vector, s span) { m.addProduct(sum, s.load(x), s.load(y)) })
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
	if size == 4 {
		v = s.m.toSingle(v)
	}
	s.storeSized(base, size, v)
}

func widen(m *machine) {
	dst, x := m.integer("dst"), m.integer("x")
	m.each(m.length("dst"), 2, func(s span) { s.store(dst, m.toDouble(s.loadSized(x, 4))) })
}

func prefetch(m *machine) {
	line, end := m.integer("first"), m.integer("size")
	m.increase(end, line)
	m.prefetchUpTo(line, end)
}

// prefetchUpTo starts loading the memory from line to end, and uses line up.
func (m *machine) prefetchUpTo(line, end integer) {
	m.keepBits(line, -64)
	top := m.here("loop")
	m.fetch(at(line, 0))
	m.increase(line, imm(64))
	m.jumpIf(m.is(line, below, end), top)
}
