package sgd_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
)

func optimize(tb testing.TB, obj sgd.Objective, start []float64, schedule sgd.StepSchedule, settings *sgd.Settings) *sgd.Result {
	tb.Helper()
	return sgdtest.Must(sgd.Optimize(tb.Context(), obj, start, schedule, settings))(tb)
}

func wantSameRun(t testing.TB, got, want *sgd.Result) {
	t.Helper()
	sameTheta := slices.Equal(got.Final, want.Final) && slices.Equal(got.Average, want.Average)
	if !sameTheta || !slices.Equal(got.Solution, want.Solution) || got.Iterations != want.Iterations {
		t.Errorf("runs differ:\n got %+v\nwant %+v", got, want)
	}
}

// ownSchedule is plain SGD as a user would write it, with no optional method.
type ownSchedule struct{ rate sgd.Rate }

func (s ownSchedule) Start(int) (sgd.Stepper, error) { return s, nil }

func (s ownSchedule) Step(theta, grad []float64, t int) float64 {
	floats.AddScaled(theta, -s.rate.At(t), grad)
	return s.rate.At(t)
}

func TestAverages(t *testing.T) {
	const steps = 50
	rate := sgd.RobbinsMonro{Scale: 0.7, Offset: 1, Power: 0.6}
	for _, test := range []struct {
		averaging sgd.Averaging
		weight    func(t int) float64
	}{
		{nil, rate.At},
		{sgd.WeightedAverage{}, rate.At},
		{sgd.UniformAverage{}, func(int) float64 { return 1 }},
		{sgd.TailAverage{From: 41}, func(t int) float64 { return float64(t / 41) }},
		{&sgd.TailAverage{}, func(t int) float64 { return float64(t / 26) }},
		{sgd.PolynomialAverage{Power: 2}, func(t int) float64 { return float64(t * (t + 1)) }},
		{sgd.ExponentialAverage{Decay: 0.9}, func(t int) float64 { return math.Pow(0.9, -float64(t)) }},
	} {
		for _, dim := range []int{2, 20} {
			for _, schedule := range []sgd.StepSchedule{rate, ownSchedule{rate}} {
				obj := sgdtest.RandomPoints(1, 7, dim)
				theta, average, total := make([]float64, dim), make([]float64, dim), 0.0
				for step := 1; step <= steps; step++ {
					floats.AddScaled(average, test.weight(step), theta)
					total += test.weight(step)
					grad := make([]float64, dim)
					obj.AddGradient(grad, theta, (step-1)%7)
					floats.AddScaled(theta, -rate.At(step), grad)
				}
				floats.Scale(1/total, average)
				result := optimize(t, obj, make([]float64, dim), schedule, &sgd.Settings{Iterations: steps, Sampling: sgd.InOrder, Averaging: test.averaging})
				sgdtest.Close(t, "Final", result.Final, theta, 1e-13)
				sgdtest.Close(t, fmt.Sprintf("%#v", test.averaging), result.Average, average, 1e-13)
			}
		}
	}
	if result := optimize(t, sgdtest.RandomPoints(1, 7, 1), []float64{0}, rate, &sgd.Settings{Iterations: 5, Averaging: sgd.NoAverage{}}); result.Average != nil {
		t.Errorf("NoAverage gave %v", result.Average)
	}
}

// With fᵢ = |θ − xᵢ| subgradients are no longer than 1, and the optimum is the median.
func TestBoundOnTheWeightedAverage(t *testing.T) {
	x := slices.Sorted(slices.Values(slices.Concat(sgdtest.RandomPoints(3, 101, 1)...)))
	obj := sgd.Func(len(x), func(grad, theta []float64, i int) float64 {
		grad[0] += math.Copysign(1, theta[0]-x[i])
		return math.Abs(theta[0] - x[i])
	})
	const start, seeds = 6.0, 100
	for _, rate := range []sgd.Rate{sgd.Constant(0.05), sgd.RobbinsMonro{Scale: 2, Power: 0.5}, sgd.RobbinsMonro{Scale: 3}} {
		for _, steps := range []int{10, 300, 3000} {
			var sum, squares, excess float64
			for step := 1; step <= steps; step++ {
				sum, squares = sum+rate.At(step), squares+rate.At(step)*rate.At(step)
			}
			for seed := range uint64(seeds) {
				result := optimize(t, obj, []float64{start}, rate, &sgd.Settings{Iterations: steps, Sampling: sgd.Independent, Seed: seed})
				excess += (sgd.Value(obj, result.Average) - sgd.Value(obj, x[50:51])) / seeds
			}
			if bound := ((start-x[50])*(start-x[50]) + squares) / (2 * sum); excess > bound || excess <= 0 {
				t.Errorf("%#v, %d steps: F − F* = %.4g, bound %.4g", rate, steps, excess, bound)
			}
		}
	}
}

