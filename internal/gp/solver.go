package gp

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/parallel"
)

const (
	firstBatch = 128
	// enough is the gain in log-likelihood that is not worth another step.
	// Parameters are then within a seventh of a standard error of the maximum.
	enough = 0.01
)

// chooseStart shares the residuals' variance out, and tries ranges from the
// extent of the sites down.
func (p *Problem) chooseStart(ctx context.Context, pool *parallel.Pool) error {
	terms, batch, least := float64(len(p.fixed.Terms)), p.sample(firstBatch, 0), math.Inf(1)
	for length := 0.5; length > 1e-6; length /= 4 {
		theta := make([]float64, p.mean.columns, p.Dim())
		for _, q := range p.free {
			start := [...]float64{
				variance:   0.9 / terms,
				scale:      length * math.Pow(8, float64(q.term)-terms/2),
				smoothness: 0.5,
				ratio:      0.8, // at 1 the angle has no gradient
				angle:      1,
				nugget:     0.1,
			}
			theta = append(theta, q.theta(start[q.kind]*q.unit))
		}
		if slices.Equal(theta, p.start) && p.start != nil {
			break
		}
		e, err := p.evaluate(ctx, pool, theta, batch, false)
		if err != nil {
			return err
		}
		if e.loss < least || p.start == nil {
			p.start, least = theta, e.loss
		}
	}
	return nil
}

// A solver does Fisher scoring in a trust region: first on batches that double,
// and then on all terms.
type solver struct {
	*Problem
	env    *loop.Env
	at     evaluation // the best θ; the rest is known once steps is positive
	batch  int
	steps  int     // on all terms
	radius float64 // the most that a logarithm may move

	// The last few short moves and the changes in the gradient over them. They correct
	// the information, which is not the Hessian if the model does not suit the data.
	moves, changes []float64
}

// Solver returns the problem's own method.
func (p *Problem) Solver(env *loop.Env, start []float64) loop.Solver {
	s := &solver{Problem: p, env: env, at: *p.newEvaluation(slices.Clone(start), true), batch: firstBatch, radius: 1}
	if env.BatchSize > 0 {
		s.batch = max(env.BatchSize, 4)
	}
	return s
}

func (s *solver) Read(theta []float64) { copy(theta, s.at.theta) }

func (s *solver) State() loop.State {
	return loop.State{
		"theta": s.at.theta, "loss": &s.at.loss, "gradient": s.at.grad, "information": s.at.information,
		"batch": &s.batch, "steps": &s.steps, "radius": &s.radius, "moves": &s.moves, "changes": &s.changes,
	}
}

var errOverflow = errors.New("sgd: the likelihood overflows at the start; a start or a fixed parameter is far from the data's scale")

func (s *solver) Step() (loop.Report, error) {
	if 4*s.batch <= s.Size() && len(s.free) > 0 {
		return s.stepOnBatch()
	}
	theta, move, predicted := s.at.theta, []float64(nil), 0.0
	if s.steps > 0 {
		move, predicted = s.propose(&s.at, s.curvature(), s.radius)
		theta = s.moved(move)
	}
	e, err := s.evaluate(s.env.Ctx, s.env.Pool, theta, nil, true)
	if err != nil {
		return loop.Report{}, err
	}
	if s.steps == 0 && !e.finite() {
		return loop.Report{}, errOverflow
	}
	if s.steps > 0 {
		s.learn(e, move, predicted)
	}
	if s.steps == 0 || e.finite() && e.loss <= s.at.loss {
		s.at.loss = e.loss
		copy(s.at.theta, e.theta)
		copy(s.at.grad, e.grad)
		copy(s.at.information, e.information)
	}
	s.steps++

	_, gain := s.propose(&s.at, s.curvature(), 1)
	Debug(s.steps, s.at.loss*s.sitesPerTerm(), e.loss*s.sitesPerTerm(), gain*s.sitesPerTerm(), s.radius, s.at.theta)
	r := loop.Report{Passes: 1, Loss: s.at.loss / float64(s.Size()), Gap: gain / math.Abs(s.at.loss)}
	if s.env.Tolerance > 0 {
		r.Converged = r.Gap <= s.env.Tolerance
	} else {
		r.Converged = gain*s.sitesPerTerm() <= enough
	}
	// With a known covariance, one step makes β exact.
	r.Converged = r.Converged && (s.steps > 1 || len(s.free) > 0)
	r.Stalled = s.radius < 1e-7 || r.Converged && gain*s.sitesPerTerm() < 1e-10
	return r, nil
}

var Debug = func(...any) {}

// sitesPerTerm turns a sum of terms into a log-likelihood.
func (p *Problem) sitesPerTerm() float64 { return float64(len(p.rows)) / float64(p.Size()) }

