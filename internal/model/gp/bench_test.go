package gp_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/score"
)

// These benchmarks use all cores; choose their number with -cpu.

func benchFit(b *testing.B, g sgd.Geostat, sites mat.Matrix, data sgd.Data) (m *sgd.GeostatModel) {
	for b.Loop() {
		m = fit(b, g, sites, data, nil)
	}
	b.ReportMetric(m.Result.Passes, "passes")
	return m
}

// reportMemory reports the peak of the whole process so far.
func reportMemory(b *testing.B) {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys)/1e6, "peak-MB")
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
			reportMemory(b)
		})
	}
}

func BenchmarkGeostatKrige(b *testing.B) {
	b.Run("heaton", func(b *testing.B) {
		sites, data := heaton(b)
		holes, _ := readColumns(b, sgdtest.Path(b, "geo/heaton_test.csv.gz"), "temp")
		m := fit(b, sgd.Geostat{}, sites, data, nil)
		for b.Loop() {
			predict(b, fresh(m), holes, holes)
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

// BenchmarkGeostatHeldOut times a fit, and scores it.
func BenchmarkGeostatHeldOut(b *testing.B) {
	run := func(b *testing.B, g sgd.Geostat, h heldOut) {
		m := benchFit(b, g, h.sites, sgd.Data{Y: h.y})
		b.ReportMetric(h.rmse(b, m), "RMSE")
	}
	for _, name := range []string{"ozone2", "jason3"} {
		b.Run(name, func(b *testing.B) { run(b, sgd.Geostat{Sphere: true}, spaceTime(b, name)) })
		b.Run(name+"-timeless", func(b *testing.B) {
			h := spaceTime(b, name)
			h.sites, h.targets = h.sites.Slice(0, len(h.y), 0, 2).(*mat.Dense), h.targets.Slice(0, len(h.truth), 0, 2).(*mat.Dense)
			run(b, sgd.Geostat{Sphere: true}, h)
		})
	}
	b.Run("borehole", func(b *testing.B) {
		h := borehole()
		if dir := os.Getenv("SGD_BENCH_DIR"); dir != "" { // for a peer to read: the fit's rows, and then the others
			var sites, rows mat.Dense
			sites.Stack(h.sites, h.targets)
			rows.Augment(&sites, mat.NewVecDense(len(h.y)+len(h.truth), slices.Concat(h.y, h.truth)))
			if err := os.WriteFile(filepath.Join(dir, "borehole.json"), sgdtest.Must(json.Marshal(rows.RawMatrix().Data))(b), 0o666); err != nil {
				b.Fatal(err)
			}
		}
		run(b, sgd.Geostat{Covariance: covariance.Matern{Smoothness: 2.5}}, h)
	})
}

// fresh returns a copy of a model that has not predicted yet, so that a time includes its posterior.
func fresh(m *sgd.GeostatModel) *sgd.GeostatModel {
	copied := at(m, m.Sites, m.Y)
	copied.X = m.X
	return copied
}

func BenchmarkGeostatGiven(b *testing.B) {
	b.Run("leave-one-out", func(b *testing.B) {
		sites, y := readColumns(b, "../../../testdata/precipitation.csv", "anomaly")
		m := fit(b, sgd.Geostat{}, sites, sgd.Data{Y: y}, nil)
		for b.Loop() {
			if _, _, err := fresh(m).LeaveOneOut(b.Context()); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("draws", func(b *testing.B) {
		sites, zinc := readColumns(b, sgdtest.Path(b, "geo/meuse.csv.gz"), "zinc")
		grid, _ := readColumns(b, sgdtest.Path(b, "geo/meuse_grid.csv.gz"), "dist")
		m := fit(b, fixed(&sgd.GeostatModel{Variance: 0.7, Range: 450, Nugget: 0.05}), sites, sgd.Data{Y: mapValues(zinc, math.Log)}, nil)
		for b.Loop() {
			sgdtest.Must(fresh(m).Sample(b.Context(), grid, nil, 100, 1))(b)
		}
	})
	b.Run("million", func(b *testing.B) {
		sites := randomSites(1_000_000, 2, 1)
		data := simulate(b, trueField(), sites, nil, 1)
		for b.Loop() {
			predict(b, fit(b, sgd.Geostat{}, sites, data, nil), randomSites(100_000, 2, 2), nil)
		}
		reportMemory(b)
	})
}

// BenchmarkGeostatFamily fits each of some covariances to the Heaton data, and scores it on the test sites.
func BenchmarkGeostatFamily(b *testing.B) {
	sites, data := heaton(b)
	holes, truth := readColumns(b, sgdtest.Path(b, "geo/heaton_test.csv.gz"), "temp")
	for suffix, anisotropy := range map[string]*covariance.Anisotropy{"": nil, "-anisotropic": {}} {
		e, m := covariance.Exponential{Anisotropy: anisotropy}, covariance.Matern{Anisotropy: anisotropy}
		families := map[string]covariance.Sum{"E": {e}, "M": {m}, "ME": {m, e}}
		if anisotropy != nil {
			families["MM"], families["MME"] = covariance.Sum{m, m}, covariance.Sum{m, m, e}
		}
		for name, family := range families {
			b.Run(name+suffix, func(b *testing.B) {
				model := benchFit(b, sgd.Geostat{Covariance: family}, sites, data)
				mean, variance := predict(b, model, holes, holes)
				floats.AddConst(model.Nugget, variance)
				b.ReportMetric(model.LogLikelihood, "log-likelihood")
				b.ReportMetric(score.MAE(truth, mean), "MAE")
				b.ReportMetric(score.RMSE(truth, mean), "RMSE")
				b.ReportMetric(score.CRPS(truth, mean, variance), "CRPS")
				b.ReportMetric(score.Interval(truth, mean, variance, 0.95), "interval")
				b.ReportMetric(score.Coverage(truth, mean, variance, 0.95), "coverage")
			})
		}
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