func TestFinalErrorFallsLikeOneOverT(t *testing.T) {
	obj := sgdtest.RandomPoints(4, 200, 2)
	var logT, logError []float64
	for _, steps := range []int{100, 1000, 10_000} {
		var sum float64
		for seed := range uint64(200) {
			result := optimize(t, obj, []float64{5, -5}, sgd.RobbinsMonro{Scale: 2}, &sgd.Settings{Iterations: steps, Sampling: sgd.Independent, Seed: seed})
			sum += math.Pow(floats.Distance(result.Final, obj.Mean(), 2), 2)
		}
		logT, logError = append(logT, math.Log(float64(steps))), append(logError, math.Log(sum))
	}
	if _, slope := stat.LinearRegression(logT, logError, nil, false); math.Abs(slope+1) > 0.08 {
		t.Errorf("the mean squared error falls like t^%.3f", slope)
	}
}

func TestAnyWorkerCountGivesTheSameBits(t *testing.T) {
	obj := sgdtest.RandomRegression(2, 3000, 3, true)
	rapid.Check(t, func(r *rapid.T) {
		settings := sgd.Settings{Iterations: 4, BatchSize: rapid.IntRange(1, 3000).Draw(r, "batch")}
		schedule := rapid.SampledFrom([]sgd.StepSchedule{sgd.Constant(0.5), sgd.Prodigy{}}).Draw(r, "schedule")
		want := optimize(t, obj, obj.Zeros(), schedule, &settings)
		settings.Workers = rapid.IntRange(2, 7).Draw(r, "workers")
		wantSameRun(t, optimize(t, obj, obj.Zeros(), schedule, &settings), want)
	})
	wantSameRun(t, optimize(t, obj, obj.Zeros(), nil, &sgd.Settings{Workers: 3}), optimize(t, obj, obj.Zeros(), nil, nil))
}

func TestInputsAreNotChanged(t *testing.T) {
	start, settings := []float64{7, 7}, sgd.Settings{}
	optimize(t, sgd.Penalize(sgdtest.RandomPoints(1, 9, 2), sgd.Penalty{Upper: []float64{0, 0}}), start, nil, &settings)
	if start[0] != 7 || fmt.Sprint(settings) != fmt.Sprint(sgd.Settings{}) {
		t.Errorf("start %v, settings %+v", start, settings)
	}
}

func TestBadInput(t *testing.T) {
	good, nan := sgdtest.Points{{1, 2}, {3, 4}}, math.NaN()
	dense, _ := sgd.NewDensePreconditioner(mat.NewSymDense(2, []float64{2, 1, 1, 2}))
	project := sgd.Penalize(good, sgd.Penalty{Project: func([]float64) {}})
	rate := sgd.Constant(0.1)
	for _, test := range []struct {
		want     string
		obj      sgd.Objective
		start    []float64
		schedule sgd.StepSchedule
		settings sgd.Settings
	}{
		{want: "objective is nil", obj: (*sgdtest.Regression)(nil)},
		{want: "objective is nil", obj: sgd.Penalize(nil, sgd.Penalty{})},
		{want: "no rows", obj: sgdtest.Points{}},
		{want: "θ is empty", start: []float64{}},
		{want: "NaN in parameter 1", start: []float64{0, nan}},
		{want: "row 2 has NaN in parameter 1", obj: append(good, []float64{1, nan})},
		{want: "row 2 has -Inf in parameter 0", obj: append(good, []float64{math.Inf(1), 1}), schedule: rate},
		{want: "Settings.Epochs is -1", settings: sgd.Settings{Epochs: -1}},
		{want: "Settings.Tolerance is NaN", settings: sgd.Settings{Tolerance: nan}},
		{want: "Settings.Sampling is 9", settings: sgd.Settings{Sampling: 9}},
		{want: "Settings.BatchSize", settings: sgd.Settings{Sampling: sgd.FullBatch, BatchSize: 1}},
		{want: "Settings.LocalSteps", settings: sgd.Settings{LocalSteps: 3}},
		{want: "ExponentialAverage.Decay", settings: sgd.Settings{Averaging: sgd.ExponentialAverage{}}},
		{want: "Constant rate is 0", schedule: sgd.Constant(0)},
		{want: "RobbinsMonro.Power", schedule: sgd.RobbinsMonro{Scale: 1, Power: 2}},
		{want: "Momentum.Rate is required", schedule: sgd.Momentum{}},
		{want: "Momentum.Gamma is 1", schedule: sgd.Momentum{Rate: rate, Gamma: 1}},
		{want: "Adam.Betas[1]", schedule: sgd.Adam{Rate: rate, Betas: [2]float64{0.9, 1}}},
		{want: "CosineDecay.From", schedule: sgd.Prodigy{Rate: sgd.Warmup{Rate: sgd.CosineDecay{}}}},
		{want: "rate at step 3 is -1", schedule: sgd.RateFunc(func(t int) float64 { return float64(2 - t) })},
		{want: "Penalty.L2 is -1", obj: sgd.Penalize(good, sgd.Penalty{L2: -1})},
		{want: "Penalty.Scale has 1 values for 2", obj: sgd.Penalize(good, sgd.Penalty{Scale: []float64{1}})},
		{want: "leave parameter 1 no value", obj: sgd.Penalize(good, sgd.Penalty{Lower: []float64{0, 2}, Upper: []float64{1, 1}})},
		{want: "cannot be combined", obj: sgd.Penalize(project, sgd.Penalty{L1: 1})},
		{want: "differ by coordinate", obj: project, schedule: sgd.Adam{Rate: rate}},
		{want: "not a ProximalStepper", obj: project, schedule: ownSchedule{rate}},
		{want: "use a DiagonalPreconditioner", obj: sgd.Penalize(good, sgd.Penalty{L1: 1}), schedule: rate, settings: sgd.Settings{Preconditioner: dense}},
		{want: "is for 1 parameters", schedule: rate, settings: sgd.Settings{Preconditioner: sgd.DiagonalPreconditioner{1}}},
		{want: "DiagonalPreconditioner[1] is 0", schedule: rate, settings: sgd.Settings{Preconditioner: sgd.DiagonalPreconditioner{1, 0}}},
	} {
		if test.obj == nil {
			test.obj = good
		}
		if test.start == nil {
			test.start = []float64{0, 0}
		}
		if _, err := sgd.Optimize(t.Context(), test.obj, test.start, test.schedule, &test.settings); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want an error with %q", err, test.want)
		}
	}
	if _, err := sgd.Optimize(t.Context(), nil, []float64{0}, nil, nil); err == nil || !math.IsNaN(sgd.Value(nil, []float64{0})) {
		t.Error("a nil objective was accepted")
	}
}

