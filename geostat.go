package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/model/gp"
)

// Geostat fits a Gaussian field to measurements at sites, by maximum likelihood:
//
//	y = β₀ + βᵀx + w(s) + ε
//
// The field w has a stationary covariance, and the errors ε are independent, with
// the variance τ², the nugget. The zero value estimates an exponential covariance
// and a nugget, with Euclidean distances in any number of dimensions.
type Geostat struct {
	Covariance covariance.Family // default covariance.Exponential{}
	Nugget     *float64          // τ², such as new(0.0); nil is estimated
	Beta       []float64         // the constant first; nil is estimated

	// Sphere makes the sites longitudes and latitudes in degrees. Distances and
	// ranges are then in kilometres, straight through the Earth.
	Sphere bool

	// Likelihood is Exact up to 300 sites by default, and Vecchia beyond.
	Likelihood Likelihood
	// SubsetSize is m, the number of sites in one term of the likelihood. By default
	// it is 20 for subsets, and for Vecchia from 64 down to 32 as the data grow.
	SubsetSize int
}

// A Likelihood says what one term fᵢ of a geostatistical objective is.
// Each is a negative log-density, per site that it scores.
type Likelihood int

const (
	// Vecchia scores site i given its m−1 nearest earlier sites, in an order from
	// coarse to fine (Vecchia, 1988). Its maximum is very near the exact one.
	Vecchia = Likelihood(gp.Vecchia)
	// NearestSubsets scores site i and its m−1 nearest sites together.
	NearestSubsets = Likelihood(gp.NearestSubsets)
	// RandomSubsets scores site i and m−1 others together, drawn afresh at each step
	// (Liang, Cheng, Song, Park and Yang, 2013). Few of them are close to each other,
	// so it learns little about the nugget. F, and so a nil schedule, uses one fixed draw.
	RandomSubsets = Likelihood(gp.RandomSubsets)
	// Exact has one term, which scores all sites: at most 2,000.
	Exact = Likelihood(gp.Exact)
)

// Fit estimates the parameters. Each row of sites holds the coordinates of one
// row of the data, whose X is nil without covariates.
//
// The method is Fisher scoring on batches that grow to all the data. Unless the
// settings have a Tolerance, it stops within about 0.001 of the maximum log-likelihood.
// With ErrNotConverged or a context's error, it returns the best model so far, if any.
func (g Geostat) Fit(ctx context.Context, sites mat.Matrix, data Data, settings *Settings) (*GeostatModel, error) {
	obj, err := g.objective(ctx, cmp.Or(settings, &Settings{}).Workers, sites, data.on(settings))
	if err != nil {
		return nil, err
	}
	if obj.Dim() == 0 {
		return obj.model(ctx, nil)
	}
	result, err := fit(ctx, obj, settings)
	if result == nil {
		return nil, err
	}
	model, modelErr := obj.model(ctx, result.Solution)
	if modelErr == nil {
		model.Result = result
	}
	return model, cmp.Or(err, modelErr)
}

// Objective returns the negative log-likelihood per site, for use with Optimize.
func (g Geostat) Objective(sites mat.Matrix, data Data) (*GeostatObjective, error) {
	return g.objective(context.Background(), 0, sites, data)
}

func (g Geostat) objective(ctx context.Context, workers int, sites mat.Matrix, data Data) (*GeostatObjective, error) {
	o := &GeostatObjective{sphere: g.Sphere, schema: data.Schema, workers: workers}
	spec, observed, err := g.prepare(ctx, sites, data)
	if err != nil {
		return nil, err
	}
	pool := parallel.New(workers)
	defer pool.Close()
	if o.problem, err = gp.NewProblem(ctx, pool, spec, cartesian(observed, g.Sphere)); err != nil {
		return nil, err
	}
	// Keep a copy of the rows that count, so that the caller may change the originals.
	o.observed = observed.Select(o.problem.Rows())
	return o, nil
}

// prepare checks the arguments of a fit.
func (g Geostat) prepare(ctx context.Context, sites mat.Matrix, data Data) (spec gp.Spec, observed gp.Data, err error) {
	switch {
	case ctx == nil:
		return spec, observed, errNilContext
	case data.Cluster != nil:
		return spec, observed, errors.New("sgd: a geostatistical fit needs all sites on one machine, so it takes no Cluster; use Settings.Workers")
	case data.Weights != nil:
		return spec, observed, errors.New("sgd: a geostatistical model takes no Data.Weights")
	case data.Offset != nil:
		return spec, observed, errors.New("sgd: a geostatistical model takes no Data.Offset; subtract it from Data.Y")
	}
	if _, err := data.check(false); err != nil {
		return spec, observed, err
	}
	if observed, err = readSites(sites, data.X, "Data.X", g.Sphere); err != nil {
		return spec, observed, err
	}
	if observed.Y = data.Y; observed.Sites.Len() != len(data.Y) {
		return spec, observed, fmt.Errorf("sgd: there are %d sites, but Data.Y has %d values", observed.Sites.Len(), len(data.Y))
	}
	spec = gp.Spec{Terms: covariance.Exponential{}.Terms(), Nugget: g.Nugget, Beta: g.Beta, Design: gp.Design(g.Likelihood), Size: g.SubsetSize}
	if !isNil(g.Covariance) {
		spec.Terms = g.Covariance.Terms()
	}
	return spec, observed, spec.Check("Geostat", observed.Sites.Cols == 2 && !g.Sphere, observed.X.Cols)
}

