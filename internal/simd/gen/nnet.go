package main

import "github.com/mmcloughlin/avo/operand"

func init() {
	const gathering = "ldd int, x []float64, ldx int, rows []int, count, ahead int, center, gain []float64)"
	file("nnet",
		kernel{"gatherNarrow", "func(dst []float32, " + gathering, gather(4)},
		kernel{"gatherWide", "func(dst []float64, " + gathering, gather(8)},
		kernel{"addMoments", "func(first, second, absolute, x, mean []float64, share float64)", addMoments},
		kernel{"relu", "func(x []T)", activation(func(m *machine, x vector) vector { return m.max(m.zero(), x) })},
		kernel{"sigmoid", "func(x []T)", activation(func(m *machine, x vector) vector { return m.logistic(1, m.sub(m.zero(), x)) })},
		kernel{"tanh", "func(x []T)", activation(func(m *machine, x vector) vector {
			return m.sub(m.constant(1), m.logistic(2, m.add(x, x)))
		})},
		kernel{"reluSlope", "func(d, y []T)", slope(func(m *machine, d, y vector) vector {
			return m.keep(m.compare(m.zero(), less, y), d)
		})},
		kernel{"sigmoidSlope", "func(d, y []T)", slope(func(m *machine, d, y vector) vector {
			return m.mul(d, m.mul(y, m.sub(m.constant(1), y)))
		})},
		kernel{"tanhSlope", "func(d, y []T)", slope(func(m *machine, d, y vector) vector {
			return m.mul(d, m.sub(m.constant(1), m.mul(y, y)))
		})},
	)
}

// logistic is top/(1 + eˣ), which never becomes subnormal.
func (m *machine) logistic(top float64, x vector) vector {
	return m.div(m.constant(top), m.add(m.exp(m.min(m.constant(40), x)), m.constant(1)))
}

func activation(f func(m *machine, x vector) vector) func(*machine) {
	return func(m *machine) {
		x := m.integer("x")
		m.each(m.length("x"), 1, func(s span) { s.store(x, f(m, s.load(x))) })
	}
}

func slope(f func(m *machine, d, y vector) vector) func(*machine) {
	return func(m *machine) {
		d, y := m.integer("d"), m.integer("y")
		m.each(m.length("d"), 1, func(s span) { s.store(d, f(m, s.load(d), s.load(y))) })
	}
}

// gather scales rows into elements of the given size, and prefetches a later row as it goes.
func gather(size int) func(*machine) {
	return func(m *machine) {
		dst, center, gain, r := m.integer("dst"), m.integer("center"), m.integer("gain"), m.GP64()
		m.XORQ(r, r)
		row := func(k integer) integer {
			p := m.integer("rows")
			m.MOVQ(m.element(p, k), p)
			m.IMULQ(m.address("ldx"), p)
			m.LEAQ(m.element(m.integer("x"), p), p)
			return p
		}
		m.countDown(m.integer("count"), 1, func() {
			later := m.integer("ahead")
			m.ADDQ(r, later)
			m.CMPQ(later, m.address("rowsLen"))
			m.CMOVQGE(r, later)
			x, next := row(r), row(later)
			m.each(m.length("gain"), 64/m.bytes(), func(s span) {
				if s.slot == 0 {
					m.PREFETCHT0(s.memory(next, 8))
				}
				v := m.mul(m.sub(s.load(x), s.load(center)), s.load(gain))
				switch {
				case size == 8:
				case m.avx512:
					m.VCVTPD2PS(v, v.AsY())
				default:
					m.VCVTPD2PSY(v, v.AsX())
				}
				s.storeSized(dst, size, v)
			})
			m.LEAQ(operand.Mem{Base: dst, Index: m.integer("ldd"), Scale: uint8(size)}, dst)
			m.INCQ(r)
		})
	}
}

func addMoments(m *machine) {
	first, second, absolute := m.integer("first"), m.integer("second"), m.integer("absolute")
	x, mean, share := m.integer("x"), m.integer("mean"), m.scalar("share")
	m.each(m.length("x"), 1, func(s span) {
		e := m.sub(s.load(x), s.load(mean))
		part := m.mul(share, e)
		s.store(first, m.add(part, s.load(first)))
		s.store(second, m.add(m.mul(part, e), s.load(second)))
		s.store(absolute, m.add(m.abs(part), s.load(absolute)))
	})
}
