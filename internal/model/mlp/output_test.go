package mlp_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/score"
)

// claims returns counts over exposures, and their true means.
func claims(seed uint64, n int) (data sgd.Data, means []float64) {
	var offsets []float64
	data = simulate(seed, n, 3, func(r *rand.Rand, x []float64) float64 {
		offsets = append(offsets, 5+r.NormFloat64())
		means = append(means, math.Exp(offsets[len(offsets)-1]-4+math.Sin(2*x[0])+math.Tanh(x[1])))
		return distuv.Poisson{Lambda: means[len(means)-1], Src: r}.Rand()
	})
	data.Offset = offsets
	return data, means
}

// withResponses puts two responses of very different sizes in the place of Y.
func withResponses(data sgd.Data) sgd.Data {
	y := mat.NewDense(len(data.Y), 2, nil)
	for i, v := range data.Y {
		y.SetRow(i, []float64{v, 1e4 * (1 + math.Abs(data.X.At(i, 2)))})
	}
	data.Y, data.Responses = nil, y
	return data
}

func TestNetworkGradientOfAnyLoss(t *testing.T) {
	one, _ := claims(1, 30)
	one.Weights = cyclicWeights(30)
	for _, l := range []loss.Loss{nil, loss.Poisson{}, loss.Huber{Delta: 2}, loss.Quantile{Tau: 0.8}} {
		for responses, data := range []sgd.Data{one, withResponses(one)} {
			obj := objectiveOf(t, sgd.Network{Hidden: []int{5}, Activation: sgd.Tanh, Loss: l, Float64: true}, data)
			theta := obj.Start(1)
			want := finiteDifferences(theta, func() float64 { return sgd.Value(obj, theta) })
			wantWithin(t, fmt.Sprintf("%T of %d responses", l, responses+1), gradient(obj, theta), want, 1e-7)
		}
	}
}

func TestNetworkSquaredLossIsTheDefault(t *testing.T) {
	data := simulate(1, 50, 3, curve)
	data.Offset = cyclicWeights(50)
	plain := objectiveOf(t, sgd.Network{Hidden: []int{5}}, data)
	model := sgdtest.Must(plain.Model(plain.Start(1)))(t)
	given := objectiveOf(t, sgd.Network{Loss: loss.Squared{}, WarmStart: model}, data)
	wantWithin(t, "∇F", gradient(given, given.Start(0)), gradient(plain, plain.Start(1)), 1e-12)
}

func TestNetworkFitsCountsOverExposures(t *testing.T) {
	skipIfShort(t)
	net := sgd.Network{Loss: loss.Poisson{}}
	train, _ := claims(1, 3000)
	test, means := claims(2, 2000)
	s := sgdtest.Must(net.Stream(train.Layout(), nil, nil))(t)
	for range 10 {
		sgdtest.Must(0, s.Feed(t.Context(), train))(t)
	}
	for name, model := range map[string]*sgd.NetworkModel{"Fit": fit(t, net, train, nil), "Stream": s.Average()} {
		ratios := floats.DivTo(make([]float64, len(means)), sgdtest.Must(model.PredictData(test))(t), means)
		if got := score.RMSE(slices.Repeat([]float64{1}, len(means)), ratios); got > 0.3 {
			t.Errorf("%s: the means are off by a share of %.3f", name, got)
		}
		_, err := model.Predict(test.X)
		_, rowErr := model.PredictRow(make([]float64, 3))
		if err == nil || rowErr == nil {
			t.Errorf("%s: without the offset, the errors are %v and %v", name, err, rowErr)
		}
	}
}

func TestNetworkFitsAQuantileInAnyUnit(t *testing.T) {
	skipIfShort(t)
	for _, unit := range []float64{1e-9, 1e9} {
		spread := func(r *rand.Rand, x []float64) float64 { return unit * (x[0] + math.Exp(x[1]/2)*r.NormFloat64()) }
		train, test := simulate(1, 3000, 2, spread), simulate(2, 2000, 2, spread)
		train.Y[0] = 1e6 * unit
		got, want := predict(t, fit(t, sgd.Network{Loss: loss.Quantile{Tau: 0.9}}, train, nil), test.X), make([]float64, 2000)
		for i := range want {
			want[i] = unit * (test.X.At(i, 0) + math.Exp(test.X.At(i, 1)/2)*distuv.UnitNormal.Quantile(0.9))
		}
		if rmse := score.RMSE(want, got) / unit; rmse > 0.3 {
			t.Errorf("in units of %v, the quantile is off by %.3f", unit, rmse)
		}
	}
}

func TestNetworkFitsSeveralResponses(t *testing.T) {
	train, test := split(t, withResponses(simulate(1, 1500, 3, curve)), 0)
	model := fit(t, sgd.Network{}, train, &sgd.Settings{Epochs: 30})
	got := sgdtest.Must(model.PredictResponses(test))(t)
	for k := range 2 {
		want := mat.Col(nil, k, test.Responses)
		if relative := score.RMSE(want, mat.Col(nil, k, got)) / stat.StdDev(want, nil); relative > 0.2 {
			t.Errorf("response %d is off by %.3f of its spread", k, relative)
		}
	}
	if _, err := model.Predict(test.X); err == nil || !strings.Contains(err.Error(), "PredictResponses") {
		t.Errorf("Predict gave the error %v", err)
	}
}

func TestNetworkBadOutputs(t *testing.T) {
	one := simulate(1, 20, 3, curve)
	two, counts := withResponses(one), sgd.Network{Loss: loss.Poisson{}}
	model := fit(t, sgd.Network{}, one, &sgd.Settings{Epochs: 1})
	for want, c := range map[string]struct {
		net  sgd.Network
		data sgd.Data
	}{
		"negative count":    {counts, one},
		"losses of regress": {sgd.Network{Loss: loss.Logistic{}}, one},
		"Classify is set":   {sgd.Network{Classify: true}, two},
		"both set":          {sgd.Network{}, sgd.Data{X: one.X, Y: one.Y, Responses: two.Responses}},
		"is 3 × 2":          {sgd.Network{}, sgd.Data{X: one.X, Responses: mat.NewDense(3, 2, nil)}},
		"Responses has NaN": {sgd.Network{}, sgd.Data{X: one.X, Responses: mat.NewDense(20, 2, slices.Repeat([]float64{1, math.NaN()}, 20))}},
		"one response":      {sgd.Network{ExactOutput: true}, two},
		"have 2 responses":  {sgd.Network{WarmStart: model}, two},
		"has the log link":  {sgd.Network{Loss: loss.Poisson{}, WarmStart: model}, one},
		"fitted without it": {sgd.Network{PlainInputs: true, WarmStart: model}, one},
	} {
		if _, err := c.net.Objective(c.data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %q, want one with %q", err, want)
		}
	}
}
