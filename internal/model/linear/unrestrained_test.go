package linear_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
)

func TestSeparationThatNoPenaltyOrBoundPrevents(t *testing.T) {
	inf := math.Inf(1)
	// Column 0 is noise. Column 1 separates the classes in one table, and picks out rows of one class in the other.
	random := rand.New(rand.NewPCG(1, 2))
	complete, partial := sgd.Data{X: mat.NewDense(60, 2, nil)}, sgd.Data{X: mat.NewDense(60, 2, nil)}
	for i := range 60 {
		y, noise := float64(i%2), random.NormFloat64()
		complete.X.(*mat.Dense).SetRow(i, []float64{noise, 2*y + random.Float64()})
		partial.X.(*mat.Dense).SetRow(i, []float64{noise, y * float64(i/50)})
		complete.Y = append(complete.Y, y)
	}
	partial.Y = complete.Y

	for name, c := range map[string]struct {
		model     sgd.Logistic
		separated bool
	}{
		"open bound":      {sgd.Logistic{PerColumn: &sgd.PerColumn{Lower: []float64{0, 0}}}, true},
		"spared by L1":    {sgd.Logistic{L1: 0.01, PerColumn: &sgd.PerColumn{Factors: []float64{1, 0}}}, true},
		"spared by L2":    {sgd.Logistic{L2: 0.01, PerColumn: &sgd.PerColumn{Factors: []float64{1, 0}}}, true},
		"closed bound":    {sgd.Logistic{PerColumn: &sgd.PerColumn{Upper: []float64{inf, 5}}}, false},
		"other is spared": {sgd.Logistic{L2: 0.01, PerColumn: &sgd.PerColumn{Factors: []float64{0, 1}}}, false},
	} {
		if _, err := c.model.Fit(t.Context(), complete, nil); c.separated != errors.Is(err, sgd.ErrSeparated) || !c.separated && err != nil {
			t.Errorf("%s, complete: %v", name, err)
		}
		model, err := c.model.Fit(t.Context(), partial, nil)
		if err != nil {
			t.Errorf("%s, partial: %v", name, err)
		} else if slices.Equal(model.Separated, []int{1}) != c.separated || !c.separated && model.Separated != nil {
			t.Errorf("%s, partial: Separated is %v", name, model.Separated)
		}
	}
}
