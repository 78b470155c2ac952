package mlp_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/score"
)

func openTable(tb testing.TB, path, target string) sgd.Data {
	tb.Helper()
	return sgdtest.Must(dataset.Open(path, &dataset.Options{Target: target, Missing: dataset.DropMissing}))(tb)
}

func split(tb testing.TB, data sgd.Data, seed uint64) (train, test sgd.Data) {
	tb.Helper()
	train, test, err := dataset.Split(data, 0.2, seed)
	if err != nil {
		tb.Fatal(err)
	}
	return train, test
}

func zipDigits(tb testing.TB) (train, test sgd.Data) {
	return openTable(tb, sgdtest.Path(tb, "zip/zip.train.gz"), "1"), openTable(tb, sgdtest.Path(tb, "zip/zip.test.gz"), "1")
}

func fashion(tb testing.TB) (train, test sgd.Data) {
	train.X, train.Y = sgdtest.Fashion(tb, "train")
	test.X, test.Y = sgdtest.Fashion(tb, "t10k")
	return train, test
}

func errorPercent(tb testing.TB, model *sgd.NetworkModel, test sgd.Data) float64 {
	return 100 * (1 - score.Accuracy(test.Y, predict(tb, model, test.X)))
}

func TestNetworkClassifies(t *testing.T) {
	if testing.Short() {
		t.Skip("trains many nets")
	}
	shipped := func(name, target string) func(testing.TB) (train, test sgd.Data) {
		return func(tb testing.TB) (train, test sgd.Data) {
			return split(tb, openTable(tb, "../../../testdata/"+name, target), 0)
		}
	}
	for _, c := range []struct {
		name    string
		data    func(testing.TB) (train, test sgd.Data)
		hidden  []int
		seeds   uint64
		percent float64
	}{
		{"digits", shipped("digits.csv", "digit"), []int{32}, 1, 3.5},
		{"cancer", shipped("breast_cancer.csv", "diagnosis"), []int{16}, 1, 5},
		{"zip-deep", zipDigits, []int{15, 15, 15}, 5, 7.5},
		{"zip-wide", zipDigits, []int{128}, 5, 5.7},
		{"fashion", fashion, []int{256}, 5, 10.6},
	} {
		t.Run(c.name, func(t *testing.T) {
			train, test := c.data(t)
			mean := 0.0
			for seed := range c.seeds {
				model := fit(t, sgd.Network{Hidden: c.hidden, Classify: true}, train, &sgd.Settings{Seed: seed})
				mean += errorPercent(t, model, test) / float64(c.seeds)
			}
			if t.Logf("test error %.2f%%", mean); mean > c.percent {
				t.Errorf("want at most %v%%", c.percent)
			}
		})
	}
}

func TestNetworkBeatsRidgeOnHousing(t *testing.T) {
	if testing.Short() {
		t.Skip("trains many nets")
	}
	data, ratio := openTable(t, sgdtest.Path(t, "linear/housing.csv.gz"), "median_house_value"), 0.0
	for seed := range uint64(5) {
		train, test := split(t, data, seed)
		ridge, err := sgd.LeastSquares{L2: 1e-4}.Fit(t.Context(), train, nil)
		if err != nil {
			t.Fatal(err)
		}
		linear, err := ridge.Predict(test.X)
		if err != nil {
			t.Fatal(err)
		}
		model := fit(t, sgd.Network{Hidden: []int{64}}, train, &sgd.Settings{Seed: seed})
		ratio += score.RMSE(test.Y, predict(t, model, test.X)) / score.RMSE(test.Y, linear) / 5
	}
	if t.Logf("RMSE %.1f%% below ridge regression's", 100*(1-ratio)); ratio > 0.85 {
		t.Error("want at least 15%")
	}
}

// The same defaults must follow a clean curve closely, and leave noise alone.
func TestNetworkSuitsTheNoise(t *testing.T) {
	if testing.Short() {
		t.Skip("trains many nets")
	}
	for _, c := range []struct {
		name        string
		columns     int
		curve       func(x float64) float64
		noise, rmse float64
	}{
		{"a clean wave", 1, func(x float64) float64 { return math.Sin(9 * x) }, 0.01, 0.05},
		{"a line in noise", 20, func(x float64) float64 { return x }, 1, 1.15},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		draw := func(n int) sgd.Data {
			x, y := mat.NewDense(n, c.columns, nil), make([]float64, n)
			x.Apply(func(_, _ int, _ float64) float64 { return random.Float64() }, x)
			for i := range y {
				y[i] = c.curve(x.At(i, 0)) + c.noise*random.NormFloat64()
			}
			return sgd.Data{X: x, Y: y}
		}
		model, test := fit(t, sgd.Network{}, draw(100), nil), draw(2000)
		if got := score.RMSE(test.Y, predict(t, model, test.X)); got > c.rmse {
			t.Errorf("%s: RMSE %.3f, want at most %v", c.name, got, c.rmse)
		}
	}
}
