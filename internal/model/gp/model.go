package gp

import (
	"context"
	"errors"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/parallel"
	matrix "github.com/sgd/sgd/internal/data/table"
)

// A Model is a Field and its observations, as a user may have set them. Its methods
// check what they use, and work on all cores.
type Model struct {
	Field
	BetaCovariance *mat.SymDense
	Sphere         bool
	Sites, X       *mat.Dense
	Y              []float64
}

// Kriger returns the Kriger of the observations.
func (m Model) Kriger() (*Kriger, error) {
	observed, err := m.Observed()
	if err != nil {
		return nil, err
	}
	pool := parallel.New(0)
	defer pool.Close()
	return NewKriger(pool, m.Field, m.BetaCovariance, observed), nil
}

// Predict krigs at the sites with the model's Kriger.
func (m Model) Predict(k *Kriger, sites, x mat.Matrix) (mean, variance []float64, err error) {
	at, err := m.read(sites, x)
	if err != nil {
		return nil, nil, err
	}
	if _, want := m.Sites.Dims(); at.Sites.Cols != want {
		return nil, nil, fmt.Errorf("sgd: the sites have %d coordinates, but the model's have %d", at.Sites.Cols, want)
	}
	pool := parallel.New(0)
	defer pool.Close()
	mean, variance = k.Predict(pool, at.Cartesian(m.Sphere).Sites, at.X)
	return mean, variance, nil
}

// Simulate draws a measurement at each site, without regard to the observations.
func (m Model) Simulate(ctx context.Context, sites, x mat.Matrix, seed uint64) ([]float64, error) {
	at, err := m.checkAt(sites, x)
	if err != nil {
		return nil, err
	}
	pool := parallel.New(0)
	defer pool.Close()
	return Simulate(ctx, pool, m.Field, at.Sites, at.X, seed)
}

// LogLikelihood returns the exact log-likelihood of the observations.
func (m Model) LogLikelihood(ctx context.Context) (float64, error) {
	observed, err := m.Observed()
	if err != nil {
		return 0, err
	}
	pool := parallel.New(0)
	defer pool.Close()
	return LogLikelihood(ctx, pool, m.Field, observed)
}

// Observed checks the whole model, and returns its observations.
func (m Model) Observed() (Data, error) {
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
	d.Y = m.Y
	return d, nil
}

// checkAt checks some sites and that the field suits them, and returns them as Cartesian.
func (m Model) checkAt(sites, x mat.Matrix) (Data, error) {
	at, err := m.read(sites, x)
	if err != nil {
		return at, err
	}
	return at.Cartesian(m.Sphere), m.Check("GeostatModel", at.Sites.Cols == 2 && !m.Sphere)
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
