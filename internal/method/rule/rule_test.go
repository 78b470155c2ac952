package rule_test

import (
	"fmt"
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
)

func optimize(tb testing.TB, obj sgd.Objective, start []float64, schedule sgd.StepSchedule, settings *sgd.Settings) *sgd.Result {
	tb.Helper()
	return sgdtest.Must(sgd.Optimize(tb.Context(), obj, start, schedule, settings))(tb)
}

func TestTrajectoriesMatchPyTorchAndOptax(t *testing.T) {
	var reference struct {
		Objective struct{ Weight, Center, X0 []float64 }
		Runs      []struct {
			Name       string
			X, Average [][]float64
		}
		Schedules []struct{ Values []float64 }
	}
	sgdtest.JSON(t, "../../../testdata/trajectories.json", &reference)
	obj := sgd.Func(1, func(grad, x []float64, _ int) (loss float64) {
		for j, weight := range reference.Objective.Weight {
			loss += weight * math.Log(math.Cosh(x[j]-reference.Objective.Center[j]))
			grad[j] += weight * math.Tanh(x[j]-reference.Objective.Center[j])
			if j > 0 {
				r := x[j] - x[j-1]*x[j-1]
				loss, grad[j], grad[j-1] = loss+r*r/4, grad[j]+r/2, grad[j-1]-x[j-1]*r
			}
		}
		return loss
	})
	schedules := map[string]sgd.StepSchedule{
		"sgd":                 sgd.Constant(0.05),
		"momentum":            sgd.Momentum{Rate: sgd.Constant(0.05), Gamma: 0.9},
		"nesterov":            sgd.Momentum{Rate: sgd.Constant(0.05), Gamma: 0.9, Nesterov: true},
		"adagrad":             sgd.AdaGrad{Rate: sgd.Constant(0.3), Epsilon: 1e-10},
		"rmsprop":             sgd.RMSProp{Rate: sgd.Constant(0.02)},
		"adam":                sgd.Adam{Rate: sgd.Constant(0.1)},
		"amsgrad":             sgd.Adam{Rate: sgd.Constant(0.1), Betas: [2]float64{0.9, 0.9}, AMSGrad: true},
		"adamw":               sgd.Adam{Rate: sgd.Constant(0.1), WeightDecay: 0.1},
		"schedule_free_sgd":   sgd.ScheduleFree{Rate: sgd.Constant(0.1)},
		"schedule_free_adamw": sgd.ScheduleFree{Rate: sgd.Constant(0.1), Adaptive: true, WeightDecay: 0.1},
		"prodigy":             sgd.Prodigy{Distance: 1e-3},
		"dog":                 sgd.DoG{Distance: 1e-3},
	}
	if len(reference.Runs) != len(schedules) {
		t.Fatalf("%d runs for %d schedules", len(reference.Runs), len(schedules))
	}
	for _, run := range reference.Runs {
		for step, want := range run.X {
			result := optimize(t, obj, reference.Objective.X0, schedules[run.Name], &sgd.Settings{Iterations: step + 1})
			if sgdtest.Close(t, fmt.Sprint(run.Name, " step ", step+1), result.Final, want, 1e-12); run.Average != nil {
				sgdtest.Close(t, run.Name+" solution", result.Solution, run.Average[step], 1e-12)
			}
		}
	}
	rate := sgd.Warmup{From: 0.001, Steps: 5, Rate: sgd.CosineDecay{From: 0.1, To: 0.01, Steps: 15}}
	for k, want := range reference.Schedules[0].Values {
		sgdtest.Close(t, "warm-up and cosine", []float64{rate.At(k + 1)}, []float64{want}, 1e-12)
	}
}

// Under a unit gradient, θ adds up the rates.
func TestRates(t *testing.T) {
	slope := sgd.Func(1, func(grad, theta []float64, _ int) float64 { grad[0]--; return -theta[0] })
	for _, test := range []struct {
		schedule sgd.StepSchedule
		want     []float64
	}{
		{sgd.RobbinsMonro{Scale: 12}, []float64{12, 6, 4, 3}},
		{sgd.RobbinsMonro{Scale: 2, Offset: 3, Power: 0.5}, []float64{1, 2 / math.Sqrt(5)}},
		{sgd.RobbinsMonro{Scale: 1, Power: 0.75}, []float64{1, math.Pow(2, -0.75)}},
		{sgd.LinearDecay{From: 4, To: 2, Steps: 2}, []float64{4, 3, 2, 2}},
		{&sgd.LinearDecay{From: 4}, []float64{4, 3, 2, 1}},
		{sgd.Warmup{Steps: 2, Rate: sgd.CosineDecay{From: 4}}, []float64{0, 2, 4, 3, 1}},
		{sgd.StepDecay{From: 8, Factor: 0.5, Every: 2}, []float64{8, 8, 4, 4, 2}},
		{sgd.RateFunc(func(t int) float64 { return float64(t * t) }), []float64{1, 4, 9}},
		{sgd.Momentum{Rate: sgd.LinearDecay{From: 2}, Gamma: 0.5}, []float64{2, 2}},
		{sgd.AdaptiveNorm{Rate: sgd.LinearDecay{From: 4}, Epsilon: 3}, []float64{2, 1}},
	} {
		trace := &sgd.Trace{}
		optimize(t, slope, []float64{0}, test.schedule, &sgd.Settings{Iterations: len(test.want), Observer: trace})
		sgdtest.Close(t, fmt.Sprintf("%#v", test.schedule), floats.SubTo(make([]float64, len(test.want)), trace.Final[:len(test.want)], trace.Final[1:]), test.want, 1e-14)
	}
}

func TestAdaptiveNormWeighsTheAverageByItsWholeFactor(t *testing.T) {
	// θ goes 4, 3, 2, with factors 1/4 and 1/3.
	result := optimize(t, sgdtest.Points{{0}}, []float64{4}, sgd.AdaptiveNorm{Rate: sgd.Constant(1), Epsilon: 1e-30}, &sgd.Settings{Iterations: 2})
	sgdtest.Close(t, "Average", result.Average, []float64{2 / (1.0/4 + 1.0/3)}, 1e-14)
}

// polyak is a user's rule that needs the loss and the horizon.
type polyak struct {
	loss    float64
	horizon int
}

func (p *polyak) Start(int) (sgd.Stepper, error) { return p, nil }
func (p *polyak) ObserveLoss(loss float64)       { p.loss = loss }
func (p *polyak) SetHorizon(steps int)           { p.horizon = steps }

func (p *polyak) Step(theta, grad []float64, _ int) float64 {
	eta := p.loss / floats.Dot(grad, grad)
	floats.AddScaled(theta, -eta, grad)
	return eta
}

func TestOptionalStepperMethods(t *testing.T) {
	rule := &polyak{}
	result := optimize(t, sgdtest.Points{{0}, {0}}, []float64{8}, rule, &sgd.Settings{Epochs: 2})
	if result.Final[0] != 0.5 || rule.horizon != 4 {
		t.Errorf("got %v with the horizon %d", result.Final, rule.horizon)
	}
}
