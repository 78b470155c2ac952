package linear

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"sync"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/loop"
)

// interior runs a barrier for each output, where its normal equations can be factorised.
//
// With many rows it does as Portnoy and Koenker (1997). A fit to a sample shows on which side of its kink nearly
// every row will end. Those rows add only a fixed pull, so a barrier needs just the band of rows that are near.
type interior struct {
	*dual
	barriers []barrier // of all rows, once a band would save nothing
	widening float64   // of the band; zero until the sample has been fitted

	layout     func() *layout // found when it is first needed
	byRowsCost func() float64 // likewise
	wide       rowEquations   // whose products the outputs share
}

const (
	typicalIterations = 20  // of a barrier, on almost any problem
	mostIterations    = 100 // after which it has lost its way
)

func newInterior(d *dual) *interior {
	in := &interior{dual: d, barriers: make([]barrier, d.Outputs)}
	in.layout, in.byRowsCost = sync.OnceValue(in.cheapestLayout), sync.OnceValue(in.findByRowsCost)
	return in
}

// cheapestLayout sets a factor apart if that pays, and leaves out the constant columns of wide dense data.
func (in *interior) cheapestLayout() *layout {
	l := in.layoutAround(Factor{})
	if in.X.Sparse == nil && float64(len(l.rest)) > min(in.size, maxDirect) {
		l.rest = slices.DeleteFunc(l.rest, func(j int) bool { return in.spreads().absolute[j] == 0 })
	}
	if in.X.Sparse != nil && in.env.Group == nil {
		if around := in.layoutAround(in.longestFactor()); in.levelsCost(around, in.size) < in.equationsCost(l, in.size) {
			return around
		}
	}
	return l
}

// bandRows returns the size of the sample and of the band, or all rows if that would save little. A fit to m rows
// leaves a share of about √(columns/m) of the rest in doubt, and the two sizes are made equal.
func (in *interior) bandRows() float64 {
	const (
		doubt     = 3    // times that share: a band that is too narrow has no optimum
		mostShare = 0.6  // of the rows
		fewRows   = 2000 // too few to be worth a sample
	)
	rows := cmp.Or(in.widening, 1) * math.Cbrt(square(doubt*in.size)*float64(in.X.Cols+1))
	if rows > mostShare*in.size || in.size < fewRows {
		return in.size
	}
	return rows
}

// runPasses returns the time of a whole run in passes.
func (in *interior) runPasses() float64 {
	const (
		kinkCost = 80 // cycles in an iteration
		checks   = 6  // passes over all rows
	)
	outputs, rows := float64(in.Outputs), in.bandRows()
	factorising := min(in.equationsCost(in.layout(), rows), in.byRowsCost())
	cycles := typicalIterations * (rows*(3*in.passCost()+outputs*kinkCost) + outputs*factorising)
	return cycles/(in.size*in.passCost()) + checks
}

// cost is runPasses, or +Inf if the method of multipliers is likely to be quicker.
func (in *interior) cost() float64 {
	const brief = 1e8 // cycles, at which sureness matters more than speed
	passes := in.runPasses()
	if passes*in.size*in.passCost() > brief && passes > in.multipliersCost() {
		return math.Inf(1)
	}
	return passes
}

func (in *interior) begun() bool { return in.widening > 0 || in.barriers[0].steps > 0 }

func (in *interior) pays() bool {
	if in.begun() {
		return !in.stalled()
	}
	return in.Loss.Kinked() && !math.IsInf(in.cost(), 1)
}

// iterate fits the sample or a band, or else takes one step on all rows. It keeps the best point so far.
func (in *interior) iterate() {
	banded, before, open, theta := in.bandRows() < in.size, in.gap(), 0.0, make([]float64, in.dim())
	for k := range in.barriers {
		var b *barrier
		switch {
		case !banded:
			b = in.stepOnAll(k)
		case in.widening == 0:
			b = in.fitSample(k, in.bandRows(), in.firstMu(k))
		default:
			b = in.fitBand(k)
		}
		open += b.gap
		for a, v := range b.solution(in.idleSteps < patience) { // a zero that was judged wrongly must not hold the gap open
			theta[a*in.Outputs+k] = v
		}
	}
	in.try(theta)
	if min(open, in.at.excess) <= in.target() {
		in.raiseBound(in.alpha)
	}
	const closed = 0.01 // of the target: the barriers then have no more to give
	if banded {
		in.widen()
	} else if min(open, in.at.excess) < closed*in.target() && !(in.gap() < before/2) || in.barriers[0].steps > mostIterations {
		in.idleSteps++
	}
}

// try moves to θ unless F is higher there.
func (in *interior) try(theta []float64) {
	best, least := slices.Clone(in.at.theta), in.at.exact
	copy(in.at.theta, theta)
	in.evaluate(in.at)
	if !(in.at.exact < least) || in.err != nil {
		copy(in.at.theta, best)
		in.evaluate(in.at)
	}
}

