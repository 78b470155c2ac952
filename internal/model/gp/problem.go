package gp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/parallel"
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
	// fewSites is the most for which the exact likelihood and exact kriging
	// cost about as little as their approximations.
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
	Terms  []covariance.Matern
	Nugget *float64  // nil if estimated
	Beta   []float64 // nil if estimated
	Design Design
	Size   int // sites in a term; 0 for the default

	start *Field // if set, the start, and all rows count
}

// A Problem is the negative log-likelihood of some data, as a mean of terms that
// are each scaled to one site. It is safe for concurrent use.
type Problem struct {
	Design     Design
	rows       []int32 // the rows of the data that count, by rank: all but copies
	size       int     // sites in a term
	dim        int     // of the sites
	records    Rows    // by rank: the coordinates, the residual at θ = 0, the orthogonal covariates
	neighbours []int32
	mean       mean
	fixed      Field
	free       []parameter // θ is the mean's columns, and then these
	start      []float64
	aboveLeast bool // θ's nugget is added to the least one, so that F has no kink there

	tables  []atomic.Pointer[table]    // the last one of each term
	last    atomic.Pointer[evaluation] // the last one of all terms with its information
	scorers sync.Pool
}

// NewProblem orders the sites, finds their neighbours and chooses a start.
func NewProblem(ctx context.Context, pool *parallel.Pool, spec Spec, data Data) (*Problem, error) {
	var metric covariance.Function
	if a := spec.Terms[0].Anisotropy; a != nil && a.Angle != nil {
		metric.Ratio, metric.Angle = a.Ratio, *a.Angle
	}
	index, err := newIndex(ctx, pool, data.Sites, metric)
	if err != nil {
		return nil, err
	}
	p := &Problem{Design: spec.Design, rows: index.rows, dim: data.Sites.Cols}
	p.tables = make([]atomic.Pointer[table], len(spec.Terms))
	if spec.start == nil {
		if p.rows, err = withoutCopies(index, data, spec.Nugget); err != nil {
			return nil, err
		}
	}
	if err := p.chooseDesign(spec.Size); err != nil {
		return nil, err
	}
	if err := p.setData(ctx, spec, data); err != nil {
		return nil, err
	}
	switch n := len(p.rows); p.Design {
	case Vecchia:
		p.neighbours, err = index.neighbours(ctx, pool, n, p.size-1, func(rank int) int { return rank })
	case NearestSubsets:
		p.neighbours, err = index.neighbours(ctx, pool, n, p.size-1, func(int) int { return n })
	case Exact:
		p.neighbours = dense.Sequence[int32](n - 1)
	}
	if err != nil {
		return nil, err
	}
	if spec.start != nil {
		p.start = p.theta(*spec.start)
		return p, nil
	}
	p.aboveLeast = spec.Nugget == nil
	return p, p.chooseStart(ctx, pool)
}

// withoutCopies returns the rows to fit, by rank. If every row at a repeated site equals
// the first one there, they are copies: as measurements they would make the likelihood
// infinite at a nugget of zero. So they are left out, unless the nugget cannot be zero.
func withoutCopies(index *index, data Data, nugget *float64) ([]int32, error) {
	if nugget != nil && *nugget > 0 {
		return index.rows, nil
	}
	var s search
	for rank := index.distinct; rank < len(index.rows); rank++ {
		original := index.before(&s, index.points.Row(rank), 1, index.distinct)[0].id()
		i, j := int(index.rows[original]), int(index.rows[rank])
		switch {
		case data.Y[i] == data.Y[j] && slices.Equal(data.X.Row(i), data.X.Row(j)):
		case nugget == nil:
			return index.rows, nil
		default:
			return nil, fmt.Errorf("sgd: rows %d and %d (counted from 0) have the same site but different values, "+
				"which a nugget fixed at zero cannot explain; estimate the nugget, or average them", min(i, j), max(i, j))
		}
	}
	return index.rows[:index.distinct], nil
}

func (p *Problem) chooseDesign(size int) error {
	n := len(p.rows)
	if p.Design == Automatic && n <= fewSites && size == 0 {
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
		size = defaultSize(p.Design, n)
	}
	p.size = min(size, n)
	return nil
}

