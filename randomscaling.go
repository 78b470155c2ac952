package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sort"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/integrate/quad"

	"github.com/sgd/sgd/internal/method/quasi"
)

// Intervals are confidence intervals for the parameters, one for each.
type Intervals struct {
	Estimate, Lower, Upper []float64
}

// RandomScaling makes one pass over obj, and returns intervals at a level such as 0.95
// for the θ that minimises the expected loss of rows like these (Lee, Liao, Seo and
// Shin, 2022). It needs no Hessian: the width comes from how the average wanders.
//
// The rows must be independent, F must be smooth near a single minimum, and the steps
// must settle in the first tenth of the rows, which the average leaves out. A nil
// schedule sees to that, for up to 500 parameters and at least 200 rows for each: it
// takes a start and a preconditioner from a fit to a sample of the rows. With a
// schedule of your own, steps that are too short make the intervals too narrow.
//
// The settings must leave the budget, the average and the observer to this function.
func RandomScaling(ctx context.Context, obj Objective, start []float64, schedule StepSchedule, level float64, settings *Settings) (*Intervals, error) {
	const unset = "left out for RandomScaling"
	const leastSteps, looks = 100, 500
	s := *cmp.Or(settings, &Settings{})
	inner, _ := unwrap(obj)
	if err := cmp.Or(s.check(),
		require(ctx != nil, "the context", "nil", "set"),
		require(!isNil(inner), "the objective", "nil", "set"),
		require(level > 0 && level < 1, "the level", level, "between 0 and 1, such as 0.95"),
		require(!s.budgeted() && s.Tolerance == 0, "a budget or Settings.Tolerance", "set", unset),
		require(s.Averaging == nil && s.Observer == nil, "Settings.Averaging or Observer", "set", unset),
		require(s.Cluster == nil && s.Checkpoint == nil, "Settings.Cluster or Checkpoint", "set", unset),
		require(s.Sampling == Shuffled || s.Sampling == InOrder, "Settings.Sampling", s.Sampling, "Shuffled or InOrder, so that each row is read once"),
	); err != nil {
		return nil, err
	}
	var lag float64 // the steps that θ takes to follow the gradients, if that is known
	if isNil(schedule) {
		var err error
		if start, schedule, err = settle(ctx, obj, start, &s); err != nil {
			return nil, err
		}
		lag = 1 / settledRate
	}
	total := inner.Size() / max(s.BatchSize, 1)
	if total < leastSteps {
		return nil, fmt.Errorf("sgd: RandomScaling needs at least %d steps, but the rows make %d", leastSteps, total)
	}

	// The averages at evenly spaced steps give the integral to well within its own noise.
	s.Iterations, s.ObserveEvery = total, max(total/looks, 1)
	skipped := total / 10 / s.ObserveEvery * s.ObserveEvery
	s.Averaging = TailAverage{From: skipped + 1}
	vector := func() []float64 { return make([]float64, len(start)) }
	path, first, estimate := wandering{mean: vector(), squares: vector()}, vector(), vector()
	s.Observer = ObserverFunc(func(now *Snapshot) error {
		if steps := float64(now.Step - skipped); steps == 0 {
			copy(first, now.Theta)
		} else if steps > 0 && !now.Done {
			floats.AddScaledTo(estimate, now.Average, lag/steps, floats.SubTo(estimate, now.Theta, first))
			path.add(estimate, steps/float64(total-skipped))
		}
		return nil
	})
	if _, err := Optimize(ctx, obj, start, schedule, &s); err != nil {
		return nil, err
	}
	critical, intervals := criticalValue(level), &Intervals{estimate, vector(), vector()}
	for j, x := range estimate {
		half := critical * math.Sqrt(path.squares[j]+path.weight*(path.mean[j]-x)*(path.mean[j]-x))
		intervals.Lower[j], intervals.Upper[j] = x-half, x+half
	}
	return intervals, nil
}

const settledRate = 0.04

// settle returns a start and a rate for RandomScaling, and sets the batch size and
// the preconditioner. With the Hessian for that, θ lags the gradients by the same
// known time in every direction, so the average can be corrected for it. The steps
// may then be short, which keeps their bias small beside the intervals.
func settle(ctx context.Context, obj Objective, start []float64, s *Settings) ([]float64, Rate, error) {
	const rowsEach, steps, firstRate = 200, 400, 0.3
	p, err := newProblem(ctx, obj, len(start), s)
	if err != nil {
		return nil, nil, err
	}
	defer p.Env.Pool.Close()
	if err := cmp.Or(
		require(s.BatchSize == 0 && s.Preconditioner == nil, "Settings.BatchSize or Preconditioner", "set", "left to a nil schedule"),
		require(finite(start...), "the start", start, "finite"),
		require(p.Penalty.Smooth(), "an L1 penalty or a constraint", "set", "left out, as F must be smooth"),
		require(quasi.Small(p.Problem), "the number of parameters", p.Dim, "at most 500, unless you name a schedule"),
		require(p.Rows >= rowsEach*p.Dim, "the number of rows", p.Rows, fmt.Sprint("at least ", rowsEach*p.Dim, ", unless you name a schedule")),
	); err != nil {
		return nil, nil, err
	}
	start, hessian, err := quasi.Pilot(p.Problem, start, p.Sample(max(p.Rows/20, 1000, 30*p.Dim)))
	if err == nil && hessian == nil {
		err = errors.New("sgd: a sample of the rows does not pin down every parameter; drop redundant or very rare columns, or add an L2")
	}
	if err == nil {
		s.Preconditioner, err = NewDensePreconditioner(hessian)
	}
	s.BatchSize = max(p.Rows/steps, p.Dim)
	skipped := p.Rows / s.BatchSize / 10
	return start, RateFunc(func(t int) float64 {
		if t > skipped {
			return settledRate
		}
		return min(firstRate, 1/float64(max(t-skipped/2, 1)))
	}), err
}

// wandering is the mean and the sum of squares of the average at the times r in
// (0, 1], with the weights r²·dr.
type wandering struct {
	time, weight  float64
	mean, squares []float64
}

func (w *wandering) add(average []float64, time float64) {
	weight := time * time * (time - w.time)
	w.time, w.weight = time, w.weight+weight
	for j, x := range average {
		deviation := x - w.mean[j]
		w.mean[j] += weight / w.weight * deviation
		w.squares[j] += weight * deviation * (x - w.mean[j])
	}
}

// criticalValue returns the level's quantile of |W(1)|/√∫(W(r) − r·W(1))²dr, for a
// Brownian motion W. Its tail follows from Craig's form of the normal tail and
// the Laplace transform of the integral.
func criticalValue(level float64) float64 {
	const unit = 1e-6
	return unit * float64(sort.Search(100/unit, func(k int) bool {
		tail := quad.Fixed(func(angle float64) float64 {
			u := unit * float64(k) / math.Sin(angle)
			return math.Sqrt(u / math.Sinh(u))
		}, 0, math.Pi/2, 40, nil, 0)
		return tail*2/math.Pi <= 1-level
	}))
}
