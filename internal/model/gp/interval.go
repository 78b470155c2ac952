package gp

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/compute/parallel"
)

// specOf returns the Spec that estimates β and some parameters from a field's values, and holds the others there.
func specOf(f Field, estimated func(parameter) bool) Spec {
	spec, held := Spec{start: &f}, f.clone()
	for _, q := range f.parameters() {
		if estimated(q) {
			*q.in(&held) = 0
		}
	}
	for t, term := range held.Terms {
		family := covariance.Matern{}
		switch term.Shape {
		case covariance.GaussianShape:
			family = covariance.Gaussian{}.Terms()[0]
		case covariance.SphericalShape:
			family = covariance.Spherical{}.Terms()[0]
		default:
			family.Smoothness = term.Smoothness
		}
		family.Variance, family.Range, family.Anisotropy = term.Variance, term.Range, &covariance.Anisotropy{Ratio: term.Ratio}
		if !estimated(parameter{kind: angle, term: t}) {
			family.Anisotropy.Angle = &term.Angle
		}
		spec.Terms = append(spec.Terms, family)
	}
	spec.Further = held.Further
	if !estimated(parameter{kind: nugget}) {
		spec.Nugget = &f.Nugget
	}
	return spec
}

// Interval returns the values of one of the estimated parameters that a likelihood-ratio test at the
// level accepts, with the others fitted anew at each. The likelihood is the restricted one, without which a long
// range is thought too short. For an element of β it is Student's interval at that likelihood's maximum.
func Interval(ctx context.Context, pool *parallel.Pool, f Field, data Data, estimated func(string) bool, name string,
	level float64) (low, high float64, err error) {
	spec := specOf(f, func(q parameter) bool { return estimated(q.name()) })
	spec.Restricted = estimated("Beta[0]")
	if !spec.Restricted {
		spec.Beta = f.Beta
	}
	p, err := NewProblem(ctx, pool, spec, data)
	if err != nil {
		return 0, 0, err
	}
	i := slices.Index(p.names(), name)
	if i < 0 {
		return 0, 0, fmt.Errorf("sgd: %q is not among the estimated parameters, %q", name, p.names())
	}
	top := p.climb(ctx, pool, p.start, anyParameter, 2*climbSteps, enough)
	est, err := p.Estimate(ctx, pool, top.theta)
	if err != nil {
		return 0, 0, err
	}
	if i < p.mean.columns {
		freedom, err := p.freedom(ctx, pool, top.theta, i)
		if err != nil {
			return 0, 0, err
		}
		half := distuv.StudentsT{Sigma: est.StdErr[name], Nu: freedom}.Quantile((1 + level) / 2)
		return est.Beta[i] - half, est.Beta[i] + half, ctx.Err()
	}
	q := p.free[i-p.mean.columns]
	if q.kind == angle { // keep the interval about the model's angle
		top.theta[i] -= math.Pi * math.Round((top.theta[i]-p.start[i])/math.Pi)
	}
	z := distuv.UnitNormal.Quantile((1 + level) / 2)
	step := 1.0
	if stdErr, ok := est.StdErr[name]; ok {
		step = min(step, z*stdErr/q.slope(top.theta[i]))
	}
	return p.bound(ctx, pool, top, i, z, -step), p.bound(ctx, pool, top, i, z, step), ctx.Err()
}

// freedom returns the degrees of freedom of the variance v of element j of β, which are 2v²/Var(v) (Satterthwaite, 1946).
func (p *Problem) freedom(ctx context.Context, pool *parallel.Pool, theta []float64, j int) (float64, error) {
	e, err := p.evaluateStart(ctx, pool, theta, nil)
	if err != nil {
		return 0, err
	}
	inverse, err := invert(ctx, e.information, make([]bool, p.Dim()))
	if err != nil {
		return 0, err
	}
	columns, spread := p.mean.columns, mat.NewDense(p.Dim(), p.Dim(), inverse.Data)
	row := mat.Row(nil, j, p.mean.toBeta)
	u, change := mat.NewVecDense(columns, multiply(spread.Slice(0, columns, 0, columns), row)), mat.NewVecDense(p.Dim(), nil)
	v := floats.Dot(row, u.RawVector().Data)
	for a := range p.free { // the derivative of log v
		slopes := mat.NewDense(columns, columns, e.slopes[a*columns*columns:][:columns*columns])
		change.SetVec(columns+a, -2*mat.Inner(u, slopes, u)/v)
	}
	if len(p.free) == 0 { // v is known
		return math.MaxInt32, nil
	}
	return max(1, min(2*p.sitesPerTerm()/mat.Inner(change, spread, change), float64(len(p.rows)-columns))), nil
}

// bound follows the profile likelihood of element i of θ from its top, in steps that double, to where the
// root of the deviance is z. It returns the parameter there, or its own limit if there is no such place.
func (p *Problem) bound(ctx context.Context, pool *parallel.Pool, top peak, i int, z, step float64) float64 {
	const tolerance, mostRefinements = 0.01, 20 // in the root: the level is then right to about 0.1%
	q := p.free[i-p.mean.columns]
	least, most := q.limits()
	if q.kind == angle {
		least, most = top.theta[i]-math.Pi/2, top.theta[i]+math.Pi/2
	}
	root := func(at peak) float64 { return math.Sqrt(2 * max(at.loss-top.loss, 0)) }
	moved := func(from peak, to float64) peak {
		return p.climb(ctx, pool, p.along(ctx, pool, from.theta, i, to), func(r parameter) bool { return r != q }, climbSteps, enough)
	}
	inside, outside := top, top
	for ; root(outside) < z-tolerance && ctx.Err() == nil; step *= 2 {
		inside = outside
		if at := inside.theta[i]; step < 0 && at <= least || step > 0 && at >= most {
			return q.beyond(at, step)
		}
		outside = moved(inside, max(least, min(inside.theta[i]+step, most)))
	}
	at := outside
	for k := 0; k < mostRefinements && math.Abs(root(at)-z) > tolerance; k++ {
		const margin = 0.1 // of the bracket, so that it shrinks from both ends
		share := max(margin, min((z-root(inside))/(root(outside)-root(inside)), 1-margin))
		at = moved(inside, inside.theta[i]+share*(outside.theta[i]-inside.theta[i]))
		if root(at) < z {
			inside = at
		} else {
			outside = at
		}
	}
	return q.value(at.theta[i])
}

// along returns θ with element i at a value. If that is a range or a variance, the other moves
// with it along their ridge, where σ²/φ²ᵛ is constant, unless that fits worse.
func (p *Problem) along(ctx context.Context, pool *parallel.Pool, from []float64, i int, to float64) []float64 {
	theta, q := slices.Clone(from), p.free[i-p.mean.columns]
	theta[i] = to
	v, s, k := p.find(variance, q.term), p.find(scale, q.term), p.kernel(from)
	if k == nil || min(v, s) < 0 || i != v && i != s {
		return theta
	}
	ridge, power := slices.Clone(theta), 2*k.Terms[q.term].Smoothness
	if i == s {
		ridge[v] += (to - from[i]) * power
	} else {
		ridge[s] += (to - from[i]) / power
	}
	loss := func(theta []float64) float64 { return p.climb(ctx, pool, theta, anyParameter, 0, enough).loss }
	if loss(ridge) < loss(theta) {
		return ridge
	}
	return theta
}

// beyond returns the end of the parameter's values in the direction of a step from its limit.
func (p parameter) beyond(limit, step float64) float64 {
	switch {
	case p.kind == angle:
		return p.value(limit)
	case step < 0:
		return 0
	}
	return math.Inf(1)
}
