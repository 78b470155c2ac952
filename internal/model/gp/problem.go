package gp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/loop"
)

// A Design says which sites make up a term of the objective.
type Design int

// The designs, in the order of the root package's likelihoods.
const (
	Automatic      Design = iota // Exact or Vecchia
	Vecchia                      // one site, given its nearest earlier sites
	NearestSubsets               // one site and its nearest sites
	RandomSubsets                // one site and others drawn uniformly
	Exact                        // all sites
)

const (
	// fewSites is the most for which the exact likelihood costs about as little as its approximation.
	fewSites = 300
	// MaxBlock is the most sites that one term may have.
	MaxBlock = 2000
)

// defaultSize returns the number of sites in a term. Small problems can afford more.
func defaultSize(design Design, n int) int {
	switch {
	case design != Vecchia:
		return 20
	case n <= 2000:
		return 64
	case n <= 20_000:
		return 40
	}
	return 32
}

// A Spec says what to fit.
type Spec struct {
	Terms      []covariance.Matern
	Further    []float64 // as in a Field, with zeros for those to estimate
	Nugget     *float64  // nil if estimated
	Beta       []float64 // nil if estimated
	Design     Design
	Size       int  // sites in a term; 0 for the default
	Restricted bool // the likelihood is that of the contrasts, which β has no part in

	start *Field // if set, the start, and all rows count
}

// A Problem is the negative log-likelihood of some data, as a mean of terms that
// are each scaled to one site. It is safe for concurrent use.
type Problem struct {
	setup
	terms      []int // the rank of each term; nil except in a pilot
	neighbours []int32
	start      []float64
	searched   int // the number of terms that chose the start

	tables  []atomic.Pointer[table]    // the last one of each term
	last    atomic.Pointer[evaluation] // the last one of all terms with its information
	scorers sync.Pool
}

// A setup is what a problem shares with its pilots.
type setup struct {
	Design     Design
	asked      Spec
	restricted bool
	rows       []int32 // the rows of the data that count: all but copies
	copies     bool    // there were some
	size       int     // sites in a term
	dim        int     // of the sites
	sides      []float64
	extent     float64 // the unit of the ranges

	// By rank, records holds the coordinates, the residual at θ = 0 and the orthogonal covariates. If the errors
	// are uneven, it ends with two more columns: the share of the nugget in an error's variance, and the rest of that.
	records Rows
	uneven  bool
	repeats []Rows // by rank, the rows' deviations from the record; nil if there are none

	mean       mean
	fixed      Field
	free       []parameter // θ is the mean's columns, and then these
	aboveLeast bool        // θ's nugget is added to the least one, so that F has no kink there
}

func newProblem(s setup) *Problem {
	return &Problem{setup: s, tables: make([]atomic.Pointer[table], len(s.asked.Terms))}
}

// NewProblem orders the sites, finds their neighbours and chooses a start.
func NewProblem(ctx context.Context, pool *parallel.Pool, spec Spec, data Data) (*Problem, error) {
	p := newProblem(setup{asked: spec, restricted: spec.Restricted, dim: data.Sites.Cols})
	centre, sides := data.Sites.box()
	p.sides, p.extent = sides, spec.extent(sides)
	p.fixed, p.free = spec.split(1, sides)
	m := p.metric(p.guess())
	if spec.start != nil {
		m = spec.start.metric(p.dim, spacing(sides, len(data.Y)))
	}
	x, err := newIndex(ctx, pool, data.Sites, m)
	if err != nil {
		return nil, err
	}
	if err := p.setData(ctx, spec, data, groups(x, data), centre); err != nil {
		return nil, err
	}
	if x.distinct < len(x.rows) {
		if x, err = p.arrange(ctx, pool, m); err != nil {
			return nil, err
		}
	}
	if err := p.chooseDesign(false); err != nil {
		return nil, err
	}
	p.aboveLeast = spec.Nugget == nil && spec.start == nil
	switch {
	case spec.start != nil:
		p.start = p.theta(*spec.start)
	case len(p.free) == 0:
		p.start = p.guess()
	default:
		return p, p.search(ctx, pool, x, data)
	}
	p.connect(ctx, pool, x)
	return p, ctx.Err()
}

// metric returns the one in which to find neighbours at θ.
func (p *Problem) metric(theta []float64) metric {
	const flat = 1e-3 // a side that is no more than this share of the longest has no say in which sites are near
	k := p.kernel(theta)
	if k == nil {
		return metric{}
	}
	m := k.metric(p.dim, spacing(p.sides, max(p.records.Len(), 1)))
	if m.stretches != nil {
		sides, first := m.apply(slices.Clone(p.sides)), p.dim-len(k.Further)
		longest := slices.Max(sides)
		for d := range sides {
			side := sides[d]
			if d < first {
				side = slices.Max(sides[:first])
			}
			if side > 0 {
				m.stretches[d] *= max(1, flat*longest/side)
			}
		}
	}
	return m
}

