package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sgd/sgd/internal/cluster"
	"github.com/sgd/sgd/internal/loop"
)

// Optimize minimises obj from start, which it does not change. Each step draws a
// batch, takes its mean gradient gₜ, and lets the schedule move θ:
//
//	θₜ₊₁ = θₜ − ηₜ·Mₜ⁻¹·gₜ
//
// A nil schedule picks a method that needs no tuning, and nil settings are the
// defaults. With no budget in the settings, the run goes on until it has met its
// tolerance, or else returns ErrNotConverged.
//
// With that error, with ErrDiverged and with any other that ends a run under
// way, such as the context's, the last good result is returned too.
func Optimize(ctx context.Context, obj Objective, start []float64, schedule StepSchedule, settings *Settings) (*Result, error) {
	o := &optimizer{settings: *cmp.Or(settings, &Settings{}), began: time.Now(), pace: 1}
	o.group = newGroup(o.settings.Cluster)
	defer o.close()

	if err := o.begin(ctx, obj, start, schedule); err != nil {
		return nil, o.finish(err)
	}
	err := o.run()
	if err == nil {
		err = o.conclude()
	}
	err = o.finish(err)
	result := o.result(err)
	o.observeEnd()
	return result, err
}

// An optimizer is one call of Optimize.
type optimizer struct {
	settings  Settings
	ownBudget bool // the caller set none
	group     *cluster.Group
	problem   *problem
	method    method
	start     []float64

	t      int // steps taken
	passes float64
	report loop.Report // of the latest steps
	stop   Stop
	pace   int // steps between looks at the clock and the context

	guard       guard
	monitor     monitor
	watch       watch
	checkpoints checkpoints

	final, average, solution []float64
	began                    time.Time // moved forward by the observer's time
	finished                 bool
}

// run is the loop. It advances a stretch of steps at a time, and no result depends
// on how long the stretches are.
func (o *optimizer) run() error {
	if err := o.observe(); err != nil {
		return err
	}
	for o.stop = cmp.Or(o.stop, o.reason()); o.stop == ""; o.stop = cmp.Or(o.stop, o.reason()) {
		steps, began := o.stretch(), time.Now()
		report, err := o.method.Advance(steps)
		if err != nil {
			return err
		}
		took := time.Since(began)
		o.record(steps, report)

		for _, check := range [...]func() error{o.checkDivergence, o.checkGap, o.observe} {
			if err := check(); err != nil {
				return err
			}
		}
		if err := o.pause(steps, took); err != nil {
			return err
		}
	}
	return o.save()
}

// reason returns why the run should stop now, if it should.
func (o *optimizer) reason() Stop {
	s := &o.settings
	switch {
	case o.report.Converged && (s.Tolerance > 0 || o.ownBudget || o.report.Stalled):
		return Converged
	case o.report.Stalled:
		return Stalled
	case o.t >= o.method.budget, o.method.solver && s.Epochs > 0 && o.passes >= float64(s.Epochs):
		return BudgetSpent
	}
	return ""
}

// stretch returns the number of steps before something else is due.
func (o *optimizer) stretch() int {
	if o.method.solver {
		return 1
	}
	return min(o.pace, o.method.budget-o.t, o.guard.next-o.t, o.monitor.next-o.t, o.watch.every-o.t%o.watch.every)
}

func (o *optimizer) record(steps int, report loop.Report) {
	o.t, o.report = o.t+steps, report
	if o.method.solver {
		o.passes += report.Passes
	} else {
		o.passes = o.method.epochs.Passes(o.t)
	}
	o.guard.recent.add(report.Loss, steps)
	o.watch.recent.add(report.Loss, steps)
}

// pause sizes the next stretch to a few milliseconds, saves a checkpoint if one
// is due, and heeds the context. All ranks come to the same decisions.
func (o *optimizer) pause(steps int, took time.Duration) error {
	const target = 2 * time.Millisecond
	ctxErr := o.problem.Env.Ctx.Err()
	says, err := o.vote(took > 4*target, took > target, o.checkpoints.due(o.t), ctxErr != nil)
	tooLong, longEnough, due, cancelled := says[0], says[1], says[2], says[3]
	if tooLong {
		o.pace = max(steps/2, 1)
	} else if !longEnough {
		o.pace = max(o.pace, 2*steps)
	}
	if err == nil && (due || cancelled) {
		err = o.save()
	}
	if err == nil && cancelled {
		err = o.finish(ctxErr)
	}
	return err
}

