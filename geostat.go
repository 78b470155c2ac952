package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/data/enum"
	"github.com/sgd/sgd/internal/data/input"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/model/gp"
	"github.com/sgd/sgd/internal/objective"
)

// Geostat fits a Gaussian field to measurements at sites, by maximum likelihood:
//
//	y = β₀ + βᵀx + w(s) + ε
//
// The field w has a stationary covariance, and the errors ε are independent, with
// the variance τ², the nugget. The zero value estimates an exponential covariance
// and a nugget. With three or more coordinates, it estimates a range along each.
type Geostat struct {
	Covariance covariance.Family // default covariance.Exponential{}
	Nugget     *float64          // τ², such as new(0.0); nil is estimated
	Beta       []float64         // the constant first; nil is estimated

	// Coordinates names the columns of the data that hold the sites, such as "lon" and "lat".
	// The others are covariates, and the argument for the sites is nil. For a trend in one, see dataset.Copy.
	Coordinates []string

	// Sphere makes the sites longitudes and latitudes in degrees. Distances and
	// ranges are then in kilometres, straight through the Earth. Further columns
	// are time or depth, in any units.
	Sphere bool

	// Ranges gives each coordinate a range of its own: those that are set are held, and zeros are
	// estimated. Longitude and latitude on the Sphere share the first. With three or more coordinates,
	// nil means all zeros, unless the Covariance fixes a Range or Isotropic is set.
	Ranges    []float64
	Isotropic bool // one range serves all coordinates

	// ErrorVariances holds a known variance for each row's error, which adds to the nugget.
	ErrorVariances []float64

	// REML maximises the restricted likelihood, which allows for β being estimated.
	// Its variances and ranges are less biased. It is for Fit only.
	REML bool

	// Likelihood is Exact by default up to 300 sites, or 600 for a hard field, and Vecchia beyond.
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
	Vecchia Likelihood = iota + 1
	// NearestSubsets scores site i and its m−1 nearest sites together.
	NearestSubsets
	// RandomSubsets scores site i and m−1 others together, drawn afresh at each step
	// (Liang, Cheng, Song, Park and Yang, 2013). Few of them are close to each other,
	// so it learns little about the nugget. F, and so a nil schedule, uses one fixed draw.
	RandomSubsets
	// Exact has one term, which scores all sites: at most 2,000.
	Exact
)

// String returns the constant's name, or "default" for zero.
func (l Likelihood) String() string {
	return enum.Name(l, "default", "Vecchia", "NearestSubsets", "RandomSubsets", "Exact")
}

// Fit estimates the parameters. Each row of sites holds the coordinates of one
// row of the data, whose X is nil without covariates.
//
// The method is Fisher scoring on batches that grow to all the data, from the best
// of many climbs on a small sample. Unless the
// settings have a Tolerance, it stops within about 0.001 of the maximum log-likelihood.
// With ErrNotConverged or a context's error, it returns the best model so far, if any.
func (g Geostat) Fit(ctx context.Context, sites mat.Matrix, data Data, settings *Settings) (*GeostatModel, error) {
	obj, err := g.objective(ctx, settings.own().Workers, sites, data.on(settings))
	if err != nil {
		return nil, err
	}
	if obj.Dim() == 0 {
		return obj.model(ctx, nil)
	}
	result, err := fit(ctx, obj, obj.Start, settings)
	if other, ok := errors.AsType[loop.OtherRun](err); ok && g.Ranges == nil && slices.Contains(other, "number of parameters") {
		// A fit that v0.1.0 began had one range in any number of dimensions, and goes on so.
		asked := g.Isotropic
		g.Isotropic = true
		if obj, err = g.objective(ctx, settings.own().Workers, sites, data.on(settings)); err != nil {
			return nil, err
		}
		obj.isotropic = asked
		if result, err = fit(ctx, obj, obj.Start, settings); result == nil {
			err = other
		}
	}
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
	if g.REML {
		return nil, errors.New("sgd: the restricted likelihood is no sum of terms, so Geostat.REML has no Objective; use Fit")
	}
	return g.objective(context.Background(), 0, sites, data)
}

