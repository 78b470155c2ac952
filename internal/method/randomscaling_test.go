package method_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
)

// simulateLogistic draws labels from truth, which has the intercept first, and then scales the columns.
func simulateLogistic(rng *rand.Rand, n int, truth, scales []float64) sgdtest.Regression {
	h := sgdtest.Regression{Loss: sgdtest.Logistic}
	for range n {
		x := []float64{1, rng.NormFloat64(), rng.NormFloat64()}
		x[2] += x[1] / 2
		h.Y = append(h.Y, math.Ceil(1/(1+math.Exp(-floats.Dot(x, truth)))-rng.Float64()))
		h.X = append(h.X, floats.MulTo(x, x, scales)[1:])
	}
	return h
}

func TestRandomScalingCovers(t *testing.T) {
	if testing.Short() {
		t.Skip("a simulation")
	}
	const runs, n = 400, 2000
	truth, scales := []float64{0.5, 1, -1}, []float64{1, 1e-6, 1e6}
	logistic := func(rng *rand.Rand) sgd.Objective { return simulateLogistic(rng, n, truth, scales) }
	means := func(rng *rand.Rand) sgd.Objective {
		return sgd.Func(n, func(grad, theta []float64, _ int) (loss float64) {
			for j, mean := range truth {
				r := theta[j] - mean/scales[j] - (rng.ExpFloat64()-1)/scales[j]
				grad[j] += r
				loss += r * r / 2
			}
			return loss
		})
	}
	for _, c := range []struct {
		draw     func(*rand.Rand) sgd.Objective
		schedule sgd.StepSchedule
	}{
		{logistic, nil},
		{means, sgd.RobbinsMonro{Scale: 2, Power: 0.55}},
	} {
		rng, covered := rand.New(rand.NewPCG(1, 14)), 0.0
		for range runs {
			intervals := sgdtest.Must(sgd.RandomScaling(context.Background(), c.draw(rng), make([]float64, 3), c.schedule, 0.95, nil))(t)
			for j, v := range truth {
				if v /= scales[j]; intervals.Lower[j] <= v && v <= intervals.Upper[j] {
					covered++
				}
			}
		}
		coverage := covered / (3 * runs)
		if t.Logf("%#v: %.3f", c.schedule, coverage); coverage < 0.93 || coverage > 0.97 {
			t.Error("want 93 to 97%")
		}
	}
}

// The critical values are those of Abadir and Paruolo (1997).
func TestRandomScalingLevels(t *testing.T) {
	width := func(level float64) float64 {
		rows := simulateLogistic(rand.New(rand.NewPCG(1, 1)), 1000, []float64{0, 1, 1}, []float64{1, 1, 1})
		intervals := sgdtest.Must(sgd.RandomScaling(context.Background(), rows, make([]float64, 3), nil, level, nil))(t)
		return intervals.Upper[0] - intervals.Lower[0]
	}
	for level, want := range map[float64]float64{0.8: 3.875, 0.9: 5.323, 0.98: 8.613} {
		if got := 6.747 * width(level) / width(0.95); math.Abs(got-want) > 0.002 {
			t.Errorf("level %v: got %v, want %v", level, got, want)
		}
	}
}

func TestRandomScalingRefuses(t *testing.T) {
	points := sgdtest.RandomPoints(1, 500, 2)
	twins := sgdtest.Regression{X: slices.Repeat([][]float64{{-2}}, 600), Y: slices.Repeat([]float64{1, 2}, 300), Loss: sgdtest.Squared}
	for want, c := range map[string]struct {
		obj      sgd.Objective
		level    float64
		settings *sgd.Settings
	}{
		"objective":    {nil, 0.95, nil},
		"level":        {points, 95, nil},
		"Epochs":       {points, 0.95, &sgd.Settings{Epochs: 2}},
		"at least 400": {points[:300], 0.95, nil},
		"pin down":     {twins, 0.95, nil},
	} {
		_, err := sgd.RandomScaling(context.Background(), c.obj, []float64{0, 0}, nil, c.level, c.settings)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
