package rule

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
)

// Any and the interfaces after it are sgd.Stepper and its optional methods. The wrappers here use nothing else.
type (
	Any interface {
		Step(theta, grad []float64, t int) (eta float64)
	}
	Proximal interface {
		EffectiveStep() (step float64, scales []float64)
	}
	InnerProximal interface {
		SetProx(prox func(z []float64, step float64, scales []float64))
	}
	Horizon  interface{ SetHorizon(steps int) }
	Watcher  interface{ ObserveLoss(loss float64) }
	Solution interface{ Solution() []float64 }
	Stateful interface{ State() map[string]any }
	Wrapper  interface{ Wrapped() []any }
)

// Within returns the stepper, and all that it is known to wrap.
func Within(stepper any) []any {
	all := []any{stepper}
	if w, ok := stepper.(Wrapper); ok {
		for _, inner := range w.Wrapped() {
			all = append(all, Within(inner)...)
		}
	}
	return all
}

// RaiseEpsilon adds the least positive L1 to the ε of the rules within the stepper. The proximal step of a parameter that
// has had no gradient is η·L1/ε, which would otherwise take it to zero at once.
func RaiseEpsilon(stepper any, l1 []float64) {
	least := 0.0
	for _, weight := range l1 {
		if weight > 0 && (least == 0 || weight < least) {
			least = weight
		}
	}
	for _, s := range Within(stepper) {
		if adaptive, ok := s.(interface{ raiseEpsilon(by float64) }); ok {
			adaptive.raiseEpsilon(least)
		}
	}
}

func (s *Stepper) raiseEpsilon(by float64)      { s.Epsilon += by }
func (p *Prodigy) raiseEpsilon(by float64)      { p.epsilon += by }
func (s *ScheduleFree) raiseEpsilon(by float64) { s.spec.Epsilon += by }

// Lacking returns a stepper within this one that is not an I, or nil.
func Lacking[I any](stepper any) any {
	for _, s := range Within(stepper) {
		if _, ok := s.(I); !ok {
			return s
		}
	}
	return nil
}

// wrapped passes on the calls that a wrapper has no part in.
type wrapped []any

func (w wrapped) Wrapped() []any { return w }

func (w wrapped) SetHorizon(steps int) {
	for _, s := range w {
		if h, ok := s.(Horizon); ok {
			h.SetHorizon(steps)
		}
	}
}

func (w wrapped) ObserveLoss(loss float64) {
	for _, s := range w {
		if watcher, ok := s.(Watcher); ok {
			watcher.ObserveLoss(loss)
		}
	}
}

func (w wrapped) State() map[string]any {
	state := map[string]any{}
	for k, s := range w {
		if saved, ok := s.(Stateful); ok {
			state[strconv.Itoa(k)] = saved.State()
		}
	}
	return state
}

func effectiveStep(s Any) (step float64, scales []float64) {
	if p, ok := s.(Proximal); ok {
		return p.EffectiveStep()
	}
	return 0, nil
}

func solutionOf(s Any) []float64 {
	if own, ok := s.(Solution); ok {
		return own.Solution()
	}
	return nil
}

// Clip is the stepper of sgd.Clip.
type Clip struct {
	wrapped
	inner       Any
	norm, value float64 // zero for no limit

	// The last gradient was multiplied by factor·factors[j]. An L1 penalty must be too, or it would outweigh it.
	factor          float64
	factors, scales []float64
	clipped         []float64
	prox            func(z []float64, step float64, scales []float64)
}

// NewClip returns the stepper for dim parameters.
func NewClip(inner Any, dim int, norm, value float64) *Clip {
	c := &Clip{wrapped: wrapped{inner}, inner: inner, norm: norm, value: value, clipped: make([]float64, dim)}
	if value > 0 {
		c.factors, c.scales = make([]float64, dim), make([]float64, dim)
	}
	return c
}

func (c *Clip) Step(theta, grad []float64, t int) float64 {
	copy(c.clipped, grad)
	for j := range c.factors {
		c.factors[j] = 1
		if size := math.Abs(grad[j]); size > c.value {
			c.factors[j], c.clipped[j] = c.value/size, math.Copysign(c.value, grad[j])
		}
	}
	c.factor = 1
	if c.norm > 0 && simd.Dot(c.clipped, c.clipped) > c.norm*c.norm {
		c.factor = c.norm / floats.Norm(c.clipped, 2) // which does not overflow
		simd.Scale(c.factor, c.clipped)
	}
	eta := c.inner.Step(theta, c.clipped, t)
	if c.prox != nil {
		step, scales := c.EffectiveStep()
		c.prox(theta, step, scales)
	}
	return eta
}

func (c *Clip) EffectiveStep() (float64, []float64) { return c.shorten(effectiveStep(c.inner)) }

// shorten turns a step under the clipped gradient into one under the whole.
func (c *Clip) shorten(step float64, scales []float64) (float64, []float64) {
	switch {
	case c.factors == nil:
		return step * c.factor, scales
	case scales == nil:
		return step * c.factor, c.factors
	}
	return step * c.factor, floats.MulTo(c.scales, c.factors, scales)
}

