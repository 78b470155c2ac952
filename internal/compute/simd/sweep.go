package simd

import (
	"iter"
	"math"
	"slices"
)

// A Sweep is a stretch of gradient steps on a linear model, each on one row.
// The coefficients are W times a scale, which absorbs their shrinking. For
// i = Rows[k], step k is
//
//	Z[k] = Scales[k]·xᵢ·W + Intercept + Offsets[i]
//	a    = −Eta[k]·Weights[i]·WeightScale·slope(Z[k], Y[i])/Scales[k+1]
//	W         += a·xᵢ
//	Rest      −= a·Shares[k]·xᵢ
//	Average   += Mix[k]·(Intercept − Average)
//	Intercept += a·Scales[k+1]·InterceptRate
//
// With Thresholds, which rule out Mix, step k works on W soft-thresholded by
// Thresholds[k], and then moves what it changed that far from zero again.
//
// There is a step for each element of Z, and at least one. Any further Rows are
// only prefetched. Nothing checks that the slices are long enough.
type Sweep = struct {
	// The rows are sparse, as in sparse.CSR, unless Starts is nil.
	Values       []float64
	Indices      []int32
	Starts       []int
	Cols, Stride int

	Y, Weights, Offsets []float64 // the last two may be nil
	WeightScale         float64

	W, Rest                           []float64
	Intercept, Average, InterceptRate float64

	Rows                                    []int
	Eta, Mix, Scales, Shares, Thresholds, Z []float64 // without Mix, Rest and Average are left alone
}

// sweepLogisticGo takes all the steps, with the slope −y/(1 + exp(y·z)).
func sweepLogisticGo(s *Sweep) {
	z := advanceGo(s, 0, 0)
	for k := range s.Z {
		z = advanceGo(s, k+1, LogisticSlope(z, s.Y[s.Rows[k]]))
	}
}

// LogisticSlope returns −y/(1 + exp(y·z)) in about half the time that math.Exp takes, for a step that the next
// must wait for. With y·z = (n + x)·log 2 for an integer n, it takes 2ˣ = (even + odd)/(even − odd) from Padé.
func LogisticSlope(z, y float64) float64 {
	const (
		l     = math.Ln2
		limit = 500             // keeps 2ⁿ and its products normal numbers
		shift = 0x1.8p52 + 1023 // rounds a sum to an integer, whose low bits are the exponent of 2ⁿ
	)
	u := z * (y * math.Log2E)
	if math.Abs(u) > limit {
		u = math.Copysign(limit, u)
	}
	shifted := u + shift
	x, power := u-(shifted-shift), math.Float64frombits(math.Float64bits(shifted)<<52)
	square := x * x
	fourth := square * square
	even := 1 + square*(l*l/9) + fourth*(l*l*l*l/1008)
	odd := x*(l/2) + square*(x*(l*l*l/72)) + fourth*(x*(l*l*l*l*l/30240))
	return -y * (even - odd) / (even*(power+1) + odd*(power-1))
}

// advanceGo ends step k − 1 with the slope, and returns Z[k]. Call it for each k
// from 0 to len(Z).
func advanceGo(s *Sweep, k int, slope float64) float64 {
	if k > 0 {
		i, a := s.Rows[k-1], -s.Eta[k-1]*slope/s.Scales[k]
		if s.Weights != nil {
			a *= s.Weights[i] * s.WeightScale
		}
		if s.Thresholds == nil {
			addRow(s, i, a, s.W)
		} else {
			for j, x := range rowOf(s, i) {
				w := soft(s.W[j], s.Thresholds[k-1]) + a*x
				s.W[j] = w + math.Copysign(s.Thresholds[k-1], w)
			}
		}
		if s.Mix != nil {
			addRow(s, i, -a*s.Shares[k-1], s.Rest)
			s.Average += s.Mix[k-1] * (s.Intercept - s.Average)
		}
		s.Intercept += a * s.Scales[k] * s.InterceptRate
	}
	if k == len(s.Z) {
		return 0
	}
	i := s.Rows[k]
	var dot float64
	if s.Thresholds == nil {
		dot = dotRow(s, i)
	} else {
		for j, x := range rowOf(s, i) {
			dot += x * soft(s.W[j], s.Thresholds[k])
		}
	}
	s.Z[k] = s.Scales[k]*dot + s.Intercept
	if s.Offsets != nil {
		s.Z[k] += s.Offsets[i]
	}
	return s.Z[k]
}

func soft(x, threshold float64) float64 { return x - min(max(x, -threshold), threshold) }

// rowOf yields the columns and values that are stored for row i.
func rowOf(s *Sweep, i int) iter.Seq2[int, float64] {
	if s.Starts == nil {
		return slices.All(s.Values[i*s.Stride:][:s.Cols])
	}
	return func(yield func(int, float64) bool) {
		for at := s.Starts[i]; at < s.Starts[i+1]; at++ {
			if !yield(int(s.Indices[at]), s.Values[at]) {
				return
			}
		}
	}
}

func dotRow(s *Sweep, i int) (sum float64) {
	if s.Starts == nil {
		return Dot(s.Values[i*s.Stride:][:s.Cols], s.W)
	}
	values := s.Values[s.Starts[i]:s.Starts[i+1]]
	for at, j := range s.Indices[s.Starts[i]:][:len(values)] {
		sum += values[at] * s.W[j]
	}
	return sum
}

func addRow(s *Sweep, i int, a float64, w []float64) {
	if s.Starts == nil {
		Axpy(a, s.Values[i*s.Stride:][:s.Cols], w)
		return
	}
	values := s.Values[s.Starts[i]:s.Starts[i+1]]
	for at, j := range s.Indices[s.Starts[i]:][:len(values)] {
		w[j] += a * values[at]
	}
}
