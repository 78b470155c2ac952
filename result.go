package sgd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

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
	ErrDiverged = errors.New("sgd: diverged")
	// ErrNotConverged means that a run with no budget from its caller could not meet its tolerance.
	ErrNotConverged = errors.New("sgd: not converged")
)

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
