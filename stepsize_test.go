package sgd_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"pgregory.net/rapid"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
)

// everySchedule has each rule, set so that it settles on a problem of unit scale.
func everySchedule() map[string]sgd.StepSchedule {
	decay := sgd.LinearDecay{From: 0.05}
	return map[string]sgd.StepSchedule{
		"Constant":             sgd.Constant(0.1),
		"RobbinsMonro":         sgd.RobbinsMonro{Scale: 1, Offset: 1, Power: 0.6},
		"Cosine":               sgd.Warmup{Steps: 10, Rate: sgd.CosineDecay{From: 0.1}},
		"StepDecay":            sgd.StepDecay{From: 0.2, Factor: 0.5, Every: 500},
		"Momentum":             sgd.Momentum{Rate: sgd.Constant(0.02), Gamma: 0.9},
		"Nesterov":             sgd.Momentum{Rate: sgd.Constant(0.02), Gamma: 0.9, Nesterov: true},
		"AdaptiveNorm":         sgd.AdaptiveNorm{Rate: decay},
		"AdaGrad":              sgd.AdaGrad{Rate: sgd.Constant(0.5)},
		"RMSProp":              sgd.RMSProp{Rate: decay},
		"Adam":                 sgd.Adam{Rate: decay},
		"AMSGrad":              sgd.Adam{Rate: decay, AMSGrad: true},
		"DoG":                  sgd.DoG{},
		"Prodigy":              sgd.Prodigy{Rate: sgd.LinearDecay{From: 1}},
		"ScheduleFree":         sgd.ScheduleFree{Rate: sgd.Constant(0.5)},
		"ScheduleFreeAdaptive": sgd.ScheduleFree{Rate: sgd.Constant(0.5), Adaptive: true},
		"Clip":                 sgd.Clip{Norm: 1, Rule: sgd.Momentum{Rate: sgd.Constant(0.02), Gamma: 0.9}},
		"ClipAdam":             sgd.Clip{Norm: 1, Value: 0.8, Rule: sgd.Adam{Rate: decay}},
		"Grouped": sgd.Grouped{Rest: sgd.Adam{Rate: decay}, Groups: []sgd.Group{
			{Params: []int{1}, Rule: sgd.Clip{Value: 1, Rule: sgd.ScheduleFree{Rate: sgd.Constant(0.5)}}},
		}},
	}
}

func TestNoScheduleChangesTheAnswer(t *testing.T) {
	obj, inf := sgdtest.Points{{4, -1, 3}, {2, 0, -9}}, math.Inf(1) // the mean is (3, −½, −3)
	ball := func(theta []float64) { floats.Scale(1/max(floats.Norm(theta, 2), 1), theta) }
	for problem, test := range map[string]struct {
		penalty sgd.Penalty
		want    []float64
	}{
		"ridge":   {sgd.Penalty{L2: 1, Scale: []float64{1, 0, 2}}, []float64{1.5, -0.5, -1}},
		"lasso":   {sgd.Penalty{L1: 1.5}, []float64{1.5, 0, -1.5}},
		"box":     {sgd.Penalty{Lower: []float64{-inf, -1, -2}, Upper: []float64{1, inf, 5}}, []float64{1, -0.5, -2}},
		"all":     {sgd.Penalty{L1: 1, L2: 1, Upper: []float64{0.5, 1, 1}}, []float64{0.5, 0, -1}},
		"project": {sgd.Penalty{Project: ball}, floats.ScaleTo(make([]float64, 3), 1/math.Sqrt(18.25), obj.Mean())},
	} {
		schedules := everySchedule()
		schedules["nil"] = nil
		for name, schedule := range schedules {
			for _, preconditioner := range []sgd.Preconditioner{nil, sgd.DiagonalPreconditioner{1, 2, 0.7}} {
				settings := &sgd.Settings{Iterations: 4000, Sampling: sgd.FullBatch, Preconditioner: preconditioner}
				result, err := sgd.Optimize(t.Context(), sgd.Penalize(obj, test.penalty), []float64{0.1, 0.1, 0.1}, schedule, settings)
				if err != nil && result == nil && (problem == "project" || preconditioner != nil && strings.Contains(err.Error(), "Preconditioner")) {
					continue // refused: see TestBadInput and TestDiagonalPreconditionerActsOrIsRefused
				} else if err != nil {
					t.Fatalf("%s, %s: %v", problem, name, err)
				}
				sgdtest.Close(t, problem+" under "+name, result.Solution, test.want, 2e-3)
				if averages := name == "ScheduleFree" || name == "ScheduleFreeAdaptive"; test.want[1] == 0 && result.Final[1] != 0 && !averages {
					t.Errorf("%s under %s: %v is not an exact zero", problem, name, result.Final[1])
				}
			}
		}
	}
}

