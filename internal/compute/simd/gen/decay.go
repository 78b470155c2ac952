package main

import (
	"math"
	"slices"
)

func init() { file("decay", kernel{"Decay", decay}, kernel{"Quotients", quotients}) }

func decay(m *machine) {
	r, slope, squares := m.integer("r"), m.integer("slope"), m.integer("squares")
	farthest, falling := m.constant(46), m.falling() // as in decay.go
	// Only the wider set has the registers for several chains.
	m.interleave(m.length("r"), m.lanes()/2-1, func(s span) {
		h := m.min(farthest, m.sqrt(s.load(squares)))
		value := m.keep(m.compare(h, less, farthest), falling(h))
		s.store(slope, m.mul(h, value))
		s.store(r, value)
	})
}

// falling returns the function e⁻ʰ, for a moderate float64. The widest vectors hold a table of 2ᵏ for k in
// sixteenths, which leaves a short series for eʳ in −h = k·log 2 + r.
func (m *machine) falling() func(h vector) vector {
	if !m.avx512 {
		return func(h vector) vector { return m.exp(m.sub(m.zero(), h)) }
	}
	powers := []float64{1} // from roots, which are the same on every CPU
	for root := math.Sqrt2; len(powers) < 16; root = math.Sqrt(root) {
		for _, power := range powers {
			powers = append(powers, power*root)
		}
	}
	slices.Sort(powers)
	var words []uint64
	for _, power := range powers {
		words = append(words, m.bitsOf(power))
	}
	table := m.table("sixteenths", words...)
	low, high := m.load(table), m.load(table.Offset(64))
	shifter, toK, ln2 := m.constant(0x1.8p48), m.constant(-math.Log2E), m.constant(math.Ln2)
	taylor := []float64{1, -1, 1.0 / 2, -1.0 / 6, 1.0 / 24, -1.0 / 120, 1.0 / 720, -1.0 / 5040} // of e⁻ˣ
	var series []vector
	for _, c := range slices.Backward(economize(taylor, 6, math.Ln2/32)) {
		series = append(series, m.constant(c))
	}
	return func(h vector) vector {
		// Adding the shifter rounds k to sixteenths, and leaves those in the low bits.
		shifted, minusR, value := m.value("VMOVAPD", shifter), m.value("VMOVAPD", h), m.value("VMOVAPD", series[0])
		m.addProduct(shifted, h, toK)
		k := m.sub(shifted, shifter)
		m.addProduct(minusR, k, ln2)
		for _, c := range series[1:] {
			m.mulAdd(value, minusR, c)
		}
		m.VPERMI2PD(high, low, shifted)
		return m.value("VSCALEFPD", k, m.mul(value, shifted))
	}
}

func quotients(m *machine) {
	const tiny = 1e-300 // as in decay.go
	x, y, least := m.integer("x"), m.integer("y"), m.constant(tiny)
	m.each(m.length("x"), 2, func(s span) { s.store(x, m.div(s.load(y), m.max(least, s.load(x)))) })
}
