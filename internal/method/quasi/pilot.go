package quasi

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/objective"
)

// Pilot roughly minimises a Small problem on some of its rows, and returns the point
// and the Hessian there. That is nil if F is flat, or not convex, in some direction.
func Pilot(p *objective.Problem, start []float64, rows []int) (theta []float64, hessian *mat.SymDense, err error) {
	const (
		tolerance, mostSteps = 1e-3, 50        // a sample's optimum is only a start
		flat                 = 10 * leastRidge // below this, the scaled Hessian has little but its ridge
		mostDiagonal         = 1.01            // it is 1, unless it took a large ridge to make it convex
	)
	part := p.Alone()
	if rows != nil {
		part.Terms, part.Batch = subset{p.Terms, rows}, nil
		part.Rows, part.Total = len(rows), len(rows)
	}
	s := New(part, start, tolerance)
	for before := math.Inf(1); s.steps < mostSteps; before = s.at.value {
		gap, stalled, err := s.descend()
		if err != nil {
			return nil, nil, err
		}
		if gap <= s.target() || stalled || before-s.at.value < tolerance*tolerance*math.Abs(s.at.value) {
			break
		}
	}
	m := s.model.(*newton)
	if err := m.refresh(); err != nil {
		return nil, nil, err
	}
	var eigen mat.EigenSym
	scaled := mat.NewSymDense(p.Dim, m.hessian.Data)
	solved := eigen.Factorize(scaled, false)
	if !solved || slices.Min(eigen.Values(nil)) < flat || scaled.Trace() > mostDiagonal*float64(p.Dim) {
		return s.at.theta, nil, nil
	}
	return s.at.theta, mat.NewSymDense(p.Dim, m.unscaled().Data), nil
}

type subset struct {
	terms objective.Terms
	rows  []int
}

func (s subset) Size() int { return len(s.rows) }

func (s subset) AddGradient(grad, theta []float64, i int) float64 {
	return s.terms.AddGradient(grad, theta, s.rows[i])
}
