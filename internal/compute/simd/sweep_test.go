package simd

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
)

// randomSweep returns a sweep whose rows and coefficients end at guard pages.
func randomSweep(t *testing.T, seed uint64) *Sweep {
	const rows, steps = 9, 50
	rng := rand.New(rand.NewPCG(seed, 0))
	numbers := func(n int, low, high float64) []float64 { return guarded(t, uniform[float64](rng, n, low, high), true) }
	cols := int(1 + seed/16)
	s := &Sweep{Cols: cols, Stride: cols + 1, W: numbers(cols, -1, 1), Intercept: 0.3, InterceptRate: float64(seed / 32 % 2),
		Eta: numbers(steps, 0, 0.1), Scales: numbers(steps+1, 0.5, 1), Z: numbers(steps, 0, 1)}
	size := rows*s.Stride - 1
	if seed&1 != 0 {
		s.Starts = []int{0}
		for range rows {
			for _, j := range rng.Perm(cols)[:rng.IntN(cols+1)] {
				s.Indices = append(s.Indices, int32(j))
			}
			s.Starts = append(s.Starts, len(s.Indices))
		}
		size = len(s.Indices)
	}
	if s.Values = numbers(size, -1, 1); seed%199 == 0 { // large data are prefetched in another way
		s.Values = slices.Concat(s.Values, make([]float64, 1<<20))
	}
	if seed&2 != 0 {
		s.Weights, s.WeightScale = numbers(rows, 0, 2), 0.7
	}
	if seed&4 != 0 {
		s.Offsets = numbers(rows, -9, 9)
		s.Offsets[0], s.Offsets[1] = 1e4, -1e4
	}
	if seed&8 != 0 {
		s.Mix, s.Shares, s.Rest = numbers(steps, 0, 1), numbers(steps, 0, 1), numbers(cols, -1, 1)
	} else if seed%3 == 0 {
		s.Thresholds = numbers(steps, 0.1, 0.3)
		slices.Sort(s.Thresholds)
	}
	for range rows {
		s.Y = append(s.Y, math.Copysign(1, rng.NormFloat64()))
	}
	for range steps + rng.IntN(3) {
		s.Rows = append(s.Rows, rng.IntN(rows))
	}
	s.Rows = guarded(t, s.Rows, true)
	return s
}

func TestSweep(t *testing.T) {
	outcome := func(s *Sweep) []float64 {
		all := slices.Concat(s.W, s.Rest, s.Z, []float64{s.Intercept, s.Average})
		for j := 0; j < len(s.W) && s.Thresholds != nil; j++ {
			all[j] = soft(all[j], slices.Max(s.Thresholds))
		}
		return all
	}
	eachSet(t, func(t *testing.T) {
		for seed := range uint64(16 * 36) {
			want, whole, stepwise := randomSweep(t, seed), randomSweep(t, seed), randomSweep(t, seed)
			sweepLogisticGo(want)
			SweepLogistic(whole)
			z := Advance(stepwise, 0, 0)
			for k := range stepwise.Z {
				y := stepwise.Y[stepwise.Rows[k]]
				z = Advance(stepwise, k+1, -y/(1+math.Exp(y*z)))
			}
			for _, got := range []*Sweep{whole, stepwise} {
				if !floats.EqualApprox(outcome(got), outcome(want), 1e-14) {
					t.Fatalf("seed %d: got %v, want %v", seed, outcome(got), outcome(want))
				}
			}
		}
	})
}

func TestLogisticSlope(t *testing.T) {
	for z := -800.0; z < 800; z += 0.0137 {
		for _, y := range []float64{-1, 1} {
			got, want := LogisticSlope(z, y), -y/(1+math.Exp(y*z))
			if !(math.Abs(got-want) <= 1e-15*(2+math.Abs(z))*math.Abs(want)+1e-150) {
				t.Fatalf("the slope at %v for the label %v is %v, want %v", z, y, got, want)
			}
		}
	}
	if LogisticSlope(math.Inf(-1), 1) != -1 || !math.IsNaN(LogisticSlope(math.NaN(), 1)) {
		t.Error("a predictor that is not finite has the wrong slope")
	}
}