func (g Geostat) objective(ctx context.Context, workers int, sites mat.Matrix, data Data) (*GeostatObjective, error) {
	spec, observed, err := g.prepare(ctx, sites, data)
	if err != nil {
		return nil, err
	}
	pool := parallel.New(workers)
	defer pool.Close()
	columns, _ := g.siteColumns(data.Schema) // prepare has checked them
	problem, err := gp.NewProblem(ctx, pool, spec, observed.Cartesian(g.Sphere))
	if dependent, ok := err.(gp.Dependent); ok && data.Schema != nil && len(data.Schema.Columns) > 0 {
		dependent.Name = gp.Without(data.Schema.Names(), columns)[dependent.Column]
		return nil, dependent
	}
	if err != nil {
		return nil, err
	}
	// Keep a copy of the rows that count, so that the caller may change the originals.
	observed = observed.Select(problem.Rows())
	return &GeostatObjective{
		problem: problem, observed: observed, sphere: g.Sphere, schema: data.Schema, siteColumns: columns,
		isotropic: g.Isotropic, workers: workers,
	}, nil
}

var errGeostatCluster = errors.New("sgd: a geostatistical fit needs all sites on one machine, so it takes no Cluster; " +
	"use Settings.Workers")

// prepare checks the arguments of a fit.
func (g Geostat) prepare(ctx context.Context, sites mat.Matrix, data Data) (spec gp.Spec, observed gp.Data, err error) {
	switch {
	case ctx == nil:
		return spec, observed, check.ErrNilContext
	case data.Cluster != nil:
		return spec, observed, errGeostatCluster
	case len(data.Y) == 0 && table.Of(data.X).Rows == 0:
		return spec, observed, input.ErrNoRows
	case data.Weights != nil:
		return spec, observed, errors.New("sgd: a geostatistical model takes no Data.Weights")
	case data.Offset != nil:
		return spec, observed, errors.New("sgd: a geostatistical model takes no Data.Offset; subtract it from Data.Y")
	}
	rows := data.input()
	if err := cmp.Or(rows.Check(false), rows.CheckNumeric()); err != nil {
		return spec, observed, err
	}
	if g.Coordinates != nil {
		if !check.IsNil(sites) {
			return spec, observed, errors.New("sgd: Geostat.Coordinates names the sites, so their argument must be nil")
		}
		columns, err := g.siteColumns(data.Schema)
		if err != nil {
			return spec, observed, err
		}
		if sites, data.X, err = data.locate(columns); err != nil {
			return spec, observed, err
		}
	}
	if observed, err = gp.ReadSites(sites, data.X, "Data.X", g.Sphere); err != nil {
		return spec, observed, err
	}
	observed.Y, observed.Variances = data.Y, g.ErrorVariances
	if observed.Sites.Len() != len(data.Y) {
		return spec, observed, fmt.Errorf("sgd: there are %d sites, but Data.Y has %d values", observed.Sites.Len(), len(data.Y))
	}
	if check.IsNil(g.Covariance) {
		g.Covariance = covariance.Exponential{}
	}
	spec = gp.Spec{
		Terms: slices.Clone(g.Covariance.Terms()), Nugget: g.Nugget, Beta: g.Beta,
		Design: gp.Design(g.Likelihood), Size: g.SubsetSize, Restricted: g.REML,
	}
	dim := observed.Sites.Cols
	if g.Sphere {
		dim++
	}
	if err := g.setRanges(&spec, observed.Sites.Cols); err != nil {
		return spec, observed, err
	}
	return spec, observed, cmp.Or(observed.CheckVariances("Geostat"), spec.Check("Geostat", dim, observed.X.Cols))
}

