package quasi_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/store"
)

func TestAnEasyProblemNeedsNoDearHessian(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 12))
	h := sgdtest.Regression{Loss: sgdtest.Squared}
	for range 2000 {
		x := draw(300, r.NormFloat64)
		h.X, h.Y = append(h.X, x), append(h.Y, x[0]+r.NormFloat64())
	}
	result := sgdtest.Must(sgd.Optimize(t.Context(), h, h.Zeros(), nil, nil))(t)
	if least := polish(h, result.Solution, 0.01); result.Passes > 150 || result.Loss > (1+1e-6)*least {
		t.Errorf("F = %g after %.0f passes, want %g in under half a Hessian's", result.Loss, result.Passes, least)
	}
}

func TestARunResumesBeforeAndAfterItsFirstHessian(t *testing.T) {
	h := randomRegression(rand.New(rand.NewPCG(3, 12))).withBowls(make([]float64, 70))
	whole := sgdtest.Must(sgd.Optimize(t.Context(), h.obj, h.start, nil, nil))(t)
	for _, step := range []int{2, whole.Iterations - 1} {
		settings := sgd.Settings{Checkpoint: &store.Checkpoint{Path: filepath.Join(t.TempDir(), "run")}, ObserveEvery: 1}
		ctx, cancel := context.WithCancel(t.Context())
		settings.Observer = sgd.ObserverFunc(func(s *sgd.Snapshot) error {
			if s.Step == step {
				cancel()
			}
			return nil
		})
		if _, err := sgd.Optimize(ctx, h.obj, h.start, nil, &settings); !errors.Is(err, context.Canceled) {
			t.Fatalf("step %d: got %v, want a cancelled run", step, err)
		}
		cancel()
		got := sgdtest.Must(sgd.Optimize(t.Context(), h.obj, h.start, nil, &settings))(t)
		if !slices.Equal(got.Solution, whole.Solution) || got.Passes != whole.Passes {
			t.Errorf("resumed at step %d: F = %g after %g passes, want %g after %g", step, got.Loss, got.Passes, whole.Loss, whole.Passes)
		}
	}
}

// F is a bowl but for one oblique direction, in which it bends down a little. No gradient on the way points there.
func TestAWeakSaddleIsLeftWithoutAHessian(t *testing.T) {
	const dim, depth = 100, 0.01
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 12))
		weak, digits := magnitude(r, -5, -1), sgdtest.Pick(r, 0.0, 1, 3)
		mirror, curvatures := draw(dim, r.NormFloat64), draw(dim, func() float64 { return magnitude(r, 0, digits) })
		reflect := func(x []float64) []float64 {
			return floats.AddScaledTo(make([]float64, dim), x, -2*floats.Dot(x, mirror)/floats.Dot(mirror, mirror), mirror)
		}
		obj := sgd.Func(1, func(grad, theta []float64, _ int) float64 {
			x := reflect(theta)
			slope, well := floats.MulTo(make([]float64, dim), x, curvatures), weak*x[0]*x[0]/depth-1
			slope[0] = 0
			value := 1 + floats.Dot(x, slope)/2 + depth*well*well
			slope[0] = 4 * well * weak * x[0]
			floats.Add(grad, reflect(slope))
			return value
		})
		start := draw(dim, r.NormFloat64)
		start[0] = 0
		if result, err := sgd.Optimize(t.Context(), obj, reflect(start), nil, nil); err != nil || math.Abs(result.Loss-1) > 2e-4 {
			t.Errorf("seed %d: F = %g, want 1: %v", seed, result.Loss, err)
		}
	}
}
