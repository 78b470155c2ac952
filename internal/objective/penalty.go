package objective

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/compute/simd"
)

// Penalty is J(θ) = Σ L1ⱼ·|θⱼ| + L2ⱼ/2·θⱼ², with the constraints on θ.
// A nil field is absent, and Lower and Upper are present together.
type Penalty struct {
	L1, L2       []float64
	Lower, Upper []float64
	Frozen       []int // whose bounds are both the start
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

// Shrinks reports whether there is an L1 or an L2.
func (p *Penalty) Shrinks() bool { return p.L1 != nil || p.L2 != nil }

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

// A Part is an sgd.Penalty.
type Part struct {
	L1, L2         float64
	Scale, L2Scale []float64
	Lower, Upper   []float64
	Frozen         []int
	Project        func(theta []float64)
}

// Combine checks the penalties and spells out their sum for each parameter of the start.
func Combine(penalties []Part, start []float64) (sum Penalty, err error) {
	dim := len(start)
	for _, p := range penalties {
		if err := p.check(dim); err != nil {
			return sum, err
		}
		sum.L1, sum.L2 = addWeights(sum.L1, p.L1, p.Scale, dim), addWeights(sum.L2, p.L2, p.l2Scale(), dim)
		if sum.Lower == nil && (p.Lower != nil || p.Upper != nil || len(p.Frozen) > 0) {
			sum.Lower, sum.Upper = slices.Repeat([]float64{math.Inf(-1)}, dim), slices.Repeat([]float64{math.Inf(1)}, dim)
		}
		for j, lower := range p.Lower {
			sum.Lower[j] = max(sum.Lower[j], lower)
		}
		for j, upper := range p.Upper {
			sum.Upper[j] = min(sum.Upper[j], upper)
		}
		for _, j := range p.Frozen {
			if j < 0 || j >= dim {
				return sum, fmt.Errorf("sgd: Penalty.Frozen has parameter %d, but θ has %d (counted from 0)", j, dim)
			}
			sum.Frozen = append(sum.Frozen, j)
		}
		if p.Project != nil && sum.Project != nil {
			return sum, errors.New("sgd: the objective has two projections; write one that projects on both sets")
		} else if p.Project != nil {
			sum.Project = p.Project
		}
	}
	for j, lower := range sum.Lower {
		if upper := sum.Upper[j]; !(lower <= upper) || math.IsInf(lower, 1) || math.IsInf(upper, -1) {
			return sum, fmt.Errorf("sgd: Penalty.Lower and Upper leave parameter %d no value: [%v, %v]", j, lower, upper)
		}
	}
	for _, j := range sum.Frozen {
		if start[j] < sum.Lower[j] || start[j] > sum.Upper[j] {
			return sum, fmt.Errorf("sgd: parameter %d is frozen at %v, outside its bounds", j, start[j])
		}
		sum.Lower[j], sum.Upper[j] = start[j], start[j]
	}
	if sum.Project != nil && (sum.L1 != nil || sum.Lower != nil) {
		return sum, errors.New("sgd: Penalty.Project cannot be combined with L1 or bounds, or Frozen, " +
			"as one after the other solves another problem")
	}
	return sum, nil
}

func (p Part) check(dim int) error {
	length := func(field string, v []float64) error {
		if v != nil && len(v) != dim {
			return fmt.Errorf("sgd: Penalty.%s has %d values for %d parameters", field, len(v), dim)
		}
		return nil
	}
	scales := func(field string, v []float64) error {
		for j, scale := range v {
			if !(scale >= 0 && scale <= math.MaxFloat64) {
				return check.Size(fmt.Sprintf("Penalty.%s[%d]", field, j), scale)
			}
		}
		return length(field, v)
	}
	return cmp.Or(check.Size("Penalty.L1", p.L1), check.Size("Penalty.L2", p.L2),
		scales("Scale", p.Scale), scales("L2Scale", p.L2Scale), length("Lower", p.Lower), length("Upper", p.Upper))
}

func (p Part) l2Scale() []float64 {
	if p.L2Scale == nil {
		return p.Scale
	}
	return p.L2Scale
}

func addWeights(weights []float64, strength float64, scale []float64, dim int) []float64 {
	if strength == 0 {
		return weights
	}
	if weights == nil {
		weights = make([]float64, dim)
	}
	for j := range weights {
		if scale == nil {
			weights[j] += strength
		} else {
			weights[j] += strength * scale[j]
		}
	}
	return weights
}

// Like reports whether two parts are equal, as far as that can be told of a function.
func (p Part) Like(q Part) bool {
	return p.L1 == q.L1 && p.L2 == q.L2 && (p.Project == nil) == (q.Project == nil) &&
		slices.Equal(p.Scale, q.Scale) && slices.Equal(p.L2Scale, q.L2Scale) &&
		slices.Equal(p.Lower, q.Lower) && slices.Equal(p.Upper, q.Upper) && slices.Equal(p.Frozen, q.Frozen)
}
