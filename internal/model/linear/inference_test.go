package linear_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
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

func readTable(t *testing.T, name, weights string) sgd.Data {
	return sgdtest.Must(dataset.Open("testdata/"+name+".csv", &dataset.Options{Target: "y", Weights: weights}))(t)
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestInferMatchesR(t *testing.T) {
	var answers map[string]struct {
		Values, ModelBased, Sandwich   []float64
		Deviance, LogLikelihood, Delta float64
	}
	sgdtest.JSON(t, "testdata/errors.json", &answers)
	precisions, counts := readTable(t, "precisions", "w"), readTable(t, "shares", "trials")
	precisions.WeightKind, counts.WeightKind = sgd.Precisions, sgd.Precisions
	for i, trials := range counts.Weights {
		counts.Y[i], counts.Weights[i] = math.Round(counts.Y[i]*trials), trials*counts.X.At(i, 0)
	}
	for name, c := range map[string]struct {
		infer     func(context.Context, sgd.Data, *sgd.Settings) (*sgd.Inference, error)
		data      sgd.Data
		tolerance float64
	}{
		"precisions": {sgd.LeastSquares{}.Infer, precisions, 1e-8},
		"total":      {sgd.LeastSquares{}.Infer, readTable(t, "total", ""), 1e-7},
		"shares":     {sgd.Logistic{}.Infer, readTable(t, "shares", "trials"), 1e-4},
		"counts":     {sgd.Poisson{}.Infer, counts, 1e-4},
		"huber":      {sgd.Huber{}.Infer, readTable(t, "huber", ""), 1e-3},
	} {
		got, want := sgdtest.Must(c.infer(t.Context(), c.data, nil))(t), answers[name]
		for j := range want.Values {
			wantNear(t, name+"'s estimate", got.ModelBased.Values[j], want.Values[j], c.tolerance)
			wantNear(t, name+"'s error", got.ModelBased.StdErr[j], want.ModelBased[j], c.tolerance)
			wantNear(t, name+"'s sandwich error", got.Sandwich.StdErr[j], want.Sandwich[j], c.tolerance)
		}
		wantNear(t, name+"'s Delta", got.Model.Delta, want.Delta, c.tolerance)
		if want.Delta == 0 {
			wantNear(t, name+"'s deviance", got.Deviance, want.Deviance, c.tolerance)
			wantNear(t, name+"'s log-likelihood", got.LogLikelihood, want.LogLikelihood, c.tolerance)
		}
	}
}

func TestInferMustBeToldWhatWeightsAre(t *testing.T) {
	data := readTable(t, "precisions", "w")
	wantError(t, errorOf(sgd.LeastSquares{}.Infer(t.Context(), data, nil)), "set Data.WeightKind")
	data.WeightKind = "counts"
	wantError(t, errorOf(sgd.LeastSquares{}.Infer(t.Context(), data, nil)), "Repeats or Precisions")

	for _, family := range slices.Concat(allFamilies[2:3], allFamilies[4:6]) { // their errors ignore the precisions' unit
		data := family.simulate(1, 300, 2, 1)
		data.Weights, data.WeightKind = slices.Repeat([]float64{0, 1, 5}, 100), sgd.Precisions
		want := infer(t, family.model, data)
		floats.Scale(1000, data.Weights)
		got := infer(t, family.model, data)
		sgdtest.Close(t, family.name, got.ModelBased.StdErr, want.ModelBased.StdErr, 1e-3)
		sgdtest.Close(t, family.name, got.Sandwich.StdErr, want.Sandwich.StdErr, 1e-3)
		wantNear(t, "the rows", got.Rows, 200, 0)
	}
}

func TestHuberFindsTheScaleOfItsResiduals(t *testing.T) {
	const runs = 200
	covered := 0
	for seed := range uint64(runs) {
		data := allFamilies[2].simulate(seed, 100, 2, 1)
		floats.Scale(30_000, data.Y)
		data.Y[0], data.Y[1] = 1e12, -1e9
		fit := sgdtest.Must(sgd.Huber{}.Infer(t.Context(), data, nil))(t)
		if lower, upper := fit.ModelBased.Interval(1, 0.95); lower < 30_000 && 30_000 < upper {
			covered++
		}
	}
	if covered < 0.9*runs || covered == runs {
		t.Errorf("%d of %d intervals cover the slope", covered, runs)
	}

	prices := readTable(t, "huber", "")
	wantError(t, errorOf(sgd.Huber{Delta: 1}.Infer(t.Context(), prices, nil)), "leave Huber.Delta at zero")
	want, obj := sgdtest.Must(sgd.Huber{}.Fit(t.Context(), prices, nil))(t), sgdtest.Must(sgd.Huber{}.Objective(prices))(t)
	sgdtest.Close(t, "the objective's optimum", optimize(t, obj, obj.Start(0), nil, nil).Solution, want.Result.Solution, 0)
	sgdtest.Ranks(2, func(rank *sgdtest.Rank) {
		shard := selectRows(prices, orderByLabel(prices)[20*rank.Rank():][:20])
		if got, err := (sgd.Huber{}).Fit(t.Context(), shard, &sgd.Settings{Cluster: rank}); err != nil {
			t.Error(err)
		} else {
			wantNear(t, "Delta on two ranks", got.Delta, want.Delta, 1e-3)
		}
	})

	clear(prices.Y[5:])
	exact := sgdtest.Must(sgd.Huber{}.Fit(t.Context(), prices, nil))(t)
	sgdtest.Close(t, "the line through most rows", exact.Result.Solution, []float64{0, 0}, 1e-3)
	wantError(t, errorOf(sgd.Huber{}.Infer(t.Context(), prices, nil)), "no scale")
}

func TestTargetsOfTheWrongKindAreRefused(t *testing.T) {
	const grades = "hours,y\n1,poor\n2,poor\n3,fair\n4,poor\n5,fair\n6,good\n7,fair\n8,good\n9,poor\n"
	text := sgdtest.Must(dataset.Read(strings.NewReader(grades), &dataset.Options{Target: "y"}))(t)
	numbers, ridge, ctx := allFamilies[2].simulate(1, 60, 3, 1), sgd.Logistic{L2: 0.01}, t.Context()
	wantError(t, errorOf(sgd.LeastSquares{}.Fit(ctx, text, nil)), "the target is text")
	wantError(t, errorOf(sgd.Poisson{}.Stream(text.Layout(), nil, nil)), "the target is text")
	wantError(t, errorOf(sgd.Network{}.Fit(ctx, text, nil)), "the target is text")
	wantError(t, errorOf(ridge.Fit(ctx, numbers, nil)), "looks continuous")
	wantError(t, errorOf(sgd.Network{Classify: true}.Fit(ctx, numbers, nil)), "looks continuous")
	wantError(t, errorOf(ridge.Fit(ctx, readTable(t, "huber", ""), nil)), "looks continuous")
	wantError(t, errorOf(ridge.Fit(ctx, readTable(t, "shares", ""), nil)), "the trials as Data.Weights")
	wantError(t, errorOf(sgd.SVM{L2: 1}.Fit(ctx, readTable(t, "shares", "trials"), nil)), "the trials as Data.Weights")
	numbers.Classes = slices.Sorted(slices.Values(numbers.Y))
	sgdtest.Must(ridge.Fit(ctx, numbers, nil))(t)

	if summary := infer(t, allFamilies[1].model, text).String(); !strings.Contains(summary, `each class against "fair"`) {
		t.Errorf("the summary is\n%s", summary)
	}
	if summary := infer(t, allFamilies[0].model, readTable(t, "shares", "trials")).String(); !strings.Contains(summary, `class "1" against "0"`) {
		t.Errorf("the summary is\n%s", summary)
	}
}

// halved has a Slope that is not its Value's.
type halved struct{ logCosh }

func (l halved) Slope(z, y float64) float64 { return l.logCosh.Slope(z, y) / 2 }

func TestALossWithTheWrongSlopeIsRefused(t *testing.T) {
	wantError(t, errorOf(sgd.Linear{Loss: halved{}, L2: 1}.Fit(t.Context(), years(1, 1), nil)), "but its Value changes by")
}

func TestInferOnMostlyEmptyColumns(t *testing.T) {
	tame := allFamilies[2].simulate(1, 40, 2, 1)
	want := infer(t, allFamilies[2].model, tame)
	got := infer(t, allFamilies[2].model, asSparse(mapColumns(tame, 30, func(_, j int, row []float64) float64 {
		return map[int]float64{7: row[0], 20: row[1]}[j]
	})))
	sgdtest.Close(t, "the errors", slices.DeleteFunc(got.Sandwich.StdErr, math.IsNaN), want.Sandwich.StdErr, 1e-10)
	if len(got.Model.Aliased) != 28 {
		t.Errorf("aliased: %v", got.Model.Aliased)
	}
}
