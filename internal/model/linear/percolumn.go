package linear

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/floats/scalar"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/engine"
	"github.com/sgd/sgd/internal/objective"
)

// PerColumn is an sgd.PerColumn.
type PerColumn struct{ Factors, Lower, Upper []float64 }

func (c PerColumn) check(columns int) error {
	for k, values := range [][]float64{c.Factors, c.Lower, c.Upper} {
		if values != nil && len(values) != columns {
			return fmt.Errorf("sgd: PerColumn.%s has %d values, but Data.X has %d columns",
				[...]string{"Factors", "Lower", "Upper"}[k], len(values), columns)
		}
	}
	for j, factor := range c.Factors {
		if !(factor >= 0 && table.Finite(factor)) {
			return check.Size(fmt.Sprintf("PerColumn.Factors[%d]", j), factor)
		}
	}
	for j := 0; j < columns && c.bounded(); j++ {
		if lower, upper := c.bounds(j); !(lower <= upper) || math.IsInf(lower, 1) || math.IsInf(upper, -1) {
			return fmt.Errorf("sgd: PerColumn.Lower and Upper leave column %d (counted from 0) no value: [%v, %v]", j, lower, upper)
		}
	}
	return nil
}

func (c PerColumn) bounded() bool { return c.Lower != nil || c.Upper != nil }

func (c PerColumn) bounds(j int) (lower, upper float64) {
	return entryOr(c.Lower, j, math.Inf(-1)), entryOr(c.Upper, j, math.Inf(1))
}

// entryOr returns x[j], or the default if x is nil.
func entryOr(x []float64, j int, absent float64) float64 {
	if x == nil {
		return absent
	}
	return x[j]
}

// Weigh gives each column its share of the penalty and its bounds, once the Objective has its rows.
func (o *Objective) Weigh(group *cluster.Group, standardize bool, c PerColumn) (err error) {
	if err := c.check(o.X.Cols); err != nil {
		return err
	}
	if !slices.ContainsFunc(c.Lower, table.Finite) && !slices.ContainsFunc(c.Upper, table.Finite) {
		c.Lower, c.Upper = nil, nil
	}
	o.perColumn, o.shared = c, group != nil
	if standardize {
		o.spreads, err = o.findSpreads(&loop.Env{Ctx: context.Background(), Group: group})
	}
	return err
}

// Plain reports whether all columns have the same penalty, and no bounds.
func (o *Objective) Plain() bool {
	return o.spreads == nil && o.perColumn.Factors == nil && !o.perColumn.bounded()
}

// Spreads returns what the columns are standardised by, or nil if they are not.
func (o *Objective) Spreads() []float64 { return o.spreads }

// findSpreads returns each column's standard deviation, under the rows' weights. A constant column
// has its size instead, or 1.
func (p *Problem) findSpreads(env *loop.Env) ([]float64, error) {
	const rounding = 1e-28 // a variance, relative to the squared mean, that the last bits of equal values can cause
	centred := *p
	centred.Intercept = true
	s, cols := newPlainShard(&centred, env), p.X.Cols
	sums := make([]float64, 3*cols)
	s.pass(sums, func(sum []float64, b block) {
		first, second := sum[:cols], sum[cols:2*cols]
		for i := b.lo; i < b.hi; i++ {
			if s.X.Sparse == nil {
				simd.AddMoments(s.X.Row(i), s.centre, s.Weight(i), first, second, sum[2*cols:])
				continue
			}
			for j, v := range s.X.Entries(i) {
				first[j] += s.Weight(i) * (v - s.centre[j])
			}
			s.addSquares(second, i, s.Weight(i))
		}
	})
	if s.err == nil && table.FirstNonFinite(sums) >= 0 {
		s.fail(cmp.Or(env.Group.Finish(s.X.CheckFinite("Data.X")), errNotFinite))
	}
	spreads := make([]float64, cols)
	for j := range spreads {
		shift, square := sums[j], sums[cols+j]
		mean, variance := s.centre[j]+shift, square-shift*shift
		spreads[j] = cmp.Or(math.Abs(mean), 1)
		if variance > dense.Singular*square+rounding*mean*mean {
			spreads[j] = math.Sqrt(variance)
		}
	}
	return spreads, s.err
}

// weight returns the factor of column j's L1, for a power of 1, or of its L2, for a power of 2.
func (o *Objective) weight(j, power int) float64 {
	spread := entryOr(o.spreads, j, 1)
	if power == 2 {
		spread *= spread
	}
	return entryOr(o.perColumn.Factors, j, 1) * spread
}