// readSites checks some sites and their covariates, and returns them by rows.
func readSites(sites, x mat.Matrix, xName string, sphere bool) (d gp.Data, err error) {
	if d.Sites, err = finiteRows(sites, "the matrix of sites"); err != nil {
		return d, err
	}
	if d.X, err = finiteRows(x, xName); err != nil {
		return d, err
	}
	switch n := d.Sites.Len(); {
	case n == 0:
		return d, errors.New("sgd: the matrix of sites is nil or empty")
	case d.X.Cols > 0 && d.X.Len() != n:
		return d, fmt.Errorf("sgd: there are %d sites, but %s has %d rows", n, xName, d.X.Len())
	case sphere && d.Sites.Cols != 2:
		return d, fmt.Errorf("sgd: sites on the sphere have a longitude and a latitude, but these have %d coordinates", d.Sites.Cols)
	}
	for i, v := range d.Sites.Data {
		switch row := i / d.Sites.Cols; {
		case math.Abs(v) > gp.MaxCoordinate:
			return d, fmt.Errorf("sgd: site %d (counted from 0) has the coordinate %v, beyond the limit of %v", row, v, gp.MaxCoordinate)
		case sphere && i%2 == 1 && math.Abs(v) > 90:
			return d, fmt.Errorf("sgd: site %d (counted from 0) has the latitude %v; give the longitude first, and both in degrees", row, v)
		}
	}
	return d, nil
}

func finiteRows(m mat.Matrix, name string) (gp.Rows, error) {
	t := table.Of(m)
	if t.Rows == 0 || t.Cols == 0 {
		return gp.Rows{}, nil
	}
	if t.Sparse != nil || t.Stride != t.Cols {
		t = table.Of(mat.DenseCopyOf(m))
	}
	return gp.Rows{Data: t.Data[:t.Rows*t.Cols], Cols: t.Cols}, t.CheckFinite(name)
}

// cartesian returns the data with sites between which distances are Euclidean.
func cartesian(d gp.Data, sphere bool) gp.Data {
	if sphere {
		d.Sites = gp.OnSphere(d.Sites)
	}
	return d
}

// A GeostatObjective is a Geostat's likelihood on some data. Its θ holds the estimated
// parameters: first β, rotated and scaled, and then the logarithms of the others in units
// that suit the data. No θ is out of bounds, and Model turns any into a model.
type GeostatObjective struct {
	problem  *gp.Problem
	observed gp.Data
	sphere   bool
	schema   *Schema
	workers  int
}

// Size implements Objective.
func (o *GeostatObjective) Size() int { return o.problem.Size() }

// Dim implements SizedObjective.
func (o *GeostatObjective) Dim() int { return o.problem.Dim() }

// Start returns a θ to start from. It is the same for every seed.
func (o *GeostatObjective) Start(seed uint64) []float64 { return o.problem.Start() }

// AddGradient implements Objective.
func (o *GeostatObjective) AddGradient(grad, theta []float64, i int) float64 {
	return o.problem.AddGradient(grad, theta, []int{i}, 0)
}

// AddBatchGradient implements BatchObjective.
func (o *GeostatObjective) AddBatchGradient(grad, theta []float64, rows []int, key uint64) float64 {
	return o.problem.AddGradient(grad, theta, rows, key)
}

// Fisher returns the Fisher information, slightly damped, as a preconditioner for
// this objective. With it, a rate of 1 is a full step of Fisher scoring.
func (o *GeostatObjective) Fisher() Preconditioner { return &gp.Fisher{Problem: o.problem} }

// Model returns the model at θ. It takes a pass over the data for the standard errors.
func (o *GeostatObjective) Model(theta []float64) (*GeostatModel, error) {
	return o.model(context.Background(), theta)
}

func (o *GeostatObjective) model(ctx context.Context, theta []float64) (*GeostatModel, error) {
	if err := checkTheta(o, theta); err != nil {
		return nil, err
	}
	pool := parallel.New(o.workers)
	defer pool.Close()
	e, err := o.problem.Estimate(ctx, pool, theta)
	if err != nil {
		return nil, err
	}
	first, n := e.Terms[0], len(o.observed.Y)
	m := &GeostatModel{
		Beta: e.Beta, Nugget: e.Nugget,
		Variance: first.Variance, Range: first.Range, Smoothness: first.Smoothness, Ratio: first.Ratio, Angle: first.Angle,
		Nested: append([]covariance.Function(nil), e.Terms[1:]...),
		Sphere: o.sphere, Sites: mat.NewDense(n, o.observed.Sites.Cols, o.observed.Sites.Data), Y: o.observed.Y,
		BetaCovariance: e.BetaCovariance, StdErr: e.StdErr, LogLikelihood: e.LogLikelihood,
		Schema: o.schema,
	}
	if x := o.observed.X; x.Cols > 0 {
		m.X = mat.NewDense(n, x.Cols, x.Data)
	}
	return m, nil
}

func (o *GeostatObjective) concurrent() {}

func (o *GeostatObjective) solver(env *loop.Env, start []float64) (loop.Solver, error) {
	return o.problem.Solver(env, start), nil
}