// arrange puts the records in order from coarse to fine, in a metric.
func (p *Problem) arrange(ctx context.Context, pool *parallel.Pool, m metric) (*index, error) {
	sites := newRows(p.records.Len(), p.dim)
	for i := range sites.Len() {
		copy(sites.Row(i), p.records.Row(i))
	}
	x, err := newIndex(ctx, pool, sites, m)
	if err != nil {
		return nil, err
	}
	p.records = p.records.Select(x.rows)
	before := slices.Clone(p.repeats)
	for rank := range before {
		p.repeats[rank] = before[x.rows[rank]]
	}
	return x, nil
}

// connect finds each term's other sites.
func (p *Problem) connect(ctx context.Context, pool *parallel.Pool, x *index) {
	switch p.Design {
	case Vecchia, NearestSubsets:
		p.neighbours = x.neighbours(ctx, pool, p.terms, p.size-1, 0, p.Design == Vecchia)
	case Exact:
		p.neighbours = dense.Sequence[int32](p.size - 1)
	}
}

// chooseDesign sets the design and its size, given whether the field is known to suit neighbours poorly.
func (p *Problem) chooseDesign(poor bool) error {
	p.Design = p.asked.Design
	n, size, effort := p.records.Len(), p.asked.Size, 1
	if slices.ContainsFunc(p.fixed.Terms, func(t covariance.Function) bool { return t.Shape != covariance.MaternShape }) {
		effort = 2 // near sites screen off far ones less well
	}
	if p.Design == Automatic && n <= max(effort, 1+count(poor))*fewSites && size == 0 {
		p.Design = Exact
	} else if p.Design == Automatic {
		p.Design = Vecchia
	}
	switch {
	case p.Design == Exact && n > MaxBlock:
		return fmt.Errorf("sgd: the exact likelihood's gradient takes at most %d sites, but there are %d; use Vecchia's", MaxBlock, n)
	case p.Design == Exact:
		size = n
	case size == 0:
		size = effort * defaultSize(p.Design, n)
	}
	p.size = min(size, n)
	return nil
}

// setData fills in the records and the parameters.
func (p *Problem) setData(ctx context.Context, spec Spec, data Data, groups [][]int32, centre []float64) error {
	if spec.start == nil {
		if err := dropCopies(groups, data, spec.Nugget); err != nil {
			return err
		}
	}
	p.rows = slices.Concat(groups...)
	p.copies = len(p.rows) < len(data.Y)
	n := len(p.rows)
	if spec.Beta == nil && n <= data.X.Cols {
		return fmt.Errorf("sgd: %d distinct rows are too few for a mean of %d coefficients", n, data.X.Cols+1)
	}
	mean, columns, err := newMean(ctx, data.X.Select(p.rows), Rows{data.Y, 1}.Select(p.rows).Data, spec.Beta)
	if err != nil {
		return err
	}
	p.mean = mean
	p.fixed, p.free = spec.split(mean.variance, p.sides)
	switch {
	case len(p.free) == 0:
	case n < p.Dim():
		return fmt.Errorf("sgd: %d distinct rows are too few to estimate %d parameters", n, p.Dim())
	case mean.variance == 0:
		return errors.New("sgd: Data.Y is constant, or exactly its mean, so there is no covariance to estimate")
	case p.extent == 0:
		return errors.New("sgd: all rows have the same site, so there is no covariance to estimate")
	}
	p.collapse(groups, data, columns, centre)
	return ctx.Err()
}

// Reidentify implements method.Family.Reidentify. The start and the order of the sites are the library's
// choices, and so are the values probed there. The model itself takes their place.
func (p *Problem) Reidentify(id loop.Identity, start []float64) {
	id.Fact("model", p.Design, p.size, p.restricted, p.names(), p.fixed.Nugget, p.fixed.Further, p.mean.origin[p.mean.columns:])
	for t, term := range p.fixed.Terms {
		id.Fact(fmt.Sprint("model's term ", t), term.Variance, term.Range, term.Smoothness, term.Ratio, term.Angle, int(term.Shape))
	}
	id.Fact("use of a preconditioner", id.Probes["preconditioner"] != nil)
	id.Probes["chosen start"] = nil
	if !slices.Equal(start, p.start) {
		id.Probes["chosen start"] = id.Probes["start"]
	}
	for _, name := range []string{"start", "objective or data", "preconditioner"} {
		delete(id.Probes, name)
		delete(id.Prints, name)
	}
	if p.repeats != nil || p.Design == Exact && p.size > fewSites { // format 1 had a term for each row
		delete(id.Facts, "number of rows")
	}
	if p.Design == Exact { // every batch is its one term
		delete(id.Facts, "batch size")
	}
}

// Rows returns the rows of the data that count, in their own order.
func (p *Problem) Rows() []int32 {
	if n := len(p.rows); slices.Max(p.rows) == int32(n-1) {
		return dense.Sequence[int32](n)
	}
	return slices.Sorted(slices.Values(p.rows))
}

// Size returns the number of terms.
func (p *Problem) Size() int {
	if p.Design == Exact {
		return 1
	}
	return cmp.Or(len(p.terms), p.records.Len())
}

// Dim returns the length of θ.
func (p *Problem) Dim() int { return p.mean.columns + len(p.free) }

// Start returns a θ to start from.
func (p *Problem) Start() []float64 { return slices.Clone(p.start) }
