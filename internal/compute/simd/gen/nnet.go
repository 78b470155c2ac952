package main

import (
	"math"
)

func init() {
	file("nnet",
		kernel{"gather", gather},
		kernel{"AddMoments", addMoments},
		kernel{"softmax", softmax},
		kernel{"Activate", activate},
		kernel{"Slope", slope},
		kernel{"rowDots", rowDots},
		kernel{"head", head},
	)
}

// An activation is a function and, in terms of its value, its slope times d.
type activation struct {
	value func(m *machine, x vector) vector
	slope func(m *machine, d, y vector) vector
}

// These are in the order of the constants in package simd: ReLU, tanh, sigmoid.
var activations = []activation{
	{
		func(m *machine, x vector) vector { return m.max(m.zero(), x) },
		func(m *machine, d, y vector) vector { return m.keep(m.compare(m.zero(), less, y), d) },
	},
	{
		func(m *machine, x vector) vector {
			above, below := m.expRatio(2, x)
			return m.div(m.sub(above, below), m.add(above, below))
		},
		func(m *machine, d, y vector) vector { return m.mul(d, m.sub(m.constant(1), m.mul(y, y))) },
	},
	{
		func(m *machine, x vector) vector {
			above, below := m.expRatio(1, x)
			return m.div(above, m.add(above, below))
		},
		func(m *machine, d, y vector) vector { return m.mul(d, m.mul(y, m.sub(m.constant(1), y))) },
	},
}

// withActivation runs body for the activation that the parameter kind names.
func (m *machine) withActivation(body func(activation)) {
	for kind, a := range activations {
		m.when(m.is(m.address("kind"), eq, imm(kind)), func() { body(a) })
	}
}

// expRatio returns exp(rate·x) as a fraction, by Padé's approximation, so that
// it shares its division with the caller's. It is kept within e^±40.
func (m *machine) expRatio(rate float64, x vector) (above, below vector) {
	const limit = 58 // 40·log₂e
	fraction, bias := m.layout()
	u := m.min(m.constant(limit), m.max(m.constant(-limit), m.mul(x, m.literal(rate*math.Log2E))))

	// Adding the shifter rounds to an integer k, and leaves 2ᵏ's exponent in the low bits.
	shifter := m.literal(math.Ldexp(1.5, fraction) + bias)
	shifted := m.add(u, shifter)
	r := m.sub(u, m.sub(shifted, shifter))

	// 2ʳ ≈ p(r)/p(−r).
	var terms [2][]float64
	degree, c := pick(m, 3, 5), 1.0
	for i := range degree + 1 {
		terms[i%2] = append(terms[i%2], c)
		c = c * math.Ln2 * float64(degree-i) / float64((i+1)*(2*degree-i))
	}
	square := m.mul(r, r)
	odd, even := m.mul(r, m.polynomial(square, terms[1])), m.polynomial(square, terms[0])
	below = m.sub(even, odd)
	return m.mul(m.add(even, odd), m.value(opShiftLeft, shifted, imm(fraction))), below
}

func activate(m *machine) {
	x := m.integer("x")
	m.withActivation(func(a activation) {
		m.interleave(m.length("x"), 3, func(s span) { s.store(x, a.value(m, s.load(x))) })
	})
}

func slope(m *machine) {
	d, y := m.integer("d"), m.integer("y")
	m.withActivation(func(a activation) {
		m.each(m.length("d"), 1, func(s span) { s.store(d, a.slope(m, s.load(d), s.load(y))) })
	})
}

// eachDot runs body on the dot product of x with each of n rows of a, plus the parameter bias.
func (m *machine) eachDot(n integer, a, lda, x string, body func(r integer, dot vector)) {
	row, stride, factors, bias, r := m.integer(a), m.stride(lda), m.integer(x), m.scalar("bias"), m.counter()
	m.countDown(n, 1, func() {
		sum := m.zero()
		m.each(m.length(x), 1, func(s span) { m.addProduct(sum, s.load(row), s.load(factors)) })
		body(r, m.add(m.sum(sum), bias))
		m.increase(row, stride)
		m.increment(r)
	})
}

