package sgd

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/method/rule"
)

// DoG, distance over gradients, needs no step size (Ivgi, Hinder and Carmon, 2023):
//
//	r ← max(r, ‖θ − θ₁‖)
//	s ← s + ‖g‖²
//	θ ← θ − αₜ·r·g/√(s + ε)
//
// Its ηₜ is the whole factor of g. It does best with a PolynomialAverage.
type DoG struct {
	Rate     Rate    // αₜ; default 1
	Distance float64 // r starts at Distance·(1 + ‖θ₁‖); default 1e-6
	Epsilon  float64 // ε; default 1e-8
}

// Start implements StepSchedule.
func (d DoG) Start(dim int) (Stepper, error) {
	rate := cmp.Or[Rate](d.Rate, Constant(1))
	if err := cmp.Or(checkRate("DoG.Rate", rate), checkSize("DoG.Distance", d.Distance), checkSize("DoG.Epsilon", d.Epsilon)); err != nil {
		return nil, err
	}
	return &dogStepper{paced: paced{rate}, first: cmp.Or(d.Distance, defaultDistance), sum: cmp.Or(d.Epsilon, defaultEpsilon), start: make([]float64, dim), moved: make([]float64, dim)}, nil
}

const defaultDistance = 1e-6

type dogStepper struct {
	paced
	first, distance, sum, eta float64
	start, moved              []float64
}

func (s *dogStepper) Step(theta, grad []float64, t int) float64 {
	if s.distance == 0 {
		copy(s.start, theta)
		s.distance = s.first * (1 + floats.Norm(theta, 2))
	}
	floats.SubTo(s.moved, theta, s.start)
	s.distance = max(s.distance, math.Sqrt(simd.Dot(s.moved, s.moved)))
	s.sum += simd.Dot(grad, grad)
	s.eta = s.rate.At(t) * s.distance / math.Sqrt(s.sum)
	simd.Axpy(-s.eta, grad, theta)
	return s.eta
}

func (s *dogStepper) EffectiveStep() (float64, []float64) { return s.eta, nil }

func (s *dogStepper) State() State {
	return State{"distance": &s.distance, "sum": &s.sum, "start": s.start}
}

// Prodigy is Adam with a step size that finds itself (Mishchenko and Defazio, 2024).
// It keeps d, a rising lower bound on the distance from θ₁ to the optimum, and
// steps at the rate ηₜ = αₜ·d. Leave Rate at 1, or let it decay from 1.
type Prodigy struct {
	Rate     Rate       // αₜ; default 1
	Betas    [2]float64 // each in [0, 1); default (0.9, 0.999)
	Distance float64    // the first d; default 1e-6
	Epsilon  float64    // default 1e-8
}

// Start implements StepSchedule.
func (p Prodigy) Start(dim int) (Stepper, error) {
	rate := cmp.Or[Rate](p.Rate, Constant(1))
	if err := cmp.Or(checkRate("Prodigy.Rate", rate), checkMoments("Prodigy", p.Betas, p.Epsilon), checkSize("Prodigy.Distance", p.Distance)); err != nil {
		return nil, err
	}
	vector := func() []float64 { return make([]float64, dim) }
	return &prodigyStepper{
		paced: paced{rate}, betas: cmp.Or(p.Betas, defaultBetas), epsilon: cmp.Or(p.Epsilon, defaultEpsilon), d: cmp.Or(p.Distance, defaultDistance),
		m: vector(), v: vector(), s: vector(), start: vector(), scratch: vector(),
	}, nil
}

type prodigyStepper struct {
	paced
	betas                   [2]float64
	epsilon, d, r           float64
	started                 bool
	powers                  rule.Powers
	m, v, s, start, scratch []float64
	adam                    simd.AdamStep[float64]
}

func (p *prodigyStepper) Step(theta, grad []float64, t int) float64 {
	if !p.started {
		p.started = copy(p.start, theta) > 0
	}
	d, b1, b2 := p.d, p.betas[0], p.betas[1]
	eta := d * p.rate.At(t)
	mean, root := p.powers.Corrections(t, b1, b2)
	step := eta * root / mean

	fade := math.Sqrt(b2)
	p.r = fade*p.r + d*step*simd.Dot(grad, floats.SubTo(p.scratch, p.start, theta))
	simd.Scale(fade, p.s)
	simd.Axpy(d*step, grad, p.s)
	if norm := floats.Norm(p.s, 1); norm > 0 {
		p.d = max(d, p.r/norm)
	}

	p.adam = simd.AdamStep[float64]{Beta1: b1, Gain1: (1 - b1) * d, Beta2: b2, Gain2: (1 - b2) * d * d, Shrink: 1, Step: step, Epsilon: p.d * p.epsilon}
	simd.Adam(theta, grad, p.m, p.v, nil, &p.adam)
	return eta
}

