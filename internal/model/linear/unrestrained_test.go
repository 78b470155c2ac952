package linear_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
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

// Two models that the even solver takes have the same optimum: one with a factor near zero, and one with a bound as an offset.
func TestKinkedFitsWithAFreeColumnOrABound(t *testing.T) {
	for _, family := range allFamilies[5:] {
		for _, shape := range [][2]int{{60, 200}, {3000, 6}} {
			m, data := family.model, family.simulate(5, shape[0], shape[1], 1)
			factors := slices.Repeat([]float64{1}, shape[1])
			for _, penalty := range [][2]float64{{0.01, 0}, {0, 0.01}} {
				m.L1, m.L2, m.PerColumn = penalty[0], penalty[1], &sgd.PerColumn{Factors: factors}
				factors[0] = 1e-7
				want := fit(t, m, data, nil).Result.Loss
				factors[0] = 0
				wantNear(t, family.name+", free", fit(t, m, data, nil).Result.Loss, want, 2e-4)

				m.PerColumn = nil
				free := fit(t, m, data, nil)
				upper := slices.Repeat([]float64{math.Inf(1)}, shape[1])
				upper[0] = min(free.Coef.At(0, 0), 0) - 0.1
				held := mapColumns(data, shape[1]-1, func(_, j int, row []float64) float64 { return row[1+j] })
				held.Offset = floats.ScaleTo(make([]float64, shape[0]), upper[0], mat.Col(nil, 0, data.X))
				want = fit(t, m, held, nil).Result.Loss - m.L1*upper[0] + m.L2/2*upper[0]*upper[0]
				m.PerColumn = &sgd.PerColumn{Upper: upper}
				wantNear(t, family.name+", bound", fit(t, m, data, nil).Result.Loss, want, 2e-4)
			}
		}
	}
}
