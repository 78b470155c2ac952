package gp

import (
	"cmp"
	"context"
	"math"
	"reflect"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/compute/parallel"
)

// The likelihood often has several peaks: a field of short range can stand in for the nugget,
// and a rich model has those of each model within it. So the start is found by climbing a pilot:
// a sample of Vecchia's terms, with few neighbours. Its peak also says which sites are near.
const (
	pilotSize         = 16     // sites in a term
	termsPerParameter = 128    // at first
	mostPilotTerms    = 50_000 // a field that so many cannot show is of no use for prediction
	mostCareful       = 5000   // sites, for which a second and closer search is still quick

	// These are differences in log-likelihood.
	plain    = 40   // a field that gains so much over noise is no accident of the sample
	hopeless = 30   // a peak that a rough look puts so far below another is not worth climbing
	rival    = 4    // a peak so near the best may be the higher one on more terms or neighbours
	samePeak = 0.05 // and the gain at which a climb stops

	tolerable = 1.5 // a metric that is wrong by so small a factor finds nearly the same neighbours

	mostRivals = 4
	climbSteps = 40
	roughSteps = 2 // bring the variances near enough to compare ranges by
)

func anyParameter(parameter) bool { return true }

// A peak is where a climb ended.
type peak struct {
	theta []float64
	loss  float64 // the negative log-likelihood
}

// best returns the highest few distinct peaks within a margin of the highest.
func best(peaks []peak, margin float64, most int) []peak {
	slices.SortStableFunc(peaks, func(a, b peak) int { return cmp.Compare(a.loss, b.loss) })
	kept := peaks[:1]
	for _, next := range peaks[1:] {
		if len(kept) < most && next.loss <= kept[0].loss+margin && next.loss > kept[len(kept)-1].loss+samePeak {
			kept = append(kept, next)
		}
	}
	return kept
}

// A searcher looks for a problem's start. If its context ends, what it finds means nothing.
type searcher struct {
	ctx     context.Context
	pool    *parallel.Pool
	problem *Problem
	index   *index
	pilot   *Problem
	careful bool // the field is weak even on all terms, so its peaks are many and low
}

// best returns the peaks that are worth keeping.
func (s *searcher) best(peaks []peak, margin float64) []peak {
	return best(peaks, margin, mostRivals<<count(s.careful))
}

// search chooses the problem's start, and its order and neighbours in the metric there.
func (p *Problem) search(ctx context.Context, pool *parallel.Pool, x *index, data Data) (err error) {
	const growth = 4
	s := &searcher{ctx: ctx, pool: pool, problem: p, index: x}
	canGrow := func() bool { return s.pilot.terms != nil && growth*len(s.pilot.terms) <= 2*mostPilotTerms }
	var peaks, earlier []peak
	for terms := termsPerParameter * len(p.free); ; terms *= growth {
		s.sample(terms)
		found, gain := s.explore()
		if peaks, err = s.remeasure(slices.Clone(found), terms); err != nil {
			return err
		}
		if gain >= plain || s.careful || !canGrow() && (s.pilot.terms != nil || s.pilot.Size() > mostCareful) {
			break
		}
		if s.pilot.terms == nil { // the closer search may be in a metric that hides these peaks
			s.careful, earlier = true, s.best(found, rival)
		}
	}
	for len(peaks) > 1 && canGrow() {
		s.sample(growth * s.pilot.Size())
		peaks = s.climbAll(s.pilot, peaks)
	}
	if err := p.chooseDesign(s.careful || p.screensPoorly(peaks[0].theta)); err != nil {
		return err
	}
	p.connect(ctx, pool, s.index)
	if p.Size() <= mostPilotTerms {
		peaks = s.decide(append(peaks, earlier...), data)
		if m := p.metric(peaks[0].theta); p.Design != Exact && m.distortion(s.index.metric) > tolerable {
			if x, err = p.arrange(ctx, pool, m); err != nil {
				return err
			}
			p.connect(ctx, pool, x)
		}
	}
	p.start, p.searched = p.sortTerms(peaks[0].theta), s.pilot.Size()
	return ctx.Err()
}

