package linear

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
)

// maxDirect is the most parameters for which a Hessian is formed, whatever the size of the data.
const maxDirect = 2048

// maxKept returns the most for a Hessian that is kept. It repays far more, but may not be larger than the data.
func (s *shard) maxKept() int { return max(maxDirect, int(math.Sqrt(s.n*s.breadth))) }

// direct is the strategy that factorises a Hessian: that of a working set of the
// columns, from a sample of the rows if all of them would cost too much.
type direct struct {
	*newton
	growth float64 // of the sample, since the first step
	keeps  bool    // the Hessian is that of all columns, and serves for as many steps and penalties as it can
	onPath bool

	columns []int   // the working set
	omitted float64 // the most that the columns outside it could gain
	last    *hessian
	spent   float64 // on the last step, in passes
}

// A hessian is that of the losses in the intercepts and some centred columns, with a ridge in its diagonal.
type hessian struct {
	dense.Matrix
	losses, ridge []float64 // the two parts of the diagonal
	factor        dense.Cholesky

	drawn     *draw     // nil for all rows
	curvature []float64 // of the rows, when it was taken
	steps     int       // that it has served
	waste     float64   // the passes that a fresh one would have spared
	anchor    *point    // for a quadratic loss, the last that was evaluated on the rows; without those or the penalty
}

// keep is for a Solver that no checkpoint sees. On a path a Hessian of all rows pays.
func (d *direct) keep(path bool) {
	d.keeps, d.onPath = true, path
	if path {
		d.growth = math.Inf(1)
	}
}

// leastPull is the share of its L1 by which a column must be pulled, to be likely to move soon.
const leastPull = 0.5

// chooseWorkingSet takes all columns or, where they can rest, those in use and some of those that are pulled hardest.
func (d *direct) chooseWorkingSet() {
	if d.rests() && !d.keeps {
		columns, next := d.hardestPulled(0, leastPull)
		if !slices.Equal(columns, d.columns) {
			d.last = nil
		}
		d.columns, d.omitted = columns, max(next-1, 0)*d.scale() // the penalty keeps Σ|w| below about F/L1
	} else if d.columns == nil {
		d.columns = dense.Sequence[int](min(d.X.Cols, d.maxKept())) // too many, if it is cut short
		if d.X.Cols < d.maxKept() {
			d.columns = slices.DeleteFunc(d.columns, d.holds)
		}
	}
}

func (d *direct) propose(float64) proposal {
	d.spent = d.cost(len(d.columns))
	share := d.curvatureShare()
	if share == 0 {
		d.takeHessian()
		share = 1
	}
	step, q := d.solve(false)
	const slight = 1e-6 // of F: an unsolved model that gains more has only run out of rounds
	cycled := !step.Solved && step.Gain < slight*d.scale()
	if (step.Flat || cycled) && d.affordsRoot() {
		step, q = d.solve(true)
	}
	if d.err != nil {
		return proposal{}
	}
	d.uncentre(d.step, step.D, d.columns)

	// Twice the gain is the gap on an exponential tail, and the true Hessian is at least that share of this one.
	p := proposal{gain: step.Gain, gap: 2*max(step.Gain, 0)/share + d.omitted, flat: step.Flat}
	if !step.Solved || step.Flat {
		p.gap = math.Inf(1)
	} else if d.last.drawn != nil {
		p.gap *= 2
	} else {
		p.exact = !d.rests() && !d.keeps && d.damping == 0 && !d.Loss.saturates()
	}
	for a, l1 := range q.L1 {
		p.prunes = p.prunes || l1 > 0 && q.X[a] != 0 && step.D[a] == -q.X[a]
	}
	return p
}

// curvatureShare returns the least share that any row still has of its curvature in the last Hessian, or 0 if a new one is due.
func (d *direct) curvatureShare() float64 {
	const least = 1e-3 // below which the gap would take more than a step longer to close
	switch {
	case d.last == nil:
		return 0
	case d.Loss.quadratic && d.damping == 0 && d.last.drawn == nil:
		return 1
	case !d.keeps || d.Softmax() || d.env.Group != nil:
		return 0
	}
	share := 1.0
	for i, h := range d.at.curvature {
		if h < share*d.last.curvature[i] {
			share = h / d.last.curvature[i]
		}
	}
	if share < least {
		return 0
	}
	return share
}

