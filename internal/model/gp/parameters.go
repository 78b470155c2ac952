package gp

import (
	"fmt"
	"math"
	"slices"

	"github.com/sgd/sgd/covariance"
	matrix "github.com/sgd/sgd/internal/data/table"
)

// A kind is a sort of covariance parameter.
type kind int

const (
	variance kind = iota
	scale         // the range
	smoothness
	ratio
	angle
	nugget
)

// kinds describes each kind.
var kinds = [...]struct {
	name        string
	low, high   float64 // the limits of the solver's search, in the parameter's unit
	least, most float64 // those of a value that a user gives
}{
	variance:   {"Variance", 1e-10, 1e12, 1e-250, 1e250},
	scale:      {"Range", 1e-11, 1e5, 1e-50, 1e50},
	smoothness: {"Smoothness", 0.02, covariance.MaxSmoothness, 1e-3, covariance.MaxSmoothness},
	ratio:      {"Ratio", 1e-4, 1e4, 1e-10, 1e10},
	angle:      {"Angle", math.Inf(-1), math.Inf(1), -math.MaxFloat32, math.MaxFloat32},
	nugget:     {"Nugget", 1e-22, 1e12, 0, 1e250},
}

// A parameter is a covariance parameter to estimate. Its element of θ is the
// logarithm of its value in its unit, except that an angle has no logarithm.
type parameter struct {
	kind kind
	term int
	unit float64
}

// in returns the parameter's place in a field.
func (p parameter) in(f *Field) *float64 {
	t := &f.Terms[p.term]
	return [...]*float64{&t.Variance, &t.Range, &t.Smoothness, &t.Ratio, &t.Angle, &f.Nugget}[p.kind]
}

func (p parameter) name() string {
	if p.term > 0 {
		return fmt.Sprintf("Nested[%d].%s", p.term-1, kinds[p.kind].name)
	}
	return kinds[p.kind].name
}

// value returns the parameter at its element of θ.
func (p parameter) value(theta float64) float64 {
	if p.kind == angle {
		return p.unit * theta
	}
	return p.unit * math.Exp(theta)
}

// theta is the inverse of value.
func (p parameter) theta(value float64) float64 {
	if p.kind == angle {
		return value / p.unit
	}
	return math.Log(value / p.unit)
}

// limits returns the solver's bounds on the parameter's element of θ.
func (p parameter) limits() (low, high float64) {
	return p.theta(kinds[p.kind].low * p.unit), p.theta(kinds[p.kind].high * p.unit)
}

// split returns the field that holds a family's fixed parameters, and a list of the
// others, in units that suit data of some variance and extent.
func split(terms []covariance.Matern, fixedNugget *float64, spread, extent float64) (f Field, free []parameter) {
	f.Terms = make([]covariance.Function, len(terms))
	add := func(p parameter, fixed *float64) {
		if fixed == nil {
			free = append(free, p)
		} else {
			*p.in(&f) = *fixed
		}
	}
	unlessZero := func(v float64) *float64 {
		if v == 0 {
			return nil
		}
		return &v
	}
	for t, term := range terms {
		add(parameter{variance, t, spread}, unlessZero(term.Variance))
		add(parameter{scale, t, extent}, unlessZero(term.Range))
		add(parameter{smoothness, t, 1}, unlessZero(term.Smoothness))
		f.Terms[t].Ratio = 1
		if a := term.Anisotropy; a != nil && a.Ratio != 1 {
			add(parameter{ratio, t, 1}, unlessZero(a.Ratio))
			add(parameter{angle, t, 180 / math.Pi}, a.Angle)
		}
	}
	add(parameter{nugget, 0, spread}, fixedNugget)
	return f, free
}

// find returns the place in θ of a term's parameter, or -1 if it is fixed.
func (p *Problem) find(k kind, term int) int {
	i := slices.IndexFunc(p.free, func(q parameter) bool { return q.kind == k && q.term == term })
	if i < 0 {
		return -1
	}
	return p.mean.columns + i
}

// kernel returns the field at θ, whose Beta weighs the records' covariates,
// or nil if θ is beyond what can be computed.
func (p *Problem) kernel(theta []float64) *kernel {
	const (
		mostLog        = 200                           // products of such parameters stay finite
		mostSmoothness = 10 * covariance.MaxSmoothness // a stochastic step may overshoot the limit
	)
	k := &kernel{Field: p.fixed}
	k.Beta, k.Terms = theta[:p.mean.columns], slices.Clone(k.Terms)
	for i, q := range p.free {
		v := q.value(theta[p.mean.columns+i])
		inRange := math.Abs(theta[p.mean.columns+i]) < mostLog || q.kind == nugget && v == 0
		if !inRange || q.kind == smoothness && v > mostSmoothness {
			return nil
		}
		*q.in(&k.Field) = v
	}
	if p.aboveLeast {
		k.Nugget += leastNugget * k.variance()
	}
	for t, term := range k.Terms {
		table := p.tables[t].Load()
		if table == nil || table.smoothness != term.Smoothness {
			table = tableFor(term)
			p.tables[t].Store(table)
		}
		k.tables = append(k.tables, table)
	}
	return k
}

// theta returns the θ of a field that has the problem's fixed parameters.
func (p *Problem) theta(f Field) []float64 {
	theta := p.mean.theta(f.Beta)
	for _, q := range p.free {
		theta = append(theta, q.theta(*q.in(&f)))
	}
	return theta
}

// canonical returns the θ of the same field in which each estimated angle is in
// [0, 180) and, where the range and the ratio are free too, that of the longer range.
func (p *Problem) canonical(theta []float64) []float64 {
	theta = slices.Clone(theta)
	for t := range p.fixed.Terms {
		s, r, a := p.find(scale, t), p.find(ratio, t), p.find(angle, t)
		if min(s, r, a) >= 0 && theta[r] > 0 {
			theta[s] += theta[r]
			theta[r] = -theta[r]
			theta[a] += math.Pi / 2
		}
		if a >= 0 {
			theta[a] -= math.Pi * math.Floor(theta[a]/math.Pi)
		}
	}
	return theta
}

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
	if j := matrix.FirstNonFinite(f.Beta); j >= 0 {
		return fmt.Errorf("sgd: the %s's Beta[%d] is %v", owner, j, f.Beta[j])
	}
	for t, term := range f.Terms {
		for k, of := range kinds {
			p := parameter{kind: kind(k), term: t}
			if v := *p.in(&f); !(v >= of.least && v <= of.most) {
				return fmt.Errorf("sgd: the %s's %s must be from %.3g to %.3g, but is %v", owner, p.name(), of.least, of.most, v)
			}
		}
		if term.Ratio != 1 && !planar {
			return fmt.Errorf("sgd: the %s has anisotropy, which needs sites in a plane; elsewhere, scale the coordinates", owner)
		}
	}
	return nil
}
