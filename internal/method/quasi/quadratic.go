package quasi

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"

	"github.com/sgd/sgd/internal/objective"
)

// A quadratic is the model of F around θ, with the L1 penalty and the bounds, while
// it is being minimised.
type quadratic struct {
	*newton
	x     []float64 // the minimiser so far
	step  []float64 // x − θ, to more digits than x has
	slope []float64 // the gradient of the model's smooth part at x
}

// minimise sets step to the minimiser of the model less θ, and returns the gain
// that the model predicts. Coordinate descent finds which parameters rest on a
// bound or at zero, and a linear solve does the others, however correlated.
func (m *newton) minimise(step []float64) (gain float64) {
	penalty := &m.problem.Penalty
	clear(step)
	q := quadratic{m, slices.Clone(m.at.theta), step, slices.Clone(m.at.grad)}
	for range 20 + 2*len(step) {
		if !penalty.Smooth() {
			q.sweep()
		}
		if q.solveFree() && q.settled() || m.problem.Env.Ctx.Err() != nil {
			break
		}
	}
	for j, move := range step {
		gain -= move*(m.at.grad[j]+q.slope[j])/2 + weight(penalty.L1, j)*(math.Abs(q.x[j])-math.Abs(m.at.theta[j]))
	}
	return max(gain, 0)
}

// resting reports whether parameter j is on a bound or on the kink of its penalty.
func (q *quadratic) resting(j int) bool {
	p, x := &q.problem.Penalty, q.x[j]
	return x == 0 && weight(p.L1, j) > 0 || p.Lower != nil && (x <= p.Lower[j] || x >= p.Upper[j])
}

// settled reports whether every resting parameter wants to stay.
func (q *quadratic) settled() bool {
	for j, x := range q.x {
		if q.resting(j) && math.Abs(downhill(&q.problem.Penalty, j, x, q.slope[j])) > 1e-10*math.Abs(q.slope[j]) {
			return false
		}
	}
	return true
}

// move changes parameter j by delta, which brings it to x.
func (q *quadratic) move(j int, delta, x float64) {
	if q.x[j], q.step[j] = x, q.step[j]+delta; q.resting(j) {
		q.step[j] = x - q.at.theta[j]
	}
	for k, h := range q.matrix[j*len(q.x):][:len(q.x)] {
		q.slope[k] += h * q.scale[k] * q.scale[j] * delta
	}
}

func (q *quadratic) sweep() {
	p := &q.problem.Penalty
	for j, old := range q.x {
		curvature := q.matrix[j*len(q.x)+j] * q.scale[j] * q.scale[j]
		x := objective.Shrink(old-q.slope[j]/curvature, weight(p.L1, j)/curvature)
		if p.Lower != nil {
			x = min(max(x, p.Lower[j]), p.Upper[j])
		}
		if x != old {
			q.move(j, x-old, x)
		}
	}
}

// solveFree moves the parameters that are not resting towards their joint
// minimum, and reports whether they got there before one came to rest.
func (q *quadratic) solveFree() bool {
	p := &q.problem.Penalty
	var free []int
	var delta []float64
	for j, x := range q.x {
		if !q.resting(j) {
			free, delta = append(free, j), append(delta, -downhill(p, j, x, q.slope[j])/q.scale[j])
		}
	}
	if len(free) == 0 {
		return true
	}
	q.solve(free, delta)

	length, blocked, rest := 1.0, -1, 0.0
	for k, j := range free {
		delta[k] /= q.scale[j]
		var stops []float64
		if weight(p.L1, j) > 0 {
			stops = append(stops, 0)
		}
		if p.Lower != nil {
			stops = append(stops, p.Lower[j], p.Upper[j])
		}
		for _, stop := range stops {
			if reach := (stop - q.x[j]) / delta[k]; reach > 0 && reach < length {
				length, blocked, rest = reach, j, stop
			}
		}
	}
	floats.Scale(length, delta)
	for k, j := range free {
		if j == blocked {
			q.move(j, delta[k], rest)
		} else {
			q.move(j, delta[k], q.x[j]+delta[k])
		}
	}
	return blocked < 0
}

// solve replaces b with H⁻¹·b, for the part H of the matrix in the given parameters.
func (q *quadratic) solve(free []int, b []float64) {
	n := len(free)
	part := blas64.Symmetric{Uplo: blas.Upper, N: n, Stride: n, Data: make([]float64, n*n)}
	for ridge := 1e-11; ridge < 1e160; ridge *= 100 {
		for a, j := range free {
			for c, k := range free {
				part.Data[a*n+c] = q.matrix[j*len(q.x)+k]
			}
			part.Data[a*n+a] += ridge - 1e-11 // only after updates, whose rounding can cost convexity
		}
		if factor, ok := lapack64.Potrf(part); ok {
			lapack64.Potrs(factor, blas64.General{Rows: n, Cols: 1, Stride: 1, Data: b})
			return
		}
	}
}
