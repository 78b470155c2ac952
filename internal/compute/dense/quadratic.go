package dense

import (
	"context"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
)

// A Quadratic models how a step d from X changes F: by Gradᵀd + ½·dᵀHd, and by the
// change in Σ L1ⱼ·|Xⱼ + dⱼ|. H may be singular.
type Quadratic struct {
	H            Matrix
	Root         *Root     // of H, if it is too ill-conditioned to be used itself
	Factor       *Cholesky // if set, it is kept up from call to call: empty, or of some of H
	X, Grad      []float64
	L1           []float64 // nil if there is none
	Lower, Upper []float64 // bounds on X + d, which X meets; both nil if there are none
	Fixed        int       // so many of the first parameters do not move
	Noise        []float64 // the rounding error of Grad; nil if it is not known
	Scale        float64   // the size of F, which is positive: the most that a flat direction may promise

	Factorised []int // Minimise lists the size of each factor that it takes
}

// A Step leads to the minimum of a Quadratic.
type Step struct {
	D      []float64 // exactly −Xⱼ where the penalty holds a parameter at zero
	Gain   float64   // the fall in F that it promises
	Solved bool      // if not, it only leads towards the minimum
	Flat   bool      // it ends on a slope whose curvature is lost in rounding, so Gain may be far too small
}

// Gap returns how far the model at X is above its minimum: the gain, or +Inf if that is not known.
func (s Step) Gap() float64 {
	if !s.Solved {
		return math.Inf(1)
	}
	return max(s.Gain, 0)
}

const (
	// mostRounds is far more than an active set takes to settle, unless rounding makes it cycle.
	mostRounds = 30
	// resolution is a change in F, relative to F, that rounding hides.
	resolution = 1e-15
	// negligible is the share of the Newton decrement below which a flat direction is left alone.
	negligible = 1e-4
)

// Minimise is an active-set method. Coordinate descent finds which parameters rest at zero
// or on a bound; Newton's method, which correlated parameters do not slow, finds the others.
func (q *Quadratic) Minimise(ctx context.Context) (Step, error) {
	if q.L1 == nil && q.Lower == nil {
		factor, err := q.factorize(ctx, Sequence[int](q.H.N)[q.Fixed:])
		if err != nil {
			return Step{}, err
		}
		d, flat := q.newton(factor, q.Grad)
		return Step{D: d, Gain: -simd.Dot(d, q.Grad) / 2, Solved: true, Flat: flat}, nil
	}
	it := iterate{q, Step{D: make([]float64, q.H.N)}, slices.Clone(q.Grad), make([]float64, q.H.N)}
	before := math.Inf(-1) // the gain on the last face
	sweeps := 4 + q.H.N/8  // that cost about as much as a Cholesky factor
	if q.Factor != nil && len(q.Factor.free) > 0 {
		sweeps = 1 // or as its update
	}
	for round := 0; round < mostRounds && !it.Solved; round++ {
		for range sweeps {
			if changed := it.sweep(false); !changed || ctx.Err() != nil {
				break
			}
		}
		for reached := false; !reached; {
			var err error
			if reached, err = it.followFace(ctx); err != nil {
				return Step{}, err
			}
		}
		// A parameter that gains nothing by leaving its rest alone may gain much with the others, so only a whole round can tell.
		idle := it.Gain-before <= resolution*q.Scale
		before = it.Gain
		it.Solved = !it.sweep(q.Root == nil && q.Factor != nil && q.Factor.Nulls == nil) || idle
	}
	return it.Step, nil
}

// newton returns −H⁻¹g in the free parameters. Where H has no curvature but g
// is more than noise, it adds a step that a line search can lengthen, and says so.
func (q *Quadratic) newton(c *Cholesky, g []float64) (step []float64, flat bool) {
	step = c.Solve(g)
	decrement := math.Abs(simd.Dot(step, g))
	for _, null := range c.Nulls {
		noise := math.Sqrt(negligible * null.Floor * decrement)
		for j, e := range q.Noise {
			noise += math.Abs(null.Vector[j]) * e
		}
		if slope := simd.Dot(null.Vector, g); math.Abs(slope) > noise {
			simd.Axpy(slope/max(null.Floor, slope*slope/q.Scale), null.Vector, step)
			flat = true
		}
	}
	simd.Scale(-1, step)
	return step, flat
}

