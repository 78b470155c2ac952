package gp

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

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
	further // the range along one of the last coordinates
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
	further:    {"Ranges", 1e-11, 1e5, 1e-50, 1e50},
	nugget:     {"Nugget", 1e-22, 1e12, 0, 1e250},
}

// A parameter is a covariance parameter to estimate. Its element of θ is the
// logarithm of its value in its unit, except that an angle has no logarithm.
type parameter struct {
	kind kind
	term int
	axis int // among the further ones
	unit float64
}

// in returns the parameter's place in a field.
func (p parameter) in(f *Field) *float64 {
	if p.kind == further {
		return &f.Further[p.axis]
	}
	t := &f.Terms[p.term]
	return [...]*float64{&t.Variance, &t.Range, &t.Smoothness, &t.Ratio, &t.Angle, nugget: &f.Nugget}[p.kind]
}

// parameters lists all of the field's but β, with no units.
func (f *Field) parameters() (all []parameter) {
	for t := range f.Terms {
		for k := range further {
			all = append(all, parameter{kind: k, term: t})
		}
	}
	for a := range f.Further {
		all = append(all, parameter{kind: further, axis: a})
	}
	return append(all, parameter{kind: nugget})
}

func (f Field) clone() Field {
	f.Terms, f.Further = slices.Clone(f.Terms), slices.Clone(f.Further)
	return f
}

func (p parameter) name() string {
	if p.kind == further {
		return fmt.Sprintf("%s[%d]", kinds[further].name, p.axis+1)
	}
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

// slope returns the derivative of value.
func (p parameter) slope(theta float64) float64 {
	if p.kind == angle {
		return p.unit
	}
	return p.value(theta)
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

// split returns the field that holds the fixed parameters, and a list of the others,
// in units that suit data of some variance in a box of some sides.
func (s Spec) split(spread float64, sides []float64) (f Field, free []parameter) {
	f.Terms, f.Further = make([]covariance.Function, len(s.Terms)), slices.Clone(s.Further)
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
	for t, term := range s.Terms {
		add(parameter{kind: variance, term: t, unit: spread}, unlessZero(term.Variance))
		add(parameter{kind: scale, term: t, unit: s.extent(sides)}, unlessZero(term.Range))
		add(parameter{kind: smoothness, term: t, unit: 1}, unlessZero(term.Smoothness))
		f.Terms[t].Ratio, f.Terms[t].Shape = 1, term.Shape()
		if a := term.Anisotropy; a != nil && a.Ratio != 1 {
			add(parameter{kind: ratio, term: t, unit: 1}, unlessZero(a.Ratio))
			add(parameter{kind: angle, term: t, unit: 180 / math.Pi}, a.Angle)
		}
	}
	for a, side := range sides[len(sides)-len(s.Further):] {
		add(parameter{kind: further, axis: a, unit: cmp.Or(side, s.extent(sides))}, unlessZero(s.Further[a]))
	}
	add(parameter{kind: nugget, unit: spread}, s.Nugget)
	return f, free
}

// extent returns the diagonal of a box, in the coordinates that have no range of their own.
func (s Spec) extent(sides []float64) float64 {
	return cmp.Or(floats.Norm(sides[:len(sides)-len(s.Further)], 2), floats.Norm(sides, 2))
}

// find returns the place in θ of a term's parameter, or -1 if it is fixed.
func (p *Problem) find(k kind, term int) int {
	i := slices.IndexFunc(p.free, func(q parameter) bool { return q.kind == k && q.term == term })
	if i < 0 {
		return -1
	}
	return p.mean.columns + i
}

func (p *Problem) estimates(k kind, term int) bool { return p.find(k, term) >= 0 }

// kernel returns the field at θ, whose Beta weighs the records' covariates,
// or nil if θ is beyond what can be computed.
func (p *Problem) kernel(theta []float64) *kernel {
	const (
		mostLog        = 200                           // products of such parameters stay finite
		mostSmoothness = 10 * covariance.MaxSmoothness // a stochastic step may overshoot the limit
	)
	k := &kernel{Field: p.fixed.clone()}
	k.Beta = theta[:p.mean.columns]
	for i, q := range p.free {
		v := q.value(theta[p.mean.columns+i])
		inRange := math.Abs(theta[p.mean.columns+i]) < mostLog || q.kind == nugget && v == 0
		if !inRange || q.kind == smoothness && v > mostSmoothness {
			return nil
		}
		*q.in(&k.Field) = v
	}
	if p.aboveLeast {
		k.Nugget += k.leastNoise()
	}
	for t, term := range k.Terms {
		table := p.tables[t].Load()
		if table == nil || table.form != formOf(term) {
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
		value := *q.in(&f)
		if q.kind == nugget {
			value = max(value, kinds[nugget].low*q.unit)
		}
		theta = append(theta, q.theta(value))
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

// Check names the first bad setting of the owner, given the number of the sites'
// Cartesian coordinates and that of the covariates.
func (s Spec) Check(owner string, dim, covariates int) error {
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
	case s.Restricted && s.Beta != nil:
		return fmt.Errorf("sgd: %s.REML allows for estimating Beta, which is fixed", owner)
	case s.Restricted && (s.Design == NearestSubsets || s.Design == RandomSubsets):
		return fmt.Errorf("sgd: %s.REML needs the Exact or the Vecchia likelihood", owner)
	case len(s.Terms) == 0:
		return fmt.Errorf("sgd: %s.Covariance is an empty sum", owner)
	}
	// Check the fixed parameters, with harmless values in place of the others.
	f, free := s.split(1, make([]float64, dim))
	for _, p := range free {
		*p.in(&f) = 0.5
	}
	f.Beta = s.Beta
	return f.Check(owner, dim)
}

// Check names the first bad parameter of the owner.
func (f Field) Check(owner string, dim int) error {
	if j := matrix.FirstNonFinite(f.Beta); j >= 0 {
		return fmt.Errorf("sgd: the %s's Beta[%d] is %v", owner, j, f.Beta[j])
	}
	for _, p := range f.parameters() {
		if v, of := *p.in(&f), kinds[p.kind]; !(v >= of.least && v <= of.most) {
			return fmt.Errorf("sgd: the %s's %s must be from %.3g to %.3g, but is %v", owner, p.name(), of.least, of.most, v)
		}
	}
	for _, term := range f.Terms {
		switch {
		case term.Ratio != 1 && (dim != 2 || f.Further != nil):
			return fmt.Errorf("sgd: the %s has anisotropy, which needs sites in a plane and no Ranges", owner)
		case term.Shape < covariance.MaternShape || term.Shape > covariance.SphericalShape:
			return fmt.Errorf("sgd: the %s's Shape is %d, which is none of the named ones", owner, term.Shape)
		case term.Shape == covariance.SphericalShape && dim > 3:
			return fmt.Errorf("sgd: the %s's spherical covariance is valid in up to three dimensions, but the sites span %d", owner, dim)
		}
	}
	return nil
}