func (d *direct) takeHessian() {
	h := &hessian{curvature: d.at.curvature}
	if d.keeps || d.Loss.quadratic {
		h.curvature = slices.Clone(h.curvature)
	}
	if d.samples() {
		h.drawn = d.drawByCurvature(d.hessianRows(len(d.columns), d.growth))
	}
	h.Matrix = d.gram(d.columns, h.drawn, d.hessian(h.curvature))
	h.losses = make([]float64, h.N)
	for a := range h.N {
		h.losses[a] = h.Row(a)[a]
	}
	d.last = h
	d.setAnchor(d.at)
}

// solve minimises the model, if need be through the root of its Hessian.
func (d *direct) solve(rooted bool) (dense.Step, *dense.Quadratic) {
	q := d.model(rooted)
	if d.err != nil {
		return dense.Step{}, nil
	}
	step, err := q.Minimise(d.env.Ctx)
	d.fail(err)
	const byQR = 20 // times the cost of a Cholesky factor
	for k, size := range q.Factorised {
		if passes := factorCost(size) / (d.size * d.passCost()); rooted {
			d.spent += byQR * passes
		} else if k > 0 {
			d.spent += passes
		}
	}
	return step, q
}

// affordsRoot reports whether QR on the Hessian's rows would take at most seconds. A basis sees
// to the condition number of all rows, but not under an L1, nor of those that a kink rests on or that have not faded out.
func (d *direct) affordsRoot() bool {
	const mostWork = 1e9
	rows, dim := d.hessianRows(len(d.columns), d.growth)*float64(len(d.pairs())), float64((len(d.columns)+1)*d.Outputs)
	return rows*dim*dim <= mostWork
}

// model returns F's quadratic model in the intercepts and the working set, with the columns centred.
func (d *direct) model(rooted bool) *dense.Quadratic {
	const noiseGain = 1e-12 // the most, relative to F, that rounding may promise where the curvature has faded out
	h, places := d.last, d.placesOf(d.columns)
	q := &dense.Quadratic{
		H: h.Matrix, Grad: d.centred(d.at.grad, d.columns), X: pick(d.at.theta, places), Fixed: d.padding(),
		Scale: d.scale(), Noise: d.gradientNoise(h.losses, d.columns, d.at.slope),
		Lower: pick(d.uneven.Lower, places), Upper: pick(d.uneven.Upper, places),
	}
	ridge, l1 := make([]float64, h.N), make([]float64, h.N)
	for a, place := range places {
		if a >= d.Outputs {
			ridge[a], l1[a] = d.l2(place), d.l1(place)
		}
		ridge[a] = max(ridge[a], square(q.Noise[a])/(noiseGain*d.scale())-h.losses[a])
		h.Row(a)[a] = h.losses[a] + ridge[a]
	}
	if d.L1 > 0 {
		q.L1 = l1
	}
	if !slices.Equal(ridge, h.ridge) {
		h.factor, h.ridge = dense.Cholesky{}, ridge
	}
	if d.keeps && !d.Softmax() {
		q.Factor = &h.factor
	}
	if rooted {
		q.Root = d.root(d.columns, h.drawn, d.hessian(h.curvature))
		for a, ridge := range ridge {
			q.Root.AddRidge(a, ridge)
		}
	}
	return q
}

// gradientNoise returns the gradient's rounding error, given the diagonal
// of the losses' Hessian on those columns and a typical row's slope.
func (s *shard) gradientNoise(diagonal []float64, columns []int, slope float64) []float64 {
	rounding := epsilon * (1 + math.Sqrt(s.size)) // relative to the size of its terms
	noise := make([]float64, len(diagonal))
	for a := range noise {
		size := math.Sqrt(diagonal[a] / max(diagonal[a%s.Outputs], tiny)) // of the column's values
		if a >= s.Outputs {
			size += math.Abs(s.centre[columns[a/s.Outputs-1]])
		}
		noise[a] = rounding * size * slope
	}
	return noise
}

