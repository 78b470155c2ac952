package gp

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/loop"
)

const (
	firstBatch = 128
	// enough is the gain in log-likelihood that is not worth another step.
	// Parameters are then within a twentieth of a standard error of the maximum.
	enough = 0.001
	// slack is how many times more a rougher estimate of the gain may be.
	slack = 100
	// patience is the number of steps in which to gain enough.
	patience = 10

	memory    = 4   // moves
	shortMove = 0.5 // as a radius
)

// A solver does Fisher scoring in a trust region: first on batches that double,
// and then on all terms.
type solver struct {
	*Problem
	env    *loop.Env
	at     evaluation // the best θ; the rest is known once steps is positive
	batch  int
	steps  int // on all terms
	idle   int // since the loss fell well below the mark
	mark   float64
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
		"batch": &s.batch, "steps": &s.steps, "idle": &s.idle, "mark": &s.mark, "radius": &s.radius,
		"moves": &s.moves, "changes": &s.changes,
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
	return s.judge(), nil
}

// judge reports on the best θ, by the gain that one more step promises.
func (s *solver) judge() loop.Report {
	target := enough / s.sitesPerTerm()
	if s.env.Tolerance > 0 {
		target = s.env.Tolerance * math.Abs(s.at.loss)
	}
	if s.idle++; s.steps == 1 || s.at.loss < s.mark-target {
		s.idle, s.mark = 0, s.at.loss
	}
	_, gain := s.propose(&s.at, s.curvature(), 1)
	_, byInformation := s.propose(&s.at, mat.NewSymDense(s.Dim(), s.at.information), 1)
	r := loop.Report{Passes: 1, Loss: s.at.loss / float64(s.Size()), Gap: gain / math.Abs(s.at.loss)}
	switch {
	case s.steps == 1 && len(s.free) == 0: // the next step makes β exact
	case s.idle < patience:
		r.Converged = gain <= target && byInformation <= slack*target
		r.Stalled = byInformation <= 1e-7*target
	default: // as on a flat ridge, where the data cannot tell some parameters apart
		r.Converged = gain <= target || s.env.Tolerance == 0 && gain <= slack*target
		r.Stalled = r.Converged || s.idle >= 3*patience
	}
	return r
}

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
			m.SetSym(i, i, m.At(i, i)+float64(s.Size())/float64(s.batch))
		}
	}
	move, _ := s.propose(e, m, 1)
	if i := s.find(nugget, 0); i >= 0 {
		move[i] = max(move[i], -0.9*math.Exp(e.theta[i])) // no batch can show that it is zero
	}
	copy(s.at.theta, s.moved(move))
	s.batch *= 2
	return loop.Report{Passes: float64(len(batch.terms)) / float64(s.Size()), Loss: math.NaN(), Gap: math.NaN()}, nil
}

// reach returns how far element i of θ moves at a radius of 1.
func (s *solver) reach(e *evaluation, i int) float64 {
	if i < s.mean.columns {
		return math.Inf(1)
	}
	switch q := s.free[i-s.mean.columns]; q.kind {
	case nugget: // which moves on its own scale: by its size, or the variance that a site has left
		return max(math.Exp(e.theta[i]), math.Sqrt(float64(s.Size())/e.information[i*s.Dim()+i]))
	case angle: // which matters the more, the further the ratio is from 1
		logRatio := math.Log(s.fixed.Terms[q.term].Ratio)
		if j := s.find(ratio, q.term); j >= 0 {
			logRatio = e.theta[j]
		}
		return math.Exp(-math.Abs(logRatio))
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
	if !e.finite() || length > shortMove {
		s.moves, s.changes = s.moves[:0], s.changes[:0]
		return
	}
	forget := max(len(s.moves)-(memory-1)*len(move), 0)
	s.moves = append(s.moves[forget:], move...)
	s.changes = append(s.changes[forget:], floats.SubTo(make([]float64, len(move)), e.grad, s.at.grad)...)
}

// curvature returns the information after a BFGS update for each remembered move,
// but for those over which the gradient changed too wildly to learn from.
func (s *solver) curvature() *mat.SymDense {
	dim := s.Dim()
	m := mat.NewSymDense(dim, slices.Clone(s.at.information))
	for i := 0; i < len(s.moves); i += dim {
		move, change := mat.NewVecDense(dim, s.moves[i:i+dim]), mat.NewVecDense(dim, s.changes[i:i+dim])
		var expected mat.VecDense
		expected.MulVec(m, move)
		if seen, modelled := mat.Dot(move, change), mat.Dot(move, &expected); seen > modelled/10 && seen < 30*modelled {
			m.SymRankOne(m, -1/modelled, &expected)
			m.SymRankOne(m, 1/seen, change)
		}
	}
	return m
}