func TestModelOfABadTheta(t *testing.T) {
	data := sgd.Data{X: mat.NewDense(3, 1, []float64{1, 2, 4}), Y: []float64{1, 2, 3}}
	line, _ := sgd.LeastSquares{}.Objective(data)
	net, _ := sgd.Network{Hidden: []int{}}.Objective(data)
	for want, theta := range map[string][]float64{"θ has 1 values": {1}, "NaN in parameter 1": {0, math.NaN()}} {
		_, lineErr := line.Model(theta)
		_, netErr := net.Model(theta)
		if !strings.Contains(fmt.Sprint(lineErr), want) || !strings.Contains(fmt.Sprint(netErr), want) {
			t.Errorf("got %v and %v, want errors with %q", lineErr, netErr, want)
		}
	}
}

// penalizeSlopes leaves the intercept free.
func penalizeSlopes(h sgdtest.Regression, l1, l2 float64) sgd.Objective {
	scale := append([]float64{0}, slices.Repeat([]float64{1}, len(h.X[0]))...)
	return sgd.Penalize(h, sgd.Penalty{L1: l1, L2: l2, Scale: scale})
}

// modelObjective is what the Objective method of every model returns.
type modelObjective[Model any] interface {
	sgd.Objective
	Start(seed uint64) []float64
	Model(theta []float64) (*Model, error)
}

// wantModelOfFit runs Optimize with a nil schedule and then Model, and compares every public field but Result.
func wantModelOfFit[Model any](t *testing.T, obj modelObjective[Model], settings *sgd.Settings, fitted *Model) {
	t.Helper()
	result := optimize(t, obj, obj.Start(settings.Seed), nil, settings)
	model := sgdtest.Must(obj.Model(result.Solution))(t)
	for field, value := range reflect.ValueOf(model).Elem().Fields() {
		if !field.IsExported() || field.Name == "Result" {
			continue
		}
		got, want := value.Interface(), reflect.ValueOf(fitted).Elem().FieldByName(field.Name).Interface()
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %v, but Fit gives %v", field.Name, got, want)
		}
	}
}

// smallField has 400 sites in the unit square, with one covariate.
func smallField(t *testing.T) (sites *mat.Dense, data sgd.Data) {
	rng, all := rand.New(rand.NewPCG(1, 1)), mat.NewDense(400, 3, nil)
	all.Apply(func(_, _ int, _ float64) float64 { return rng.Float64() }, all)
	sites, data.X = mat.DenseCopyOf(all.Slice(0, 400, 0, 2)), all.Slice(0, 400, 2, 3)
	truth := &sgd.GeostatModel{Beta: []float64{3, 1}, Variance: 2, Range: 0.1, Nugget: 0.2}
	data.Y = sgdtest.Must(truth.Simulate(t.Context(), sites, data.X, 1))(t)
	return sites, data
}

