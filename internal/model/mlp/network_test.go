package mlp_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/score"
	"github.com/sgd/sgd/sparse"
	"github.com/sgd/sgd/store"
)

func optimize(tb testing.TB, obj sgd.Objective, start []float64, schedule sgd.StepSchedule, settings *sgd.Settings) *sgd.Result {
	tb.Helper()
	return sgdtest.Must(sgd.Optimize(tb.Context(), obj, start, schedule, settings))(tb)
}

// curvedData returns n rows with a curved response or, if classes is positive, that many labels.
func curvedData(n, columns, classes int) sgd.Data {
	random := rand.New(rand.NewPCG(uint64(n), uint64(columns)))
	x, y := mat.NewDense(n, columns, nil), make([]float64, n)
	for i := range y {
		row := x.RawRowView(i)
		for j := range row {
			row[j] = float64(j%3) + random.NormFloat64()
		}
		y[i] = math.Sin(2*row[0]) + row[0]*row[columns-1]/2 + 0.1*random.NormFloat64()
		if classes > 0 {
			y[i] = 10 * math.Floor(math.Mod(math.Abs(2*y[i]), float64(classes)))
		}
	}
	return sgd.Data{X: x, Y: y}
}

func cyclicWeights(n int) []float64 {
	weights := make([]float64, n)
	for i := range weights {
		weights[i] = float64(i % 4)
	}
	return weights
}

func objectiveOf(tb testing.TB, net sgd.Network, data sgd.Data) *sgd.NetworkObjective {
	tb.Helper()
	return sgdtest.Must(net.Objective(data))(tb)
}

func fit(tb testing.TB, net sgd.Network, data sgd.Data, settings *sgd.Settings) *sgd.NetworkModel {
	tb.Helper()
	return sgdtest.Must(net.Fit(tb.Context(), data, settings))(tb)
}

func predict(tb testing.TB, model *sgd.NetworkModel, x mat.Matrix) []float64 {
	tb.Helper()
	return sgdtest.Must(model.Predict(x))(tb)
}

func wantWithin(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if d := floats.Distance(got, want, math.Inf(1)); !(d <= tolerance) || floats.HasNaN(got) {
		t.Errorf("%s: off by %g, want at most %g", what, d, tolerance)
	}
}

func allRows(obj sgd.Objective) []int {
	rows := make([]int, obj.Size())
	for i := range rows {
		rows[i] = i
	}
	return rows
}

// gradient returns ∇F from the gradients of single rows.
func gradient(obj *sgd.NetworkObjective, theta []float64) []float64 {
	grad := make([]float64, len(theta))
	for i := range obj.Size() {
		obj.AddGradient(grad, theta, i)
	}
	floats.Scale(1/float64(obj.Size()), grad)
	penalty := obj.Penalty()
	for j, scale := range penalty.Scale {
		grad[j] += penalty.L2 * scale * theta[j]
	}
	return grad
}

func finiteDifferences(theta []float64, f func() float64) []float64 {
	const h = 1e-6
	grad := make([]float64, len(theta))
	for j, v := range theta {
		theta[j] = v + h
		above := f()
		theta[j] = v - h
		grad[j], theta[j] = (above-f())/(2*h), v
	}
	return grad
}

