package linear

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/online"
	"github.com/sgd/sgd/internal/objective"
	"github.com/sgd/sgd/loss"
)

// A chunkSolver is the online.Solver of a linear model. Unlike a Solver it keeps nothing for
// each row. A pass takes the gradient and the Hessian at the end of a step, and F along it.
// The next step is Newton's or, for many parameters, that of L-BFGS.
type chunkSolver struct {
	source *Source
	design
	survey
	tolerance float64

	at, step, grad []float64 // the best point, the step on trial, and the gradient of the smooth part at that point
	whole          bool      // the step is all that a model asked for
	pairs          dense.Pairs
	values         []float64 // F at each point since the rounding last changed
	rounding       float64
	floor          float64 // the least divisor of the relative gap
	failures       int     // steps that led nowhere, since F last fell
	loss, gap      float64

	pass passSums
}

type survey struct {
	counts, sums        []float64 // of each column's non-zeros
	rows, weight, meanY float64
	logDeviation        loop.Mean // of the targets from their mean, which wild ones hardly move
}

// shares are the parts of a step at which a pass finds F.
var shares = [...]float64{0, 0x1p-22, 0x1p-16, 0x1p-11, 0x1p-7, 0x1p-4, 0.25, 0.5, 1}

const wholeStep = len(shares) - 1

type passSums struct {
	along        [len(shares)]float64
	exact, slack float64
	mostExcess   float64 // of any row
	// A row whose curvature fades along the step, as that of one with a wild value does, can make
	// Newton's steps short while the optimum is far. So such rows are summed apart.
	steady, fading rowSums
	fadingExcess   float64
}

// Survey implements online.Solver.
func (s *chunkSolver) Survey() {
	p := s.source.offered()
	s.counts = append(s.counts, make([]float64, p.X.Cols-len(s.counts))...)
	s.sums = append(s.sums, make([]float64, p.X.Cols-len(s.sums))...)
	for i := range p.X.Rows {
		weight := p.Weight(i)
		if weight == 0 {
			continue
		}
		s.rows++
		s.weight += weight
		if deviation := math.Abs(p.Y[i] - s.meanY); deviation > 0 && s.rows > 1 && p.Loss.Kinked() {
			s.logDeviation.Add(math.Log(deviation), 1)
		}
		s.meanY += (p.Y[i] - s.meanY) * weight / s.weight
		for j, v := range p.X.NonZeros(i) {
			s.counts[j]++
			s.sums[j] += v
		}
	}
}

// Begin implements online.Solver. The first step leads from the null model to theta.
func (s *chunkSolver) Begin(theta []float64, tolerance float64) error {
	const firstRounding = 0.25 // of a margin, or of the targets' typical deviation
	if s.weight == 0 {
		return errors.New("sgd: Data.Weights are all zero")
	}
	p := &s.source.objective.Problem
	*s = chunkSolver{source: s.source, design: newDesign(p, s.counts, s.sums, s.rows), tolerance: tolerance, survey: s.survey}
	s.at, s.step = make([]float64, s.dim()), s.centred(theta)
	switch {
	case !p.Intercept || s.source.Classes != nil:
	case p.Link() == loss.Log:
		s.at[0] = p.Loss.logMean(s.meanY)
	case p.Link() == loss.Identity:
		s.at[0] = s.meanY
	}
	floats.Sub(s.step, s.at)
	s.rounding, s.loss, s.gap = firstRounding, math.NaN(), math.Inf(1)
	if d := s.logDeviation; d.Count > 0 && s.source.Classes == nil {
		s.rounding *= math.Exp(d.Sum / d.Count)
	}
	s.pass = s.newPass()
	return nil
}

func (s *chunkSolver) newPass() (pass passSums) {
	pass.steady = s.newRowSums()
	if s.block == s.slots {
		pass.fading = s.newRowSums()
	}
	return pass
}

