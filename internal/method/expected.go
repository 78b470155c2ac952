package method

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// checkEndless refuses what would take the fixed draws of an expected risk for F itself.
func (p *Problem) checkEndless(schedule *Schedule) error {
	switch s := &p.Settings; {
	case !p.Endless:
	case schedule != nil && schedule.Engine != nil:
		return fmt.Errorf("sgd: the schedule %s needs a finite sum, but the objective is an expected risk", schedule.Name)
	case (schedule != nil || p.Env.Group != nil) && (!s.Budgeted() || s.Tolerance > 0):
		return errors.New("sgd: only a nil schedule on one machine can check the gap of an expected risk; " +
			"set Settings.Iterations and no Tolerance")
	}
	return nil
}

// expected is the loop.Solver of an expected risk. Each step minimises F on fresh draws, as many as all the steps
// before it had, and averages that optimum with theirs. What it gains on those draws is a test of the average so far.
type expected struct {
	problem   *Problem
	tolerance float64
	average   []float64
	rounds    int
	draws     int     // that the average rests on
	least     int     // draws of a step
	gain      float64 // of the last step
}

// mostSample bounds the draws of one step, which reads them some tens of times.
const mostSample = 1 << 24

// If the terms seem all alike, the noise may lie in a rare event. Up to patience draws, it is then no
// proof that they agree on an optimum, or that they have none; the next step takes growth times as many.
const patience, growth = 1 << 20, 4

func newExpected(p *Problem, start []float64) *expected {
	const drawsEach = 16 // for a parameter, so that the first optimum is not merely a fit to its draws
	return &expected{
		problem: p, tolerance: cmp.Or(p.Env.Tolerance, defaultTolerance), average: slices.Clone(start),
		least: max(p.Rows, drawsEach*p.Dim), gain: math.Inf(1),
	}
}

func (e *expected) Step() (loop.Report, error) {
	draws := max(e.draws, e.least)
	sample := e.sample(draws)
	before, err := sample.Evaluate(nil, e.average, nil)
	if err != nil {
		return loop.Report{}, err
	}
	run := &Run{problem: sample}
	if err := run.complete(); err != nil && !errors.Is(err, loop.ErrNotConverged) {
		return loop.Report{}, err
	}
	report := loop.Report{Passes: run.Passes * float64(draws) / float64(e.problem.Rows), Gap: math.NaN()}
	quiet := draws < patience && sample.spread(run.Solution) == 0
	if quiet && run.Stop != loop.Converged {
		e.rounds, e.least, report.Loss = e.rounds+1, growth*draws, before
		return report, nil
	}
	next := slices.Clone(run.Solution)
	if e.draws > 0 {
		simd.Lerp(next, e.average, float64(e.draws)/float64(e.draws+draws))
		e.problem.Penalty.Prox(next, 0, nil) // against rounding
	}
	if report.Loss, err = sample.Evaluate(nil, next, nil); err != nil {
		return report, err
	}
	size := max(math.Abs(report.Loss), sample.spread(next))

	// Two optima of as many draws are each as far from the true one, and their mean is half that. So the
	// gain is about four times the gap. It is noisy, so the gap allows twice that, and heeds the last gain too.
	gain := max(before-run.Report.Loss, 0)
	if e.draws > 0 && !math.IsInf(e.gain, 1) {
		report.Gap = max(gain, e.gain/2) / 2 / cmp.Or(size, 1)
	}
	if quiet && report.Gap == 0 {
		report.Gap = math.NaN()
	}
	if e.draws > 0 {
		e.gain = gain
	}
	e.average, e.rounds, e.draws = next, e.rounds+1, e.draws+draws
	switch {
	case run.Stop != loop.Converged:
		report.Gap, report.Stalled = math.NaN(), true
		report.Cause = fmt.Sprintf("on %d draws, %s", draws, cmp.Or(run.Report.Cause, "no optimum could be checked"))
	case report.Gap <= e.tolerance:
		report.Converged, report.Stalled = true, e.draws > mostSample
	case e.draws > mostSample:
		report.Stalled = true
		report.Cause = fmt.Sprintf("%d draws leave a relative gap of about %.2g; raise Settings.Tolerance if that will do",
			e.draws, report.Gap)
	}
	return report, nil
}

// sample returns the finite sum over the next step's draws, to be solved from the average.
func (e *expected) sample(draws int) *Problem {
	const tighter = 10 // so that the error of the solver hides little of the gain
	p, env := e.problem, *e.problem.Env
	env.Tolerance = e.tolerance / tighter
	terms := fixedDraws{p.Batch, draws, loop.Key(^env.Seed, e.rounds)}
	return &Problem{
		Problem: &objective.Problem{
			Terms: terms, Batch: terms, Penalty: p.Penalty, Dim: p.Dim, Rows: draws, Total: draws, Env: &env, Thrifty: p.Thrifty,
		},
		Start: e.average, Loop: p.Loop, Planned: p.Planned,
		Settings: Settings{Tolerance: env.Tolerance, Averager: noAverager},
	}
}

// spread returns the mean absolute deviation of the terms. It stands in for the size of an F that is near zero by chance.
func (p *Problem) spread(theta []float64) (spread float64) {
	const pairs = 128
	for k := range pairs {
		first, second := p.Add(nil, theta, []int{2 * k}, 0, false), p.Add(nil, theta, []int{2*k + 1}, 0, false)
		spread += math.Abs(first-second) / math.Sqrt2 / pairs
	}
	return spread
}

func (e *expected) Read(theta []float64) { copy(theta, e.average) }

func (e *expected) State() loop.State {
	return loop.State{"average": e.average, "rounds": &e.rounds, "draws": &e.draws, "least": &e.least, "gain": &e.gain}
}

// fixedDraws are n draws of an expected risk, which are the same at every call.
type fixedDraws struct {
	terms objective.BatchTerms
	n     int
	key   uint64
}

func (d fixedDraws) Size() int { return d.n }

func (d fixedDraws) AddGradient(grad, theta []float64, i int) float64 {
	return d.AddBatchGradient(grad, theta, []int{i}, 0)
}

func (d fixedDraws) AddBatchGradient(grad, theta []float64, rows []int, _ uint64) float64 {
	return d.terms.AddBatchGradient(grad, theta, rows, d.key)
}
