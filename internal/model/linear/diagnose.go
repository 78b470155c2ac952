package linear

import (
	"errors"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/loss"
)

// Flaws lists, by their places in θ, the parameters whose values mean nothing.
type Flaws struct {
	Aliased   []int // the column is a linear combination of earlier ones
	Separated []int // the value rests only on rows that are predicted perfectly
}

// A diagnosis is that of an optimum with no penalty, and all that its standard errors need.
type diagnosis struct {
	Flaws
	theta []float64
	free  []int // if only those columns were examined; the rest is then unset

	frame
	problem         Problem // on the solver's columns, as are the rest
	optimum         []float64
	held, separated []int
}

// diagnose returns the diagnosis of the Solver's point.
func (s *Solver) diagnose() *diagnosis {
	d := &diagnosis{theta: make([]float64, s.outerDim), frame: s.frame, problem: s.Problem, optimum: s.at.theta, held: s.held}
	s.Read(d.theta)
	d.separated = s.separated()
	d.Separated = s.outerPlaces(s.basis.involved(slices.Clone(d.separated)))
	for _, j := range s.held {
		for k := range s.Outputs {
			d.Aliased = append(d.Aliased, (1+j)*s.Outputs+k)
		}
	}
	d.Aliased = s.outerPlaces(d.Aliased)
	for place := 0; s.places != nil && s.outerDim <= maxDirect && place < s.outerDim; place++ {
		if _, kept := slices.BinarySearch(s.places, place); !kept {
			d.Aliased = append(d.Aliased, place)
		}
	}
	slices.Sort(d.Aliased)
	return d
}

// outerPlaces turns places in the shard's vectors into those in the caller's θ.
func (s *Solver) outerPlaces(places []int) []int {
	for k, a := range places {
		places[k] = a - s.padding()
		if s.places != nil {
			places[k] = s.places[places[k]]
		}
	}
	return places
}

// separated returns the parameters that can move without changing any unsaturated row.
// Of a Problem too wide for a Hessian, it finds those that can move alone.
func (s *Solver) separated() (places []int) {
	const leastPart = 1e-6 // in such a move, below which it is rounding
	if !s.Loss.saturates() {
		return nil
	}
	if !s.evaluated {
		s.begin()
	}
	columns := dense.Sequence[int](s.X.Cols)
	rows, some := s.unsaturated(s.at)
	if some && s.dim() > maxDirect {
		return s.unseen(rows)
	}
	// Nearly always, a sample shows that all is well.
	if !some || len(s.nulls(s.sampleGram(columns, rows, leastRows*float64(s.dim())))) == 0 {
		return nil
	}
	whole, unsaturated := s.wholeGram(allRows), s.wholeGram(rows)
	size := func(a int) float64 { return math.Sqrt(whole.Row(a)[a]) }
	moves, change := make([]bool, s.dim()), make([]float64, s.dim())
	for _, null := range s.nulls(unsaturated) {
		s.uncentre(change, null.Vector, columns)
		for a, v := range change {
			unseen := unsaturated.Row(a)[a] == 0 && size(a) > 0 // even an alias, if it is the rare level itself
			moves[a] = moves[a] || unseen || math.Abs(v)*size(a) > leastPart*size(null.Column)
		}
	}
	for a := s.padding(); a < len(moves); a++ {
		if moves[a] {
			places = append(places, a)
		}
	}
	return places
}

// unseen returns the coefficients of the columns that are not empty, but are zero in all the rows that count.
func (s *shard) unseen(counts coupling) (places []int) {
	dim, pairs := s.dim(), s.pairs()
	sums := make([]float64, 2*dim) // the rows that count, and then all
	s.pass(sums, func(sum []float64, b block) {
		counted := b.value[:b.hi-b.lo]
		for _, pair := range pairs {
			counts(counted, b.span(), pair[0], pair[1])
			for i := b.lo; i < b.hi; i++ {
				for j := range s.X.NonZeros(i) {
					for _, k := range pair {
						s.column(sum, j)[k] += counted[i-b.lo]
						s.column(sum[dim:], j)[k] += s.Weight(i)
					}
				}
			}
		}
	})
	for a, counted := range sums[:dim] {
		if counted == 0 && sums[dim+a] > 0 {
			places = append(places, a)
		}
	}
	return places
}

