package linear_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/sparse"
)

func optimize(tb testing.TB, obj sgd.Objective, start []float64, schedule sgd.StepSchedule, settings *sgd.Settings) *sgd.Result {
	tb.Helper()
	return sgdtest.Must(sgd.Optimize(tb.Context(), obj, start, schedule, settings))(tb)
}

// valueAt is F at the model, from its definition.
func valueAt(m sgd.Linear, data sgd.Data, model *sgd.LinearModel) float64 {
	scores, err := model.Scores(data.X)
	if err != nil {
		panic(err)
	}
	var sum, weights float64
	for i, y := range data.Y {
		z, weight, value := scores.RawRowView(i), 1.0, 0.0
		if data.Weights != nil {
			weight = data.Weights[i]
		}
		if data.Offset != nil {
			z[0] += data.Offset[i]
		}
		for k := range z {
			switch {
			case !m.Classify:
				value = m.Loss.Value(z[k], y)
			case m.Loss == loss.Logistic{} && len(z) > 1:
				if y == model.Classes[k] {
					value = floats.LogSumExp(z) - z[k]
				}
			case y == model.Classes[len(model.Classes)-len(z)+k]:
				value += m.Loss.Value(z[k], 1)
			default:
				value += m.Loss.Value(z[k], -1)
			}
		}
		if weight > 0 {
			sum, weights = sum+weight*value, weights+weight
		}
	}
	w := model.Coef.RawMatrix().Data
	return sum/weights + m.L1*floats.Norm(w, 1) + m.L2/2*floats.Dot(w, w)
}

func defaultTolerance(m sgd.Linear) float64 {
	if _, kinked := m.Loss.(loss.Kinked); kinked {
		return 1e-4
	}
	return 1e-8
}

func fit(t testing.TB, m sgd.Linear, data sgd.Data, settings *sgd.Settings) *sgd.LinearModel {
	t.Helper()
	model, err := m.Fit(t.Context(), data, settings)
	if err != nil {
		t.Fatal(err)
	}
	if model.Result.Stop != sgd.Converged {
		t.Fatalf("the fit ended with %q", model.Result.Stop)
	}
	return model
}

// wantOptimum fits, and checks that F is the optimum to the default tolerance.
func wantOptimum(t testing.TB, m sgd.Linear, data sgd.Data, settings *sgd.Settings, optimum float64) *sgd.LinearModel {
	t.Helper()
	model := fit(t, m, data, settings)
	gap := (valueAt(m, data, model) - optimum) / math.Abs(optimum)
	if !(math.Abs(gap) <= defaultTolerance(m)) {
		t.Errorf("the gap is %.3g, but was reported as %.3g", gap, model.Result.Gap)
	}
	return model
}

func countNonzeros(model *sgd.LinearModel) int {
	return floats.Count(func(w float64) bool { return w != 0 }, model.Coef.RawMatrix().Data)
}

// modelFamily is a model with a way to draw its response from a linear predictor.
type modelFamily struct {
	name  string
	model sgd.Linear
	draw  func(r *rand.Rand, z float64) float64
}

// simulate returns rows of correlated normal columns, that share of them not zero.
func (f modelFamily) simulate(seed uint64, rows, columns int, density float64) sgd.Data {
	r := rand.New(rand.NewPCG(seed, 3))
	x, y := mat.NewDense(rows, columns, nil), make([]float64, rows)
	for i := range y {
		z, v := 0.5, 0.0
		for j := range columns {
			if v = 0.6*v + 0.8*r.NormFloat64(); r.Float64() < density {
				x.Set(i, j, v)
				z += v * math.Cos(float64(j)) / math.Sqrt(density*float64(columns)/2)
			}
		}
		y[i] = f.draw(r, z)
	}
	return sgd.Data{X: x, Y: y}
}

func drawLabel(r *rand.Rand, z float64) float64 {
	if r.Float64() < 1/(1+math.Exp(-z)) {
		return 1
	}
	return 0
}

func drawClass(r *rand.Rand, z float64) float64  { return drawLabel(r, z) + drawLabel(r, z-1) }
func drawNumber(r *rand.Rand, z float64) float64 { return z + r.NormFloat64() }

func drawCount(r *rand.Rand, z float64) float64 {
	return distuv.Poisson{Lambda: math.Exp(z / 2), Src: r}.Rand()
}

var allFamilies = []modelFamily{
	{"logistic", sgd.Linear{Loss: loss.Logistic{}, Classify: true}, drawLabel},
	{"multinomial", sgd.Linear{Loss: loss.Logistic{}, Classify: true}, drawClass},
	{"squared", sgd.Linear{Loss: loss.Squared{}}, drawNumber},
	{"poisson", sgd.Linear{Loss: loss.Poisson{}}, drawCount},
	{"huber", sgd.Linear{Loss: loss.Huber{Delta: 1}}, drawNumber},
	{"median", sgd.Linear{Loss: loss.Quantile{Tau: 0.5}}, drawNumber},
	{"quantile 0.9", sgd.Linear{Loss: loss.Quantile{Tau: 0.9}}, drawNumber},
	{"quantile 0.99", sgd.Linear{Loss: loss.Quantile{Tau: 0.99}}, drawNumber},
	{"hinge", sgd.Linear{Loss: loss.Hinge{}, Classify: true, L2: 1e-3}, drawLabel},
}

