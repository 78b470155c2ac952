package tune_test

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/score"
	"github.com/sgd/sgd/tune"
)

// hills returns points in a square, and a noisy height at each that no plane fits.
func hills(n int) (points *mat.Dense, heights []float64) {
	rng := rand.New(rand.NewPCG(1, 2))
	points = mat.NewDense(n, 2, nil)
	for i := range n {
		a, b := 6*rng.Float64(), 6*rng.Float64()
		points.SetRow(i, []float64{a, b})
		heights = append(heights, math.Sin(a)*math.Cos(b)+0.05*rng.NormFloat64())
	}
	return points, heights
}

func TestCrossValidateNets(t *testing.T) {
	x, y := hills(400)
	candidates := []sgd.Network{{Hidden: []int{1}}, {Hidden: []int{32}}}
	curve := sgdtest.Must(tune.CrossValidate(t.Context(), candidates, sgd.Data{X: x, Y: y}, tune.Folds{Count: 2}, nil,
		func(ctx context.Context, candidate sgd.Network, fold tune.Fold) (float64, error) {
			model, err := candidate.Fit(ctx, fold.Train, fold.Settings)
			if err != nil {
				return 0, err
			}
			return score.LossOf(model)(fold.Test)
		}))(t)
	if curve.Best != 1 {
		t.Errorf("one unit is as good as many:\n%v", curve)
	}
}

func TestCrossValidateAField(t *testing.T) {
	all, y := hills(200)
	sites := func(rows []int) *mat.Dense {
		picked := mat.NewDense(len(rows), 2, nil)
		for k, i := range rows {
			picked.SetRow(k, all.RawRowView(i))
		}
		return picked
	}
	curve := sgdtest.Must(tune.CrossValidate(t.Context(), []sgd.Geostat{{}}, sgd.Data{Y: y}, tune.Folds{Count: 3}, nil,
		func(ctx context.Context, candidate sgd.Geostat, fold tune.Fold) (float64, error) {
			model, err := candidate.Fit(ctx, sites(fold.TrainRows), fold.Train, fold.Settings)
			if err != nil {
				return 0, err
			}
			mean, _, err := model.Predict(sites(fold.TestRows), nil)
			if err != nil {
				return 0, err
			}
			return score.RMSE(fold.Test.Y, mean), nil
		}))(t)
	if rmse := curve.Loss[0]; rmse < 0.05 || rmse > 0.25 { // the noise, and half of the heights' spread
		t.Errorf("the RMSE is %g", rmse)
	}
}
