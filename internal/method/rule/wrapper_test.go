package rule_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
)

// uniformRules step all coordinates by one factor.
func uniformRules(rate sgd.Rate) []sgd.StepSchedule {
	return []sgd.StepSchedule{
		rate, sgd.Momentum{Rate: rate, Gamma: 0.5}, sgd.Momentum{Rate: rate, Gamma: 0.5, Nesterov: true},
		sgd.AdaptiveNorm{Rate: rate}, sgd.ScheduleFree{Rate: rate},
	}
}

// scalingRules scale each coordinate by its own gradients.
func scalingRules(rate sgd.Rate) []sgd.StepSchedule {
	return []sgd.StepSchedule{
		sgd.AdaGrad{Rate: rate}, sgd.RMSProp{Rate: rate}, sgd.Adam{Rate: rate}, &sgd.Adam{Rate: rate, AMSGrad: true},
		sgd.Prodigy{Rate: rate, Distance: 1}, sgd.ScheduleFree{Rate: rate, Adaptive: true},
	}
}

func allRules(rate sgd.Rate) []sgd.StepSchedule {
	return append(uniformRules(rate), scalingRules(rate)...)
}

// wrapper puts a rule's stepper inside another, as one would to clip gradients.
type wrapper struct {
	rule sgd.StepSchedule
	wrap func(sgd.Stepper) sgd.Stepper
}

func (w wrapper) Start(dim int) (sgd.Stepper, error) {
	inner, err := w.rule.Start(dim)
	return w.wrap(inner), err
}

func opaque(s sgd.Stepper) sgd.Stepper     { return struct{ sgd.Stepper }{s} }
func forwarding(s sgd.Stepper) sgd.Stepper { return horizonForwarder{s} }

type horizonForwarder struct{ sgd.Stepper }

func (f horizonForwarder) SetHorizon(steps int) {
	if inner, ok := f.Stepper.(interface{ SetHorizon(int) }); ok {
		inner.SetHorizon(steps)
	}
}

// A decay without Steps must learn the horizon. Where a wrapper keeps that from it,
// the run may fail, but it must not go on at a constant rate.
func TestWrappedRulesKeepTheirDecay(t *testing.T) {
	obj, start, settings := sgdtest.RandomPoints(1, 9, 2), []float64{0, 0}, &sgd.Settings{Iterations: 40}
	for _, steps := range []int{0, 30} {
		linear, cosine := sgd.LinearDecay{From: 0.1, Steps: steps}, sgd.CosineDecay{From: 0.1, Steps: steps}
		for _, decay := range []sgd.Rate{linear, &cosine, sgd.Warmup{Steps: 5, Rate: cosine}} {
			for k, rule := range allRules(decay) {
				want := optimize(t, obj, start, rule, settings).Final
				for name, wrapped := range map[string]sgd.StepSchedule{
					"a forwarding stepper": wrapper{rule, forwarding},
					"an opaque stepper":    wrapper{rule, opaque},
					"an opaque rate":       allRules(struct{ sgd.Rate }{decay})[k],
				} {
					what := fmt.Sprintf("%T with a %T of %d steps, in %s", rule, decay, steps, name)
					result, err := sgd.Optimize(t.Context(), obj, start, wrapped, settings)
					mayFail := steps == 0 && strings.Contains(name, "opaque")
					if err == nil {
						sgdtest.Close(t, what, result.Final, want, 1e-12)
					} else if !mayFail || !strings.Contains(err.Error(), "Steps") {
						t.Errorf("%s: %v", what, err)
					}
				}
			}
		}
	}
}

func TestWrappedDoGTakesTheSameSteps(t *testing.T) {
	obj, start, settings := sgdtest.RandomPoints(1, 9, 2), []float64{0, 0}, &sgd.Settings{Iterations: 40}
	got, want := optimize(t, obj, start, wrapper{sgd.DoG{}, opaque}, settings), optimize(t, obj, start, sgd.DoG{}, settings)
	sgdtest.Close(t, "Final", got.Final, want.Final, 1e-12)
}

// A rule that scales each coordinate would cancel a fixed diagonal, so that it had no effect.
func TestDiagonalPreconditionerActsOrIsRefused(t *testing.T) {
	ramp := sgd.Func(1, func(grad, theta []float64, _ int) float64 {
		grad[0]--
		grad[1]--
		return -theta[0] - theta[1]
	})
	rate, diagonal := sgd.Constant(0.01), sgd.DiagonalPreconditioner{1, 100}
	for _, m := range []sgd.Preconditioner{diagonal, &diagonal} {
		settings := &sgd.Settings{Iterations: 20, Preconditioner: m}
		for _, rule := range append(uniformRules(rate), sgd.DoG{}) {
			moves := optimize(t, ramp, []float64{0, 0}, rule, settings).Final
			sgdtest.Close(t, fmt.Sprintf("the ratio of moves under %T", rule), []float64{moves[0] / moves[1]}, []float64{100}, 1e-9)
		}
		for _, rule := range scalingRules(rate) {
			_, err := sgd.Optimize(t.Context(), ramp, []float64{0, 0}, rule, settings)
			if !strings.Contains(fmt.Sprint(err), "Preconditioner") {
				t.Errorf("%T under a %T: got %v, want a refusal", rule, m, err)
			}
		}
	}
}

func TestDiagonalPreconditionerByPointerIsChecked(t *testing.T) {
	for want, m := range map[string]*sgd.DiagonalPreconditioner{"is for 1 parameters": {1}, "[1] is 0": {1, 0}} {
		settings := &sgd.Settings{Iterations: 5, Preconditioner: m}
		_, err := sgd.Optimize(t.Context(), sgdtest.Points{{1, 2}}, []float64{0, 0}, sgd.Constant(0.1), settings)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestWrappedTailAverageIsNeverUniform(t *testing.T) {
	settings := &sgd.Settings{Iterations: 10, Averaging: struct{ sgd.TailAverage }{}}
	_, err := sgd.Optimize(t.Context(), sgdtest.Points{{1}}, []float64{0}, sgd.Constant(0.1), settings)
	if !strings.Contains(fmt.Sprint(err), "TailAverage.From") {
		t.Errorf("got %v", err)
	}
}