// siteColumns returns the places of the Coordinates in X.
func (g Geostat) siteColumns(schema *Schema) (columns []int, err error) {
	if g.Coordinates == nil {
		return nil, nil
	}
	if schema == nil || len(g.Coordinates) == 0 {
		return nil, errors.New("sgd: Geostat.Coordinates needs some names, and data with a Schema, as from package dataset")
	}
	names := schema.Names()
	for _, want := range g.Coordinates {
		j := slices.Index(names, want)
		if j < 0 {
			j = slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, want) })
		}
		replaced := func(c Column) bool {
			return strings.EqualFold(c.Name, want) && (c.Kind == Spline || c.Transform == Log || c.Transform == Log1p)
		}
		switch {
		case j < 0 && slices.ContainsFunc(schema.Columns, replaced):
			return nil, fmt.Errorf("sgd: Geostat.Coordinates has %q, which a spline or a logarithm in Options.Terms has replaced; "+
				"put dataset.Copy(%[1]q) before that term", want)
		case j < 0:
			return nil, fmt.Errorf("sgd: Geostat.Coordinates has %q, which is no numeric input; the inputs begin %q",
				want, names[:min(len(names), 10)])
		case slices.Contains(columns, j):
			return nil, fmt.Errorf("sgd: Geostat.Coordinates has %q twice; for a trend in it, read with the term dataset.Copy", want)
		}
		columns = append(columns, j)
	}
	return columns, nil
}

// locate splits X into the sites, which are some columns, and the covariates.
func (d Data) locate(columns []int) (sites, x mat.Matrix, err error) {
	if d.Schema != nil && d.Report != nil {
		for j, name := range d.Schema.Names() {
			if rows := d.Report.Filled[name]; len(rows) > 0 && slices.Contains(columns, j) {
				return nil, nil, fmt.Errorf("sgd: row %d (counted from 0) lacks the coordinate %q, which no mean can stand in for; "+
					"read with DropMissing", rows[0], name)
			}
		}
	}
	return gp.Locate(d.X, columns)
}

// setRanges says which coordinates have ranges of their own.
func (g Geostat) setRanges(spec *gp.Spec, coordinates int) error {
	fixed := slices.ContainsFunc(spec.Terms, func(term covariance.Matern) bool { return term.Range != 0 })
	switch {
	case g.Ranges != nil && (fixed || g.Isotropic):
		return errors.New("sgd: Geostat.Ranges is set, but Isotropic or a Range in the Covariance asks for one range")
	case g.Ranges != nil:
		if err := gp.CheckRanges("Geostat", len(g.Ranges), coordinates, g.Sphere); err != nil || len(spec.Terms) == 0 {
			return err
		}
		spec.Terms[0].Range, spec.Further = g.Ranges[0], append([]float64(nil), g.Ranges[1:]...)
	case coordinates < 3 || fixed || g.Isotropic:
	case g.Sphere:
		spec.Further = make([]float64, coordinates-2)
	default:
		spec.Further = make([]float64, coordinates-1)
	}
	return nil
}

// A GeostatObjective is a Geostat's likelihood on some data. Its θ holds the estimated
// parameters: first β, rotated and scaled, and then the logarithms of the others in units
// that suit the data. No θ is out of bounds, and Model turns any into a model.
type GeostatObjective struct {
	problem     *gp.Problem
	observed    gp.Data
	sphere      bool
	schema      *Schema
	siteColumns []int
	isotropic   bool // as the user asked
	workers     int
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
	first := e.Terms[0]
	var ranges []float64
	if e.Further != nil {
		ranges = append([]float64{first.Range}, e.Further...)
	}
	return &GeostatModel{
		Beta: e.Beta, Nugget: e.Nugget,
		Variance: first.Variance, Range: first.Range, Smoothness: first.Smoothness, Ratio: first.Ratio, Angle: first.Angle,
		Shape: first.Shape, Ranges: ranges, Nested: append([]covariance.Function(nil), e.Terms[1:]...),
		Sphere: o.sphere, Sites: o.observed.Sites.Dense(), X: o.observed.X.Dense(),
		Y: o.observed.Y, ErrorVariances: o.observed.Variances,
		BetaCovariance: e.BetaCovariance, StdErr: e.StdErr, AtLimit: e.AtLimit, LogLikelihood: e.LogLikelihood,
		Schema: o.schema, SiteColumns: o.siteColumns,
	}, nil
}

