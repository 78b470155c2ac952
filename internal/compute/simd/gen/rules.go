package main

func init() {
	file("rules",
		kernel{"Lerp", lerp},
		kernel{"Momentum", momentum},
		kernel{"Adaptive", adaptive},
		kernel{"adam", adam},
		kernel{"Coast", coast},
		kernel{"AddProducts", addProducts},
		kernel{"Shrink", shrink},
		kernel{"Clamp", clamp},
		kernel{"InverseRoots", inverseRoots},
	)
}

// flusher returns a function that zeroes subnormal lanes.
func (m *machine) flusher() func(vector) vector {
	exponent, zero := m.bits(pick[uint64](m, 0xff<<23, 0x7ff<<52)), m.zero()
	return func(v vector) vector {
		return m.keep(m.compare(zero, less, m.and(v, exponent)), v)
	}
}

// blend is a·x + b·y.
func (m *machine) blend(a, x, b, y vector) vector {
	v := m.mul(b, y)
	m.addProduct(v, a, x)
	return v
}

func lerp(m *machine) {
	avg, x, c, flush := m.integer("avg"), m.integer("x"), m.scalar("c"), m.flusher()
	m.each(m.length("avg"), 2, func(s span) {
		v := s.load(avg)
		m.addProduct(v, c, m.sub(s.load(x), v))
		s.store(avg, flush(v))
	})
}

func momentum(m *machine) {
	theta, grad, velocity, n := m.integer("theta"), m.integer("grad"), m.integer("v"), m.length("theta")
	eta, gamma, flush := m.scalar("eta"), m.scalar("gamma"), m.flusher()
	loop := func(nesterov bool) {
		m.each(n, 2, func(s span) {
			push, v := m.mul(eta, s.load(grad)), s.load(velocity)
			v = m.mulAdd(v, gamma, push)
			v = flush(v)
			s.store(velocity, v)
			if nesterov {
				v = m.mulAdd(v, gamma, push)
			}
			s.store(theta, m.sub(s.load(theta), v))
		})
	}
	m.either(m.flag("nesterov"), func() { loop(true) }, func() { loop(false) })
}

func adaptive(m *machine) {
	theta, grad, second, flush := m.integer("theta"), m.integer("grad"), m.integer("v"), m.flusher()
	decay, gain, step, eps := m.scalar("decay"), m.scalar("gain"), m.scalar("step"), m.scalar("eps")
	m.each(m.length("theta"), 1, func(s span) {
		g, t := s.load(grad), s.load(theta)
		v := flush(m.blend(m.mul(gain, g), g, decay, s.load(second)))
		s.store(second, v)
		m.subProduct(t, step, m.div(g, m.add(m.sqrt(v), eps)))
		s.store(theta, t)
	})
}

func adam(m *machine) {
	theta, grad, n, flush := m.integer("theta"), m.integer("grad"), m.length("theta"), m.flusher()
	first, second, highest := m.integer("m"), m.integer("v"), m.integer("vmax")
	beta1, gain1, beta2, gain2 := m.scalar("beta1"), m.scalar("gain1"), m.scalar("beta2"), m.scalar("gain2")
	shrink, step, eps := m.scalar("shrink"), m.scalar("step"), m.scalar("eps")
	loop := func(amsgrad bool) {
		m.each(n, 1, func(s span) {
			g := s.load(grad)
			mean := flush(m.blend(gain1, g, beta1, s.load(first)))
			s.store(first, mean)
			v := flush(m.blend(m.mul(gain2, g), g, beta2, s.load(second)))
			s.store(second, v)
			if amsgrad {
				v = m.max(s.load(highest), v)
				s.store(highest, v)
			}
			t := m.mul(shrink, s.load(theta))
			m.subProduct(t, step, m.div(mean, m.add(m.sqrt(v), eps)))
			s.store(theta, flush(t))
		})
	}
	m.either(m.flag("amsgrad"), func() { loop(true) }, func() { loop(false) })
}

func coast(m *machine) {
	theta, first, second, flush := m.integer("theta"), m.integer("m"), m.integer("v"), m.flusher()
	beta1, beta2, shrink, step, eps := m.scalar("beta1"), m.scalar("beta2"), m.scalar("shrink"), m.scalar("step"), m.scalar("eps")
	m.each(m.length("theta"), 1, func(s span) {
		mean, v, t := s.load(first), s.load(second), m.mul(shrink, s.load(theta))
		m.subProduct(t, step, m.div(mean, m.add(m.sqrt(v), eps)))
		s.store(theta, flush(t))
		s.store(first, flush(m.mul(beta1, mean)))
		s.store(second, flush(m.mul(beta2, v)))
	})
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
