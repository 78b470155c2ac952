package gp

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
)

// eachLayout calls f with indexes of sites that are uniform, full of ties and repeats,
// or spread over many scales.
func eachLayout(t *testing.T, f func(x *index)) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, draw := range []func() float64{
		random.Float64,
		func() float64 { return float64(random.IntN(8)) },
		func() float64 { return math.Exp(20 * random.Float64()) },
	} {
		for dim := 1; dim <= 3; dim++ {
			sites := Rows{make([]float64, (1+random.IntN(400))*dim), dim}
			for i := range sites.Data {
				sites.Data[i] = draw()
			}
			x, err := newIndex(t.Context(), nil, sites, metric{})
			if err != nil {
				t.Fatal(err)
			}
			f(x)
		}
	}
}

// squaresTo returns the squared distances from one site to the first ranks, sorted.
func squaresTo(x *index, rank int, ranks []int32) (squares []float64) {
	for _, other := range ranks {
		if other >= 0 {
			squares = append(squares, squaredDistance(x.points.Row(rank), x.points.Row(int(other))))
		}
	}
	slices.Sort(squares)
	return squares
}

func TestNeighboursAreTheNearestEarlierSites(t *testing.T) {
	const k = 7
	eachLayout(t, func(x *index) {
		lists := x.neighbours(t.Context(), nil, nil, k, 0, true)
		for rank := range x.rows {
			list := lists[rank*k:][:k]
			got, want := squaresTo(x, rank, list), squaresTo(x, rank, dense.Sequence[int32](rank))[:min(k, rank)]
			if int(slices.Max(list)) >= rank || !floats.EqualApprox(got, want, 1e-5) {
				t.Fatalf("rank %d has the neighbours %v at %v, want them at %v", rank, list, got, want)
			}
		}
	})
}

func TestOrderIsNearlyMaxMin(t *testing.T) {
	eachLayout(t, func(x *index) {
		if !slices.Equal(slices.Sorted(slices.Values(x.rows)), dense.Sequence[int32](len(x.rows))) {
			t.Fatal("the order is no permutation")
		}
		narrowest := math.Inf(1)
		for rank := 1; rank < len(x.rows); rank++ {
			gap := squaresTo(x, rank, dense.Sequence[int32](rank))[0]
			if gap*shrink > narrowest || (gap == 0) != (rank >= x.distinct) {
				t.Fatalf("rank %d, of %d distinct, has the squared gap %v after one of %v", rank, x.distinct, gap, narrowest)
			}
			narrowest = min(narrowest, gap)
		}
	})
}

func TestTableMatchesTheCorrelation(t *testing.T) {
	for _, nu := range []float64{0.05, 0.5, 1, 2.5, covariance.MaxSmoothness} {
		table := newTable(form{smoothness: nu})
		for h := 300.0; h > 1e-5; h /= 1.0237 {
			var got [4][1]simd.Quad
			x := []simd.Quad{{h * h}}
			table.cover(h * h)
			table.common.Evaluate(got[0][:], got[1][:], x)
			table.rare.Evaluate(got[2][:], got[3][:], x)
			r, dLogRange, dNu := covariance.Correlation(nu, h)
			for f, miss := range []float64{got[0][0][0] - r, got[1][0][0] - dLogRange, got[2][0][0] - nu*dNu} {
				if !(math.Abs(miss) < []float64{1e-13, 1e-12, 1e-12}[f]) {
					t.Fatalf("ν = %v, h = %v: function %d is off by %v", nu, h, f, miss)
				}
			}
		}
	}
}

// NeverExact makes posteriors sparse at any size, until its result is called.
func NeverExact() (restore func()) {
	before := mostExact
	mostExact = make([]int, len(before))
	return func() { mostExact = before }
}
