package linear

import (
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
)

// A jacobi preconditions by the diagonal of the Hessian, after each column has been
// centred on its mean under the curvature, which frees it from the intercept.
type jacobi struct {
	*newton
	moments []float64 // for each column, Σ h·(x − centre) for each output and then Σ h·(x − centre)²
	stale   bool      // the curvature has changed since
	means   []float64
	inverse []float64 // of the diagonal
	worst   []float64 // the inverse of a lower bound on the Hessian
}

const (
	// worstCondition is the condition number that a Hessian with a unit diagonal is
	// assumed not to exceed, where no L2 penalty gives a better bound.
	worstCondition = 1e10
	// farGain is a gain, relative to F, that changes the curvature too much for the last moments to serve.
	farGain = 0.03
	// leastSpread is a variance, relative to the squared centre, below which a column counts as constant.
	leastSpread = 1e-20
	// leastDivisor leaves room for its inverse to be multiplied.
	leastDivisor = 1e-200
)

// updateDiagonal makes it afresh, from the last moments if the curvature is much as it was or if it need not be current.
func (m *jacobi) updateDiagonal(current bool) {
	fading := m.gain < nearGain*m.scale() && !m.settled
	m.stale = m.stale || !m.Loss.quadratic && (m.damping > 0 || m.gain > farGain*m.scale() || fading)
	if len(m.moments) == 0 || m.stale && current {
		m.moments, m.stale = resize(m.moments, 2*m.dim()), false
		m.pass(m.moments, m.momentKernel())
	}
	outputs, dim := m.Outputs, m.dim()
	m.means, m.inverse, m.worst = resize(m.means, dim), resize(m.inverse, dim), resize(m.worst, dim)
	masses := m.moments[:outputs]
	for k := range m.First() {
		m.inverse[k] = 1 / max(masses[k], leastDivisor)
	}
	for j, centre := range m.centre {
		moments := m.moments[2*(1+j)*outputs:][:2*outputs]
		for k, mass := range masses {
			at, first, second := (1+j)*outputs+k, moments[k], moments[outputs+k]
			diagonal := max(second-first*first*m.inverse[k], dense.Singular*second+leastSpread*centre*centre*mass+leastDivisor)
			l2, leastEigenvalue := m.l2(at), 1/worstCondition
			if l2 > 0 { // the Hessian of the losses may well be singular, so the L2 is trusted alone for as long as rounding allows
				leastEigenvalue = resolution
			}
			m.means[at] = centre + first*m.inverse[k]
			m.inverse[at] = 1 / (l2 + diagonal)
			m.worst[at] = 1 / (l2 + diagonal*leastEigenvalue)
		}
	}
	for _, j := range m.held {
		clear(m.column(m.inverse, j))
		clear(m.column(m.worst, j))
	}
}

// momentKernel returns the fastest way to add a block's moments.
func (m *jacobi) momentKernel() func(sum []float64, b block) {
	switch {
	case m.Outputs == 1 && m.X.Sparse == nil:
		return m.addDenseMoments
	case m.Outputs == 1 && allZero(m.centre):
		return func(sum []float64, b block) {
			curvature := b.of(m.at.curvature, 1)
			sum[0] += simd.Sum(curvature)
			simd.SparseMoments(m.overBlock(new(simd.Sweep), m.rowsOf(b), sum[2:], curvature))
		}
	case m.Outputs == 1:
		return m.addCentredMoments
	}
	return m.addMoments
}

func (m *jacobi) addCentredMoments(sum []float64, b block) {
	curvature, centre := b.of(m.at.curvature, 1), m.centre
	sum[0] += simd.Sum(curvature)
	for r, i := range m.rowsOf(b) {
		columns, values := m.X.Sparse.Row(i)
		for at, j := range columns {
			x := values[at] - centre[j]
			sum[2+2*j] += curvature[r] * x
			sum[3+2*j] += curvature[r] * x * x
		}
	}
}

