package linear

import (
	"context"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
)

// A quadratic is a model of F around x, plus an L1 penalty.
type quadratic struct {
	h         matrix
	x, grad   []float64 // both follow the moves
	noise     []float64 // the rounding error of grad
	first     int       // parameters before this one are fixed
	penalised int       // and those before this one have no L1
	l1        float64
	scale     float64 // the size of F
	gain      float64 // what the moves have won
}

// minimise returns the step to the model's minimum, and whether it was reached.
func (q *quadratic) minimise(ctx context.Context) (step []float64, solved bool, err error) {
	if q.l1 == 0 {
		if step, err = q.newton(ctx, q.grad, sequence(q.h.n)[q.first:]); err == nil {
			q.gain = -simd.Dot(step, q.grad) / 2
		}
		return step, true, err
	}
	// Coordinate descent finds the signs; Newton's method, which correlated
	// columns do not slow, finds the values for those signs.
	step = slices.Clone(q.x)
	for round := 0; round < 30 && !solved; round++ {
		for sweep := 0; sweep < 4+q.h.n/8 && ctx.Err() == nil && q.descend(); sweep++ {
		}
		for reached := false; !reached; {
			if reached, err = q.followSigns(ctx); err != nil {
				return nil, false, err
			}
		}
		gain := q.gain
		solved = !q.descend() || q.gain-gain <= resolution*q.scale
	}
	for a, x := range q.x {
		step[a] = x - step[a]
	}
	return step, solved, nil
}

// newton returns −H⁻¹g in the free parameters. Where H has no curvature but g
// is more than noise, it adds a step that the line search can lengthen.
func (q *quadratic) newton(ctx context.Context, g []float64, free []int) ([]float64, error) {
	c, err := factorize(ctx, q.h, free)
	if err != nil {
		return nil, err
	}
	step := c.solve(g)
	decrement := simd.Dot(step, g)
	for _, null := range c.nulls {
		slope, noise := simd.Dot(null.vector, g), math.Sqrt(1e-4*null.floor*math.Abs(decrement))
		for a, v := range null.vector {
			noise += math.Abs(v) * q.noise[a]
		}
		if math.Abs(slope) > noise {
			simd.Axpy(slope/max(null.floor, slope*slope/q.scale), null.vector, step)
		}
	}
	simd.Scale(-1, step)
	return step, nil
}

// weight returns the L1 penalty of parameter a.
func (q *quadratic) weight(a int) float64 {
	if a < q.penalised {
		return 0
	}
	return q.l1
}

// set moves parameter a to x.
func (q *quadratic) set(a int, x float64) {
	if change := x - q.x[a]; change != 0 {
		q.gain -= change*(q.grad[a]+q.h.row(a)[a]*change/2) + q.weight(a)*(math.Abs(x)-math.Abs(q.x[a]))
		q.x[a] = x
		simd.Axpy(change, q.h.row(a), q.grad)
	}
}

// descend minimises over each parameter in turn, and reports whether a sign changed.
func (q *quadratic) descend() (changed bool) {
	for a := q.first; a < q.h.n; a++ {
		h := max(q.h.row(a)[a], singular*q.grad[a]*q.grad[a]/q.scale)
		x := 0.0
		if pull := shrink(h*q.x[a]-q.grad[a], q.weight(a)); pull != 0 {
			x = pull / h
		}
		changed = changed || a >= q.penalised && sign(x) != sign(q.x[a])
		q.set(a, x)
	}
	return changed
}

// followSigns moves towards the minimum among the points with the signs of x.
// It reports whether it got there; if not, another parameter is now zero.
func (q *quadratic) followSigns(ctx context.Context) (reached bool, err error) {
	var free []int
	g := make([]float64, q.h.n)
	for a := q.first; a < q.h.n; a++ {
		if a < q.penalised || q.x[a] != 0 {
			free, g[a] = append(free, a), q.grad[a]+q.weight(a)*sign(q.x[a])
		}
	}
	step, err := q.newton(ctx, g, free)
	if err != nil {
		return false, err
	}
	crossing := func(a int) float64 {
		if a < q.penalised || step[a]*q.x[a] >= 0 {
			return math.Inf(1)
		}
		return -q.x[a] / step[a]
	}
	nearest := 1.0
	for _, a := range free {
		nearest = min(nearest, crossing(a))
	}
	// A long step zeroes many parameters at once; the step to the nearest zero cannot fail.
	for length := 1.0; ; length = max(length/4, nearest) {
		trial := *q
		trial.x, trial.grad = slices.Clone(q.x), slices.Clone(q.grad)
		for _, a := range free {
			if crossing(a) <= length {
				trial.set(a, 0)
			} else {
				trial.set(a, q.x[a]+length*step[a])
			}
		}
		if trial.gain > q.gain || length <= nearest || math.IsNaN(nearest) {
			*q = trial
			return !(nearest < 1), nil
		}
	}
}