func TestNetworkGradient(t *testing.T) {
	for _, activation := range []sgd.Activation{sgd.ReLU, sgd.Tanh, sgd.Sigmoid} {
		for _, hidden := range [][]int{{}, {8}, {3, 17}, {4, 1, 5}} {
			for _, classes := range []int{0, 2, 5} {
				t.Run(fmt.Sprint(activation, hidden, classes), func(t *testing.T) {
					data := mixedTable(t, 30, classes)
					data.Weights = cyclicWeights(30)
					net := sgd.Network{Hidden: hidden, Classify: classes > 0, Activation: activation, HiddenL2: 0.1, OutputL2: 0.3, Dropout: 0.3}
					single := objectiveOf(t, net, data)
					net.Float64 = true
					obj := objectiveOf(t, net, data)
					theta, rows := obj.Start(1), allRows(obj)
					floats.AddConst(0.1, theta) // zero biases would sit on ReLU's kink
					want := finiteDifferences(theta, func() float64 { return sgd.Value(obj, theta) })
					wantWithin(t, "AddGradient", gradient(single, theta), want, 1e-7)

					const key = 7
					got, rounded := make([]float64, len(theta)), make([]float64, len(theta))
					obj.AddBatchGradient(got, theta, rows, key)
					want = finiteDifferences(theta, func() float64 { return obj.AddBatchGradient(nil, theta, rows, key) })
					wantWithin(t, "with dropout", got, want, 1e-6)
					single.AddBatchGradient(rounded, theta, rows, key)
					wantWithin(t, "in float32", rounded, got, 1e-4)
				})
			}
		}
	}
}

// Dense rows of many inputs are multiplied in two halves, and sparse ones are not.
func TestNetworkHalvesAddUp(t *testing.T) {
	data := curvedData(40, 131, 3)
	gradient := func(x mat.Matrix) []float64 {
		obj := objectiveOf(t, sgd.Network{Hidden: []int{70, 5}, Classify: true, PlainInputs: true, Float64: true}, sgd.Data{X: x, Y: data.Y})
		grad := make([]float64, obj.Dim())
		loss := obj.AddBatchGradient(grad, obj.Start(1), allRows(obj), 0)
		return append(grad, loss)
	}
	wantWithin(t, "gradient and loss", gradient(data.X), gradient(sparse.From(data.X)), 1e-10)
}

// The loss and the model are checked against a network written out by hand.
func TestNetworkByDefinition(t *testing.T) {
	for activation, h := range map[sgd.Activation]func(float64) float64{
		sgd.ReLU: func(z float64) float64 { return max(z, 0) }, sgd.Tanh: math.Tanh,
		sgd.Sigmoid: func(z float64) float64 { return 1 / (1 + math.Exp(-z)) },
	} {
		for _, classes := range []int{0, 3} {
			data := mixedTable(t, 200, classes)
			obj := objectiveOf(t, sgd.Network{Hidden: []int{70, 6}, Classify: classes > 0, Activation: activation, HiddenL2: 0.1, OutputL2: 0.3, Float64: true}, data)
			theta := obj.Start(1)
			floats.AddConst(0.01, theta)
			model, value := sgdtest.Must(obj.Model(theta))(t), 0.0
			z := *firstInputs(model, data.X)
			for _, e := range model.Embeddings {
				value += 0.1 / 2 * math.Pow(mat.Norm(e.Weights, 2), 2)
			}
			for l, layer := range model.Layers {
				var next mat.Dense
				next.Mul(&z, layer.Weights)
				next.Apply(func(_, j int, v float64) float64 { return v + layer.Bias[j] }, &next)
				l2 := 0.3
				if l < 2 {
					l2 = 0.1
					next.Apply(func(_, _ int, v float64) float64 { return h(v) }, &next)
				}
				z, value = next, value+l2/2*math.Pow(mat.Norm(layer.Weights, 2), 2)
			}
			want := make([]float64, len(data.Y))
			for i, y := range data.Y {
				if out := z.RawRowView(i); classes > 0 {
					want[i] = model.Classes[floats.MaxIdx(out)]
					value += (floats.LogSumExp(out) - out[slices.Index(model.Classes, y)]) / 200
				} else {
					want[i] = model.TargetCenter + model.TargetScale*out[0]
					value += math.Pow((want[i]-y)/model.TargetScale, 2) / 2 / 200
				}
			}
			wantWithin(t, "predictions", predict(t, model, data.X), want, 1e-12)
			wantWithin(t, "F", []float64{sgd.Value(obj, theta)}, []float64{value}, 1e-12)
		}
	}
}

