package linear_test

import (
	"math"
	"regexp"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/score"
)

// referenceFile is linear/reference.json: exact optima, and fits by statsmodels.
type referenceFile struct {
	Penalised map[string]referenceCase
	Fits      map[string]referenceCase `json:"maximum_likelihood"`
}

type referenceCase struct {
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

func (c referenceCase) model() sgd.Linear {
	l := map[string]loss.Loss{
		"logistic": loss.Logistic{}, "multinomial": loss.Logistic{}, "hinge": loss.Hinge{},
		"squared": loss.Squared{}, "poisson": loss.Poisson{},
	}[c.Loss]
	return sgd.Linear{Loss: l, Classify: c.Loss != "squared" && c.Loss != "poisson", L1: c.L1, L2: c.L2}
}

func readReferences(tb testing.TB) (r referenceFile) {
	sgdtest.JSON(tb, sgdtest.Path(tb, "linear/reference.json"), &r)
	return r
}

// openTable reads those columns, or all, of a file under linear/.
func openTable(tb testing.TB, file string, columns ...string) sgd.Data {
	tb.Helper()
	target := map[string]string{
		"housing.csv.gz": "median_house_value", "bank-additional.csv.gz": "y",
		"winequality-white.csv.gz": "quality", "randhie.csv.gz": "mdvis",
	}[file]
	return sgdtest.Must(dataset.Open(sgdtest.Path(tb, "linear/"+file), &dataset.Options{Target: target, Columns: columns, Missing: dataset.DropMissing}))(tb)
}

func TestLinearReferenceOptima(t *testing.T) {
	cases := readReferences(t).Penalised
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			data := openTable(t, c.File)
			for seed := range uint64(10) {
				model := wantOptimum(t, c.model(), data, &sgd.Settings{Seed: seed}, c.Optimum)
				if c.Nonzeros > 0 && countNonzeros(model) != c.Nonzeros {
					t.Errorf("seed %d: %d non-zeros, want %d", seed, countNonzeros(model), c.Nonzeros)
				}
			}
		})
	}
}

func TestLinearHousingQuantiles(t *testing.T) {
	data := openTable(t, "housing.csv.gz")
	for seed := range uint64(10) {
		settings := &sgd.Settings{Seed: seed}
		wantOptimum(t, sgd.Linear{Loss: loss.Quantile{Tau: 0.5}}, data, settings, 24239.22673525)
		for _, tau := range []float64{0.9, 0.99} {
			predicted, _ := fit(t, sgd.Linear{Loss: loss.Quantile{Tau: tau}}, data, settings).Predict(data.X)
			below := 0.0
			for i, y := range data.Y {
				if y <= predicted[i] {
					below += 1 / float64(len(data.Y))
				}
			}
			if math.Abs(below-tau) > 0.003 {
				t.Errorf("seed %d: %.4f of the rows are below quantile %v", seed, below, tau)
			}
		}
	}
}

func TestLinearMatchesStatsmodels(t *testing.T) {
	for name, c := range readReferences(t).Fits {
		data := openTable(t, c.File, c.Columns[1:]...)
		if name == "wine_logistic" {
			for i, quality := range data.Y {
				data.Y[i] = min(max(quality-5, 0), 1)
			}
		}
		for seed := range uint64(10) {
			fit, err := c.model().Infer(t.Context(), data, &sgd.Settings{Seed: seed})
			if err != nil {
				t.Fatal(err)
			}
			model := wantOptimum(t, c.model(), data, &sgd.Settings{Seed: seed}, c.Optimum)
			for j, estimate := range append(model.Intercept, model.Coef.RawRowView(0)...) {
				if off := max(math.Abs(estimate-c.Estimates[j]), math.Abs(fit.ModelBased.Values[j]-c.Estimates[j])); off > 0.02*c.StandardErrors[j] {
					t.Errorf("%s: %s is off by %.3g standard errors", name, c.Columns[j], off/c.StandardErrors[j])
				}
				wantNear(t, name+" error", fit.ModelBased.StdErr[j], c.StandardErrors[j], 1e-3)
				wantNear(t, name+" sandwich", fit.Sandwich.StdErr[j], c.Sandwich[j], 1e-3)
			}
			wantNear(t, name+" deviance", fit.Deviance, c.Deviance, 1e-7)
			wantNear(t, name+" log-likelihood", fit.LogLikelihood, c.LogLikelihood, 1e-7)
		}
	}
}

func TestLinearNamesTheBanksSeparatedLevels(t *testing.T) {
	data := openTable(t, "bank-additional.csv.gz")
	// The one default=yes is the last of its levels, so the other two run off in its place.
	want := []string{"education=illiterate", "default=no", "default=unknown", "default=yes"}
	for seed := range uint64(10) {
		fit, err := sgd.Logistic{}.Infer(t.Context(), data, &sgd.Settings{Seed: seed})
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, j := range fit.Model.Separated {
			got = append(got, data.Schema.Names()[j])
		}
		if !slices.Equal(got, want) || len(fit.Model.Aliased) != 11 {
			t.Errorf("seed %d: separated %v, aliased %v", seed, got, fit.Model.Aliased)
		}
		if largest := mat.Norm(fit.Model.Coef, 1); largest > 1000 {
			t.Errorf("seed %d: a coefficient ran off to %.3g", seed, largest)
		}
		if !regexp.MustCompile(`education=illiterate .* separated`).MatchString(fit.String()) {
			t.Errorf("the summary does not name the level:\n%v", fit)
		}
	}
}

func TestLinearA9aOnFourRanks(t *testing.T) {
	cases := readReferences(t).Penalised
	data := openTable(t, "a9a.gz")
	order := orderByLabel(data)
	for _, name := range []string{"a9a_logistic", "a9a_elastic_net", "a9a_hinge"} {
		wantOptimumOnRanks(t, cases[name].model(), data, slices.Collect(slices.Chunk(order, len(order)/4+1)), cases[name].Optimum)
	}
}

func TestLinearA9aTestError(t *testing.T) {
	train := openTable(t, "a9a.gz")
	test, err := dataset.Open(sgdtest.Path(t, "linear/a9a.t.gz"), &dataset.Options{Schema: train.Schema})
	if err != nil {
		t.Fatal(err)
	}
	predicted, err := fit(t, sgd.Linear{Loss: loss.Logistic{}, Classify: true, L2: 1e-4}, train, nil).Predict(test.X)
	if wrong := 1 - score.Accuracy(test.Y, predicted); err != nil || wrong > 0.152 {
		t.Errorf("the test error is %v (%v)", wrong, err)
	}
}
