package main

func init() {
	file("penalty",
		kernel{"addProducts", "func(dst, x, y []T)", addProducts},
		kernel{"shrink", "func(x, by []T, step T)", shrink},
		kernel{"clamp", "func(x, lower, upper []T)", clamp},
		kernel{"inverseRoots", "func(dst, v []T, eps T)", inverseRoots},
	)
}

func addProducts(m *machine) {
	dst, x, y := m.integer("dst"), m.integer("x"), m.integer("y")
	m.each(m.length("dst"), 2, func(s span) {
		v := s.load(dst)
		m.addProduct(v, s.load(x), s.load(y))
		s.store(dst, v)
	})
}

func shrink(m *machine) {
	x, by, step, zero := m.integer("x"), m.integer("by"), m.scalar("step"), m.zero()
	m.each(m.length("x"), 2, func(s span) {
		v, reach := s.load(x), m.mul(step, s.load(by))
		s.store(x, m.sub(v, m.min(reach, m.max(m.sub(zero, reach), v))))
	})
}

func clamp(m *machine) {
	x, lower, upper := m.integer("x"), m.integer("lower"), m.integer("upper")
	m.each(m.length("x"), 2, func(s span) { s.store(x, m.min(s.load(upper), m.max(s.load(lower), s.load(x)))) })
}

func inverseRoots(m *machine) {
	dst, v, eps, one := m.integer("dst"), m.integer("v"), m.scalar("eps"), m.constant(1)
	m.each(m.length("dst"), 1, func(s span) { s.store(dst, m.div(one, m.add(m.sqrt(s.load(v)), eps))) })
}
