package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/model/linear"
)

// LinearObjective is the objective of a linear model. Its parameters are the
// intercepts, if there are any, and then each column's coefficients: one of each
// for every output.
type LinearObjective struct {
	problem linear.Problem
	spec    Linear
	classes []float64
	schema  *Schema
	cluster Cluster
	weight  float64 // of all ranks' rows
}

// load checks the data, and agrees on their shape with the other ranks.
func (o *LinearObjective) load(described *linear.Loss, data Data, group *cluster.Group) error {
	x, err := data.check(true)
	if err != nil {
		return err
	}
	weight := float64(x.Rows)
	if data.Weights != nil {
		weight = floats.Sum(data.Weights)
	}
	shards, err := group.Gather([]float64{float64(x.Rows), float64(x.Cols), weight})
	if err != nil {
		return err
	}
	rows := 0.0
	for _, shard := range shards {
		if shard[0] == 0 {
			continue
		}
		if rows > 0 && int(shard[1]) != x.Cols {
			return fmt.Errorf("sgd: Data.X has %d columns on one rank and %v on another", x.Cols, shard[1])
		}
		rows, x.Cols, o.weight = rows+shard[0], int(shard[1]), o.weight+shard[2]
	}
	switch {
	case rows == 0:
		return errors.New("sgd: the data have no rows")
	case x.Cols == 0:
		return errors.New("sgd: Data.X has no columns")
	case o.weight == 0 || !finite(o.weight, rows/o.weight):
		return fmt.Errorf("sgd: Data.Weights sum to %v", o.weight)
	}

	m, p := o.spec, &o.problem
	*p = linear.Problem{
		X: x, Weights: data.Weights, Offset: data.Offset, WeightScale: rows / o.weight,
		Loss: described, Outputs: 1, Intercept: !m.NoIntercept, L1: m.L1, L2: m.L2,
	}
	if m.Classify {
		if o.classes, err = data.classes(group); err != nil {
			return err
		}
		if len(o.classes) > 2 {
			p.Outputs = len(o.classes)
		}
	}
	if p.Y, err = o.targets(data); err != nil {
		return err
	}
	if start := m.WarmStart; start != nil {
		if err := start.check(x.Cols); err != nil {
			return fmt.Errorf("%w (in WarmStart)", err)
		}
		if !slices.Equal(start.Classes, o.classes) {
			return fmt.Errorf("sgd: WarmStart has the classes %v, but the data have %v", start.Classes, o.classes)
		}
	}
	return nil
}

// targets returns data.Y as the loss sees it.
func (o *LinearObjective) targets(data Data) ([]float64, error) {
	if err := o.problem.Loss.CheckTargets(data.Y); err != nil {
		return nil, err
	}
	if o.classes == nil || slices.Equal(o.classes, []float64{-1, 1}) {
		return data.Y, nil
	}
	targets := make([]float64, len(data.Y))
	if len(o.classes) == 2 {
		middle := o.classes[0]/2 + o.classes[1]/2
		for i, y := range data.Y {
			targets[i] = math.Copysign(1, y-middle)
		}
		return targets, nil
	}
	if data.Offset != nil {
		return nil, fmt.Errorf("sgd: Data.Offset needs a model with one output, but there are %d classes", len(o.classes))
	}
	for i, y := range data.Y {
		class, _ := slices.BinarySearch(o.classes, y)
		targets[i] = float64(class)
	}
	return targets, nil
}

// Size returns the number of rows.
func (o *LinearObjective) Size() int { return o.problem.X.Rows }

// Dim returns the number of parameters.
func (o *LinearObjective) Dim() int { return o.problem.Dim() }

// Start returns zeros, or the warm start.
func (o *LinearObjective) Start(seed uint64) []float64 {
	theta := make([]float64, o.Dim())
	if m := o.spec.WarmStart; m != nil {
		copy(theta[:o.problem.First()], m.Intercept)
		o.coefficients(theta).Copy(m.Coef.T())
	}
	return theta
}

// coefficients returns a view of θ, features × outputs.
func (o *LinearObjective) coefficients(theta []float64) *mat.Dense {
	return mat.NewDense(o.problem.X.Cols, o.problem.Outputs, theta[o.problem.First():])
}

// AddGradient adds ∇fᵢ(θ) to grad and returns fᵢ(θ).
func (o *LinearObjective) AddGradient(grad, theta []float64, i int) float64 {
	return o.problem.AddGradient(grad, theta, i)
}

// AddBatchGradient implements [BatchObjective].
func (o *LinearObjective) AddBatchGradient(grad, theta []float64, rows []int, _ uint64) float64 {
	if len(rows) == 1 {
		return o.problem.AddGradient(grad, theta, rows[0])
	}
	return o.problem.AddBatchGradient(grad, theta, rows)
}

// Penalty returns J, which leaves the intercepts alone.
func (o *LinearObjective) Penalty() Penalty {
	penalty := Penalty{L1: o.spec.L1, L2: o.spec.L2}
	if first := o.problem.First(); first > 0 && penalty.L1+penalty.L2 > 0 {
		penalty.Scale = slices.Repeat([]float64{1}, o.Dim())
		clear(penalty.Scale[:first])
	}
	return penalty
}

func (*LinearObjective) concurrent() {}

func (o *LinearObjective) sharded() bool { return o.cluster != nil }

func (o *LinearObjective) solver(env *loop.Env, start []float64) (loop.Solver, error) {
	return linear.NewSolver(&o.problem, env, start)
}

// fit minimises the objective and, if it has no penalty, looks for coefficients that mean nothing.
func (o *LinearObjective) fit(ctx context.Context, settings *Settings) (_ *LinearModel, flaws linear.Flaws, _ error) {
	result, err := fit(ctx, o, settings)
	if result == nil || result.Stop == Failed && result.Iterations == 0 || errors.Is(err, linear.ErrSeparated) {
		return nil, flaws, err
	}
	if err == nil && result.Stop == Converged && o.spec.L1 == 0 && o.spec.L2 == 0 {
		err = o.with(ctx, settings, func(env *loop.Env) (err error) {
			flaws, err = o.problem.Diagnose(env, result.Solution)
			return err
		})
	}
	model := o.model(result.Solution)
	model.Aliased, model.Separated, model.Result = o.problem.Columns(flaws.Aliased), o.problem.Columns(flaws.Separated), result
	return model, flaws, err
}

// with calls f with the workers and the ranks of the settings.
func (o *LinearObjective) with(ctx context.Context, settings *Settings, f func(*loop.Env) error) error {
	settings = cmp.Or(settings, &Settings{})
	env := &loop.Env{Ctx: ctx, Pool: parallel.New(settings.Workers), Group: newGroup(o.cluster), Seed: settings.Seed}
	defer env.Pool.Close()
	return env.Group.Finish(f(env))
}

// Model returns the model with the parameters theta.
func (o *LinearObjective) Model(theta []float64) (*LinearModel, error) {
	if err := checkTheta(o, theta); err != nil {
		return nil, err
	}
	return o.model(theta), nil
}

func (o *LinearObjective) model(theta []float64) *LinearModel {
	m := &LinearModel{
		Coef: mat.DenseCopyOf(o.coefficients(theta).T()), Intercept: make([]float64, o.problem.Outputs),
		Classes: slices.Clone(o.classes), Link: Link(o.problem.Link()), Schema: o.schema,
	}
	copy(m.Intercept, theta[:o.problem.First()])
	return m
}
