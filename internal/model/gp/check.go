package gp

import (
	"fmt"
	"math"

	"github.com/sgd/sgd/covariance"
)

// MaxCoordinate keeps squared distances, also in ranges, from overflowing.
const MaxCoordinate = 1e30

// Check names the first bad setting of the owner, given whether the sites lie in a plane,
// and the number of covariates.
func (s Spec) Check(owner string, planar bool, covariates int) error {
	switch {
	case s.Design < Automatic || s.Design > Exact:
		return fmt.Errorf("sgd: %s.Likelihood is %d, which is none of the named ones", owner, s.Design)
	case s.Size < 0 || s.Size == 1 || s.Size > MaxBlock:
		return fmt.Errorf("sgd: %s.SubsetSize must be from 2 to %d, but is %d", owner, MaxBlock, s.Size)
	case s.Size != 0 && s.Design == Exact:
		return fmt.Errorf("sgd: %s.SubsetSize is set, but the Exact likelihood has no subsets", owner)
	case s.Beta != nil && len(s.Beta) != covariates+1:
		return fmt.Errorf("sgd: %s.Beta has %d values, but needs %d: the constant, and one for each column of Data.X",
			owner, len(s.Beta), covariates+1)
	case len(s.Terms) == 0:
		return fmt.Errorf("sgd: %s.Covariance is an empty sum", owner)
	}
	// Check the fixed parameters, with harmless values in place of the others.
	f, free := split(s.Terms, s.Nugget, 1, 1)
	for _, p := range free {
		*p.in(&f) = 0.5
	}
	f.Beta = s.Beta
	return f.Check(owner, planar)
}

// Check names the first bad parameter of the owner.
func (f Field) Check(owner string, planar bool) error {
	for j, v := range f.Beta {
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Errorf("sgd: the %s's Beta[%d] is %v", owner, j, v)
		}
	}
	limits := [...][2]float64{
		variance:   {1e-250, 1e250},
		scale:      {1e-50, 1e50},
		smoothness: {1e-3, covariance.MaxSmoothness},
		ratio:      {1e-10, 1e10},
		angle:      {-math.MaxFloat32, math.MaxFloat32},
		nugget:     {0, 1e250},
	}
	for t, term := range f.Terms {
		for k, limit := range limits {
			p := parameter{kind: kind(k), term: t}
			if v := *p.in(&f); !(v >= limit[0] && v <= limit[1]) {
				return fmt.Errorf("sgd: the %s's %s must be from %.3g to %.3g, but is %v", owner, p.name(), limit[0], limit[1], v)
			}
		}
		if term.Ratio != 1 && !planar {
			return fmt.Errorf("sgd: the %s has anisotropy, which needs sites in a plane; elsewhere, scale the coordinates", owner)
		}
	}
	return nil
}
