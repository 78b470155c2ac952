package sgd

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
)

// A guard keeps the last iterates that looked sound, for when a run blows up.
// It looks at steps 1, 2, 4, 8 and so on.
type guard struct {
	next           int
	recent         runningMean // the loss since the last look
	before, lowest float64     // the same at the last look, and its least value so far
	final, average []float64
}

type runningMean struct{ sum, count float64 }

func (m *runningMean) add(value float64, count int) {
	m.sum, m.count = m.sum+value*float64(count), m.count+float64(count)
}

// take returns the mean, or NaN if there is none, and starts afresh.
func (m *runningMean) take() float64 {
	mean := m.sum / m.count
	*m = runningMean{}
	return mean
}

func finite(x ...float64) bool { return table.FirstNonFinite(x) < 0 }

// checkDivergence ends a run whose loss or iterate is no longer finite. A finite
// rise is judged only at the end, as the first steps of a falling rate may
// overshoot by far and still recover.
func (o *optimizer) checkDivergence() error {
	g := &o.guard
	if o.method.solver {
		return nil
	}
	if !finite(o.report.Loss) {
		return o.diverged(o.report.Loss)
	}
	if o.t < g.next {
		return nil
	}
	if err := o.read(); err != nil {
		return err
	}
	if !finite(o.final...) {
		return o.diverged(math.NaN())
	}
	loss := g.recent.take()
	if loss <= g.before+math.Abs(g.before) {
		g.final, g.average = append(g.final[:0], o.final...), append(g.average[:0], o.average...)
	}
	g.before, g.lowest, g.next = loss, min(g.lowest, loss), o.t+min(o.t, math.MaxInt-o.t)
	return nil
}

// checkFinal ends a run whose final F, on these rows, is far above its first.
func (o *optimizer) checkFinal(last float64, rows []int) error {
	if !finite(last) || !finite(o.final...) || !finite(o.average...) {
		return o.diverged(last)
	}
	// A few rows clear nearly every run.
	for _, rows := range [][]int{o.problem.Sample(256), rows} {
		if first, err := o.problem.Evaluate(nil, o.start, rows); err != nil || !o.blownUp(first, last) {
			return err
		}
	}
	return o.diverged(last)
}

// blownUp reports whether a rise of F is a blow-up. F is near zero at a warm start
// on noiseless data, so a rise that is large only as a ratio needs θ to have run off
// too. A log-likelihood rises slowly, so a small rise counts if θ has run very far.
func (o *optimizer) blownUp(first, last float64) bool {
	rise, scale := last-first, max(math.Abs(first), -o.guard.lowest)
	moved, size := floats.Distance(o.final, o.start, math.Inf(1)), floats.Norm(o.start, math.Inf(1))
	return rise > 100*max(scale, 1) ||
		rise > 1e4*scale && scale > 0 && moved > 10*size ||
		rise > 2*max(scale, 1) && size > 0 && moved > 1e4*size
}

// diverged falls back to the last good iterates, and names the cause.
func (o *optimizer) diverged(loss float64) error {
	p, g := o.problem, &o.guard
	rows := p.Sample(10_000)
	first, err := p.Evaluate(nil, o.start, rows)
	good := math.NaN()
	if err == nil && len(g.final) > 0 {
		good, err = p.Evaluate(nil, g.final, rows)
	}
	if !(good <= first) {
		good, g.final = first, nil
	}
	o.fallBack()
	if o.watch.kept == nil {
		o.report.Loss = good
	}
	if err := cmp.Or(err, p.CheckRows(o.start)); err != nil {
		return err
	}
	return fmt.Errorf("%w: by step %d, F went from %.4g to %.4g; lower the rate, scale the inputs, or use a nil schedule", ErrDiverged, o.t, first, loss)
}

// fallBack sets the iterates to the guard's, or else to the start.
func (o *optimizer) fallBack() {
	if g := &o.guard; len(g.final) > 0 {
		copy(o.final, g.final)
		copy(o.average, g.average)
	} else {
		copy(o.final, o.start)
		copy(o.average, o.start)
	}
	o.settle()
}

