package quasi

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

func hessianRows(p *objective.Problem) int { return min(max(30*p.Dim, 1000), p.Total) }

func hessianPasses(p *objective.Problem) float64 {
	return float64(p.Dim) * float64(hessianRows(p)) / float64(p.Total)
}

// A difference moves a parameter by a share of the distance over which its
// curvature would double F. The coarse share sees across kinks and flat stretches.
const (
	fine   = 1e-6
	coarse = 0.1
)

// A survey measures the Hessian at one point by differences of gradients.
type survey struct {
	*newton
	rows        []int
	base        []float64 // the gradient on those rows
	probe, diff []float64
	share       float64
	floor       float64 // the least move, in scaled units, that rounding leaves visible
}

// measure sets the scales and the matrix, and reports whether they are the true
// second derivatives on the sampled rows.
func (m *newton) measure(share float64) (exact bool, err error) {
	p, at := m.problem, &m.at
	s := survey{newton: m, share: share, base: slices.Clone(at.grad), probe: slices.Clone(at.theta), diff: make([]float64, p.Dim)}
	if !m.allRows {
		s.rows = p.Sample(hessianRows(p))
	}
	if s.rows != nil {
		if _, err := m.evaluate(s.base, at.theta, s.rows); err != nil {
			return false, err
		}
	}
	for j, x := range at.theta {
		s.floor = max(s.floor, 1e-9*math.Abs(x)*m.scale[j])
	}

	columns, moves := mat.NewDense(p.Dim, p.Dim, nil), make([]float64, p.Dim)
	alone := make([]bool, p.Dim) // only the diagonal is known
	exact = share == fine
	for j := range p.Dim {
		column := columns.RawRowView(j)
		if moves[j], err = s.column(column, j, s.rows, s.base); err != nil {
			return false, err
		}
		// The sample may have missed every row that this parameter acts on.
		l2 := weight(p.Penalty.L2, j)
		if s.rows != nil && math.Abs(column[j]-l2) <= 1e-6*l2 && at.grad[j] != l2*at.theta[j] {
			if _, err = s.column(column, j, nil, at.grad); err != nil {
				return false, err
			}
			alone[j] = true
		}
		m.scale[j] = math.Sqrt(math.Abs(column[j]))
		if !(m.scale[j] > 0 && m.scale[j] < 1e150) { // flat: a step should about use up F
			slope := math.Abs(downhill(&p.Penalty, j, at.theta[j], at.grad[j]))
			exact = exact && slope == 0
			m.scale[j], alone[j] = cmp.Or(slope/math.Sqrt(s.height()), 1), alone[j] || slope != 0
			column[j] = slope * slope / s.height()
		}
	}
	for j := range p.Dim {
		for k := j; k < p.Dim; k++ {
			h := (columns.At(j, k) + columns.At(k, j)) / 2 / m.scale[j] / m.scale[k]
			if j != k && (alone[j] || alone[k]) || !(math.Abs(h) < 1e150) {
				h = 0
			}
			m.matrix[j*p.Dim+k], m.matrix[k*p.Dim+j] = h, h
		}
		if alone[j] {
			moves[j] = 0
		}
	}
	if !exact {
		return false, nil
	}
	return s.predicts(moves)
}

// height is the size of F that sets the length of the differences.
func (s *survey) height() float64 { return cmp.Or(math.Abs(s.at.value), math.Abs(s.first), 1) }

// column sets dst to column j of the Hessian, and returns the move that gave it.
// The right move depends on the curvature, so it may take a few tries.
func (s *survey) column(dst []float64, j int, rows []int, base []float64) (used float64, err error) {
	x, reach := s.at.theta[j], max(s.share*math.Sqrt(s.height()), s.floor)
	move := s.share * max(1, math.Abs(x))
	if s.scale[j] > 0 {
		move = reach / s.scale[j]
	}
	clear(dst)
	defer func() { s.probe[j] = x }()
	for try, flat := 0, 0; try < 8 && flat < 3; try++ {
		move = max(move, 1e-9*math.Abs(x))
		if s.probe[j] = x + move; s.problem.Penalty.Upper != nil && s.probe[j] > s.problem.Penalty.Upper[j] {
			s.probe[j] = max(x-move, s.problem.Penalty.Lower[j])
		}
		actual := s.probe[j] - x
		if actual == 0 {
			break
		}
		value, err := s.evaluate(s.diff, s.probe, rows)
		if err != nil {
			return 0, err
		}
		curvature := math.Abs((s.diff[j] - base[j]) / actual)
		switch ideal := max(reach/math.Sqrt(curvature), 1e-9*math.Abs(x)); {
		case !finite(point{s.probe, s.diff, value}):
			move /= 1e4
		case curvature == 0 && used != 0: // so the last move crossed a kink
			return used, nil
		case curvature == 0:
			if move, flat = move*1e3, flat+1; flat == 1 { // the rest of the column may show a saddle
				floats.Scale(1/actual, floats.SubTo(dst, s.diff, base))
			}
		default:
			floats.Scale(1/actual, floats.SubTo(dst, s.diff, base))
			if used = actual; ideal < 10*move && move < 10*ideal {
				return used, nil
			}
			move = ideal
		}
	}
	return used, nil
}

// predicts reports whether the matrix foretells the gradient a little further off.
// A difference across a kink shows a huge curvature, which would make any gap
// look small; this is what catches it.
func (s *survey) predicts(moves []float64) (bool, error) {
	dim := len(moves)
	scaled := make([]float64, dim)
	for j, move := range moves {
		s.probe[j] += move * float64(4+loop.Hash(uint64(j))%8)
	}
	s.problem.Penalty.Prox(s.probe, 0, nil)
	floats.Mul(floats.SubTo(scaled, s.probe, s.at.theta), s.scale)
	if _, err := s.evaluate(s.diff, s.probe, s.rows); err != nil {
		return false, err
	}
	for j, move := range moves {
		row := s.matrix[j*dim:][:dim]
		var size float64
		for k, h := range row {
			size += math.Abs(h * scaled[k])
		}
		if miss := (s.diff[j]-s.base[j])/s.scale[j] - floats.Dot(row, scaled); move != 0 && !(math.Abs(miss) <= 0.1*size) {
			return false, nil
		}
	}
	return true, nil
}

func weight(weights []float64, j int) float64 {
	if weights == nil {
		return 0
	}
	return weights[j]
}
