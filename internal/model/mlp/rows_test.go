package mlp_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/score"
	"github.com/sgd/sgd/store"
)

func noisyLine(r *rand.Rand, x []float64) float64 { return x[0] + r.NormFloat64() }

func TestNetworkIsNotMisledByCopies(t *testing.T) {
	skipIfShort(t)
	data, test := simulate(1, 350, 6, noisyLine), simulate(2, 3000, 6, noisyLine)
	want := testError(t, fit(t, sgd.Network{}, data, nil), test)
	r := rand.New(rand.NewPCG(1, 1))
	for name, pick := range map[string]func(k int) int{
		"each row three times": func(k int) int { return k % 350 },
		"a bootstrap":          func(int) int { return r.IntN(350) },
	} {
		rows := make([]int, 1050)
		for k := range rows {
			rows[k] = pick(k)
		}
		if got := testError(t, fit(t, sgd.Network{}, sgdtest.Must(dataset.Select(data, rows))(t), nil), test); got > 1.05*want {
			t.Errorf("%s: the test error is %.3f, and %.3f without copies", name, got, want)
		}
	}
}

func TestNetworkLearnsRowsThatAreEqualByChance(t *testing.T) {
	skipIfShort(t)
	parity := func(flips float64) recipe {
		return func(r *rand.Rand, x []float64) float64 {
			x[0], x[1] = float64(r.IntN(2)), float64(r.IntN(2))
			return math.Mod(x[0]+x[1]+math.Floor(r.Float64()+flips), 2)
		}
	}
	for _, flips := range []float64{0, 0.2} {
		model := fit(t, sgd.Network{Classify: true}, simulate(1, 400, 2, parity(flips)), nil)
		if got := testError(t, model, simulate(2, 100, 2, parity(0))); got > 0 {
			t.Errorf("with %v of the labels flipped, the test error is %v", flips, got)
		}
	}
	xor := sgd.Data{X: mat.NewDense(4, 2, []float64{0, 0, 0, 1, 1, 0, 1, 1}), Y: []float64{0, 1, 1, 0}}
	if got := testError(t, fit(t, sgd.Network{Classify: true}, xor, nil), xor); got > 0 {
		t.Errorf("%v of a truth table is wrong", got)
	}
}

func TestNetworkOnAFewRows(t *testing.T) {
	skipIfShort(t)
	noise := func(r *rand.Rand, _ []float64) float64 { return r.NormFloat64() }
	test, ratio := simulate(100, 1000, 6, noise), 0.0
	for seed := range 10 {
		data := simulate(uint64(seed), 5+seed/2, 6, noise)
		constant := slices.Repeat([]float64{stat.Mean(data.Y, nil)}, len(test.Y))
		ratio += score.RMSE(test.Y, predict(t, fit(t, sgd.Network{}, data, nil), test.X)) / score.RMSE(test.Y, constant) / 10
	}
	if ratio > 1.03 {
		t.Errorf("on noise, the RMSE is %.3f times a constant's", ratio)
	}
	line := func(_ *rand.Rand, x []float64) float64 { return x[0] + x[1] }
	errors := 0.0
	for seed := range uint64(10) {
		errors += testError(t, fit(t, sgd.Network{}, simulate(seed, 9, 2, line), nil), simulate(100, 1000, 2, line)) / 10
	}
	if errors > 0.8 {
		t.Errorf("on a plane, the test error is %.3f", errors)
	}
}

func TestNetworkLearnsUnderUnevenWeights(t *testing.T) {
	skipIfShort(t)
	target := func(r *rand.Rand, x []float64) float64 { return curve(r, x) + x[2]*x[3] + 0.3*r.NormFloat64() }
	test, mean := simulate(100, 3000, 6, target), 0.0
	for seed := range uint64(2) {
		data := simulate(seed, 1500, 6, target)
		data.Weights = simulate(seed+10, 1500, 1, func(_ *rand.Rand, x []float64) float64 { return math.Exp(3 * x[0]) }).Y
		mean += testError(t, fit(t, sgd.Network{}, data, nil), test) / 2
	}
	if mean > 0.4 {
		t.Errorf("the test error is %.3f", mean)
	}
}

