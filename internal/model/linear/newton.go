package linear

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

// newton is a damped Newton's method with a line search. Each step is proposed by
// whichever of four strategies has lately been the cheapest.
type newton struct {
	*Solver
	step  []float64
	trial *point // the end of the step; after a move, its start
	drawn draw   // the rows of the last Hessian

	damping float64 // see damp; zero for a strictly convex loss, until a step is lost
	gain    float64 // what the last step promised
	settled bool    // the last step cost no row much of its curvature

	iterations int // passes over the working set that the last iterative step took, which a direct one is weighed against

	direct      *direct
	coordinates *coordinates
	conjugate   *conjugate
	lbfgs       *lbfgs
	metric      *metric // preconditions the last two
}

// A strategy finds the step to the minimum of a quadratic model of F.
type strategy interface {
	// propose sets the step. It works no harder than a gap of target calls for.
	propose(target float64) proposal
	// learn is told what multiple of the step was taken, and how many times less it promised than the one before.
	learn(length, progress float64)
}

// A proposal is what the model says of its step.
type proposal struct {
	by     strategy
	gain   float64 // the fall in F that it promises
	gap    float64 // F − F*, with a margin
	exact  bool    // near the optimum the model is as good as F itself
	flat   bool    // F falls in a direction whose curvature is lost in rounding
	prunes bool    // it zeroes a coefficient
}

const (
	leastDamping = 1e-8 // leaves the step Newton's, and still keeps it finite
	cheapPasses  = 12   // what a step by conjugate gradients is first expected to cost
	nearGain     = 0.01 // a step that promises less than this share of F is near the optimum
	patience     = 3    // idle steps, in which a far row that hides a gap would have shown itself
	shortStep    = 0.5  // a line search that takes less of a step has found the model wanting
	crawling     = 500  // passes in a step of coordinate descent, after which conjugate gradients have a turn
)

func newNewton(s *Solver) *newton {
	n := &newton{Solver: s, step: make([]float64, s.dim()), settled: s.Loss.quadratic}
	if !s.Loss.traits.StrictlyConvex || s.Loss.Kinked() {
		n.damping = 1
	}
	n.coordinates, n.metric = &coordinates{newton: n}, &metric{jacobi: &jacobi{newton: n}}
	n.direct, n.conjugate, n.lbfgs = &direct{newton: n, growth: 1}, &conjugate{metric: n.metric}, newLBFGS(n.metric)
	return n
}

func (n *newton) begin(float64) {}

func (n *newton) iterate() {
	target := n.tolerance * n.scale()
	if n.converged { // the caller wants more
		target = resolution * n.scale()
	}
	passes, gain := n.passes, n.gain
	p := n.propose(target)
	exhausted := p.gap <= resolution*n.scale()
	n.bound = math.Inf(-1)
	if n.damping <= leastDamping && (exhausted || n.curvatureLasts(p)) {
		n.bound = n.at.exact - p.gap
	}
	switch closed := n.gap() <= n.tolerance; {
	case closed && exhausted:
		n.finish(p)
		n.stall()
	case closed && !n.converged:
		n.finish(p)
	case p.gain <= target && n.damping > leastDamping: // only an undamped model can tell the gap
		n.damping = leastDamping
		n.evaluate(n.at)
	default:
		n.advance(p)
		n.metric.note(n.passes-passes, p.gap/target, gain/p.gain)
	}
}

// finish ends a run whose gap has closed. An exact step is taken unseen: it costs no pass, and
// removes the rounding error of the one before, as iterative refinement does.
func (n *newton) finish(p proposal) {
	n.converged = true
	if p.exact && n.err == nil && n.X.Cols > 0 {
		simd.Axpy(1, n.step, n.at.theta)
		n.evaluated = false
	}
}

// curvatureLasts reports whether the model's estimate of the gap can be trusted. On an
// exponential tail it cannot: one far row can hide a wide gap until it has faded out.
func (n *newton) curvatureLasts(p proposal) bool {
	return n.settled && !p.prunes || n.idleSteps > patience
}

// propose sets the step by the cheapest strategy.
func (n *newton) propose(target float64) proposal {
	n.direct.chooseWorkingSet()
	cheapest := n.choose()
	p := cheapest.propose(target)
	p.by = cheapest
	return p
}

