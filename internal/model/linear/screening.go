package linear

import (
	"cmp"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// A screening solver minimises a smooth loss of one output under a penalty and bounds for each
// column. A step solves the problem on a working set of the columns, and then checks that no
// other wants to move. It can go on to another penalty with all that it has learnt.
type screening struct {
	*shard                    // all columns, without the penalty
	penalty objective.Penalty // of the shard's vectors
	at      *point            // of the losses alone; only θ and the gradient are kept up
	set     *workingSet

	points    int // that it is expected to solve
	tolerance float64
	intercept float64 // of the null model
	floor     float64 // the least divisor of the relative gap
	lowest    float64 // the least F so far
	strength  float64 // of the penalty, in any units
	leastSize int     // of the next working set: it grows, as copies of a column in use all seem to pull
	solved    bool    // the last step closed the gap of its working set
	resumed   bool    // the working set is that of the penalty before
}

// roughTolerance serves for a working set that is known to lack columns.
const roughTolerance = 1e-3

// newScreening returns the solver for a number of penalties, at a start.
func newScreening(p *Problem, env *loop.Env, start []float64, points int) (*screening, error) {
	s := &screening{shard: newPlainShard(p, env), points: points}
	s.L1, s.L2 = 0, 0
	s.classShares()
	null := s.fitNull(nullTolerance)
	s.floor = max(nullShare*math.Abs(null.at.exact), null.floor)
	s.at = s.newPoint()
	copy(s.at.theta[s.padding():], start)
	s.intercept = null.at.theta[0]
	return s, s.err
}

// aim gives the solver the penalty of a run.
func (s *screening) aim(env *loop.Env, penalty objective.Penalty, strength float64) {
	s.env, s.sum = env, parallel.NewSum(env.Pool)
	s.tolerance, s.lowest, s.leastSize = cmp.Or(env.Tolerance, smoothTolerance), math.Inf(1), 0
	s.penalty, s.strength, s.resumed = penalty, strength, s.set != nil
	if !s.Intercept {
		s.penalty = mapPenalty(penalty, s.padded)
	}
}

// mapPenalty returns the penalty with f applied to each of its vectors.
func mapPenalty(p objective.Penalty, f func([]float64) []float64) objective.Penalty {
	for _, field := range []*[]float64{&p.L1, &p.L2, &p.Lower, &p.Upper} {
		if *field != nil {
			*field = f(*field)
		}
	}
	return p
}

// Step implements loop.Solver.
func (s *screening) Step() (loop.Report, error) {
	if s.set == nil || s.points == 1 { // a lone run's step depends on θ alone, which is all that a checkpoint needs
		s.begin()
	}
	if s.err != nil {
		return loop.Report{}, s.err
	}
	rebuilt := !s.resumed || s.incomplete()
	if rebuilt {
		s.set = s.newWorkingSet(s.chooseColumns())
	}
	s.resumed = false
	tolerance := s.tolerance
	if rebuilt && s.incomplete() {
		tolerance = max(tolerance, roughTolerance)
	}
	value, gap := s.set.solve(tolerance)
	s.leaveSet()

	scale := max(math.Abs(value), s.floor)
	report := loop.Report{Passes: s.passes, Loss: value, Gap: math.NaN(), Stalled: !(value < s.lowest-resolution*scale)}
	if relative := gap / max(value-gap, -value, s.floor); relative < 1 && !s.incomplete() {
		report.Gap, report.Converged = relative, relative <= s.tolerance
	}
	s.passes, s.lowest = 0, min(s.lowest, value)
	s.leastSize = s.set.X.Cols + s.set.X.Cols/2
	s.solved = gap <= tolerance*scale
	return report, s.err
}

// begin evaluates θ. Before the first step it goes to the null model instead, as near as the bounds allow, if that is better.
func (s *screening) begin() {
	value := math.Inf(1)
	if s.set != nil || !allZero(s.at.theta) {
		s.evaluateWith(s.at, s.losses, 0)
		value = s.at.value + s.penalty.Value(s.at.theta)
	}
	if s.set == nil {
		null := s.newPoint()
		s.penalty.Prox(null.theta, 0, nil)
		null.theta[0] = s.intercept - simd.Dot(s.centre, null.theta[1:])
		s.evaluateWith(null, s.losses, 0)
		if !(value <= null.value+s.penalty.Value(null.theta)) || math.IsInf(value, 1) {
			s.at = null
		}
	}
	if s.err == nil && !s.at.finite() {
		s.fail(cmp.Or(s.X.CheckFinite("Data.X"), errNotFinite))
	}
}

// leaveSet takes θ from the working set, and finds the gradient of all columns there.
func (s *screening) leaveSet() {
	w := s.set
	if s.err != nil {
		return
	}
	for a, place := range w.places {
		s.at.theta[place] = w.at.theta[a]
	}
	if w.X.Cols == s.X.Cols {
		copy(s.at.grad, w.at.grad)
		return
	}
	z := w.predictors()
	s.pass(s.at.grad, func(sum []float64, b block) {
		s.losses(b, b.curvature[:b.hi-b.lo], b.of(z, 1))
		s.accumulate(b, sum[:1], sum[1:], s.rowsOf(b), s.weigh(b, b.slope))
	})
	clear(s.at.grad[:s.padding()])
}

// pull returns how hard the losses pull column j from zero, as a multiple of what its L1 can hold.
func (s *screening) pull(j int) float64 {
	p, place := &s.penalty, 1+j
	slope := s.at.grad[place] - s.centre[j]*s.at.grad[0]
	switch {
	case s.at.theta[place] != 0:
		return math.Inf(1)
	case slope == 0 || p.Lower != nil && (slope > 0 && p.Lower[place] >= 0 || slope < 0 && p.Upper[place] <= 0):
		return 0
	case p.L1 == nil:
		return math.Inf(1)
	}
	return math.Abs(slope) / p.L1[place]
}

// incomplete reports whether a column outside the working set wants to move.
func (s *screening) incomplete() bool {
	grad, l1 := s.at.grad, s.penalty.L1
	for j, centre := range s.centre {
		if l1 != nil && math.Abs(grad[1+j]-centre*grad[0]) <= l1[1+j] { // most columns, at less cost than pull
			continue
		}
		if _, inside := slices.BinarySearch(s.set.places, 1+j); !inside && s.pull(j) > 1 {
			return true
		}
	}
	return false
}

// chooseColumns returns those in use and as many again of those that pull hardest, or else all.
func (s *screening) chooseColumns() (columns []int) {
	const leastEntrants = 100 // a Hessian of so few costs little
	cols := s.X.Cols
	if s.Loss.quadratic && s.factorises(cols, s.stored) && s.gramCost(cols) < float64(s.points)*s.passCost() {
		return dense.Sequence[int](cols) // one Gram matrix spares every pass
	}
	pulls := make([]float64, cols)
	for j := range pulls {
		pulls[j] = s.pull(j)
		if math.IsInf(pulls[j], 1) {
			columns = append(columns, j)
		}
	}
	size := max(len(columns)+max(len(columns), leastEntrants), s.leastSize)
	if 2*size > cols && s.factorises(cols, s.stored) == s.factorises(size, s.stored) { // a copy would not pay
		return dense.Sequence[int](cols)
	}
	return largest(pulls, size)
}

// largest returns the indices, ascending, of that many of the largest values.
func largest(values []float64, count int) (indices []int) {
	const fall = 0.9 // of a threshold that spares sorting them all
	for threshold := 1.0; len(indices) < min(count, len(values)); threshold = threshold*fall - (1 - fall) {
		indices = indices[:0]
		for j, v := range values {
			if !(v < threshold) {
				indices = append(indices, j)
			}
		}
	}
	slices.SortFunc(indices, func(a, b int) int { return cmp.Or(cmp.Compare(values[b], values[a]), a-b) })
	indices = indices[:min(count, len(indices))]
	slices.Sort(indices)
	return indices
}

// factorises reports whether a Hessian of that many columns, with so many values in a row, beats coordinate descent.
func (s *shard) factorises(columns int, stored float64) bool {
	const sweeps = 20 // that coordinate descent takes for a point of a path, at about a cycle for each value
	k := float64(columns)
	return columns < maxDirect && (s.X.Sparse == nil || k*k*(2+k/64) < sweeps*s.n*(stored+rowWork))
}

// newWorkingSet returns that of those columns, at the solver's θ.
func (s *screening) newWorkingSet(columns []int) *workingSet {
	w := &workingSet{shard: s.part(columns), solver: s, places: []int{0}}
	for _, j := range columns {
		w.places = append(w.places, 1+j)
	}
	if old := s.set; old != nil && s.points > 1 {
		w.history = old.history
	}
	w.at, w.trial = w.newPoint(), w.newPoint()
	pickInto(w.at.theta, s.at.theta, w.places)
	if w.factorises(len(columns), w.stored) {
		w.model = &factored{workingSet: w}
	} else {
		w.model = newCoordinates(w)
	}
	return w
}

// part returns the shard of those columns, which ascend. It has a copy of them, unless they are all.
func (s *shard) part(columns []int) *shard {
	part := *s
	if len(columns) < s.X.Cols {
		part.X, part.centre = s.X.SelectColumns(columns), pick(s.centre, columns)
		part.stored = float64(part.X.NumStored()) / s.n
	}
	return &part
}

// Read implements loop.Solver.
func (s *screening) Read(theta []float64) { copy(theta, s.at.theta[s.padding():]) }

// State implements loop.Solver.
func (s *screening) State() loop.State {
	return loop.State{"theta": s.at.theta, "lowest": &s.lowest, "least size": &s.leastSize}
}
