package linear

import (
	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
)

// lbfgs is the strategy of limited-memory BFGS on top of the metric.
// It costs no pass of its own, so where the columns are nearly independent, as words
// are, and the rows are many, it beats conjugate gradients.
type lbfgs struct {
	*metric
	useLBFGS bool // until it first does badly
	pairs    dense.Pairs
}

const (
	lbfgsPairs    = 4   // few, as each is twice as long as θ
	lbfgsValues   = 100 // stored in a mean column, below which the pairs cost as much as the passes that they save
	lbfgsWarmUp   = 5   // steps, before its progress is judged
	lbfgsProgress = 1.5 // the least factor by which the gain must then fall in each
)

func newLBFGS(m *metric) *lbfgs {
	return &lbfgs{metric: m, useLBFGS: m.damping == 0 && !m.rests() && m.size*m.stored > lbfgsValues*float64(m.X.Cols)}
}

// restart forgets the pairs, for a new metric.
func (l *lbfgs) restart() {
	l.useLBFGS = true
	l.pairs.Clear()
}

func (l *lbfgs) propose(target float64) (p proposal) {
	l.update()
	_, p.gap = l.scaleByDiagonal(l.step, l.at.grad)
	if p.gap > target/2 || !l.settled { // or else the step will not be taken
		copy(l.step, l.at.grad)
		l.pairs.Solve(l.step, nil, l.apply)
	}
	p.gain = simd.Dot(l.at.grad, l.step) / 2
	simd.Scale(-1, l.step)
	return p
}

func (l *lbfgs) learn(length, progress float64) {
	l.useLBFGS = length > 0 && l.gain > resolution*l.scale() && (l.steps < lbfgsWarmUp || progress > lbfgsProgress)
	if !l.useLBFGS {
		l.pairs = dense.Pairs{}
		return
	}
	// The point that was left is needed no more, so it takes the differences. Their common sign does not matter.
	simd.Axpy(-1, l.at.theta, l.trial.theta)
	simd.Axpy(-1, l.at.grad, l.trial.grad)
	l.pairs.Add(l.trial.theta, l.trial.grad, lbfgsPairs)
}
