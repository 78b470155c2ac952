package quasi

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// hessianRows returns the size of a sample whose Hessian is close enough for BFGS to mend the rest.
func hessianRows(p *objective.Problem) int { return min(max(20*p.Dim, 400), p.Total) }

func hessianPasses(p *objective.Problem) float64 {
	return float64(p.Dim) * float64(hessianRows(p)) / float64(p.Total)
}

// A difference moves a parameter by a share of the distance over which its
// curvature would double F. The coarse share sees across kinks and flat stretches.
const (
	fine   = 1e-6
	coarse = 0.1
)

const (
	leastMove = 1e-9  // as a share of the parameter, which leaves the move seven digits
	huge      = 1e150 // the square of anything larger may overflow
)

// A survey measures the Hessian at one point by differences of gradients.
type survey struct {
	*newton
	rows        []int     // nil for all
	base        []float64 // the gradient on those rows
	probe, grad []float64 // θ after a move, and the gradient there
	share       float64
	reach       float64   // of a move, in scaled units
	moves       []float64 // that gave each column
	alone       []bool    // only the column's diagonal is known
	exact       bool      // so far
	err         error     // the first; after it, nothing is evaluated
}

// gradient sets grad to that of the rows at theta, and returns their F, which is NaN after an error.
func (s *survey) gradient(grad, theta []float64, rows []int) float64 {
	value := math.NaN()
	if s.err == nil {
		value, s.err = s.evaluate(grad, theta, rows)
	}
	return value
}

// measure sets the scales and the Hessian, and reports whether they are the true
// second derivatives on the sampled rows.
func (m *newton) measure(share float64) (exact bool, err error) {
	p, at := m.problem, &m.at
	s := survey{
		newton: m, base: slices.Clone(at.grad), probe: slices.Clone(at.theta), grad: make([]float64, p.Dim),
		share: share, reach: share * math.Sqrt(m.height()),
		moves: make([]float64, p.Dim), alone: make([]bool, p.Dim), exact: share == fine,
	}
	for j, x := range at.theta { // a shorter move would be lost in the rounding of another parameter
		s.reach = max(s.reach, leastMove*math.Abs(x)*math.Sqrt(m.diagonal[j]))
	}
	if !m.allRows {
		s.rows = p.Sample(hessianRows(p))
	}
	if s.rows != nil {
		s.gradient(s.base, at.theta, s.rows)
	}
	for j := range p.Dim {
		s.measureColumn(j)
	}
	s.symmetrise()
	if s.exact {
		exact = s.predicts()
	}
	return exact, s.err
}

// measureColumn sets scale j, and row j of the Hessian to its column j in θ's own units.
func (s *survey) measureColumn(j int) {
	column, l2 := s.hessian.Row(j), s.l2(j)
	s.moves[j] = s.difference(column, j, s.rows, s.base)
	// The sample may have missed every row that this parameter acts on.
	onlyPenalty := math.Abs(column[j]-l2) <= fine*l2
	if s.rows != nil && onlyPenalty && s.at.grad[j] != l2*s.at.theta[j] {
		s.difference(column, j, nil, s.at.grad)
		s.alone[j] = true
	}
	s.scale[j] = math.Sqrt(math.Abs(column[j]))
	if s.scale[j] > 0 && s.scale[j] < huge {
		s.diagonal[j] = math.Abs(column[j])
		return
	}
	s.diagonal[j] = 0
	// F is flat, so make up a curvature with which a step about uses it up, unless that would fling the parameter away.
	const farthest = 100 // times its size
	slope := math.Abs(s.pseudoGradient(j))
	size := max(math.Abs(s.at.theta[j]), 1)
	column[j] = slope * max(slope/s.height(), 1/(farthest*size))
	s.scale[j] = cmp.Or(math.Sqrt(column[j]), math.Sqrt(s.height())/size)
	if slope != 0 {
		s.alone[j], s.exact = true, false
	}
}

// difference sets dst to column j of the Hessian by a forward difference, and returns the
// move that gave it. The right move depends on the curvature, so it may take a few tries.
func (s *survey) difference(dst []float64, j int, rows []int, base []float64) (used float64) {
	const (
		mostTries, mostFlat = 8, 3     // moves in all, and those that show no curvature
		retreat, advance    = 1e4, 1e3 // from a move that overflows, and from one that shows none
		nearEnough          = 10       // a move within this factor of the ideal one will do
	)
	x, penalty := s.at.theta[j], &s.problem.Penalty
	move, least := s.share*max(1, math.Abs(x)), leastMove*math.Abs(x)
	if s.diagonal[j] > 0 {
		move = s.reach / s.scale[j]
	}
	clear(dst)
	defer func() { s.probe[j] = x }()
	for try, flat := 0, 0; try < mostTries && flat < mostFlat; try++ {
		move = max(move, least)
		s.probe[j] = x + move
		if penalty.Upper != nil && s.probe[j] > penalty.Upper[j] {
			s.probe[j] = max(x-move, penalty.Lower[j])
		}
		actual := s.probe[j] - x
		if actual == 0 {
			break
		}
		value := s.gradient(s.grad, s.probe, rows)
		if !finite(point{s.probe, s.grad, value}) {
			move /= retreat
			continue
		}
		curvature := math.Abs((s.grad[j] - base[j]) / actual)
		if curvature == 0 && used != 0 { // so the last move crossed a kink
			if math.Abs(dst[j])*used*used > s.height() { // or ran into a distant wall
				clear(dst)
				used = 0
			}
			break
		}
		if curvature > 0 || flat == 0 { // with none, the rest of the column may still show a saddle
			floats.SubTo(dst, s.grad, base)
			floats.Scale(1/actual, dst)
		}
		if curvature == 0 {
			move *= advance
			flat++
			continue
		}
		used = actual
		ideal := max(s.reach/math.Sqrt(curvature), least)
		if ideal < nearEnough*move && move < nearEnough*ideal {
			break
		}
		move = ideal
	}
	return used
}

// symmetrise averages the measured columns with their transpose, in scaled units.
func (s *survey) symmetrise() {
	for j := range s.hessian.N {
		for k := j; k < s.hessian.N; k++ {
			h := (s.hessian.Row(j)[k] + s.hessian.Row(k)[j]) / 2 / s.scale[j] / s.scale[k]
			if j != k && (s.alone[j] || s.alone[k]) || !(math.Abs(h) < huge) {
				h = 0
			}
			s.hessian.Row(j)[k], s.hessian.Row(k)[j] = h, h
		}
		if s.alone[j] {
			s.moves[j] = 0
		}
	}
}

// predicts reports whether the Hessian foretells the gradient a little further off.
// A difference across a kink shows a huge curvature, which would make any gap
// look small; this is what catches it.
func (s *survey) predicts() bool {
	const mostMiss = 0.1 // of the terms of a prediction: far above a smooth F's miss, and far below a kink's
	for j, move := range s.moves {
		s.probe[j] += move * float64(4+loop.Hash(uint64(j))%8) // uneven, so that errors do not cancel
	}
	s.confine(s.probe)
	s.gradient(s.grad, s.probe, s.rows)
	scaled := floats.SubTo(s.probe, s.probe, s.at.theta)
	floats.Mul(scaled, s.scale)
	for j, move := range s.moves {
		var size float64
		for k, h := range s.hessian.Row(j) {
			size += math.Abs(h * scaled[k])
		}
		miss := (s.grad[j]-s.base[j])/s.scale[j] - floats.Dot(s.hessian.Row(j), scaled)
		if move != 0 && !(math.Abs(miss) <= mostMiss*size) {
			return false
		}
	}
	return true
}
