package linear

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/simd"
	"github.com/sgd/sgd/loss"
)

// Diagnose names the columns whose coefficients mean nothing at theta, the optimum
// of a Problem with no penalty. An aliased column is a linear combination of
// earlier ones; its coefficients are moved to those, as far as that leaves F alone.
// A separated column's coefficient rests only on rows that are predicted perfectly.
// A Problem too wide for a Hessian is not examined.
func (p *Problem) Diagnose(env *loop.Env, theta []float64) (aliased, separated []int, err error) {
	s, err := newShard(p, env)
	if err != nil || s.dim() > maxDirect {
		return nil, nil, err
	}
	at, err := s.pointAt(s.whole(theta))
	if err != nil {
		return nil, nil, err
	}
	all := func(i, _, _ int) float64 { return sign(s.Weight(i)) }
	open, err := s.unsaturated(at, all)
	if err != nil {
		return nil, nil, err
	}
	// Nearly always, a sample shows that all is well.
	if nulls, _, err := s.nulls(open, 20*float64(s.dim())); err != nil || len(nulls) == 0 {
		return nil, nil, err
	}
	aliases, whole, err := s.nulls(all, s.size)
	if err != nil {
		return nil, nil, err
	}
	if aliased, err = s.dropAliases(at, aliases); err != nil {
		return nil, nil, err
	}
	copy(theta, at.theta[s.Outputs-s.First():])
	if !s.saturates() {
		return aliased, nil, nil
	}

	var fixed []int
	for _, alias := range aliases {
		fixed = append(fixed, alias.column)
	}
	runaways, rest, err := s.nulls(open, s.size, fixed...)
	for a := s.Outputs; a < whole.n && len(runaways) > 0; a++ {
		size := func(a int) float64 { return math.Sqrt(whole.row(a)[a]) }
		moves := func(n null) bool { return math.Abs(n.vector[a])*size(a) > 1e-6*size(n.column) }
		if rest.row(a)[a] == 0 && size(a) > 0 || slices.ContainsFunc(runaways, moves) {
			separated = append(separated, a/s.Outputs-1)
		}
	}
	return aliased, slices.Compact(separated), err
}

// pointAt returns theta evaluated, with the loss as it is.
func (s *shard) pointAt(theta []float64) (*point, error) {
	plain := &Solver{shard: s}
	at := plain.newPoint()
	at.theta = theta
	return at, plain.evaluate(at)
}

// saturates reports whether the loss flattens out, so that an optimum can be infinite.
func (p *Problem) saturates() bool {
	switch p.Loss.(type) {
	case loss.Logistic, loss.Poisson:
		return true
	}
	return false
}

// unsaturated returns the coupling that is all's, but for rows whose curvature has faded out.
func (s *shard) unsaturated(at *point, all coupling) (coupling, error) {
	if !s.saturates() {
		return all, nil
	}
	traces, curvature := s.traces(at.curvature), s.hessian(at.curvature)
	typical, err := s.mean(func(i int) float64 { return traces[i] })
	faded := 1e-13 * s.n * max(typical, math.Abs(at.value))
	return func(i, k, l int) float64 {
		if curvature(i, k, l) > min(faded, 1e-6*s.Weight(i)) {
			return 1
		}
		return 0
	}, err
}

// nulls returns the Gram matrix of about that many rows, and the directions in
// which it is singular among the parameters that are identified and not fixed.
func (s *shard) nulls(weight coupling, rows float64, fixed ...int) ([]null, matrix, error) {
	var d draw
	if err := s.draw(&d, rows, 0, slices.Repeat([]float64{1}, len(s.Y))); err != nil {
		return nil, matrix{}, err
	}
	gram, err := s.gram(sequence(s.X.Cols), &d, weight)
	if err != nil {
		return nil, gram, err
	}
	c, err := factorize(s.env.Ctx, gram, slices.DeleteFunc(s.identified(), func(a int) bool { return slices.Contains(fixed, a) }))
	if err != nil {
		return nil, gram, err
	}
	return c.nulls, gram, nil
}

// identified returns the parameters that are free. The softmax sees only
// differences, so its first class is held as the reference.
func (s *shard) identified() []int {
	return slices.DeleteFunc(sequence(s.dim())[s.Outputs-s.First():], func(a int) bool { return s.Softmax() && a%s.Outputs == 0 })
}

// dropAliases moves the point along the aliases until their own coefficients are
// zero, and returns their columns. If that raises F, they were only nearly aliases.
func (s *shard) dropAliases(at *point, aliases []null) (columns []int, err error) {
	outputs, theta := s.Outputs, slices.Clone(at.theta)
	centred, change := make([]float64, s.dim()), make([]float64, s.dim())
	for _, alias := range aliases {
		excess := theta[alias.column]
		if s.Softmax() {
			excess -= theta[alias.column/outputs*outputs]
		}
		simd.Axpy(-excess, alias.vector, centred)
		columns = append(columns, alias.column/outputs-1)
	}
	columns = slices.Compact(columns)
	if largest(centred) == 0 {
		return columns, nil
	}
	s.uncentred(change, centred, sequence(s.X.Cols))
	simd.Axpy(1, change, theta)
	s.recentre(theta)
	for _, j := range columns {
		clear(theta[(1+j)*outputs:][:outputs])
	}
	moved, err := s.pointAt(theta)
	if err != nil || !(moved.value <= at.value+1e-10*math.Abs(at.value)+1e-20) {
		return nil, err
	}
	at.theta = theta
	return columns, nil
}
