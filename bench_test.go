package sgd_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/sgd/sgd"
)

// bowl has two parameters and costs next to nothing, so that the loop is what is timed.
type bowl int

func (b bowl) Size() int { return int(b) }

func (bowl) AddGradient(grad, theta []float64, i int) float64 {
	x, y := theta[0]-float64(i&1), theta[1]+1
	grad[0] += x
	grad[1] += y
	return (x*x + y*y) / 2
}

// benchSteps times one step as one operation.
func benchSteps(b *testing.B, obj sgd.Objective, dim int, schedule sgd.StepSchedule, settings sgd.Settings) {
	settings.Iterations = b.N
	b.ReportAllocs()
	mustOptimize(b, obj, make([]float64, dim), schedule, &settings)
}

func BenchmarkLoop(b *testing.B) {
	for _, n := range []int{1, 1000, 1_000_000} {
		b.Run(fmt.Sprint("rows=", n), func(b *testing.B) { benchSteps(b, bowl(n), 2, sgd.RobbinsMonro{Scale: 1}, sgd.Settings{}) })
	}
	b.Run("objective-alone", func(b *testing.B) { // what to subtract for the loop's own cost
		obj, theta, grad := []sgd.Objective{bowl(1000)}, make([]float64, 2), make([]float64, 2)
		for i := range b.N {
			obj[0].AddGradient(grad, theta, i)
		}
	})
	b.Run("own-schedule", func(b *testing.B) { benchSteps(b, bowl(1000), 2, ownSchedule{sgd.Constant(0.1)}, sgd.Settings{}) })
}

// On 10,000 parameters of which the objective touches two, the rule is what is timed.
func BenchmarkSchedule(b *testing.B) {
	schedules := everySchedule()
	for _, dim := range []int{2, 10_000} {
		for _, name := range slices.Sorted(maps.Keys(schedules)) {
			b.Run(fmt.Sprint(name, "/dim=", dim), func(b *testing.B) { benchSteps(b, bowl(1000), dim, schedules[name], sgd.Settings{}) })
		}
	}
}

func BenchmarkAverage(b *testing.B) {
	for _, averaging := range []sgd.Averaging{sgd.NoAverage{}, sgd.WeightedAverage{}, sgd.UniformAverage{}, sgd.TailAverage{}, sgd.PolynomialAverage{Power: 3}, sgd.ExponentialAverage{Decay: 0.99999}} {
		b.Run(fmt.Sprintf("%T", averaging), func(b *testing.B) {
			benchSteps(b, bowl(1000), 2, sgd.Constant(0.1), sgd.Settings{Averaging: averaging})
		})
	}
}

func BenchmarkPenalty(b *testing.B) {
	const dim = 10_000
	for name, penalty := range map[string]sgd.Penalty{"L2": {L2: 0.1}, "L1": {L1: 0.1}, "box": {Lower: make([]float64, dim)}} {
		for _, schedule := range []sgd.StepSchedule{sgd.Constant(0.1), sgd.Adam{Rate: sgd.Constant(0.1)}} {
			b.Run(fmt.Sprintf("%s/%T", name, schedule), func(b *testing.B) { benchSteps(b, sgd.Penalize(bowl(1000), penalty), dim, schedule, sgd.Settings{}) })
		}
	}
}

func BenchmarkOwnObjective(b *testing.B) {
	for _, shape := range [][2]int{{100, 5}, {10_000, 20}, {100_000, 20}, {10_000, 200}} {
		h := simulateByHand(1, shape[0], shape[1], true)
		b.Run(fmt.Sprintf("%dx%d", shape[0], shape[1]), func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(mustOptimize(b, h.penalizeSlopes(0, 1e-3), h.zeros(), nil, nil).Passes, "passes")
			}
		})
	}
}