// setData fills in the records and the parameters.
func (p *Problem) setData(ctx context.Context, spec Spec, data Data) error {
	n := len(p.rows)
	if spec.Beta == nil && n <= data.X.Cols {
		return fmt.Errorf("sgd: %d distinct rows are too few for a mean of %d coefficients", n, data.X.Cols+1)
	}
	mean, columns, err := newMean(ctx, data.X.Select(p.rows), Rows{data.Y, 1}.Select(p.rows).Data, spec.Beta)
	if err != nil {
		return err
	}
	centre, extent := data.Sites.box()
	p.mean = mean
	p.fixed, p.free = split(spec.Terms, spec.Nugget, mean.variance, extent)
	switch {
	case len(p.free) == 0:
	case n < p.Dim():
		return fmt.Errorf("sgd: %d distinct rows are too few to estimate %d parameters", n, p.Dim())
	case mean.variance == 0:
		return errors.New("sgd: Data.Y is constant, or exactly its mean, so there is no covariance to estimate")
	case extent == 0:
		return errors.New("sgd: all rows have the same site, so there is no covariance to estimate")
	}
	p.records = Rows{make([]float64, 0, n*(p.dim+len(columns))), p.dim + len(columns)}
	for rank, row := range p.rows {
		p.records.Data = centred(p.records.Data, data.Sites.Row(int(row)), centre)
		for _, column := range columns {
			p.records.Data = append(p.records.Data, column[rank])
		}
	}
	return ctx.Err()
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
	return len(p.rows)
}

// Dim returns the length of θ.
func (p *Problem) Dim() int { return p.mean.columns + len(p.free) }

// Start returns a θ to start from.
func (p *Problem) Start() []float64 { return slices.Clone(p.start) }

// A shape is a guess at the nugget's share of the variance, and at the smoothness.
type shape struct{ nugget, smoothness float64 }

// chooseStart tries a few shapes, each with ranges from the extent of the sites down.
// One would not do: the likelihood of noisy data often has a lower peak, at which
// a field of very short range stands in for the nugget.
func (p *Problem) chooseStart(ctx context.Context, pool *parallel.Pool) error {
	const (
		shortest = 1e-7 // range, as a share of the extent
		noChange = 0.01 // in log-likelihood: the range is then below the sites' spacing
	)
	batch, least := p.sample(2*firstBatch, 0), math.Inf(1)
	if batch != nil {
		batch.weights = slices.Repeat([]float64{1}, len(batch.weights)) // weights would add noise
	}
	shapes := []shape{{nugget: 0.05, smoothness: 0.5}}
	if p.find(nugget, 0) >= 0 {
		shapes = append(shapes, shape{nugget: 0.9, smoothness: 0.5})
	}
	if p.find(smoothness, 0) >= 0 {
		shapes = append(shapes, shape{nugget: 0.05, smoothness: 0.15})
	}
	if p.Design == RandomSubsets { // a few of them have too few close pairs to choose by
		shapes = []shape{{nugget: 0.5, smoothness: 0.5}}
	}
	for _, shape := range shapes {
		previous := math.Inf(1)
		for length := 0.5; length > shortest; length /= 4 {
			e, err := p.evaluate(ctx, pool, p.guess(length, shape), batch, false)
			if err != nil {
				return err
			}
			if e.loss < least || p.start == nil {
				p.start, least = e.theta, e.loss
			}
			if math.Abs(e.loss-previous)*p.sitesPerTerm() < noChange {
				break
			}
			previous = e.loss
		}
	}
	return nil
}

// guess returns the θ of a shape, with ranges about some share of the sites' extent.
func (p *Problem) guess(length float64, s shape) []float64 {
	theta, terms := make([]float64, p.mean.columns, p.Dim()), float64(len(p.fixed.Terms))
	for _, q := range p.free {
		values := [...]float64{
			variance:   (1 - s.nugget) / terms,
			scale:      length * math.Pow(8, float64(q.term)-(terms-1)/2), // nested terms start well apart
			smoothness: s.smoothness,
			ratio:      0.8, // at 1 the angle has no gradient
			angle:      1,
			nugget:     s.nugget,
		}
		theta = append(theta, q.theta(values[q.kind]*q.unit))
	}
	return theta
}
