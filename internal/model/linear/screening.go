package linear

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
)

// screening is the algorithm for a smooth loss where few of many columns may be in use, and for a path. A step has
// another Solver find the optimum of a working set of the columns, and then checks that no other wants to move.
type screening struct {
	*Solver
	inner     *Solver
	places    []int   // of its parameters among ours
	leastSize int     // of the next working set: it grows, as copies of a column in use all seem to pull
	stage     float64 // the last multiple of the L1, or 0 if there has been none
	afresh    bool    // a kept Hessian has stalled, so each step takes its own

	points  int            // that it is expected to solve
	resumed bool           // the working set is that of the point before
	sketch  func() *sketch // made when a pass first needs it
	optima  [2]optimum     // of the last two points, the latest last
}

// An optimum is θ under a penalty of that strength.
type optimum struct {
	theta    []float64
	strength float64
}

func newScreening(s *Solver, points int) *screening {
	const manyPoints = 20 // repay a sketch
	return &screening{Solver: s, points: points, sketch: sync.OnceValue(func() *sketch {
		if points < manyPoints || s.X.Cols < s.X.Rows { // tall data soon have all columns in the working set
			return nil
		}
		return newSketch(s.shard)
	})}
}

func (*screening) begin(float64) {}

func (s *screening) iterate() {
	const (
		rough    = 1e-3 // a gain, relative to F, that is enough for a working set that is known to lack columns
		maxSteps = 50   // far more than Newton's method takes, unless its model is poor
	)
	tolerance, enough := s.tolerance, math.Inf(-1)
	if s.converged { // the caller wants more
		tolerance = resolution
	}
	if s.points == 1 || !s.resumed { // a lone run keeps no inner Solver, so a checkpoint needs none
		s.enter(s.chooseColumns())
	}
	excess := s.nextStage()
	if s.points == 1 && s.incomplete() {
		enough = rough * s.scale()
	}
	in := s.inner
	in.tolerance, in.steps = tolerance, 0
	s.beginInner(excess)
	for !in.converged && !in.stalled() && in.steps < maxSteps && s.err == nil {
		in.iterate()
		if in.newton.gain < enough {
			break
		}
	}
	if s.err != nil {
		return
	}
	s.newton.damping = in.newton.damping
	s.leave()

	incomplete := excess > 1 || s.incomplete()
	s.bound, s.resumed = in.bound, !incomplete
	if incomplete {
		s.bound = math.Inf(-1)
	}
	s.converged = s.gap() <= s.tolerance
	s.newton.gain = s.lowest - s.at.value
	s.newton.countIdle(0)
	if incomplete && excess == 1 {
		s.grow()
	}
	switch {
	case excess > 1:
		s.idleSteps = 0
	case !in.stalled() || incomplete:
	case s.converged || s.afresh:
		s.stall()
	default:
		s.afresh, s.resumed = true, false
	}
}

// grow has the next working set be larger. A lasso uses no more columns than there are rows,
// so twice as many are enough for as long as F falls.
func (s *screening) grow() {
	s.leastSize = s.inner.X.Cols + s.inner.X.Cols/2
	if s.idleSteps == 0 {
		s.leastSize = min(s.leastSize, 2*int(s.n))
	}
}

// withColumns returns the shard of those columns alone. It has a copy of them, unless they are all.
func (s *shard) withColumns(columns []int) *shard {
	part, places := *s, s.placesOf(columns)
	if len(columns) < s.X.Cols {
		part.X, part.centre, part.leverage = s.X.SelectColumns(columns), pick(s.centre, columns), nil
		stored := []float64{float64(part.X.NumStored())}
		s.sumOverRanks(stored)
		part.stored = stored[0] / s.n
	}
	part.uneven = mapPenalty(s.uneven, func(x []float64) []float64 { return pick(x, places) })
	return &part
}

