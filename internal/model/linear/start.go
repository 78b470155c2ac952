package linear

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/objective"
	"github.com/sgd/sgd/loss"
)

var errNotFinite = errors.New("sgd: the loss or its gradient overflows at the start; look for huge values in the data")

// begin evaluates the first point: the caller's or the solver's own, or the one that a run goes on from.
func (s *Solver) begin() {
	s.evaluated = true
	if s.steps > 0 {
		s.evaluate(s.at)
		s.passes = 0 // a run that was saved has counted them
		return
	}
	s.start(s.classShares())
	if errors.Is(s.err, errNotFinite) {
		s.err = cmp.Or(s.env.Group.Finish(s.X.CheckFinite("Data.X")), s.err)
	}
}

// class returns row i's class or, for a number, whether it is positive.
func (s *shard) class(i int) int {
	if s.Outputs > 1 {
		return int(s.Y[i])
	}
	return signBit(0 - s.Y[i])
}

// classShares returns each class's share of the weight, and fails if those leave no optimum.
func (s *shard) classShares() []float64 {
	shares := make([]float64, max(s.Outputs, 2))
	s.scan(shares, func(sum []float64, b block) {
		for i := b.lo; i < b.hi; i++ {
			sum[s.class(i)] += s.Weight(i)
		}
	})
	switch traits := s.Loss.traits; {
	case s.Loss.shares: // a row holds both classes
	case traits.Targets == loss.Labels && slices.Max(shares) == simd.Sum(shares):
		s.fail(errors.New("sgd: all of the rows' weight is in a single class; a classifier needs rows of at least two"))
	case traits.Link == loss.Log && shares[1] == 0 && s.Intercept:
		s.fail(errors.New("sgd: every count is zero, so the log of their mean is not finite; the model needs a positive one"))
	}
	return shares
}

const (
	sampleGrowth  = 8    // the ratio of the sizes of successive samples
	leastSample   = 500  // rows; a fit to fewer saves no time
	leastRows     = 20   // of a sample for each parameter; a fit to fewer is a poor start
	nullTolerance = 1e-2 // the null model gives only a scale and a start
	nullShare     = 1e-6 // of its F, the least divisor of the relative gap
)

// start evaluates the best first point to be had cheaply: the caller's, the fit to
// a sample of the rows, or the null model, whose solver it returns.
func (s *Solver) start(shares []float64) (null *Solver) {
	size := s.size / sampleGrowth
	worthSampling := size >= float64(max(leastRows*s.dim(), leastSample)) && s.newton.direct.cost(s.X.Cols) < cheapPasses
	oneStep := s.Loss.quadratic && !s.rests() && s.hessianRows(s.X.Cols, 1) == s.size // reaches the optimum from any start
	if worthSampling && !oneStep && allZero(s.at.theta) && !s.Loss.Kinked() && s.err == nil {
		null = s.fitSample(size, shares)
	} else {
		null = s.fitNull(nullTolerance)
	}
	s.floor = max(nullShare*math.Abs(null.at.exact), null.floor)
	s.method.begin(max(null.at.exact/float64(s.Outputs), s.floor))
	if !allZero(s.at.theta) {
		s.evaluate(s.at)
		if s.at.finite() && s.at.exact <= null.at.exact {
			return null
		}
	}
	if s.err == nil {
		clear(s.at.theta)
		copy(s.at.theta, null.at.theta)
		if s.bounded() { // as near to the null model as they allow
			s.confine(s.at.theta)
			for j, centre := range s.centre {
				simd.Axpy(-centre, s.column(s.at.theta, j), s.at.theta)
			}
		}
		s.evaluateFirst()
	}
	return null
}

func (s *Solver) evaluateFirst() {
	s.evaluate(s.at)
	if !s.at.finite() {
		s.fail(errNotFinite)
	}
}

// fitSample sets θ to the fit to a sample of that size, in which rare classes and
// unusual rows have more than their share.
func (s *Solver) fitSample(size float64, shares []float64) (null *Solver) {
	const (
		maxSteps     = 8    // over which the sample has cost a pass
		reach        = 10   // a step that promises less than so many times the noise leaves a gap below it
		lightDamping = 1e-3 // under which that promise can be believed
	)
	rarity := make([]float64, len(shares))
	for k, share := range shares {
		rarity[k] = 1 / max(share, tiny)
	}
	importance := s.at.curvature[:len(s.Y)] // not yet in use
	s.scan(nil, func(_ []float64, b block) {
		for i := b.lo; i < b.hi; i++ {
			importance[i] = s.Weight(i) * rarity[s.class(i)]
		}
	})
	var d draw
	s.draw(&d, size, math.MaxUint64-uint64(size), importance, 0)

	noise := float64(s.dim()) / size // the relative gap that sampling alone leaves
	sample := newSolver(s.subset(&d, size), noise/reach)
	null = sample.start(shares)
	for range maxSteps {
		sample.iterate()
		if n := sample.newton; sample.converged || n.gain < reach*noise*sample.scale() && n.damping < lightDamping {
			break
		}
	}
	copy(s.at.theta, sample.at.theta)
	s.newton.damping = sample.newton.damping
	return null
}

// fitNull returns the solver of the model with no columns, near its optimum.
func (s *shard) fitNull(tolerance float64) *Solver {
	// If y is constant its F is rounding error, and no use as a scale: these shares of F at zero stand in.
	const smoothRounding, kinkedRounding, maxSteps = 1e-22, 1e-11, 100
	bare := &shard{Problem: s.Problem, index: s.index, job: s.job, n: s.n, size: s.size}
	bare.X, bare.L1, bare.uneven = table.Table{Rows: s.X.Rows}, 0, objective.Penalty{}
	null := newSolver(bare, tolerance)
	if s.Loss.Kinked() && s.size > sampleGrowth*leastSample { // a sample will do, as each step is slow
		sample := bare.subset(bare.drawEvenly(leastSample), leastSample).fitNull(tolerance)
		copy(null.at.theta, sample.at.theta)
		null.floor = sample.floor
		null.evaluateFirst()
		return null
	}
	if s.Intercept && s.Outputs == 1 { // start by cancelling any offset
		s.reduce(null.at.theta, len(s.Offset), 0, func(sum []float64, b block) {
			copy(b.z, b.of(s.Offset, 1))
			sum[0] -= simd.Sum(s.weigh(b, b.z))
		})
	}
	null.evaluateFirst()
	null.floor = max(smoothRounding*math.Abs(null.at.exact), leastDivisor)
	if s.Loss.Kinked() {
		null.floor = max(kinkedRounding*null.at.exact, null.floor)
		null.method.begin(null.scale())
		null.evaluate(null.at)
	}
	for s.Intercept && !null.converged && !null.stalled() && null.steps < maxSteps {
		null.iterate()
	}
	return null
}
