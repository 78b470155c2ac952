package linear

import (
	"cmp"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
)

// maxDirect is the most parameters for which a Hessian is formed.
const maxDirect = 2048

// direct is the strategy that factorises a Hessian: that of a working set of the
// columns, from a sample of the rows if all of them would cost too much.
type direct struct {
	*newton
	growth float64 // of the sample, since the first step

	columns []int   // the working set
	omitted float64 // the most that the columns outside it could gain
}

// chooseWorkingSet takes all columns or, with an L1 penalty, those in use and some of those that pull hardest.
func (d *direct) chooseWorkingSet() {
	const leastEntrants = 100 // a Hessian of so few costs little
	if d.L1 == 0 {
		d.columns = dense.Sequence[int](min(d.X.Cols, maxDirect)) // too many, if it is cut short
		if d.X.Cols < maxDirect {
			d.columns = slices.DeleteFunc(d.columns, d.holds)
		}
		return
	}
	grad, pull := d.at.grad, make([]float64, d.X.Cols)
	var used, candidates []int
	for j, centre := range d.centre {
		for k, g := range d.column(grad, j) {
			pull[j] = max(pull[j], math.Abs(g-centre*grad[k]))
		}
		if !allZero(d.column(d.at.theta, j)) {
			used = append(used, j)
		} else if pull[j] > d.L1/2 {
			candidates = append(candidates, j)
		}
	}
	slices.SortFunc(candidates, func(a, b int) int { return cmp.Compare(pull[b], pull[a]) })
	entrants := min(len(candidates), max(len(used)/2, leastEntrants))
	d.columns = append(used, candidates[:entrants]...)
	slices.Sort(d.columns)
	d.omitted = 0
	if entrants < len(candidates) { // the penalty keeps Σ|w| below about F/L1
		d.omitted = max(pull[candidates[entrants]]-d.L1, 0) / d.L1 * d.scale()
	}
}

func (d *direct) propose(float64) proposal {
	step, q := d.solve(false)
	if (step.Flat || !step.Solved) && d.L1+d.L2 > 0 && d.affordsRoot() {
		step, q = d.solve(true)
	}
	if d.err != nil {
		return proposal{}
	}
	d.uncentre(d.step, step.D, d.columns)

	// Twice the gain is the gap on an exponential tail.
	p := proposal{gain: step.Gain, gap: 2*max(step.Gain, 0) + d.omitted, flat: step.Flat}
	if !step.Solved || step.Flat {
		p.gap = math.Inf(1)
	} else if d.samples() {
		p.gap *= 2
	} else {
		p.exact = d.L1 == 0 && d.damping == 0 && !d.Loss.saturates()
	}
	for a, l1 := range q.L1 {
		p.prunes = p.prunes || l1 > 0 && q.X[a] != 0 && step.D[a] == -q.X[a]
	}
	return p
}

// solve minimises the model, if need be through the root of its Hessian.
func (d *direct) solve(rooted bool) (dense.Step, *dense.Quadratic) {
	q := d.model(rooted)
	if d.err != nil {
		return dense.Step{}, nil
	}
	step, err := q.Minimise(d.env.Ctx)
	d.fail(err)
	return step, q
}

// affordsRoot reports whether QR on the Hessian's rows would take at most seconds. With no penalty the
// basis has seen to the condition number, but no basis suits an L1, or the few rows that a kink rests on.
func (d *direct) affordsRoot() bool {
	const mostWork = 1e9
	rows, dim := d.hessianRows(len(d.columns), d.growth)*float64(len(d.pairs())), float64((len(d.columns)+1)*d.Outputs)
	return rows*dim*dim <= mostWork
}

