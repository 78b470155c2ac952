package gp

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// narrowPeaks returns peaks of strong anisotropy that may rival the one at θ. Such a peak is only about as wide,
// in radians, as its ratio. It may also rest on sites that are no pilot's neighbours, as those on other
// transects are. So it is sought on a fine grid, by the exact likelihood of the coarsest sites.
func (s *searcher) narrowPeaks(theta []float64, term int) []peak {
	const mostSites, mostClimbs = 160, 12 // which take about a tenth of a second
	p := newProblem(s.problem.setup)
	p.Design, p.size, p.restricted = Exact, min(p.records.Len(), mostSites), false
	p.connect(s.ctx, s.pool, s.index)
	var starts []peak
	for _, shape := range s.narrowShapes(theta, term, p.size) {
		if e, err := p.evaluate(s.ctx, s.pool, shape, nil, false); err == nil && e.finite() {
			starts = append(starts, peak{shape, e.loss * p.sitesPerTerm()})
		}
	}
	if starts == nil {
		return nil
	}
	known := p.climb(s.ctx, s.pool, theta, anyParameter, climbSteps, samePeak)
	found := s.climbAll(p, best(starts, hopeless, mostClimbs))
	return slices.DeleteFunc(found, func(at peak) bool {
		return at.loss > known.loss+rival || math.Abs(at.loss-known.loss) < samePeak
	})
}

// narrowShapes returns θ with a term at many ratios and angles. Each has the range that keeps
// the first sites as correlated with their nearest neighbours as they were, since any fit gets that right.
func (s *searcher) narrowShapes(theta []float64, term, sites int) (shapes [][]float64) {
	p, lags := s.problem, Rows{Cols: s.problem.dim}
	for rank := range sites {
		nearest := slices.Max(s.index.before(new(search), s.index.points.Row(rank), 2, s.index.distinct))
		lags.Data = centred(lags.Data, p.records.Row(rank)[:p.dim], p.records.Row(int(nearest.id())))
	}
	logLag := func(k *kernel) (mean float64) {
		m := metric{ratio: k.Terms[term].Ratio, angle: k.Terms[term].Angle}
		for lag := range slices.Chunk(lags.clone().Data, p.dim) {
			mean += math.Log(floats.Norm(m.apply(lag), 2)) / float64(sites)
		}
		return mean
	}
	from := p.kernel(theta)
	if from == nil {
		return nil
	}
	for _, narrow := range []float64{1.0 / 3, 1.0 / 8, 1.0 / 20, 1.0 / 50} {
		angles, turns := math.Ceil(math.Pi/narrow), p.estimates(angle, term)
		if !turns {
			angles = 2
		}
		for k := range int(angles) {
			shape := p.with(p.with(theta, ratio, term, narrow), angle, term, math.Pi*float64(k)/angles)
			if !turns && k > 0 { // a fixed angle may be that of the shorter range
				shape = p.with(theta, ratio, term, 1/narrow)
			}
			if i := p.find(scale, term); i >= 0 {
				shape[i] += logLag(p.kernel(shape)) - logLag(from)
			}
			shapes = append(shapes, shape)
		}
	}
	return shapes
}
