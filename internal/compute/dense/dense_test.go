package dense

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

func normals(random *rand.Rand, n int) []float64 {
	x := make([]float64, n)
	for i := range x {
		x[i] = random.NormFloat64()
	}
	return x
}

// gram returns a random positive semi-definite matrix, whose rank is at most rows.
func gram(random *rand.Rand, rows, n int) Matrix {
	h := NewMatrix(n)
	for range rows {
		x := normals(random, n)
		for j := range n {
			floats.AddScaled(h.Row(j), x[j], x)
		}
	}
	return h
}

func times(h Matrix, x []float64) []float64 {
	y := make([]float64, h.N)
	for j := range y {
		y[j] = floats.Dot(h.Row(j), x)
	}
	return y
}

func TestATriangleSolvesWithItsSum(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, n := range []int{1, 5, panel, panel + 1, 100} {
		h, sum := NewMatrix(n), Triangle{n, make([]float64, TriangleLength(n))}
		for range 10 + 5*n {
			slots := slices.DeleteFunc(Sequence[int32](n), func(int32) bool { return random.IntN(3) == 0 })
			x := normals(random, len(slots))
			sum.AddOuter(0.5, x, slots)
			for a, j := range slots {
				for b, k := range slots {
					h.Row(int(j))[k] += 0.5 * x[a] * x[b]
				}
			}
		}
		g := normals(random, n)
		if x := sum.Factorize(t.Context()).Solve(g); !floats.EqualApprox(times(h, x), g, 1e-9) {
			t.Errorf("%d rows: Hx is not g", n)
		}
	}
}

func TestFactorizeLeavesOutDependentColumns(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for n := 1; n < 40; n++ {
		rank := 1 + random.IntN(n)
		h := gram(random, rank, n)
		c, err := Factorize(t.Context(), h, Sequence[int](n))
		if err != nil || len(c.Nulls) != n-rank {
			t.Fatalf("%d columns of rank %d: %d nulls, error %v", n, rank, len(c.Nulls), err)
		}
		g := times(h, normals(random, n))
		x := c.Solve(g)
		if !floats.EqualApprox(times(h, x), g, 1e-7) {
			t.Errorf("%d columns of rank %d: Hx is not g", n, rank)
		}
		for _, null := range c.Nulls {
			if x[null.Column] != 0 || null.Vector[null.Column] != 1 || floats.Norm(times(h, null.Vector), 2) > 1e-7 {
				t.Errorf("%d columns of rank %d: column %d is no null", n, rank, null.Column)
			}
		}
	}
}

func TestFactorizeWithRidge(t *testing.T) {
	h := Matrix{2, []float64{1, 1.5, 1.5, 1}} // its least eigenvalue is −0.5
	c, added, err := FactorizeWithRidge(t.Context(), h, 1e-3)
	if err != nil || math.Abs(added-1) > 1e-12 || !floats.EqualApprox(c.Solve([]float64{2, 1.5}), []float64{1, 0}, 1e-12) {
		t.Errorf("added %v to get %v, error %v", added, h.Data, err)
	}
	h.Row(1)[0] = math.NaN()
	if _, _, err := FactorizeWithRidge(t.Context(), h, 1e-3); !errors.Is(err, ErrNotFinite) {
		t.Errorf("with a NaN, the error is %v", err)
	}
}

// randomQuadratic has a minimum, as its gradient is in the range of H unless it has bounds.
func randomQuadratic(random *rand.Rand, l1, bounds bool) *Quadratic {
	n := 1 + random.IntN(25)
	q := &Quadratic{H: gram(random, 1+random.IntN(2*n), n), X: normals(random, n), Fixed: random.IntN(2), Scale: 1e3}
	q.Grad = times(q.H, normals(random, n))
	q.Noise = slices.Repeat([]float64{1e-10}, n)
	if bounds {
		q.Grad = normals(random, n)
	}
	for j := range n {
		q.X[j] *= float64(random.IntN(2))
		if l1 {
			q.L1 = append(q.L1, float64(random.IntN(3))*random.Float64())
		}
		if bounds {
			q.Lower = append(q.Lower, q.X[j]-float64(random.IntN(3)))
			q.Upper = append(q.Upper, q.X[j]+float64(random.IntN(3)))
		}
	}
	return q
}

