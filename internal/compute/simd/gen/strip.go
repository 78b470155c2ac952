package main

func init() {
	file("strip", kernel{"strip", "func(rows, cols, depth int, a []T, down, across int, b []T, ldb int, c []T, ldc int)", strip})
}

// strip multiplies A by a B that is at most rowVectors wide, a row at a time. It reads
// more than panel does, but has nothing to set up. Under AVX2 its width is whole vectors.
func strip(m *machine) {
	a, down, across := m.integer("a"), m.stride("down"), m.stride("across")
	ldb, c, ldc := m.stride("ldb"), m.integer("c"), m.stride("ldc")
	rows, cols, done := m.integer("rows"), m.integer("cols"), m.label("done")
	var edge mask
	if m.avx512 {
		edge = m.lastLanes(cols)
	}
	for vectors := 1; vectors <= rowVectors; vectors++ {
		masked := func(j int) bool { return m.avx512 && j == vectors-1 }
		m.CMPQ(cols, imm(vectors*m.lanes()))
		m.unless(m.JGT, func() {
			m.repeat(rows, func() {
				sums, x, b := make([]vector, vectors), m.copy(a), m.integer("b")
				for j := range sums {
					sums[j] = m.zero()
				}
				m.repeat(m.integer("depth"), func() {
					factor := m.broadcast(at(x, 0))
					for j, sum := range sums {
						if masked(j) {
							m.addProduct(sum, factor, m.loadMasked(at(b, j*m.bytes()), edge))
						} else {
							m.addProduct(sum, factor, at(b, j*m.bytes()))
						}
					}
					m.ADDQ(across, x)
					m.ADDQ(ldb, b)
				})
				for j, sum := range sums {
					if masked(j) {
						m.storeMasked(at(c, j*m.bytes()), sum, edge)
					} else {
						m.store(at(c, j*m.bytes()), sum)
					}
				}
				m.ADDQ(down, a)
				m.ADDQ(ldc, c)
			})
			m.JMP(done)
		})
	}
	m.mark(done)
}
