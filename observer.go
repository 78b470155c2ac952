package sgd

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/loop"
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

	problem *objective.Problem
	kept    []float64
}

// Value returns F(θ), at the cost of a pass; on a cluster, over this rank's rows.
func (s *Snapshot) Value(theta []float64) float64 {
	value, _ := s.problem.Alone().Evaluate(nil, theta, nil) // NaN once the context has ended
	return value
}

// Keep makes a copy of theta the run's Solution, unless a later call replaces it.
func (s *Snapshot) Keep(theta []float64) { s.kept = slices.Clone(theta) }

// ObserverFunc is a function as an Observer.
type ObserverFunc func(s *Snapshot) error

// Observe implements Observer.
func (f ObserverFunc) Observe(s *Snapshot) error { return f(s) }

// Observers are called in turn.
type Observers []Observer

// Observe implements Observer.
func (all Observers) Observe(s *Snapshot) (stop error) {
	for _, observer := range all {
		if check.IsNil(observer) {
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

// State implements Stateful.
func (all Observers) State() State {
	state := State{}
	for _, observer := range all {
		if s, ok := observer.(Stateful); ok && !check.IsNil(s) {
			state[strconv.Itoa(len(state))] = s.State()
		}
	}
	return state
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
	t.Final = append(t.Final, s.Value(s.Theta))
	if t.Paths {
		t.FinalPath = append(t.FinalPath, slices.Clone(s.Theta))
	}
	if s.Average != nil {
		t.Average = append(t.Average, s.Value(s.Average))
		if t.Paths {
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
	err := cmp.Or(check.That(e.Loss != nil, "EarlyStopping.Loss", "nil", "a function"),
		check.Size("EarlyStopping.Patience", e.Patience))
	if err != nil || s.Done {
		return err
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

// watch has the supervisor show the run to the observer, if any rank has one.
func (c *call) watch() error {
	observed := c.settings.Observer != nil
	err := c.group.Any(&observed)
	if observed {
		c.run.Watch = &loop.Watch{Every: cmp.Or(c.settings.ObserveEvery, c.run.Epoch), Show: c.show}
	}
	return err
}

// show is the Show of a loop.Watch.
func (c *call) show(loss float64) (stop bool, keep []float64, err error) {
	s := c.snapshot()
	if !c.run.Solver {
		s.Loss = loss + c.problem.Penalty.Value(s.Theta)
	}
	err = Observers{c.settings.Observer}.Observe(s)
	switch {
	case err != nil && !errors.Is(err, ErrStop):
		return false, nil, err
	case s.kept != nil && len(s.kept) != len(s.Theta):
		return false, nil, fmt.Errorf("sgd: Snapshot.Keep got %d values for %d parameters", len(s.kept), len(s.Theta))
	}
	return err != nil, s.kept, nil
}

func (c *call) snapshot() *Snapshot {
	run := c.run
	s := &Snapshot{
		Step: run.Step, Steps: run.Steps, Passes: run.Passes, Elapsed: time.Since(c.began), Loss: run.Report.Loss, Gap: run.Report.Gap,
		Theta: run.Final, Average: run.Average, problem: c.problem.Problem,
	}
	if run.Watch != nil {
		s.Elapsed -= run.Watch.Spent
	}
	return s
}
