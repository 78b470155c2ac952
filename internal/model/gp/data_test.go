package gp_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/score"
)

// readColumns returns some columns of a file; by default the first two, the sites.
func readColumns(tb testing.TB, path, target string, columns ...string) (*mat.Dense, []float64) {
	tb.Helper()
	if columns == nil {
		columns = []string{"1", "2"}
	}
	data, err := dataset.Open(path, &dataset.Options{Target: target, Columns: columns})
	if err != nil {
		tb.Fatal(err)
	}
	return data.X.(*mat.Dense), data.Y
}

// A referenceCase is an entry of geo/reference.json.
type referenceCase struct {
	Mean                  string
	Beta                  any // numbers, or "estimated"
	Sigma2, Tau2, Phi, Nu float64
	Loglik                float64
	Gradient              struct {
		Beta                  []float64
		Sigma2, Tau2, Phi, Nu float64
	}
	Fisher               [][]float64 `json:"fisher_sigma2_tau2_phi"`
	FisherBeta           [][]float64 `json:"fisher_beta"`
	Prediction, Variance []float64
}

// known returns the case's model, with all that it gives held fixed.
func (c referenceCase) known() sgd.Geostat {
	g := sgd.Geostat{Covariance: covariance.Matern{Variance: c.Sigma2, Range: c.Phi, Smoothness: c.Nu}, Nugget: &c.Tau2}
	values, _ := c.Beta.([]any)
	for _, v := range values {
		g.Beta = append(g.Beta, v.(float64))
	}
	return g
}

// covariates returns the case's X for some distances to the river.
func (c referenceCase) covariates(distances []float64) mat.Matrix {
	if c.Mean == "1" {
		return nil
	}
	return mat.NewVecDense(len(distances), mapValues(distances, math.Sqrt))
}

