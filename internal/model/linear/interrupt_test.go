package linear_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/sgd/sgd"
)

// endsAfter is a context that is cancelled once it has been asked so many times.
type endsAfter struct {
	context.Context
	polls int
}

func (c *endsAfter) Err() error {
	c.polls--
	if c.polls < 0 {
		return context.Canceled
	}
	return nil
}

// Sums that were cut short must never become a step, a claim of convergence or an error of their own.
func TestLinearCancelledAnywhereKeepsTheLastGoodModel(t *testing.T) {
	for _, family := range allFamilies {
		tall, wide := family.simulate(1, 4500, 2, 1), asSparse(family.simulate(1, 150, 200, 0.1))
		for _, c := range []struct {
			data   sgd.Data
			l1, l2 float64
		}{{tall, 0, family.model.L2}, {wide, 0, 0.01}, {wide, 0.001, 0.01}} {
			m, settings := family.model, &sgd.Settings{Workers: 1}
			m.L1, m.L2 = c.l1, c.l2
			iterates := map[string]bool{}
			note := sgd.ObserverFunc(func(s *sgd.Snapshot) error {
				iterates[fmt.Sprint(s.Theta)] = true
				return nil
			})
			want := fit(t, m, c.data, &sgd.Settings{Observer: note, ObserveEvery: 1})
			for polls, done := 0, false; !done; polls += 1 + polls/4 {
				model, err := m.Fit(&endsAfter{t.Context(), polls}, c.data, settings)
				done = err == nil
				switch {
				case done:
					wantNear(t, "F", model.Result.Loss, want.Result.Loss, 0)
				case !errors.Is(err, context.Canceled):
					t.Fatalf("%s, after %d polls: %v", family.name, polls, err)
				case model != nil && model.Result.Iterations > 0 && !iterates[fmt.Sprint(model.Result.Solution)]:
					t.Fatalf("%s, after %d polls: θ is not one of the fit's iterates", family.name, polls)
				}
			}
		}
	}
}

func TestInferCancelledAnywhereSaysSo(t *testing.T) {
	for _, family := range allFamilies[:6] {
		data := appendColumn(family.simulate(1, 200, 2, 1), func(_ int, row []float64) float64 { return 2 * row[0] })
		want := infer(t, family.model, data).String()
		for polls, done := 0, false; !done; polls++ {
			got, err := family.model.Infer(&endsAfter{t.Context(), polls}, data, &sgd.Settings{Workers: 1})
			done = err == nil
			if done && got.String() != want || !done && !errors.Is(err, context.Canceled) {
				t.Fatalf("%s, after %d polls: got %v and %v", family.name, polls, got, err)
			}
		}
	}
}
