package linear

import (
	"errors"
	"math"
	"slices"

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
	s, err := newShard(p, env)
	if err != nil {
		return flaws, err
	}
	at, err := s.pointAt(s.whole(theta))
	if err != nil {
		return flaws, err
	}
	all := func(dst []float64, _ []int, _, _ int) { fill(dst, 1) }
	open, err := s.unsaturated(at, all)
	if err != nil {
		return flaws, err
	}
	// Nearly always, a sample shows that all is well.
	if nulls, _, err := s.nulls(open, 20*float64(s.dim()), nil); err != nil || len(nulls) == 0 {
		return flaws, err
	}
	aliases, whole, err := s.nulls(all, s.size, nil)
	if err != nil {
		return flaws, err
	}
	hidden := s.Outputs - s.First()
	var dependent []int
	for _, alias := range aliases {
		dependent = append(dependent, alias.column-hidden)
	}
	if exact, err := s.dropAliases(at, aliases); err != nil {
		return flaws, err
	} else if exact {
		flaws.Aliased = dependent
		copy(theta, at.theta[hidden:])
	}
	if !s.Loss.saturates() {
		return flaws, nil
	}

	runaways, rest, err := s.nulls(open, s.size, dependent)
	size := func(a int) float64 { return math.Sqrt(whole.row(a)[a]) }
	separated, change := make([]bool, s.dim()), make([]float64, s.dim())
	for _, runaway := range runaways {
		s.uncentred(change, runaway.vector, sequence(s.X.Cols))
		for a, v := range change {
			unseen := rest.row(a)[a] == 0 && size(a) > 0 // even an alias, if it is the rare level itself
			separated[a] = separated[a] || unseen || math.Abs(v)*size(a) > 1e-6*size(runaway.column)
		}
	}
	for a, is := range separated[hidden:] {
		if is {
			flaws.Separated = append(flaws.Separated, a)
		}
	}
	return flaws, err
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

// pointAt returns theta evaluated, with the loss as it is.
func (s *shard) pointAt(theta []float64) (*point, error) {
	plain := &Solver{shard: s}
	at := plain.newPoint()
	at.theta = theta
	return at, plain.evaluate(at)
}

// unsaturated returns the coupling that is all's, but for rows whose curvature has faded out.
func (s *shard) unsaturated(at *point, all coupling) (coupling, error) {
	if !s.Loss.saturates() {
		return all, nil
	}
	traces, curvature := s.traces(at.curvature), s.hessian(at.curvature)
	typical, err := s.mean(func(i int) float64 { return traces[i] })
	faded := 1e-13 * s.n * max(typical, math.Abs(at.value))
	return func(dst []float64, rows []int, k, l int) {
		curvature(dst, rows, k, l)
		for r, i := range rows {
			dst[r] = max(sign(dst[r]-min(faded, 1e-6*s.Weight(i))), 0)
		}
	}, err
}

// nulls returns the Gram matrix of about that many rows, and the directions in
// which it is singular among the parameters that are identified and not fixed.
func (s *shard) nulls(weight coupling, rows float64, fixed []int) ([]null, matrix, error) {
	gram, err := s.sampleGram(weight, rows)
	if err != nil {
		return nil, gram, err
	}
	c, err := factorize(s.env.Ctx, gram, s.identified(fixed))
	if err != nil {
		return nil, gram, err
	}
	return c.nulls, gram, nil
}

// identified returns the parameters that are free, less those at the fixed places
// of θ. The softmax sees only differences, so its first class is the reference.
func (s *shard) identified(fixed []int) []int {
	hidden := s.Outputs - s.First()
	return slices.DeleteFunc(sequence(s.dim())[hidden:], func(a int) bool {
		return s.Softmax() && a%s.Outputs == 0 || slices.Contains(fixed, a-hidden)
	})
}

// dropAliases moves the point along the aliases until their own coefficients are
// zero, unless that raises F, as it may if they are only nearly aliases.
func (s *shard) dropAliases(at *point, aliases []null) (exact bool, err error) {
	outputs, theta := s.Outputs, slices.Clone(at.theta)
	centred, change := make([]float64, s.dim()), make([]float64, s.dim())
	for _, alias := range aliases {
		excess := theta[alias.column]
		if s.Softmax() {
			excess -= theta[alias.column/outputs*outputs]
		}
		simd.Axpy(-excess, alias.vector, centred)
	}
	if largest(centred) == 0 {
		return true, nil
	}
	s.uncentred(change, centred, sequence(s.X.Cols))
	simd.Axpy(1, change, theta)
	s.recentre(theta)
	for _, alias := range aliases {
		clear(theta[alias.column/outputs*outputs:][:outputs])
	}
	moved, err := s.pointAt(theta)
	if exact = moved.value <= at.value+1e-10*math.Abs(at.value)+1e-20; exact {
		at.theta = theta
	}
	return exact, err
}

// ErrSeparated means that a logistic model has no optimum.
var ErrSeparated = errors.New("sgd: the classes are completely separated, so no finite coefficients are best; set an L2, such as 1e-4")

// checkSeparation returns an error if θ proves that a logistic model has no optimum.
func (s *Solver) checkSeparation() error {
	if s.Link() != loss.Logit || s.L1 > 0 || s.L2 > 0 || s.at.exact > 1e5*s.floor {
		return nil
	}
	wrong, err := s.mean(func(i int) float64 {
		z, margin := s.at.z[i*s.Outputs:][:s.Outputs], math.Inf(1)
		if s.Outputs == 1 {
			if margin = s.Y[i] * z[0]; s.Offset != nil {
				margin -= s.Y[i] * s.Offset[i]
			}
		}
		for k := range z {
			if own := s.class(i); s.Outputs > 1 && k != own {
				margin = min(margin, z[own]-z[k])
			}
		}
		if margin > 1e-6 {
			return 0
		}
		return s.Weight(i)
	})
	if err == nil && wrong == 0 {
		return ErrSeparated
	}
	return err
}
