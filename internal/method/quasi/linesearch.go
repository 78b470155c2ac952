package quasi

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

const (
	armijo     = 0.1   // F must fall by this share of what the slope promises, which a leap onto a plateau does not
	wolfe      = 0.1   // and the slope should flatten by this share: Wolfe's c₂ is 0.9
	growth     = 4     // of a step after which it has not
	mostTrials = 40    // enough to grow or shrink a step by twelve digits
	lastDigit  = 1e-16 // a smaller share of F is lost in rounding
)

// lineSearch moves along the step, if F falls there, and lets the model learn from the move.
// It backtracks until Armijo's condition holds, or reaches out until Wolfe's does too.
func (s *Solver) lineSearch() (err error) {
	penalty, trial := &s.problem.Penalty, &s.trial
	origin := s.at.clone()
	move, length := make([]float64, len(s.step)), 1.0
	for range mostTrials {
		floats.AddScaledTo(trial.theta, origin.theta, length, s.step)
		s.model.confine(trial.theta)
		floats.SubTo(move, trial.theta, origin.theta)
		slope := floats.Dot(origin.grad, move)
		promised := slope + penalty.Lasso(trial.theta) - penalty.Lasso(origin.theta)
		if math.Abs(promised) <= lastDigit*math.Abs(origin.value) || slices.Equal(trial.theta, s.at.theta) {
			break
		}
		if trial.value, err = s.evaluate(trial.grad, trial.theta, nil); err != nil {
			return err
		}
		if finite(*trial) && trial.value < s.at.value && trial.value <= origin.value+armijo*promised {
			s.at, s.trial = s.trial, s.at
			if steep := floats.Dot(s.at.grad, move)-slope < -wolfe*promised; !steep || length < 1 {
				break
			}
			length *= growth
		} else if length <= 1 {
			length *= backtrack(promised, trial.value-origin.value)
		} else {
			break
		}
	}
	if s.at.value < origin.value {
		floats.SubTo(move, s.at.theta, origin.theta)
		s.model.learn(move, floats.SubTo(origin.grad, s.at.grad, origin.grad))
	}
	return nil
}

// backtrack returns the share of a failed step to try next: where the parabola
// through the promised and the actual change in F is least.
func backtrack(promised, actual float64) float64 {
	const least, most = 0.01, 0.5 // the parabola is a poor guide beyond these
	if share := -promised / (2 * (actual - promised)); share > least {
		return min(share, most)
	}
	return least
}