// screensPoorly reports whether near sites leave much for far ones to tell, as they do in a noisy or a smooth field.
func (p *Problem) screensPoorly(theta []float64) bool {
	const noisy = 0.3 // a nugget's share of the data's variance
	k := p.kernel(theta)
	isSmooth := func(t covariance.Function) bool { return t.Smoothness > verySmooth }
	return k != nil && (k.Nugget > noisy*p.mean.variance || slices.ContainsFunc(k.Terms, isSmooth))
}

// decide ranks the peaks on the problem itself or, if that is an approximation and the sites are few, exactly.
func (s *searcher) decide(peaks []peak, data Data) []peak {
	const ripple = 1.2 // about the factor between the ranges at a spherical likelihood's peaks, which a pilot smooths over
	p := s.problem
	for t := range p.fixed.Terms {
		if p.estimates(ratio, t) || p.estimates(angle, t) {
			peaks = append(peaks, s.narrowPeaks(peaks[0].theta, t)...)
		}
		if p.estimates(ratio, t) && p.Design == Exact { // a pilot can make a smooth field look far more stretched than it is
			round := p.with(p.with(peaks[0].theta, ratio, t, 1), scale, t, 1)
			peaks = append(peaks, peak{theta: p.with(round, variance, t, 1)})
		}
	}
	for t, term := range p.fixed.Terms {
		if i, top := p.find(scale, t), peaks[0].theta; i >= 0 && term.Shape == covariance.SphericalShape {
			for _, k := range []float64{-2, -1, 1, 2} {
				peaks = append(peaks, peak{theta: p.with(top, scale, t, math.Exp(top[i])*math.Pow(ripple, k))})
			}
		}
	}
	if len(peaks) > 1 {
		peaks = s.climbAll(p, peaks)
	}
	if len(peaks) == 1 || p.Design != Vecchia || p.restricted || p.Size() > MaxBlock {
		return peaks
	}
	for i, at := range peaks {
		f := p.kernel(at.theta).Field
		f.Beta = p.mean.beta(at.theta)
		if logLikelihood, err := LogLikelihood(s.ctx, s.pool, f, data.Select(p.rows)); err == nil {
			peaks[i].loss = -logLikelihood
		}
	}
	return best(peaks, rival, 1)
}

// sample makes a pilot of about so many terms. They are not weighted, which would add noise.
func (s *searcher) sample(terms int) {
	s.pilot = newProblem(s.problem.setup)
	s.pilot.Design, s.pilot.size = Vecchia, min(pilotSize<<count(s.careful), s.pilot.records.Len())
	if some := s.pilot.sample(terms, 0); some != nil {
		s.pilot.terms = some.terms
	}
	s.pilot.connect(s.ctx, s.pool, s.index)
}

// remeasure orders the sites again in the metric of the highest peak, and climbs on, until the two agree.
func (s *searcher) remeasure(peaks []peak, terms int) (_ []peak, err error) {
	const mostRounds = 4
	for range mostRounds {
		m := s.problem.metric(peaks[0].theta)
		if m.distortion(s.index.metric) <= tolerable {
			break
		}
		if s.index, err = s.problem.arrange(s.ctx, s.pool, m); err != nil {
			return nil, err
		}
		s.sample(terms)
		peaks = s.climbAll(s.pilot, peaks)
	}
	return s.best(peaks, rival), s.ctx.Err()
}

func (s *searcher) climbAll(p *Problem, peaks []peak) []peak {
	for i, from := range peaks {
		peaks[i] = p.climb(s.ctx, s.pool, from.theta, anyParameter, climbSteps, samePeak)
	}
	return s.best(peaks, rival)
}

