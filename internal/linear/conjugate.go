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

func (s *Solver) findJacobi() error {
	outputs, dim := s.Outputs, s.dim()
	s.moments = resize(s.moments, 2*dim)
	err := s.pass(s.moments, func(sum []float64, b block) {
		curvature := b.of(s.at.curvature, outputs)
		for r, i := range s.rowsOf(b) {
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
	m := &s.jacobi
	m.mean, m.inverse, m.worst = resize(m.mean, dim), resize(m.inverse, dim), resize(m.worst, dim)
	invert := func(h float64) float64 { return 1 / max(h, 1e-200) }
	for k := range outputs {
		mass := s.moments[2*k]
		m.inverse[k], m.worst[k] = invert(mass), invert(mass)
		share := 0.0
		if s.Intercept {
			share = invert(mass)
		}
		for j, centre := range s.centre {
			at := (1+j)*outputs + k
			first, second := s.moments[2*at], s.moments[2*at+1]
			diagonal := max(second-first*first*share, singular*second, 1e-20*centre*centre*mass)
			m.mean[at] = centre + first*share
			m.inverse[at], m.worst[at] = invert(s.L2+diagonal), invert(s.L2+diagonal/worstCondition)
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
		for at := outputs + k; at < len(r); at += outputs {
			centred := r[at] - m.mean[at]*own
			if m.inverse[at] == 0 {
				centred = shrink(centred, s.L1)
			}
			dst[at] = centred * m.inverse[at]
			norm, slack, shift = norm+centred*dst[at], slack+centred*centred*m.worst[at], shift-m.mean[at]*dst[at]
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
		ridge = Knob[7] * math.Sqrt(norm/s.scale())
	}
	first, limit := norm, max(20, 2*s.iterations)
	for s.iterations = 0; s.iterations < limit && slack > target/2 && norm > 0; s.iterations++ {
		// Far from the optimum the model is not worth solving well.
		forcing := min(0.1, math.Sqrt(p.gain/s.scale()))
		if s.kinks != nil || s.L1 > 0 {
			forcing = Knob[8]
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
		length := norm / max(simd.Dot(direction, product), norm*norm/(4*s.scale()))
		simd.Axpy(-length, direction, step)
		simd.Axpy(-length, product, residual)
		if p.gain += length * norm / 2; p.gain > s.scale() {
			slack = math.Inf(1)
			break
		}
		previous := norm
		norm, slack = s.precondition(product, residual)
		simd.Scale(norm/previous, direction)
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