// enter makes those columns the working set.
func (s *screening) enter(columns []int) {
	s.places = s.placesOf(columns)
	s.inner = newSolver(s.withColumns(columns), s.tolerance)
	s.inner.method, s.inner.floor, s.inner.newton.damping = s.inner.newton, s.floor, s.newton.damping
	if !s.afresh {
		s.inner.newton.direct.keep(s.points > 1)
	}
	in, at := s.inner.at, s.at
	pickInto(in.theta, at.theta, s.places)
	if s.points == 1 { // the point is whole, and the columns left out are zero
		pickInto(in.grad, at.grad, s.places)
		copy(in.z, at.z)
		copy(in.curvature, at.curvature)
		in.value, in.exact, in.slope, s.inner.evaluated = at.value, at.exact, at.slope, true
	}
}

// nextStage returns the multiple of the L1 to solve for next. Under a weak one a working set as wide as the rows
// fits them all, and its model is singular. So the L1 comes down in stages, each of which needs few more columns.
func (s *screening) nextStage() float64 {
	const fall, highest = 3, 1e15
	fills := float64(2*s.inner.X.Cols) >= s.n && s.n < maxDirect // more rows go to coordinate descent, which stages only slow
	if s.points > 1 || s.L1 == 0 || s.stage == 1 || s.stage == 0 && !fills {
		return 1
	}
	hardest := 0.0
	for j := range s.X.Cols {
		if pull := s.pull(j); table.Finite(pull) {
			hardest = max(hardest, pull)
		}
	}
	s.stage = max(min(hardest, cmp.Or(s.stage, highest))/fall, 1)
	return s.stage
}

// beginInner readies the inner Solver, with that multiple of the L1, at the point that
// the last two optima lead to, unless that is worse than its own.
func (s *screening) beginInner(excess float64) {
	in, uneven := s.inner, mapPenalty(s.uneven, func(x []float64) []float64 { return pick(x, s.places) })
	simd.Scale(excess, uneven.L1)
	in.repenalise(&Problem{L1: excess * s.L1, L2: s.L2, uneven: uneven})
	if !in.evaluated {
		in.evaluate(in.at)
		in.evaluated = true
	}
	before, last := s.optima[0], s.optima[1]
	stride := (s.L1 + s.L2 - last.strength) / (last.strength - before.strength)
	if before.theta == nil || !(stride > 0) || in.newton.direct.expands() {
		return
	}
	trial := in.newton.placeTrial(0)
	for a, place := range s.places {
		from, to := before.theta[place], last.theta[place]
		trial.theta[a] = to + stride*(to-from)
		if a >= s.Outputs && trial.theta[a]*to <= 0 { // a coefficient stops at zero
			trial.theta[a] = 0
		}
	}
	in.confine(trial.theta)
	in.evaluate(trial)
	if trial.value < in.at.value && trial.finite() {
		in.at, in.newton.trial = trial, in.at
	}
}

// leave takes θ from the working set, and finds the gradient of all columns there.
func (s *screening) leave() {
	in, at := s.inner, s.at
	for a, place := range s.places {
		at.theta[place] = in.at.theta[a]
	}
	if s.points == 1 {
		s.evaluate(at)
		return
	}
	s.remember()
	at.value, at.exact, at.slope = in.at.value, in.at.exact, in.at.slope
	if in.X.Cols == s.X.Cols {
		copy(at.grad, in.at.grad)
		copy(at.z, in.at.z)
		return
	}
	slopes := func(b block) []float64 {
		z := b.of(at.z, s.Outputs)
		copy(z, b.of(in.at.z, s.Outputs))
		if in.newton.direct.expands() {
			in.multiplyAndOffset(b, z, in.at.theta[:s.Outputs], in.at.theta[s.Outputs:])
		}
		s.losses(b, b.curvature[:len(z)], z)
		return s.weigh(b, b.slope)
	}
	if sketch := s.sketch(); sketch != nil {
		sketch.overstate(at.grad, slopes)
	} else {
		s.pass(at.grad, func(sum []float64, b block) {
			s.accumulate(b, sum[:s.Outputs], sum[s.Outputs:], s.rowsOf(b), slopes(b))
		})
	}
	clear(at.grad[:s.padding()])
	s.addRidge(at.grad, at.theta)
}

