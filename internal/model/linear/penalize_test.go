package linear_test

import (
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
)

// A penalty may be written in the model or added by Penalize. F is the same, and so must the solver be.
func TestPenalizeKeepsTheLinearSolver(t *testing.T) {
	eachFamily(t, func(t *testing.T, family modelFamily) {
		data := family.simulate(1, 2000, 5, 1)
		for _, added := range []sgd.Penalty{{}, {L2: 1e-4}, {L1: 1e-2, L2: 1e-2}} {
			for _, noIntercept := range []bool{false, true} {
				m := family.model
				m.NoIntercept = noIntercept
				inner := sgdtest.Must(m.Objective(data))(t)
				m.L1, m.L2 = m.L1+added.L1, m.L2+added.L2
				whole, penalty := sgdtest.Must(m.Objective(data))(t), added
				if !noIntercept && added.L2 > 0 {
					penalty.Scale = whole.Penalty().Scale // which leaves the intercept free
				}
				want := optimize(t, whole, whole.Start(0), nil, nil)
				got, err := sgd.Optimize(t.Context(), sgd.Penalize(inner, penalty), whole.Start(0), nil, nil)
				if err != nil {
					t.Errorf("%+v: %v", penalty, err)
					continue
				}
				wantNear(t, "F", sgd.Value(whole, got.Solution), want.Loss, defaultTolerance(m))
				wantNear(t, "the number of passes", got.Passes, want.Passes, 0.25)
			}
		}
	})
}
