package gp_test

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/store"
)

// quadratic returns the covariates of a quadratic trend, with the unit square moved to a corner and stretched to a side.
func quadratic(sites *mat.Dense, east, north, side float64) *mat.Dense {
	n, _ := sites.Dims()
	trend := mat.NewDense(n, 5, nil)
	for i := range n {
		x, y := east+side*sites.At(i, 0), north+side*sites.At(i, 1)
		trend.SetRow(i, []float64{x, y, x * x, x * y, y * y})
	}
	return trend
}

func inUTM(sites *mat.Dense, side float64) *mat.Dense {
	return quadratic(sites, 180_000, 5_330_000, side)
}

func TestGeostatTrendFarFromTheOrigin(t *testing.T) {
	sites, at := randomSites(150, 2, 1), mat.NewDense(3, 2, []float64{0.5, 0.5, 0.95, 0.95, 1.3, 1.2})
	y := simulate(t, trueField(), sites, nil, 1).Y
	answers := func(t *testing.T, g sgd.Geostat, trend func(*mat.Dense) *mat.Dense) map[string][]float64 {
		var file bytes.Buffer
		if err := store.Write(&file, fit(t, g, sites, sgd.Data{X: trend(sites), Y: y}, nil)); err != nil {
			t.Fatal(err)
		}
		m, x, a := sgdtest.Must(store.Read[*sgd.GeostatModel](&file))(t), trend(at), map[string][]float64{}
		a["mean"], a["variance"] = predict(t, m, at, x)
		a["block's mean"], a["block's variance"], _ = m.PredictBlocks(t.Context(), at, x, []int{0, 1, 1})
		a["mean left out"], a["variance left out"], _ = m.LeaveOneOut(t.Context())
		_, joint, _ := m.PredictJoint(t.Context(), at, x)
		a["covariance"] = mat.Row(nil, 2, joint)
		draws := sgdtest.Must(m.Sample(t.Context(), at, x, 5000, 1))(t)
		a["draws' spread"] = []float64{stat.StdDev(mat.Col(nil, 2, draws), nil)}
		a["fit"] = []float64{m.Variance, m.Range, m.Nugget, m.StdErr["Range"], m.Beta[5] * 1e4, m.StdErr["Beta[5]"] * 1e4}
		return a
	}
	onBothPosteriors(t, func(t *testing.T, _ float64) {
		for _, g := range []sgd.Geostat{{}, {REML: true}} {
			want := answers(t, g, func(s *mat.Dense) *mat.Dense { return quadratic(s, 0, 0, 100) })
			for name, got := range answers(t, g, func(s *mat.Dense) *mat.Dense { return inUTM(s, 100) }) {
				tolerance := cmp.Or(map[string]float64{"draws' spread": 0.04}[name], 1e-3)
				if len(got) == 0 || !floats.EqualApprox(got, want[name], tolerance) {
					t.Errorf("REML %v: the %s is %.4g, want %.4g", g.REML, name, got, want[name])
				}
			}
		}
	})
}

func TestGeostatKeepsAGivenBetaCovariance(t *testing.T) {
	sites, far := randomSites(50, 2, 1), mat.NewDense(1, 2, []float64{50, 50})
	m := trueField()
	m.Sites, m.X, m.Y = sites, inUTM(sites, 100), simulate(t, m, sites, nil, 1).Y
	m.Beta, m.BetaCovariance = make([]float64, 6), mat.NewSymDense(6, nil)
	m.BetaCovariance.SetSym(0, 0, 7)
	_, variance := predict(t, m, far, inUTM(far, 100))
	wantNear(t, "the variance far away", variance[0], m.Variance+7, 1e-9)
}

func TestGeostatRefusesATrendLostToRounding(t *testing.T) {
	sites := randomSites(100, 2, 1)
	y := simulate(t, trueField(), sites, nil, 1).Y
	steep := make([]float64, len(y))
	for i := range steep {
		steep[i] = y[i] + 1e7*sites.At(i, 1)*sites.At(i, 1)
	}
	for _, data := range []sgd.Data{{X: inUTM(sites, 10), Y: y}, {X: inUTM(sites, 100), Y: steep}} {
		_, err := sgd.Geostat{}.Fit(t.Context(), sites, data, nil)
		if text := fmt.Sprint(err); !strings.Contains(text, "rounding") || !strings.Contains(text, "subtract a typical value") {
			t.Errorf("got %v", err)
		}
	}
}
