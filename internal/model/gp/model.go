package gp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/data/cell"
	matrix "github.com/sgd/sgd/internal/data/table"
)

// A Model is a Field and its observations, as a user may have set them. Its methods
// check what they use, and work on all cores.
type Model struct {
	Field
	BetaCovariance *mat.SymDense
	Sphere         bool
	Sites, X       *mat.Dense
	Y, Variances   []float64
	Averages       *cell.Averages // of the covariates to predict from
	Cache          *Cache
}

// A Cache keeps a model's Posterior. The zero value is empty.
type Cache struct {
	mutex     sync.Mutex
	posterior *Posterior
}

// Use calls f with a pool and the model's observations.
func (m Model) Use(ctx context.Context, f func(*parallel.Pool, Data) error) error {
	if ctx == nil {
		return check.ErrNilContext
	}
	observed, err := m.observed()
	if err != nil {
		return err
	}
	pool := parallel.New(0)
	defer pool.Close()
	return f(pool, observed)
}

// posterior returns the field given the observations, which it computes only once.
func (m Model) posterior(ctx context.Context) (*Posterior, error) {
	if ctx == nil {
		return nil, check.ErrNilContext
	}
	m.Cache.mutex.Lock()
	defer m.Cache.mutex.Unlock()
	if m.Cache.posterior != nil {
		return m.Cache.posterior, nil
	}
	err := m.Use(ctx, func(pool *parallel.Pool, observed Data) (err error) {
		m.Cache.posterior, err = NewPosterior(ctx, pool, m.Field, m.BetaCovariance, observed)
		return err
	})
	return m.Cache.posterior, err
}

// Given calls f with the posterior, a pool, and some sites to predict at.
func (m Model) Given(ctx context.Context, sites, x mat.Matrix, f func(*Posterior, *parallel.Pool, Data) error) error {
	p, err := m.posterior(ctx)
	if err != nil {
		return err
	}
	at, err := m.read(sites, m.Averages.Expand(x))
	if err != nil {
		return err
	}
	if _, want := m.Sites.Dims(); at.Sites.Cols != want {
		return fmt.Errorf("sgd: the sites have %d coordinates, but the model's have %d", at.Sites.Cols, want)
	}
	pool := parallel.New(0)
	defer pool.Close()
	return f(p, pool, at.Cartesian(m.Sphere))
}

// LeaveOneOut predicts the field at each observation from the others.
func (m Model) LeaveOneOut(ctx context.Context) (mean, variance []float64, err error) {
	p, err := m.posterior(ctx)
	if err != nil {
		return nil, nil, err
	}
	pool := parallel.New(0)
	defer pool.Close()
	return p.LeaveOneOut(ctx, pool)
}

// Simulate draws a measurement at each site, without regard to the observations.
// It goes from coarse to fine, and draws each one given the nearest of those before it.
func (m Model) Simulate(ctx context.Context, sites, x mat.Matrix, seed uint64) ([]float64, error) {
	at, err := m.checkAt(sites, m.Averages.Expand(x))
	if err != nil {
		return nil, err
	}
	pool := parallel.New(0)
	defer pool.Close()
	l, err := m.layout(ctx, pool, at.Sites)
	if err != nil {
		return nil, err
	}
	g, err := newGraph(ctx, pool, newKernel(m.Field), l, defaultSize(Vecchia, l.distinct), 0, m.leastNoise(), Rows{})
	if err != nil {
		return nil, err
	}
	random, field := rand.New(rand.NewPCG(seed, 0x6669656c64)), newRows(l.distinct, 1)
	g.draw(ctx, field, random)
	y := make([]float64, len(l.ranks))
	for row, rank := range l.ranks {
		y[row] = m.mean(at.X.Row(row)) + field.Data[rank] + math.Sqrt(m.Nugget)*random.NormFloat64()
	}
	return y, ctx.Err()
}

// Exceedance returns the probability that each of some normal variables is above a threshold.
func Exceedance(means, variances []float64, threshold float64) []float64 {
	p := make([]float64, len(means))
	for i, mean := range means {
		p[i] = float64(count(mean > threshold))
		if variances[i] > 0 {
			p[i] = math.Erfc((threshold-mean)/math.Sqrt(2*variances[i])) / 2
		}
	}
	return p
}

// observed checks the whole model, and returns its observations.
func (m Model) observed() (Data, error) {
	if m.Sites == nil {
		return Data{}, errors.New("sgd: the GeostatModel has no observations; get it from Geostat.Fit")
	}
	d, err := m.checkAt(m.Sites, m.X)
	switch {
	case err != nil:
		return d, err
	case len(m.Y) != d.Sites.Len() || matrix.FirstNonFinite(m.Y) >= 0:
		return d, fmt.Errorf("sgd: GeostatModel.Y needs a finite value for each of the %d sites", d.Sites.Len())
	case m.BetaCovariance != nil && m.BetaCovariance.SymmetricDim() != len(m.Beta):
		return d, fmt.Errorf("sgd: GeostatModel.BetaCovariance needs a row for each of the %d coefficients", len(m.Beta))
	}
	d.Y, d.Variances = m.Y, m.Variances
	return d, d.CheckVariances("GeostatModel")
}

// checkAt checks some sites and that the field suits them, and returns them as Cartesian.
func (m Model) checkAt(sites, x mat.Matrix) (Data, error) {
	at, err := m.read(sites, x)
	if err != nil {
		return at, err
	}
	if m.Further != nil {
		if err := CheckRanges("GeostatModel", len(m.Further)+1, at.Sites.Cols, m.Sphere); err != nil {
			return at, err
		}
	}
	at = at.Cartesian(m.Sphere)
	return at, m.Check("GeostatModel", at.Sites.Cols)
}

// CheckRanges checks that the owner has a range for each of the sites' coordinates.
func CheckRanges(owner string, ranges, coordinates int, sphere bool) error {
	if want := coordinates - count(sphere); ranges != want {
		return fmt.Errorf("sgd: %s.Ranges has %d values, but needs %d: one for each coordinate, "+
			"except that longitude and latitude on the Sphere share one", owner, ranges, want)
	}
	return nil
}

// read checks some sites, and that their covariates are the model's.
func (m Model) read(sites, x mat.Matrix) (Data, error) {
	at, err := ReadSites(sites, x, "x", m.Sphere)
	if err == nil && at.X.Cols+1 != len(m.Beta) {
		err = fmt.Errorf("sgd: x has %d columns, but the model's Beta has %d values: the constant, and one for each column",
			at.X.Cols, len(m.Beta))
	}
	return at, err
}