// vote reports, for each of up to four flags, whether any rank has it set.
func (o *optimizer) vote(flags ...bool) (any [4]bool, err error) {
	if copy(any[:], flags); o.group == nil {
		return any, nil
	}
	counts := make([]float64, len(flags))
	for k, flag := range flags {
		if flag {
			counts[k] = 1
		}
	}
	err = o.group.Sum(counts)
	for k, count := range counts {
		any[k] = count > 0
	}
	return any, err
}

// conclude picks the solution of a run that has ended, and judges it.
func (o *optimizer) conclude() error {
	if err := o.read(); err != nil {
		return err
	}
	if o.method.solver && o.watch.kept == nil {
		o.solution = o.final
	} else if err := o.choose(); err != nil {
		return err
	}
	sought := o.method.solver || o.settings.Tolerance > 0
	if o.ownBudget && sought && (o.stop == Stalled || o.stop == BudgetSpent) {
		return o.notConverged()
	}
	return nil
}

// choose sets the solution to the candidate with the lowest F.
func (o *optimizer) choose() error {
	var rows []int
	if o.passes < 10 && o.settings.Tolerance == 0 { // a full pass would be a large part of the run
		rows = o.problem.Sample(10_000)
	}
	last, err := o.problem.Evaluate(nil, o.final, rows)
	if err == nil && !o.method.solver {
		err = o.checkFinal(last, rows)
	}
	if err != nil {
		return err
	}
	if o.watch.kept != nil {
		o.solution, o.report.Gap = o.watch.kept, math.NaN()
		o.report.Loss, err = o.problem.Evaluate(nil, o.solution, rows)
		return err
	}
	o.solution, o.report.Loss, err = o.best(last, rows)
	return err
}

// best returns the schedule's own answer, or else the better of the average and
// the final iterate, whose F is given.
func (o *optimizer) best(last float64, rows []int) (theta []float64, value float64, err error) {
	own := o.method.answer != nil && o.t > 0
	if theta = o.average; own {
		theta = o.method.answer.Solution()
	}
	if theta != nil {
		if value, err = o.problem.Evaluate(nil, theta, rows); own || value < last || err != nil {
			return theta, value, err
		}
	}
	return o.final, last, nil
}

func (o *optimizer) notConverged() error {
	cause := fmt.Sprintf("after %d steps and %.3g passes", o.t, o.passes)
	if o.stop == Stalled {
		cause += ", F has stopped falling"
	}
	if gap := o.report.Gap; gap > 0 {
		return fmt.Errorf("%w: %s, with a relative gap of about %.2g; raise Settings.Tolerance, or set Settings.Epochs to accept what they reach", ErrNotConverged, cause, gap)
	}
	return fmt.Errorf("%w: %s, with a gap that could not be checked, as happens where F is not smooth; set Settings.Epochs to accept what they reach", ErrNotConverged, cause)
}

// read brings final and average up to date.
func (o *optimizer) read() error { return o.method.Read(o.final, o.average) }

// result returns the outcome of a run that ended with err.
func (o *optimizer) result(err error) *Result {
	if err != nil && !errors.Is(err, ErrNotConverged) {
		o.stop = Failed
		if errors.Is(err, ErrDiverged) {
			o.stop = Diverged
		} else if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
			o.stop = Cancelled
		}
	}
	if o.solution == nil {
		o.salvage()
	}
	return &Result{
		Final: o.final, Average: o.average, Solution: slices.Clone(o.solution),
		Iterations: o.t, Passes: o.passes, Loss: o.report.Loss, Gap: o.report.Gap,
		Stop: o.stop, Elapsed: time.Since(o.began),
	}
}

// finish shares the outcome with the other ranks, once.
func (o *optimizer) finish(err error) error {
	if o.finished {
		return err
	}
	o.finished = true
	return o.group.Finish(err)
}

func (o *optimizer) close() {
	_ = o.finish(errors.New("sgd: Optimize panicked")) // does nothing after a return
	if o.problem != nil {
		o.problem.Env.Pool.Close()
	}
}
