package gp_test

import (
	"fmt"
	"runtime"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/score"
)

// These benchmarks use all cores; choose their number with -cpu.

func benchFit(b *testing.B, g sgd.Geostat, sites mat.Matrix, data sgd.Data) {
	var m *sgd.GeostatModel
	for b.Loop() {
		m = fit(b, g, sites, data, nil)
	}
	b.ReportMetric(m.Result.Passes, "passes")
}

func heaton(b *testing.B) (*mat.Dense, sgd.Data) {
	sites, y := readColumns(b, sgdtest.Path(b, "geo/heaton_train.csv.gz"), "temp")
	return sites, sgd.Data{X: sites, Y: y}
}

func BenchmarkGeostatFit(b *testing.B) {
	for name, g := range map[string]sgd.Geostat{"": {}, "-matern": {Covariance: covariance.Matern{}}} {
		b.Run("precipitation"+name, func(b *testing.B) {
			sites, y := readColumns(b, "../../../testdata/precipitation.csv", "anomaly")
			benchFit(b, g, sites, sgd.Data{Y: y})
		})
		b.Run("heaton"+name, func(b *testing.B) {
			sites, data := heaton(b)
			benchFit(b, g, sites, data)
		})
	}
	for _, n := range []int{100, 300, 1000, 10_000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint("simulated-", n), func(b *testing.B) {
			sites := randomSites(n, 2, 1)
			benchFit(b, sgd.Geostat{}, sites, simulate(b, trueField(), sites, nil, 1))
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.Sys)/1e6, "peak-MB") // of the whole process so far
		})
	}
}

func BenchmarkGeostatKrige(b *testing.B) {
	b.Run("heaton", func(b *testing.B) {
		sites, data := heaton(b)
		holes, _ := readColumns(b, sgdtest.Path(b, "geo/heaton_test.csv.gz"), "temp")
		m := fit(b, sgd.Geostat{}, sites, data, nil)
		for b.Loop() {
			// A fresh model, so that the time includes indexing its sites.
			predict(b, &sgd.GeostatModel{
				Beta: m.Beta, BetaCovariance: m.BetaCovariance, Variance: m.Variance, Range: m.Range, Nugget: m.Nugget,
				Sites: m.Sites, X: m.X, Y: m.Y,
			}, holes, holes)
		}
	})
	for _, n := range []int{100, 300, 10_000} {
		for _, count := range []int{1, 1000} {
			b.Run(fmt.Sprintf("%d-from-%d", count, n), func(b *testing.B) {
				m, targets := trueField(), randomSites(count, 2, 2)
				m.Sites = randomSites(n, 2, 1)
				m.Y = simulate(b, m, m.Sites, nil, 1).Y
				predict(b, m, targets, nil)
				for b.Loop() {
					predict(b, m, targets, nil)
				}
			})
		}
	}
}

// BenchmarkGeostatChoose picks a covariance for the Heaton data by its training
// likelihood, and scores that one alone on the test sites.
func BenchmarkGeostatChoose(b *testing.B) {
	sites, data := heaton(b)
	holes, truth := readColumns(b, sgdtest.Path(b, "geo/heaton_test.csv.gz"), "temp")
	exponential, matern := covariance.Exponential{Anisotropy: &covariance.Anisotropy{}}, covariance.Matern{Anisotropy: &covariance.Anisotropy{}}
	for b.Loop() {
		var best *sgd.GeostatModel
		for _, family := range []covariance.Family{
			covariance.Exponential{}, covariance.Matern{}, covariance.Sum{covariance.Matern{}, covariance.Exponential{}},
			exponential, matern, covariance.Sum{matern, exponential}, covariance.Sum{matern, matern}, covariance.Sum{matern, matern, exponential},
		} {
			m := fit(b, sgd.Geostat{Covariance: family}, sites, data, nil)
			b.Logf("%+v: log-likelihood %.0f", family, m.LogLikelihood)
			if best == nil || m.LogLikelihood > best.LogLikelihood {
				best = m
			}
		}
		mean, variance := predict(b, best, holes, holes)
		floats.AddConst(best.Nugget, variance)
		b.ReportMetric(score.MAE(truth, mean), "MAE")
		b.ReportMetric(score.RMSE(truth, mean), "RMSE")
		b.ReportMetric(score.CRPS(truth, mean, variance), "CRPS")
		b.ReportMetric(score.Interval(truth, mean, variance, 0.95), "interval")
		b.ReportMetric(score.Coverage(truth, mean, variance, 0.95), "coverage")
	}
}

func BenchmarkGeostatSimulate(b *testing.B) {
	sites := randomSites(100_000, 2, 1)
	for b.Loop() {
		simulate(b, trueField(), sites, nil, 1)
	}
}

func BenchmarkGeostatVariogram(b *testing.B) {
	sites := randomSites(100_000, 2, 1)
	data := simulate(b, trueField(), sites, nil, 1)
	for b.Loop() {
		if _, err := (sgd.Geostat{}).Variogram(b.Context(), sites, data, 0, 0); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkGeostatExactLogLikelihood(b *testing.B) {
	m := trueField()
	m.Sites = randomSites(3000, 2, 1)
	m.Y = simulate(b, m, m.Sites, nil, 1).Y
	for b.Loop() {
		exactLogLikelihood(b, m)
	}
}
