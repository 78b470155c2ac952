package loop

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"
)

// The errors of package sgd that a Supervisor returns.
var (
	ErrDiverged     = errors.New("sgd: diverged")
	ErrNotConverged = errors.New("sgd: not converged")
)

// Stop is sgd.Stop.
type Stop string

// The reasons for which a run ends without failing.
const (
	Converged   Stop = "converged"
	BudgetSpent Stop = "budget spent"
	Stalled     Stop = "stalled"
	Stopped     Stop = "stopped"
)

// A Budget says how long a run may go on.
type Budget struct {
	Steps  int // 0 for a stream, which has no end
	Epochs int // a limit on the passes that a solver reports, or 0
	// Tolerance is the gap that the caller wants checked, or 0.
	Tolerance float64
	// MustConverge makes it an error to spend the budget. A stall always is one.
	MustConverge bool

	Round  int                 // if positive, the ranks of a cluster meet after this many steps
	Passes func(t int) float64 // those of the first t steps; nil if the reports tell
}

// A Job is what a Supervisor watches over.
type Job struct {
	Env       *Env
	Objective Objective
	Method    Method
	Budget    Budget
	Start     []float64
	Averager  State // nil if no average is kept

	// Solver is set if each step reports F and the gap at the best θ so far.
	// Such a run cannot diverge, and goes one step at a time.
	Solver bool
	// Settles is set if the rate falls to zero, so that the last iterate is the answer.
	Settles bool
	// Averages is set if the average is the answer, as F is only an estimate by which to choose.
	Averages bool
	// Planned is set if the user's schedule was nil.
	Planned bool
	// Bounded is set for a stream whose steps cannot blow up, so that a loss above the start's is no alarm.
	Bounded bool
	// Trial is set if a run that diverges is thrown away, so that it needs no iterates to fall back on.
	Trial bool

	Monitor *Monitor // may be nil
	Watch   *Watch   // may be nil
}

// A Supervisor cuts a run into stretches of a few milliseconds, and between them
// decides whether it goes on. No result depends on how long the stretches are, and
// all ranks come to the same decisions.
type Supervisor struct {
	Job
	Step   int // steps taken
	Passes float64
	Report Report // of the latest stretch, and at the end of the Solution
	Stop   Stop
	Err    error // that ended the run

	Final, Average []float64 // as last read
	Solution       []float64 // set at the end

	pace        int // steps that take about the time of a stretch
	stretch     int // steps in the current one
	began       time.Time
	guard       guard
	kept        []float64 // the observer's choice of a solution
	checkpoints *Checkpoints
}

// Supervise returns the supervisor of a job that has taken no step.
func Supervise(job Job) *Supervisor {
	s := &Supervisor{Job: job, Report: Report{Loss: math.NaN(), Gap: math.NaN()}, pace: 1, guard: guard{next: 1}}
	s.Final = make([]float64, len(job.Start))
	if job.Averager != nil {
		s.Average = make([]float64, len(job.Start))
	}
	return s
}

func (s *Supervisor) endless() bool { return s.Budget.Steps == 0 }

// Running reports whether there are steps to take.
func (s *Supervisor) Running() bool {
	s.Stop = cmp.Or(s.Stop, s.reason())
	return s.Stop == "" && s.Err == nil
}

// reason returns why the run should stop now, if it should.
func (s *Supervisor) reason() Stop {
	b := &s.Budget
	switch {
	case s.Report.Converged && (b.Tolerance > 0 || b.MustConverge || s.Report.Stalled):
		return Converged
	case s.Report.Stalled:
		return Stalled
	case !s.endless() && s.Step >= b.Steps, b.Epochs > 0 && s.Passes >= float64(b.Epochs):
		return BudgetSpent
	}
	return ""
}

// Stretch begins a stretch, and returns its steps: as many as fit before something
// else is due, up to most.
func (s *Supervisor) Stretch(most int) int {
	steps := s.pace
	if round := s.Budget.Round; round > 0 {
		steps = max(steps/round, 1)*round - s.Step%round
	}
	due := min(cmp.Or(s.Budget.Steps, math.MaxInt), s.guard.next, s.Monitor.due(), s.Watch.due(s.Step))
	s.stretch = max(min(steps, most, due-s.Step), 1)
	s.began = time.Now()
	return s.stretch
}

// Review takes in the outcome of the stretch. Any error ends the run, and stays in Err.
func (s *Supervisor) Review(report Report, err error) {
	took := time.Since(s.began)
	if err == nil {
		s.record(report)
		err = s.checkDivergence()
	}
	if err == nil {
		err = s.checkGap()
	}
	if err == nil {
		err = s.observe()
	}
	if err == nil {
		err = s.pause(took)
	}
	s.Err = err
}

func (s *Supervisor) record(report Report) {
	s.Step += s.stretch
	s.Report = report
	s.Passes += report.Passes
	if s.Budget.Passes != nil {
		s.Passes = s.Budget.Passes(s.Step) // a sum's rounding would depend on the stretches
	}
	s.guard.recent.Add(report.Loss, s.stretch)
	if s.Watch != nil {
		s.Watch.recent.Add(report.Loss, s.stretch)
	}
}

