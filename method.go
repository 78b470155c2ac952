package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	descent "github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/method/rule"
)

// A method is a schedule made ready for one problem.
type method struct {
	loop.Run
	solver   bool           // it chooses its own batches, and checks its own gap
	epochs   descent.Epochs // of a plain schedule, over all ranks
	budget   int            // in steps
	averager *descent.Averager
	answer   answerer // nil unless the stepper has its own
}

type answerer interface{ Solution() []float64 }

// Limits on a run whose caller set no budget.
const (
	defaultTolerance = 1e-4
	mostSolverSteps  = 10_000
	mostEpochs       = 200
	leastRows        = 1 << 21 // small data get more epochs
)

var errNilContext = errors.New("sgd: the context is nil; pass context.Background()")

// begin checks the arguments of Optimize, and makes all that the loop needs.
func (o *optimizer) begin(ctx context.Context, obj Objective, start []float64, schedule StepSchedule) (err error) {
	s := &o.settings
	if ctx == nil {
		return errNilContext
	}
	if j := table.FirstNonFinite(start); j >= 0 {
		return fmt.Errorf("sgd: the start has %v in parameter %d", start[j], j)
	}
	if err := cmp.Or(s.check(), require(s.ShuffleBuffer == 0, "Settings.ShuffleBuffer", s.ShuffleBuffer, "left out, except for a stream")); err != nil {
		return err
	}
	if o.problem, err = newProblem(ctx, obj, len(start), s); err != nil {
		return err
	}
	p := o.problem
	o.start = slices.Clone(start)
	p.Penalty.Prox(o.start, 0, nil)
	if err := o.join(); err != nil {
		return err
	}

	o.ownBudget = !s.budgeted()
	if isNil(schedule) {
		if schedule, err = p.defaultSchedule(s); err != nil {
			return err
		}
	}
	if schedule == nil {
		o.method, err = p.solverMethod(o.start, s)
	} else {
		if !s.budgeted() {
			s.Tolerance = cmp.Or(s.Tolerance, defaultTolerance)
		}
		o.method, err = p.plainMethod(o.start, schedule, s)
	}
	if err != nil {
		return err
	}

	o.final = make([]float64, p.Dim)
	if o.method.averager != nil {
		o.average = make([]float64, p.Dim)
	}
	o.report = loop.Report{Loss: math.NaN(), Gap: math.NaN()}
	o.guard, o.monitor = guard{next: 1}, newMonitor(&o.method, s)
	if err := o.beginWatch(); err != nil {
		return err
	}
	return o.resume(schedule)
}

// plainMethod returns the method that feeds the loop's batches to a schedule.
func (p *problem) plainMethod(start []float64, schedule StepSchedule, s *Settings) (m method, err error) {
	if m.epochs, err = p.epochs(s); err != nil {
		return m, err
	}
	p.Env.BatchSize = m.epochs.Batch
	if !s.budgeted() {
		m.budget = m.epochs.Steps(max(mostEpochs, leastRows/p.Total))
	} else if m.budget = cmp.Or(s.Iterations, math.MaxInt); s.Epochs > 0 {
		m.budget = min(m.budget, m.epochs.Steps(s.Epochs))
	}
	if m.averager, err = newAverager(s.Averaging, m.budget); err != nil {
		return m, err
	}

	group, stepping := p.Env.Group, p
	if s.LocalSteps > 0 {
		stepping = &problem{Problem: p.Alone(), obj: p.obj, fast: p.fast}
	}
	driver, stepper, err := stepping.driver(start, schedule, s.Preconditioner, m.averager, m.budget, s.LocalSteps > 0)
	if err != nil {
		return m, err
	}
	if err := s.checkStateful(stepper); err != nil {
		return m, err
	}
	m.answer, _ = stepper.(answerer)

	dense, isDense := driver.Engine.(*descent.Dense)
	local, isLocal := driver.Engine.(loop.LocalEngine)
	switch {
	case group == nil:
		m.Run = descent.NewRun(p.Problem, driver, m.epochs)
	case s.LocalSteps == 0 && isDense:
		m.Run = descent.NewSynchronous(driver, dense, m.epochs)
	case s.LocalSteps > 0 && isLocal && m.answer == nil:
		m.Run = descent.NewLocal(p.Problem, driver, local, m.epochs, s.LocalSteps, start)
	case s.LocalSteps > 0:
		err = fmt.Errorf("sgd: the schedule %T cannot be used with Settings.LocalSteps", schedule)
	default:
		err = fmt.Errorf("sgd: the schedule %T cannot be used on a Cluster", schedule)
	}
	return m, err
}

