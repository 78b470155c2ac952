package sgd

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sgd/sgd/internal/compute/cluster"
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
	pace := o.pace
	if round := o.settings.LocalSteps; round > 0 { // the ranks meet only between rounds
		pace = max(pace/round, 1)*round - o.t%round
	}
	return min(pace, o.method.budget-o.t, o.guard.next-o.t, o.monitor.next-o.t, o.watch.every-o.t%o.watch.every)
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