func TestGeostatMatchesTheMeuseReference(t *testing.T) {
	var reference struct {
		Meuse struct {
			Loglik, MLE []referenceCase
			Kriging     struct {
				Points []struct{ X, Y, Dist float64 }
				Cases  []referenceCase
			}
		}
	}
	sgdtest.JSON(t, sgdtest.Path(t, "geo/reference.json"), &reference)
	sites, zinc := readColumns(t, sgdtest.Path(t, "geo/meuse.csv.gz"), "zinc")
	_, distances := readColumns(t, sgdtest.Path(t, "geo/meuse.csv.gz"), "dist")
	data := func(c referenceCase) sgd.Data {
		return sgd.Data{X: c.covariates(distances), Y: mapValues(zinc, math.Log)}
	}

	for _, c := range reference.Meuse.Loglik {
		m := fit(t, c.known(), sites, data(c), nil)
		wantNear(t, "the fit's log-likelihood", m.LogLikelihood, c.Loglik, 1e-8)
		wantNear(t, "the exact log-likelihood", exactLogLikelihood(t, m), c.Loglik, 1e-8)
		names, gradient, information, err := m.ExactGradient(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		check := func(group []string, slopes []float64, fisher [][]float64) {
			for a, name := range group {
				i := slices.Index(names, name)
				wantNear(t, "the gradient in "+name, gradient[i], slopes[a], 1e-8)
				for b, other := range group {
					wantNear(t, "the information in "+name, information.At(i, slices.Index(names, other))/fisher[a][b], 1, 1e-8)
				}
			}
		}
		check([]string{"Variance", "Nugget", "Range"}, []float64{c.Gradient.Sigma2, c.Gradient.Tau2, c.Gradient.Phi}, c.Fisher)
		check(names[:len(m.Beta)], c.Gradient.Beta, c.FisherBeta)
		wantNear(t, "the gradient in the smoothness", gradient[slices.Index(names, "Smoothness")], c.Gradient.Nu, 1e-5)

		// One subset of all the sites is the likelihood too, and so is Vecchia's with all neighbours.
		for _, likelihood := range []sgd.Likelihood{sgd.RandomSubsets, sgd.NearestSubsets, sgd.Vecchia} {
			g := c.known()
			g.Likelihood, g.SubsetSize, g.Beta = likelihood, len(zinc), nil
			obj := objectiveOf(t, g, sites, data(c))
			m, err := obj.Model(obj.Start(0))
			if err != nil {
				t.Fatal(err)
			}
			wantNear(t, "the objective", -sgd.Value(obj, obj.Start(0))*float64(len(zinc)), exactLogLikelihood(t, m), 1e-8)
		}
	}

	for _, c := range reference.Meuse.MLE {
		for seed := range uint64(5) {
			m := fit(t, sgd.Geostat{Covariance: covariance.Matern{Smoothness: c.Nu}}, sites, data(c), &sgd.Settings{Seed: seed})
			wantNear(t, "the maximum", exactLogLikelihood(t, m), c.Loglik, 0.05)
		}
	}

	var points, toRiver []float64
	for _, p := range reference.Meuse.Kriging.Points {
		points, toRiver = append(points, p.X, p.Y), append(toRiver, p.Dist)
	}
	for _, c := range reference.Meuse.Kriging.Cases {
		mean, variance := predict(t, fit(t, c.known(), sites, data(c), nil), mat.NewDense(len(toRiver), 2, points), c.covariates(toRiver))
		for i := range mean {
			wantNear(t, "the kriging mean", mean[i], c.Prediction[i], 1e-8)
			wantNear(t, "the kriging variance", variance[i], c.Variance[i], 1e-8)
		}
	}
}

// precipitationMaximum is the exact maximum log-likelihood of the exponential model.
const precipitationMaximum = -1439.184284474808

func TestGeostatReachesTheExactMaximumOnPrecipitation(t *testing.T) {
	sgdtest.Dir(t, "SGD_DATA") // the data are shipped, but each exact likelihood takes seconds
	sites, y := readColumns(t, "../../../testdata/precipitation.csv", "anomaly")
	for seed := range uint64(5) {
		m := fit(t, sgd.Geostat{}, sites, sgd.Data{Y: y}, &sgd.Settings{Seed: seed})
		exact := exactLogLikelihood(t, m)
		t.Logf("seed %d: %.3f short, in %.1f passes", seed, precipitationMaximum-exact, m.Result.Passes)
		wantNear(t, "the maximum", exact, precipitationMaximum, 0.2)
	}
}

func TestGeostatOnPrecipitation(t *testing.T) {
	skipIfShort(t)
	sites, y := readColumns(t, "../../../testdata/precipitation.csv", "anomaly")
	m := fit(t, sgd.Geostat{}, sites, sgd.Data{Y: y}, nil)
	for name, v := range map[string][2]float64{
		"Beta[0]": {m.Beta[0], 0.19172}, "Variance": {m.Variance, 0.89509}, "Nugget": {m.Nugget, 0.025444}, "Range": {m.Range, 4.76186},
	} {
		wantNear(t, name+" against its exact estimate", v[0], v[1], m.StdErr[name]/2)
	}

	for _, size := range []int{20, 30} {
		g := sgd.Geostat{Likelihood: sgd.RandomSubsets, SubsetSize: size}
		obj := objectiveOf(t, g, sites, sgd.Data{Y: y})
		result, err := sgd.Optimize(t.Context(), obj, obj.Start(0), sgd.RobbinsMonro{Scale: 2, Offset: 20},
			&sgd.Settings{Iterations: 2000, Preconditioner: obj.Fisher()})
		if err != nil {
			t.Fatal(err)
		}
		m, err := obj.Model(result.Solution)
		if err != nil {
			t.Fatal(err)
		}
		wantNear(t, fmt.Sprintf("the range from random subsets of %d", size), m.Range, 4.5, 2.5)
	}
	m = fit(t, sgd.Geostat{Likelihood: sgd.RandomSubsets}, sites, sgd.Data{Y: y}, nil)
	wantNear(t, "the range from random subsets with a nil schedule", m.Range, 4.5, 2.5)
}

func TestGeostatOnHeaton(t *testing.T) {
	sites, y := readColumns(t, sgdtest.Path(t, "geo/heaton_train.csv.gz"), "temp")
	holes, truth := readColumns(t, sgdtest.Path(t, "geo/heaton_test.csv.gz"), "temp")
	for seed := range uint64(5) {
		m := fit(t, sgd.Geostat{}, sites, sgd.Data{X: sites, Y: y}, &sgd.Settings{Seed: seed})
		mean, variance := predict(t, m, holes, holes)
		floats.AddConst(m.Nugget, variance)
		rmse, crps, coverage := score.RMSE(truth, mean), score.CRPS(truth, mean, variance), score.Coverage(truth, mean, variance, 0.95)
		t.Logf("seed %d: MAE %.3f, RMSE %.3f, CRPS %.3f, interval score %.2f, coverage %.3f",
			seed, score.MAE(truth, mean), rmse, crps, score.Interval(truth, mean, variance, 0.95), coverage)
		if !(rmse <= 1.65 && crps <= 0.85 && coverage >= 0.93 && coverage <= 0.97) {
			t.Errorf("seed %d misses an RMSE of 1.65, a CRPS of 0.85 or a coverage of 93 to 97%%", seed)
		}
	}
}

func TestGeostatOnTheGlobe(t *testing.T) {
	for file, target := range map[string]string{"argo2016": "temp100", "jason3": "windspeed"} {
		sites, y := readColumns(t, sgdtest.Path(t, "geo/"+file+".csv.gz"), target)
		var moved mat.Dense // with the seam at 180°
		moved.Apply(func(_, j int, v float64) float64 { return math.Remainder(v, 360) }, sites)
		seam := mat.NewDense(3, 2, []float64{-180, -20, 180, -20, 540, -20})
		for seed := range uint64(5) {
			a := fit(t, sgd.Geostat{Sphere: true}, sites, sgd.Data{Y: y}, &sgd.Settings{Seed: seed})
			b := fit(t, sgd.Geostat{Sphere: true}, &moved, sgd.Data{Y: y}, &sgd.Settings{Seed: seed})
			t.Logf("%s: range %.0f km, variance %.3g, nugget %.3g, in %.1f passes", file, a.Range, a.Variance, a.Nugget, a.Result.Passes)
			wantNear(t, "the log-likelihood", b.LogLikelihood, a.LogLikelihood, 1e-6)
			wantNear(t, "the range", b.Range/a.Range, 1, 1e-9)
			want, _ := predict(t, a, seam, nil)
			got, _ := predict(t, b, seam, nil)
			for _, v := range got {
				wantNear(t, "a prediction on the seam", v, want[0], 1e-9)
			}
		}
	}
}
