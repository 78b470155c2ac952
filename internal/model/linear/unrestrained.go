package linear

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/objective"
)

// errSeparatedByFree is ErrSeparated for a model that has a penalty, but not on every column.
var errSeparatedByFree = fmt.Errorf("%w, and give the columns that separate them a factor of it above zero", ErrSeparated)

// fitColumns returns the solver, at its optimum, of the intercepts and those columns alone, with no penalty or bounds.
// It starts from their part of theta, which may be nil.
func (o *Objective) fitColumns(env *loop.Env, columns []int, theta []float64) (*Solver, error) {
	const maxSteps = 200
	alone := &Objective{Problem: o.Problem}
	alone.L1, alone.L2 = 0, 0
	alone.X = table.Table{Rows: o.X.Rows, Cols: 1, Data: make([]float64, o.X.Rows), Stride: 1} // a solver needs a column
	if columns != nil {
		if err := o.X.CheckFinite("Data.X"); err != nil { // while the columns have their numbers
			return nil, err
		}
		alone.X = o.X.SelectColumns(columns)
	}
	start := make([]float64, alone.Dim())
	if theta != nil {
		pickInto(start, theta, o.placesAfter(o.First(), columns))
	}
	if alone.HasUnknown() {
		if err := alone.FindUnknown(env, start); err != nil {
			return nil, err
		}
	}
	s, err := NewSolver(&alone.Problem, env, start, 1)
	if err == nil && !s.Loss.Kinked() {
		s.tolerance = resolution
	}
	for err == nil && !s.converged && !s.stalled() && s.steps < maxSteps {
		_, err = s.Step()
	}
	if errors.Is(err, ErrSeparated) && o.L1+o.L2 > 0 {
		err = errSeparatedByFree
	}
	if err != nil {
		return nil, err
	}
	s.evaluate(s.at)
	return s, s.err
}

// unrestrained returns the columns whose coefficients could grow from theta without meeting a penalty or a bound.
func (o *Objective) unrestrained(penalty objective.Penalty, theta []float64) (columns []int) {
	grows := func(at int) bool {
		lower, upper := entryOr(penalty.Lower, at, math.Inf(-1)), entryOr(penalty.Upper, at, math.Inf(1))
		open := theta[at] > max(lower, 0) && math.IsInf(upper, 1) || theta[at] < min(upper, 0) && math.IsInf(lower, -1)
		return open && engine.Entry(penalty.L1, at) == 0 && engine.Entry(penalty.L2, at) == 0
	}
	var places []int
	for at := range theta {
		if grows(at) {
			places = append(places, at)
		}
	}
	return o.Columns(places)
}

// diagnoseUnrestrained looks for separation under a penalty that spares some columns, or under bounds.
// The other columns only offset the rows, which makes no difference to it.
func (o *Objective) diagnoseUnrestrained(run *loop.Supervisor, penalty objective.Penalty) error {
	if !run.Solver || run.Stop != loop.Converged || !o.Loss.saturates() || penalty.Project != nil {
		return nil
	}
	free := o.unrestrained(penalty, run.Solution)
	if free == nil {
		return nil
	}
	d := &diagnosis{theta: slices.Clone(run.Solution), free: free}
	if last := o.diagnosis.Load(); last != nil && slices.Equal(last.free, free) { // as all along a path
		d.Separated = last.Separated
	} else {
		s, err := o.fitColumns(run.Env, free, d.theta)
		if err != nil {
			return err
		}
		d.Separated = Renumber(s.diagnose().Separated, o.placesAfter(o.First(), free))
	}
	o.diagnosis.Store(d)
	return nil
}