func TestNetworkSurvivesAWildTarget(t *testing.T) {
	skipIfShort(t)
	count := func(r *rand.Rand, x []float64) float64 { return math.Floor(math.Exp(x[0]) + r.Float64()) }
	for _, c := range []struct {
		loss     loss.Loss
		target   recipe
		wild     float64
		exposure bool // is wild, and not the target
	}{
		{nil, curve, 300, false}, {nil, curve, 99999, false}, {loss.Huber{Delta: 1}, curve, 99999, false},
		{loss.Poisson{}, count, 99999, false}, {loss.Poisson{}, count, 99999, true},
	} {
		data, test := simulate(1, 1000, 4, c.target), simulate(2, 3000, 4, c.target)
		for i := 0; i < len(data.Y) && c.exposure; i++ {
			exposure := float64(1 + i%3)
			data.Offset, data.Y[i] = append(data.Offset, math.Log(exposure)), exposure*data.Y[i]
		}
		errorOfFit := func() float64 {
			model := fit(t, sgd.Network{Loss: c.loss}, data, nil)
			model.HasOffset = false // the test rows have an exposure of 1
			return testError(t, model, test)
		}
		clean := errorOfFit()
		if c.exposure {
			data.Offset[5] = math.Log(c.wild)
		} else {
			data.Y[5] = c.wild
		}
		if wild := errorOfFit(); !(wild <= 1.3*clean+0.03) {
			t.Errorf("%T with %v: the test error is %.3f, and %.3f without", c.loss, c.wild, wild, clean)
		}
	}
	rareGroup := func(r *rand.Rand, x []float64) float64 {
		x[0] = math.Floor(r.Float64() + 0.02)
		return 1000*x[0] + x[1]
	}
	model := fit(t, sgd.Network{}, simulate(1, 1000, 3, rareGroup), nil)
	if got := testError(t, model, simulate(2, 3000, 3, rareGroup)); got > 0.1 {
		t.Errorf("a rare group of high targets: the test error is %.3f", got)
	}
}

func TestNetworkLearnsALongTailedTarget(t *testing.T) {
	skipIfShort(t)
	target := func(r *rand.Rand, x []float64) float64 { return math.Exp(2*x[0]) + 0.3*r.NormFloat64() }
	for seed := range uint64(6) {
		data := simulate(10+seed, 1000, 4, target) // the error on other rows would be that of the few beyond their range
		if got := testError(t, fit(t, sgd.Network{}, data, nil), data); got > 0.5 {
			t.Errorf("sample %d: the error is %.3f, where a constant has 1", seed, got)
		}
	}
}

func TestNetworkDiscountsWildTargetsButNoHeavyTail(t *testing.T) {
	pareto := func(r *rand.Rand, _ []float64) float64 { return math.Exp(r.ExpFloat64() / 1.5) }
	lognormal := func(r *rand.Rand, _ []float64) float64 { return math.Exp(2.5 * r.NormFloat64()) }
	network, brief := sgd.Network{Hidden: []int{4}}, &sgd.Settings{Epochs: 1}
	for _, tail := range []recipe{pareto, lognormal} {
		fits, streams := 0, 0
		for seed := range uint64(40) {
			data := simulate(seed, 3000, 1, tail)
			fits += min(fit(t, network, data, brief).Discounted, 1)
			s := sgdtest.Must(network.Stream(data.Layout(), nil, nil))(t)
			if err := s.Feed(t.Context(), data); err != nil {
				t.Fatal(err)
			}
			streams += min(s.Average().Discounted, 1)
		}
		if fits > 1 || streams > 4 {
			t.Errorf("of 40 samples, %d fits and %d streams discounted some rows", fits, streams)
		}
	}
	data := simulate(1, 3000, 1, pareto)
	data.Y[5], data.Y[50] = 1e8, 1e9
	var file bytes.Buffer
	if err := store.Write(&file, fit(t, network, data, brief)); err != nil {
		t.Fatal(err)
	}
	if model := sgdtest.Must(store.Read[*sgd.NetworkModel](&file))(t); !strings.Contains(model.String(), "Discounted as wild: 2 rows") {
		t.Errorf("got\n%v", model)
	}
}