func (p *problem) epochs(s *Settings) (descent.Epochs, error) {
	e := descent.Epochs{Order: descent.Shuffled, Rows: p.Total, Batch: cmp.Or(s.BatchSize, p.Env.Group.Size())}
	switch s.Sampling {
	case Independent:
		e.Order = descent.Independent
		return e, require(e.Batch <= max(p.Total, 1<<24), "Settings.BatchSize", e.Batch, "at most the number of rows, or 2²⁴")
	case InOrder:
		e.Order = descent.InOrder
	case FullBatch:
		e.Order, e.Batch = descent.InOrder, p.Total
	case Shuffled:
		if p.Rows > math.MaxInt32 {
			return e, fmt.Errorf("sgd: %d rows are too many to shuffle on one machine; use Independent sampling", p.Rows)
		}
	}
	e.Batch = min(e.Batch, p.Total)
	return e, nil
}

// driver returns the fastest engine for the schedule, with its stepper if it has
// one. The horizon is 0 if it is unknown. Local asks for a loop.LocalEngine.
func (p *problem) driver(start []float64, schedule StepSchedule, preconditioner Preconditioner, averager *descent.Averager, horizon int, local bool) (*descent.Driver, Stepper, error) {
	driver := &descent.Driver{Averager: averager}
	metric, err := newMetric(preconditioner, p.Dim)
	if err != nil {
		return nil, nil, err
	}
	if own, ok := schedule.(engineSchedule); ok {
		if preconditioner != nil {
			return nil, nil, fmt.Errorf("sgd: the schedule %T cannot be used with a Preconditioner", schedule)
		}
		engine, rate, err := own.engine(p, start, averager != nil)
		driver.Engine, driver.Rate = engine, bulk(over(rate, horizon))
		return driver, nil, err
	}

	stepper, err := startStepper(schedule, p.Dim, horizon)
	if err != nil {
		return nil, nil, err
	}
	if r, ok := stepper.(*rule.Stepper); ok {
		driver.Rate = bulk(r.Rate.(Rate))
		if preconditioner == nil && p.Env.Group == nil {
			driver.Engine = p.fastEngine(r.Spec, start, averager != nil)
		}
	}
	if _, ok := driver.Engine.(loop.LocalEngine); driver.Engine == nil || local && !ok {
		driver.Engine, err = descent.NewDense(p.Problem, stepper, metric, averager, start)
	}
	return driver, stepper, err
}

// fastEngine returns an engine that beats the general one on this problem, or nil.
func (p *problem) fastEngine(spec rule.Spec, start []float64, average bool) loop.Engine {
	if fused, ok := p.fast.(fusedObjective); ok {
		return fused.engine(p.Env, spec, start, average)
	}
	if terms := p.terms(); terms.Support != nil {
		return descent.NewSparse(terms, spec, from(start, average))
	}
	return nil
}

func startStepper(schedule StepSchedule, dim, horizon int) (Stepper, error) {
	stepper, err := schedule.Start(dim)
	if err != nil {
		return nil, err
	}
	switch s := stepper.(type) {
	case nil:
		return nil, fmt.Errorf("sgd: %T.Start returned no Stepper", schedule)
	case *rule.Stepper:
		s.Rate = over(s.Rate.(Rate), horizon)
	case interface{ SetHorizon(steps int) }:
		if horizon > 0 {
			s.SetHorizon(horizon)
		}
	}
	return stepper, nil
}
