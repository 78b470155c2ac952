package gp_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/model/gp"
	"github.com/sgd/sgd/internal/sgdtest"
)

// fixed returns the Geostat that holds a field's covariance, and estimates its mean.
func fixed(m *sgd.GeostatModel) sgd.Geostat {
	return sgd.Geostat{Covariance: covariance.Matern{Variance: m.Variance, Range: m.Range, Smoothness: max(m.Smoothness, 0.5)}, Nugget: &m.Nugget}
}

// onBothPosteriors runs a test with dense algebra and with the sparse factor, and gives it a tolerance.
func onBothPosteriors(t *testing.T, test func(t *testing.T, tolerance float64)) {
	t.Run("exact", func(t *testing.T) { test(t, 1e-8) })
	t.Run("sparse", func(t *testing.T) {
		defer gp.NeverExact()()
		test(t, 0.04)
	})
}

// awkwardModel has repeated sites, a covariate and known errors.
func awkwardModel(t *testing.T, n int) (sgd.Geostat, *sgd.GeostatModel) {
	truth, sites, x := trueField(), designs["repeats"](n, 2, 1), randomSites(n, 1, 2)
	truth.Beta = []float64{3, 1}
	g := fixed(truth)
	g.Likelihood, g.ErrorVariances = sgd.Exact, slices.Repeat([]float64{0, 0, 0.3, 0, 0.05}, n/5)
	return g, fit(t, g, sites, simulate(t, truth, sites, x, 1), nil)
}

// byDenseAlgebra returns the law of the field at some sites by universal kriging, and the rows' log-likelihood.
func byDenseAlgebra(m *sgd.GeostatModel, sites, x *mat.Dense) (mean []float64, cov *mat.Dense, logLikelihood float64) {
	withConstant := func(x *mat.Dense) *mat.Dense {
		var design mat.Dense
		design.Augment(mapMatrix(x, func(int, int, float64) float64 { return 1 }), x)
		return &design
	}
	n, design, sigma := len(m.Y), withConstant(m.X), dataCovariance(m, m.Sites)
	for i, v := range m.ErrorVariances {
		sigma.SetSym(i, i, sigma.At(i, i)+v)
	}
	var top, bottom, system, right, weights, explained mat.Dense
	top.Augment(sigma, design)
	bottom.Augment(design.T(), mat.NewDense(2, 2, nil))
	system.Stack(&top, &bottom)
	right.Stack(fieldCovariance(m, m.Sites, sites), withConstant(x).T())
	_ = weights.Solve(&system, &right)
	explained.Mul(weights.T(), &right)
	cov = fieldCovariance(m, sites, sites)
	cov.Sub(cov, &explained)
	var means, residuals, solved mat.VecDense
	means.MulVec(weights.T(), mat.NewVecDense(n+2, append(slices.Clone(m.Y), 0, 0)))
	residuals.MulVec(design, mat.NewVecDense(2, m.Beta))
	residuals.SubVec(mat.NewVecDense(n, m.Y), &residuals)
	_ = solved.SolveVec(sigma, &residuals)
	logDet, _ := mat.LogDet(sigma)
	return means.RawVector().Data, cov, -(logDet + mat.Dot(&residuals, &solved) + float64(n)*math.Log(2*math.Pi)) / 2
}

