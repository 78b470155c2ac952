package linear

import (
	"errors"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/loss"
)

// Flaws lists, by their places in θ, the parameters whose values mean nothing.
type Flaws struct {
	Aliased   []int // the column is a linear combination of earlier ones
	Separated []int // the value rests only on rows that are predicted perfectly
}

// Diagnose returns the flaws of theta, the optimum of a Problem with no penalty,
// and moves what the aliased parameters hold to the others. A Problem too wide for
// a Hessian is not examined.
func (p *Problem) Diagnose(env *loop.Env, theta []float64) (flaws Flaws, err error) {
	if (p.X.Cols+1)*p.Outputs > maxDirect {
		return flaws, nil
	}
	s := newShard(p, env)
	at := s.pointAt(s.padded(theta))
	unsaturated := s.unsaturated(at)
	// Nearly always, a sample shows that all is well.
	if len(s.nulls(s.sampleGram(unsaturated, leastRows*float64(s.dim())), nil)) == 0 {
		return flaws, s.err
	}
	whole := s.sampleGram(allRows, s.size)
	aliases := s.nulls(whole, nil)
	var dependent []int
	for _, alias := range aliases {
		dependent = append(dependent, alias.Column-s.padding())
	}
	if dropped := s.dropAliases(at, aliases); dropped != nil && s.err == nil {
		flaws.Aliased = dependent
		copy(theta, dropped[s.padding():])
	}
	if s.Loss.saturates() {
		flaws.Separated = s.separated(whole, s.sampleGram(unsaturated, s.size), dependent)
	}
	return flaws, s.err
}

// separated returns the places in θ that can move without changing any unsaturated row,
// given the Gram matrices of all rows and of those.
func (s *shard) separated(whole, unsaturated dense.Matrix, aliased []int) (places []int) {
	const leastPart = 1e-6 // in such a move, below which it is rounding
	size := func(a int) float64 { return math.Sqrt(whole.Row(a)[a]) }
	moves, change := make([]bool, s.dim()), make([]float64, s.dim())
	for _, null := range s.nulls(unsaturated, aliased) {
		s.uncentre(change, null.Vector, dense.Sequence[int](s.X.Cols))
		for a, v := range change {
			unseen := unsaturated.Row(a)[a] == 0 && size(a) > 0 // even an alias, if it is the rare level itself
			moves[a] = moves[a] || unseen || math.Abs(v)*size(a) > leastPart*size(null.Column)
		}
	}
	for place, moves := range moves[s.padding():] {
		if moves {
			places = append(places, place)
		}
	}
	return places
}

// Columns returns the columns of X that those places in θ belong to.
func (p *Problem) Columns(places []int) (columns []int) {
	for _, a := range places {
		if a >= p.First() {
			columns = append(columns, (a-p.First())/p.Outputs)
		}
	}
	return slices.Compact(columns)
}

// allRows is the coupling that counts each row once.
func allRows(dst []float64, _ []int, _, _ int) {
	for r := range dst {
		dst[r] = 1
	}
}

// unsaturated returns the coupling that counts each row once, unless its curvature has faded out.
func (s *shard) unsaturated(at *point) coupling {
	const mostFaded = 1e-6 // of a row's weight
	if !s.Loss.saturates() {
		return allRows
	}
	traces, curvature := s.traces(at.curvature), s.hessian(at.curvature)
	typical := s.meanOfBlocks(func(b block) float64 { return simd.Sum(b.of(traces, 1)) })
	faded := dense.Singular * s.n * max(typical, math.Abs(at.value))
	return func(dst []float64, rows []int, k, l int) {
		curvature(dst, rows, k, l)
		for r, i := range rows {
			dst[r] = max(sign(dst[r]-min(faded, mostFaded*s.Weight(i))), 0)
		}
	}
}

// nulls returns the directions in which a Gram matrix is singular, among the identified parameters.
func (s *shard) nulls(gram dense.Matrix, fixed []int) []dense.Null {
	if s.err != nil {
		return nil
	}
	factor, err := dense.Factorize(s.env.Ctx, gram, s.identified(fixed))
	if err != nil {
		s.fail(err)
		return nil
	}
	return factor.Nulls
}

// identified returns the parameters that are free, less those at the fixed places
// of θ. The softmax sees only differences, so its first class is the reference.
func (s *shard) identified(fixed []int) []int {
	return slices.DeleteFunc(dense.Sequence[int](s.dim())[s.padding():], func(a int) bool {
		return s.Softmax() && a%s.Outputs == 0 || slices.Contains(fixed, a-s.padding())
	})
}

// dropAliases returns the point's θ, moved along the aliases until their own coefficients
// are zero. It returns nil if that raises F, as it may if they are only nearly aliases.
func (s *shard) dropAliases(at *point, aliases []dense.Null) []float64 {
	const relativeRise, absoluteRise = 1e-10, 1e-20 // that rounding explains
	outputs, theta := s.Outputs, slices.Clone(at.theta)
	centred, change := make([]float64, s.dim()), make([]float64, s.dim())
	for _, alias := range aliases {
		excess := theta[alias.Column]
		if s.Softmax() {
			excess -= theta[alias.Column/outputs*outputs]
		}
		simd.Axpy(-excess, alias.Vector, centred)
	}
	if allZero(centred) {
		return theta
	}
	s.uncentre(change, centred, dense.Sequence[int](s.X.Cols))
	simd.Axpy(1, change, theta)
	s.recentre(theta)
	for _, alias := range aliases {
		clear(s.column(theta, alias.Column/outputs-1))
	}
	if s.pointAt(theta).value <= at.value+relativeRise*math.Abs(at.value)+absoluteRise {
		return theta
	}
	return nil
}

// ErrSeparated means that a logistic model has no optimum.
var ErrSeparated = errors.New("sgd: the classes are completely separated, so no finite coefficients are best; " +
	"set an L2, such as 1e-4")

// checkSeparation fails if θ proves that a logistic model has no optimum.
func (s *Solver) checkSeparation() {
	const (
		suspect     = 0.1 / nullShare // times the floor: F is down to a tenth of the null model's
		leastMargin = 1e-6            // clear of rounding
	)
	if s.Link() != loss.Logit || s.L1 > 0 || s.L2 > 0 || s.at.exact > suspect*s.floor {
		return
	}
	wrong := s.mean(func(i int) float64 {
		if s.margin(i) > leastMargin {
			return 0
		}
		return 1
	})
	if wrong == 0 {
		s.fail(ErrSeparated)
	}
}

// margin returns how far row i's own class is ahead of the others, without its offset.
func (s *Solver) margin(i int) float64 {
	if s.Outputs == 1 {
		return s.Y[i] * (s.at.z[i] - s.offset(i))
	}
	z, own, margin := s.at.z[i*s.Outputs:][:s.Outputs], s.class(i), math.Inf(1)
	for k := range z {
		if k != own {
			margin = min(margin, z[own]-z[k])
		}
	}
	return margin
}
