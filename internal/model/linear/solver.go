package linear

import (
	"cmp"
	"math"

	"github.com/sgd/sgd/internal/loop"
)

// A Solver minimises a Problem with no tuning. It starts on growing samples of the
// rows, and ends with Newton steps on the full gradient. Those are preconditioned
// by the Hessian of a sample where that is cheap, and by conjugate gradients where
// it is not. A kinked loss is smoothed less and less, until a duality gap closes.
type Solver struct {
	*shard
	places    []int // in the caller's θ, if empty columns were left out
	tolerance float64
	kinks     *kinks // nil for a smooth loss
	at, trial *point
	begun     bool // at holds more than θ

	// How the run stands.
	steps     int
	floor     float64 // the least divisor of the relative gap
	bound     float64 // a lower bound on F*, or for a smooth loss an estimate of one
	lowest    float64 // the least value so far
	idle      int     // steps since it fell
	gain      float64 // what the last step promised
	settled   bool    // the last step cost no row much of its curvature
	converged bool

	// What the steps have learned.
	damping    float64   // see damp
	effort     float64   // scales the rows that a Hessian is taken from
	iterations int       // of conjugate gradients, in their last run
	moments    []float64 // see findMoments
	brisk      bool      // secant steps are doing well
	history    []float64 // see remember

	// Memory that is used again.
	step, krylov []float64
	drawn        draw
	jacobi       jacobi
}

const (
	resolution   = 1e-15 // a change in F, relative to F, that rounding hides
	leastDamping = 1e-8
	cheapPasses  = 12 // what a step by conjugate gradients is first expected to cost
	maxIdle      = 12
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
	shard, err := newShard(p, env)
	if err != nil {
		return nil, err
	}
	s := newSolver(shard, cmp.Or(env.Tolerance, 1e-8))
	if s.kinks != nil {
		s.tolerance = cmp.Or(env.Tolerance, 1e-4)
	}
	s.at.theta, s.places = shard.whole(start), places
	return s, nil
}

func newSolver(shard *shard, tolerance float64) *Solver {
	s := &Solver{shard: shard, tolerance: tolerance, effort: 1, lowest: math.Inf(1), bound: math.Inf(-1), step: make([]float64, shard.dim())}
	s.at = s.newPoint()
	switch {
	case s.Loss.Kinked():
		s.kinks, s.damping = &kinks{loss: s.Loss.kinked, stiffness: 0.01, multiplier: make([]float64, len(s.at.z))}, 1
	case s.Loss.traits.StrictlyConvex:
		s.brisk = s.L1 == 0 && s.size*s.stored > 100*float64(s.X.Cols)
	default:
		s.damping = 1
	}
	return s
}

// Read implements loop.Solver.
func (s *Solver) Read(theta []float64) {
	own := s.at.theta[s.Outputs-s.First():]
	if s.places == nil {
		copy(theta, own)
		return
	}
	clear(theta)
	for a, place := range s.places {
		theta[place] = own[a]
	}
}

// State implements loop.Solver.
func (s *Solver) State() loop.State {
	state := loop.State{
		"theta": s.at.theta, "steps": &s.steps, "floor": &s.floor, "bound": &s.bound, "lowest": &s.lowest,
		"idle": &s.idle, "gain": &s.gain, "settled": &s.settled, "converged": &s.converged,
		"damping": &s.damping, "effort": &s.effort, "iterations": &s.iterations,
		"moments": &s.moments, "brisk": &s.brisk, "history": &s.history,
	}
	if k := s.kinks; k != nil {
		state["kinks"] = loop.State{"scale": &k.scale, "sharpness": &k.sharpness, "stiffness": &k.stiffness, "multipliers": k.multiplier}
	}
	return state
}

// Step implements loop.Solver.
func (s *Solver) Step() (loop.Report, error) {
	*s.passes = 0
	if !s.begun {
		if err := s.begin(); err != nil {
			return loop.Report{}, err
		}
	}
	if err := s.iterate(); err != nil {
		return loop.Report{}, err
	}
	report := loop.Report{Passes: *s.passes, Loss: s.at.exact, Gap: s.gap(), Converged: s.converged, Stalled: s.idle >= maxIdle}
	if !(report.Gap < 1) {
		report.Gap = math.NaN()
	}
	return report, s.checkSeparation()
}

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

// iterate either finds that the gap has closed, or takes a step.
func (s *Solver) iterate() error {
	s.steps++
	if s.kinks != nil {
		return s.iterateKinked()
	}
	target := s.tolerance * s.scale()
	if s.converged { // the caller wants more
		target = resolution * s.scale()
	}
	p, err := s.propose(target)
	if err != nil {
		return err
	}
	// The model's estimate holds only if the curvature will last. On an exponential
	// tail it does not: one far row can hide a wide gap until it has faded out.
	exhausted := p.gap <= resolution*s.scale()
	s.bound = math.Inf(-1)
	if s.damping <= leastDamping && (exhausted || s.idle > 3 || s.settled && !p.prunes) {
		s.bound = s.at.exact - p.gap
	}
	if closed := s.gap() <= s.tolerance; closed && (!s.converged || exhausted) {
		if s.converged = true; exhausted {
			s.idle = maxIdle
		}
		return nil
	}
	if p.gain <= target && s.damping > leastDamping {
		s.damping = leastDamping
		return s.evaluate(s.at)
	}
	return s.advance(p)
}
