package linear

import (
	"cmp"
	"errors"
	"math"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/loss"
)

// begin evaluates the first point: a checkpoint's, the caller's or the solver's own.
func (s *Solver) begin() error {
	if s.hessianRows(s.X.Cols) < s.size && s.dim() <= maxDirect {
		if err := s.findLeverage(); err != nil {
			return err
		}
	}
	s.begun = true
	if s.steps > 0 {
		defer func() { *s.passes = 0 }() // the run that was saved has counted them
		return s.evaluate(s.at)
	}
	shares, err := s.classShares()
	if err != nil {
		return err
	}
	_, err = s.start(shares)
	if errors.Is(err, errNotFinite) {
		return cmp.Or(s.env.Group.Finish(s.X.CheckFinite("Data.X")), err)
	}
	return err
}

var errNotFinite = errors.New("sgd: the loss or its gradient overflows at the start; look for huge values in the data")

// class returns row i's class or, for a number, whether it is positive.
func (s *shard) class(i int) (class int) {
	if s.Outputs > 1 {
		return int(s.Y[i])
	}
	return int(math.Float64bits(0-s.Y[i]) >> 63) // a branch here would be a coin toss
}

// classShares returns each class's share of the weight.
func (s *shard) classShares() ([]float64, error) {
	shares := make([]float64, max(s.Outputs, 2))
	err := s.sweep(shares, len(s.Y), 0, func(sum []float64, b block) {
		for i := b.lo; i < b.hi; i++ {
			sum[s.class(i)] += s.Weight(i)
		}
	})
	if err != nil {
		return nil, err
	}
	switch traits := s.Loss.traits; {
	case traits.Targets == loss.Labels && largest(shares) == simd.Sum(shares):
		return nil, errors.New("sgd: all of the rows' weight is in a single class; a classifier needs rows of at least two")
	case traits.Link == loss.Log && shares[1] == 0 && s.Intercept:
		return nil, errors.New("sgd: every count is zero, so the log of their mean is not finite; the model needs a positive one")
	}
	return shares, nil
}

// growth is the ratio of the sizes of successive samples.
const growth = 8

// start evaluates the best first point to be had cheaply: the caller's, the fit to
// a sample of the rows, or the null model, whose solver it returns.
func (s *Solver) start(shares []float64) (null *Solver, err error) {
	size := s.size / growth
	if largest(s.at.theta) == 0 && s.kinks == nil && size >= float64(max(20*s.dim(), 500)) && s.directCost(s.X.Cols) < cheapPasses {
		null, err = s.fitSample(size, shares)
	} else {
		null, err = s.fitNull(1e-2)
	}
	if err != nil {
		return nil, err
	}
	s.floor = max(1e-6*math.Abs(null.at.exact), null.floor)
	if s.kinks != nil {
		s.kinks.scale = max(null.at.exact/float64(s.Outputs), s.floor)
		if !s.ascending() {
			s.kinks.sharpness = 1 / s.kinks.scale
		}
	}
	if largest(s.at.theta) > 0 {
		if err := s.evaluate(s.at); err != nil || s.at.finite() && s.at.exact <= null.at.exact {
			return null, err
		}
	}
	clear(s.at.theta)
	copy(s.at.theta, null.at.theta)
	if err = s.evaluate(s.at); err == nil && !s.at.finite() {
		err = errNotFinite
	}
	return null, err
}

func (p *point) finite() bool {
	return table.FirstNonFinite(p.grad) < 0 && math.Abs(p.exact) <= math.MaxFloat64
}

// fitSample sets θ to the fit to a sample of that size, in which rare classes and
// unusual rows have more than their share.
func (s *Solver) fitSample(size float64, shares []float64) (null *Solver, err error) {
	importance := s.at.curvature[:len(s.Y)] // not yet in use
	rarity := make([]float64, len(shares))
	for k, share := range shares {
		rarity[k] = 1 / max(share, 1e-300)
	}
	if err := s.sweep(nil, len(s.Y), 0, func(_ []float64, b block) {
		for i := b.lo; i < b.hi; i++ {
			importance[i] = s.Weight(i) * rarity[s.class(i)]
		}
	}); err != nil {
		return nil, err
	}
	var d draw
	if err := s.draw(&d, size, math.MaxUint64-uint64(size), importance, 0); err != nil {
		return nil, err
	}
	// Sampling alone leaves a relative gap of about dim/size, so there is no point in going far below that.
	noise := float64(s.dim()) / size
	sample := newSolver(s.subset(&d, size), noise/10)
	sample.leverage = nil // it is in the weights now
	if null, err = sample.start(shares); err != nil {
		return nil, err
	}
	for range 8 {
		if err := sample.iterate(); err != nil {
			return nil, err
		}
		if sample.converged || sample.gain < 10*noise*sample.scale() && sample.damping < 1e-3 {
			break
		}
	}
	copy(s.at.theta, sample.at.theta)
	s.damping = sample.damping
	return null, nil
}

// fitNull returns the solver of the model with no columns, near its optimum.
func (s *shard) fitNull(tolerance float64) (*Solver, error) {
	bare := *s
	bare.X, bare.stored, bare.centre, bare.leverage, bare.L1 = table.Table{Rows: s.X.Rows}, 0, nil, nil, 0
	null := newSolver(&bare, tolerance)
	if s.Intercept && s.Outputs == 1 { // start by cancelling any offset
		shift := make([]float64, 1)
		err := s.sweep(shift, len(s.Offset), 0, func(sum []float64, b block) {
			sum[0] -= simd.Sum(s.weigh(b, b.z[:copy(b.z, b.of(s.Offset, 1))]))
		})
		if null.at.theta[0] = shift[0]; err != nil {
			return nil, err
		}
	}
	if err := null.evaluate(null.at); err != nil {
		return nil, err
	}
	if !null.at.finite() {
		return nil, errNotFinite
	}
	// If y is constant the null model's F is rounding error, and no use as a scale.
	null.floor = max(1e-22*math.Abs(null.at.exact), 1e-200)
	if null.kinks != nil {
		null.floor = max(1e-11*null.at.exact, null.floor)
		null.kinks.scale = max(null.at.exact, null.floor)
	}
	for s.Intercept && !null.converged && null.idle < maxIdle && null.steps < 100 {
		if err := null.iterate(); err != nil {
			return nil, err
		}
	}
	return null, nil
}
