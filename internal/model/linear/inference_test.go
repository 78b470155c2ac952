package linear_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
)

func infer(t *testing.T, m sgd.Linear, data sgd.Data) *sgd.Inference {
	t.Helper()
	return sgdtest.Must(m.Infer(t.Context(), data, nil))(t)
}

func TestInferredIntervalsCover(t *testing.T) {
	slopes := []float64{1, math.Cos(1)} // those of modelFamily.simulate
	truth := func(intercept, scale float64) []float64 {
		return []float64{intercept, scale * slopes[0], scale * slopes[1]}
	}
	softmax := func(r *rand.Rand, z float64) float64 {
		return distuv.NewCategorical([]float64{1, math.Exp(z), math.Exp(-z)}, r).Rand()
	}
	families := slices.Clone(allFamilies)
	families[1].draw = softmax
	for k, want := range [][]float64{
		truth(0.5, 1), append(truth(0.5, 1), truth(-0.5, -1)...), truth(0.5, 1), truth(0.25, 0.5), truth(0.5, 1), truth(0.5, 1),
	} {
		if testing.Short() && k != 2 {
			continue
		}
		t.Run(families[k].name, func(t *testing.T) {
			t.Parallel()
			const runs = 500
			var covered [2]float64
			for seed := range uint64(runs) {
				fit := infer(t, families[k].model, families[k].simulate(seed, 500, 2, 1))
				for kind, estimates := range []sgd.Estimates{fit.ModelBased, fit.Sandwich} {
					for j, want := range want {
						if lower, upper := estimates.Interval(j, 0.95); lower < want && want < upper {
							covered[kind]++
						}
					}
				}
			}
			floats.Scale(1/float64(runs*len(want)), covered[:])
			if min(covered[0], covered[1]) < 0.93 || max(covered[0], covered[1]) > 0.97 {
				t.Errorf("model-based and sandwich intervals cover %v", covered)
			}
		})
	}
}

func TestInferMatchesTheFormulas(t *testing.T) {
	const n = 30
	data := allFamilies[2].simulate(1, n, 2, 1)
	fit := infer(t, sgd.Linear{Loss: loss.Squared{}}, data)

	x := mapColumns(data, 3, func(_, j int, row []float64) float64 { return append([]float64{1}, row...)[j] }).X
	var bread, solver, scaled, sandwich mat.Dense
	var residuals mat.VecDense
	bread.Mul(x.T(), x)
	if err := bread.Inverse(&bread); err != nil {
		t.Fatal(err)
	}
	residuals.MulVec(x, mat.NewVecDense(3, fit.ModelBased.Values))
	residuals.SubVec(&residuals, mat.NewVecDense(n, data.Y))
	solver.Mul(&bread, x.T())
	scaled.Mul(&solver, mat.NewDiagDense(n, residuals.RawVector().Data))
	sandwich.Mul(&scaled, scaled.T())
	bread.Scale(mat.Dot(&residuals, &residuals)/(n-3), &bread)
	if !mat.EqualApprox(fit.ModelBased.Covariance, &bread, 1e-10) || !mat.EqualApprox(fit.Sandwich.Covariance, &sandwich, 1e-10) {
		t.Errorf("the covariances are %v and %v", fit.ModelBased.Covariance, fit.Sandwich.Covariance)
	}
	_, upper := fit.ModelBased.Interval(1, 0.95)
	wantNear(t, "Student's quantile", (upper-fit.ModelBased.Values[1])/fit.ModelBased.StdErr[1], 2.051831, 1e-6)
	mean := floats.Sum(data.Y) / n
	wantNear(t, "the null deviance", fit.NullDeviance, floats.Dot(data.Y, data.Y)-n*mean*mean, 1e-9)
}

func TestPoissonDevianceIsThatOfItsMeanCounts(t *testing.T) {
	data := allFamilies[3].simulate(1, 500, 2, 1)
	fit := infer(t, allFamilies[3].model, data)
	var deviance float64
	for i, mean := range sgdtest.Must(fit.Model.Predict(data.X))(t) {
		y := data.Y[i]
		deviance += 2 * (y*math.Log(max(y, 1)/mean) - y + mean)
	}
	wantNear(t, "the deviance", fit.Deviance, deviance, 1e-9)
}