func TestNetworkDropoutKeepsTheMean(t *testing.T) {
	// The gradient in the output bias is the residual, which is linear in the hidden units.
	obj := objectiveOf(t, sgd.Network{Hidden: []int{9}, Dropout: 0.3}, curvedData(20, 3, 0))
	theta, rows, last := obj.Start(1), allRows(obj), obj.Dim()-1
	plain, once, many := make([]float64, obj.Dim()), make([]float64, obj.Dim()), make([]float64, obj.Dim())
	obj.AddBatchGradient(plain, theta, rows, 0)
	obj.AddBatchGradient(once, theta, rows, 1)
	for key := range uint64(4000) {
		obj.AddBatchGradient(many, theta, rows, key+1)
	}
	if slices.Equal(once, plain) || math.Abs(many[last]/4000-plain[last]) > 0.2 {
		t.Errorf("the residuals sum to %v with dropout, to %v on average, and to %v without", once[last], many[last]/4000, plain[last])
	}
}

// plainObjective hides an objective's fused steps.
type plainObjective struct{ sgd.BatchObjective }

func TestNetworkFusedStepsEqualPlainOnes(t *testing.T) {
	data := curvedData(700, 6, 3)
	data.Weights = cyclicWeights(700)
	obj := objectiveOf(t, sgd.Network{Hidden: []int{40, 9}, Classify: true, Activation: sgd.Tanh, HiddenL2: 0.01, OutputL2: 0.02, Dropout: 0.2, Float64: true}, data)
	rate := sgd.LinearDecay{From: 0.02}
	for _, schedule := range []sgd.StepSchedule{
		rate, sgd.Momentum{Rate: rate, Gamma: 0.9, Nesterov: true}, sgd.RMSProp{Rate: rate},
		sgd.Adam{Rate: rate, WeightDecay: 0.1, AMSGrad: true},
	} {
		for _, size := range []int{1, 7, 600} {
			settings := sgd.Settings{Iterations: 8, BatchSize: size, Seed: 3}
			got := optimize(t, obj, obj.Start(1), schedule, &settings)
			want := optimize(t, sgd.Penalize(plainObjective{obj}, obj.Penalty()), obj.Start(1), schedule, &settings)
			name := fmt.Sprintf("%T, batches of %d", schedule, size)
			wantWithin(t, name, got.Final, want.Final, 1e-9)
			wantWithin(t, name+", the average", got.Average, want.Average, 1e-9)
		}
	}
}

func TestNetworkWorkersGiveTheSameBits(t *testing.T) {
	for size, inputs := range map[int]int{50: 120, 300: 120, 51: 150, 301: 150, 52: 30, 302: 30} { // 150 are halved, and 30 embedded
		obj := objectiveOf(t, sgd.Network{Hidden: []int{200, 30}, Classify: true, Dropout: 0.1}, curvedData(400, inputs, 4))
		run := func(workers int) []float64 {
			return optimize(t, obj, obj.Start(1), sgd.Adam{Rate: sgd.Constant(0.01)}, &sgd.Settings{Iterations: 3, BatchSize: size, Workers: workers}).Final
		}
		if want := run(1); !slices.Equal(run(2), want) || !slices.Equal(run(5), want) {
			t.Errorf("batches of %d: the result depends on the workers", size)
		}
	}
}

func TestNetworkSparseEqualsDense(t *testing.T) {
	for _, every := range []int{2, 40} {
		data := curvedData(150, 100, 0)
		x := data.X.(*mat.Dense)
		x.Apply(func(i, j int, v float64) float64 {
			switch {
			case j == 50:
				return 1e9 + v
			case (i+j*j)%every == 0 && i > 0:
				return v
			}
			return 0
		}, x)
		net, settings := sgd.Network{Hidden: []int{10}, Float64: true, HiddenL2: 0.01}, &sgd.Settings{Epochs: 2}
		dense := fit(t, net, data, settings)
		data.X = sparse.From(x)
		want := predict(t, dense, x)
		wantWithin(t, "predicting sparse rows", predict(t, dense, data.X), want, 1e-12)
		wantWithin(t, "fitting sparse rows", predict(t, fit(t, net, data, settings), x), want, 1e-5)
	}
}

