package rule_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/autodiff"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/sparse"
)

func grouped(rest, rule sgd.StepSchedule, params ...int) sgd.Grouped {
	return sgd.Grouped{Rest: rest, Groups: []sgd.Group{{Params: params, Rule: rule}}}
}

// The values are those of optax 0.2.8 in float64: clip, clip_by_global_norm, multi_transform and set_to_zero.
func TestComposedRulesMatchOptax(t *testing.T) {
	const steps = 25
	wavy := sgd.Func(steps, func(grad, theta []float64, i int) float64 {
		for j, x := range theta {
			grad[j] += x*float64(j+1) + 3*math.Sin(float64((i+1)*(j+1)))
		}
		return 0
	})
	adamW := sgd.Adam{Rate: sgd.Constant(0.1), WeightDecay: 0.3}
	for _, test := range []struct {
		rule   sgd.StepSchedule
		frozen []int
		want   []float64
	}{
		{sgd.Clip{Norm: 6, Rule: sgd.Adam{Rate: sgd.Constant(0.1)}}, nil,
			[]float64{0.18484028839560004, -0.1558411416730609, 0.6628246149850514, -0.0962896414374776}},
		{sgd.Clip{Value: 2, Rule: sgd.Momentum{Rate: sgd.Constant(0.02), Gamma: 0.9}}, nil,
			[]float64{-0.07765806438460804, 0.41053945975449607, -0.41772724220631485, -0.007995975177438233}},
		{sgd.Clip{Value: 4, Norm: 5, Rule: grouped(sgd.LinearDecay{From: 0.1}, adamW, 0, 2)}, nil,
			[]float64{0.034642795457435455, -0.23165712068354438, -0.03675541294727156, -0.004918795754049843}},
		{sgd.Clip{Norm: 5, Rule: adamW}, []int{1, 3}, []float64{0.041792264208237215, -2, -0.0036594693685678, 0.5}},
	} {
		obj, start := sgd.Penalize(wavy, sgd.Penalty{Frozen: test.frozen}), []float64{1, -2, 3, 0.5}
		result := optimize(t, obj, start, test.rule, &sgd.Settings{Epochs: 1, Sampling: sgd.InOrder})
		sgdtest.Close(t, fmt.Sprintf("%+v", test.rule), result.Final, test.want, 1e-12)
		if test.frozen != nil {
			continue
		}
		stepper := sgdtest.Must(test.rule.Start(len(start)))(t)
		stepper.(sgd.HorizonStepper).SetHorizon(steps)
		for i := range steps {
			grad := make([]float64, len(start))
			wavy.AddGradient(grad, start, i)
			stepper.Step(start, grad, i+1)
		}
		sgdtest.Close(t, "in a loop of one's own", start, test.want, 1e-12)
	}
}

func TestWrappersThatDoNothingChangeNothing(t *testing.T) {
	obj := sgd.Penalize(sgdtest.RandomPoints(1, 9, 3), sgd.Penalty{L1: 0.5, L2: 0.1, Upper: []float64{9, 9, 0.2}})
	start, settings := make([]float64, 3), &sgd.Settings{Iterations: 40}
	for _, rule := range append(allRules(sgd.LinearDecay{From: 0.1}), sgd.DoG{}) {
		want := optimize(t, obj, start, rule, settings)
		for _, wrapped := range []sgd.StepSchedule{sgd.Clip{Rule: rule, Norm: 1e9, Value: 1e9}, grouped(nil, rule, 2, 0, 1)} {
			got := optimize(t, obj, start, wrapped, settings)
			sgdtest.Close(t, fmt.Sprintf("%T in %T", rule, wrapped), slices.Concat(got.Final, got.Average, got.Solution),
				slices.Concat(want.Final, want.Average, want.Solution), 1e-10)
		}
	}
}

func TestFrozenParametersStayUnderEverySchedule(t *testing.T) {
	// With θ₁ held at 0.7, the best θ₀ is 2.3.
	coupled := sgd.Func(1, func(grad, theta []float64, _ int) float64 {
		r := theta[0] + theta[1] - 3
		grad[0] += r
		grad[1] += r + theta[1]
		return (r*r + theta[1]*theta[1]) / 2
	})
	obj, rate := sgd.Penalize(coupled, sgd.Penalty{Frozen: []int{1}, L1: 1, Scale: []float64{0, 1}}), sgd.Constant(0.1)
	for _, rule := range []sgd.StepSchedule{nil, rate, sgd.Adam{Rate: rate}, sgd.ScheduleFree{Rate: rate}, sgd.SVRG{}, sgd.DoG{}} {
		result := optimize(t, obj, []float64{0, 0.7}, rule, &sgd.Settings{Tolerance: 1e-6})
		sgdtest.Close(t, fmt.Sprintf("θ₀ under %T", rule), result.Solution[:1], []float64{2.3}, 2e-3)
		if result.Solution[1] != 0.7 || result.Stop != sgd.Converged {
			t.Errorf("%T: %v, %s", rule, result.Solution, result.Stop)
		}
	}
}