func (q *Quadratic) factorize(ctx context.Context, free []int) (*Cholesky, error) {
	q.Factorised = append(q.Factorised, len(free))
	switch {
	case q.Root != nil:
		return q.Root.Factorize(ctx, q.H, free)
	case q.Factor != nil:
		return q.Factor, q.Factor.Refactorize(ctx, q.H, free)
	}
	return Factorize(ctx, q.H, free)
}

func (q *Quadratic) l1(j int) float64 {
	if q.L1 == nil {
		return 0
	}
	return q.L1[j]
}

// An interval holds one element of a step.
type interval struct{ low, high float64 }

func (v interval) clamp(d float64) float64 { return min(max(d, v.low), v.high) }

// exit returns the length at which d + length·direction leaves the interval, and where.
func (v interval) exit(d, direction float64) (length, end float64) {
	switch {
	case direction < 0:
		return (v.low - d) / direction, v.low
	case direction > 0:
		return (v.high - d) / direction, v.high
	}
	return math.Inf(1), d
}

// bounds returns the steps that parameter j may take.
func (q *Quadratic) bounds(j int) interval {
	if q.Lower == nil {
		return interval{math.Inf(-1), math.Inf(1)}
	}
	return interval{q.Lower[j] - q.X[j], q.Upper[j] - q.X[j]}
}

// An iterate is the best Step so far.
type iterate struct {
	*Quadratic
	Step
	slopes []float64 // Grad + H·D, if there is no Root
	image  []float64 // Root·D, if there is one
}

// slope returns that of the smooth part of the model in parameter j.
func (it *iterate) slope(j int) float64 {
	if it.Root != nil {
		return it.Grad[j] + simd.Dot(it.Root.column(j), it.image)
	}
	return it.slopes[j]
}

// face returns the steps around parameter j's own over which the model is smooth.
// That is a single point if the parameter rests at zero or on a bound.
func (it *iterate) face(j int) interval {
	face, d, kink := it.bounds(j), it.D[j], -it.X[j]
	switch {
	case d <= face.low || d >= face.high:
		return interval{d, d}
	case it.l1(j) == 0:
		return face
	case d > kink:
		return interval{max(face.low, kink), face.high}
	case d < kink:
		return interval{face.low, min(face.high, kink)}
	}
	return interval{d, d}
}

// set makes d the step of parameter j.
func (it *iterate) set(j int, d float64) {
	change := d - it.D[j]
	if change == 0 {
		return
	}
	if it.Root != nil { // the gains of single parameters would cancel
		it.D[j] = d
		simd.Axpy(change, it.Root.column(j), it.image)
		it.Gain = -simd.Dot(it.Grad, it.D) - simd.Dot(it.image, it.image)/2
		for j, l1 := range it.L1 {
			it.Gain -= l1 * (math.Abs(it.X[j]+it.D[j]) - math.Abs(it.X[j]))
		}
		return
	}
	it.Gain -= change * (it.slopes[j] + it.H.Row(j)[j]*change/2)
	it.Gain -= it.l1(j) * (math.Abs(it.X[j]+d) - math.Abs(it.X[j]+it.D[j]))
	it.D[j] = d
	simd.Axpy(change, it.H.Row(j), it.slopes)
}

