package sgd

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sgd/sgd/internal/objective"
)

// An Observer watches a run, on the goroutine that called Optimize. Any error
// that it returns ends the run, and ErrStop does so without failing it. One that
// affects the result must be Stateful to be resumed from a checkpoint.
type Observer interface {
	Observe(s *Snapshot) error
}

// ErrStop is how an Observer ends a run early.
var ErrStop = errors.New("sgd: stop")

// A Snapshot is a run as its Observer sees it. It is valid during that call only.
type Snapshot struct {
	Step    int           // steps taken
	Steps   int           // the budget, or 0 if the run does not know its length
	Passes  float64       // as in Result
	Elapsed time.Duration // without the observer's time
	Loss    float64       // an estimate of F from the batches since the last call, or a solver's F; NaN at the start
	Gap     float64       // the relative gap, or NaN if it is not known
	Done    bool          // the run has ended, well or badly; this call cannot change its result

	Theta, Average []float64 // Average is nil if none is kept

	optimizer *optimizer
}

// Value returns F(θ), at the cost of a pass; on a cluster, over this rank's rows.
func (s *Snapshot) Value(theta []float64) float64 {
	value, _ := s.optimizer.watch.alone.Evaluate(nil, theta, nil) // NaN once the context has ended
	return value
}

// Keep makes a copy of theta the run's Solution, unless a later call replaces it.
func (s *Snapshot) Keep(theta []float64) { s.optimizer.watch.offered = slices.Clone(theta) }

// ObserverFunc is a function as an Observer.
type ObserverFunc func(s *Snapshot) error

// Observe implements Observer.
func (f ObserverFunc) Observe(s *Snapshot) error { return f(s) }

// Observers are called in turn.
type Observers []Observer

// Observe implements Observer.
func (all Observers) Observe(s *Snapshot) (stop error) {
	for _, observer := range all {
		if isNil(observer) {
			continue
		}
		if err := observer.Observe(s); errors.Is(err, ErrStop) {
			stop = err
		} else if err != nil {
			return err
		}
	}
	return stop
}

// A Trace is an Observer that records F against steps and seconds. The seconds
// leave out the time that it takes to do so.
type Trace struct {
	Paths bool // also record the iterates

	Steps                  []int
	Seconds                []float64
	Final, Average         []float64   // F at θ and at the average, if one is kept
	FinalPath, AveragePath [][]float64 // with Paths, θ and the average themselves
}

// Observe implements Observer.
func (t *Trace) Observe(s *Snapshot) error {
	if s.Done { // the last step has been shown already
		return nil
	}
	if s.Step == 0 {
		*t = Trace{Paths: t.Paths}
	}
	t.Steps, t.Seconds = append(t.Steps, s.Step), append(t.Seconds, s.Elapsed.Seconds())
	if t.Final = append(t.Final, s.Value(s.Theta)); t.Paths {
		t.FinalPath = append(t.FinalPath, slices.Clone(s.Theta))
	}
	if s.Average != nil {
		if t.Average = append(t.Average, s.Value(s.Average)); t.Paths {
			t.AveragePath = append(t.AveragePath, slices.Clone(s.Average))
		}
	}
	return nil
}

// EarlyStopping is an Observer that makes the iterate with the lowest validation
// loss the Solution, and stops the run once that no longer falls.
type EarlyStopping struct {
	// Loss scores θ on rows that the run does not train on; required.
	Loss func(theta []float64) (float64, error)
	// Patience is the number of observations in a row without a new best that
	// ends the run; default 5.
	Patience int

	Best     float64 // the lowest loss so far
	BestStep int     // the step that had it

	step, waited int
}

// Observe implements Observer. It scores both θ and the average.
func (e *EarlyStopping) Observe(s *Snapshot) error {
	if err := cmp.Or(require(e.Loss != nil, "EarlyStopping.Loss", "nil", "a function"), checkSize("EarlyStopping.Patience", e.Patience)); err != nil {
		return err
	}
	if s.Done {
		return nil
	}
	if s.Step == 0 {
		e.Best, e.step = math.Inf(1), -1
	}
	if s.Step != e.step {
		e.step, e.waited = s.Step, e.waited+1
		for _, theta := range [][]float64{s.Theta, s.Average} {
			if theta == nil {
				continue
			}
			loss, err := e.Loss(theta)
			if err != nil {
				return err
			}
			if loss < e.Best {
				e.Best, e.BestStep, e.waited = loss, s.Step, 0
				s.Keep(theta)
			}
		}
	}
	if e.waited >= cmp.Or(e.Patience, 5) {
		return ErrStop
	}
	return nil
}

// State implements Stateful.
func (e *EarlyStopping) State() State {
	return State{"best": &e.Best, "bestStep": &e.BestStep, "step": &e.step, "waited": &e.waited}
}

// A watch is the loop's side of the Observer.
type watch struct {
	every         int // math.MaxInt if no rank has an observer
	recent        runningMean
	kept, offered []float64
	alone         *objective.Problem
}

func (o *optimizer) beginWatch() error {
	s, w := &o.settings, &o.watch
	observed, err := o.vote(!isNil(s.Observer))
	switch w.alone = o.problem.Alone(); {
	case !observed[0]:
		w.every = math.MaxInt
	case o.method.solver:
		w.every = cmp.Or(s.ObserveEvery, 1)
	default:
		w.every = cmp.Or(s.ObserveEvery, o.method.epochs.Steps(1))
	}
	return err
}

// observe shows the run to the observer if that is due. The last step always is,
// so that it can still be kept.
func (o *optimizer) observe() error {
	w := &o.watch
	if w.every == math.MaxInt || o.t%w.every != 0 && o.reason() == "" {
		return nil
	}
	paused := time.Now()
	defer func() { o.began = o.began.Add(time.Since(paused)) }()
	if err := o.read(); err != nil {
		return err
	}
	if !finite(o.final...) {
		return o.diverged(math.NaN())
	}

	s := o.snapshot(paused)
	if !o.method.solver {
		s.Loss = w.recent.take() + o.problem.Penalty.Value(o.final)
	}
	w.offered = nil
	err := Observers{o.settings.Observer}.Observe(s)
	if err != nil && !errors.Is(err, ErrStop) {
		return err
	}
	if w.offered != nil && len(w.offered) != len(o.final) {
		return fmt.Errorf("sgd: Snapshot.Keep got %d values for %d parameters", len(w.offered), len(o.final))
	}

	says, err := o.vote(err != nil, w.offered != nil)
	if stop := says[0]; stop {
		o.stop = cmp.Or(o.reason(), Stopped)
	}
	if keep := says[1]; keep && err == nil {
		var offers [][]float64
		if offers, err = o.group.Gather(w.offered); err == nil {
			w.kept = offers[slices.IndexFunc(offers, func(theta []float64) bool { return len(theta) > 0 })]
		}
	}
	return err
}

// observeEnd tells the observer that the run is over.
func (o *optimizer) observeEnd() {
	s := o.snapshot(time.Now())
	s.Done = true
	_ = Observers{o.settings.Observer}.Observe(s) // there is nothing left to stop
}

func (o *optimizer) snapshot(now time.Time) *Snapshot {
	s := &Snapshot{
		Step: o.t, Passes: o.passes, Elapsed: now.Sub(o.began), Loss: o.report.Loss, Gap: o.report.Gap,
		Theta: o.final, Average: o.average, optimizer: o,
	}
	if !o.method.solver && o.settings.budgeted() || o.settings.Iterations > 0 {
		s.Steps = o.method.budget
	}
	return s
}