// Weights of unused columns are skipped, unless they start away from zero.
func TestNetworkSparseStepsEqualPlainOnes(t *testing.T) {
	obj := objectiveOf(t, sgd.Network{Hidden: []int{5}, Activation: sgd.Tanh, HiddenL2: 0.1, PlainInputs: true, Float64: true}, wordData(100))
	start, adam, settings := obj.Start(1), sgd.Adam{Rate: sgd.Constant(0.01)}, sgd.Settings{Epochs: 2, BatchSize: 9}
	clear(start[:100])
	start[399*5] = 1
	want := optimize(t, sgd.Penalize(plainObjective{obj}, obj.Penalty()), start, adam, &settings)
	got := optimize(t, obj, start, adam, &settings)
	wantWithin(t, "θ", got.Final, want.Final, 1e-9)
	wantWithin(t, "the average", got.Average, want.Average, 1e-9)
}

func TestNetworkWeightsEqualRepeats(t *testing.T) {
	weighted := curvedData(40, 3, 0)
	weighted.Weights = cyclicWeights(40)
	var x, y []float64
	for i, w := range weighted.Weights {
		for range int(w) {
			x, y = append(x, mat.Row(nil, i, weighted.X)...), append(y, weighted.Y[i])
		}
	}
	net := sgd.Network{Hidden: []int{5}, HiddenL2: 0.1}
	a, b := objectiveOf(t, net, weighted), objectiveOf(t, net, sgd.Data{X: mat.NewDense(len(y), 3, x), Y: y})
	wantWithin(t, "∇F", gradient(a, a.Start(1)), gradient(b, b.Start(1)), 1e-12)
}

func TestNetworkIgnoresUnits(t *testing.T) {
	data := curvedData(300, 4, 0)
	net, settings := sgd.Network{Hidden: []int{16}, Activation: sgd.Tanh}, &sgd.Settings{Epochs: 20}
	want := predict(t, fit(t, net, data, settings), data.X)
	x := data.X.(*mat.Dense)
	x.Apply(func(_, j int, v float64) float64 { return []float64{1e6 * v, 1.7e9 + v, 1e-9 * v, v}[j] }, x)
	floats.Scale(1e6, data.Y)
	floats.AddConst(1e12, data.Y)
	got := predict(t, fit(t, net, data, settings), x)
	floats.AddConst(-1e12, got)
	floats.Scale(1e-6, got)
	wantWithin(t, "predictions", got, want, 1e-3)
}

func TestNetworkIgnoresConstantColumns(t *testing.T) {
	data := curvedData(100, 4, 0)
	x := data.X.(*mat.Dense)
	x.SetCol(1, make([]float64, 100))
	x.SetCol(2, slices.Repeat([]float64{0.1}, 100))
	model := fit(t, sgd.Network{Hidden: []int{8}}, data, &sgd.Settings{Epochs: 5})
	want := predict(t, model, x)
	x.SetCol(1, data.Y)
	x.SetCol(2, data.Y)
	wantWithin(t, "predictions", predict(t, model, x), want, 1e-4)
}

func TestNetworkExactOutput(t *testing.T) {
	data := curvedData(250, 3, 0)
	data.Weights = cyclicWeights(250)
	for _, l2 := range []float64{0, 0.01} {
		net := sgd.Network{Hidden: []int{6, 20}, OutputL2: l2, ExactOutput: true, Float64: true}
		model := fit(t, net, data, &sgd.Settings{Epochs: 2})
		net.WarmStart = model
		obj := objectiveOf(t, net, data)
		theta := obj.Start(0)
		wantWithin(t, "the output layer's gradient", gradient(obj, theta)[obj.Dim()-21:], make([]float64, 21), 1e-8)
		if got, before := sgd.Value(obj, theta), sgd.Value(obj, model.Result.Final); !(got < before) {
			t.Errorf("F went from %v to %v", before, got)
		}
	}
}