func TestLinearFitIsObjectiveOptimizeAndModel(t *testing.T) {
	const n = 2000
	data, settings := newFeatureData(n, 4), &sgd.Settings{Seed: 3}
	x := data.number.X.(*mat.Dense) // which all the targets share
	for i := range n {
		x.Set(i, 2, 1+x.At(i, 0)-2*x.At(i, 1))
		x.Set(i, 3, 0)
	}
	for i := range 3 { // a rare level, in which nothing happens
		x.Set(i, 3, 1)
		data.label.Y[i], data.count.Y[i] = 0, 0
	}
	for name, c := range map[string]struct {
		model              sgd.Linear
		data               sgd.Data
		aliased, separated []int
	}{
		"least squares": {sgd.Linear{Loss: loss.Squared{}}, data.number, []int{2}, nil},
		"median":        {sgd.Linear{Loss: loss.Quantile{Tau: 0.5}}, data.number, []int{2}, nil},
		"logistic":      {sgd.Linear{Loss: loss.Logistic{}, Classify: true}, data.label, []int{2}, []int{3}},
		"poisson":       {sgd.Linear{Loss: loss.Poisson{}}, data.count, []int{2}, []int{3}},
		"penalized":     {sgd.Linear{Loss: loss.Logistic{}, Classify: true, L2: 0.01}, data.class, nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			fitted := sgdtest.Must(c.model.Fit(t.Context(), c.data, settings))(t)
			if !slices.Equal(fitted.Aliased, c.aliased) || !slices.Equal(fitted.Separated, c.separated) {
				t.Errorf("Fit calls %v aliased and %v separated", fitted.Aliased, fitted.Separated)
			}
			wantModelOfFit(t, sgdtest.Must(c.model.Objective(c.data))(t), settings, fitted)
		})
	}
}

func TestNetworkFitIsObjectiveOptimizeAndModel(t *testing.T) {
	data, settings := newFeatureData(100, 3), &sgd.Settings{Seed: 3}
	for name, c := range map[string]struct {
		net  sgd.Network
		data sgd.Data
	}{
		"regression":   {sgd.Network{Hidden: []int{4}}, data.number},
		"classifier":   {sgd.Network{Hidden: []int{4}, Classify: true, Dropout: 0.1}, data.class},
		"exact output": {sgd.Network{Hidden: []int{4}, OutputL2: 0.01, ExactOutput: true}, data.number},
	} {
		t.Run(name, func(t *testing.T) {
			fitted := sgdtest.Must(c.net.Fit(t.Context(), c.data, settings))(t)
			wantModelOfFit(t, sgdtest.Must(c.net.Objective(c.data))(t), settings, fitted)
		})
	}
}

func TestGeostatFitIsObjectiveOptimizeAndModel(t *testing.T) {
	sites, data := smallField(t)
	settings := &sgd.Settings{Seed: 3}
	for name, g := range map[string]sgd.Geostat{
		"exact":   {Likelihood: sgd.Exact},
		"vecchia": {SubsetSize: 8},
		"subsets": {Likelihood: sgd.RandomSubsets, SubsetSize: 8},
	} {
		t.Run(name, func(t *testing.T) {
			fitted := sgdtest.Must(g.Fit(t.Context(), sites, data, settings))(t)
			wantModelOfFit(t, sgdtest.Must(g.Objective(sites, data))(t), settings, fitted)
		})
	}
}

// A penalty too small to move the optimum must not send a model to the general method.
func TestPenalizeKeepsAModelsOwnMethod(t *testing.T) {
	for name, obj := range map[string]interface {
		sgd.Objective
		Start(seed uint64) []float64
	}{
		"network": sgdtest.Must(sgd.Network{Hidden: []int{4}, HiddenL2: 0.01}.Objective(newFeatureData(100, 3).number))(t),
		"geostat": sgdtest.Must(sgd.Geostat{SubsetSize: 8}.Objective(smallField(t)))(t),
	} {
		want := optimize(t, obj, obj.Start(0), nil, nil)
		for _, penalty := range []sgd.Penalty{{}, {L2: 1e-8}} {
			if name == "geostat" && penalty.L2 > 0 {
				continue // Fisher scoring declines a penalty
			}
			got, err := sgd.Optimize(t.Context(), sgd.Penalize(obj, penalty), obj.Start(0), nil, nil)
			if err != nil {
				t.Errorf("%s with an L2 of %v: %v", name, penalty.L2, err)
			} else if math.Abs(got.Loss/want.Loss-1) > 1e-3 || math.Abs(got.Passes/want.Passes-1) > 0.25 {
				t.Errorf("%s with an L2 of %v: F is %v after %v passes, want %v after %v",
					name, penalty.L2, got.Loss, got.Passes, want.Loss, want.Passes)
			}
		}
	}
}
