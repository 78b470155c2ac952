package main

func init() { file("decay", kernel{"Decay", decay}, kernel{"Quotients", quotients}) }

func decay(m *machine) {
	r, slope, squares := m.integer("r"), m.integer("slope"), m.integer("squares")
	farthest, falling := m.constant(46), m.falling() // as in decay.go
	// Only the wider set has the registers for several chains.
	m.interleave(m.length("r"), m.lanes()/2-1, func(s span) {
		h := m.min(farthest, m.sqrt(s.load(squares)))
		value := m.keep(m.compare(h, less, farthest), falling(h))
		s.store(slope, m.mul(h, value))
		s.store(r, value)
	})
}

// falling returns the function e⁻ʰ, for a moderate float64. A back end may have a quicker one than exp.
func (m *machine) falling() func(h vector) vector {
	if own, ok := m.backend.(interface{ falling() func(vector) vector }); ok {
		return own.falling()
	}
	return func(h vector) vector { return m.exp(m.sub(m.zero(), h)) }
}

func quotients(m *machine) {
	const tiny = 1e-300 // as in decay.go
	x, y, least := m.integer("x"), m.integer("y"), m.constant(tiny)
	m.each(m.length("x"), 2, func(s span) { s.store(x, m.div(s.load(y), m.max(least, s.load(x)))) })
}