// Columns returns the columns of X that those places in θ belong to.
func (p *Problem) Columns(places []int) (columns []int) {
	for _, a := range places {
		if a >= p.First() {
			columns = append(columns, (a-p.First())/p.Outputs)
		}
	}
	return slices.Compact(columns)
}

// allRows is the coupling that counts each row once.
func allRows(dst []float64, _ []int, _, _ int) {
	for r := range dst {
		dst[r] = 1
	}
}

// unsaturated returns the coupling that counts each row once, unless its curvature has faded out, and whether some row's has.
func (s *shard) unsaturated(at *point) (rows coupling, some bool) {
	const mostFaded = 1e-6 // of a row's weight
	traces, curvature := s.traces(at.curvature), s.hessian(at.curvature)
	typical := s.meanOfBlocks(func(b block) float64 { return simd.Sum(b.of(traces, 1)) })
	faded := fadedShare * s.n * max(typical, math.Abs(at.value))
	rows = func(dst []float64, rows []int, k, l int) {
		curvature(dst, rows, k, l)
		for r, i := range rows {
			dst[r] = max(sign(dst[r]-min(faded, mostFaded*s.Weight(i))), 0)
		}
	}
	pairs := s.pairs()
	return rows, 0 < s.meanOfBlocks(func(b block) (saturated float64) {
		counts := b.value[:b.hi-b.lo]
		for _, pair := range pairs {
			rows(counts, b.span(), pair[0], pair[1])
			saturated += float64(len(counts)) - simd.Sum(counts)
		}
		return saturated
	})
}

// fadedShare is a row's curvature, over that of all rows, at which it has faded out.
const fadedShare = dense.Singular

// nulls returns the directions in which a Gram matrix is singular, among the identified parameters.
func (s *shard) nulls(gram dense.Matrix) []dense.Null {
	if factor := s.factorize(gram); factor != nil {
		return factor.Nulls
	}
	return nil
}

// factorize returns the factor of the identified parameters, or nil after an error.
func (s *shard) factorize(gram dense.Matrix) *dense.Cholesky {
	if s.err != nil {
		return nil
	}
	factor, err := dense.Factorize(s.env.Ctx, gram, s.identified())
	s.fail(err)
	return factor
}

// identified returns the parameters that are free. The softmax sees only differences, so its first class is the reference.
func (s *shard) identified() []int {
	return slices.DeleteFunc(dense.Sequence[int](s.dim())[s.padding():], func(a int) bool {
		return s.Softmax() && a%s.Outputs == 0 || s.holds(a/s.Outputs-1)
	})
}

// ErrSeparated means that a logistic model has no optimum.
var ErrSeparated = errors.New("sgd: the classes are completely separated, so no finite coefficients are best; " +
	"set an L2, such as 1e-4")

// checkSeparation fails if θ proves that a logistic model has no optimum.
func (s *Solver) checkSeparation() {
	const (
		suspect     = 0.1 / nullShare // times the floor: F is down to a tenth of the null model's
		leastMargin = 1e-6            // clear of rounding
	)
	if s.Link() != loss.Logit || s.Loss.shares || s.rests() || s.L2 > 0 || s.at.exact > suspect*s.floor {
		return
	}
	wrong := s.mean(func(i int) float64 {
		if s.margin(i) > leastMargin {
			return 0
		}
		return 1
	})
	if wrong == 0 {
		s.fail(ErrSeparated)
	}
}

// margin returns how far row i's own class is ahead of the others, without its offset.
func (s *Solver) margin(i int) float64 {
	if s.Outputs == 1 {
		return s.Y[i] * (s.at.z[i] - s.offset(i))
	}
	z, own, margin := s.at.z[i*s.Outputs:][:s.Outputs], s.class(i), math.Inf(1)
	for k := range z {
		if k != own {
			margin = min(margin, z[own]-z[k])
		}
	}
	return margin
}