// model returns F's quadratic model in the intercepts and the working set, with the columns centred.
func (d *direct) model(rooted bool) *dense.Quadratic {
	const noiseGain = 1e-12 // the most, relative to F, that rounding may promise where the curvature has faded out
	var drawn *draw
	if d.samples() {
		drawn = d.drawByCurvature(d.hessianRows(len(d.columns), d.growth))
	}
	outputs, h := d.Outputs, d.gram(d.columns, drawn, d.hessian(d.at.curvature))
	q := &dense.Quadratic{
		H: h, Grad: d.centred(d.at.grad, d.columns), X: make([]float64, outputs, h.N),
		Noise: d.gradientNoise(h, d.columns, d.at.slope), Fixed: d.padding(), Scale: d.scale(),
	}
	for _, j := range d.columns {
		q.X = append(q.X, d.column(d.at.theta, j)...)
	}
	if d.L1 > 0 {
		q.L1 = repeatAfter(outputs, d.L1, h.N)
	}
	if rooted {
		q.Root = d.root(d.columns, drawn, d.hessian(d.at.curvature))
	}
	unit := make([]float64, h.N)
	for a := range h.N {
		ridge := 0.0
		if a >= outputs {
			ridge = d.L2
		}
		ridge = max(ridge, square(q.Noise[a])/(noiseGain*d.scale())-h.Row(a)[a])
		h.Row(a)[a] += ridge
		if rooted {
			clear(unit)
			unit[a] = math.Sqrt(ridge)
			q.Root.Add(unit)
		}
	}
	return q
}

// gradientNoise returns the gradient's rounding error, given the losses' Hessian on those columns and a typical row's slope.
func (s *shard) gradientNoise(h dense.Matrix, columns []int, slope float64) []float64 {
	rounding := epsilon * (1 + math.Sqrt(s.size)) // relative to the size of its terms
	noise := make([]float64, h.N)
	for a := range noise {
		k := a % s.Outputs
		size := math.Sqrt(h.Row(a)[a] / max(h.Row(k)[k], tiny)) // of the column's values
		if a >= s.Outputs {
			size += math.Abs(s.centre[columns[a/s.Outputs-1]])
		}
		noise[a] = rounding * size * slope
	}
	return noise
}

// learn doubles the sample if its Hessian misled the step, or gains too little near the optimum.
func (d *direct) learn(length, progress float64) {
	const slow = 10 // a good Hessian cuts the gain by more than this factor in a step
	if d.samples() && (length < shortStep || d.settled && progress > 0 && progress < slow) {
		d.growth *= 2
	}
}

// drawByCurvature draws about so many rows for a Hessian, in proportion to their curvature.
func (n *newton) drawByCurvature(rows float64) *draw {
	const base = 0.1 // of the mean, for each: a row whose curvature has nearly faded may be all that a rare column has
	traces := n.traces(n.at.curvature)
	mean := n.meanOfBlocks(func(b block) float64 { return simd.Sum(b.of(traces, 1)) })
	n.draw(&n.drawn, rows, uint64(n.steps), traces, base*mean*n.n/n.size)
	return &n.drawn
}

func (d *direct) samples() bool { return d.hessianRows(len(d.columns), d.growth) < d.size }

// hessianRows returns how many rows the Hessian of that many columns is taken from:
// at first as many as cost half a pass, or else all if they cost less than one.
func (s *shard) hessianRows(columns int, growth float64) float64 {
	const leastRows = 50 // for each parameter, or the sample's Hessian would be too rough
	ratio := s.passCost() / s.gramCost(columns)
	if ratio > 1 {
		return s.size
	}
	return min(s.size, growth*max(s.size*ratio/2, leastRows*float64((columns+1)*s.Outputs)))
}

// cost returns the time of a step on that many columns, in passes.
func (d *direct) cost(columns int) float64 {
	dim := float64((columns + 1) * d.Outputs)
	if dim > maxDirect {
		return math.Inf(1)
	}
	return (d.hessianRows(columns, d.growth)*d.gramCost(columns) + factorCost(int(dim))) / (d.size * d.passCost())
}

// gramCost returns the time that a row adds to a Gram matrix of that many columns, roughly in cycles.
func (s *shard) gramCost(columns int) float64 {
	pairs, width := float64(s.Outputs), float64(columns+1)
	if s.Softmax() {
		pairs *= (pairs - 1) / 2
	}
	if s.stored < float64(s.X.Cols) {
		width = 1 + min(s.stored, width)
		return pairs * (width*width + 4*width)
	}
	return pairs * (width*width/12 + 2*width)
}

// passCost returns the time that a row adds to a gradient, roughly in cycles.
func (s *shard) passCost() float64 {
	if s.stored < float64(s.X.Cols) {
		return 20 + float64(s.Outputs)*(4*s.stored+10)
	}
	return 20 + 2*s.stored + float64(s.Outputs)*(s.stored/2+10)
}
