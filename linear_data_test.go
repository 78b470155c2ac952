package sgd_test

import (
	"math"
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/fixture"
	"github.com/sgd/sgd/loss"
)

// linearReference is linear/reference.json: exact optima, and fits by statsmodels.
type linearReference struct {
	Penalised map[string]linearCase
	Fits      map[string]linearCase `json:"maximum_likelihood"`
}

type linearCase struct {
	File, Loss      string
	L1, L2, Optimum float64
	Nonzeros        int

	Columns        []string
	Estimates      []float64
	StandardErrors []float64 `json:"standard_errors"`
	Sandwich       []float64 `json:"sandwich_standard_errors"`
	LogLikelihood  float64   `json:"log_likelihood"`
	Deviance       float64
}

func linearReferences(tb testing.TB) (r linearReference) {
	fixture.JSON(tb, fixture.Path(tb, "linear/reference.json"), &r)
	return r
}

func (c linearCase) model() sgd.Linear {
	l := map[string]loss.Loss{
		"logistic": loss.Logistic{}, "multinomial": loss.Logistic{}, "hinge": loss.Hinge{},
		"squared": loss.Squared{}, "poisson": loss.Poisson{},
	}[c.Loss]
	return sgd.Linear{Loss: l, Classify: c.Loss != "squared" && c.Loss != "poisson", L1: c.L1, L2: c.L2}
}

// linearOpen reads those columns, or all, of a file under linear/.
func linearOpen(tb testing.TB, file string, columns ...string) sgd.Data {
	tb.Helper()
	target := map[string]string{
		"housing.csv.gz": "median_house_value", "bank-additional.csv.gz": "y",
		"winequality-white.csv.gz": "quality", "randhie.csv.gz": "mdvis",
	}[file]
	data, err := dataset.Open(fixture.Path(tb, "linear/"+file), &dataset.Options{Target: target, Columns: columns, Missing: dataset.DropMissing})
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func TestLinearReferenceOptima(t *testing.T) {
	cases := linearReferences(t).Penalised
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			data := linearOpen(t, c.File)
			for seed := range uint64(10) {
				model := linearReach(t, c.model(), data, &sgd.Settings{Seed: seed}, c.Optimum)
				if c.Nonzeros > 0 && linearNonzeros(model) != c.Nonzeros {
					t.Errorf("seed %d: %d non-zeros, want %d", seed, linearNonzeros(model), c.Nonzeros)
				}
			}
		})
	}
}

var _ = math.Abs