func (c *Clip) SetProx(prox func([]float64, float64, []float64)) {
	inner, ok := c.inner.(InnerProximal)
	if !ok {
		c.prox = prox
		return
	}
	inner.SetProx(func(z []float64, step float64, scales []float64) {
		step, scales = c.shorten(step, scales)
		prox(z, step, scales)
	})
}

func (c *Clip) Solution() []float64 { return solutionOf(c.inner) }

// Groups is the stepper of sgd.Grouped.
type Groups struct {
	wrapped
	groups []*group
	scales []float64
	prox   func(z []float64, step float64, scales []float64)
}

// A group is a stepper that sees only some parameters, side by side.
type group struct {
	Any
	runs        [][2]int // of θ
	theta, grad []float64
	ownProx     bool
}

// NewGroups returns a stepper for dim parameters, each of which is yet to be added to one group.
func NewGroups(dim int) *Groups { return &Groups{scales: make([]float64, dim)} }

// Add gives some parameters to a stepper.
func (s *Groups) Add(stepper Any, params []int) {
	g := &group{Any: stepper, theta: make([]float64, len(params)), grad: make([]float64, len(params))}
	for k, j := range params {
		if k == 0 || j != params[k-1]+1 {
			g.runs = append(g.runs, [2]int{j, j})
		}
		g.runs[len(g.runs)-1][1]++
	}
	s.groups, s.wrapped = append(s.groups, g), append(s.wrapped, stepper)
}

func (g *group) gather(part, whole []float64) {
	for _, run := range g.runs {
		part = part[copy(part, whole[run[0]:run[1]]):]
	}
}

func (g *group) scatter(whole, part []float64) {
	for _, run := range g.runs {
		part = part[copy(whole[run[0]:run[1]], part):]
	}
}

// spread writes the group's effective step of each of its parameters.
func (g *group) spread(whole []float64, step float64, scales []float64) {
	for _, run := range g.runs {
		part := whole[run[0]:run[1]]
		if scales != nil {
			scales = scales[copy(part, scales):]
			simd.Scale(step, part)
			continue
		}
		for j := range part {
			part[j] = step
		}
	}
}

// Step returns the largest of the groups' rates.
func (s *Groups) Step(theta, grad []float64, t int) (eta float64) {
	for _, g := range s.groups {
		g.gather(g.theta, theta)
		g.gather(g.grad, grad)
		eta = max(eta, g.Step(g.theta, g.grad, t))
		g.scatter(theta, g.theta)
	}
	if s.prox != nil {
		step, scales := s.EffectiveStep()
		s.prox(theta, step, scales)
		for _, g := range s.groups {
			g.gather(g.theta, theta)
		}
	}
	return eta
}

// EffectiveStep is zero for a group that has applied the penalty itself.
func (s *Groups) EffectiveStep() (float64, []float64) {
	for _, g := range s.groups {
		if !g.ownProx {
			step, scales := effectiveStep(g.Any)
			g.spread(s.scales, step, scales)
		}
	}
	return 1, s.scales
}

// SetProx takes a function that treats each coordinate alone, as any does that comes with scales.
func (s *Groups) SetProx(prox func([]float64, float64, []float64)) {
	s.prox = prox
	clear(s.scales)
	whole, steps := make([]float64, len(s.scales)), make([]float64, len(s.scales))
	for _, g := range s.groups {
		if inner, ok := g.Any.(InnerProximal); ok {
			g.ownProx = true
			inner.SetProx(func(z []float64, step float64, scales []float64) {
				g.scatter(whole, z)
				g.spread(steps, step, scales)
				prox(whole, 1, steps)
				g.gather(z, whole)
			})
		}
	}
}

// Solution is nil unless a group has an answer of its own. The others then give their θ.
func (s *Groups) Solution() []float64 {
	if !slices.ContainsFunc(s.groups, func(g *group) bool { return solutionOf(g.Any) != nil }) {
		return nil
	}
	whole := make([]float64, len(s.scales))
	for _, g := range s.groups {
		g.scatter(whole, g.theta)
		if own := solutionOf(g.Any); own != nil {
			g.scatter(whole, own)
		}
	}
	return whole
}

// State has each group's θ, for the Solution of a run that resumes at its end.
func (s *Groups) State() map[string]any {
	state := s.wrapped.State()
	for k, g := range s.groups {
		state["theta "+strconv.Itoa(k)] = g.theta
	}
	return state
}

// Rest returns the parameters below dim that are in none of the groups, or an error if those overlap or do not fit.
func Rest(groups [][]int, dim int) (rest []int, err error) {
	taken := make([]bool, dim)
	for k, params := range groups {
		if len(params) == 0 {
			return nil, fmt.Errorf("sgd: Grouped.Groups[%d] has no Params", k)
		}
		for _, j := range params {
			if j < 0 || j >= dim {
				return nil, fmt.Errorf("sgd: Grouped.Groups[%d] has parameter %d, but θ has %d (counted from 0)", k, j, dim)
			}
			if taken[j] {
				return nil, fmt.Errorf("sgd: Grouped.Groups[%d] has parameter %d, which is in a group already", k, j)
			}
			taken[j] = true
		}
	}
	for j := range dim {
		if !taken[j] {
			rest = append(rest, j)
		}
	}
	return rest, nil
}
