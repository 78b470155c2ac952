package main

import "github.com/mmcloughlin/avo/operand"

func init() { file("embed", kernel{"embed", embed}, kernel{"addEmbedGradient", addEmbedGradient}) }

// A number is what one step of these kernels works on: four vectors of four elements, and two factors.
type number struct {
	out, slope, below, above operand.Mem
	value, share             vector
}

func (m *machine) four(from operand.Op) vector { return m.move(m.newSized(4*m.size), from) }

func (m *machine) eachNumber(body func(n number)) {
	out, slopes, sums := m.integer("out"), m.integer("slopes"), m.integer("sums")
	outAt, slopeAt, sumAt := m.integer("outAt"), m.integer("slopeAt"), m.integer("sumAt")
	values, shares, k := m.integer("values"), m.integer("shares"), m.counter()
	place := func(base, at integer) operand.Mem { return m.element(base, m.index(indexed(at, k, 4))) }
	factor := func(base integer) vector { return m.fill(m.newSized(4*m.size), m.element(base, k), m.size) }
	m.countDown(m.length("values"), 1, func() {
		below := place(sums, sumAt)
		body(number{place(out, outAt), place(slopes, slopeAt), below, below.Offset(4 * m.size), factor(values), factor(shares)})
		m.increment(k)
	})
}

func embed(m *machine) {
	m.eachNumber(func(n number) {
		below := m.four(n.below)
		m.store(n.out, m.add(m.add(m.mul(n.value, n.slope), below), m.mul(n.share, m.sub(m.four(n.above), below))))
	})
}

func addEmbedGradient(m *machine) {
	one := m.four(m.literal(1))
	m.eachNumber(func(n number) {
		delta := m.four(n.out)
		m.store(n.slope, m.add(m.mul(n.value, delta), n.slope))
		m.store(n.below, m.add(m.mul(m.sub(one, n.share), delta), n.below))
		m.store(n.above, m.add(m.mul(n.share, delta), n.above))
	})
}
