package linear

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/loss"
)

// An unknown is a loss with a parameter that is yet to be estimated, in turns with the coefficients.
type unknown interface {
	// with returns the loss for a value of the parameter.
	with(value float64) loss.Loss
	// estimator returns a first value, and what revises one after the solver has taken a step with it.
	estimator(o *Objective, s *Solver) (first float64, revise func(last float64) (next float64, settled bool))
}

// mostRounds bounds the turns.
const mostRounds = 100

// HasUnknown reports whether the loss has a parameter for FindUnknown to estimate.
func (p *Problem) HasUnknown() bool {
	_, ok := p.Loss.Loss.(unknown)
	return ok
}

// FindUnknown gives the loss the parameter that its own fit calls for, and moves theta near that fit.
func (o *Objective) FindUnknown(env *loop.Env, theta []float64) error {
	u := o.Loss.Loss.(unknown)
	s, err := o.newRescaled(o.spreads, o.L1, o.L2, env, theta)
	if err != nil {
		return err
	}
	s.tolerance = resolution // as outliers may be nearly all of F
	value, revise := u.estimator(o, s.Solver)
	if o.path != nil && o.path.unknown > 0 {
		value = o.path.unknown
	}
	for round, settled := 0, false; round < mostRounds && !settled; round++ {
		if err := s.use(u.with(value)); err != nil {
			return err
		}
		s.iterate()
		value, settled = revise(value)
	}
	if err := s.use(u.with(value)); err != nil {
		return err
	}
	o.setLoss(s.Loss)
	if o.path != nil {
		o.path.unknown = value
	}
	copy(s.restored, s.basis.restore(s.at.theta))
	s.Read(theta)
	return nil
}

// setLoss notes the parameter that a model reports.
func (o *Objective) setLoss(l *Loss) {
	o.Loss = l
	if o.HasUnknown() {
		return
	}
	switch of := l.traits.Of.(type) {
	case loss.Huber:
		o.Delta = of.Delta
	case loss.NegativeBinomial:
		o.Theta = of.Theta
	}
}

// use has the solver go on from its point with another loss.
func (s *Solver) use(other loss.Loss) error {
	l, err := NewLoss(other, false)
	if err != nil {
		return cmp.Or(s.err, errNotFinite)
	}
	s.Loss = l
	s.reopen()
	s.begin()
	return s.err
}

// unknownTheta is the negative binomial loss with a Theta that is yet to be found.
type unknownTheta struct{ loss.NegativeBinomial }

// Estimable returns l or, if that leaves its parameter to the fit, the loss that FindUnknown takes.
func Estimable(l loss.Loss) loss.Loss {
	if p, ok := l.(*loss.NegativeBinomial); l == (loss.NegativeBinomial{}) || ok && p.Theta == 0 {
		return unknownTheta{loss.NegativeBinomial{Theta: 1}}
	}
	return l
}

func (unknownTheta) with(theta float64) loss.Loss { return loss.NegativeBinomial{Theta: theta} }

// estimator maximises the likelihood, as R's glm.nb does.
func (u unknownTheta) estimator(o *Objective, s *Solver) (float64, func(float64) (float64, bool)) {
	const (
		steady    = 1e-7  // a change of Theta, relative to it, that is past the digits of a summary
		drifting  = 1e-3  // and one that is too large to end on
		near      = 1e-4  // a gain, relative to F, below which the means are worth a new Theta
		solved    = 1e-12 // and one that leaves Theta steady
		mostSteps = 20    // for each Theta
	)
	if o.perColumn.Factors != nil || o.perColumn.bounded() {
		s.fail(errors.New("sgd: NegativeBinomial.Theta cannot be estimated under PerColumn; set it, as to that of a fit without"))
	}
	o.thetaEstimated = true
	s.fail(s.use(u.NegativeBinomial))
	rounds := 0
	return s.bestTheta(s.at.z, u.Theta), func(last float64) (float64, bool) {
		for k := 0; k < mostSteps && !s.converged && !s.stalled() && s.newton.gain > near*s.scale(); k++ {
			s.iterate()
		}
		next := s.bestTheta(s.at.z, last)
		rounds++
		if rounds == mostRounds && math.Abs(next-last) > drifting*last {
			s.fail(fmt.Errorf("%w: NegativeBinomial.Theta was still moving, from %.4g to %.4g; set it", loop.ErrNotConverged, last, next))
		}
		return next, math.Abs(next-last) <= steady*last && (s.converged || s.newton.gain <= solved*s.scale())
	}
}

// bestTheta returns the most likely Theta for the means exp(z). It brackets the root
// of the score from the start, and closes in by the Illinois method.
func (s *shard) bestTheta(z []float64, start float64) float64 {
	const (
		least     = 1e-10
		poisson   = 1e8  // times the mean count: a Theta at which the variance is a Poisson's to eight digits
		firstStep = 0.01 // in the log, as are the rest
		growth    = 4
		precision = 1e-9
		mostSteps = 100
	)
	lowest, highest := math.Log(least), math.Log(poisson*max(s.mean(func(i int) float64 { return s.Y[i] }), 1))
	b := math.Log(start)
	atB := s.thetaScore(z, b)
	a, atA := b, atB
	for step := math.Copysign(firstStep, atB); atA*atB > 0; step *= growth {
		a, atA = b, atB
		b = min(max(a+step, lowest), highest)
		if b == a {
			return math.Exp(b)
		}
		atB = s.thetaScore(z, b)
	}
	for k := 0; k < mostSteps && atB != 0 && math.Abs(b-a) > precision; k++ {
		c := b - atB*(b-a)/(atB-atA)
		atC := s.thetaScore(z, c)
		if atC*atB < 0 {
			a, atA = b, atB
		} else {
			atA /= 2
		}
		b, atB = c, atC
	}
	return math.Exp(b)
}

// thetaScore returns the slope of the mean log-likelihood in the log of Theta.
func (s *shard) thetaScore(z []float64, logTheta float64) float64 {
	theta := math.Exp(logTheta)
	atZero := digammaLessLog(theta)
	return theta * s.mean(func(i int) float64 {
		y, mean := s.Y[i], math.Exp(z[i])
		residual := (y - mean) / (mean + theta)
		score := math.Log1p(residual) - residual
		if residual < -0.5 { // where 1 + residual would lose digits
			score = math.Log((y+theta)/(mean+theta)) - residual
		}
		if y > 0 {
			score += digammaLessLog(y+theta) - atZero
		}
		return score
	})
}

// thetaStdErr returns the standard error of the most likely Theta, from its observed information.
func (s *estimation) thetaStdErr(theta float64) float64 {
	const step = 1e-4 // in its log
	fall := s.thetaScore(s.at.z, math.Log(theta)-step) - s.thetaScore(s.at.z, math.Log(theta)+step)
	if !(fall > 0) || s.thetaScore(s.at.z, math.Log(2*theta)) > 0 { // the likelihood rises all the way to Poisson's
		return math.Inf(1)
	}
	return theta / math.Sqrt(s.weight*fall/(2*step))
}

// digammaLessLog returns ψ(x) − log x, whose digits a subtraction would lose for a large x.
func digammaLessLog(x float64) (sum float64) {
	const large = 12 // from where four terms of its series give 12 decimals
	if x < large {
		from := x
		for ; x < large; x++ {
			sum -= 1 / x
		}
		sum += math.Log(x / from)
	}
	r := 1 / (x * x)
	return sum - 0.5/x - r*(1.0/12-r*(1.0/120-r*(1.0/252-r/240)))
}
