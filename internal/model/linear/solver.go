package linear

import (
	"cmp"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

// A Solver minimises a Problem with no tuning. It starts from the fit to a sample of the
// rows, and goes on by Newton's method or, for a kinked loss, by the method of multipliers,
// which uses Newton's. It holds the current point and what is known of its gap.
type Solver struct {
	*shard
	frame
	restored  []float64 // θ in the data's own columns, if there is a basis
	tolerance float64
	method    algorithm
	newton    *newton
	at        *point
	evaluated bool // at holds more than θ

	steps     int
	idleSteps int     // since the value last fell
	lowest    float64 // the least value so far
	floor     float64 // the least divisor of the relative gap
	bound     float64 // a lower bound on F*, or for a smooth loss an estimate of one
	converged bool
}

// A frame relates the parameters that a Solver works on to the caller's θ.
type frame struct {
	outerDim int    // the length of θ
	places   []int  // in θ, if empty columns were left out
	basis    *basis // if the columns are not the data's own
}

// spread sets θ from the parameters of the data's own columns that are not empty.
func (f *frame) spread(theta, own []float64) {
	if f.places == nil {
		copy(theta, own)
		return
	}
	clear(theta)
	for a, place := range f.places {
		theta[place] = own[a]
	}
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
	smoothTolerance = 1e-8    // costs Newton's method only a step more than a loose one
	kinkedTolerance = 1e-4    // a duality gap closes far more slowly
	resolution      = 1e-15   // a change in F, relative to F, that rounding hides
	epsilon         = 0x1p-52 // the relative spacing of float64
	maxIdleSteps    = 12      // after which the run has stalled
	tiny            = 1e-300  // stands in for zero in a divisor
)

// NewSolver returns the Solver that starts from θ or, if the null model is better, from that.
// It is expected to go on to that many points of a path, or 1.
func NewSolver(p *Problem, env *loop.Env, start []float64, points int) (*Solver, error) {
	if p.Loss.unshaped != nil {
		return nil, p.Loss.unshaped
	}
	f := frame{outerDim: len(start)}
	if env.Group == nil && p.even() && points == 1 {
		p, f.places = p.narrowed(p.X.Cols)
	}
	if f.places != nil {
		start = pick(start, f.places)
	}
	tolerance := smoothTolerance
	if p.Loss.Kinked() {
		tolerance = kinkedTolerance
	}
	shard, basis := newShard(p, env).condition()
	s := newSolver(shard, cmp.Or(env.Tolerance, tolerance))
	s.frame, s.basis = f, basis
	if points > 1 || s.rests() && !s.Loss.Kinked() && s.newton.direct.cost(s.X.Cols) > cheapPasses {
		s.method = newScreening(s, points)
	}
	copy(s.at.theta, basis.express(s.padded(start)))
	for _, j := range s.held {
		clear(s.column(s.at.theta, j))
	}
	if basis != nil {
		s.restored = basis.restore(s.at.theta)
	}
	return s, s.err
}

func newSolver(shard *shard, tolerance float64) *Solver {
	s := &Solver{shard: shard, tolerance: tolerance, at: shard.newPoint(), lowest: math.Inf(1), bound: math.Inf(-1)}
	s.newton = newNewton(s)
	s.method = withDual(s)
	return s
}

// Step implements loop.Solver.
func (s *Solver) Step() (loop.Report, error) {
	if !s.evaluated {
		s.begin()
	}
	s.iterate()
	s.checkSeparation()
	copy(s.restored, s.basis.restore(s.at.theta))
	report := loop.Report{Passes: s.passes, Loss: s.at.exact, Gap: s.gap(), Converged: s.converged, Stalled: s.stalled()}
	if s.converged && !s.stalled() && s.outliersHideGap() {
		report.Converged = false
	} else if s.converged && s.basis != nil {
		s.chargeRounding(&report)
	} else if !s.converged && s.stalled() {
		report.Cause = s.stallCause()
	}
	if !(report.Gap < 1) {
		report.Gap = math.NaN()
	}
	s.passes = 0
	return report, s.err
}

// outliersHideGap reports whether F is so much the loss of a few wild rows that a gap within the
// tolerance is still large beside the losses of the rest, which a resistant loss is meant to fit.
func (s *Solver) outliersHideGap() bool {
	const (
		few    = 0.1  // a share of the rows
		slack  = 2    // times the tolerance, that the gap may be beside the loss of the worst of the rest
		slight = 0.01 // of F: a penalty that is more is a scale of its own
	)
	if !s.Loss.resistant() || s.penalty(s.at.theta) > slight*s.at.exact || s.at.exact <= s.floor {
		return false
	}
	enough := s.gap() * s.scale() / (slack * s.tolerance)
	return few > s.mean(func(i int) float64 { return float64(signBit(enough - s.Loss.Value(s.at.z[i], s.Y[i]))) })
}

// chargeRounding adds to the report what F loses when the basis is left, and what the columns that it holds
// at zero could gain under an L2. It withdraws the claim if that is much.
func (s *Solver) chargeRounding(report *loop.Report) {
	const bearable = 1e-6 // whatever the tolerance: no method could store a better θ
	report.Loss = s.basis.value(s.at.theta)
	rise := max(report.Loss-s.at.exact, 0) / s.scale()
	for k := 0; k < len(s.held) && s.L2 > 0; k++ { // they are only the rounding error of other columns, but that may be large
		grad := s.centred(s.at.grad, s.held[k:k+1])[s.Outputs:]
		rise += min(simd.Dot(grad, grad)/(2*s.L2*s.scale()), 1)
	}
	report.Gap += rise
	s.fail(s.basis.own.err)
	if rise > max(s.tolerance, bearable) {
		report.Converged, report.Stalled = false, true
		report.Cause = fmt.Sprintf("the best coefficients cancel so nearly that rounding them may raise F by %.2g of itself; %s",
			rise, centreColumns)
	}
}

const centreColumns = "subtract a typical value from each column that is far from zero, before taking any powers of it"

// stallCause says why the gap has not closed, if the data explain it.
func (s *Solver) stallCause() string {
	const (
		blurred      = 1e-10 // a change in F, relative to F, that a sharp kink or a weak penalty magnifies to the tolerance
		interpolated = 1e-3  // of the null model's F
	)
	if s.L1+s.L2 > 0 && s.at.exact <= interpolated*s.floor/nullShare && s.Loss.traits.NonNegative {
		return "the rows are fitted almost exactly, under a penalty too weak for the gap to be checked; " +
			"raise it, or scale down the largest columns"
	}
	terms := s.mean(func(i int) (size float64) {
		for j, x := range s.X.Entries(i) {
			size += math.Abs(x) * floats.Norm(s.column(s.at.theta, j), math.Inf(1))
		}
		return size
	})
	if epsilon*terms*s.at.slope > blurred*s.scale() {
		return "rounding hides the gap, as large terms cancel in the predictors; " + centreColumns
	}
	return ""
}

func (s *Solver) iterate() {
	s.steps++
	if s.err == nil {
		s.method.iterate()
	}
}

// evaluate fills in the point from its θ, as the method sees it.
func (s *Solver) evaluate(at *point) {
	if d := s.newton.direct; !d.expands() || !d.expand(at) {
		s.evaluateWith(at, s.method.losses, s.newton.damping)
		d.setAnchor(at)
	}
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

func (s *Solver) stall()        { s.idleSteps = maxIdleSteps }
func (s *Solver) stalled() bool { return s.idleSteps >= maxIdleSteps }

// own returns the point in the data's own columns.
func (s *Solver) own() []float64 {
	if s.basis != nil {
		return s.restored
	}
	return s.at.theta
}

// Read implements loop.Solver.
func (s *Solver) Read(theta []float64) { s.spread(theta, s.own()[s.padding():]) }

// State implements loop.Solver. Checkpoints of format 1 are read through "theta", so it keeps its name and layout.
func (s *Solver) State() loop.State {
	state := loop.State{
		"theta": s.own(), "method": s.method.State(), "steps": &s.steps, "idle steps": &s.idleSteps,
		"lowest": &s.lowest, "floor": &s.floor, "bound": &s.bound, "converged": &s.converged,
	}
	if s.basis != nil {
		state["in basis"] = s.at.theta
	}
	return state
}