// widen sets the next band. If the first has missed only a few rows, its fit is so near that a narrower one will do.
func (in *interior) widen() {
	const near = 0.5 // of the gap that chance left in the sample's
	switch {
	case in.widening == 0:
		in.widening = 1
	case in.widening == 1 && in.at.excess < near*in.scale()*float64(in.X.Cols+1)/in.bandRows():
		in.widening = 0.5
	default:
		in.widening = 2 * max(in.widening, 1)
	}
}

// equip gives the barrier its rows, and the cheapest way to solve their normal equations.
func (in *interior) equip(b *barrier, s *shard) {
	b.shard, b.curvature = s, in.at.curvature[:len(s.Y)] // which only Newton's method needs
	b.corners = s.l1Corners()
	if in.bounded() {
		b.corners = append(b.corners, s.boundCorners(in.steepestPulls())...)
	}
	switch l := in.layout(); {
	case s.index == nil && in.byRowsCost() < in.equationsCost(l, s.size):
		in.wide.shard, b.changes = s, make([]float64, len(s.Y))
		b.factorise = func(weights, ridges []float64) func(r []float64) {
			return in.wide.factorise(weights, ridges, b.changes)
		}
	case l.factor.Width() > 0:
		b.factorise = (&levelEquations{shard: s, layout: l, slack: dense.Singular}).factorise
	default:
		b.factorise = func(weights, ridges []float64) func(r []float64) { return s.factoriseGram(l.rest, weights, ridges) }
	}
}

// steepestPulls returns the most that the losses can pull on each centred column, as their slopes are bounded.
func (in *interior) steepestPulls() []float64 {
	most := 0.0
	for i := range in.Y {
		shape := in.Loss.kinked.Shape(in.Problem.target(i, 0))
		most = max(most, shape.Right-shape.Left)
	}
	return floats.ScaleTo(make([]float64, in.X.Cols), most, in.spreads().absolute)
}

// equationsCost returns the time of a factor of so many rows' normal equations, roughly in cycles.
func (in *interior) equationsCost(l *layout, rows float64) float64 {
	switch {
	case l.factor.Width() > 0:
		return in.levelsCost(l, rows)
	case len(l.rest) >= maxDirect:
		return math.Inf(1)
	}
	return rows*in.gramCost(len(l.rest))/float64(in.Outputs) + factorCost(len(l.rest)+1)
}

// factoriseGram returns what solves the normal equations of those columns in place, or nil after an error.
func (s *shard) factoriseGram(columns []int, weights, ridges []float64) func(r []float64) {
	h := s.gram(columns, nil, s.hessian(weights))
	for a, j := range columns {
		h.Row(1 + a)[1+a] += ridges[j]
	}
	cholesky, err := dense.Factorize(s.env.Ctx, h, dense.Sequence[int](h.N)[s.padding():])
	s.fail(err)
	if s.err != nil {
		return nil
	}
	return func(r []float64) { s.uncentre(r, cholesky.Solve(s.centred(r, columns)), columns) }
}

// findByRowsCost returns the time of a factor of the rows' products in cycles, with its share of
// forming them and the passes of its two solutions, or +Inf if they cannot serve.
func (in *interior) findByRowsCost() float64 {
	const passes = 3
	ridged := func(at int) bool {
		lower, upper := in.bounds(at)
		return in.l1(at) > 0 || in.l2(at) > 0 || !math.IsInf(lower, -1) || !math.IsInf(upper, 1)
	}
	if len(in.layout().rest)+in.layout().factor.Width() < len(in.Y) || !in.rowsServe(ridged) {
		return math.Inf(1)
	}
	products := in.productsCost()
	if !in.rests() { // the penalty has no kinks, so its ridges never change
		products /= typicalIterations * float64(in.Outputs)
	}
	return in.boundedCost(len(in.Y)) + products + passes*in.passTime()/float64(in.Outputs)
}

// stepOnAll takes a step of output k's barrier on all rows.
func (in *interior) stepOnAll(k int) *barrier {
	b := &in.barriers[k]
	if b.shard == nil {
		in.equip(b, in.oneOutput(k))
	}
	if b.steps == 0 {
		b.start(in.thetaOf(k), in.firstMu(k))
	}
	b.iterate()
	b.eachSlope(func(i int, slope float64) { in.alpha[i*in.Outputs+k] = slope })
	return b
}

// fitSample solves for about so many rows, as closely as their chance error warrants. It starts from the fit to fewer.
func (in *interior) fitSample(k int, size, mu float64) *barrier {
	const reach = 10 // a gap of so many times that error leaves θ within it
	theta := in.thetaOf(k)
	if fewer := size / sampleGrowth; fewer > leastRows*float64(len(theta)) {
		theta = in.fitSample(k, fewer, mu).theta
		mu *= math.Sqrt(float64(len(theta)) / fewer)
	}
	b := new(barrier)
	in.equip(b, in.subset(in.drawEvenly(size), size).oneOutput(k))
	b.start(theta, mu)
	for b.steps < mostIterations && b.gap > reach*in.scale()*float64(len(theta))/size {
		b.iterate()
	}
	return b
}