func TestLazyAdamStaysLazyInsideAWrapper(t *testing.T) {
	table, bias := autodiff.Param("table", nil, 40, 2), autodiff.Param("bias", nil)
	picks := []int{0, 5, 39, 5, 7, 20, 21}
	errors := table.At(autodiff.Column(picks)).Add(bias).Sub(autodiff.Column([]float64{1, 2, 3, 4, 5, 6, 7}))
	obj := sgdtest.Must(autodiff.New(autodiff.Sum(autodiff.Square(errors))))(t)
	plain, settings := sgd.Adam{Rate: sgd.Constant(0.1)}, &sgd.Settings{Epochs: 4}
	lazy := plain
	lazy.Lazy = true
	want := optimize(t, obj, obj.Start(0), lazy, settings).Final
	for _, rule := range []sgd.StepSchedule{
		wrapper{lazy, opaque}, sgd.Clip{Rule: lazy, Norm: 1e9}, grouped(plain, lazy, sgdtest.Must(obj.Indices("table"))(t)...),
	} {
		sgdtest.Close(t, fmt.Sprintf("%T", rule), optimize(t, obj, obj.Start(0), rule, settings).Final, want, 1e-12)
	}
	if _, err := obj.Indices("tabel"); err == nil {
		t.Error("an unknown name has indices")
	}
}

func TestBadCompositionsAreRefused(t *testing.T) {
	rate := sgd.Constant(0.1)
	own, lazy := wrapper{rate, opaque}, sgd.Adam{Rate: rate, Lazy: true}
	project := sgd.Penalty{Project: func([]float64) {}}
	for _, test := range []struct {
		want    string
		rule    sgd.StepSchedule
		penalty sgd.Penalty
	}{
		{"Clip.Rule is nil", sgd.Clip{Norm: 1}, sgd.Penalty{}},
		{"Clip.Norm is 0", sgd.Clip{Rule: rate}, sgd.Penalty{}},
		{"Clip.Value is NaN", sgd.Clip{Rule: rate, Value: math.NaN()}, sgd.Penalty{}},
		{"no Stepper", sgd.Clip{Rule: sgd.SVRG{}, Norm: 1}, sgd.Penalty{}},
		{"Grouped.Rest is nil", grouped(nil, rate, 0), sgd.Penalty{}},
		{"Groups[0].Rule is nil", grouped(rate, nil, 0), sgd.Penalty{}},
		{"no Params", grouped(rate, rate), sgd.Penalty{}},
		{"θ has 2", grouped(rate, rate, 2), sgd.Penalty{}},
		{"already", grouped(rate, rate, 1, 1), sgd.Penalty{}},
		{"not a ProximalStepper", sgd.Clip{Rule: grouped(rate, own, 0), Norm: 1}, sgd.Penalty{L1: 1}},
		{"not Stateful", grouped(rate, own, 0), sgd.Penalty{}},
		{"Project", grouped(rate, rate, 0), project},
		{"Project", sgd.Clip{Rule: rate, Value: 1}, project},
		{"Adam.Lazy", sgd.Clip{Rule: lazy, Norm: 1}, sgd.Penalty{L2: 1}},
		{"Frozen has parameter 2", rate, sgd.Penalty{Frozen: []int{2}}},
		{"outside its bounds", rate, sgd.Penalty{Frozen: []int{0}, Lower: []float64{1, 1}}},
	} {
		settings := &sgd.Settings{Iterations: 5}
		if test.want == "not Stateful" {
			settings.Checkpoint = &sgdtest.Checkpoints{}
		}
		_, err := sgd.Optimize(t.Context(), sgd.Penalize(sgdtest.Points{{1, 2}}, test.penalty), []float64{0, 0}, test.rule, settings)
		if !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("got %v, want an error with %q", err, test.want)
		}
	}
}

