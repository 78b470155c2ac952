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

func TestGeostatMatchesGstatAndNlmeOnMeuse(t *testing.T) {
	type estimate struct {
		S2, Nugget, Phi, Loglik float64
		Beta, SE                []float64
	}
	type leftOut struct{ Residual, Variance []float64 }
	var reference struct {
		Constant leftOut `json:"meuse_loo log(zinc) ~ 1"`
		Trend    leftOut `json:"meuse_loo log(zinc) ~ sqrt(dist)"`
		Block    struct {
			Centres        [][]float64
			Mean, Variance []float64
		} `json:"meuse_block"`
		Joint struct {
			Sites, Covariance [][]float64
			Mean              []float64
		} `json:"meuse_joint"`
		Variogram struct{ NP, Dist, Gamma []float64 } `json:"meuse_directional_variogram"`
		ML        estimate                            `json:"meuse_ML"`
		REML      estimate                            `json:"meuse_REML"`
	}
	sgdtest.JSON(t, sgdtest.Path(t, "geo/reference_more.json"), &reference)
	sites, zinc := readColumns(t, sgdtest.Path(t, "geo/meuse.csv.gz"), "zinc")
	_, distances := readColumns(t, sgdtest.Path(t, "geo/meuse.csv.gz"), "dist")
	constant := sgd.Data{Y: mapValues(zinc, math.Log)}
	trend := sgd.Data{X: mat.NewVecDense(len(zinc), mapValues(distances, math.Sqrt)), Y: constant.Y}
	g := sgd.Geostat{Covariance: covariance.Exponential{Variance: 0.15, Range: 200}, Nugget: new(0.05)}
	wantAll := func(what string, got, want []float64, err error) {
		t.Helper()
		if err != nil || !floats.EqualApprox(got, want, 1e-6) {
			t.Errorf("%s: got %v and the error %v, want %v", what, got, err, want)
		}
	}

	for data, want := range map[*sgd.Data]leftOut{&constant: reference.Constant, &trend: reference.Trend} {
		mean, variance, err := fit(t, g, sites, *data, nil).LeaveOneOut(t.Context())
		floats.AddConst(0.05, variance)
		wantAll("the residuals", floats.SubTo(mean, data.Y, mean), want.Residual, err)
		wantAll("their variances", variance, want.Variance, err)
	}

	m := fit(t, g, sites, constant, nil)
	var points []float64
	var blocks []int
	for b, centre := range reference.Block.Centres {
		for k := range 16 {
			points, blocks = append(points, centre[0]+float64(k/4*50-75), centre[1]+float64(k%4*50-75)), append(blocks, b)
		}
	}
	mean, variance, err := m.PredictBlocks(t.Context(), mat.NewDense(len(blocks), 2, points), nil, blocks)
	wantAll("the blocks' means", mean, reference.Block.Mean, err)
	wantAll("their variances", variance, reference.Block.Variance, err)
	mean, joint, err := m.PredictJoint(t.Context(), mat.NewDense(4, 2, slices.Concat(reference.Joint.Sites...)), nil)
	wantAll("the joint means", mean, reference.Joint.Mean, err)
	wantAll("their covariance", mat.DenseCopyOf(joint).RawMatrix().Data, slices.Concat(reference.Joint.Covariance...), err)

	for k := range 4 {
		v := sgdtest.Must(g.DirectionalVariogram(t.Context(), sites, constant, 1000, 5, 45*float64(k), 22.5))(t)
		wantAll("the distances", v.Distance, reference.Variogram.Dist[5*k:][:5], nil)
		wantAll("the semivariances", v.Semivariance, reference.Variogram.Gamma[5*k:][:5], nil)
	}

	for restricted, want := range map[bool]estimate{false: reference.ML, true: reference.REML} {
		m := fit(t, sgd.Geostat{REML: restricted}, sites, trend, nil)
		wantNear(t, "the maximum", m.LogLikelihood, want.Loglik, 1e-6)
		wantNear(t, "the range", m.Range/want.Phi, 1, 1e-3)
		wantNear(t, "the slope", m.Beta[1], want.Beta[1], 1e-4)
	}
}

