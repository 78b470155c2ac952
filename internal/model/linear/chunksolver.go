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
	rounding       float64
	delta          float64 // of a ScaledHuber, and otherwise 0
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

// deviation returns how far a typical target is from the mean, or 1 for a classifier.
func (s *survey) deviation() float64 {
	return math.Exp(s.logDeviation.Sum / max(s.logDeviation.Count, 1))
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
	residuals      histogram // if there is a delta to find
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
		if deviation := math.Abs(p.Y[i] - s.meanY); deviation > 0 && s.rows > 1 && s.source.Classes == nil {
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
	if p.Loss.unshaped != nil {
		return p.Loss.unshaped
	}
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
	s.rounding, s.loss, s.gap = firstRounding*s.deviation(), math.NaN(), math.Inf(1)
	if _, unset := p.Loss.Loss.(ScaledHuber); unset {
		s.delta = s.deviation()
	}
	s.pass = s.newPass()
	return nil
}

func (s *chunkSolver) newPass() (pass passSums) {
	pass.steady = s.newRowSums()
	if s.block == s.slots {
		pass.fading = s.newRowSums()
	}
	if s.delta > 0 {
		pass.residuals = newHistogram()
	}
	return pass
}

// Add implements online.Solver.
func (s *chunkSolver) Add(ctx context.Context) (err error) {
	var row slotRow
	var before, after rowLoss
	p, pass := s.source.offered(), &s.pass
	if s.delta > 0 {
		if p.Loss, err = NewLoss(loss.Huber{Delta: s.delta}, false); err != nil {
			return err
		}
	}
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
		if s.delta > 0 {
			pass.residuals.add(math.Abs(z[0]-p.Y[i]), weight)
		}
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
		s.pairs.Clear() // so that a second failure is not theirs
		best = 0
	}
	if enough := (first-pass.along[best])/4 - noise*math.Abs(first); !(first-last >= enough) {
		simd.Scale(shares[best], s.step) // the next pass tries that part
		s.whole = false
		return nil
	}
	s.at, s.loss = point, pass.exact+s.penalty(point)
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
		s.whole, s.failures = false, 0
		s.pairs.Clear()
		clear(s.step)
	}
	if s.delta > 0 {
		s.followResiduals(pass.residuals)
	}
	return err
}

// followResiduals gives a ScaledHuber the Delta that its median residual calls for, as FindUnknown does.
func (s *chunkSolver) followResiduals(residuals histogram) {
	const steady, rounding = 0.005, 1e-9 // a change that the bins can cause; and the share of a target in an exact fit
	delta := max(efficientDelta/normalMedian*residuals.median(), rounding*max(math.Abs(s.meanY), s.deviation()))
	if math.Abs(delta-s.delta) > steady*s.delta {
		s.delta, s.gap, s.failures = delta, math.Inf(1), 0
	}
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
		s.source.objective.Delta = cmp.Or(s.delta, s.source.objective.Delta)
		s.source.objective.Discounted = 0 // these passes take every row in full
	}
}

// State implements online.Solver.
func (s *chunkSolver) State() loop.State {
	return loop.State{"at": s.at, "step": s.step, "grad": &s.grad, "whole": &s.whole, "s": &s.pairs.S, "y": &s.pairs.Y,
		"rounding": &s.rounding, "floor": &s.floor, "failures": &s.failures,
		"delta": &s.delta, "loss": &s.loss, "gap": &s.gap}
}