// remember keeps the end of the last step, which was too small to be worth taking.
func (s *screening) remember() {
	if s.optima[1].strength != s.L1+s.L2 {
		s.optima[0], s.optima[1] = s.optima[1], s.optima[0]
	}
	theta := append(s.optima[1].theta[:0], s.at.theta...)
	for a, place := range s.places {
		theta[place] += s.inner.newton.step[a]
	}
	s.optima[1] = optimum{theta, s.L1 + s.L2}
}

// pull returns how hard the losses pull column j from zero, as a multiple of what its L1 can hold.
func (s *Solver) pull(j int) (pull float64) {
	for k, grad := range s.at.grad[:s.Outputs] {
		at := (1+j)*s.Outputs + k
		slope := s.at.grad[at] - s.centre[j]*grad
		lower, upper := s.bounds(at)
		switch {
		case s.at.theta[at] != 0:
			return math.Inf(1)
		case slope > 0 && lower < 0 || slope < 0 && upper > 0:
			pull = max(pull, math.Abs(slope)/s.l1(at))
		}
	}
	return pull
}

// incomplete reports whether a column outside the working set wants to move.
func (s *screening) incomplete() bool {
	grad, outputs := s.at.grad, s.Outputs
	for j, centre := range s.centre {
		if outputs == 1 && math.Abs(grad[1+j]-centre*grad[0]) <= s.l1(1+j) { // most columns, at less cost than pull
			continue
		}
		if _, inside := slices.BinarySearch(s.places, (1+j)*outputs); !inside && s.pull(j) > 1 {
			return true
		}
	}
	return false
}

// chooseColumns returns the next working set.
func (s *screening) chooseColumns() []int {
	cols := s.X.Cols
	if s.Loss.quadratic && cols < s.maxKept() && s.gramCost(cols) < float64(s.points)*s.passCost() {
		return dense.Sequence[int](cols) // one Gram matrix spares every pass
	}
	size, pulled := s.leastSize, 0
	for j := 0; j < cols && s.stored < float64(cols); j++ { // the first few sparse columns cost nearly as much as all
		pulled += signBit(1 - s.pull(j))
	}
	floor := 0.0 // later points will want any column
	if s.points == 1 {
		floor = leastPull
	}
	columns, _ := s.hardestPulled(max(size, pulled), floor)
	if size := len(columns); 2*size > cols && (size < s.maxKept()) == (cols < s.maxKept()) { // a copy would not pay
		return dense.Sequence[int](cols)
	}
	return columns
}

// hardestPulled returns the columns in use, and half as many again or up to that size of the others that are
// pulled hardest, beyond the floor. They ascend. It also returns the most that a column left out is pulled.
func (s *Solver) hardestPulled(size int, floor float64) (columns []int, next float64) {
	const (
		leastEntrants = 100 // a Hessian of so few costs little
		fall          = 0.8 // of a threshold that spares sorting them all
	)
	pulls, used := make([]float64, s.X.Cols), 0
	for j := range pulls {
		pulls[j] = s.pull(j)
		if math.IsInf(pulls[j], 1) {
			used++
		}
	}
	size = max(size, used+max(used/2, leastEntrants))
	for threshold := 1.0; len(columns) <= size && threshold > floor; {
		threshold = max(threshold*fall-(1-fall)/4, floor)
		columns = columns[:0]
		for j, pull := range pulls {
			if !(pull < threshold) {
				columns = append(columns, j)
			}
		}
	}
	if len(columns) > size {
		slices.SortFunc(columns, func(a, b int) int { return cmp.Or(cmp.Compare(pulls[b], pulls[a]), a-b) })
		columns, next = columns[:size], pulls[columns[size]]
		slices.Sort(columns)
	}
	return columns, next
}

func (s *screening) State() loop.State {
	return loop.State{"damping": &s.newton.damping, "least size": &s.leastSize, "afresh": &s.afresh, "stage": &s.stage}
}
