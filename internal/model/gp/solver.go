package gp

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/loop"
)

const (
	firstBatch = 128 // terms: enough to point the way from a rough start
	// enough is the gain in log-likelihood that is not worth another step.
	// Parameters are then within a twentieth of a standard error of the maximum.
	enough = 0.001
	// slack is how many times more a rougher estimate of the gain may be.
	slack = 100
	// exhausted is a share of enough so small that rounding would hide the gain.
	exhausted = 1e-7
	// The exact likelihood's maximum can be checked against other programs, so where
	// steps are cheap it gets a few more, to a finer gain.
	polishingSteps, polished, fewParameters = 3, 1e-8, 4
	// patience is the number of steps in which to gain enough, and mostIdle that after which to give up.
	patience = 10
	mostIdle = 3 * patience
)

// A solver does Fisher scoring in a trust region: first on batches that double,
// and then on all terms.
type solver struct {
	*Problem
	env       *loop.Env
	at        evaluation // the best θ; the rest is known once steps is positive
	batch     int
	steps     int     // on all terms
	mark      float64 // the loss when it last fell by enough
	idleSteps int     // since then
	radius    float64 // the most that a logarithm may move
	enough    float64
	polishes  bool
	moves     func(parameter) bool // says which are not held

	// The pairs of the last few short moves correct the information, which is
	// not the Hessian if the model does not suit the data.
	pairs dense.Pairs
}

// Solver returns the problem's own method.
func (p *Problem) Solver(env *loop.Env, start []float64) loop.Solver {
	s := p.newSolver(env, start)
	s.polishes = p.Design == Exact && env.Tolerance == 0 && len(p.free) <= fewParameters
	if slices.Equal(start, p.start) { // which a smaller batch could only spoil
		s.batch = max(s.batch, 4*p.searched)
	}
	if env.BatchSize > 0 {
		s.batch = max(env.BatchSize, 4) // one term in each lane
	}
	return s
}

func (p *Problem) newSolver(env *loop.Env, start []float64) *solver {
	s := &solver{Problem: p, env: env, batch: firstBatch, radius: 1, enough: enough, moves: anyParameter}
	s.at = p.newEvaluation(slices.Clone(start), make([]float64, p.derivatives()))
	return s
}

// climb moves β and some parameters on all terms, until a step promises less than enough.
// The loss is infinite if it cannot be computed at the start, or if ctx ends.
func (p *Problem) climb(ctx context.Context, pool *parallel.Pool, start []float64, moves func(parameter) bool,
	mostSteps int, enough float64) peak {
	s := p.newSolver(&loop.Env{Ctx: ctx, Pool: pool}, start)
	s.batch, s.enough, s.moves = p.Size(), enough, moves
	for range mostSteps + 1 {
		report, err := s.Step()
		if err != nil {
			return peak{s.at.theta, math.Inf(1)}
		}
		if report.Converged || report.Stalled {
			break
		}
	}
	return peak{s.at.theta, s.at.loss * p.sitesPerTerm()}
}

func (s *solver) Read(theta []float64) { copy(theta, s.at.theta) }

func (s *solver) State() loop.State {
	return loop.State{
		"theta": s.at.theta, "least": &s.at.loss, "gradient": s.at.grad, "information": s.at.information.Data,
		"batch": &s.batch, "steps": &s.steps, "idle": &s.idleSteps, "mark": &s.mark, "radius": &s.radius,
		"moves": &s.pairs.S, "changes": &s.pairs.Y,
	}
}

func (s *solver) Step() (report loop.Report, err error) {
	switch {
	case 4*s.batch <= s.Size() && len(s.free) > 0: // a larger batch would save little of a pass
		return s.stepOnBatch()
	case s.steps == 0:
		err = s.evaluateHere(nil)
	default:
		err = s.stepInTrustRegion()
	}
	if err != nil {
		return report, err
	}
	s.steps++
	s.idleSteps++
	if s.steps == 1 || s.at.loss < s.mark-s.target() {
		s.idleSteps, s.mark = 0, s.at.loss
	}
	return s.judge(), nil
}

// stepOnBatch moves the covariance alone, since a noisy β would push the variance and
// the range up their ridge. The batch's noise along that ridge is damped too.
func (s *solver) stepOnBatch() (loop.Report, error) {
	const mostFall = 0.9 // of the nugget: no batch can show that it is zero
	batch := s.sample(s.batch, loop.Key(s.env.Seed, s.batch))
	if err := s.evaluateHere(batch); err != nil {
		return loop.Report{}, err
	}
	clear(s.at.grad[:s.mean.columns])
	for a, q := range s.free {
		if i := s.mean.columns + a; q.kind != nugget {
			s.at.information.Row(i)[i] += float64(s.Size()) / float64(s.batch)
		}
	}
	move := s.propose(s.at.information, 1).D
	if i := s.find(nugget, 0); i >= 0 {
		move[i] = max(move[i], -mostFall*math.Exp(s.at.theta[i]))
	}
	copy(s.at.theta, s.moved(move))
	s.batch *= 2
	return loop.Report{Passes: float64(len(batch.terms)) / float64(s.Size()), Loss: math.NaN(), Gap: math.NaN()}, nil
}

// evaluateHere evaluates a batch, or all terms, at the current θ.
func (s *solver) evaluateHere(batch *sample) error {
	e, err := s.evaluateStart(s.env.Ctx, s.env.Pool, s.at.theta, batch)
	if err == nil {
		s.accept(e)
	}
	return err
}