func TestNetworkWarmStart(t *testing.T) {
	first, more := curvedData(200, 3, 3), curvedData(1, 3, 3)
	model := fit(t, sgd.Network{Hidden: []int{7}, Classify: true, Activation: sgd.Tanh}, first, &sgd.Settings{Epochs: 3})
	obj := objectiveOf(t, sgd.Network{Classify: true, WarmStart: model}, more)
	if got := predict(t, sgdtest.Must(obj.Model(obj.Start(0)))(t), first.X); !slices.Equal(got, predict(t, model, first.X)) {
		t.Error("the warm start predicts other labels than its model")
	}
}

func TestNetworkPredictions(t *testing.T) {
	data := curvedData(1000, 30, 4)
	model := fit(t, sgd.Network{Hidden: []int{400}, Classify: true}, data, &sgd.Settings{Iterations: 5})
	labels := predict(t, model, data.X)
	all, err := model.Probabilities(data.X)
	if err != nil {
		t.Fatal(err)
	}
	x := data.X.(*mat.Dense)
	var users sync.WaitGroup
	for user := range 4 {
		users.Go(func() {
			p := make([]float64, len(model.Classes))
			for i := user; i < len(labels); i += 20 {
				label, err := model.PredictRow(x.RawRowView(i))
				err = errors.Join(err, model.ProbabilitiesRow(p, x.RawRowView(i)))
				if err != nil || label != labels[i] || label != model.Classes[floats.MaxIdx(p)] ||
					!slices.Equal(p, all.RawRowView(i)) || math.Abs(floats.Sum(p)-1) > 1e-12 {
					t.Errorf("row %d alone gives %v, %v, %v; in a batch %v, %v", i, label, p, err, labels[i], all.RawRowView(i))
				}
			}
		})
	}
	users.Wait()
	// Under the race detector, which runs with -short, a sync.Pool drops what it is given.
	if n := testing.AllocsPerRun(20, func() { model.PredictRow(x.RawRowView(0)) }); n > 0 && !testing.Short() {
		t.Errorf("PredictRow allocates %v times", n)
	}
}

func TestNetworkStepsDoNotAllocate(t *testing.T) {
	if testing.Short() {
		t.Skip("under the race detector, which runs with -short, a sync.Pool drops what it is given")
	}
	obj := objectiveOf(t, sgd.Network{Hidden: []int{9, 9}, Classify: true, Dropout: 0.1}, curvedData(4000, 3, 3))
	allocations := func(steps int) float64 {
		return testing.AllocsPerRun(1, func() {
			optimize(t, obj, obj.Start(1), sgd.Adam{Rate: sgd.Constant(0.01)}, &sgd.Settings{Iterations: steps, BatchSize: 2, Workers: 1})
		})
	}
	if extra := allocations(2000) - allocations(100); extra > 500 {
		t.Errorf("1,900 more steps made %v more allocations", extra)
	}
}

