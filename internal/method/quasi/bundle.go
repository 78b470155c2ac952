package quasi

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/data/table"
)

// A bundle is a set of planes that touch F. Where F is convex it lies above them all, and so above
// any weighted mean of them. A mean that is level, and nearly as high as the lowest F, proves an
// optimum at a kink, where no single gradient is small.
type bundle struct {
	*audit
	planes  []point // each with the whole slope of F
	weights []float64
}

// mostKinked is the most parameters for a bundle, which needs more planes than that and weighs them in cubic time.
const mostKinked = 100

// searchKinks is the proximal bundle method. It reports whether it has proved the lowest point an optimum.
func (a *audit) searchKinks() (proved bool) {
	const (
		widen  = 10  // the reach, once the planes promise nothing within it
		beyond = 100 // it ends so far out that even a slope which hides the target would show
	)
	dim, penalty := len(a.start), &a.problem.Penalty
	if dim > mostKinked || penalty.Lower != nil || penalty.Project != nil {
		return false
	}
	b, reach := bundle{audit: a}, a.tolerance
	b.add(a.lowest)
	b.weights[0] = 1
	for round := 0; round < 100+20*dim && a.err == nil; round++ {
		step, gain := b.propose(reach)
		before := a.lowest.value
		switch {
		case gain <= refuting*a.target && reach*a.target >= beyond*a.height():
			return true
		case gain <= refuting*a.target:
			reach *= widen
		case math.IsInf(a.tryFrom(a.lowest.theta, step, 1), 1):
			reach /= widen
		case a.lowest.value <= before-gain: // the planes hold that far, as a step along one gains twice that
			reach *= 2
			b.add(a.probe)
		default:
			b.add(a.probe)
		}
	}
	return false
}

// add takes in the plane that touches F at a point. If there are many, it drops the oldest that has no weight.
func (b *bundle) add(p point) {
	p = p.clone()
	for j, l1 := range b.problem.Penalty.L1 {
		p.grad[j] += math.Copysign(l1, p.theta[j])
	}
	if k := slices.Index(b.weights, 0); k >= 0 && len(b.planes) > 10+2*len(p.theta) {
		b.planes, b.weights = slices.Delete(b.planes, k, k+1), slices.Delete(b.weights, k, k+1)
	}
	b.planes, b.weights = append(b.planes, p), append(b.weights, 0)
}

// propose returns the step that the planes favour within a reach, and the most that it can gain.
// Lengths are measured by the planes' own slopes, so that no change of units or axes matters.
func (b *bundle) propose(reach float64) (step []float64, gain float64) {
	const leastSingular = 1e-13 // as a share of the largest: rounding
	n, dim := len(b.planes), len(b.start)
	drops, roots, units := make([]float64, n), make([]float64, n), make([]float64, dim)
	slopes := mat.NewDense(n, dim, nil)
	for k, p := range b.planes {
		height := p.value + floats.Dot(p.grad, floats.SubTo(units, b.lowest.theta, p.theta))
		drops[k] = math.Abs(b.lowest.value - height)
		roots[k] = math.Sqrt(b.height() + drops[k]) // so that a steep plane from far off does not set the scale
		floats.ScaleTo(slopes.RawRowView(k), 1/roots[k], p.grad)
	}
	for j := range units {
		units[j] = cmp.Or(mat.Norm(slopes.ColView(j), 2), 1)
	}
	slopes.Apply(func(_, j int, g float64) float64 { return g / units[j] }, slopes)
	var svd mat.SVD
	if table.FirstNonFinite(slopes.RawMatrix().Data) >= 0 || !svd.Factorize(slopes, mat.SVDThin) || svd.Rank(leastSingular) == 0 {
		return make([]float64, dim), math.NaN()
	}
	var u, white, products mat.Dense
	svd.UTo(&u)
	rank := svd.Rank(leastSingular)
	white.Apply(func(k, _ int, x float64) float64 { return roots[k] * x }, u.Slice(0, n, 0, rank))
	products.Mul(&white, white.T())
	products.Scale(reach, &products)
	b.weigh(dense.Matrix{N: n, Data: products.RawMatrix().Data}, drops)

	var mean, move mat.VecDense
	mean.MulVec(white.T(), mat.NewVecDense(n, b.weights))
	svd.SolveVecTo(&move, mat.NewVecDense(n, floats.MulTo(roots, roots, b.weights)), rank)
	step = floats.DivTo(units, move.RawVector().Data, units)
	floats.Scale(-reach, step)
	return step, floats.Dot(b.weights, drops) + reach*mat.Dot(&mean, &mean)/2
}

// weigh sets the weights w, which sum to 1, to minimise wᵀ·drops + ½·wᵀ·products·w. It overwrites products.
func (b *bundle) weigh(products dense.Matrix, drops []float64) {
	const firmness = 100 // in sizes of F, of the penalty that keeps the sum near 1
	n, penalty := len(drops), firmness*b.height()
	floats.AddConst(penalty, products.Data)
	q := dense.Quadratic{
		H: products, X: b.weights, Grad: make([]float64, n), Scale: b.target,
		Lower: make([]float64, n), Upper: slices.Repeat([]float64{math.Inf(1)}, n),
	}
	for k, drop := range drops {
		q.Grad[k] = floats.Dot(products.Row(k), b.weights) + drop - penalty
	}
	var best dense.Step
	best, b.err = q.Minimise(b.problem.Env.Ctx)
	if b.err == nil {
		floats.Add(b.weights, best.D)
	}
	floats.Scale(1/floats.Sum(b.weights), b.weights)
}