func TestMinimiseMeetsTheOptimalityConditions(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	for trial := range 2000 {
		q := randomQuadratic(random, trial&1 != 0, trial&2 != 0)
		step, err := q.Minimise(t.Context())
		if err != nil || !step.Solved || q.Fixed > 0 && step.D[0] != 0 {
			t.Fatalf("trial %d: %+v, error %v", trial, step, err)
		}
		hd, gain := times(q.H, step.D), 0.0
		for j := q.Fixed; j < q.H.N; j++ {
			d, x, slope, box := step.D[j], q.X[j]+step.D[j], q.Grad[j]+hd[j], q.bounds(j)
			gain -= d*(q.Grad[j]+hd[j]/2) + q.l1(j)*(math.Abs(x)-math.Abs(q.X[j]))
			up, down := slope+q.l1(j), -slope+q.l1(j) // the slopes of the model on each side
			if x < 0 {
				up = -down
			} else if x > 0 {
				down = -up
			}
			if d != box.clamp(d) || d < box.high && up < -1e-6 || d > box.low && down < -1e-6 {
				t.Fatalf("trial %d: parameter %d moves by %v in %v, where the slopes are %v and %v", trial, j, d, box, up, down)
			}
		}
		if math.Abs(gain-step.Gain) > 1e-8*(1+gain) {
			t.Fatalf("trial %d: the gain is %v, not %v", trial, gain, step.Gain)
		}
	}
}

func TestMinimiseHeedsItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, l1 := range [][]float64{nil, {0.1}} {
		q := Quadratic{H: Matrix{1, []float64{1}}, X: []float64{1}, Grad: []float64{-1}, L1: l1, Scale: 1}
		if _, err := q.Minimise(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("with L1 %v, the error is %v", l1, err)
		}
	}
}

// The two-loop recursion inverts the matrix that BFGS builds from the same pairs.
func TestPairsInvertBFGS(t *testing.T) {
	const n, memory, added = 8, 3, 5
	for _, free := range [][]float64{nil, {1, 0, 1, 1, 0, 1, 1, 1}} {
		random := rand.New(rand.NewPCG(3, 0))
		mask := func(x []float64) []float64 {
			if free != nil {
				floats.Mul(x, free)
			}
			return x
		}
		truth, h := gram(random, 3*n, n), NewMatrix(n)
		for j := range n {
			h.Row(j)[j] = 2
		}
		var pairs Pairs
		for k := range added {
			s := normals(random, n)
			y := times(truth, s)
			if k == added-2 { // both must pass over a pair whose curvature is negative
				floats.Scale(-1, y)
			}
			pairs.Add(s, y, memory)
			if k >= added-memory {
				h.UpdateBFGS(mask(s), mask(y), 0, math.Inf(1))
			}
		}
		g := mask(normals(random, n))
		x := slices.Clone(g)
		pairs.Solve(x, free, func(x []float64) { floats.Scale(0.5, x) })
		if got := times(h, x); !floats.EqualApprox(got, g, 1e-10) || h.Row(0)[0] == 2 {
			t.Errorf("free %v: Hx = %v, want %v", free, got, g)
		}
	}
}

func BenchmarkCholesky(b *testing.B) {
	const n = 200
	h := gram(rand.New(rand.NewPCG(4, 0)), 2*n, n)
	b.Run("dense", func(b *testing.B) {
		for b.Loop() {
			Factorize(b.Context(), h, Sequence[int](n))
		}
	})
	b.Run("gonum", func(b *testing.B) {
		for b.Loop() {
			new(mat.Cholesky).Factorize(mat.NewSymDense(n, h.Data))
		}
	})
}
