package objective_test

import (
	"strings"
	"testing"

	"gonum.org/v1/gonum/optimize"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
)

func TestGonumMinimisesAnObjective(t *testing.T) {
	f, grad, err := sgd.FuncAndGrad(sgd.Penalize(sgdtest.Points{{2, 8}, {4, 0}}, sgd.Penalty{L2: 1}), 2)
	if err != nil {
		t.Fatal(err)
	}
	result, err := optimize.Minimize(optimize.Problem{Func: f, Grad: grad}, []float64{0, 0}, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	sgdtest.Close(t, "X", result.X, []float64{1.5, 2}, 1e-8)
	if _, _, err := sgd.FuncAndGrad(sgd.Penalize(sgdtest.Points{{1}}, sgd.Penalty{L1: 1}), 1); err == nil {
		t.Error("an L1 penalty was dropped in silence")
	}
}

func TestCheckGradient(t *testing.T) {
	for _, logistic := range []bool{true, false} {
		h := sgdtest.RandomRegression(1, 50, 3, logistic)
		for _, x := range h.X {
			x[0], x[1] = x[0]*1e9, x[1]*1e-6
		}
		theta := []float64{0.3, 1e-9, 2e5, -1}
		if err := sgd.CheckGradient(h, theta); err != nil {
			t.Error(err)
		}
		for want, spoil := range map[string]func(own, grad []float64){
			"parameter 1 has": func(own, _ []float64) { own[1] *= 1.01 },
			"parameter 2 has": func(own, _ []float64) { own[2] = 0 },
			"parameter 3 has": func(own, _ []float64) { own[3] += 1e-3 },
			"overwrites":      func(_, grad []float64) { clear(grad) },
		} {
			wrong := sgd.Func(50, func(grad, theta []float64, i int) float64 {
				own := h.Zeros()
				loss := h.AddGradient(own, theta, i)
				spoil(own, grad)
				for j, g := range own {
					grad[j] += g
				}
				return loss
			})
			if err := sgd.CheckGradient(wrong, theta); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		}
	}
}

func TestPanicReachesTheCaller(t *testing.T) {
	defer func() {
		if r := recover(); r != "row 900" {
			t.Errorf("recovered %v", r)
		}
	}()
	obj := sgd.Func(1000, func(_, _ []float64, i int) float64 {
		if i == 900 {
			panic("row 900")
		}
		return 0
	})
	sgdtest.Must(sgd.Optimize(t.Context(), obj, []float64{0}, sgd.Constant(1), &sgd.Settings{Iterations: 1, Sampling: sgd.FullBatch, Workers: 4}))(t)
}
