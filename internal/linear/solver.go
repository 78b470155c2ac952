package linear

import (
	"cmp"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/simd"
	"github.com/sgd/sgd/loss"
)

// A Solver minimises a Problem with no tuning. It starts on growing samples of the
// rows, and ends with Newton steps on the full gradient. Those are preconditioned
// by the Hessian of a sample where that is cheap, and by conjugate gradients where
// it is not. A kinked loss is smoothed less and less, until a duality gap closes.
type Solver struct {
	*shard
	tolerance float64
	kinks     *kinks // nil for a smooth loss
	at, trial *point
	places    []int // in the caller's θ, if empty columns were left out

	steps      int
	floor      float64 // the least divisor of the relative gap
	bound      float64 // a lower bound on F*, or for a smooth loss an estimate of one
	damping    float64 // see damp
	effort     float64 // scales the rows that a Hessian is taken from
	iterations int     // of conjugate gradients, in their last run
	gain       float64 // what the last step promised
	idle       int     // steps since F last fell
	settled    bool    // the last step changed no row's curvature much
	converged  bool
	evaluated  bool // at holds more than θ

	step                    []float64
	drawn                   draw
	jacobi                  jacobi
	moments, krylov, spread []float64
}

// A proposal is what the quadratic model of F says of the step that it suggests.
type proposal struct {
	gain   float64 // the step's
	gap    float64 // F − F*, with a margin
	prunes bool    // the step zeroes a coefficient
}

const (
	resolution   = 1e-15 // a change in F, relative to F, that rounding hides
	leastDamping = 1e-12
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
	s := &Solver{shard: shard, tolerance: tolerance, effort: 1, bound: math.Inf(-1), step: make([]float64, shard.dim())}
	s.at = s.newPoint()
	switch l := s.Loss.(type) {
	case loss.Logistic, loss.Poisson, loss.Squared: // these are curved everywhere
	case loss.Kinked:
		s.kinks, s.damping = &kinks{loss: l, stiffness: 0.01, multiplier: make([]float64, len(s.at.z))}, 1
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
		"theta": s.at.theta, "steps": &s.steps, "floor": &s.floor, "bound": &s.bound,
		"damping": &s.damping, "effort": &s.effort, "iterations": &s.iterations, "gain": &s.gain,
		"moments": &s.moments, "idle": &s.idle, "settled": &s.settled, "converged": &s.converged,
	}
	if s.kinks != nil {
		k := s.kinks
		state["kinks"] = loop.State{"scale": &k.scale, "sharpness": &k.sharpness, "stiffness": &k.stiffness, "multipliers": k.multiplier}
	}
	return state
}

// Step implements loop.Solver.
func (s *Solver) Step() (loop.Report, error) {
	*s.passes = 0
	if !s.evaluated {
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
	switch s.Loss.(type) {
	case loss.Logistic, loss.Squared, loss.Huber, loss.Kinked:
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
	if s.damping <= leastDamping && (exhausted || s.settled && !p.prunes) {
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

func (s *Solver) iterateKinked() error {
	if s.converged = s.gap() <= s.tolerance; s.at.exact == 0 {
		s.idle = maxIdle
		return nil
	}
	var p proposal
	var err error
	switch {
	case s.ascending():
		err = s.ascend()
	case s.kinks.sharpness == 0:
		s.kinks.sharpness = 1 / s.kinks.scale
		return s.evaluate(s.at)
	default:
		if p, err = s.propose(0); err == nil {
			err = s.advance(p)
		}
	}
	if err != nil {
		return err
	}
	target := s.tolerance * s.scale()
	if s.converged {
		target = s.gap() * s.scale() / 4
	}
	switch {
	case s.at.excess > target/2 && p.gain <= s.at.excess/4 && s.kinks.sharpness > 0:
		return s.sharpen(3)
	case s.at.excess <= target && p.gain <= target:
		bound, err := s.dualBound()
		s.bound = max(s.bound, bound)
		s.converged = s.gap() <= s.tolerance
		return err
	}
	return nil
}

// advance takes the step proposed, and learns from how it went.
func (s *Solver) advance(p proposal) error {
	s.recentre(s.step)
	if s.damping > 0 {
		s.damping = max(s.damping/5, leastDamping)
	}
	before := s.at.value
	length, err := s.move()
	if err != nil {
		return err
	}
	if s.idle++; s.at.value < before-resolution*s.scale() || p.gain < s.gain/2 {
		s.idle = 0
	}
	if s.settled = length == 0; length > 0.5 && s.kinks == nil && p.gain < 0.01*s.scale() {
		if s.settled, err = s.curvatureHeld(); err != nil {
			return err
		}
	}
	if s.settled && s.gain > 0 && p.gain > s.gain/10 || length < 0.5 {
		s.effort = min(2*s.effort, s.size)
	}
	s.gain = p.gain
	if s.damping == 0 || length > 0.3 {
		return nil
	}
	if p.gain > 1e-12*s.scale() {
		s.damping = min(max(s.damping*15, 1e-6), 1)
	}
	return s.evaluate(s.at)
}

// curvatureHeld reports whether no row lost half of its curvature in the last
// move and still has some to lose.
func (s *Solver) curvatureHeld() (bool, error) {
	fading := make([]float64, 1)
	err := s.sweep(fading, len(s.Y), 0, func(sum []float64, b block) {
		before := b.of(s.trial.curvature, s.Outputs)
		for at, h := range b.of(s.at.curvature, s.Outputs) {
			if h < before[at]/2 && h > 0 {
				sum[0]++
			}
		}
	})
	return fading[0] == 0, err
}

// propose sets the step, in whichever way has lately been the cheaper.
func (s *Solver) propose(target float64) (proposal, error) {
	columns, complete := s.workingSet()
	if s.directCost(len(columns)) > max(cheapPasses, float64(s.iterations)) {
		return s.conjugate(target)
	}
	p, err := s.direct(columns)
	if !complete {
		p.gap = math.Inf(1)
	}
	return p, err
}

// workingSet returns the columns worth a place in a Hessian, and whether no other
// wants to move. With an L1 penalty they are those in use and as many again of
// those that pull hardest.
func (s *Solver) workingSet() (columns []int, complete bool) {
	if s.L1 == 0 {
		return sequence(min(s.X.Cols, maxDirect)), true // too many, if it is cut short
	}
	outputs, pull := s.Outputs, make([]float64, s.X.Cols)
	var idle []int
	for j, centre := range s.centre {
		for k, g := range s.at.grad[(1+j)*outputs:][:outputs] {
			pull[j] = max(pull[j], math.Abs(g-centre*s.at.grad[k]))
		}
		if largest(s.at.theta[(1+j)*outputs:][:outputs]) > 0 {
			columns = append(columns, j)
		} else if pull[j] > s.L1/2 {
			idle = append(idle, j)
		}
	}
	slices.SortFunc(idle, func(a, b int) int { return cmp.Compare(pull[b], pull[a]) })
	room := min(len(idle), max(len(columns)/2, 100))
	columns = append(columns, idle[:room]...)
	slices.Sort(columns)
	return columns, room == len(idle) || pull[idle[room]] <= s.L1
}

// recentre takes out of a step what the softmax cannot see: a change that all
// classes share. An L1 penalty has its own view of the coefficients' share.
func (s *shard) recentre(step []float64) {
	if !s.Softmax() {
		return
	}
	if s.L1 > 0 {
		step = step[:s.Outputs]
	}
	for row := range slices.Chunk(step, s.Outputs) {
		mean := simd.Sum(row) / float64(len(row))
		for k := range row {
			row[k] -= mean
		}
	}
}
