package linear_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/sparse"
)

// correlate makes each column nearly the one before.
func correlate(data sgd.Data) sgd.Data {
	_, columns := data.X.Dims()
	return mapColumns(data, columns, func(_, j int, row []float64) float64 { return 3 + floats.Sum(row[max(j-30, 0):j+1])/4 })
}

// linkedFactors returns a number and two factors, in a ring that few rows hold together.
func linkedFactors(t *testing.T, family modelFamily) sgd.Data {
	const rows, workers, firms = 12_000, 2100, 150
	data, r := family.simulate(1, rows, 1, 1), rand.New(rand.NewPCG(1, 2))
	var b sparse.Builder
	for i := range rows {
		worker := r.IntN(workers)
		b.Add(0, 5+data.X.At(i, 0))
		b.Add(1+worker, 1)
		b.Add(1+workers+(worker+r.IntN(12)/11)%firms, 1)
		b.EndRow()
	}
	data.X = sgdtest.Must(b.Matrix(1 + workers + firms))(t)
	return data
}

// A cluster takes no factor, so it shows both the optimum and the passes that the diagonal needs.
func TestAFactorSparesPassesInEveryShape(t *testing.T) {
	for _, family := range []modelFamily{allFamilies[0], allFamilies[2]} {
		for name, data := range map[string]sgd.Data{
			"tall": correlate(family.simulate(1, 1200, 400, 1)), "wide": correlate(family.simulate(1, 150, 900, 1)),
			"factors": linkedFactors(t, family),
		} {
			for _, origin := range []bool{false, true} {
				t.Run(fmt.Sprint(family.name, "/", name, "/", origin), func(t *testing.T) {
					t.Parallel()
					m := family.model
					m.L2, m.NoIntercept = map[string]float64{"tall": 1e-3, "wide": 1e-2, "factors": 1e-6}[name], origin
					got := fit(t, m, data, &sgd.Settings{Workers: 1}).Result
					sgdtest.Ranks(1, func(rank *sgdtest.Rank) {
						want := fit(t, m, data, &sgd.Settings{Workers: 1, Cluster: rank}).Result
						wantNear(t, "F", got.Loss, want.Loss, 2e-8)
						if got.Passes > want.Passes*0.7 {
							t.Errorf("%.0f passes, against %.0f with no factor", got.Passes, want.Passes)
						}
					})
					if !slices.Equal(fit(t, m, data, &sgd.Settings{Workers: 3}).Result.Solution, got.Solution) {
						t.Error("three workers differ from one")
					}
					if !origin {
						wantSameAfterResumes(t, m, data, got)
					}
				})
			}
		}
	}
}
