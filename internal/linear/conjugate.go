package linear

import (
	"math"

	"github.com/sgd/sgd/internal/simd"
)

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
			simd.SparseMoments(b.over(&s.X, rows, curvature, sum[2:]))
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

// atLeast is max without its care for NaNs and signed zeros, which takes time.
func atLeast(x, least float64) float64 {
	if x < least {
		return least
	}
	return x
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

// multiplyHessian sets dst to Hv.
func (s *Solver) multiplyHessian(dst, v []float64) error {
	outputs := s.Outputs
	err := s.pass(dst, func(sum []float64, b block) {
		rows, curvature := s.rowsOf(b), b.of(s.at.curvature, outputs)
		if outputs == 1 && s.damping > 0 { // many rows may have no curvature
			kept, weights := b.rows[:0], b.curvature[:0]
			for r, h := range curvature {
				if h != 0 {
					kept, weights = append(kept, rows[r]), append(weights, h)
				}
			}
			if rows, curvature = kept, weights; len(rows) == 0 {
				return
			}
		}
		z := b.z[:len(curvature)]
		b.multiply(z, &s.X, rows, v[:outputs], v[outputs:])
		for at := 0; at < len(z) && s.Softmax(); at += outputs {
			p, z := curvature[at:][:outputs], z[at:][:outputs]
			mean := simd.Dot(p, z) / max(simd.Sum(p), 1e-300)
			for k := range z {
				z[k] -= mean
			}
		}
		for at, h := range curvature {
			z[at] *= h
		}
		b.accumulate(sum[:outputs], sum[outputs:], &s.X, rows, z)
	})
	if !s.Intercept {
		clear(dst[:outputs])
	}
	simd.Axpy(s.L2, v[outputs:], dst[outputs:])
	return err
}

// conjugate proposes Newton's step by preconditioned conjugate gradients, without
// forming the Hessian. It works no harder than a gap of target calls for. With an
// L1 penalty it keeps to one orthant.
func (s *Solver) conjugate(target float64) (p proposal, err error) {
	if err := s.findJacobi(); err != nil {
		return p, err
	}
	dim, theta, step := s.dim(), s.at.theta, s.step
	s.krylov = resize(s.krylov, 3*dim)
	residual, direction, product := s.krylov[:dim], s.krylov[dim:2*dim], s.krylov[2*dim:]
	copy(residual, s.at.grad)
	var signs []float64
	if s.L1 > 0 {
		signs = s.orthant(residual)
	}
	clear(step)
	norm, slack := s.precondition(direction, residual)
	// With an L1 the Hessian is often singular, so a ridge that fades with the gradient keeps the step short.
	ridge := 0.0
	if p.gap = slack; s.L1 > 0 {
		ridge = math.Sqrt(norm / s.scale())
	}
	rate, length := 1.0, 0.0
	first, limit := norm, max(20, 2*s.iterations)
	for s.iterations = 0; s.iterations < limit && slack > target/2 && norm > 0; s.iterations++ {
		// Far from the optimum the model is not worth solving well.
		forcing := min(0.1, math.Sqrt(p.gain/s.scale()))
		if s.kinks != nil || s.L1 > 0 {
			forcing = 0.01
		}
		// While the residual falls fast, the next length will be much like the last, and needs no pass.
		if signs == nil && rate < 0.5 && norm*rate < 3*forcing*first && p.gain > target/2 {
			simd.Axpy(-length, direction, step)
			break
		}
		if norm < forcing*first && (p.gain > target/2 || ridge > 0) {
			break
		}
		if err := s.multiplyHessian(product, direction); err != nil {
			return p, err
		}
		for at := s.Outputs; at < dim && ridge > 0; at++ {
			if direction[at] != 0 {
				product[at] += ridge * direction[at] / s.jacobi.inverse[at]
			}
		}
		// A direction with too little curvature gets a step that the line search can mend.
		length = norm / max(simd.Dot(direction, product), norm*norm/(4*s.scale()))
		simd.Axpy(-length, direction, step)
		simd.Axpy(-length, product, residual)
		if p.gain += length * norm / 2; p.gain > s.scale() {
			slack = math.Inf(1)
			break
		}
		previous := norm
		norm, slack = s.precondition(product, residual)
		rate = norm / previous
		simd.Scale(rate, direction)
		simd.Axpy(1, product, direction)
	}
	if signs == nil {
		p.gap = min(p.gap, 2*p.gain+slack)
		return p, nil
	}
	// Parameters stop at zero. That can spoil a long step, but not a short one.
	copy(direction, step)
	for length := 1.0; length > 1e-12; length /= 2 {
		change := 0.0
		for at, sign := range signs {
			if step[at] = length * direction[at]; (theta[at]+step[at])*sign < 0 {
				step[at] = -theta[at]
			}
			change += step[at] * (s.at.grad[at] + s.L1*sign)
		}
		if change >= 0 {
			continue
		}
		if err := s.multiplyHessian(product, step); err != nil || change+simd.Dot(step, product)/2 < change/4 {
			return p, err
		}
	}
	return p, nil
}

// orthant returns the sign that each coefficient has or is pulled towards, and adds
// the L1 penalty's slope there to g. It fixes those that the penalty holds at zero.
func (s *Solver) orthant(g []float64) (signs []float64) {
	signs = make([]float64, len(g))
	for at := s.Outputs; at < len(g); at++ {
		if signs[at] = sign(s.at.theta[at]); signs[at] == 0 {
			signs[at] = -sign(shrink(g[at]-s.jacobi.mean[at]*g[at%s.Outputs], s.L1))
		}
		if g[at] += s.L1 * signs[at]; signs[at] == 0 {
			s.jacobi.inverse[at] = 0
		}
	}
	return signs
}