func (m *jacobi) addDenseMoments(sum []float64, b block) {
	const band = 768 // columns, whose sums stay in the first-level cache
	rows, curvature := m.rowsOf(b), b.of(m.at.curvature, 1)
	sum[0] += simd.Sum(curvature)
	for lo := 0; lo < m.X.Cols; lo += band {
		cols := min(band, m.X.Cols-lo)
		b.left = resize(b.left, 3*cols)
		clear(b.left)
		first, second, unused := b.left[:cols], b.left[cols:2*cols], b.left[2*cols:]
		for r, i := range rows {
			simd.AddMoments(m.X.Row(i)[lo:][:cols], m.centre[lo:][:cols], curvature[r], first, second, unused)
		}
		for j := range cols {
			sum[2+2*(lo+j)] += first[j]
			sum[3+2*(lo+j)] += second[j]
		}
	}
}

// addMoments serves any number of outputs.
func (m *jacobi) addMoments(sum []float64, b block) {
	outputs, cols, rows := m.Outputs, m.X.Cols, m.rowsOf(b)
	diagonals := m.diagonals(b)
	m.accumulate(b, sum[:outputs], nil, rows, diagonals)
	first, second := sum[2*outputs:], sum[3*outputs:]
	if m.X.Sparse == nil {
		b.left = resize(b.left, len(rows)*cols)
		simd.Gather(b.left, cols, m.X.Data, m.X.Stride, rows, len(rows), m.centre, repeatAfter(0, 1, cols))
		simd.Gemm(simd.TransA|simd.Add, cols, outputs, len(rows), b.left, cols, diagonals, outputs, first, 2*outputs)
		simd.Multiply(b.left, b.left)
		simd.Gemm(simd.TransA|simd.Add, cols, outputs, len(rows), b.left, cols, diagonals, outputs, second, 2*outputs)
		return
	}
	for r, i := range rows {
		h := diagonals[r*outputs:][:outputs]
		columns, values := m.X.Sparse.Row(i)
		b.left = resize(b.left, len(values))
		for at, j := range columns {
			b.left[at] = values[at] - m.centre[j]
		}
		simd.AddToRows(h, first, 2*outputs, b.left, columns)
		simd.Multiply(b.left, b.left)
		simd.AddToRows(h, second, 2*outputs, b.left, columns)
	}
}

// diagonals returns those of the rows' Hessians in their predictors.
func (m *jacobi) diagonals(b block) []float64 {
	curvature := b.of(m.at.curvature, m.Outputs)
	if !m.Softmax() {
		return curvature
	}
	for at := 0; at < len(curvature); at += m.Outputs {
		row := curvature[at:][:m.Outputs]
		weight := max(simd.Sum(row), tiny)
		for k, p := range row {
			b.z[at+k] = max(p*(1-p/weight), epsilon*p) // no less than its rounding error
		}
	}
	return b.z[:len(curvature)]
}

// scaleByDiagonal sets dst, which may be r, to M⁻¹r in the free parameters: those whose inverse is
// not zero. It returns rᵀM⁻¹r, and the most that the model can gain from a point where its gradient is r.
func (m *jacobi) scaleByDiagonal(dst, r []float64) (norm, slack float64) {
	const band = 64 // columns, which stay in the cache for all outputs
	outputs := m.Outputs
	means, inverse, worst, dst := m.means[:len(r)], m.inverse[:len(r)], m.worst[:len(r)], dst[:len(r)]
	intercepts := slices.Clone(r[:outputs])
	for k, own := range intercepts {
		dst[k] = own * inverse[k]
		norm += own * dst[k]
	}
	slack = norm
	for lo := outputs; lo < len(r); lo += band * outputs {
		r := r[:min(lo+band*outputs, len(r))]
		for k, own := range intercepts {
			shift := 0.0
			for at := lo + k; at < len(r); at += outputs {
				centred := r[at] - means[at]*own
				if inverse[at] == 0 {
					centred = m.steepest(at, m.at.theta[at], centred)
				}
				scaled := centred * inverse[at]
				dst[at] = scaled
				norm += centred * scaled
				slack += centred * centred * worst[at]
				shift += means[at] * scaled
			}
			dst[k] -= shift
		}
	}
	return norm, slack / 2
}