// stepInTrustRegion tries the best move within the radius, and takes it unless the loss rises.
func (s *solver) stepInTrustRegion() error {
	step := s.propose(s.hessian(), s.radius)
	e, err := s.evaluate(s.env.Ctx, s.env.Pool, s.moved(step.D), nil, true)
	if err != nil {
		return err
	}
	s.learn(e, step)
	if e.finite() && e.loss <= s.at.loss {
		s.accept(e)
	}
	return nil
}

func (s *solver) accept(e *evaluation) {
	s.at.loss = e.loss
	copy(s.at.theta, e.theta)
	copy(s.at.grad, e.grad)
	copy(s.at.information.Data, e.information.Data)
}

// target returns the gain that is not worth another step, in the units of the loss.
func (s *solver) target() float64 {
	if s.env.Tolerance > 0 {
		return s.env.Tolerance * math.Abs(s.at.loss)
	}
	return s.enough / s.sitesPerTerm()
}

// judge reports on the best θ, by the gain that one more step promises.
func (s *solver) judge() loop.Report {
	target := s.target()
	gain := s.propose(s.hessian(), 1).Gap()
	byInformation := s.propose(s.at.information, 1).Gap()
	r := loop.Report{Passes: 1, Loss: s.at.loss / float64(s.Size()), Gap: gain / math.Abs(s.at.loss)}
	switch {
	case s.steps == 1 && len(s.free) == 0: // the next step makes β exact
	case s.polishes && s.idleSteps < polishingSteps && gain*s.sitesPerTerm() > polished:
	case s.idleSteps < patience:
		r.Converged = gain <= target && byInformation <= slack*target
		r.Stalled = byInformation <= exhausted*target
	default: // as on a flat ridge, where the data cannot tell some parameters apart
		r.Converged = gain <= target || s.env.Tolerance == 0 && gain <= slack*target
		r.Stalled = r.Converged || s.idleSteps >= mostIdle
	}
	return r
}

const (
	// The radius falls to a third of a move that won less than poorShare of its promise,
	// and grows to twice one that won more than goodShare.
	poorShare, goodShare = 0.1, 0.5
	mostRadius           = 2 // a factor of 7 in a parameter, beyond which no quadratic model holds

	// BFGS learns from the last few moves if they were short, and if the curvature
	// that they showed was not wildly far from the model's.
	memory             = 4
	shortMove          = 0.5 // as a radius
	flattest, steepest = 0.1, 30
)

// reach returns how far element i of θ moves at a radius of 1: the trust region is a box.
func (s *solver) reach(i int) float64 {
	if i < s.mean.columns {
		return math.Inf(1)
	}
	switch q := s.free[i-s.mean.columns]; q.kind {
	case nugget: // which moves on its own scale: by its size, or the variance that a site has left
		return max(math.Exp(s.at.theta[i]), math.Sqrt(float64(s.Size())/s.at.information.Row(i)[i]))
	case angle: // which matters the more, the further the ratio is from 1
		logRatio := math.Log(s.fixed.Terms[q.term].Ratio)
		if j := s.find(ratio, q.term); j >= 0 {
			logRatio = s.at.theta[j]
		}
		return math.Exp(-math.Abs(logRatio))
	}
	return 1
}

// propose returns the best move within a radius and the parameters' limits, by the quadratic model.
func (s *solver) propose(hessian dense.Matrix, radius float64) dense.Step {
	low, high := make([]float64, s.Dim()), make([]float64, s.Dim())
	for i, theta := range s.at.theta {
		least, most := math.Inf(-1), math.Inf(1)
		if i >= s.mean.columns {
			q := s.free[i-s.mean.columns]
			if !s.moves(q) {
				continue
			}
			least, most = q.limits()
			if q.kind == nugget {
				least, theta, most = math.Exp(least), math.Exp(theta), math.Exp(most)
			}
		}
		reach := radius * s.reach(i)
		low[i], high[i] = max(-reach, min(least-theta, 0)), min(reach, max(most-theta, 0))
	}
	q := dense.Quadratic{H: hessian, X: make([]float64, s.Dim()), Grad: s.at.grad, Lower: low, Upper: high, Scale: float64(s.Size())}
	step, _ := q.Minimise(context.Background()) // only a context fails
	return step
}

// moved returns θ after a move.
func (s *solver) moved(move []float64) []float64 {
	theta := floats.AddTo(make([]float64, len(move)), s.at.theta, move)
	if i := s.find(nugget, 0); i >= 0 && move[i] != 0 {
		theta[i] = math.Log(max(math.Exp(s.at.theta[i])+move[i], kinds[nugget].low))
	}
	return theta
}

// learn adjusts the radius and the pairs to the outcome of a step.
func (s *solver) learn(e *evaluation, step dense.Step) {
	var length float64
	for i, d := range step.D {
		length = max(length, math.Abs(d)/s.reach(i))
	}
	switch gain := s.at.loss - e.loss; {
	case !e.finite() || gain < poorShare*step.Gain:
		s.radius = min(s.radius, length) / 3
	case gain > goodShare*step.Gain:
		s.radius = min(max(s.radius, 2*length), mostRadius)
	}
	if !e.finite() || length > shortMove {
		s.pairs.Clear()
		return
	}
	s.pairs.Add(step.D, floats.SubTo(make([]float64, s.Dim()), e.grad, s.at.grad), memory)
}

// hessian returns the information after a BFGS update for each pair.
func (s *solver) hessian() dense.Matrix {
	h := dense.Matrix{N: s.Dim(), Data: slices.Clone(s.at.information.Data)}
	for i := 0; i < len(s.pairs.S); i += h.N {
		h.UpdateBFGS(s.pairs.S[i:][:h.N], s.pairs.Y[i:][:h.N], flattest, steepest)
	}
	return h
}