func rowDots(m *machine) {
	dst := m.integer("dst")
	m.eachDot(m.length("dst"), "a", "lda", "x", func(r integer, dot vector) { m.store(m.element(dst, r), firstLane(dot)) })
}

func head(m *machine) {
	residuals, pulls := m.integer("residuals"), m.integer("pulls")
	m.eachDot(m.length("pulls"), "y", "ld", "beta", func(r integer, dot vector) {
		v := firstLane(dot)
		m.update(opSub, v, m.element(residuals, r))
		m.store(m.element(residuals, r), v)
		m.update(opMul, v, m.element(pulls, r))
		m.store(m.element(pulls, r), v)
	})
	d, y, ld, beta := m.integer("d"), m.integer("y"), m.stride("ld"), m.integer("beta")
	m.withActivation(func(a activation) {
		m.countDown(m.length("pulls"), 1, func() {
			pull := m.broadcast(at(pulls, 0))
			m.each(m.integer("width"), 1, func(s span) { s.store(d, a.slope(m, m.mul(pull, s.load(beta)), s.load(y))) })
			m.advance(ld, d, y)
			m.increase(pulls, imm(m.size))
		})
	})
}

// gather scales rows in float64, whatever their size in dst, and prefetches a later row as it goes.
func gather(m *machine) {
	size := m.size
	m.size = 8
	dst, center, gain, r := m.integer("dst"), m.integer("center"), m.integer("gain"), m.counter()
	upper := m.scalar("limit")
	lower := m.sub(m.zero(), upper)
	row := func(k integer) integer {
		p := m.integer("rows")
		m.assign(p, m.element(p, k))
		m.multiply(p, m.address("ldx"))
		m.assignAddress(p, m.element(m.integer("x"), p))
		return p
	}
	m.countDown(m.integer("count"), 1, func() {
		later := m.integer("ahead")
		m.increase(later, r)
		m.assignIf(m.is(later, ge, m.address("rowsLen")), later, r)
		x, next := row(r), row(later)
		m.each(m.length("gain"), 64/m.bytes(), func(s span) {
			if s.slot == 0 {
				m.fetch(s.memory(next, 8))
			}
			z := m.mul(m.sub(s.load(x), s.load(center)), s.load(gain))
			s.storeAs(dst, size, m.min(upper, m.max(lower, z)))
		})
		m.assignAddress(dst, indexed(dst, m.integer("ldd"), size))
		m.increment(r)
	})
}

// softmax goes over the rows twice, since two short chains overlap better than one long one.
func softmax(m *machine) {
	const leastLog = -40 // as in nnet.go of package simd
	ld := m.stride("ld")
	dst, z, tops := m.integer("dst"), m.integer("z"), m.integer("tops")
	m.countDown(m.length("weights"), 1, func() {
		top, k := m.broadcast(at(z, 0)), m.integer("classes")
		m.countDown(k, 1, func() { m.update(opMax, top, m.broadcast(m.element(z, k))) })
		m.store(at(tops, 0), firstLane(top))
		m.each(m.integer("classes"), 1, func(s span) { s.store(dst, m.exp(m.max(m.constant(leastLog), m.sub(s.load(z), top)))) })
		m.advance(ld, z, dst)
		m.increase(tops, imm(m.size))
	})
	dst, weights, totals := m.integer("dst"), m.integer("weights"), m.integer("totals")
	m.countDown(m.length("weights"), 1, func() {
		total := m.zero()
		m.each(m.integer("classes"), 1, func(s span) { m.update(opAdd, total, s.load(dst)) })
		sum := firstLane(m.sum(total))
		m.store(at(totals, 0), sum)
		share := m.div(m.broadcast(at(weights, 0)), m.broadcast(sum))
		m.each(m.integer("classes"), 1, func(s span) { s.store(dst, m.mul(share, s.load(dst))) })
		m.increase(dst, ld)
		m.advance(imm(m.size), weights, totals)
	})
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
