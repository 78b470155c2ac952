package objective

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
)

// Penalty is J(θ) = Σ L1ⱼ·|θⱼ| + L2ⱼ/2·θⱼ², with the constraints on θ.
// A nil field is absent, and Lower and Upper are present together.
type Penalty struct {
	L1, L2       []float64
	Lower, Upper []float64
	Project      func(theta []float64)

	scaled []float64
}

// Value returns J(θ), whether or not θ meets the constraints.
func (p *Penalty) Value(theta []float64) (sum float64) {
	for j, l2 := range p.L2 {
		sum += l2 / 2 * theta[j] * theta[j]
	}
	return sum + p.Lasso(theta)
}

// Lasso returns the L1 part of J(θ).
func (p *Penalty) Lasso(theta []float64) (sum float64) {
	for j, l1 := range p.L1 {
		sum += l1 * math.Abs(theta[j])
	}
	return sum
}

// AddGradient adds the gradient of the smooth part of J.
func (p *Penalty) AddGradient(grad, theta []float64) {
	if p.L2 != nil {
		simd.AddProducts(grad, p.L2, theta)
	}
}

// Smooth reports whether J has a gradient everywhere, and so needs no Prox.
func (p *Penalty) Smooth() bool { return p.L1 == nil && p.Lower == nil && p.Project == nil }

// Prox applies the rest of J after a step of step·scalesⱼ in coordinate j.
// Nil scales are ones. With a step of zero it only enforces the constraints.
func (p *Penalty) Prox(theta []float64, step float64, scales []float64) {
	if l1 := p.L1; l1 != nil && step > 0 {
		if scales != nil {
			p.scaled = slices.Grow(p.scaled[:0], len(l1))[:len(l1)]
			clear(p.scaled)
			simd.AddProducts(p.scaled, l1, scales)
			l1 = p.scaled
		}
		simd.Shrink(theta, l1, step)
	}
	if p.Lower != nil {
		simd.Clamp(theta, p.Lower, p.Upper)
	}
	if p.Project != nil {
		p.Project(theta)
	}
}

// Shrink moves x towards zero by a distance, and stops there.
func Shrink(x, by float64) float64 {
	const sign = 1 << 63 // the bits of sizes are in the same order, and quicker to compare
	bits := math.Float64bits(x)
	return x - math.Float64frombits(min(bits&^sign, math.Float64bits(by))|bits&sign)
}