// salvage picks the solution of a run that was cut short, without any more work.
func (o *optimizer) salvage() {
	_ = o.read() // a cluster that has failed still gives this rank's iterates
	if !finite(o.final...) {
		o.fallBack()
	} else {
		o.settle()
	}
}

func (o *optimizer) settle() {
	if o.solution = o.final; o.watch.kept != nil {
		o.solution = o.watch.kept
	}
	if !o.method.solver || o.watch.kept != nil {
		o.report.Loss, o.report.Gap = math.NaN(), math.NaN()
	}
}

// A monitor checks the gap of a plain schedule, which knows nothing of it. Slow
// progress alone proves nothing, as a tiny rate gives it too. So once F has slowed,
// a solver is run from the iterate to see how much lower F can go.
type monitor struct {
	next    int     // the step of the next check
	last    float64 // F at the last check
	floor   float64 // the lowest F that a solver has reached
	optimal bool    // the floor is F*
}

func newMonitor(m *method, s *Settings) monitor {
	if m.solver || s.Tolerance == 0 {
		return monitor{next: math.MaxInt}
	}
	return monitor{next: m.epochs.Steps(1), last: math.Inf(1), floor: math.Inf(1)}
}

func (o *optimizer) checkGap() error {
	m, p, tolerance := &o.monitor, o.problem, o.settings.Tolerance
	ending := o.t == o.method.budget
	if m.next == math.MaxInt || o.t < m.next && !ending {
		return nil
	}
	if epoch := o.method.epochs.Steps(1); o.t == m.next {
		m.next += max(o.t/4/epoch, 1) * epoch
	}
	if err := o.read(); err != nil {
		return err
	}
	last, err := p.Evaluate(nil, o.final, nil)
	if err != nil || !finite(last) {
		return err
	}
	theta, value, err := o.best(last, nil)
	if err != nil {
		return err
	}
	first, err := p.Evaluate(nil, o.start, p.Sample(256))
	if err != nil {
		return err
	}

	slack := tolerance * gapDivisor(value, first)
	slowed := m.last-value <= 100*slack || value <= tolerance*1e-6*first
	unknown := value < m.floor-slack || !m.optimal && value <= m.floor+slack
	if m.last = value; (slowed || ending) && unknown && value <= first+math.Abs(first) {
		if m.floor, m.optimal, err = p.descend(theta, value-slack); err != nil {
			return err
		}
	}
	if gap := max(value-m.floor, 0) / gapDivisor(m.floor, first); m.optimal || gap > tolerance {
		o.report.Gap, o.report.Converged = gap, gap <= tolerance
	}
	return nil
}

// gapDivisor returns |F*|, unless that is zero but for rounding.
func gapDivisor(optimum, first float64) float64 {
	if math.Abs(optimum) <= 1e-16*math.Abs(first) {
		return max(1e-6*math.Abs(first), math.SmallestNonzeroFloat64)
	}
	return math.Abs(optimum)
}

// descend runs a solver from theta, and returns the F that it reaches and whether
// that is the optimum. It may give up once F is below enough.
func (p *problem) descend(theta []float64, enough float64) (value float64, optimal bool, err error) {
	env := p.Env
	defer func(saved loop.Env) { *env = saved }(*env)
	env.Tolerance, env.BatchSize = env.Tolerance/10, 0
	solver, err := p.solver(slices.Clone(theta))
	var report loop.Report
	for step := 0; err == nil && step < mostSolverSteps; step++ {
		if report, err = solver.Step(); report.Converged || report.Stalled || step >= 30 && report.Loss < enough {
			break
		}
	}
	if err != nil {
		return 0, false, err
	}
	reached := make([]float64, p.Dim)
	solver.Read(reached)
	value, err = p.Evaluate(nil, reached, nil)
	return value, report.Converged, err
}
