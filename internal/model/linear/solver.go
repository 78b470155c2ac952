package linear

import (
	"cmp"
	"math"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/sparse"
)

// A Solver minimises a Problem with no tuning. It starts from the fit to a sample of the
// rows, and goes on by Newton's method or, for a kinked loss, by the method of multipliers,
// which uses Newton's. It holds the current point and what is known of its gap.
type Solver struct {
	*shard
	places    []int // in the caller's θ, if empty columns were left out
	tolerance float64
	method    algorithm
	newton    *newton
	at        *point
	begun     bool // at holds more than θ

	steps     int
	idleSteps int     // since the value last fell
	lowest    float64 // the least value so far
	floor     float64 // the least divisor of the relative gap
	bound     float64 // a lower bound on F*, or for a smooth loss an estimate of one
	converged bool
}

// An algorithm takes a Solver's steps.
type algorithm interface {
	// begin is told the size of a typical loss, before the first step.
	begin(scale float64)
	// losses gives the smooth loss that the method is minimising just now.
	losses(b block, curvature, z []float64) (exact, excess float64)
	// iterate takes a step, or finds that the gap has closed.
	iterate()
	State() loop.State
}

const (
	smoothTolerance = 1e-8   // costs Newton's method only a step more than a loose one
	kinkedTolerance = 1e-4   // a duality gap closes far more slowly
	resolution      = 1e-15  // a change in F, relative to F, that rounding hides
	maxIdleSteps    = 12     // after which the run has stalled
	tiny            = 1e-300 // stands in for zero in a divisor
)

// NewSolver returns the Solver that starts from θ or, if the null model is better, from that.
func NewSolver(p *Problem, env *loop.Env, start []float64) (_ *Solver, err error) {
	var places []int
	if env.Group == nil {
		if p, places, err = p.narrowed(); err != nil {
			return nil, err
		}
	}
	if places != nil {
		start = pick(start, places)
	}
	tolerance := smoothTolerance
	if p.Loss.Kinked() {
		tolerance = kinkedTolerance
	}
	s := newSolver(newShard(p, env), cmp.Or(env.Tolerance, tolerance))
	s.places = places
	copy(s.at.theta[s.padding():], start)
	return s, s.err
}

func newSolver(shard *shard, tolerance float64) *Solver {
	s := &Solver{shard: shard, tolerance: tolerance, at: shard.newPoint(), lowest: math.Inf(1), bound: math.Inf(-1)}
	s.newton = newNewton(s)
	s.method = s.newton
	if s.Loss.Kinked() {
		s.method = newMultipliers(s)
	}
	return s
}

// Step implements loop.Solver.
func (s *Solver) Step() (loop.Report, error) {
	s.passes = 0
	if !s.begun {
		s.begin()
	}
	s.iterate()
	s.checkSeparation()
	report := loop.Report{Passes: s.passes, Loss: s.at.exact, Gap: s.gap(), Converged: s.converged, Stalled: s.stalled()}
	if !(report.Gap < 1) {
		report.Gap = math.NaN()
	}
	return report, s.err
}

func (s *Solver) iterate() {
	s.steps++
	if s.err == nil {
		s.method.iterate()
	}
}

// evaluate fills in the point from its θ, as the method sees it.
func (s *Solver) evaluate(at *point) { s.evaluateWith(at, s.method.losses, s.newton.damping) }

// scale returns the divisor of the relative gap.
func (s *Solver) scale() float64 { return max(math.Abs(s.at.exact), s.floor) }

// gap returns (F − F*)/|F*|, as far as it is known.
func (s *Solver) gap() float64 {
	bound := s.bound
	if s.Loss.traits.NonNegative {
		bound = max(bound, 0)
	}
	least := max(bound, -s.at.exact, s.floor) // |F*| is at least this
	return max(s.at.exact-bound, 0) / least
}

func (s *Solver) stall()        { s.idleSteps = maxIdleSteps }
func (s *Solver) stalled() bool { return s.idleSteps >= maxIdleSteps }

// Read implements loop.Solver.
func (s *Solver) Read(theta []float64) {
	own := s.at.theta[s.padding():]
	if s.places == nil {
		copy(theta, own)
		return
	}
	clear(theta)
	for a, place := range s.places {
		theta[place] = own[a]
	}
}

// State implements loop.Solver. Checkpoints of format 1 are read through "theta", so it keeps its name and layout.
func (s *Solver) State() loop.State {
	return loop.State{
		"theta": s.at.theta, "method": s.method.State(), "steps": &s.steps, "idle steps": &s.idleSteps,
		"lowest": &s.lowest, "floor": &s.floor, "bound": &s.bound, "converged": &s.converged,
	}
}

// narrowed returns the Problem without its empty columns, and the place in θ of each
// parameter that is left. Hashed text leaves most columns empty, and a step would
// spend more time on them than on the rows. For other data it returns p and nil.
func (p *Problem) narrowed() (narrow *Problem, places []int, err error) {
	const fewValues = 4 // in a mean column; with more, the copy would not pay
	if p.X.Sparse == nil {
		return p, nil, nil
	}
	indptr, indices, values := p.X.Sparse.Raw()
	flawed := func() bool { return table.FirstNonFinite(values) >= 0 } // its error must name the right column
	if len(indices) > fewValues*p.X.Cols || len(indices) == 0 || flawed() {
		return p, nil, nil
	}
	place := make([]int32, p.X.Cols)
	for _, j := range indices {
		place[j] = 1
	}
	places, kept := dense.Sequence[int](p.First()), 0
	for j, used := range place {
		if used > 0 {
			place[j] = int32(kept)
			kept++
			for k := range p.Outputs {
				places = append(places, p.First()+j*p.Outputs+k)
			}
		}
	}
	renumbered := make([]int32, len(indices))
	for at, j := range indices {
		renumbered[at] = place[j]
	}
	narrow = new(*p)
	narrow.X.Cols = kept
	narrow.X.Sparse, err = sparse.NewCSR(p.X.Rows, kept, indptr, renumbered, values)
	return narrow, places, err
}
