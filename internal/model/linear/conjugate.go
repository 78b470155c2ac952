package linear

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
)

// conjugate is the strategy of preconditioned conjugate gradients, which forms no Hessian.
// Where coefficients can rest it keeps to one orthant, and within the bounds.
type conjugate struct {
	*metric
	residual, direction, product []float64
}

func (c *conjugate) propose(target float64) proposal {
	c.update()
	c.residual = append(c.residual[:0], c.at.grad...)
	c.direction, c.product = resize(c.direction, c.dim()), resize(c.product, c.dim())
	if !c.rests() {
		return c.solve(target)
	}
	signs := c.chooseOrthant()
	c.weights, c.metric.solve = nil, nil
	if c.factorsFaces() {
		c.weights = c.shape.weigh()
	}
	p := c.solve(target)
	c.project(signs)
	return p
}

func (*conjugate) learn(_, _ float64) {}

// solve sets the step to about −H⁻¹·residual.
func (c *conjugate) solve(target float64) (p proposal) {
	const (
		leastLimit = 20  // of the iterations, which may double from step to step
		fastRate   = 0.5 // while the norm falls so fast, the next length will be much like the last
		nearlyDone = 3   // times the norm that is asked for
	)
	clear(c.step)
	norm, slack := c.precondition(c.direction, c.residual)
	p.gap = slack
	ridge := 0.0
	if c.rests() && !c.factored() { // the Hessian is often singular, so a ridge that fades with the gradient keeps the step short
		ridge = math.Sqrt(norm / c.scale())
	}
	rate, length := 1.0, 0.0
	first, limit := norm, max(leastLimit, 2*c.iterations)
	for c.iterations = 0; c.iterations < limit && slack > target/2 && norm > 0 && c.err == nil; c.iterations++ {
		forcing, gapIsOpen := c.forcing(p.gain), p.gain > target/2
		if !c.rests() && gapIsOpen && rate < fastRate && norm*rate < nearlyDone*forcing*first {
			simd.Axpy(-length, c.direction, c.step) // which needs no pass
			break
		}
		if norm < forcing*first && (gapIsOpen || c.rests()) {
			break
		}
		c.multiplyHessian(c.direction, ridge)
		// A direction with too little curvature gets a step that the line search can mend.
		length = norm / max(simd.Dot(c.direction, c.product), norm*norm/(4*c.scale()))
		simd.Axpy(-length, c.direction, c.step)
		simd.Axpy(-length, c.product, c.residual)
		p.gain += length * norm / 2
		if p.gain > c.scale() {
			return p
		}
		previous := norm
		norm, slack = c.precondition(c.product, c.residual)
		rate = norm / previous
		simd.Scale(rate, c.direction)
		simd.Axpy(1, c.product, c.direction)
	}
	if !c.rests() {
		p.gap = min(p.gap, 2*p.gain+slack)
	}
	return p
}

// forcing returns the share of the residual's squared norm that may be left. Far from the optimum the
// model is not worth solving well; with a kink, an L1 or bounds it changes from step to step even near it.
func (c *conjugate) forcing(gain float64) float64 {
	const loosest, piecewise = 0.1, 0.01
	if c.Loss.Kinked() || c.rests() {
		return piecewise
	}
	return min(loosest, math.Sqrt(gain/c.scale()))
}

// multiplyHessian sets the product to Hv, with that multiple of its diagonal added to H.
func (c *conjugate) multiplyHessian(v []float64, ridge float64) {
	outputs := c.Outputs
	c.pass(c.product, func(sum []float64, b block) {
		rows, curvature := c.rowsOf(b), b.of(c.at.curvature, outputs)
		z := b.z[:len(curvature)]
		c.multiply(b, z, rows, v[:outputs], v[outputs:])
		if c.Softmax() { // a row's Hessian is diag(p) − ppᵀ
			for at := 0; at < len(z); at += outputs {
				p, z := curvature[at:][:outputs], z[at:][:outputs]
				floats.AddConst(-simd.Dot(p, z)/max(simd.Sum(p), tiny), z)
			}
		}
		simd.Multiply(z, curvature)
		c.accumulate(b, sum[:outputs], sum[outputs:], rows, z)
	})
	clear(c.product[:c.padding()])
	c.addRidge(c.product, v)
	for at := outputs; at < len(v) && ridge > 0; at++ {
		if v[at] != 0 {
			c.product[at] += ridge * v[at] / c.inverse[at]
		}
	}
}

// chooseOrthant returns the sign that each coefficient has or is pulled towards, and adds the L1 penalty's slope there
// to the residual. It fixes those that the penalty or a bound holds. For a smooth loss none leaves its rest while the others
// have more to gain (Dostál's proportioning), as correlated columns would all leave at once, and be stopped again.
func (c *conjugate) chooseOrthant() (signs []float64) {
	g, theta, outputs := c.residual, c.at.theta, c.Outputs
	signs = make([]float64, len(g))
	var leaving []int
	var leavingGain, movingGain float64
	for at := outputs; at < len(g); at++ {
		slope := c.steepest(at, theta[at], g[at]-c.means[at]*g[at%outputs])
		if slope == 0 {
			c.inverse[at] = 0
			continue
		}
		signs[at] = cmp.Or(sign(theta[at]), -sign(slope))
		g[at] += c.l1(at) * signs[at]
		if c.moves(at, theta[at]) {
			movingGain += slope * slope * c.inverse[at]
		} else {
			leaving, leavingGain = append(leaving, at), leavingGain+slope*slope*c.inverse[at]
		}
	}
	if leavingGain < movingGain && !c.Loss.Kinked() {
		for _, at := range leaving {
			g[at], signs[at], c.inverse[at] = c.at.grad[at], 0, 0
		}
	}
	return signs
}

// project stops the step's parameters at zero and at their bounds. That can spoil a long step but not a
// short one, so it halves the step until the model meets Armijo's condition.
func (c *conjugate) project(signs []float64) {
	const share, shortest = 0.25, 1e-12 // half of the share that Newton's step gains; and a length that is nothing
	theta, grad, step, whole := c.at.theta, c.at.grad, c.step, c.direction
	copy(whole, step)
	for length := 1.0; length > shortest; length /= 2 {
		slope := 0.0
		floats.ScaleTo(step, length, whole)
		for at := c.Outputs; at < len(step); at++ {
			lower, upper := c.face(at, cmp.Or(theta[at], signs[at]))
			if to := theta[at] + step[at]; to < lower || to > upper {
				stop := min(max(to, lower), upper)
				step[at] = stop - theta[at]
				step[at%c.Outputs] += c.means[at] * (to - stop) // the intercept had made up for the column's mean
			}
		}
		for at, sign := range signs {
			slope += step[at] * (grad[at] + c.l1(at)*sign)
		}
		if slope >= 0 {
			continue
		}
		c.multiplyHessian(step, 0)
		if slope+simd.Dot(step, c.product)/2 < share*slope {
			return
		}
	}
}