// explore returns the pilot's peaks, and how far the highest is above noise. It fits each
// term alone, and then adds the others one by one, so that a sum is no worse than its parts.
func (s *searcher) explore() (peaks []peak, gain float64) {
	p, noise := s.pilot, math.Inf(1)
	for first := range p.fixed.Terms {
		theta, active := p.guess(), make([]bool, len(p.fixed.Terms))
		for k := range active {
			term := (first + k) % len(active)
			active[term] = true
			found, shortest := s.addTerm(theta, term, active, k == 0)
			if k == 0 && first == 0 {
				noise = shortest
			}
			peaks, theta = append(peaks, found...), found[0].theta
		}
	}
	peaks = s.best(peaks, hopeless)

	// A step can carry the nugget past its peak, to a lower one at zero.
	const small = 0.01 // of the data's variance
	if i := p.find(nugget, 0); i >= 0 && peaks[0].theta[i] < math.Log(small*small) {
		theta := p.with(peaks[0].theta, nugget, 0, small)
		held := p.climb(s.ctx, s.pool, theta, func(q parameter) bool { return q.kind != nugget }, roughSteps, samePeak)
		if held.loss < peaks[0].loss+hopeless {
			peaks = append(peaks, p.climb(s.ctx, s.pool, held.theta, anyParameter, climbSteps, samePeak))
		}
	}
	peaks = s.best(peaks, hopeless)
	return peaks, noise - peaks[0].loss
}

// addTerm returns the peaks that a term leads to from θ, highest first, and the loss at its shortest range.
// For each shape it tries ranges from long to short, climbs the best at that shape, and then lets the shape go.
func (s *searcher) addTerm(theta []float64, term int, active []bool, alone bool) (peaks []peak, noise float64) {
	p := s.pilot
	variances := func(q parameter) bool { return q.kind == nugget || q.kind == variance && active[q.term] }
	sizes := func(q parameter) bool {
		return variances(q) || q.kind == scale && active[q.term] && p.fixed.Further == nil
	}
	all := func(q parameter) bool { return q.kind == nugget || q.kind == further || active[q.term] || sizes(q) }
	noise = math.Inf(1)
	var starts []peak
	for k, shape := range s.shapes(theta, term, alone) {
		var profile, tops []peak
		for _, length := range s.lengths(term) {
			profile = append(profile, p.climb(s.ctx, s.pool, p.withRange(shape, term, length, alone), variances, roughSteps, samePeak))
		}
		for i, at := range profile {
			if at.loss <= profile[max(i-1, 0)].loss && at.loss <= profile[min(i+1, len(profile)-1)].loss {
				tops = append(tops, at)
			}
		}
		if k == 0 && len(profile) > 1 {
			noise = profile[len(profile)-1].loss
		}
		for _, top := range s.best(tops, hopeless) {
			starts = append(starts, p.climb(s.ctx, s.pool, top.theta, sizes, climbSteps, samePeak))
		}
	}
	for _, start := range best(starts, math.Inf(1), 3*mostRivals) {
		peaks = append(peaks, p.climb(s.ctx, s.pool, start.theta, all, climbSteps, samePeak))
	}
	// The starts stay too: from them the problem itself may climb to a peak that the pilot lacks.
	return s.best(append(peaks, starts...), hopeless), noise
}

// guess returns a θ at which the terms are isotropic, and have no variance yet.
func (p *Problem) guess() []float64 {
	theta := make([]float64, p.mean.columns, p.Dim())
	for _, q := range p.free {
		values := [...]float64{variance: kinds[variance].low, scale: 1, smoothness: 0.5, ratio: 1, further: 1, nugget: 0.5}
		theta = append(theta, q.theta(values[q.kind]*q.unit))
	}
	return theta
}

// with returns a copy of θ with a term's parameter at a value in its unit, unless that is fixed.
func (p *Problem) with(theta []float64, k kind, term int, value float64) []float64 {
	theta = slices.Clone(theta)
	if i := p.find(k, term); i >= 0 {
		q := p.free[i-p.mean.columns]
		theta[i] = q.theta(value * q.unit)
	}
	return theta
}