func TestGeostatPoolsTheDaysOfOzone(t *testing.T) {
	sites, y := readColumns(t, sgdtest.Path(t, "geo/ozone2.csv.gz"), "y")
	m := fit(t, sgd.Geostat{}, sites, sgd.Data{Y: y}, nil)
	wantNear(t, "the maximum", m.LogLikelihood, -56520.234365, 1e-5)
	wantNear(t, "the range", m.Range, 0.798872, 1e-3)
}

// A heldOut is a fit's rows, and others to score it on.
type heldOut struct {
	sites, targets *mat.Dense
	y, truth       []float64
}

func (h heldOut) rmse(tb testing.TB, m *sgd.GeostatModel) float64 {
	mean, _ := predict(tb, m, h.targets, nil)
	return score.RMSE(h.truth, mean)
}

// spaceTime splits ozone2 by its stations, or jason3 by stretches of its track.
func spaceTime(tb testing.TB, name string) heldOut {
	path := sgdtest.Path(tb, "geo/"+name+".csv.gz")
	all, y := readColumns(tb, path, map[string]string{"ozone2": "y", "jason3": "windspeed"}[name], "1", "2", "3")
	held := func(row int) bool { return row/20%10 == 9 }
	if name == "ozone2" {
		_, stations := readColumns(tb, path, "station")
		held = func(row int) bool { return int(stations[row])%10 == 0 }
	}
	var sites, values [2][]float64
	for row, v := range y {
		part := 0
		if held(row) {
			part = 1
		}
		sites[part], values[part] = append(sites[part], all.RawRowView(row)...), append(values[part], v)
	}
	return heldOut{mat.NewDense(len(values[0]), 3, sites[0]), mat.NewDense(len(values[1]), 3, sites[1]), values[0], values[1]}
}

// For jason3 the RMSE to match is GpGp's. For ozone2 it is that of exact kriging at GpGp's estimates.
func TestGeostatInSpaceAndTime(t *testing.T) {
	for name, want := range map[string]float64{"ozone2": 8.363, "jason3": 2.422} {
		h := spaceTime(t, name)
		m := fit(t, sgd.Geostat{Sphere: true}, h.sites, sgd.Data{Y: h.y}, nil)
		t.Logf("%s: RMSE %.3f from\n%v", name, h.rmse(t, m), m)
		wantNear(t, "the RMSE over the reference", h.rmse(t, m)/want, 0, 1.01)
	}
}

// borehole is the flow of water through one, as a function of eight inputs in their own units (Morris, Mitchell and Ylvisaker, 1993).
func borehole() heldOut {
	low, high := []float64{0.05, 100, 63070, 990, 63.1, 700, 1120, 9855}, []float64{0.15, 50000, 115600, 1110, 116, 820, 1680, 12045}
	draw := func(n int, seed uint64) (sites *mat.Dense, y []float64) {
		sites = mapMatrix(randomSites(n, 8, seed), func(_, j int, v float64) float64 { return low[j] + v*(high[j]-low[j]) })
		for x := range slices.Chunk(sites.RawMatrix().Data, 8) {
			logRadii := math.Log(x[1] / x[0])
			y = append(y, 2*math.Pi*x[2]*(x[3]-x[5])/(logRadii*(1+2*x[6]*x[2]/(logRadii*x[0]*x[0]*x[7])+x[2]/x[4])))
		}
		return sites, y
	}
	var h heldOut
	h.sites, h.y = draw(300, 1)
	h.targets, h.truth = draw(2000, 2)
	return h
}

func TestGeostatEmulatesTheBorehole(t *testing.T) {
	skipIfShort(t)
	h := borehole()
	m := fit(t, sgd.Geostat{Covariance: covariance.Matern{Smoothness: 2.5}}, h.sites, sgd.Data{Y: h.y}, nil)
	t.Logf("RMSE %.3f from\n%v", h.rmse(t, m), m)
	wantNear(t, "the RMSE", h.rmse(t, m), 0, 0.17)
}

func TestGeostatSumIsAsLikelyAsItsMaternOnMeuse(t *testing.T) {
	sites, y := readColumns(t, sgdtest.Path(t, "geo/meuse.csv.gz"), "elev")
	m := fit(t, sgd.Geostat{Covariance: covariance.Sum{covariance.Matern{}, covariance.Exponential{}}}, sites, sgd.Data{Y: y}, nil)
	if m.LogLikelihood < -196.050-0.05 { // SciPy's maximum for the Matérn alone
		t.Errorf("the fit is\n%v", m)
	}
}
