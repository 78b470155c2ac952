package main

func init() { file("decay", kernel{"Decay", decay}) }

func decay(m *machine) {
	const farthest = 46 // as in decay.go
	r, slope, squares := m.integer("r"), m.integer("slope"), m.integer("squares")
	// Only the wider set has the registers for several chains.
	m.interleave(m.length("r"), m.lanes()/2-1, func(s span) {
		h := m.min(m.constant(farthest), m.sqrt(s.load(squares)))
		near := m.compare(h, less, m.constant(farthest))
		value := m.keep(near, m.exp(m.sub(m.zero(), h)))
		s.store(slope, m.mul(h, value))
		s.store(r, value)
	})
}