// shapes returns θ with a term switched on, in each of a few forms. The first is the plainest.
func (s *searcher) shapes(theta []float64, term int, alone bool) [][]float64 {
	const smooth, narrow, faster, fewAxes = 2.5, 0.25, 10, 3
	p, share := s.pilot, 0.1
	if alone {
		share = 0.5
	}
	plainest := p.with(theta, variance, term, share)
	shapes := [][]float64{plainest}
	if p.estimates(smoothness, term) {
		shapes = append(shapes, p.with(plainest, smoothness, term, smooth))
	}
	narrowed := p.with(plainest, ratio, term, narrow)
	for k := 0; k < 4 && p.estimates(angle, term); k++ {
		shapes = append(shapes, p.with(narrowed, angle, term, float64(k)*math.Pi/4))
	}
	if p.estimates(ratio, term) && !p.estimates(angle, term) {
		shapes = append(shapes, narrowed, p.with(plainest, ratio, term, 1/narrow))
	}
	if !p.estimates(further, 0) || !alone {
		return shapes
	}
	// stretched returns the plainest shape with each further range at some multiple of its side.
	stretched := func(multiple func(q parameter) float64) []float64 {
		shape := slices.Clone(plainest)
		for a, q := range p.free {
			if q.kind == further {
				shape[p.mean.columns+a] = math.Log(max(kinds[further].low, min(multiple(q), kinds[further].high)))
			}
		}
		return shape
	}
	shapes = append(shapes, stretched(func(q parameter) float64 { return p.extent / q.unit })) // isotropy
	// The field may change fast along one coordinate.
	if axes := len(p.fixed.Further); axes <= fewAxes || s.careful {
		shapes = append(shapes, stretched(func(parameter) float64 { return faster }))
		for axis := range axes {
			shorter := func(q parameter) float64 { return math.Pow(faster, -float64(count(q.axis == axis))) }
			shapes = append(shapes, stretched(shorter))
		}
	}
	return shapes
}

// lengths returns the ranges to try, as shares of the sites' extent, down to below the nearest sites' distance.
func (s *searcher) lengths(term int) []float64 {
	p := s.pilot
	if !p.estimates(scale, term) {
		return []float64{1}
	}
	factor := 3.0
	if p.fixed.Terms[term].Shape == covariance.SphericalShape {
		factor = 1.3 // its likelihood has a ripple for each distance at which pairs begin to count
	} else if s.careful {
		factor = 1.8
	}
	lengths, shortest := []float64{1}, max(s.index.closest()/p.extent/3, kinds[scale].low)
	for length := 1 / factor; length*factor > shortest; length /= factor {
		lengths = append(lengths, length)
	}
	return lengths
}

// withRange returns θ with a term's range at a share of the extent. If that term is
// alone, the further ranges shrink with it.
func (p *Problem) withRange(theta []float64, term int, length float64, alone bool) []float64 {
	theta = p.with(theta, scale, term, length)
	if !alone || !p.estimates(scale, 0) {
		return theta
	}
	theta = p.with(theta, scale, 0, length)
	for a, q := range p.free {
		if q.kind == further {
			theta[p.mean.columns+a] += math.Log(length)
		}
	}
	return theta
}

// sortTerms returns the θ of the same field in which terms of one family go from short ranges to long.
func (p *Problem) sortTerms(theta []float64) []float64 {
	k := p.kernel(theta)
	if k == nil || len(k.Terms) == 1 {
		return theta
	}
	f, lead := k.Field, k.Terms[0].Range
	for i := range f.Terms {
		for j := i + 1; j < len(f.Terms); j++ {
			if reflect.DeepEqual(p.asked.Terms[i], p.asked.Terms[j]) && f.Terms[j].Range < f.Terms[i].Range {
				f.Terms[i], f.Terms[j] = f.Terms[j], f.Terms[i]
			}
		}
	}
	if p.estimates(further, 0) {
		floats.Scale(f.Terms[0].Range/lead, f.Further)
	}
	theta = slices.Clone(theta)
	for a, q := range p.free {
		if q.kind != nugget {
			theta[p.mean.columns+a] = q.theta(*q.in(&f))
		}
	}
	return theta
}