func TestStepsDoNotAllocate(t *testing.T) {
	obj := sgd.Penalize(sgdtest.RandomPoints(1, 640, 12), sgd.Penalty{L1: 0.1, L2: 0.1})
	for name, schedule := range everySchedule() {
		allocations := func(steps int) float64 {
			return testing.AllocsPerRun(2, func() {
				optimize(t, obj, make([]float64, 12), schedule, &sgd.Settings{Iterations: steps, BatchSize: 20})
			})
		}
		if short, long := allocations(400), allocations(1200); long > short+20 {
			t.Errorf("%s: %v allocations in 400 steps, %v in 1200", name, short, long)
		}
	}
}

func TestAnyResumeGivesTheSameBits(t *testing.T) {
	h := sgdtest.RandomRegression(1, 90, 4, true)
	schedules := everySchedule()
	schedules["nil"] = nil
	for name, schedule := range schedules {
		rapid.Check(t, func(r *rapid.T) {
			obj := penalizeSlopes(h, rapid.SampledFrom([]float64{0, 0.01}).Draw(r, "l1"), 0.01)
			settings := sgd.Settings{
				Iterations: 40, BatchSize: rapid.IntRange(1, 20).Draw(r, "batch"), Seed: rapid.Uint64().Draw(r, "seed"),
				Sampling:  rapid.SampledFrom([]sgd.Sampling{sgd.Shuffled, sgd.Independent, sgd.InOrder}).Draw(r, "sampling"),
				Averaging: rapid.SampledFrom([]sgd.Averaging{nil, sgd.TailAverage{}, sgd.NoAverage{}}).Draw(r, "average"),
			}
			want := optimize(t, obj, h.Zeros(), schedule, &settings)
			memory := &sgdtest.Checkpoints{}
			settings.Checkpoint = memory
			wantSameRun(t, optimize(t, obj, h.Zeros(), schedule, &settings), want)
			memory.Saved[0] = memory.Saved[0][:1+rapid.IntRange(0, 99).Draw(r, "save")%len(memory.Saved[0])]
			if wantSameRun(t, optimize(t, obj, h.Zeros(), schedule, &settings), want); t.Failed() {
				r.Fatal(name)
			}
		})
	}
}

func TestClusterFollowsOneMachineOnFullBatches(t *testing.T) {
	all, cuts := sgdtest.RandomRegression(5, 300, 3, true), []int{0, 0, 170, 173, 300}
	outcome := func(r *sgd.Result) []float64 { return slices.Concat(r.Final, r.Average, []float64{r.Loss, r.Passes}) }
	for name, schedule := range everySchedule() {
		run := func(from, to int, cluster sgd.Cluster) (*sgd.Result, error) {
			shard := sgdtest.Regression{X: all.X[from:to], Y: all.Y[from:to], Loss: all.Loss}
			settings := &sgd.Settings{Iterations: 20, Sampling: sgd.FullBatch, Cluster: cluster}
			return sgd.Optimize(t.Context(), sgd.Penalize(shard, sgd.Penalty{L2: 0.01}), all.Zeros(), schedule, settings)
		}
		results, errs := make([]*sgd.Result, 4), make([]error, 4)
		sgdtest.Ranks(4, func(rank *sgdtest.Rank) {
			r := rank.Rank()
			results[r], errs[r] = run(cuts[r], cuts[r+1], rank)
		})
		for _, result := range sgdtest.Must(results, errors.Join(errs...))(t) {
			wantSameRun(t, result, results[0])
		}
		sgdtest.Close(t, name, outcome(results[0]), outcome(sgdtest.Must(run(0, 300, nil))(t)), 1e-12)
	}
}