func (e *evaluation) finite() bool {
	sum := e.loss + floats.Sum(e.grad) + floats.Sum(e.information)
	return !math.IsNaN(sum) && !math.IsInf(sum, 0)
}

// stepOnBatch moves the covariance alone, since a noisy β would push the variance and
// the range up their ridge. The batch's noise along that ridge is damped too.
func (s *solver) stepOnBatch() (loop.Report, error) {
	batch := s.sample(s.batch, loop.Key(s.env.Seed, s.batch))
	e, err := s.evaluate(s.env.Ctx, s.env.Pool, s.at.theta, batch, true)
	if err != nil {
		return loop.Report{}, err
	}
	if !e.finite() {
		return loop.Report{}, errOverflow
	}
	clear(e.grad[:s.mean.columns])
	m := mat.NewSymDense(s.Dim(), e.information)
	for a, q := range s.free {
		if i := s.mean.columns + a; q.kind != nugget {
			m.SetSym(i, i, m.At(i, i)+Damp*float64(s.Size())/float64(s.batch))
		}
	}
	move, _ := s.propose(e, m, 1)
	if i := s.find(nugget, 0); i >= 0 {
		move[i] = max(move[i], -0.9*math.Exp(e.theta[i])) // no batch can show that it is zero
	}
	copy(s.at.theta, s.moved(move))
	Debug("batch", s.batch, len(batch.terms), s.at.theta)
	s.batch *= 2
	return loop.Report{Passes: float64(len(batch.terms)) / float64(s.Size()), Loss: math.NaN(), Gap: math.NaN()}, nil
}

var Damp = 1.0
var Memory = 4

// reach returns how far element i of θ moves at a radius of 1. For the nugget, which
// moves on its own scale, that is its size or the variance that a site has left.
func (s *solver) reach(e *evaluation, i int) float64 {
	switch {
	case i < s.mean.columns:
		return math.Inf(1)
	case s.free[i-s.mean.columns].kind == nugget:
		return max(math.Exp(e.theta[i]), math.Sqrt(float64(s.Size())/e.information[i*s.Dim()+i]))
	}
	return 1
}

// propose returns the best move within a radius by the quadratic model, and its gain.
func (s *solver) propose(e *evaluation, m *mat.SymDense, radius float64) (move []float64, gain float64) {
	low, high := make([]float64, s.Dim()), make([]float64, s.Dim())
	for i, theta := range e.theta {
		least, most := math.Inf(-1), math.Inf(1)
		if i >= s.mean.columns {
			q := s.free[i-s.mean.columns]
			if least, most = q.limits(); q.kind == nugget {
				least, theta, most = math.Exp(least), math.Exp(theta), math.Exp(most)
			}
		}
		reach := radius * s.reach(e, i)
		low[i], high[i] = max(-reach, min(least-theta, 0)), min(reach, max(most-theta, 0))
	}
	return minimiseInBox(m, e.grad, low, high)
}

// moved returns θ after a move.
func (s *solver) moved(move []float64) []float64 {
	theta := floats.AddTo(make([]float64, len(move)), s.at.theta, move)
	if i := s.find(nugget, 0); i >= 0 {
		theta[i] = math.Log(max(math.Exp(s.at.theta[i])+move[i], kinds[nugget].low))
	}
	return theta
}

// learn adjusts the radius and the memory to the outcome of a move.
func (s *solver) learn(e *evaluation, move []float64, predicted float64) {
	var length float64
	for i, v := range move {
		length = max(length, math.Abs(v)/s.reach(&s.at, i))
	}
	switch gain := s.at.loss - e.loss; {
	case !e.finite() || gain < predicted/10:
		s.radius = min(s.radius, length) / 3
	case gain > predicted/2:
		s.radius = min(max(s.radius, 2*length), 2)
	}
	if !e.finite() || length > Short {
		s.moves, s.changes = s.moves[:0], s.changes[:0]
		return
	}
	forget := max(len(s.moves)-(Memory-1)*len(move), 0)
	s.moves = append(s.moves[forget:], move...)
	s.changes = append(s.changes[forget:], floats.SubTo(make([]float64, len(move)), e.grad, s.at.grad)...)
}

var Short = 0.5

// curvature returns the information after a BFGS update for each remembered move.
func (s *solver) curvature() *mat.SymDense {
	dim := s.Dim()
	m := mat.NewSymDense(dim, slices.Clone(s.at.information))
	for i := 0; i < len(s.moves); i += dim {
		move, change := mat.NewVecDense(dim, s.moves[i:i+dim]), mat.NewVecDense(dim, s.changes[i:i+dim])
		var expected mat.VecDense
		expected.MulVec(m, move)
		if seen, modelled := mat.Dot(move, change), mat.Dot(move, &expected); seen > modelled/10 && modelled > 0 {
			m.SymRankOne(m, -1/modelled, &expected)
			m.SymRankOne(m, 1/seen, change)
		}
	}
	return m
}
