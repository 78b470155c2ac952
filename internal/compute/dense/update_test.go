package dense

import (
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// A factor that columns join and leave must go on solving their equations, even where they depend on each other.
func TestRefactorize(t *testing.T) {
	const n, rank = 60, 35
	rng, root, h := rand.New(rand.NewPCG(1, 2)), mat.NewDense(n, rank, nil), NewMatrix(n)
	root.Apply(func(int, int, float64) float64 { return rng.NormFloat64() }, root)
	mat.NewDense(n, n, h.Data).Mul(root, root.T())
	var c Cholesky
	chosen := make([]bool, n)
	for range 200 {
		for range []int{1, 3, 80}[rng.IntN(3)] {
			j := rng.IntN(n)
			chosen[j] = !chosen[j]
		}
		var free []int
		g := make([]float64, n)
		for j := range n {
			if chosen[j] {
				free = append(free, j)
				floats.AddScaled(g, rng.NormFloat64(), h.Row(j))
			}
		}
		if err := c.Refactorize(t.Context(), h, free); err != nil || len(c.Nulls) != max(len(free)-rank, 0) {
			t.Fatalf("%d of %d columns were left out, with the error %v", len(c.Nulls), len(free), err)
		}
		x := c.Solve(g)
		for j := range n {
			if residual := floats.Dot(h.Row(j), x) - g[j]; residual*residual > 1e-12 || !chosen[j] && x[j] != 0 {
				t.Fatalf("column %d has the value %g and the residual %g", j, x[j], residual)
			}
		}
	}
}