func TestInferWithWeightsSparseRowsAndRanks(t *testing.T) {
	for _, family := range allFamilies[:5] {
		data := family.simulate(1, 200, 3, 0.7)
		var repeats []int
		for i := range data.Y {
			repeats = append(repeats, slices.Repeat([]int{i}, i%4)...)
		}
		want := infer(t, family.model, selectRows(data, repeats))
		for i := range data.Y {
			data.Weights = append(data.Weights, float64(i%4))
		}
		sgdtest.Ranks(3, func(rank *sgdtest.Rank) {
			order := orderByLabel(data)
			shard := selectRows(asSparse(data), [][]int{order[:50], nil, order[50:]}[rank.Rank()])
			shard.WeightKind = sgd.Repeats
			got, err := family.model.Infer(t.Context(), shard, &sgd.Settings{Cluster: rank})
			if err != nil {
				t.Error(err)
			} else if !floats.EqualApprox(got.ModelBased.StdErr, want.ModelBased.StdErr, 1e-4) || !floats.EqualApprox(got.Sandwich.StdErr, want.Sandwich.StdErr, 1e-4) {
				t.Errorf("%s: got\n%v\nwant\n%v", family.name, got, want)
			}
		})
	}
}

func TestInferNamesAliasedColumns(t *testing.T) {
	for _, family := range allFamilies[:6] {
		tame := family.simulate(1, 400, 3, 1)
		data := mapColumns(tame, 6, func(_, j int, x []float64) float64 {
			return []float64{x[0], 7, x[1], 0.3*x[0] - 1e3*x[1] + 5, x[2], 0}[j]
		})
		got, want := infer(t, family.model, data), infer(t, family.model, tame)
		if !slices.Equal(got.Model.Aliased, []int{1, 3, 5}) || got.Model.Separated != nil || got.Model.Coef.At(0, 3) != 0 || got.Parameters != want.Parameters {
			t.Errorf("%s: aliased %v, separated %v", family.name, got.Model.Aliased, got.Model.Separated)
		}
		if !strings.Contains(got.String(), "NA aliased") || want.Model.Aliased != nil {
			t.Errorf("%s: the summary is\n%v", family.name, got)
		}
		if stdErr := slices.DeleteFunc(got.Sandwich.StdErr, math.IsNaN); family.name != "median" && !floats.EqualApprox(stdErr, want.Sandwich.StdErr, 1e-4) {
			t.Errorf("%s: the other errors are %v, want %v", family.name, stdErr, want.Sandwich.StdErr)
		}
	}
}

func TestInferNamesARareSeparatedLevel(t *testing.T) {
	for _, k := range []int{0, 1, 3} {
		family := allFamilies[k]
		tame := family.simulate(1, 6000, 10, 1)
		data := appendColumn(tame, func(i int, _ []float64) float64 { return float64(max(0, min(1, 3-i))) })
		clear(data.Y[:3])
		tame.Weights = slices.Repeat([]float64{1}, 6000)
		clear(tame.Weights[:3])
		want := infer(t, family.model, tame)
		wantOptimumInAnyForm(t, family.name, family.model, data, (want.Model.Result.Loss*5997)/6000)

		got := infer(t, family.model, data)
		if !slices.Equal(got.Model.Separated, []int{10}) || got.Model.Aliased != nil || !strings.Contains(got.Sandwich.String(), "NA separated") {
			t.Errorf("%s: separated %v, aliased %v", family.name, got.Model.Separated, got.Model.Aliased)
		}
		if !floats.EqualApprox(got.ModelBased.StdErr[:11], want.ModelBased.StdErr[:11], 1e-4) {
			t.Errorf("%s: the other errors changed:\n%v", family.name, got)
		}
	}
}

func TestInferRefuses(t *testing.T) {
	data := allFamilies[3].simulate(1, 1000, 2, 0.2)
	for want, m := range map[string]sgd.Linear{
		"penalty": {Loss: loss.Squared{}, L2: 1},
		"kinked":  {Loss: tube{}},
		"ties":    {Loss: loss.Quantile{Tau: 0.5}},
	} {
		if _, err := m.Infer(t.Context(), data, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := (sgd.Poisson{}).Infer(t.Context(), data, &sgd.Settings{Iterations: 1}); err == nil {
		t.Error("a fit that was cut short has standard errors")
	}
}
