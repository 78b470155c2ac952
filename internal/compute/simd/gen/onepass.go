package main

import "math"

func init() {
	file("onepass",
		kernel{"Centre", centre},
		kernel{"tally", tally},
		kernel{"Descend", descend},
		kernel{"prefetchRecords", prefetchRecords},
	)
}

func centre(m *machine) {
	u, x, centre, scale := m.integer("u"), m.integer("x"), m.integer("centre"), m.integer("scale")
	theta, dots, sums := m.integer("theta"), []vector{m.zero(), m.zero()}, []vector{m.zero(), m.zero()}
	m.each(m.length("u"), len(sums), func(s span) {
		v := m.sub(s.load(x), s.load(centre))
		s.store(u, v)
		m.addProduct(dots[s.slot], v, s.load(theta))
		scaled := m.mul(v, s.load(scale))
		square := m.mul(scaled, scaled)
		m.addProduct(sums[s.slot], square, square)
	})
	m.result(m.sum(m.add(dots[0], dots[1])))
	fourths := firstLane(m.sum(m.add(sums[0], sums[1])))
	m.store(at(m.integer("fourths"), 0), fourths)
}

func tally(m *machine) {
	centres, count, sum, squares := m.integer("centre"), m.integer("count"), m.integer("sum"), m.integer("squares")
	low, high, x, zero, one := m.integer("low"), m.integer("high"), m.integer("x"), m.zero(), m.constant(1)
	m.each(m.length("centre"), 1, func(s span) {
		centre, n, first, second := s.load(centres), s.load(count), s.load(sum), s.load(squares)
		least, most, starts := s.load(low), s.load(high), m.integer("starts")
		m.repeat(m.length("starts"), func() {
			value := s.load(m.locate(m.element(x, m.copy(at(starts, 0)))))
			counts := m.compare(zero, less, m.abs(value))
			u := m.keep(counts, m.sub(value, centre))
			m.addProduct(n, m.keep(counts, one), one)
			m.addProduct(first, u, one)
			m.addProduct(second, u, u)
			m.update(opMin, least, m.choose(counts, value, m.constant(math.Inf(1))))
			m.update(opMax, most, m.choose(counts, value, m.constant(math.Inf(-1))))
			m.advance(imm(8), starts)
		})
		s.store(count, n)
		s.store(sum, first)
		s.store(squares, second)
		s.store(low, least)
		s.store(high, most)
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
		record := m.index(indexed(indices, n, 4))
		m.multiply(record, size)
		m.increase(record, first)
		m.fetch(at(record, 0))
		m.fetch(indexed(record, size, 1).Offset(-1))
	})
}