func TestNetworkBadInput(t *testing.T) {
	good := curvedData(20, 3, 2)
	model := fit(t, sgd.Network{Hidden: []int{4}, Classify: true}, good, &sgd.Settings{Epochs: 1})
	spoilt := func(v float64) *mat.Dense {
		x := mat.DenseCopyOf(good.X)
		x.Set(4, 2, v)
		return x
	}
	fitError := func(net sgd.Network, data sgd.Data) error {
		_, err := net.Fit(t.Context(), data, nil)
		return err
	}
	predict := func(m *sgd.NetworkModel, x mat.Matrix) error {
		_, err := m.Predict(x)
		return err
	}
	_, rowErr := model.PredictRow([]float64{1, math.NaN(), 1})
	regression := fit(t, sgd.Network{Hidden: []int{30}, PlainInputs: true}, good, &sgd.Settings{Epochs: 1})
	for want, err := range map[string]error{
		"Hidden[1] is 0":          fitError(sgd.Network{Hidden: []int{3, 0}}, good),
		"the limit is":            fitError(sgd.Network{Hidden: []int{1 << 30, 1 << 30}}, good),
		"Activation is":           fitError(sgd.Network{Activation: "swish"}, good),
		"Dropout is 1":            fitError(sgd.Network{Dropout: 1}, good),
		"HiddenL2 is -1":          fitError(sgd.Network{HiddenL2: -1}, good),
		"OutputL2 is NaN":         fitError(sgd.Network{OutputL2: math.NaN()}, good),
		"only a regression":       fitError(sgd.Network{Classify: true, ExactOutput: true}, good),
		"no rows":                 fitError(sgd.Network{}, sgd.Data{}),
		"has 20 rows":             fitError(sgd.Network{}, sgd.Data{X: good.X, Y: good.Y[1:]}),
		"Offset":                  fitError(sgd.Network{Classify: true}, sgd.Data{X: good.X, Y: good.Y, Offset: good.Y}),
		"single class":            fitError(sgd.Network{Classify: true}, sgd.Data{X: good.X, Y: make([]float64, 20)}),
		"NaN in row 4, column 2":  fitError(sgd.Network{}, sgd.Data{X: spoilt(math.NaN()), Y: good.Y, Weights: cyclicWeights(20)}),
		"-Inf in row 4, column 2": fitError(sgd.Network{}, sgd.Data{X: sparse.From(spoilt(math.Inf(-1))), Y: good.Y}),
		"too large to square":     fitError(sgd.Network{PlainInputs: true}, sgd.Data{X: spoilt(1e200), Y: good.Y}),
		"WarmStart has [4]":       fitError(sgd.Network{Hidden: []int{5}, Classify: true, WarmStart: model}, good),
		"WarmStart has 2 classes": fitError(sgd.Network{WarmStart: model}, good),
		"not a class":             fitError(sgd.Network{Classify: true, WarmStart: model}, curvedData(20, 3, 4)),
		"have 4 columns":          predict(model, mat.NewDense(1, 4, nil)),
		"x has no rows":           predict(model, nil),
		"x has +Inf in row 4":     predict(model, spoilt(math.Inf(1))),
		"row 4 of x":              predict(regression, spoilt(1e300)),
		"no layers":               predict(&sgd.NetworkModel{}, good.X),
		"layer 0 has 4 × 2":       predict(&sgd.NetworkModel{Scale: model.Scale, Layers: model.Layers[1:]}, good.X),
		"NaN in column 1":         rowErr,
		"room for 3":              model.ProbabilitiesRow(make([]float64, 3), make([]float64, 3)),
		"no probabilities":        regression.ProbabilitiesRow(nil, make([]float64, 3)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %q, want one with %q", err, want)
		}
	}
}

func TestNetworkDiverges(t *testing.T) {
	obj := objectiveOf(t, sgd.Network{Hidden: []int{20}}, curvedData(200, 3, 0))
	if _, err := sgd.Optimize(t.Context(), obj, obj.Start(1), sgd.Constant(100), &sgd.Settings{Epochs: 5}); !errors.Is(err, sgd.ErrDiverged) {
		t.Errorf("a huge step gave %v", err)
	}
}

// cancelAt returns a context, and an observer that cancels it at that step.
func cancelAt(t *testing.T, step int) (context.Context, sgd.Observer) {
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	return ctx, sgd.ObserverFunc(func(s *sgd.Snapshot) error {
		if s.Step >= step {
			cancel()
		}
		return nil
	})
}

func TestNetworkCancelledFitKeepsItsBestTrial(t *testing.T) {
	data := curvedData(30, 2, 0)
	ctx, observer := cancelAt(t, 0)
	model, err := sgd.Network{Hidden: []int{16}}.Fit(ctx, data, &sgd.Settings{Observer: observer})
	if !errors.Is(err, context.Canceled) || model == nil {
		t.Fatalf("got %v, %v", model, err)
	}
	if got := score.RMSE(data.Y, predict(t, model, data.X)); got > 0.7*model.TargetScale {
		t.Errorf("RMSE %v, for a target that varies by %v", got, model.TargetScale)
	}
}

