package linear

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/objective"
)

// safety is the factor by which F may fall farther than a quadratic model says.
const safety = 4

// planNewton bounds F* by the model of the steady rows, with the fading ones at their least.
func (s *chunkSolver) planNewton(ctx context.Context, pass *passSums, scale float64) (gain, above float64, err error) {
	pass.fading.add(&pass.steady)
	s.step, gain, err = s.newtonStep(ctx, &pass.fading, scale)
	if enough := s.tolerance * scale; err != nil || !s.whole || safety*gain+pass.fadingExcess > enough {
		return gain, math.Inf(1), err
	}
	bold, boldGain, err := s.newtonStep(ctx, &pass.steady, scale)
	if safety*boldGain > s.tolerance*scale {
		s.step, gain = bold, boldGain
	}
	return gain, safety*boldGain + pass.fadingExcess, err
}

// planLBFGS has no whole Hessian to bound F* by, and a slow fall of F proves nothing.
func (s *chunkSolver) planLBFGS(ctx context.Context, sums *rowSums, scale float64) (gain, above float64, err error) {
	const memory = 12
	p, grad := &s.source.objective.Problem, s.smoothGradient(sums)
	if s.grad != nil && s.failures == 0 && !allZero(s.step) {
		s.pairs.Add(s.step, floats.SubTo(s.grad, grad, s.grad), memory)
	}
	s.grad = grad
	steepest, free := slices.Clone(grad), slices.Repeat([]float64{1}, s.dim())
	for j, g := range grad {
		if l1 := p.L1 * s.penalised(j); s.at[j] != 0 {
			steepest[j] += math.Copysign(l1, s.at[j])
		} else if math.Abs(g) > l1 {
			steepest[j] = objective.Shrink(g, l1)
		} else {
			steepest[j], free[j] = 0, 0
		}
	}
	s.step, gain, err = s.newtonStep(ctx, sums, scale)
	above = s.bound(gain, steepest, scale)
	if len(s.pairs.S) > 0 && err == nil {
		s.step, err = s.secantStep(ctx, sums, steepest, free)
	}
	return above / safety, above, err
}

// bound returns how far F may fall, given the gain of a model that has only the diagonal outside the block.
func (s *chunkSolver) bound(gain float64, steepest []float64, scale float64) float64 {
	// Columns that differ in their fifth digit leave a direction with this share of the diagonal's curvature.
	const leastShare = 1e-10
	p := &s.source.objective.Problem
	var squares, largest, length float64
	for k := range s.outputs {
		rest := s.of(steepest, k)[max(s.block, s.first):]
		squares += simd.Dot(rest, rest)
		largest = max(largest, floats.Norm(rest, math.Inf(1)))
		length += floats.Norm(s.of(s.at, k)[s.first:], 1)
	}
	bound := gain / leastShare
	if s.failures > 1 && !p.Loss.Kinked() { // F has stopped falling, even without the secant pairs
		bound = gain * float64(s.dim())
	}
	if p.L2 > 0 { // which is the least curvature
		bound = min(bound, safety*gain+squares/p.L2)
	}
	if p.L1 > 0 { // which keeps the optimum's coefficients within F/L1
		bound = min(bound, safety*gain+largest*(length+scale/p.L1))
	}
	return bound
}

// newtonStep minimises the model that has the Hessian of the block, and the diagonal of the rest.
func (s *chunkSolver) newtonStep(ctx context.Context, sums *rowSums, scale float64) (step []float64, gain float64, err error) {
	p, grad, step := &s.source.objective.Problem, s.smoothGradient(sums), make([]float64, s.dim())
	for j, g := range grad {
		if c := sums.diagonal[j] + p.L2*s.penalised(j); j%s.slots >= s.block && c > 0 {
			l1 := p.L1 * s.penalised(j)
			step[j] = objective.Shrink(s.at[j]-g/c, l1/c) - s.at[j]
			gain -= step[j]*(g+c*step[j]/2) + l1*(math.Abs(s.at[j]+step[j])-math.Abs(s.at[j]))
		}
	}
	h, places := s.penalisedHessian(sums)
	model := dense.Quadratic{H: h, X: pick(s.at, places), Grad: pick(grad, places), Scale: scale}
	for i := 0; i < len(places) && p.L1 > 0; i++ {
		model.L1 = append(model.L1, p.L1*s.penalised(places[i]))
	}
	solved, err := model.Minimise(ctx)
	for i, d := range solved.D {
		step[places[i]] = d
	}
	return step, gain + solved.Gap(), err
}

// secantStep is that of L-BFGS from the same model.
func (s *chunkSolver) secantStep(ctx context.Context, sums *rowSums, steepest, free []float64) ([]float64, error) {
	p := &s.source.objective.Problem
	h, places := s.penalisedHessian(sums)
	moving := slices.DeleteFunc(dense.Sequence[int](h.N), func(i int) bool { return free[places[i]] == 0 })
	factor, err := dense.Factorize(ctx, h, moving)
	if err != nil {
		return nil, err
	}
	precondition := func(x []float64) {
		solved := factor.Solve(pick(x, places))
		for j := range x {
			x[j] *= free[j] / max(sums.diagonal[j]+p.L2*s.penalised(j), tiny)
		}
		for i, j := range places {
			x[j] = solved[i]
		}
	}
	latest := len(s.pairs.S) - s.dim()
	y := floats.MulTo(make([]float64, s.dim()), s.pairs.Y[latest:], free)
	curvature := simd.Dot(s.pairs.S[latest:], y)
	precondition(y)
	stretch := curvature / simd.Dot(s.pairs.Y[latest:], y)
	if !(stretch > 0 && stretch <= math.MaxFloat64) {
		stretch = 1
	}
	step := floats.ScaleTo(y, -1, steepest)
	s.pairs.Solve(step, free, func(x []float64) {
		precondition(x)
		simd.Scale(stretch, x)
	})
	s.keepToOrthant(step, steepest)
	return step, nil
}

// keepToOrthant stops at zero the coefficients that would change their sign (Andrew and Gao, 2007). That spoils
// a step along nearly equal columns, so they may cross if the L1 that it costs is little beside the step's gain.
func (s *chunkSolver) keepToOrthant(step, steepest []float64) {
	var crossing []int
	cost, gain := 0.0, -simd.Dot(steepest, step)/2
	for j, x := range s.at {
		if l1 := s.source.objective.L1 * s.penalised(j); l1 > 0 && (x+step[j])*cmp.Or(x, -steepest[j]) <= 0 {
			crossing, cost = append(crossing, j), cost+2*l1*math.Abs(x+step[j])
		}
	}
	for k := 0; k < len(crossing) && cost > gain/2; k++ {
		step[crossing[k]] = -s.at[crossing[k]]
	}
}