// learn doubles the sample if its Hessian misled the step, or gains too little near the optimum. It
// drops an old Hessian that has misled the step, or wasted as much time as a new one takes.
func (d *direct) learn(length, progress float64) {
	const slow = 10 // a good Hessian cuts the gain by more than this factor in a step
	h := d.last
	if h == nil {
		return
	}
	if h.drawn != nil && (length < shortStep || d.settled && progress > 0 && progress < slow) {
		d.growth, d.last = 2*d.growth, nil
	}
	if d.steps > 1 {
		h.waste += 1 + 2*square(float64(h.N))/(d.size*d.passCost())
	}
	h.steps++
	if !d.Loss.quadratic && (length < 1 && h.steps > 1 || h.waste > d.cost(len(d.columns)) || d.gain > nearGain*d.scale()) {
		d.last = nil
	}
}

// expands reports whether points are evaluated by the Hessian, which is exact, and so lack their rows.
func (d *direct) expands() bool { return d.last != nil && d.last.anchor != nil }

// setAnchor keeps a point that was evaluated on the rows, if others can be found from it.
func (d *direct) setAnchor(at *point) {
	if d.keeps && d.Loss.quadratic && d.Outputs == 1 && d.damping == 0 && d.last != nil && d.last.drawn == nil {
		d.last.anchor = &point{
			theta: slices.Clone(at.theta), grad: slices.Clone(at.grad), value: at.value - d.penalty(at.theta), slope: at.slope,
		}
		d.addRidge(d.last.anchor.grad, floats.ScaleTo(make([]float64, d.dim()), -1, at.theta))
	}
}

// expand evaluates a quadratic loss by its Taylor series about the anchor, unless rounding could hide the gap.
func (d *direct) expand(at *point) bool {
	const margin = 0.1 // of the tolerance
	h, anchor := d.last, d.last.anchor
	change := floats.SubTo(make([]float64, d.dim()), at.theta, anchor.theta)
	rise := simd.Dot(anchor.grad, change)
	change[0] += simd.Dot(d.centre, change[1:])

	size, product := 0.0, at.grad
	clear(product)
	for a, v := range change {
		if v != 0 {
			own := product[a] + v*h.losses[a]
			simd.Axpy(v, h.Row(a), product)
			product[a] = own
			size += math.Abs(v) * math.Sqrt(h.losses[a])
		}
	}
	at.value = anchor.value + rise + simd.Dot(change, product)/2 + d.penalty(at.theta)
	at.exact, at.slope = at.value, anchor.slope
	simd.Axpy(product[0], d.centre, product[1:])
	simd.Axpy(1, anchor.grad, product)
	clear(product[:d.padding()])
	d.addRidge(product, at.theta)
	return dense.Singular*size*size <= margin*d.tolerance*max(math.Abs(at.value), d.floor)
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

// pays reports whether a step should be direct. That is the surest kind, so the longer
// the others have gone on, the more it is worth, and at any price before giving up.
func (d *direct) pays() bool {
	const (
		metricPasses = 2  // what a step by a metric costs, with its share of the factor
		keptSteps    = 16 // that a Hessian of dense columns serves, on a path or for a quadratic loss
	)
	usual := cheapPasses
	switch isDense, kept := d.stored == float64(d.X.Cols), d.keeps && !d.Softmax(); {
	case d.idleSteps > maxIdleSteps/2 || kept && d.last != nil:
		usual = math.MaxInt
	case kept && isDense && (d.onPath || d.Loss.quadratic):
		usual *= keptSteps
	case d.wellPosed && isDense && d.metric.serves() && d.X.Cols > 2*strip:
		usual = metricPasses
	}
	return d.cost(len(d.columns)) <= float64(max(usual, d.iterations, d.steps/2))
}

// cost returns the time of a step on that many columns, in passes.
func (d *direct) cost(columns int) float64 {
	dim := (columns + 1) * d.Outputs
	if dim > maxDirect && !d.keeps || dim > d.maxKept() {
		return math.Inf(1)
	}
	return (d.hessianRows(columns, d.growth)*d.gramCost(columns) + factorCost(dim)) / (d.size * d.passCost())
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
