package main

import "github.com/mmcloughlin/avo/operand"

func init() {
	file("strip", kernel{"strip", "func(rows, cols, depth int, a []T, down, across int, b []T, ldb int, c []T, ldc int)", strip})
}

// strip multiplies A by a B that is at most rowVectors wide, a row at a time. It reads
// more than panel does, but has nothing to set up. Under AVX2 its width is whole vectors.
func strip(m *machine) {
	a, down, across := m.integer("a"), m.stride("down"), m.stride("across")
	ldb, c, ldc := m.stride("ldb"), m.integer("c"), m.stride("ldc")
	rows, cols, done := m.integer("rows"), m.integer("cols"), m.label("done")
	load := func(row integer, j int, _ bool) operand.Op { return at(row, j*m.bytes()) }
	store := func(j int, v vector, _ bool) { m.store(at(c, j*m.bytes()), v) }
	if m.avx512 {
		edge := m.lastLanes(cols)
		load = func(row integer, j int, last bool) operand.Op {
			if last {
				return m.loadMasked(at(row, j*m.bytes()), edge)
			}
			return at(row, j*m.bytes())
		}
		store = func(j int, v vector, last bool) {
			if last {
				m.storeMasked(at(c, j*m.bytes()), v, edge)
			} else {
				m.store(at(c, j*m.bytes()), v)
			}
		}
	}
	for vectors := 1; vectors <= rowVectors; vectors++ {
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
						m.addProduct(sum, factor, load(b, j, j == vectors-1))
					}
					m.ADDQ(across, x)
					m.ADDQ(ldb, b)
				})
				for j, sum := range sums {
					store(j, sum, j == vectors-1)
				}
				m.ADDQ(down, a)
				m.ADDQ(ldc, c)
			})
			m.JMP(done)
		})
	}
	m.mark(done)
}

// repeat runs body n times, which is at least once, and uses n up.
func (m *machine) repeat(n integer, body func()) {
	top := m.label("loop")
	m.mark(top)
	body()
	m.DECQ(n)
	m.JNE(top)
}
