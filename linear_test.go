package sgd_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/loss"
)

// linearValue is F at the model, from its definition.
func linearValue(m sgd.Linear, data sgd.Data, model *sgd.LinearModel) float64 {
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

func linearTolerance(m sgd.Linear) float64 {
	if _, kinked := m.Loss.(loss.Kinked); kinked {
		return 1e-4
	}
	return 1e-8
}

func linearFit(t testing.TB, m sgd.Linear, data sgd.Data, settings *sgd.Settings) *sgd.LinearModel {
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

// linearReach fits, and checks that F is the optimum to the default tolerance.
func linearReach(t testing.TB, m sgd.Linear, data sgd.Data, settings *sgd.Settings, optimum float64) *sgd.LinearModel {
	t.Helper()
	model := linearFit(t, m, data, settings)
	gap := (linearValue(m, data, model) - optimum) / math.Abs(optimum)
	if !(math.Abs(gap) <= linearTolerance(m)) {
		t.Errorf("the gap is %.3g, but was reported as %.3g", gap, model.Result.Gap)
	}
	return model
}

func linearNonzeros(model *sgd.LinearModel) int {
	return floats.Count(func(w float64) bool { return w != 0 }, model.Coef.RawMatrix().Data)
}

// linearFamily is a model with a way to draw its response from a linear predictor.
type linearFamily struct {
	name  string
	model sgd.Linear
	draw  func(r *rand.Rand, z float64) float64
}

func linearLabel(r *rand.Rand, z float64) float64 {
	if r.Float64() < 1/(1+math.Exp(-z)) {
		return 1
	}
	return 0
}

func linearLabels(r *rand.Rand, z float64) float64 { return linearLabel(r, z) + linearLabel(r, z-1) }
func linearNumber(r *rand.Rand, z float64) float64 { return z + r.NormFloat64() }

func linearCount(r *rand.Rand, z float64) float64 {
	return distuv.Poisson{Lambda: math.Exp(z / 2), Src: r}.Rand()
}

var linearFamilies = []linearFamily{
	{"logistic", sgd.Linear{Loss: loss.Logistic{}, Classify: true}, linearLabel},
	{"multinomial", sgd.Linear{Loss: loss.Logistic{}, Classify: true}, linearLabels},
	{"squared", sgd.Linear{Loss: loss.Squared{}}, linearNumber},
	{"poisson", sgd.Linear{Loss: loss.Poisson{}}, linearCount},
	{"huber", sgd.Linear{Loss: loss.Huber{Delta: 1}}, linearNumber},
	{"median", sgd.Linear{Loss: loss.Quantile{Tau: 0.5}}, linearNumber},
	{"quantile 0.9", sgd.Linear{Loss: loss.Quantile{Tau: 0.9}}, linearNumber},
	{"quantile 0.99", sgd.Linear{Loss: loss.Quantile{Tau: 0.99}}, linearNumber},
	{"hinge", sgd.Linear{Loss: loss.Hinge{}, Classify: true, L2: 1e-3}, linearLabel},
}

// simulate returns rows of correlated normal columns, that share of them not zero.
func (f linearFamily) simulate(seed uint64, rows, columns int, density float64) sgd.Data {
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
