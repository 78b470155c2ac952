package main

import (
	"math"
	"slices"
)

func init() {
	file("math",
		kernel{"Exp", elementwise((*machine).exp)},
		kernel{"Log", elementwise((*machine).log)},
	)
}

// elementwise is the kernel that sets dst to f(x).
func elementwise(f func(*machine, vector) vector) func(*machine) {
	return func(m *machine) {
		dst, x := m.integer("dst"), m.integer("x")
		m.each(m.length("dst"), 1, func(s span) { s.store(dst, f(m, s.load(x))) })
	}
}

// layout returns the number of fraction bits and the exponent's bias.
func (m *machine) layout() (fraction int, bias float64) {
	return pick(m, 23, 52), pick(m, 127.0, 1023.0)
}

// ln2 returns log 2 in two parts, of which the first times any exponent is exact.
func (m *machine) ln2() (high, low float64) {
	const single, double = 0x1.62ep-1, 0x1.62e42feep-1
	return pick(m, single, double), pick(m, math.Ln2-single, math.Ln2-double)
}

// exp is eˣ, computed as 2ᵏ⁻¹·2eʳ with x = k·log 2 + r. The largest k then still has an
// exponent, and the smallest has the bits of zero, so that no result is subnormal.
func (m *machine) exp(x vector) vector {
	fraction, bias := m.layout()
	r := m.min(m.constant((bias+1.25)*math.Ln2), m.max(m.constant((1-bias)*math.Ln2), x))

	// Adding the shifter rounds to an integer, and leaves 2ᵏ⁻¹'s exponent in the low bits.
	shifter, shifted := m.constant(math.Ldexp(1.5, fraction)+bias-1), m.constant(math.Log2E)
	shifted = m.mulAdd(shifted, r, shifter)
	k := m.sub(shifted, shifter)
	high, low := m.ln2()
	m.subProduct(r, k, m.constant(high))
	m.subProduct(r, k, m.constant(low))

	series := []float64{2}
	for i := 1; i < 16; i++ {
		series = append(series, series[i-1]/float64(i))
	}
	series = append(series[:2], economize(series[2:], pick(m, 4, 9), math.Ln2/2)...)
	return m.mul(m.polynomial(r, series), m.value(opShiftLeft, shifted, imm(fraction)))
}

// log is the natural logarithm, computed as k·log 2 + 2·atanh(f/(2+f)) with x = 2ᵏ·(1+f).
func (m *machine) log(x vector) vector {
	fraction, bias := m.layout()
	unit := math.Ldexp(1, fraction)
	subnormal := m.compare(x, less, m.constant(math.Ldexp(1, 1-int(bias))))
	normal := m.choose(subnormal, m.mul(x, m.constant(unit)), x)

	// Split the bits so that 1+f lies between √½ and √2.
	root := m.bitsOf(math.Sqrt2 / 2)
	bits := m.value(opAddBits, normal, m.bits(m.bitsOf(1)-root))
	k := m.or(m.value(opShiftRight, bits, imm(fraction)), m.constant(unit))
	k = m.sub(m.sub(k, m.constant(unit+bias)), m.keep(subnormal, m.constant(float64(fraction))))
	least := m.bits(root)
	f := m.sub(m.value(opAddBits, m.and(bits, m.bits(1<<fraction-1)), least), m.constant(1))

	// 2·atanh(s) = f − s·(f − s²·(2/3 + 2s²/5 + …)), which keeps the leading term exact.
	even := atanhSeries(3, 14, pick(m, 4, 12), 3-2*math.Sqrt2)
	s := m.div(f, m.add(f, m.constant(2)))
	square := m.mul(s, s)
	rest := m.mulSub(m.polynomial(square, even), square, f)
	m.subProduct(f, s, rest)
	high, low := m.ln2()
	m.addProduct(f, k, m.constant(low))
	m.addProduct(f, k, m.constant(high))

	zero := m.zero()
	f = m.choose(m.compare(x, equal, zero), m.constant(math.Inf(-1)), f)
	f = m.choose(m.compare(x, equal, m.constant(math.Inf(1))), x, f)
	return m.choose(m.compare(x, notAtLeast, zero), m.constant(math.NaN()), f)
}

// atanhSeries returns 2/first + 2s²/(first+2) + …, from so many terms, as a polynomial in s²
// that is economized to the given degree in s.
func atanhSeries(first, terms, degree int, radius float64) (even []float64) {
	var series []float64
	for i := range terms {
		series = append(series, 2/float64(first+2*i), 0)
	}
	for pair := range slices.Chunk(economize(series, degree, radius), 2) {
		even = append(even, pair[0])
	}
	return even
}

// economize lowers a power series to the given degree with nearly the least error for |x| ≤ radius,
// by subtracting Chebyshev polynomials.
func economize(series []float64, degree int, radius float64) []float64 {
	c := slices.Clone(series)
	for n := len(c) - 1; n > degree; n-- {
		term := c[n]
		for j := 0; 2*j <= n; j++ {
			c[n-2*j] -= term
			// The conversion forbids fusing, so that every CPU generates the same digits.
			term = float64(term * -radius * radius * float64((n-2*j)*(n-2*j-1)) / float64(4*(j+1)*(n-j-1)))
		}
	}
	return c[:degree+1]
}