// fitBand solves for the rows that are nearest their kinks, and gives the others the slopes that they have now.
func (in *interior) fitBand(k int) *barrier {
	const runaway = 10 // times the first gap, which shows that the band has no optimum
	size := in.bandRows()
	rows, share := in.chooseBand(k, size), size/in.size
	b := &barrier{pull: in.pullOf(k)}
	in.equip(b, in.subset(&draw{rows, repeatAfter(0, 1, len(rows))}, size).oneOutput(k))
	mu := share * in.firstMu(k)
	b.start(in.thetaOf(k), mu)
	goal := in.target() / float64(2*in.Outputs)
	for b.iterate(); b.steps < mostIterations && b.gap > 0 && b.gap < runaway*mu*share; b.iterate() {
		if b.gap <= goal && b.infeasible <= feasible {
			break
		}
	}
	b.eachSlope(func(r int, slope float64) { in.alpha[rows[r]*in.Outputs+k] = slope })
	return b
}

// chooseBand returns about so many rows, whose kinks are nearest for their leverage. It sets
// their multipliers to zero, and those of the others to their slopes.
func (in *interior) chooseBand(k int, size float64) (rows []int) {
	const probes = 4096 // rows, from which the band's edge is found
	distances := in.at.curvature[:len(in.Y)]
	in.scan(nil, func(_ []float64, b block) {
		for i := b.lo; i < b.hi; i++ {
			at := i*in.Outputs + k
			shape, z := in.Loss.kinked.Shape(in.Problem.target(i, k)), in.at.z[at]
			distances[i], in.alpha[at] = min(square(z-shape.From), square(z-shape.To)), shape.Slope(z)
			if in.leverage != nil {
				distances[i] /= float64(in.leverage[i])
			}
		}
	})
	var some []float64
	for i := 0; i < len(distances); i += (len(distances) / probes) | 1 {
		some = append(some, distances[i])
	}
	slices.Sort(some)
	edge := int(float64(len(some)) * size / in.size)
	rows = make([]int, 0, min(len(distances), int(size)+probes))
	for i, distance := range distances {
		if distance <= some[edge] && in.Weight(i) > 0 {
			rows, in.alpha[i*in.Outputs+k] = append(rows, i), 0
		}
	}
	return rows
}

// pullOf returns the mean of α·x for output k.
func (in *interior) pullOf(k int) []float64 {
	one, pull := *in.shard, make([]float64, 1+in.X.Cols)
	one.Outputs = 1
	one.pass(pull, func(sum []float64, b block) {
		for r := range b.hi - b.lo {
			b.slope[r] = in.alpha[(b.lo+r)*in.Outputs+k]
		}
		one.accumulate(b, sum[:1], sum[1:], one.rowsOf(b), one.weigh(b, b.slope))
	})
	return pull
}

// oneOutput returns the shard of output k alone.
func (s *shard) oneOutput(k int) *shard {
	if s.Outputs == 1 {
		return s
	}
	one := *s
	one.Y, one.Outputs = make([]float64, len(s.Y)), 1
	one.uneven = mapPenalty(s.uneven, func(x []float64) []float64 { return mat.Col(nil, k, mat.NewDense(1+s.X.Cols, s.Outputs, x)) })
	for i := range one.Y {
		one.Y[i] = s.target(i, k)
	}
	return &one
}

// thetaOf returns output k's part of θ, with zeros for the columns that cannot move.
func (in *interior) thetaOf(k int) []float64 {
	theta, l := make([]float64, 1+in.X.Cols), in.layout()
	theta[0] = in.at.theta[k]
	for j, centre := range in.centre {
		if _, moves := slices.BinarySearch(l.rest, j); moves || l.factor.holds(j) {
			theta[1+j] = in.column(in.at.theta, j)[k]
		} else {
			theta[0] += centre * in.column(in.at.theta, j)[k]
		}
	}
	return theta
}

// firstMu returns products that are large beside the losses of the rows that have any, which may be few.
// A start that is too far from the bounds costs a step or two, and one that is too near costs dozens.
func (in *interior) firstMu(k int) float64 {
	const margin = 3
	squares := in.mean(func(i int) float64 { return square(in.Loss.Value(in.at.z[i*in.Outputs+k], in.Problem.target(i, k))) })
	loss := in.scale() / float64(in.Outputs)
	return margin * max(squares/loss, loss)
}

func (in *interior) State() loop.State {
	state := loop.State{"widening": &in.widening}
	for k := range in.barriers {
		state[strconv.Itoa(k)] = in.barriers[k].State()
	}
	return state
}