// Add implements online.Solver.
func (s *chunkSolver) Add(ctx context.Context) error {
	var row slotRow
	var before, after rowLoss
	p, pass := s.source.offered(), &s.pass
	from, change, z := make([]float64, s.outputs), make([]float64, s.outputs), make([]float64, s.outputs)
	for i := 0; i < p.X.Rows && ctx.Err() == nil; i++ {
		weight := p.Weight(i) / s.weight
		if weight == 0 {
			continue
		}
		if !s.read(&row, &p.X, i) {
			return online.ErrChanged
		}
		for k := range z {
			from[k], change[k] = p.offset(i)+row.dot(s.of(s.at, k)), row.dot(s.of(s.step, k))
		}
		for r := 1; r < wholeStep; r++ {
			pass.along[r] += weight * after.loss(p, i, floats.AddScaledTo(z, from, shares[r], change), s.rounding)
		}
		before.evaluate(p, i, from, s.rounding)
		after.evaluate(p, i, floats.AddTo(z, from, change), s.rounding)
		pass.along[0] += weight * before.value
		pass.along[wholeStep] += weight * after.value
		pass.exact += weight * after.exact
		pass.slack += weight * after.slack
		pass.mostExcess = max(pass.mostExcess, floats.Sum(after.excess))
		if pass.fading.grad != nil && after.fades(&before) {
			s.addRow(&pass.fading, &row, &after, weight)
			pass.fadingExcess += weight * after.dropFading(&before, int(p.Y[i]))
			s.addRow(&pass.fading, &row, &after, -weight)
		}
		s.addRow(&pass.steady, &row, &after, weight)
	}
	return ctx.Err()
}

// End implements online.Solver.
func (s *chunkSolver) End(ctx context.Context) error {
	const leastScale = 1e-6 // of the null model's F
	const noise = 1e-13     // in a sum over very many rows
	pass, p := s.pass, &s.source.objective.Problem
	s.pass = s.newPass()
	best, point := 0, make([]float64, s.dim())
	for r, share := range shares {
		pass.along[r] += s.penalty(floats.AddScaledTo(point, s.at, share, s.step))
		if pass.along[r] < pass.along[best] {
			best = r
		}
	}
	first, last := pass.along[0], pass.along[wholeStep]
	if s.floor == 0 {
		s.floor = max(leastScale*math.Abs(first), tiny)
	}
	if first-pass.along[best] > noise*math.Abs(first) {
		s.failures = 0
	} else if !allZero(s.step) {
		s.failures++
	}
	if enough := (first-pass.along[best])/4 - noise*math.Abs(first); !(first-last >= enough) {
		simd.Scale(shares[best], s.step) // the next pass tries that part
		s.whole = false
		if best == 0 {
			s.pairs.Clear()
		}
		return nil
	}
	s.at, s.loss, s.values = point, pass.exact+s.penalty(point), append(s.values, last)
	if p.Link() == loss.Logit && p.L1+p.L2 == 0 && s.source.offered().Offset == nil && pass.mostExcess < math.Ln2 {
		return ErrSeparated // each row gives its own class over half the chance
	}
	return s.plan(ctx, &pass)
}

// plan sets the gap and the next step, from the sums at a new point.
func (s *chunkSolver) plan(ctx context.Context, pass *passSums) (err error) {
	const sharpening = 4 // of the rounding; Newton's method follows that in a few steps
	scale := max(math.Abs(s.loss), s.floor)
	var gain, above float64 // how far the rounded F is likely to be above its least, and how far it may be
	if s.block == s.slots {
		gain, above, err = s.planNewton(ctx, pass, scale)
	} else {
		gain, above, err = s.planLBFGS(ctx, &pass.steady, scale)
	}
	s.gap, s.whole = (above+pass.slack)/max(math.Abs(s.loss-above-pass.slack), s.floor), true
	if above+pass.slack >= s.loss && s.loss > s.floor {
		s.gap = math.Inf(1) // F* could be near zero
	}
	if pass.slack > s.tolerance*scale/2 && gain < pass.slack/sharpening {
		s.rounding /= sharpening
		s.values, s.whole, s.failures = nil, false, 0
		s.pairs.Clear()
		clear(s.step)
	}
	return err
}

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

