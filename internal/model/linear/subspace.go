package linear

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
)

// A subspace hastens coordinate descent where columns are correlated. It sweeps them in a random order, as a fixed one is
// held up by what they all share. Then it moves to the model's least along its last few steps, as conjugate gradients do.
type subspace struct {
	*coordinates
	random *rand.Rand
	sweeps int
	latest []iterate // steps, of which each is a sweep and the jump after it
	jump   iterate

	free   []int     // the columns that are not at rest
	slopes []float64 // in those, of the penalty and of the current point's losses
}

func newSubspace(c *coordinates) *subspace {
	return &subspace{coordinates: c, random: rand.New(rand.NewPCG(c.env.Seed, uint64(c.steps))), slopes: make([]float64, c.dim())}
}

// sweep takes a step, and returns the gain.
func (s *subspace) sweep() (gain float64) {
	const memory = 5 // steps; more spare hardly any sweeps
	var step iterate
	if len(s.latest) == memory {
		step, s.latest = s.latest[0], s.latest[1:]
	}
	step.set(-1, s.iterate)
	runs, work := s.shuffledRuns()
	for _, run := range runs {
		gain += s.visit(run)
	}
	s.sweeps++
	gain += s.revisit(gain, work)
	step.add(1, s.iterate)
	s.alignShift(&step)
	s.latest = append(s.latest, step)
	s.keepToFace()
	return gain + s.extrapolate()
}

// shuffledRuns returns the live columns in runs of neighbours, which memory serves faster, and the work of them all.
func (s *subspace) shuffledRuns() (runs [][]int, work int) {
	const runWork = 4096
	first, before := 0, 0
	for k, j := range s.live {
		work += s.work(j)
		if work-before >= runWork || k == len(s.live)-1 {
			runs = append(runs, s.live[first:k+1])
			first, before = k+1, work
		}
	}
	s.random.Shuffle(len(runs), func(a, b int) { runs[a], runs[b] = runs[b], runs[a] })
	return runs, work
}

// revisit goes on with the columns that gained most for their work, after a sweep with that gain and
// work. Where many sweeps are needed, a few rare columns that nearly equal others are often the cause.
func (s *subspace) revisit(swept float64, work int) (gain float64) {
	const (
		worthwhile = 0.3 // of the sweep's gain for its work
		patience   = 16  // sweeps, for each of which the visits may cost one more
		most       = 3   // sweeps that they may cost
	)
	least, budget := worthwhile*swept/float64(work), min(s.sweeps/patience, most)*work
	for columns := slices.Clone(s.live); budget > 0 && len(columns) > 0; {
		columns = slices.DeleteFunc(columns, func(j int) bool { return !(s.gains[j] > least*float64(s.work(j))) })
		for _, j := range columns {
			budget -= s.work(j)
		}
		gain += s.visit(columns)
	}
	return gain
}

// keepToFace takes the coefficients that are at rest out of the latest steps, and finds the slopes of the others.
func (s *subspace) keepToFace() {
	s.free = s.free[:0]
	for _, j := range s.live {
		if s.moves(1+j, s.coef[1+j]) {
			s.free = append(s.free, j)
			s.slopes[1+j] = s.first[j] + s.l2(1+j)*s.coef[1+j] + math.Copysign(s.l1(1+j), s.coef[1+j])
			continue
		}
		for k := range s.latest {
			if s.latest[k].coef[1+j] != 0 {
				s.move(&s.latest[k], j, 0)
			}
		}
	}
}

// extrapolate jumps towards the model's least along the latest steps, as far as that gains, and returns the gain.
func (s *subspace) extrapolate() float64 {
	const shortest = 1e-3 // share of the way; less is no better than a sweep
	multiples := s.bestMultiples()
	for length := 1.0; length > shortest && multiples != nil; length /= 4 {
		s.jump.set(length*multiples[0], s.latest[0])
		for k := 1; k < len(s.latest); k++ {
			s.jump.add(length*multiples[k], s.latest[k])
		}
		for _, j := range s.free {
			if lower, upper := s.face(1+j, s.coef[1+j]); s.coef[1+j]+s.jump.coef[1+j] < lower {
				s.move(&s.jump, j, lower-s.coef[1+j])
			} else if s.coef[1+j]+s.jump.coef[1+j] > upper {
				s.move(&s.jump, j, upper-s.coef[1+j])
			}
		}
		s.alignShift(&s.jump)
		if gain := s.descent(s.jump) - s.product(s.jump, s.jump)/2; gain > 0 {
			s.iterate.add(1, s.jump)
			s.confine(s.coef) // rounding may have crossed a bound
			s.latest[len(s.latest)-1].add(1, s.jump)
			return gain
		}
	}
	return 0
}

// bestMultiples returns those of the latest steps that lead to the least, as if no coefficient could come to rest.
func (s *subspace) bestMultiples() []float64 {
	h, descents := dense.NewMatrix(len(s.latest)), make([]float64, len(s.latest))
	for a, step := range s.latest {
		descents[a] = s.descent(step)
		for b, other := range s.latest[:a+1] {
			h.Row(a)[b] = s.product(step, other)
			h.Row(b)[a] = h.Row(a)[b]
		}
	}
	factor, err := dense.Factorize(s.env.Ctx, h, dense.Sequence[int](h.N))
	if err != nil { // the context has ended
		return nil
	}
	return factor.Solve(descents)
}

// descent returns how steeply the model falls along a step that keeps to the face.
func (s *subspace) descent(step iterate) float64 {
	return -simd.Dot(s.slopes, step.coef) - s.curvature(s.iterate, step)
}

// product returns aᵀHb for two steps, with the L2.
func (s *subspace) product(a, b iterate) float64 {
	return s.curvature(a, b) + s.ridgeProduct(a.coef, b.coef)
}

// set makes it a·x.
func (it *iterate) set(a float64, x iterate) {
	*it = iterate{append(it.coef[:0], x.coef...), append(it.image[:0], x.image...), a * x.shift}
	simd.Scale(a, it.coef)
	simd.Scale(a, it.image)
}

// add adds a·x to it.
func (it *iterate) add(a float64, x iterate) {
	simd.Axpy(a, x.coef, it.coef)
	simd.Axpy(a, x.image, it.image)
	it.shift += a * x.shift
}