func TestACheckpointKnowsItsComposition(t *testing.T) {
	adam, slow := sgd.Adam{Rate: sgd.Constant(0.1)}, sgd.Adam{Rate: sgd.Constant(0.01)}
	rules := []sgd.StepSchedule{
		adam, sgd.Clip{Rule: adam, Norm: 5}, sgd.Clip{Rule: adam, Norm: 6}, sgd.Clip{Rule: adam, Value: 5},
		grouped(adam, slow, 1), grouped(adam, slow, 2), grouped(adam, sgd.Adam{Rate: slow.Rate, Lazy: true}, 2),
	}
	obj, start := sgdtest.RandomPoints(1, 9, 3), make([]float64, 3)
	for k, saved := range rules {
		for m, asked := range rules {
			settings := &sgd.Settings{Iterations: 5, Checkpoint: &sgdtest.Checkpoints{}}
			optimize(t, obj, start, saved, settings)
			if _, err := sgd.Optimize(t.Context(), obj, start, asked, settings); (err == nil) != (k == m) {
				t.Errorf("rule %d resumed as rule %d: %v", k, m, err)
			}
		}
	}
}

func TestAModelsParametersCanBeFrozen(t *testing.T) {
	h := sgdtest.RandomRegression(1, 300, 4, true)
	data, tight := sgd.Data{X: mat.NewDense(300, 4, slices.Concat(h.X...)), Y: h.Y}, &sgd.Settings{Tolerance: 1e-10}
	linear := sgdtest.Must(sgd.Logistic{}.Objective(data))(t)
	for _, frozen := range [][]int{{0}, {2, 4}, {0, 1, 2, 3, 4}} {
		penalty, start := sgd.Penalty{L1: 0.01, Scale: []float64{0, 1, 1, 1, 1}, Frozen: frozen}, []float64{0.4, -1, 2, 0, -0.3}
		sgdtest.Close(t, fmt.Sprint("a linear model without ", frozen),
			optimize(t, sgd.Penalize(linear, penalty), start, nil, tight).Solution,
			optimize(t, sgd.Penalize(h, penalty), start, nil, tight).Solution, 1e-4)
	}
	net := sgdtest.Must(sgd.Network{Hidden: []int{4}}.Objective(data))(t)
	start := net.Start(1)
	for _, rule := range []sgd.StepSchedule{nil, sgd.Clip{Norm: 1, Rule: sgd.Adam{Rate: sgd.Constant(0.01)}}} {
		end := optimize(t, sgd.Penalize(net, sgd.Penalty{Frozen: []int{0, 1}}), start, rule, &sgd.Settings{Epochs: 3}).Solution
		if !slices.Equal(end[:2], start[:2]) || end[2] == start[2] {
			t.Errorf("under %T, a net went from %v to %v", rule, start[:3], end[:3])
		}
	}
}

// A linear stream may keep only the columns that have occurred, but a group names places in the whole θ.
func TestGroupsKeepTheirColumnsInAStream(t *testing.T) {
	const columns, last = 1 << 18, 1<<18 - 1
	x := sgdtest.Must(sparse.NewCSR(2, columns, []int{0, 2, 4}, []int32{5, last, 7, last}, []float64{1, 1, 1, 1}))(t)
	data, rule := sgd.Data{X: x, Y: []float64{1, 2}}, grouped(sgd.Constant(0.1), sgd.Constant(0.001), 1, 1+last)
	stream := sgdtest.Must(sgd.LeastSquares{}.Stream(data.Layout(), sgd.Clip{Norm: 9, Rule: rule}, nil))(t)
	sgdtest.Must(0, stream.Feed(t.Context(), data))(t)
	coef := stream.Current().Coef
	sgdtest.Close(t, "the coefficients",
		[]float64{coef.At(0, 5), coef.At(0, 7), coef.At(0, last)}, []float64{0.1, 0.1899, 0.002899}, 1e-12)
}

func TestASmallL1SparesParametersThatAreYetToBeRead(t *testing.T) {
	const rate = sgd.Constant(0.001)
	table := sgd.Penalize(sgd.Func(4, func(grad, theta []float64, i int) float64 {
		grad[i] += theta[i] - 5.1
		return (theta[i] - 5.1) * (theta[i] - 5.1) / 2
	}), sgd.Penalty{L1: 1e-4})
	for _, schedule := range []sgd.StepSchedule{
		sgd.Adam{Rate: rate}, sgd.AdaGrad{Rate: rate}, sgd.RMSProp{Rate: rate}, sgd.Prodigy{Distance: 0.001},
		sgd.ScheduleFree{Rate: rate, Adaptive: true}, sgd.Clip{Rule: sgd.Adam{Rate: rate}, Norm: 1},
	} {
		result := sgdtest.Must(sgd.Optimize(t.Context(), table, []float64{5, 5, 5, 5}, schedule, &sgd.Settings{Iterations: 1}))(t)
		if least := slices.Min(result.Final); least < 4.9 {
			t.Errorf("%T: one step takes θ from 5 to %v", schedule, result.Final)
		}
	}
}