func (o *GeostatObjective) family(penalty objective.Penalty) method.Family {
	family := o.schema.identified(method.Family{NoCluster: errGeostatCluster, Identify: o.observed.Identify})
	family.Reidentify = func(id *loop.Identity, start []float64) {
		id.Fact("isotropy", o.isotropic)
		o.problem.Reidentify(*id, start)
		id.Format1 = func(sketch []float64, value float64) bool {
			return o.problem.Format1(o.observed.Cartesian(o.sphere), penalty.Value, start, sketch, value)
		}
	}
	if penalty.Smooth() && penalty.L2 == nil { // Fisher scoring takes no penalty
		family.Solver = func(env *loop.Env, start []float64) (loop.Solver, error) { return o.problem.Solver(env, start), nil }
	}
	return family
}

// A Variogram is the empirical semivariance by distance. It has an entry for
// each bin that holds a pair of sites.
type Variogram struct {
	Distance     []float64 // the mean distance of the bin's pairs
	Semivariance []float64 // half their mean squared difference
	Pairs        []int
}

// Variogram returns the empirical variogram of the residuals from least squares, or from
// Beta if that is set, in bins of equal width up to the cutoff. Zeros mean a third of the
// sites' extent, and 15 bins. Beyond 30 million pairs, it uses a sample of the sites.
func (g Geostat) Variogram(ctx context.Context, sites mat.Matrix, data Data, cutoff float64, bins int) (*Variogram, error) {
	return g.variogram(ctx, sites, data, cutoff, bins, nil)
}

// DirectionalVariogram is the Variogram of the pairs that lie within a tolerance of an angle, for sites in a plane.
// Both are in degrees, and the angle is clockwise from north. Four angles 45° apart, with a tolerance of 22.5, use every pair.
func (g Geostat) DirectionalVariogram(ctx context.Context, sites mat.Matrix, data Data, cutoff float64, bins int,
	angle, tolerance float64) (*Variogram, error) {
	if !table.Finite(angle) || !(tolerance > 0 && tolerance <= 90) {
		return nil, fmt.Errorf("sgd: a variogram needs a finite angle and a tolerance in (0, 90], not %v and %v", angle, tolerance)
	}
	return g.variogram(ctx, sites, data, cutoff, bins, &gp.Sector{Angle: angle, Tolerance: tolerance})
}

func (g Geostat) variogram(ctx context.Context, sites mat.Matrix, data Data, cutoff float64, bins int,
	sector *gp.Sector) (*Variogram, error) {
	const defaultBins, mostBins = 15, 1e6 // the limit keeps a mistyped count from exhausting memory
	_, observed, err := g.prepare(ctx, sites, data)
	switch {
	case err != nil:
		return nil, err
	case sector != nil && (g.Sphere || observed.Sites.Cols != 2):
		return nil, errors.New("sgd: a directional variogram needs sites in a plane")
	case g.Sphere && observed.Sites.Cols > 2:
		return nil, errors.New("sgd: a variogram on the Sphere is by kilometres, so give it only the longitude and the latitude")
	case !(cutoff >= 0 && cutoff <= gp.MaxCoordinate):
		return nil, fmt.Errorf("sgd: a variogram's cutoff must be positive and finite, but is %v", cutoff)
	case bins < 0 || bins > mostBins:
		return nil, fmt.Errorf("sgd: a variogram has from 1 to a million bins, not %d", bins)
	}
	v, err := gp.Variogram(ctx, observed.Cartesian(g.Sphere), g.Beta, cutoff, cmp.Or(bins, defaultBins), sector)
	if err != nil {
		return nil, err
	}
	return (*Variogram)(v), nil
}