func TestGeostatJointLawBlocksAndDraws(t *testing.T) {
	onBothPosteriors(t, func(t *testing.T, tolerance float64) {
		_, m := awkwardModel(t, 250)
		sites := mapMatrix(randomSites(12, 2, 3), func(i, _ int, v float64) float64 { return 0.1*v + float64(i/6) })
		sites.SetRow(1, sites.RawRowView(0))
		sites.SetRow(2, m.Sites.RawRowView(7))
		x := randomSites(12, 1, 4)
		wantMean, want, logLikelihood := byDenseAlgebra(m, sites, x)
		wantNear(t, "the fit's log-likelihood", m.LogLikelihood, logLikelihood, 1e-8)
		wantNear(t, "the exact log-likelihood", exactLogLikelihood(t, m), logLikelihood, 1e-8)

		const draws = 20_000
		mean, cov, err := m.PredictJoint(t.Context(), sites, x)
		if err != nil {
			t.Fatal(err)
		}
		sample := sgdtest.Must(m.Sample(t.Context(), sites, x, draws, 1))(t)
		above := sgdtest.Must(m.Exceedance(t.Context(), sites, x, 3.5))(t)
		_, variance := predict(t, m, sites, x)
		for i := range mean {
			column, deviation := mat.Col(nil, i, sample), math.Sqrt(want.At(i, i))
			wantNear(t, "the mean", mean[i], wantMean[i], tolerance*deviation)
			wantNear(t, "the variance", cov.At(i, i), variance[i], 1e-10)
			wantNear(t, "the draws' mean", stat.Mean(column, nil), mean[i], 4*deviation/math.Sqrt(draws))
			wantNear(t, "their share above 3.5", float64(floats.Count(func(v float64) bool { return v > 3.5 }, column))/draws, above[i], 0.015)
			for j := range mean {
				scale := deviation * math.Sqrt(want.At(j, j))
				wantNear(t, "the covariance", cov.At(i, j), want.At(i, j), tolerance*scale)
				wantNear(t, "the draws' covariance", stat.Covariance(column, mat.Col(nil, j, sample), nil), want.At(i, j), 0.05*scale)
			}
		}
		if again := sgdtest.Must(m.Sample(t.Context(), sites, x, draws, 1))(t); !mat.Equal(again, sample) {
			t.Error("one seed gives two samples")
		}

		mean, variance, err = m.PredictBlocks(t.Context(), sites, x, []int{1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0})
		if err != nil {
			t.Fatal(err)
		}
		for block, first := range []int{6, 0} {
			wantVariance := mat.Sum(want.Slice(first, first+6, first, first+6)) / 36
			wantNear(t, "a block's mean", mean[block], stat.Mean(wantMean[first:first+6], nil), tolerance*math.Sqrt(wantVariance))
			wantNear(t, "a block's variance", variance[block]/wantVariance, 1, tolerance)
		}
	})
}

