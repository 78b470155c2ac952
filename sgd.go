package sgd

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/method/engine"
)

// Optimize minimises obj from start, which it does not change. Each step draws a
// batch, takes its mean gradient gₜ, and lets the schedule move θ:
//
//	θₜ₊₁ = θₜ − ηₜ·Mₜ⁻¹·gₜ
//
// A nil schedule picks a method that needs no tuning, and nil settings are the
// defaults. With no budget in the settings, the run goes on until it has met its
// tolerance, or else returns ErrNotConverged. So does any run that stalls short of it.
//
// With that error, with ErrDiverged and with any other that ends a run under
// way, such as the context's, the last good result is returned too.
func Optimize(ctx context.Context, obj Objective, start []float64, schedule StepSchedule, settings *Settings) (*Result, error) {
	c := newCall(settings)
	defer c.close()
	run, err := c.begin(ctx, obj, start, schedule)
	if err != nil {
		return nil, c.finish(err)
	}

	// A stretch of steps takes a few milliseconds. Between stretches the supervisor
	// heeds the budget, the tolerance, divergence, the observer, checkpoints and the context.
	for run.Begin(); run.Running(); {
		steps := run.Stretch(math.MaxInt)
		run.Review(run.Method.Advance(steps)) // descend, or one step of a solver
	}
	return c.end(run.Conclude())
}

// descend takes a schedule's steps up to step end, for Optimize and for streams.
func descend(d *engine.Descent, end int) (loop.Report, error) {
	for d.Draw(end) {
		if d.Fused != nil { // it does all that learn does, in one pass over θ
			d.Record(d.Fused.Steps(&d.Batches))
		} else {
			d.Record(learn(d.General, &d.Batches))
		}
	}
	return d.Report()
}

// learn takes one step for each batch, and returns the mean loss of their rows.
func learn(e *engine.General, batches *loop.Batches) (float64, error) {
	var sum float64
	for k := range batches.Steps {
		loss, err := e.Gradient(batches, k)
		if err != nil {
			return 0, err
		}
		sum += loss
		e.Average(batches, k) // of the θ at which the gradient was taken
		if err := e.Step(batches, k); err != nil {
			return 0, err
		}
	}
	return sum / float64(batches.Count()), nil
}

// Result is the outcome of Optimize.
type Result struct {
	Final    []float64 // θ after the last step
	Average  []float64 // η-weighted unless the settings ask for another, or none
	Solution []float64 // the iterate to use: the better of those two, the schedule's own, or the best observed

	Iterations int           // steps taken
	Passes     float64       // rows read by those steps, as a multiple of n
	Loss       float64       // F at Solution; from 10,000 rows after a plain run of under 10 passes
	Gap        float64       // the estimate of (F − F*)/|F*| at Solution, or NaN if it was not checked
	Stop       Stop          // why the run ended
	Elapsed    time.Duration // without the observer's time
}

// Stop is the reason that a run ended.
type Stop string

const (
	Converged   Stop = "converged"    // the gap was checked, and is within the tolerance
	BudgetSpent Stop = "budget spent" // the iterations or epochs ran out
	Stalled     Stop = "stalled"      // F has stopped falling, but the gap is not known to be small
	Stopped     Stop = "stopped"      // the observer returned ErrStop
	Cancelled   Stop = "cancelled"    // the context ended
	Diverged    Stop = "diverged"
	Failed      Stop = "failed" // any other error
)

// With these two errors, and with a context's, Optimize also returns the last good result.
var (
	// ErrDiverged means that F blew up, whether or not it reached infinity.
	ErrDiverged = errDiverged()
	// ErrNotConverged means that a run stalled short of its tolerance, or could not meet it and had no budget from its caller.
	ErrNotConverged = errNotConverged()
)

func errDiverged() error     { return loop.ErrDiverged }
func errNotConverged() error { return loop.ErrNotConverged }

// A call is the arguments and the outcome of one call of Optimize.
type call struct {
	settings Settings
	group    *cluster.Group
	problem  *method.Problem
	run      *method.Run
	began    time.Time
	finished bool
}

func newCall(settings *Settings) *call {
	c := &call{settings: settings.own(), began: time.Now()}
	c.group = newGroup(c.settings.Cluster)
	return c
}

// begin checks the arguments, and returns the run at its start or at its checkpoint.
func (c *call) begin(ctx context.Context, obj Objective, start []float64, schedule StepSchedule) (run *method.Run, err error) {
	s := &c.settings
	if err := cmp.Or(checkStart(start), s.check("Optimize, as it is for a stream", "ShuffleBuffer")); err != nil {
		return nil, err
	}
	inner, _ := unwrap(obj)
	if net, ok := inner.(resumedNetwork); ok && !check.IsNil(net) && ctx != nil {
		if obj, start, err = net.asSaved(ctx, obj, start, s, c.group); err != nil {
			return nil, err
		}
	}
	if c.problem, err = newProblem(ctx, obj, start, s); err != nil {
		return nil, err
	}
	p, ownBudget := c.problem, !c.problem.Settings.Budgeted()
	if err := p.Join(c.group, s.ObserveEvery); err != nil {
		return nil, err
	}
	if scheduled, ok := p.Terms.(ScheduledObjective); ok && check.IsNil(schedule) && p.Family.Plan == nil {
		schedule, err = scheduled.DefaultSchedule(ctx, s)
		if err := cmp.Or(err, s.check("")); err != nil {
			return nil, err
		}
		p.Settings = s.forMethod()
	}
	if p.Endless && check.IsNil(schedule) && s.Averaging == nil && !ownBudget && s.Tolerance == 0 {
		s.Averaging = TailAverage{} // the answer, which must forget the start
		p.Settings = s.forMethod()
	}
	named, err := scheduleOf(schedule)
	if err != nil {
		return nil, err
	}
	if c.run, err = method.NewRun(p, named, ownBudget, Observers{s.Observer}); err != nil {
		return nil, err
	}
	return c.run, c.watch()
}

// end returns the outcome of a run that ended with err, and shows it to the observer.
func (c *call) end(err error) (*Result, error) {
	err = c.finish(err)
	run, last := c.run, c.snapshot()
	result := &Result{
		Final: run.Final, Average: run.Average, Solution: run.Solution,
		Iterations: run.Step, Passes: run.Passes, Loss: run.Report.Loss, Gap: run.Report.Gap, Elapsed: last.Elapsed,
	}
	switch {
	case err == nil || errors.Is(err, ErrNotConverged):
		result.Stop = Stop(run.Stop)
	case errors.Is(err, ErrDiverged):
		result.Stop = Diverged
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		result.Stop = Cancelled
	default:
		result.Stop = Failed
	}
	last.Done = true
	_ = Observers{c.settings.Observer}.Observe(last) // there is nothing left to stop
	return result, err
}

// finish shares the outcome with the other ranks, once.
func (c *call) finish(err error) error {
	if c.finished {
		return err
	}
	c.finished = true
	return c.group.Finish(err)
}

func (c *call) close() {
	_ = c.finish(errors.New("sgd: Optimize panicked")) // does nothing after a return
	if c.problem != nil {
		c.problem.Env.Pool.Close()
	}
}

// fit is the call of Optimize in a model's Fit. It keeps no average unless asked to.
func fit(ctx context.Context, obj Objective, start func(seed uint64) []float64, settings *Settings) (*Result, error) {
	s := settings.own()
	if s.Averaging == nil {
		s.Averaging = NoAverage{}
	}
	return Optimize(ctx, obj, start(s.Seed), nil, &s)
}
