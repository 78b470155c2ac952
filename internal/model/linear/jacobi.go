package linear

import "github.com/sgd/sgd/internal/compute/simd"

// worstCondition is the condition number that a Hessian with a unit diagonal is
// assumed not to exceed, where no L2 penalty gives a better bound.
const worstCondition = 1e10

// A jacobi is the diagonal of the Hessian after each column has been centred on
// its mean under the curvature, which frees it from the intercept.
type jacobi struct {
	mean    []float64
	inverse []float64 // of the diagonal
	worst   []float64 // the inverse of a lower bound on the Hessian
}

// findMoments sums, for each parameter, the curvature times its centred column and
// times the square of that, side by side.
func (s *Solver) findMoments() error {
	outputs, plain := s.Outputs, s.X.Sparse != nil && s.Outputs == 1 && largest(s.centre) == 0
	s.moments = resize(s.moments, 2*s.dim())
	return s.pass(s.moments, func(sum []float64, b block) {
		rows, curvature := s.rowsOf(b), b.of(s.at.curvature, outputs)
		if plain {
			sum[0] += simd.Sum(curvature)
			sweep := b.over(&s.X, rows, curvature, sum)
			sweep.W = sum[2:] // two numbers for each column
			simd.SparseMoments(sweep)
			return
		}
		if cols := s.X.Cols; s.X.Sparse == nil && outputs == 1 {
			b.left = resize(b.left, 3*cols)
			clear(b.left)
			for r, i := range rows {
				simd.AddMoments(s.X.Row(i), s.centre, curvature[r], b.left, b.left[cols:], b.left[2*cols:])
			}
			sum[0] += simd.Sum(curvature)
			for j := range cols {
				sum[2+2*j] += b.left[j]
				sum[3+2*j] += b.left[cols+j]
			}
			return
		}
		for r, i := range rows {
			h := curvature[r*outputs:][:outputs]
			if weight := simd.Sum(h); weight == 0 {
				continue
			} else if s.Softmax() {
				for k, p := range h {
					b.z[k] = max(p*(1-p/weight), 0x1p-52*p)
				}
				h = b.z[:outputs]
			}
			for k, h := range h {
				sum[2*k] += h
			}
			addMoments(sum[2*outputs:], &s.X, i, s.centre, h)
		}
	})
}

// findJacobi makes the preconditioner, from the last moments if the curvature is much as it was.
func (s *Solver) findJacobi() (err error) {
	if len(s.moments) == 0 || s.damping > 0 || s.gain > 0.03*s.scale() || s.gain < 0.01*s.scale() && !s.settled {
		err = s.findMoments()
	}
	outputs, dim := s.Outputs, s.dim()
	m := &s.jacobi
	m.mean, m.inverse, m.worst = resize(m.mean, dim), resize(m.inverse, dim), resize(m.worst, dim)
	for k := range outputs {
		mass := atLeast(s.moments[2*k], 1e-200)
		share := 1 / mass
		if m.inverse[k] = share; !s.Intercept {
			share = 0
		}
		for j, centre := range s.centre {
			at := (1+j)*outputs + k
			first, second := s.moments[2*at], s.moments[2*at+1]
			diagonal := atLeast(second-first*first*share, singular*second+1e-20*centre*centre*mass+1e-200)
			m.mean[at], m.inverse[at], m.worst[at] = centre+first*share, 1/(s.L2+diagonal), 1/(s.L2+diagonal*(1/worstCondition))
		}
	}
	return err
}

// precondition sets dst to M⁻¹r in the free parameters, which are those whose
// inverse is not zero. It returns rᵀM⁻¹r, and the most that the model can gain
// from a point where its gradient is r.
func (s *Solver) precondition(dst, r []float64) (norm, slack float64) {
	m, outputs := &s.jacobi, s.Outputs
	for k := range outputs {
		own := r[k]
		shift := own * m.inverse[k]
		norm, slack = norm+own*shift, slack+own*shift
		mean, inverse, worst, dst := m.mean[:len(r)], m.inverse[:len(r)], m.worst[:len(r)], dst[:len(r)]
		for at := outputs + k; at < len(r); at += outputs {
			centred := r[at] - mean[at]*own
			if inverse[at] == 0 {
				centred = shrink(centred, s.L1)
			}
			scaled := centred * inverse[at]
			dst[at], norm, slack, shift = scaled, norm+centred*scaled, slack+centred*centred*worst[at], shift-mean[at]*scaled
		}
		dst[k] = shift
	}
	return norm, slack / 2
}
