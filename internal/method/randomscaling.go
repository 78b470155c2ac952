package method

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sort"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/method/quasi"
)

// SettledRate is the rate of Settle's steps, after the first tenth of them.
const SettledRate = 0.04

// Settle returns a start, a preconditioner, a batch size and a rate for sgd.RandomScaling.
// With the Hessian as the preconditioner, θ lags the gradients by the same known time in
// every direction, so the average can be corrected for it. The steps may then be short,
// which keeps their bias small beside the intervals.
func (p *Problem) Settle() (start []float64, hessian *mat.SymDense, batch int, rate func(t int) float64, err error) {
	const rowsEach, steps, firstRate = 200, 400, 0.3
	err = cmp.Or(
		check.That(p.Penalty.Smooth(), "an L1 penalty or a constraint", "set", "left out, as F must be smooth"),
		check.That(quasi.Small(p.Problem), "the number of parameters", p.Dim, "at most 500, unless you name a schedule"),
		check.That(p.Rows >= rowsEach*p.Dim, "the number of rows", p.Rows,
			fmt.Sprint("at least ", rowsEach*p.Dim, ", unless you name a schedule")),
	)
	if err == nil {
		start, hessian, err = quasi.Pilot(p.Problem, p.Start, p.Sample(max(p.Rows/20, 1000, 30*p.Dim)))
	}
	if err == nil && hessian == nil {
		err = errors.New("sgd: a sample of the rows does not pin down every parameter; " +
			"drop redundant or very rare columns, or add an L2")
	}
	batch = max(p.Rows/steps, p.Dim)
	skipped := p.Rows / batch / 10
	return start, hessian, batch, func(t int) float64 {
		if t > skipped {
			return SettledRate
		}
		return min(firstRate, 1/float64(max(t-skipped/2, 1)))
	}, err
}

// A Wandering follows the average of a run, after the steps that it skips.
type Wandering struct {
	Every, Skipped int // in steps
	Estimate       []float64

	steps int
	lag   float64   // the steps that θ takes to follow the gradients, if that is known
	first []float64 // θ after the skipped steps

	// The mean and the sum of squares of the estimate at the times r in (0, 1], with the weights r²·dr.
	time, weight  float64
	mean, squares []float64
}

// NewWandering returns that of a run of so many steps.
func NewWandering(dim, steps int, lag float64) *Wandering {
	const looks = 500 // give the integral to well within its own noise
	vector := func() []float64 { return make([]float64, dim) }
	every := max(steps/looks, 1)
	return &Wandering{
		Every: every, Skipped: steps / 10 / every * every, steps: steps, lag: lag,
		Estimate: vector(), first: vector(), mean: vector(), squares: vector(),
	}
}

// Look takes in the iterates at a step.
func (w *Wandering) Look(step int, theta, average []float64) {
	counted := float64(step - w.Skipped)
	if counted <= 0 {
		copy(w.first, theta)
		return
	}
	floats.AddScaledTo(w.Estimate, average, w.lag/counted, floats.SubTo(w.Estimate, theta, w.first))
	time := counted / float64(w.steps-w.Skipped)
	weight := time * time * (time - w.time)
	w.time, w.weight = time, w.weight+weight
	for j, x := range w.Estimate {
		deviation := x - w.mean[j]
		w.mean[j] += weight / w.weight * deviation
		w.squares[j] += weight * deviation * (x - w.mean[j])
	}
}

// Intervals returns the bounds around the estimate at a level.
func (w *Wandering) Intervals(level float64) (lower, upper []float64) {
	critical := criticalValue(level)
	for j, x := range w.Estimate {
		half := critical * math.Sqrt(w.squares[j]+w.weight*(w.mean[j]-x)*(w.mean[j]-x))
		lower, upper = append(lower, x-half), append(upper, x+half)
	}
	return lower, upper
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
