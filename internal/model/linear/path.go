package linear

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// A path is what an Objective keeps from one run to the next, while its penalty falls.
type path struct {
	points  int
	penalty objective.Part // at a strength of 1
	loss    *Loss          // before any unknown of its own was found
	unknown float64        // as it was last found

	solver *Solver
	units  []float64
	scaled table.Table // X in those units
}

// BeginPath readies the Objective for runs at that many strengths, one after the other.
func (o *Objective) BeginPath(points int) {
	o.path = &path{points: points, penalty: o.Penalty(), loss: o.Loss}
}

// SetStrength makes the penalty that multiple of the one that the path began with.
func (o *Objective) SetStrength(strength float64) error {
	o.L1, o.L2, o.Loss = strength*o.path.penalty.L1, strength*o.path.penalty.L2, o.path.loss
	return o.Loss.CheckPenalty(o.L1, o.L2)
}

// solver returns a Solver of p at the start. Along a path it is the last one, if that is where
// it stands and what it has learnt holds.
func (o *Objective) solver(p *Problem, env *loop.Env, start []float64) (s *Solver, err error) {
	if o.path == nil || o.path.points == 1 || p.Loss.Kinked() || !p.rests() && !p.ridgeIsDirect(env) {
		return NewSolver(p, env, start, 1)
	}
	s = o.path.solver
	if s == nil || s.Loss != p.Loss || !slices.Equal(s.own()[s.padding():], start) {
		o.path.solver, err = NewSolver(p, env, start, o.path.points)
		return o.path.solver, err
	}
	s.join(env)
	s.repenalise(p)
	if s.basis != nil {
		s.basis.own.join(env)
		s.basis.own.L1, s.basis.own.L2, s.basis.own.uneven = p.L1, p.L2, p.uneven
	}
	return s, nil
}

// ridgeIsDirect reports whether one factor of the data's own columns suits a problem that has only an L2.
func (p *Problem) ridgeIsDirect(env *loop.Env) bool {
	if p.Outputs > 1 || p.X.Cols >= p.X.Rows {
		return false
	}
	s := newPlainShard(p, env)
	return (s.X.Sparse == nil || factorCost(s.X.Cols) < cheapPasses*s.passTime()) && s.ridgeSuffices()
}

// divided returns a copy of x with each column divided by its unit. A path, if there is one, makes it only once.
func (p *path) divided(x *table.Table, units []float64) table.Table {
	if p == nil {
		return x.DivideColumns(units)
	}
	if !slices.Equal(p.units, units) {
		p.units, p.scaled = units, x.DivideColumns(units)
	}
	return p.scaled
}

// Strengths returns a path's default multiples of the penalty. With an L1 they are glmnet's. An L2 alone never
// clears a column, so it begins far above the losses' curvature, and ends as far below it as an L1 would fall.
func (o *Objective) Strengths(env *loop.Env) ([]float64, error) {
	const (
		points             = 100
		tallFall, wideFall = 1e-4, 1e-2 // wide data are fitted exactly long before the penalty is gone
		ridgeRise          = 1e3
		margin             = 1 + 1e-9 // so that rounding lets no column in
	)
	pulls, curvature, err := o.nullPulls(env)
	if err != nil {
		return nil, err
	}
	fall := tallFall
	if o.X.Rows < o.X.Cols {
		fall = wideFall
	}
	var top, bottom float64
	if o.L1 > 0 {
		top = margin * cmp.Or(slices.Max(pulls)/o.L1, 1)
		bottom = fall * top
	} else {
		least, most, err := o.varianceRange(env)
		if err != nil {
			return nil, err
		}
		top = ridgeRise * curvature * most * max(1, float64(o.X.Cols)/float64(o.X.Rows)) / o.L2
		bottom = fall * curvature * least / o.L2
	}
	if !(bottom > 0 && table.Finite(top)) {
		return nil, errors.New("sgd: the data give the penalty no scale to begin from; list the strengths")
	}
	return floats.LogSpan(make([]float64, points), top, bottom), nil
}

// varianceRange returns the least and the most variance of a penalised column, over its factor of the L2.
func (o *Objective) varianceRange(env *loop.Env) (least, most float64, err error) {
	spreads := o.spreads
	if spreads == nil {
		spreads, err = o.findSpreads(env)
	}
	least = math.Inf(1)
	for j, spread := range spreads {
		if weight := o.weight(j, 2); weight > 0 {
			least, most = min(least, spread*spread/weight), max(most, spread*spread/weight)
		}
	}
	return least, most, err
}

// nullPulls fits the model of the columns that have no penalty. It returns the L1 that would
// just hold each of the others at zero there, and the losses' mean curvature.
func (o *Objective) nullPulls(env *loop.Env) (pulls []float64, curvature float64, err error) {
	null, err := o.fitUnpenalised(env)
	if err != nil {
		return nil, 0, err
	}
	s, outputs := newPlainShard(&o.Problem, env), o.Outputs
	grad := make([]float64, s.dim())
	s.pass(grad, func(sum []float64, b block) {
		z := b.of(null.at.z, outputs)
		null.method.losses(b, b.curvature[:len(z)], z)
		s.accumulate(b, sum[:outputs], sum[outputs:], s.rowsOf(b), s.weigh(b, b.slope))
	})
	if s.err == nil && table.FirstNonFinite(grad) >= 0 {
		s.fail(cmp.Or(s.X.CheckFinite("Data.X"), errNotFinite))
	}
	pulls = make([]float64, o.X.Cols)
	for j := range pulls {
		lower, upper := o.perColumn.bounds(j)
		for k, g := range s.column(grad, j) {
			g -= s.centre[j] * grad[k]
			if o.weight(j, 1) > 0 && (g > 0 && lower < 0 || g < 0 && upper > 0) {
				pulls[j] = max(pulls[j], math.Abs(g)/o.weight(j, 1))
			}
		}
	}
	curvature = simd.Sum(null.at.curvature) / float64(len(null.at.curvature))
	if o.Loss.Kinked() { // that of the parabola with the same slope and value
		curvature = null.at.slope * null.at.slope / (2 * null.scale())
	}
	return pulls, curvature, s.err
}

// fitUnpenalised returns the solver, at its optimum, of the intercepts and the columns whose factor is zero.
func (o *Objective) fitUnpenalised(env *loop.Env) (*Solver, error) {
	var free []int
	for j, factor := range o.perColumn.Factors {
		if factor == 0 {
			free = append(free, j)
		}
	}
	if len(free) == o.X.Cols {
		return nil, errors.New("sgd: every one of PerColumn.Factors is zero, so there is no penalty to vary")
	}
	return o.fitColumns(env, free, nil)
}