func TestGeostatLeaveOneOutIsPredictWithoutTheRow(t *testing.T) {
	g, exact := awkwardModel(t, 120)
	var wantMean, wantVariance []float64
	for row := range 20 {
		without := func(m *mat.Dense) *mat.Dense {
			_, cols := m.Dims()
			return mat.NewDense(119, cols, slices.Delete(slices.Clone(m.RawMatrix().Data), row*cols, (row+1)*cols))
		}
		g.ErrorVariances = slices.Delete(slices.Clone(exact.ErrorVariances), row, row+1)
		rest := fit(t, g, without(exact.Sites), sgd.Data{X: without(exact.X), Y: slices.Delete(slices.Clone(exact.Y), row, row+1)}, nil)
		mean, variance := predict(t, rest, exact.Sites.Slice(row, row+1, 0, 2), exact.X.Slice(row, row+1, 0, 1))
		wantMean, wantVariance = append(wantMean, mean...), append(wantVariance, variance...)
	}
	onBothPosteriors(t, func(t *testing.T, tolerance float64) {
		_, m := awkwardModel(t, 120)
		mean, variance, err := m.LeaveOneOut(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		for row, want := range wantVariance {
			wantNear(t, "the mean", mean[row], wantMean[row], tolerance*math.Sqrt(want))
			wantNear(t, "the variance", variance[row]/want, 1, tolerance)
		}
	})
}

// The sparse factor is forced on data small enough to krige exactly too.
func TestGeostatKrigsNearlyExactlyFromTheSparseFactor(t *testing.T) {
	skipIfShort(t)
	for _, c := range []struct {
		design string
		dim    int
		field  *sgd.GeostatModel
	}{
		{"gap", 2, &sgd.GeostatModel{Range: 0.2, Nugget: 0.05}},
		{"gap", 2, &sgd.GeostatModel{Range: 0.5, Ratio: 0.1, Angle: 30}},
		{"uniform", 2, &sgd.GeostatModel{Range: 2, Nugget: 1}},
		{"tracks", 2, &sgd.GeostatModel{Range: 0.2, Nugget: 10}},
		{"transect", 2, &sgd.GeostatModel{Range: 1, Nugget: 0.01}},
		{"two transects", 2, &sgd.GeostatModel{Range: 1, Smoothness: 0.8, Nugget: 1e-6}},
		{"two transects", 2, &sgd.GeostatModel{Range: 0.3, Smoothness: 1.5, Nugget: 1e-6}},
		{"ring", 2, &sgd.GeostatModel{Range: 2, Nugget: 1e-6}},
		{"clusters", 2, &sgd.GeostatModel{Range: 0.1, Smoothness: 1.5, Nugget: 1e-4}},
		{"uniform", 2, &sgd.GeostatModel{Range: 0.1, Smoothness: 2.5, Nugget: 10}},
		{"gap", 2, &sgd.GeostatModel{Range: 0.05, Smoothness: 2.5, Nugget: 1e-6}},
		{"gap", 2, &sgd.GeostatModel{Range: 0.2, Shape: covariance.GaussianShape, Nugget: 0.1}},
		{"repeats", 3, &sgd.GeostatModel{Ranges: []float64{0.2, 0.3, 2}, Nugget: 0.5}},
		{"boreholes", 3, &sgd.GeostatModel{Range: 0.3, Nugget: 0.01}},
		{"boreholes", 3, &sgd.GeostatModel{Range: 0.2, Smoothness: 1.5, Nugget: 1e-4}},
		{"boreholes", 4, &sgd.GeostatModel{Range: 0.5, Nugget: 0.01}},
		{"uniform", 3, &sgd.GeostatModel{Range: 0.2, Smoothness: 2.5, Nugget: 1e-6}},
		{"gap", 2, &sgd.GeostatModel{Range: 2000, Nugget: 0.1, Sphere: true}},
	} {
		t.Run(fmt.Sprintf("%s/%v/%v", c.design, c.field.Smoothness, c.field.Nugget), func(t *testing.T) {
			const scattered, along = 200, 200
			m, sites := c.field, designs[c.design](1200, c.dim, 1)
			targets := mapMatrix(randomSites(scattered+along, c.dim, 2), func(i, _ int, v float64) float64 {
				if i >= scattered { // a short line through the middle of a gap
					return 0.45 + 0.1*float64(i-scattered)/along
				}
				return v
			})
			if m.Sphere {
				sites.Scale(80, sites)
				targets.Scale(80, targets)
			}
			m.Beta, m.Variance = []float64{0}, 1
			var squares []float64 // of the misses, by draw
			// A few targets deep in a gap hold nearly all of a smooth field's error, so one draw says little of its mean.
			for seed := uint64(2); seed <= 4 && m.Smoothness > 2; seed++ {
				y := simulate(t, m, sites, nil, seed).Y
				want, _ := predict(t, at(m, sites, y), targets, nil)
				restore := gp.NeverExact()
				got, _ := predict(t, at(m, sites, y), targets, nil)
				restore()
				squares = append(squares, math.Pow(floats.Distance(got[:scattered], want[:scattered], 2), 2))
			}
			y := simulate(t, m, sites, nil, 1).Y
			exact, sparse := at(m, sites, y), at(m, sites, y)
			wantMean, wantVariance := predict(t, exact, targets, nil)
			wantLeft, wantLeftVariance, _ := exact.LeaveOneOut(t.Context())
			defer gp.NeverExact()()
			miss, variance := predict(t, sparse, targets, nil)
			left, leftVariance, _ := sparse.LeaveOneOut(t.Context())
			floats.Sub(miss, wantMean)
			floats.Sub(left, wantLeft)
			squares = append(squares, floats.Dot(miss[:scattered], miss[:scattered]))
			wantNear(t, "the excess squared error", stat.Mean(squares, nil)/floats.Sum(wantVariance[:scattered]), 0, 0.02)
			wantNear(t, "that of leaving one out", floats.Dot(left, left)/floats.Sum(wantLeftVariance), 0, 0.02)
			wantNear(t, "its variance", floats.Sum(leftVariance)/floats.Sum(wantLeftVariance), 1, 0.03)
			for i := range miss {
				wantNear(t, "a variance over the exact one", variance[i]/wantVariance[i], 1, 0.05)
				if i > scattered {
					wantNear(t, "a jump", miss[i]-miss[i-1], 0, 0.02*math.Sqrt(wantVariance[i]))
				}
			}
		})
	}
}

// Where no few sites screen off the rest, the means are still exact kriging's, and the variances err upwards.
func TestGeostatRefinesTheMeansOfUnscreenedFields(t *testing.T) {
	skipIfShort(t)
	for dim, m := range map[int]*sgd.GeostatModel{
		2: {Range: 0.15, Shape: covariance.GaussianShape, Nugget: 1e-5},
		3: {Range: 0.4, Shape: covariance.SphericalShape, Nugget: 0.01},
		6: {Range: 1, Smoothness: 2.5, Nugget: 1e-6},
	} {
		m.Beta, m.Variance = []float64{0}, 1
		sites, targets := randomSites(1200, dim, 1), randomSites(100, dim, 2)
		y := simulate(t, m, sites, nil, 1).Y
		wantMean, wantVariance := predict(t, at(m, sites, y), targets, nil)
		restore := gp.NeverExact()
		mean, variance := predict(t, at(m, sites, y), targets, nil)
		restore()
		wantNear(t, "the excess squared error", math.Pow(floats.Distance(mean, wantMean, 2), 2)/floats.Sum(wantVariance), 0, 0.005)
		for i, want := range wantVariance {
			wantNear(t, "a variance over the exact one", variance[i]/want, 1.1, 0.13)
		}
	}
}

// Nothing changes where the likelihood stops being exact, or kriging does.
func TestGeostatKrigsASmoothFunctionOfSixInputs(t *testing.T) {
	skipIfShort(t)
	f := func(sites *mat.Dense) (y []float64) {
		for x := range slices.Chunk(sites.RawMatrix().Data, 6) {
			y = append(y, math.Sin(2*x[0]+x[1])+2*x[2]*x[3]+math.Exp(x[4]-x[5])+1/(1+x[1]+x[5]))
		}
		return y
	}
	field, targets := &sgd.GeostatModel{Beta: []float64{0}, Variance: 100, Range: 3, Smoothness: 2.5, Nugget: 1e-6}, randomSites(200, 6, 2)
	previous := math.Inf(1)
	for _, n := range []int{300, 301, 1000, 2001} {
		sites := randomSites(n, 6, 1)
		mean, _ := predict(t, at(field, sites, f(sites)), targets, nil)
		miss := floats.Distance(mean, f(targets), 2)
		wantNear(t, fmt.Sprint("the error from ", n, " observations"), miss, 0, 1.02*previous)
		previous = miss
	}
}

func TestGeostatPredictsAfterACancelledPrediction(t *testing.T) {
	onBothPosteriors(t, func(t *testing.T, _ float64) {
		_, m := awkwardModel(t, 100)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		for range 2 { // before the posterior is built, and after
			for _, err := range []error{
				lastOf(m.PredictContext(ctx, m.Sites, m.X)), lastOf(m.LeaveOneOut(ctx)), errorOf(m.Sample(ctx, m.Sites, m.X, 2, 0)),
				lastOf(m.PredictBlocks(ctx, m.Sites, m.X, make([]int, 100))), lastOf(m.Interval(ctx, "Beta[0]", 0.9)),
			} {
				if !errors.Is(err, context.Canceled) {
					t.Errorf("got the error %v", err)
				}
			}
			predict(t, m, m.Sites, m.X)
		}
	})
}
