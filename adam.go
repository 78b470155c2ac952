package sgd

import (
	"cmp"

	"github.com/sgd/sgd/internal/method/rule"
)

// AdaGrad gives each coordinate a step that falls with the gradients it has seen
// (Duchi, Hazan and Singer, 2011):
//
//	v ← v + g²
//	θ ← θ − ηₜ·g/(√v + ε)
//
// It suits sparse data, where rare features keep a large step.
type AdaGrad struct {
	Rate    Rate    // ηₜ; required
	Epsilon float64 // ε; default 1e-8
}

// Start implements StepSchedule.
func (a AdaGrad) Start(dim int) (Stepper, error) {
	return startRule(rule.Spec{Kind: rule.Adaptive, Rate: a.Rate, Beta2: 1, Gain: 1, Epsilon: cmp.Or(a.Epsilon, defaultEpsilon)}, dim,
		checkRate("AdaGrad.Rate", a.Rate), checkSize("AdaGrad.Epsilon", a.Epsilon))
}

// RMSProp is AdaGrad with a fading memory (Tieleman and Hinton, 2012):
//
//	v ← β·v + (1 − β)·g²
//	θ ← θ − ηₜ·g/(√v + ε)
type RMSProp struct {
	Rate    Rate    // ηₜ; required
	Beta    float64 // β, in (0, 1); default 0.99
	Epsilon float64 // ε; default 1e-8
}

// Start implements StepSchedule.
func (r RMSProp) Start(dim int) (Stepper, error) {
	beta := cmp.Or(r.Beta, 0.99)
	return startRule(rule.Spec{Kind: rule.Adaptive, Rate: r.Rate, Beta2: beta, Gain: 1 - beta, Epsilon: cmp.Or(r.Epsilon, defaultEpsilon)}, dim,
		checkRate("RMSProp.Rate", r.Rate), checkFraction("RMSProp.Beta", r.Beta), checkSize("RMSProp.Epsilon", r.Epsilon))
}

// Adam divides a running mean of the gradient by its running root mean square
// (Kingma and Ba, 2015):
//
//	m ← β₁·m + (1 − β₁)·g
//	v ← β₂·v + (1 − β₂)·g²
//	θ ← θ − ηₜ·m̂/(√v̂ + ε)     m̂ = m/(1 − β₁ᵗ), v̂ = v/(1 − β₂ᵗ)
//
// Start with a rate of 0.001.
type Adam struct {
	Rate    Rate       // ηₜ; required
	Betas   [2]float64 // each in [0, 1); default (0.9, 0.999)
	Epsilon float64    // ε; default 1e-8

	// WeightDecay first multiplies θ by 1 − ηₜ·WeightDecay, as in AdamW (Loshchilov
	// and Hutter, 2019). Unlike an L2 penalty it is no part of F, so the run no
	// longer minimises F.
	WeightDecay float64

	// AMSGrad uses the largest v so far (Reddi, Kale and Kumar, 2018).
	AMSGrad bool
}

// Start implements StepSchedule.
func (a Adam) Start(dim int) (Stepper, error) {
	betas := cmp.Or(a.Betas, defaultBetas)
	spec := rule.Spec{
		Kind: rule.Adam, Rate: a.Rate, Beta1: betas[0], Beta2: betas[1],
		Epsilon: cmp.Or(a.Epsilon, defaultEpsilon), Decay: a.WeightDecay, AMSGrad: a.AMSGrad,
	}
	return startRule(spec, dim, checkRate("Adam.Rate", a.Rate), checkMoments("Adam", a.Betas, a.Epsilon), checkSize("Adam.WeightDecay", a.WeightDecay))
}

var defaultBetas = [2]float64{0.9, 0.999}

func checkMoments(name string, betas [2]float64, epsilon float64) error {
	return cmp.Or(checkFraction(name+".Betas[0]", betas[0]), checkFraction(name+".Betas[1]", betas[1]), checkSize(name+".Epsilon", epsilon))
}