// planLBFGS bounds F* by the convexity of an L2, or else estimates it from how F has been falling.
func (s *chunkSolver) planLBFGS(ctx context.Context, sums *rowSums, scale float64) (gain, above float64, err error) {
	const memory, leastWindow = 12, 12
	p, grad := &s.source.objective.Problem, s.smoothGradient(sums)
	if s.grad != nil && !allZero(s.step) {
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
	above = math.Inf(1)
	if p.L2 > 0 { // the least curvature of any coefficient outside the block
		above = safety * gain
		for k := range s.outputs {
			rest := s.of(steepest, k)[max(s.block, s.first):]
			above += simd.Dot(rest, rest) / p.L2
		}
	}
	if len(s.pairs.S) > 0 && err == nil {
		s.step, err = s.secantStep(ctx, sums, steepest, free)
		gain = math.Abs(simd.Dot(s.step, steepest)) / 2
	}
	if p.L2 > 0 && p.Loss.Kinked() { // near a kink F can fall too slowly to tell from
		return above / safety, above, err
	}
	if n, window := len(s.values)-1, max(leastWindow, len(s.values)/3); n >= window {
		above = min(above, safety*(s.values[n-window]-s.values[n]+gain))
	}
	if s.failures > 0 || gain == 0 { // F has stopped falling, so only the model can tell
		above = min(above, safety*gain*float64(s.dim()))
	}
	return above / safety, above, err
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

// secantStep is that of L-BFGS from the same model. Under an L1 it keeps to an orthant (Andrew and Gao, 2007).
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
	for j, x := range s.at {
		if p.L1*s.penalised(j) > 0 && (x+step[j])*cmp.Or(x, -steepest[j]) <= 0 {
			step[j] = -x
		}
	}
	return step, nil
}

// penalised is 0 for an intercept's place in a vector, and otherwise 1.
func (s *chunkSolver) penalised(j int) float64 {
	if j%s.slots < s.first {
		return 0
	}
	return 1
}

func (s *chunkSolver) penalty(x []float64) (sum float64) {
	p := &s.source.objective.Problem
	for k := range s.outputs {
		w := s.of(x, k)[s.first:]
		sum += p.L1*floats.Norm(w, 1) + p.L2/2*simd.Dot(w, w)
	}
	return sum
}

func (s *chunkSolver) smoothGradient(sums *rowSums) []float64 {
	grad := slices.Clone(sums.grad)
	for j, x := range s.at {
		grad[j] += s.source.objective.L2 * s.penalised(j) * x
	}
	return grad
}

func (s *chunkSolver) penalisedHessian(sums *rowSums) (h dense.Matrix, places []int) {
	h, places = s.hessian(sums)
	for i, j := range places {
		h.Row(i)[i] += s.source.objective.L2 * s.penalised(j)
	}
	return h, places
}

// Report implements online.Solver.
func (s *chunkSolver) Report() loop.Report {
	const mostFailures = 5
	return loop.Report{Loss: s.loss, Gap: s.gap, Converged: s.gap <= s.tolerance, Stalled: s.failures >= mostFailures}
}

// Read implements online.Solver.
func (s *chunkSolver) Read(theta []float64) {
	if !math.IsNaN(s.loss) {
		s.uncentre(theta, s.at)
	}
}

// State implements online.Solver.
func (s *chunkSolver) State() loop.State {
	return loop.State{"at": s.at, "step": s.step, "grad": &s.grad, "whole": &s.whole, "s": &s.pairs.S, "y": &s.pairs.Y,
		"values": &s.values, "rounding": &s.rounding, "floor": &s.floor, "failures": &s.failures, "loss": &s.loss, "gap": &s.gap}
}