func wantNear(t testing.TB, what string, got, want, relative float64) {
	t.Helper()
	if !(math.Abs(got-want) <= relative*math.Abs(want)) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// seedCount is ten where the long tests run.
func seedCount() uint64 {
	if os.Getenv("SGD_DATA") == "" || testing.Short() {
		return 1
	}
	return 10
}

// tightOptimum returns F* from a fit far tighter than the default. For a smooth
// loss it checks that fit by the optimality conditions, from each row's own gradient.
func tightOptimum(t testing.TB, m sgd.Linear, data sgd.Data) float64 {
	t.Helper()
	_, kinked := m.Loss.(loss.Kinked)
	settings := &sgd.Settings{Tolerance: 1e-14, Seed: 99}
	if kinked {
		settings.Tolerance = 1e-6
	}
	model := fit(t, m, data, settings)
	obj, _ := m.Objective(data)
	theta, penalty, n := model.Result.Solution, obj.Penalty(), float64(obj.Size())
	mean, square, row := make([]float64, len(theta)), make([]float64, len(theta)), make([]float64, len(theta))
	for i := 0; i < obj.Size() && !kinked; i++ {
		clear(row)
		obj.AddGradient(row, theta, i)
		for a, g := range row {
			mean[a], square[a] = mean[a]+g/n, square[a]+g*g/n
		}
	}
	for a := 0; a < len(theta) && !kinked; a++ {
		l1, l2 := m.L1, m.L2
		if penalty.Scale != nil && penalty.Scale[a] == 0 {
			l1, l2 = 0, 0
		}
		miss := math.Abs(mean[a] + l2*theta[a] + math.Copysign(l1, theta[a]))
		if theta[a] == 0 {
			miss = math.Abs(mean[a]) - l1
		}
		if miss > 1e-5*math.Sqrt(square[a])+1e-8 {
			t.Fatalf("parameter %d misses the optimality condition by %.3g", a, miss)
		}
	}
	return valueAt(m, data, model)
}

// selectRows returns those rows, stored as the data are.
func selectRows(data sgd.Data, rows []int) sgd.Data {
	if len(rows) == 0 {
		return sgd.Data{}
	}
	pick := func(x []float64) (picked []float64) {
		for r := 0; r < len(rows) && x != nil; r++ {
			picked = append(picked, x[rows[r]])
		}
		return picked
	}
	_, columns := data.X.Dims()
	x := mat.NewDense(len(rows), columns, nil)
	x.Apply(func(r, j int, _ float64) float64 { return data.X.At(rows[r], j) }, x)
	picked := sgd.Data{X: x, Y: pick(data.Y), Weights: pick(data.Weights), Offset: pick(data.Offset)}
	if _, ok := data.X.(*sparse.CSR); ok {
		picked.X = sparse.From(x)
	}
	return picked
}

func orderByLabel(data sgd.Data) []int {
	order := make([]int, len(data.Y))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(data.Y[a], data.Y[b]) })
	return order
}

// mapColumns returns the data with that many columns, each value made by f from its old row.
func mapColumns(data sgd.Data, columns int, f func(i, j int, row []float64) float64) sgd.Data {
	old, x := mat.DenseCopyOf(data.X), mat.NewDense(len(data.Y), columns, nil)
	x.Apply(func(i, j int, _ float64) float64 { return f(i, j, old.RawRowView(i)) }, x)
	data.X = x
	return data
}

// appendColumn returns the data with one more column.
func appendColumn(data sgd.Data, f func(i int, row []float64) float64) sgd.Data {
	_, columns := data.X.Dims()
	return mapColumns(data, columns+1, func(i, j int, row []float64) float64 {
		if j < columns {
			return row[j]
		}
		return f(i, row)
	})
}

func asSparse(data sgd.Data) sgd.Data {
	data.X = sparse.From(data.X)
	return data
}

// wantOptimumOnRanks checks that ranks with those rows all reach the same optimal model.
func wantOptimumOnRanks(t *testing.T, m sgd.Linear, data sgd.Data, shards [][]int, optimum float64) {
	t.Helper()
	models, errs := make([]*sgd.LinearModel, len(shards)), make([]error, len(shards))
	sgdtest.Ranks(len(shards), func(rank *sgdtest.Rank) {
		r := rank.Rank()
		models[r], errs[r] = m.Fit(t.Context(), selectRows(data, shards[r]), &sgd.Settings{Cluster: rank, Workers: 1})
	})
	for r, model := range models {
		if errs[r] != nil {
			t.Fatalf("rank %d: %v", r, errs[r])
		}
		if !slices.Equal(model.Result.Solution, models[0].Result.Solution) {
			t.Errorf("ranks 0 and %d differ", r)
		}
	}
	wantNear(t, "F", valueAt(m, data, models[0]), optimum, defaultTolerance(m))
}
