package sgd_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sgd/sgd"
)

func TestRandomScalingCovers(t *testing.T) {
	if testing.Short() {
		t.Skip("a simulation")
	}
	const runs, n = 400, 2000
	truth, scales := []float64{0.5, 1, -1}, []float64{1, 1e-6, 1e6}
	logistic := func(rng *rand.Rand) sgd.Objective { return newStreamLogistic(rng, n, truth, scales) }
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
			intervals := stepsMust[*sgd.Intervals](t)(sgd.RandomScaling(context.Background(), c.draw(rng), make([]float64, 3), c.schedule, 0.95, nil))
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
		rows := newStreamLogistic(rand.New(rand.NewPCG(1, 1)), 1000, []float64{0, 1, 1}, []float64{1, 1, 1})
		intervals := stepsMust[*sgd.Intervals](t)(sgd.RandomScaling(context.Background(), rows, make([]float64, 3), nil, level, nil))
		return intervals.Upper[0] - intervals.Lower[0]
	}
	for level, want := range map[float64]float64{0.8: 3.875, 0.9: 5.323, 0.98: 8.613} {
		if got := 6.747 * width(level) / width(0.95); math.Abs(got-want) > 0.002 {
			t.Errorf("level %v: got %v, want %v", level, got, want)
		}
	}
}

func TestRandomScalingRefuses(t *testing.T) {
	pairs := newStepsPairs(rand.New(rand.NewPCG(1, 1)), 500, 2)
	for want, c := range map[string]struct {
		obj      sgd.Objective
		level    float64
		settings *sgd.Settings
	}{
		"objective":    {nil, 0.95, nil},
		"level":        {pairs, 95, nil},
		"budget":       {pairs, 0.95, &sgd.Settings{Epochs: 2}},
		"at least 400": {pairs[:300], 0.95, nil},
		"pin down":     {slices.Repeat(stepsPairs{{0, 1, 1}, {0, 1, 2}}, 300), 0.95, nil},
	} {
		_, err := sgd.RandomScaling(context.Background(), c.obj, []float64{0, 0}, nil, c.level, c.settings)
		streamWantError(t, err, want)
	}
}