// sweep minimises over each parameter in turn, and reports whether one changed its face.
// If those that are not at rest are known to be at their best, it passes over them.
func (it *iterate) sweep(restingOnly bool) (changed bool) {
	for j := it.Fixed; j < it.H.N; j++ {
		before, d, g, l1 := it.face(j), it.D[j], it.slope(j), it.l1(j)
		if restingOnly && before.low < before.high {
			continue
		}
		curvature := it.H.Row(j)[j]
		if flat := g * g / it.Scale; curvature < Singular*flat {
			curvature = flat
		}
		pull := curvature*(it.X[j]+d) - g // away from zero
		resting := d == -it.X[j] && it.Noise != nil && math.Abs(g) <= l1+it.Noise[j]
		if l1 > 0 && (math.Abs(pull) <= l1 || resting) {
			d = -it.X[j]
		} else if curvature > 0 {
			d -= (g + math.Copysign(l1, pull)) / curvature
		}
		it.set(j, it.bounds(j).clamp(d))
		changed = changed || it.face(j) != before
	}
	return changed
}

// followFace moves the parameters that are not at rest towards their joint minimum.
// It reports whether they got there; if not, another one is now at rest.
func (it *iterate) followFace(ctx context.Context) (reached bool, err error) {
	var free []int
	g := make([]float64, it.H.N)
	for j := it.Fixed; j < it.H.N; j++ {
		if face := it.face(j); face.low < face.high {
			free = append(free, j)
			g[j] = it.slope(j) + math.Copysign(it.l1(j), it.X[j]+it.D[j])
		}
	}
	factor, err := it.factorize(ctx, free)
	if err != nil {
		return false, err
	}
	direction, flat := it.newton(factor, g)
	it.Flat = flat
	if flat && len(factor.Nulls) > 1 && it.shed(free, factor.Nulls, g) {
		return false, nil
	}
	nearest := 1.0
	for _, j := range free {
		length, _ := it.face(j).exit(it.D[j], direction[j])
		nearest = min(nearest, length)
	}
	// A long step brings many parameters to rest at once; the step to the nearest exit cannot fail.
	for length := 1.0; ; length = max(length/4, nearest) {
		if trial := it.projected(free, direction, length); trial.Gain > it.Gain || !(length > nearest) {
			*it = trial
			return !(nearest < 1), nil
		}
	}
}

// shed goes down each of the null directions, whose slopes never change, until a parameter comes to rest. The
// others then leave that one alone, as in the simplex method, which spares a factor for each. It reports whether that gained.
func (it *iterate) shed(free []int, nulls []Null, g []float64) bool {
	directions := make([][]float64, len(nulls))
	for k, null := range nulls {
		directions[k] = slices.Clone(null.Vector)
	}
	moved := slices.Clone(it.D)
	for k, direction := range directions {
		slope := simd.Dot(direction, g)
		simd.Scale(-math.Copysign(1, slope), direction)
		nearest, first, stop := math.Abs(slope)/nulls[k].Floor, -1, 0.0 // beyond which an unseen curvature could turn it
		for _, j := range free {
			if length, end := it.face(j).exit(moved[j], direction[j]); length < nearest {
				nearest, first, stop = length, j, end
			}
		}
		if first < 0 {
			continue
		}
		simd.Axpy(nearest, direction, moved)
		moved[first] = stop
		for _, later := range directions[k+1:] {
			simd.Axpy(-later[first]/direction[first], direction, later)
			later[first] = 0
		}
	}
	trial := it.clone()
	for _, j := range free {
		trial.set(j, it.face(j).clamp(moved[j]))
	}
	if !(trial.Gain > it.Gain) {
		return false
	}
	*it = trial
	return true
}

func (it iterate) clone() iterate {
	it.D, it.slopes, it.image = slices.Clone(it.D), slices.Clone(it.slopes), slices.Clone(it.image)
	return it
}

// projected returns the iterate after a move along a direction, in which each parameter stops at the end of its face.
func (it *iterate) projected(free []int, direction []float64, length float64) iterate {
	trial := it.clone()
	for _, j := range free {
		face := it.face(j)
		if exit, end := face.exit(it.D[j], direction[j]); exit <= length {
			trial.set(j, end)
		} else {
			trial.set(j, face.clamp(it.D[j]+length*direction[j]))
		}
	}
	return trial
}
