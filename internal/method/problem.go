// Package method decides how a problem is solved: by which solver, or by which engine
// for a named schedule. It hands the result to a loop.Supervisor.
package method

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/method/rule"
	"github.com/sgd/sgd/internal/objective"
)

// A Problem is an objective with all that a run was asked for.
type Problem struct {
	*objective.Problem
	Family   Family
	Wrapped  bool      // by sgd.Penalize
	Endless  bool      // the objective is an expected risk
	Dense    bool      // the run resumes one that took dense steps
	Start    []float64 // within the constraints
	Settings Settings

	// These lead back to package sgd, which has the loop and declares the rules.
	Loop    engine.Loop
	Planned func(Plan) *Schedule
}

// A Family is the one seam of a kind of model: what it does better than the general
// methods, under the whole penalty of a run. It declines by leaving a field nil.
type Family struct {
	// Plan says what a nil schedule means. Otherwise that is the Solver.
	Plan   func(ctx context.Context, s *Settings) Plan
	Solver func(env *loop.Env, start []float64) (loop.Solver, error)

	// Fused returns an engine that beats the general one under the rule, or nil. It
	// is not asked if the run has a preconditioner, or sums each batch over a cluster.
	Fused   func(env *loop.Env, spec rule.Spec, from loop.Iterates) loop.Engine
	OnePass func(env *loop.Env, from loop.Iterates) loop.Engine
	SAGA    func(p *objective.Problem, from loop.Iterates, automatic bool) (loop.Engine, error)
	Terms   func() engine.Terms // for sparse steps

	// Identify adds the model's settings to a checkpoint's identity and, unless they are a stream's, a hash of its rows.
	Identify func(id loop.Identity, rows bool)
	// Reidentify has the last word on the identity of a run from a start.
	Reidentify func(id *loop.Identity, start []float64)

	// Conclude may improve the solution of a run that has ended well.
	Conclude func(run *loop.Supervisor) error

	Kinked    bool  // the terms are known not to be smooth
	Refusal   error // why it cannot run at all under this penalty
	NoCluster error // why it cannot run on a cluster, if it cannot
}

// Settings are those of package sgd.
type Settings struct {
	Iterations, Epochs, BatchSize, Workers int
	ShuffleBuffer, LocalSteps              int
	Tolerance                              float64
	Seed                                   uint64
	Order                                  engine.Order
	Preconditioner                         engine.Preconditioner
	Checkpoint                             loop.Checkpointer

	// Averager returns a fresh one for a run of so many steps, or 0 if they are unknown.
	Averager func(horizon int) *engine.Averager
}

// Budgeted reports whether the steps or the passes have a limit.
func (s *Settings) Budgeted() bool { return s.Iterations > 0 || s.Epochs > 0 }

// steps returns the budget: Iterations or the steps of Epochs, whichever ends first.
func (s *Settings) steps(epochs engine.Epochs) int {
	return min(cmp.Or(s.Iterations, math.MaxInt), cmp.Or(epochs.Steps(s.Epochs), math.MaxInt))
}

// terms returns the problem as sparse engines take it.
func (p *Problem) terms() engine.Terms {
	terms := engine.Terms{AddGradient: func(grad, theta []float64, rows []int, key uint64) float64 {
		return p.Add(grad, theta, rows, key, false)
	}}
	if p.Family.Terms != nil {
		terms = p.Family.Terms()
	} else if p.Sparse != nil {
		terms.Support = p.Sparse.Support
	}
	if p.Spans != nil {
		terms.Spans = p.Spans.Spans
	}
	terms.Penalty, terms.Seed = p.Penalty, p.Env.Seed
	return terms
}

// Join pools the rows of the ranks, and checks that all were asked for one run.
func (p *Problem) Join(group *cluster.Group, observeEvery int) error {
	if group == nil {
		return nil
	}
	if p.Family.NoCluster != nil {
		return p.Family.NoCluster
	}
	s := &p.Settings
	for _, setting := range []struct {
		name  string
		value any
	}{
		{"the number of parameters", p.Dim}, {"Iterations", s.Iterations}, {"Epochs", s.Epochs}, {"BatchSize", s.BatchSize},
		{"Tolerance", s.Tolerance}, {"Seed", s.Seed}, {"Sampling", s.Order}, {"LocalSteps", s.LocalSteps},
		{"ObserveEvery", observeEvery}, {"whether there is a Checkpoint", s.Checkpoint != nil}, {"the start", loop.Sketch(p.Start)},
		{"the penalty", [][]float64{loop.Sketch(p.Penalty.L1), loop.Sketch(p.Penalty.L2)}},
	} {
		all, err := group.GatherBytes(fmt.Append(nil, setting.value))
		if err != nil {
			return err
		}
		for rank, theirs := range all {
			if string(theirs) != string(all[0]) {
				return fmt.Errorf("sgd: ranks 0 and %d differ in %s; all must make the same call", rank, setting.name)
			}
		}
	}
	rows := []float64{float64(p.Rows)}
	if err := group.Sum(rows); err != nil {
		return err
	}
	p.Env.Group, p.Total = group, int(rows[0])
	if p.Total == 0 {
		return errors.New("sgd: the objective has no rows on any rank")
	}
	return nil
}
