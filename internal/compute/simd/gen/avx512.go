package main

import (
	"math"
	"slices"

	"github.com/mmcloughlin/avo/operand"
)

var avx512Set = &instructionSet{
	name: "AVX512", bytes: 64, narrow: avx2Set,
	backend: func(m *machine) backend { return avx512{avx2{m.code, m}} },
}

// avx512 is the back end for AVX-512, as far as it differs from AVX2. A mask is a K register.
type avx512 struct{ avx2 }

func (x avx512) sum(v vector) vector {
	upper := x.m.newVector()
	x.VEXTRACTF64X4(operand.U8(1), v, upper.AsY())
	x.op("VADDP?", upper.AsY(), v.AsY(), v.AsY())
	x.VEXTRACTF32X4(operand.U8(1), v.AsY(), upper.AsX())
	return x.sumHalves(v, upper)
}

func (x avx512) toSingle(v vector) vector {
	x.VCVTPD2PS(v, v.AsY())
	return v
}

func (x avx512) compare(a vector, p predicate, b vector) mask {
	k := x.K()
	x.op("VCMPP?", x86Predicates[p], b, a, k)
	return k
}

func (x avx512) choose(k mask, yes, no vector) vector { return x.value("VBLENDMP?", yes, no, k) }
func (x avx512) keep(k mask, v vector) vector         { return x.value("VMOVAP?_Z", v, k) }

func (x avx512) firstLanes(n integer) mask {
	lanes, k := x.avx2.firstLanes(n), x.K()
	x.op("VPMOV#2M", lanes, k)
	return k
}

var maskedMove = map[int]string{4: "VMOVUPS", 8: "VMOVUPD"}

func (x avx512) loadMasked(from operand.Mem, k mask) vector { return x.loadLanes(from, x.m.size, k) }

func (x avx512) loadLanes(from operand.Mem, size int, k mask) vector {
	return x.value(maskedMove[size]+"_Z", from, k)
}

func (x avx512) storeLanes(to operand.Mem, v vector, size int, k mask) {
	x.op(maskedMove[size], v, k, to)
}

// falling returns the function e⁻ʰ, for a moderate float64. Two vectors hold a table of 2ᵏ for k in
// sixteenths, which leaves a short series for eʳ in −h = k·log 2 + r.
func (x avx512) falling() func(h vector) vector {
	m := x.m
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
		shifted, minusR, value := x.value("VMOVAPD", shifter), x.value("VMOVAPD", h), x.value("VMOVAPD", series[0])
		m.addProduct(shifted, h, toK)
		k := m.sub(shifted, shifter)
		m.addProduct(minusR, k, ln2)
		for _, c := range series[1:] {
			value = m.mulAdd(value, minusR, c)
		}
		x.VPERMI2PD(high, low, shifted)
		return x.value("VSCALEFPD", k, m.mul(value, shifted))
	}
}
