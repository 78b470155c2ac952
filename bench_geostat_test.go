package sgd_test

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

func geoBenchFit(b *testing.B, g sgd.Geostat, sites mat.Matrix, data sgd.Data) {
	var m *sgd.GeostatModel
	for b.Loop() {
		m = geoFit(b, g, sites, data, nil)
	}
	b.ReportMetric(m.Result.Passes, "passes")
}

func geoHeaton(b *testing.B) (*mat.Dense, sgd.Data) {
	sites, y := geoRead(b, sgdtest.Path(b, "geo/heaton_train.csv.gz"), "temp")
	return sites, sgd.Data{X: sites, Y: y}
}

func BenchmarkGeostatFit(b *testing.B) {
	for name, g := range map[string]sgd.Geostat{"": {}, "-matern": {Covariance: covariance.Matern{}}} {
		b.Run("precipitation"+name, func(b *testing.B) {
			sites, y := geoRead(b, "testdata/precipitation.csv", "anomaly")
			geoBenchFit(b, g, sites, sgd.Data{Y: y})
		})
		b.Run("heaton"+name, func(b *testing.B) {
			sites, data := geoHeaton(b)
			geoBenchFit(b, g, sites, data)
		})
	}
	for _, n := range []int{100, 300, 1000, 10_000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint("simulated-", n), func(b *testing.B) {
			sites := geoSites(n, 2, 1)
			geoBenchFit(b, sgd.Geostat{}, sites, geoDraw(b, geoTruth(), sites, nil, 1))
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.Sys)/1e6, "peak-MB") // of the whole process so far
		})
	}
}

func BenchmarkGeostatKrige(b *testing.B) {
	b.Run("heaton", func(b *testing.B) {
		sites, data := geoHeaton(b)
		holes, _ := geoRead(b, sgdtest.Path(b, "geo/heaton_test.csv.gz"), "temp")
		m := geoFit(b, sgd.Geostat{}, sites, data, nil)
		for b.Loop() {
			// A fresh model, so that the time includes indexing its sites.
			geoPredict(b, &sgd.GeostatModel{
				Beta: m.Beta, BetaCovariance: m.BetaCovariance, Variance: m.Variance, Range: m.Range, Nugget: m.Nugget,
				Sites: m.Sites, X: m.X, Y: m.Y,
			}, holes, holes)
		}
	})
	for _, n := range []int{100, 300, 10_000} {
		for _, count := range []int{1, 1000} {
			b.Run(fmt.Sprintf("%d-from-%d", count, n), func(b *testing.B) {
				m, targets := geoTruth(), geoSites(count, 2, 2)
				m.Sites = geoSites(n, 2, 1)
				m.Y = geoDraw(b, m, m.Sites, nil, 1).Y
				geoPredict(b, m, targets, nil)
				for b.Loop() {
					geoPredict(b, m, targets, nil)
				}
			})
		}
	}
}

// BenchmarkGeostatChoose picks a covariance for the Heaton data by its training
// likelihood, and scores that one alone on the test sites.
func BenchmarkGeostatChoose(b *testing.B) {
	sites, data := geoHeaton(b)
	holes, truth := geoRead(b, sgdtest.Path(b, "geo/heaton_test.csv.gz"), "temp")
	exponential, matern := covariance.Exponential{Anisotropy: &covariance.Anisotropy{}}, covariance.Matern{Anisotropy: &covariance.Anisotropy{}}
	for b.Loop() {
		var best *sgd.GeostatModel
		for _, family := range []covariance.Family{
			covariance.Exponential{}, covariance.Matern{}, covariance.Sum{covariance.Matern{}, covariance.Exponential{}},
			exponential, matern, covariance.Sum{matern, exponential}, covariance.Sum{matern, matern}, covariance.Sum{matern, matern, exponential},
		} {
			m := geoFit(b, sgd.Geostat{Covariance: family}, sites, data, nil)
			b.Logf("%+v: log-likelihood %.0f", family, m.LogLikelihood)
			if best == nil || m.LogLikelihood > best.LogLikelihood {
				best = m
			}
		}
		mean, variance := geoPredict(b, best, holes, holes)
		floats.AddConst(best.Nugget, variance)
		b.ReportMetric(score.MAE(truth, mean), "MAE")
		b.ReportMetric(score.RMSE(truth, mean), "RMSE")
		b.ReportMetric(score.CRPS(truth, mean, variance), "CRPS")
		b.ReportMetric(score.Interval(truth, mean, variance, 0.95), "interval")
		b.ReportMetric(score.Coverage(truth, mean, variance, 0.95), "coverage")
	}
}

func BenchmarkGeostatSimulate(b *testing.B) {
	sites := geoSites(100_000, 2, 1)
	for b.Loop() {
		geoDraw(b, geoTruth(), sites, nil, 1)
	}
}

func BenchmarkGeostatVariogram(b *testing.B) {
	sites := geoSites(100_000, 2, 1)
	data := geoDraw(b, geoTruth(), sites, nil, 1)
	for b.Loop() {
		if _, err := (sgd.Geostat{}).Variogram(b.Context(), sites, data, 0, 0); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkGeostatExactLogLikelihood(b *testing.B) {
	m := geoTruth()
	m.Sites = geoSites(3000, 2, 1)
	m.Y = geoDraw(b, m, m.Sites, nil, 1).Y
	for b.Loop() {
		geoExact(b, m)
	}
}
