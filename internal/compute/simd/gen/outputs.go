package main

func init() {
	file("outputs",
		kernel{"addRows", addRows},
		kernel{"addToRows", addToRows},
	)
}

// eachListedRow runs body on each value and the row of w that its index names. There is at least one.
func (m *machine) eachListedRow(body func(value vector, row integer)) {
	values, indices, w, k := m.integer("values"), m.integer("indices"), m.integer("w"), m.counter()
	m.repeat(m.length("values"), func() {
		row := m.index(indexed(indices, k, 4))
		m.multiply(row, m.address("stride"))
		m.assignAddress(row, m.element(w, row))
		body(m.broadcast(m.element(values, k)), row)
		m.increment(k)
	})
}

// prefetchListedRows starts loading as much of each as the named slice is long. They are scattered, and the waits then overlap.
func (m *machine) prefetchListedRows(name string) {
	m.eachListedRow(func(_ vector, row integer) { m.prefetchUpTo(row, m.locate(m.element(row, m.length(name)))) })
}

func addRows(m *machine) {
	m.prefetchListedRows("z")
	z := m.integer("z")
	m.each(m.length("z"), 1, func(s span) {
		sum := s.load(z)
		m.eachListedRow(func(value vector, row integer) { m.addProduct(sum, value, s.load(row)) })
		s.store(z, sum)
	})
}

func addToRows(m *machine) {
	m.prefetchListedRows("a")
	m.eachListedRow(func(value vector, row integer) {
		a := m.integer("a")
		m.each(m.length("a"), 1, func(s span) {
			sum := s.load(row)
			m.addProduct(sum, value, s.load(a))
			s.store(row, sum)
		})
	})
}