// stretchTime is long beside the cost of a review, and short beside a wait that a user would notice.
const stretchTime = 2 * time.Millisecond

// pause sizes the next stretch, saves a checkpoint if one is due, and heeds the context.
func (s *Supervisor) pause(took time.Duration) error {
	ctxErr := s.Env.Ctx.Err()
	tooLong, longEnough, cancelled := took > 4*stretchTime, took > stretchTime, ctxErr != nil
	due := !s.endless() && s.checkpoints != nil && s.checkpoints.Due(s.Step) // only its caller knows a stream's position
	if err := s.Env.Group.Any(&tooLong, &longEnough, &due, &cancelled); err != nil {
		return err
	}
	if tooLong {
		s.pace = max(s.stretch/2, 1)
	} else if !longEnough && !s.Solver {
		s.pace = max(s.pace, 2*s.stretch)
	}
	if due || cancelled {
		if err := s.saveProgress(); err != nil {
			return err
		}
	}
	if cancelled {
		return s.Env.Group.Finish(ctxErr)
	}
	return nil
}

// read brings Final and Average up to date.
func (s *Supervisor) read() error { return s.Method.Read(s.Final, s.Average) }

// Conclude saves a run that has stopped, picks its Solution, and judges it.
func (s *Supervisor) Conclude() error {
	if s.Err == nil {
		s.Err = s.saveProgress()
	}
	if s.Err == nil {
		s.Err = s.choose()
	}
	if s.Err == nil && (s.Stop == Stalled || s.Stop == BudgetSpent && s.Budget.MustConverge) {
		s.Err = s.notConverged()
	}
	if s.Solution == nil {
		s.salvage()
	}
	return s.Err
}

// A run of fewer passes than shortRun is judged on manyRows, as a whole pass would be a large part of it.
const (
	shortRun = 10
	manyRows = 10_000
)

// choose sets the Solution to the observer's choice, or else to the best iterate.
func (s *Supervisor) choose() (err error) {
	if err := s.read(); err != nil {
		return err
	}
	if s.Solver && s.kept == nil {
		s.Solution = s.Final
		return nil
	}
	var rows []int
	if s.Passes < shortRun && s.Budget.Tolerance == 0 {
		rows = s.Objective.Sample(manyRows)
	}
	last, err := s.Objective.Evaluate(nil, s.Final, rows)
	if err == nil && !s.Solver {
		err = s.checkFinal(last, rows)
	}
	if err != nil {
		return err
	}
	if s.kept == nil {
		s.Solution, s.Report.Loss, err = s.best(last, rows)
		return err
	}
	s.Solution, s.Report.Gap = s.kept, math.NaN()
	s.Report.Loss, err = s.Objective.Evaluate(nil, s.kept, rows)
	return err
}

// best returns the schedule's own answer, or else the better of the average and
// the final iterate, whose F is given.
func (s *Supervisor) best(last float64, rows []int) (theta []float64, value float64, err error) {
	if own := s.Method.Answer(); own != nil {
		value, err = s.Objective.Evaluate(nil, own, rows)
		return own, value, err
	}
	if s.Average != nil && (s.Averages || !s.Settles) {
		value, err = s.Objective.Evaluate(nil, s.Average, rows)
		if s.Averages || value < last || err != nil {
			return s.Average, value, err
		}
	}
	return s.Final, last, nil
}

// notConverged names the cause. It never advises a budget, which would only hide the error.
func (s *Supervisor) notConverged() error {
	gap, cause := s.Report.Gap, s.Report.Cause
	switch {
	case cause != "":
	case !s.Solver && gap > 0:
		cause = fmt.Sprintf("the schedule has left a relative gap of %.2g or more; use a nil schedule, or another rate", gap)
	case !s.Solver:
		cause = "the schedule has not settled; use a nil schedule, or another rate"
	case s.Stop == BudgetSpent:
		cause = "F is still falling; centre and scale the inputs, and bound any parameter that is running off"
	case gap > 0:
		cause = fmt.Sprintf("F has stopped falling, with a relative gap of about %.2g; raise Settings.Tolerance if that will do", gap)
	default:
		cause = "F has stopped falling, with a gap that could not be checked"
	}
	return fmt.Errorf("%w: after %d steps and %.3g passes, %s", ErrNotConverged, s.Step, s.Passes, cause)
}

// salvage picks the Solution of a run that was cut short, without any more work.
func (s *Supervisor) salvage() {
	_ = s.read() // a cluster that has failed still gives this rank's iterates
	if !finite(s.Final...) {
		s.fallBack()
	}
	s.Solution = s.Final
	if s.kept != nil {
		s.Solution = s.kept
	}
	if !s.Solver || s.kept != nil {
		s.Report.Loss, s.Report.Gap = math.NaN(), math.NaN()
	}
}

// A Mean is a running mean.
type Mean struct{ Sum, Count float64 }

// Add takes in a value that counts so many times.
func (m *Mean) Add(value float64, count int) {
	m.Sum += value * float64(count)
	m.Count += float64(count)
}

// Take returns the mean, or NaN if there is none, and starts afresh.
func (m *Mean) Take() float64 {
	mean := m.Sum / m.Count
	*m = Mean{}
	return mean
}