func (n *newton) choose() strategy {
	byColumn := n.rests() && n.Outputs == 1 && !n.Loss.Kinked() && n.env.Group == nil && n.index == nil
	switch {
	case n.direct.pays():
		return n.direct
	case n.metric.factorsFaces():
		return n.conjugate
	case byColumn && n.idleSteps <= patience && n.iterations < crawling:
		return n.coordinates
	}
	if n.metric.renew() && n.damping == 0 {
		n.lbfgs.restart()
	}
	if n.lbfgs.useLBFGS {
		return n.lbfgs
	}
	return n.conjugate
}

// advance takes the step proposed, and learns from how it went.
func (n *newton) advance(p proposal) {
	n.recentre(n.step)
	n.relaxDamping()
	length := n.lineSearch()
	near := !n.Loss.Kinked() && length > shortStep && p.gain < nearGain*n.scale()
	n.settled = length == 0 || n.Loss.quadratic || near && n.curvatureHeld(n.trial, n.at)

	progress := n.gain / p.gain
	n.gain = p.gain
	n.countIdle(progress)
	p.by.learn(length, progress)
	n.restoreDamping(length)
}

// countIdle counts the step as idle unless the value fell, or the promised gain still falls fast.
func (n *newton) countIdle(progress float64) {
	const fast = 2 // a gain that halves in each step is not yet rounding error
	if n.at.value < n.lowest-resolution*n.scale() {
		n.lowest, n.idleSteps = n.at.value, 0
	} else if !(progress > fast) {
		n.idleSteps++
	}
}

// relaxDamping lowers the damping for the next point, as Levenberg and Marquardt do.
func (n *newton) relaxDamping() {
	const fall = 5
	if n.damping > 0 {
		n.damping = max(n.damping/fall, leastDamping)
	}
}

// restoreDamping raises it after a step that ran into rows whose curvature it could not see.
func (n *newton) restoreDamping(length float64) {
	const (
		blocked = 0.3   // the length of such a step
		lost    = 1e-3  // and of one that was no use at all
		noise   = 1e-12 // a gain, relative to F, so small that rounding may have cut the step short
		rise    = 15    // undoes its last fall, and more
		felt    = 1e-6  // the least damping that shortens a step
	)
	stranded := n.gain > n.scale() && length < lost && n.Loss.traits.StrictlyConvex && !n.Loss.quadratic && !n.Softmax()
	switch {
	case stranded: // some rows are far out on a tail that is nearly straight, as the negative binomial's are
		n.damping = 1
	case n.damping == 0 || length > blocked:
		return
	case n.gain > noise*n.scale():
		n.damping = min(max(rise*n.damping, felt), 1)
	}
	n.evaluate(n.at)
}

// curvatureHeld reports whether no row lost half of its curvature in a
// move and still has some to lose.
func (s *shard) curvatureHeld(from, to *point) bool {
	return s.meanOfBlocks(func(b block) (fading float64) {
		before := b.of(from.curvature, s.Outputs)
		for at, h := range b.of(to.curvature, s.Outputs) {
			if h < before[at]/2 && h > 0 {
				fading++
			}
		}
		return fading
	}) == 0
}

// recentre takes out of a step what the softmax cannot see: a change that all
// classes share. An L1, bounds or an uneven L2 have their own view of the coefficients' share.
func (s *shard) recentre(step []float64) {
	if !s.Softmax() {
		return
	}
	if s.L1 > 0 || !s.even() {
		step = step[:s.Outputs]
	}
	for row := range slices.Chunk(step, s.Outputs) {
		floats.AddConst(-simd.Sum(row)/float64(len(row)), row)
	}
}

func (n *newton) State() loop.State {
	return loop.State{
		"damping": &n.damping, "gain": &n.gain, "settled": &n.settled,
		"sample growth": &n.direct.growth, "iterations": &n.iterations, "metric": n.metric.State(),
		"use lbfgs": &n.lbfgs.useLBFGS, "pairs": loop.State{"s": &n.lbfgs.pairs.S, "y": &n.lbfgs.pairs.Y},
	}
}