func TestNetworkHonoursSettings(t *testing.T) {
	data, net := curvedData(60, 3, 2), sgd.Network{Hidden: []int{5}, Classify: true}
	for steps, settings := range map[int]sgd.Settings{
		7:  {Iterations: 7},
		18: {Epochs: 2, BatchSize: 7},
		3:  {Epochs: 3, Sampling: sgd.FullBatch},
		4:  {Epochs: 4, BatchSize: 1000},
	} {
		model, obj := fit(t, net, data, &settings), objectiveOf(t, net, data)
		if got := model.Result.Iterations; got != steps {
			t.Errorf("%+v took %d steps, want %d", settings, got, steps)
		}
		if !slices.Equal(model.Result.Final, optimize(t, obj, obj.Start(0), nil, &settings).Final) {
			t.Errorf("%+v: Fit differs from Optimize", settings)
		}
	}
}

// wordData returns rows with two of many columns set, and many columns never set.
func wordData(n int) sgd.Data {
	x, y := mat.NewDense(n, 400, nil), make([]float64, n)
	for i := range y {
		x.Set(i, 3*(i%50), 1)
		x.Set(i, 200+i%7, 2)
		y[i] = float64(i % 50 % 3)
	}
	return sgd.Data{X: sparse.From(x), Y: y}
}

func TestNetworkResumes(t *testing.T) {
	net := sgd.Network{Hidden: []int{6}, Classify: true, Dropout: 0.2}
	for _, c := range []struct {
		data      sgd.Data
		averaging sgd.Averaging
	}{{curvedData(100, 3, 3), sgd.WeightedAverage{}}, {wordData(100), sgd.WeightedAverage{}}, {wordData(100), sgd.NoAverage{}}} {
		data, settings := c.data, sgd.Settings{Epochs: 30, Averaging: c.averaging}
		want := fit(t, net, data, &settings).Result
		settings.Checkpoint = &store.Checkpoint{Path: filepath.Join(t.TempDir(), "run")}
		var ctx context.Context
		ctx, settings.Observer = cancelAt(t, 40)
		if _, err := net.Fit(ctx, data, &settings); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		if got := fit(t, net, data, &settings).Result; !slices.Equal(got.Final, want.Final) || !slices.Equal(got.Average, want.Average) {
			t.Errorf("%T: the resumed run ends elsewhere", data.X)
		}
	}
}

// Each rank holds one class, or nothing.
func TestNetworkOnCluster(t *testing.T) {
	data, net := curvedData(600, 2, 0), sgd.Network{Hidden: []int{20}, Classify: true, Float64: true}
	shards := make([][]int, 4)
	for i, y := range data.Y {
		class := int(min(max(y+1.5, 0), 2))
		data.Y[i], shards[class+1] = float64(class), append(shards[class+1], i)
	}
	for name, settings := range map[string]sgd.Settings{
		"full batches": {Epochs: 5, Sampling: sgd.FullBatch},
		"synchronous":  {Epochs: 30},
		"local steps":  {Epochs: 30, LocalSteps: 4},
	} {
		one := settings
		one.LocalSteps = 0
		alone, models := fit(t, net, data, &one), make([]*sgd.NetworkModel, len(shards))
		sgdtest.Ranks(len(shards), func(rank *sgdtest.Rank) {
			var shard sgd.Data
			var err error
			if rows := shards[rank.Rank()]; rows != nil {
				shard, err = dataset.Select(data, rows)
			}
			own := settings
			if own.Cluster = rank; err == nil {
				models[rank.Rank()], err = net.Fit(t.Context(), shard, &own)
			}
			if err != nil {
				t.Errorf("%s: %v", name, err)
			}
		})
		if t.Failed() {
			return
		}
		for _, model := range models {
			wantWithin(t, name+", scales", model.Scale, alone.Scale, 1e-12)
			wantWithin(t, name+", between ranks", model.Result.Final, models[0].Result.Final, 0)
		}
		if settings.Sampling == sgd.FullBatch {
			wantWithin(t, name, models[0].Result.Final, alone.Result.Final, 1e-9)
		} else if got, want := models[0].Result.Loss, alone.Result.Loss; got > 1.3*want {
			t.Errorf("%s: F is %v, against %v on one machine", name, got, want)
		}
	}
}
