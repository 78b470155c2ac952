package linear

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/objective"
)

// A workingSet is some columns of a screening solver's problem, which it solves by the proximal Newton method.
type workingSet struct {
	*shard
	solver  *screening
	places  []int // of its parameters among the solver's
	penalty objective.Penalty
	model   quadraticModel

	at, trial *point // of the losses alone
	evaluated bool
	history   []optimum // under the last two penalties, the latest last
}

// A quadraticModel finds the step to the minimum of a quadratic model of the losses, plus the penalty.
type quadraticModel interface {
	// minimise sets the step from the current point. It works no harder than a gap of target calls for.
	minimise(step []float64, target float64) proposal
	// evaluate fills in the point from its θ. An exact model may leave out the rows.
	evaluate(at *point)
	// exact reports whether one step reaches the optimum.
	exact() bool
	// learn is told what share of a step was taken, after how many others. It reports whether the model has changed.
	learn(length float64, steps int) bool
}

// An optimum is the parameters at those places, under a penalty of that strength.
type optimum struct {
	theta    []float64
	places   []int
	strength float64
}

// solve minimises F in the working set. It returns F, and a bound on how far that is above its least.
func (w *workingSet) solve(tolerance float64) (value, gap float64) {
	const (
		maxSteps = 50  // far more than Newton's method takes, unless its model is poor
		closed   = 0.9 // of the tolerance, as F* is a little below F
	)
	w.penalty = mapPenalty(w.solver.penalty, func(x []float64) []float64 { return pick(x, w.places) })
	w.begin()
	step, settled := make([]float64, w.dim()), false
	for steps := 0; steps < maxSteps && w.err == nil; steps++ {
		target := tolerance * w.scale()
		p := w.model.minimise(step, target)
		if p.gap <= closed*target && settled && !p.prunes || p.gap <= resolution*w.scale() && (settled || steps > 0) {
			w.remember(step)
			return w.value(w.at), p.gap
		}
		length := w.backtrack(step, p.gain)
		if renewed := w.model.learn(length, steps); length == 0 && !renewed {
			break
		}
		settled = length == 1 && (w.Loss.quadratic || w.curvatureHeld(w.trial, w.at))
	}
	return w.value(w.at), math.Inf(1)
}

func (w *workingSet) value(at *point) float64 { return at.value + w.penalty.Value(at.theta) }

// scale returns the divisor of the relative gap.
func (w *workingSet) scale() float64 { return max(math.Abs(w.value(w.at)), w.solver.floor) }

// begin evaluates the first point: the one that the last two optima point to, unless that is worse than the last.
func (w *workingSet) begin() {
	if !w.evaluated {
		w.model.evaluate(w.at)
		w.evaluated = true
	}
	if !w.extrapolate(w.trial.theta) {
		return
	}
	w.model.evaluate(w.trial)
	if w.value(w.trial) < w.value(w.at) {
		w.at, w.trial = w.trial, w.at
	}
}

// extrapolate sets theta to where the line through the last two optima leads, if that is worth
// an evaluation. It stops each coefficient at zero.
func (w *workingSet) extrapolate(theta []float64) bool {
	if len(w.history) < 2 || w.model.exact() {
		return false
	}
	before, last := w.history[0], w.history[1]
	stride := (w.solver.strength - last.strength) / (last.strength - before.strength)
	from, to := before.on(w.places), last.on(w.places)
	for a := range theta {
		theta[a] = to[a] + stride*(to[a]-from[a])
		if a > 0 && theta[a]*to[a] <= 0 {
			theta[a] = 0
		}
	}
	w.penalty.Prox(theta, 0, nil)
	return stride > 0
}

// remember adds to the history the end of a step too small to be worth taking.
func (w *workingSet) remember(step []float64) {
	theta := slices.Clone(w.at.theta)
	simd.Axpy(1, step, theta)
	w.history = slices.DeleteFunc(w.history, func(o optimum) bool { return o.strength == w.solver.strength })
	w.history = append(w.history[max(len(w.history)-1, 0):], optimum{theta, w.places, w.solver.strength})
}

// on returns the parameters at other places, which ascend too.
func (o optimum) on(places []int) []float64 {
	theta := make([]float64, len(places))
	for a, place := range places {
		if b, found := slices.BinarySearch(o.places, place); found {
			theta[a] = o.theta[b]
		}
	}
	return theta
}

// backtrack takes the longest of the step, half of it and so on that meets Armijo's
// condition. It returns that share, or 0 if it did not move.
func (w *workingSet) backtrack(step []float64, gain float64) (length float64) {
	const shortest = 1e-10
	from := w.value(w.at)
	for length = 1; length > shortest && w.err == nil; length /= 2 {
		copy(w.trial.theta, w.at.theta)
		simd.Axpy(length, step, w.trial.theta)
		w.penalty.Prox(w.trial.theta, 0, nil) // rounding may have crossed a bound
		w.model.evaluate(w.trial)
		if w.value(w.trial) <= from-armijo*length*gain+zRounding*w.scale() && w.trial.finite() && w.err == nil {
			w.at, w.trial = w.trial, w.at
			return length
		}
	}
	return 0
}

// evaluateRows fills in the point from its θ, by a pass over the working set.
func (w *workingSet) evaluateRows(at *point) {
	before := w.passes
	w.evaluateWith(at, w.losses, 0)
	w.passes = before + w.stored/max(w.solver.stored, tiny)
}

// predictors returns those of the rows at the current point.
func (w *workingSet) predictors() []float64 {
	if w.model.exact() {
		w.reduce(nil, len(w.Y), w.stored, func(_ []float64, b block) {
			w.multiplyAndOffset(b, b.of(w.at.z, 1), w.at.theta[:1], w.at.theta[1:])
		})
	}
	return w.at.z
}

// prunes reports whether the step zeroes a coefficient.
func (w *workingSet) prunes(step []float64) bool {
	for a, l1 := range w.penalty.L1 {
		if x := w.at.theta[a]; l1 > 0 && x != 0 && step[a] == -x {
			return true
		}
	}
	return false
}
