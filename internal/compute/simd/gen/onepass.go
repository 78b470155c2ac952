package main

import "github.com/mmcloughlin/avo/operand"

func init() {
	file("onepass",
		kernel{"Centre", centre},
		kernel{"Tally", tally},
		kernel{"Descend", descend},
		kernel{"prefetchRecords", prefetchRecords},
	)
}

func centre(m *machine) {
	u, x, centre, scale := m.integer("u"), m.integer("x"), m.integer("centre"), m.integer("scale")
	m.reduce(m.length("u"), func(sum vector, s span) {
		v := m.sub(s.load(x), s.load(centre))
		s.store(u, v)
		scaled := m.mul(v, s.load(scale))
		square := m.mul(scaled, scaled)
		m.addProduct(sum, square, square)
	})
}

func tally(m *machine) {
	x, u, count, sum, squares := m.integer("x"), m.integer("u"), m.integer("count"), m.integer("sum"), m.integer("squares")
	low, high, zero, one := m.integer("low"), m.integer("high"), m.zero(), m.constant(1)
	m.each(m.length("x"), 1, func(s span) {
		value := s.load(x)
		counts := m.compare(zero, less, m.abs(value))
		v, total, least, most := m.keep(counts, s.load(u)), s.load(squares), s.load(low), s.load(high)
		m.addProduct(total, v, v)
		s.store(squares, total)
		s.store(sum, m.add(v, s.load(sum)))
		s.store(count, m.add(m.keep(counts, one), s.load(count)))
		s.store(low, m.choose(counts, m.min(least, value), least))
		s.store(high, m.choose(counts, m.max(most, value), most))
	})
}

func descend(m *machine) {
	theta, rest, squares := m.integer("theta"), m.integer("rest"), m.integer("squares")
	u, sizes := m.integer("u"), m.integer("size")
	slope, l1, l2, share := m.scalar("slope"), m.scalar("l1"), m.scalar("l2"), m.scalar("share")
	zero, flush := m.zero(), m.flusher()
	m.each(m.length("theta"), 1, func(s span) {
		old, size, g, total := s.load(theta), s.load(sizes), m.mul(slope, s.load(u)), s.load(squares)
		m.addProduct(total, g, g)
		s.store(squares, total)
		m.addProduct(g, l2, old)
		next, reach, others := m.sub(old, m.mul(size, g)), m.mul(l1, size), s.load(rest)
		next = flush(m.sub(next, m.min(reach, m.max(m.sub(zero, reach), next))))
		s.store(theta, next)
		m.addProduct(others, share, m.sub(old, next))
		s.store(rest, others)
	})
}

func prefetchRecords(m *machine) {
	first, size, indices, n := m.integer("first"), m.integer("size"), m.integer("indices"), m.length("indices")
	m.countDown(n, 1, func() {
		record := m.GP64()
		m.MOVLQZX(operand.Mem{Base: indices, Index: n, Scale: 4}, record)
		m.IMULQ(size, record)
		m.ADDQ(first, record)
		m.PREFETCHT0(at(record, 0))
		m.PREFETCHT0(operand.Mem{Base: record, Index: size, Scale: 1, Disp: -1})
	})
}
