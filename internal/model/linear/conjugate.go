package linear

import (
	"math"

	"github.com/sgd/sgd/internal/compute/simd"
)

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
	dim, step := s.dim(), s.step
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
	return p, s.project(signs)
}

// project stops the step's parameters at zero. That can spoil a long step but not a
// short one, so it halves the step until the model gains enough.
func (s *Solver) project(signs []float64) error {
	theta, step, dim := s.at.theta, s.step, s.dim()
	whole, product := s.krylov[:dim], s.krylov[dim:2*dim]
	copy(whole, step)
	for length := 1.0; length > 1e-12; length /= 2 {
		change := 0.0
		for at, sign := range signs {
			if step[at] = length * whole[at]; (theta[at]+step[at])*sign < 0 {
				step[at] = -theta[at]
			}
			change += step[at] * (s.at.grad[at] + s.L1*sign)
		}
		if change >= 0 {
			continue
		}
		if err := s.multiplyHessian(product, step); err != nil || change+simd.Dot(step, product)/2 < change/4 {
			return err
		}
	}
	return nil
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