func (p *prodigyStepper) EffectiveStep() (float64, []float64) {
	return p.adam.Step * p.d, rule.InverseRoots(p.scratch, p.v, p.adam.Epsilon)
}

func (p *prodigyStepper) State() State {
	return State{"d": &p.d, "r": &p.r, "started": &p.started, "powers": p.powers.State(), "m": p.m, "v": p.v, "s": p.s, "start": p.start}
}

// ScheduleFree does as well as a decaying rate without knowing how long the run
// will be (Defazio et al., 2024). It descends on z, keeps an average x of it, and
// takes gradients between the two:
//
//	z ← z − ηₜ·g
//	x ← x + (z − x)·ηₜ²/Ση²
//	θ = β₁·x + (1 − β₁)·z
//
// Its answer, Result.Solution, is x. Use a constant rate, perhaps after a Warmup.
type ScheduleFree struct {
	Rate  Rate       // ηₜ; required
	Betas [2]float64 // each in [0, 1); default (0.9, 0.999)

	// Adaptive divides g by Adam's √v̂ + ε, with β₂.
	Adaptive bool
	Epsilon  float64 // ε; default 1e-8

	// WeightDecay also takes ηₜ·WeightDecay·θ from z. It is no part of F.
	WeightDecay float64
}

// Start implements StepSchedule.
func (f ScheduleFree) Start(dim int) (Stepper, error) {
	if err := cmp.Or(checkRate("ScheduleFree.Rate", f.Rate), checkMoments("ScheduleFree", f.Betas, f.Epsilon), checkSize("ScheduleFree.WeightDecay", f.WeightDecay)); err != nil {
		return nil, err
	}
	f.Betas, f.Epsilon = cmp.Or(f.Betas, defaultBetas), cmp.Or(f.Epsilon, defaultEpsilon)
	s := &freeStepper{paced: paced{f.Rate}, config: f, x: make([]float64, dim), z: make([]float64, dim)}
	if f.Adaptive {
		s.v = make([]float64, dim)
	}
	return s, nil
}

type freeStepper struct {
	paced
	config               ScheduleFree
	total, step, epsilon float64
	powers               rule.Powers
	x, z, v, scales      []float64
	prox                 func(z []float64, step float64, scales []float64)
}

func (s *freeStepper) Step(theta, grad []float64, t int) float64 {
	if s.total == 0 {
		copy(s.x, theta)
		copy(s.z, theta)
	}
	eta, betas := s.rate.At(t), s.config.Betas
	if s.step = eta; eta == 0 {
		return 0
	}
	if s.config.WeightDecay > 0 {
		simd.Axpy(-eta*s.config.WeightDecay, theta, s.z)
	}
	if s.v == nil {
		simd.Axpy(-eta, grad, s.z)
	} else {
		_, root := s.powers.Corrections(t, betas[0], betas[1])
		s.step, s.epsilon = eta*root, s.config.Epsilon*root
		simd.Adaptive(s.z, grad, s.v, betas[1], 1-betas[1], s.step, s.epsilon)
	}
	if s.prox != nil {
		step, scales := s.EffectiveStep()
		s.prox(s.z, step, scales)
	}
	s.total += eta * eta
	simd.Lerp(s.x, s.z, eta*eta/s.total)
	copy(theta, s.x)
	simd.Lerp(theta, s.z, 1-betas[0])
	return eta
}

func (s *freeStepper) EffectiveStep() (float64, []float64) {
	if s.v != nil {
		s.scales = rule.InverseRoots(s.scales, s.v, s.epsilon)
	}
	return s.step, s.scales
}

func (s *freeStepper) SetProx(prox func([]float64, float64, []float64)) { s.prox = prox }
func (s *freeStepper) Solution() []float64                              { return s.x }

func (s *freeStepper) State() State {
	return State{"total": &s.total, "powers": s.powers.State(), "x": s.x, "z": s.z, "v": s.v}
}
