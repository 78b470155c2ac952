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
	const tolerance, mostSteps = 1e-3, 50
	part := p.Alone()
	if rows != nil {
		part.Terms, part.Batch, part.Rows, part.Total = subset{p.Terms, rows}, nil, len(rows), len(rows)
	}
	s := New(part, start, tolerance)
	for before := math.Inf(1); s.steps < mostSteps; before = s.at.value {
		report, err := s.Step()
		if err != nil {
			return nil, nil, err
		}
		if report.Converged || report.Stalled || before-report.Loss < tolerance*tolerance*math.Abs(report.Loss) {
			break
		}
	}
	m := s.model.(*newton)
	if err := m.refresh(); err != nil {
		return nil, nil, err
	}
	// Refreshing adds to the unit diagonal, if that is needed to make the matrix convex.
	var eigen mat.EigenSym
	hessian = mat.NewSymDense(p.Dim, m.matrix)
	if !eigen.Factorize(hessian, false) || slices.Min(eigen.Values(nil)) < 1e-10 || hessian.Trace() > 1.01*float64(p.Dim) {
		return s.at.theta, nil, nil
	}
	for at := range m.matrix {
		m.matrix[at] *= m.scale[at/p.Dim] * m.scale[at%p.Dim]
	}
	return s.at.theta, hessian, nil
}

type subset struct {
	terms objective.Terms
	rows  []int
}

func (s subset) AddGradient(grad, theta []float64, i int) float64 {
	return s.terms.AddGradient(grad, theta, s.rows[i])
}