// Penalty returns J and the bounds, which leave the intercepts alone.
func (o *Objective) Penalty() objective.Part {
	if o.path != nil {
		part := o.path.penalty
		part.L1, part.L2 = o.L1, o.L2
		return part
	}
	spelt := func(intercepts float64, column func(j int) float64) []float64 {
		x := make([]float64, o.Dim())
		for k := range o.First() {
			x[k] = intercepts
		}
		for j, coefficients := 0, x[o.First():]; j < o.X.Cols; j++ {
			for k := range o.Outputs {
				coefficients[j*o.Outputs+k] = column(j)
			}
		}
		return x
	}
	part, c := objective.Part{L1: o.L1, L2: o.L2}, o.perColumn
	if o.L1+o.L2 > 0 && (o.Intercept || !o.Plain()) {
		part.Scale = spelt(0, func(j int) float64 { return o.weight(j, 1) })
	}
	if o.L2 > 0 && o.spreads != nil {
		part.L2Scale = spelt(0, func(j int) float64 { return o.weight(j, 2) })
	}
	if c.Lower != nil {
		part.Lower = spelt(math.Inf(-1), func(j int) float64 { return c.Lower[j] })
	}
	if c.Upper != nil {
		part.Upper = spelt(math.Inf(1), func(j int) float64 { return c.Upper[j] })
	}
	return part
}

// A starter returns a solver at a start.
type starter = func(env *loop.Env, start []float64) (loop.Solver, error)

// unevenSolver returns the best solver for a penalty that differs between the columns or has bounds, or nil if there is none.
func (o *Objective) unevenSolver(penalty objective.Penalty) starter {
	rescaled := o.rescaledSolver(penalty)
	freeIntercepts := true
	for k := range o.First() {
		unbounded := penalty.Lower == nil || math.IsInf(penalty.Lower[k], -1) && math.IsInf(penalty.Upper[k], 1)
		freeIntercepts = freeIntercepts && unbounded && engine.Entry(penalty.L1, k) == 0 && engine.Entry(penalty.L2, k) == 0
	}
	takes := rescaled != nil || !o.shared && freeIntercepts && penalty.Project == nil
	if o.Loss.Kinked() { // whose dual is quickest on an even penalty
		takes = takes && rescaled == nil
	}
	if o.Loss.unshaped == nil && !takes {
		return rescaled
	}
	p := o.withPenalty(penalty)
	return func(env *loop.Env, start []float64) (loop.Solver, error) {
		if rescaled != nil && !p.rests() && !p.ridgeNeedsNoBasis(env) {
			return rescaled(env, start)
		}
		return o.solver(p, env, start)
	}
}

// withPenalty returns the Problem under an uneven penalty of θ.
func (p Problem) withPenalty(penalty objective.Penalty) *Problem {
	p.uneven, p.L1, p.L2 = penalty, 0, 0
	if !p.Intercept {
		p.uneven = mapPenalty(penalty, func(x []float64) []float64 { return append(make([]float64, p.Outputs), x...) })
	}
	if penalty.L1 != nil {
		p.L1 = floats.Max(penalty.L1)
	}
	if penalty.L2 != nil {
		p.L2 = floats.Max(penalty.L2)
	}
	return &p
}

// ridgeNeedsNoBasis reports whether an uneven L2 is served as well as an even one, which the dual and a rotation need.
func (p *Problem) ridgeNeedsNoBasis(env *loop.Env) bool {
	s := newPlainShard(p, env)
	return s.stored == float64(s.X.Cols) && s.stored < s.n && s.ridgeSuffices()
}

// rescaledSolver returns a Solver on columns in whose units the penalty is even, or nil if there are none.
func (o *Objective) rescaledSolver(p objective.Penalty) starter {
	if o.Plain() || p.Lower != nil || p.Project != nil {
		return nil
	}
	units := make([]float64, o.X.Cols)
	for j := range units {
		units[j] = o.weight(j, 1)
		if p.L1 == nil {
			units[j] = math.Sqrt(o.weight(j, 2))
		}
	}
	l1, evenL1 := o.evenIn(units, p.L1, 1)
	l2, evenL2 := o.evenIn(units, p.L2, 2)
	if !evenL1 || !evenL2 || slices.Contains(units, 0) {
		return nil
	}
	return func(env *loop.Env, start []float64) (loop.Solver, error) {
		return o.newRescaled(units, l1, l2, env, start)
	}
}

// evenIn is uniform for weights that are divided by that power of the columns' units.
func (p *Problem) evenIn(units, weights []float64, power int) (weight float64, ok bool) {
	const rounding = 1e-14
	for at, w := range weights {
		if at >= p.First() {
			for range power {
				w /= units[(at-p.First())/p.Outputs]
			}
		}
		if at == p.First() {
			weight = w
		}
		if !scalar.EqualWithinRel(w, weight, rounding) {
			return 0, false
		}
	}
	return weight, true
}

// A rescaled Solver works on a copy of the columns, each divided by its unit.
type rescaled struct {
	*Solver
	units []float64 // of each parameter; nil for ones
}

func (o *Objective) newRescaled(units []float64, l1, l2 float64, env *loop.Env, start []float64) (_ *rescaled, err error) {
	p, r := o.Problem, new(rescaled)
	p.L1, p.L2 = l1, l2
	if units != nil {
		p.X, r.units = o.path.divided(&o.X, units), repeatAfter(0, 1, o.First())
		for _, unit := range units {
			for range o.Outputs {
				r.units = append(r.units, unit)
			}
		}
		start = floats.MulTo(make([]float64, len(start)), start, r.units)
	}
	r.Solver, err = NewSolver(&p, env, start, 1)
	return r, err
}

// Read implements loop.Solver.
func (r *rescaled) Read(theta []float64) {
	r.Solver.Read(theta)
	if r.units != nil {
		floats.Div(theta, r.units)
	}
}
