package sgd

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/objective"
)

// A Penalty is the J in F, with any constraints on θ:
//
//	J(θ) = Σ Scaleⱼ·(L1·|θⱼ| + L2/2·θⱼ²)
//
// L1 and the constraints are applied by a proximal step, which leaves exact zeros
// in the final iterate. A schedule or preconditioner under which that step would
// solve another problem is refused.
type Penalty struct {
	L1, L2 float64
	Scale  []float64 // default all 1; a 0 leaves a parameter, such as an intercept, free

	// Lower and Upper, if set, bound each parameter. Use math.Inf for no bound.
	Lower, Upper []float64

	// Project, if set, moves theta to the nearest point of a convex set.
	// It cannot be combined with L1 or bounds.
	Project func(theta []float64)
}

// A PenalizedObjective has a J. Its AddGradient leaves J out.
type PenalizedObjective interface {
	Objective
	Penalty() Penalty
}

// Penalize returns obj with a penalty, on top of any that it has.
func Penalize(obj Objective, penalty Penalty) Objective { return &penalized{obj, penalty} }

type penalized struct {
	Objective
	added Penalty
}

// unwrap returns the objective inside any calls of Penalize, and all its penalties.
func unwrap(obj Objective) (Objective, []Penalty) {
	if p, ok := obj.(*penalized); ok {
		inner, penalties := unwrap(p.Objective)
		return inner, append(penalties, p.added)
	}
	if p, ok := obj.(PenalizedObjective); ok && !isNil(obj) {
		return obj, []Penalty{p.Penalty()}
	}
	return obj, nil
}

// combine checks the penalties and spells out their sum for each of dim parameters.
func combine(penalties []Penalty, dim int) (sum objective.Penalty, err error) {
	for _, p := range penalties {
		if err := p.check(dim); err != nil {
			return sum, err
		}
		sum.L1, sum.L2 = p.addWeights(sum.L1, p.L1, dim), p.addWeights(sum.L2, p.L2, dim)
		if sum.Lower == nil && (p.Lower != nil || p.Upper != nil) {
			sum.Lower, sum.Upper = slices.Repeat([]float64{math.Inf(-1)}, dim), slices.Repeat([]float64{math.Inf(1)}, dim)
		}
		for j, lower := range p.Lower {
			sum.Lower[j] = max(sum.Lower[j], lower)
		}
		for j, upper := range p.Upper {
			sum.Upper[j] = min(sum.Upper[j], upper)
		}
		if p.Project != nil && sum.Project != nil {
			return sum, errors.New("sgd: the objective has two projections; write one that projects on both sets")
		} else if p.Project != nil {
			sum.Project = p.Project
		}
	}
	for j, lower := range sum.Lower {
		if upper := sum.Upper[j]; !(lower <= upper) || math.IsInf(lower, 1) || math.IsInf(upper, -1) {
			return sum, fmt.Errorf("sgd: Penalty.Lower and Upper leave parameter %d no value: [%v, %v]", j, lower, upper)
		}
	}
	if sum.Project != nil && (sum.L1 != nil || sum.Lower != nil) {
		return sum, errors.New("sgd: Penalty.Project cannot be combined with L1 or bounds, as one after the other solves another problem")
	}
	return sum, nil
}

func (p Penalty) check(dim int) error {
	length := func(field string, v []float64) error {
		if v != nil && len(v) != dim {
			return fmt.Errorf("sgd: Penalty.%s has %d values for %d parameters", field, len(v), dim)
		}
		return nil
	}
	for j, scale := range p.Scale {
		if !(scale >= 0 && scale <= math.MaxFloat64) {
			return checkSize(fmt.Sprintf("Penalty.Scale[%d]", j), scale)
		}
	}
	return cmp.Or(checkSize("Penalty.L1", p.L1), checkSize("Penalty.L2", p.L2), length("Scale", p.Scale), length("Lower", p.Lower), length("Upper", p.Upper))
}

func (p Penalty) addWeights(weights []float64, strength float64, dim int) []float64 {
	if strength == 0 {
		return weights
	}
	if weights == nil {
		weights = make([]float64, dim)
	}
	for j := range weights {
		if p.Scale == nil {
			weights[j] += strength
		} else {
			weights[j] += strength * p.Scale[j]
		}
	}
	return weights
}
