package sgd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"
)

// Func returns the Objective of n terms whose AddGradient is f.
func Func(n int, f func(grad, theta []float64, i int) (loss float64)) Objective {
	if f == nil {
		return nil
	}
	return &funcObjective{n, f}
}

type funcObjective struct {
	n int
	f func(grad, theta []float64, i int) float64
}

func (o *funcObjective) Size() int { return o.n }

func (o *funcObjective) AddGradient(grad, theta []float64, i int) float64 { return o.f(grad, theta, i) }

// FuncAndGrad returns F and its gradient, for dim parameters, in the form that
// gonum's optimize package takes:
//
//	optimize.Minimize(optimize.Problem{Func: f, Grad: grad}, start, nil, nil)
//
// Its methods need a smooth F, so an L1 penalty or a constraint is an error.
func FuncAndGrad(obj Objective, dim int) (f func(theta []float64) float64, grad func(grad, theta []float64), err error) {
	p, err := newProblem(context.Background(), obj, dim, &Settings{Workers: 1})
	if err != nil {
		return nil, nil, err
	}
	if !p.Penalty.Smooth() {
		return nil, nil, errors.New("sgd: an objective with an L1 penalty or a constraint has no gradient to hand over")
	}
	var mu sync.Mutex // some of gonum's methods evaluate concurrently
	evaluate := func(grad, theta []float64) float64 {
		mu.Lock()
		defer mu.Unlock()
		value, _ := p.Evaluate(grad, theta, nil) // only a context or a cluster can fail
		return value
	}
	return func(theta []float64) float64 { return evaluate(nil, theta) }, func(grad, theta []float64) { evaluate(grad, theta) }, nil
}

// CheckGradient compares AddGradient at theta with central differences of the
// loss, on up to 20 rows, and names the first row and parameter where they
// disagree. It also checks that the gradient is added, not assigned. Choose a
// theta away from zeros and kinks. Of many parameters it checks 1,000 a row.
func CheckGradient(obj Objective, theta []float64) error {
	p, err := newProblem(context.Background(), obj, len(theta), &Settings{Workers: 1})
	if err != nil {
		return err
	}
	rows := p.Sample(20)
	for i := 0; len(rows) < min(p.Rows, 20); i++ {
		rows = append(rows, i)
	}
	x, scratch := slices.Clone(theta), make([]float64, p.Dim)
	for _, i := range rows {
		grad := make([]float64, p.Dim)
		p.obj.AddGradient(grad, x, i)
		twice := slices.Clone(grad)
		p.obj.AddGradient(twice, x, i)
		for _, j := range parametersToCheck(grad) {
			along := func(h float64) float64 {
				x[j] = theta[j] + h
				defer func() { x[j] = theta[j] }()
				return p.obj.AddGradient(scratch, x, i)
			}
			if slope, ok := matchSlope(along, grad[j], theta[j]); !ok {
				return fmt.Errorf("sgd: in row %d, parameter %d has the gradient %.8g, but differences of the loss give %.8g", i, j, grad[j], slope)
			}
			if math.Abs(twice[j]-2*grad[j]) > math.Abs(grad[j])/2+1e-9*floats.Norm(grad, math.Inf(1)) {
				return fmt.Errorf("sgd: in row %d, AddGradient overwrites parameter %d of grad; it must add to it", i, j)
			}
		}
	}
	return nil
}

// parametersToCheck spreads 1,000 over those with a gradient and those without.
func parametersToCheck(grad []float64) (chosen []int) {
	kinds := map[bool][]int{}
	for j, g := range grad {
		kinds[g == 0] = append(kinds[g == 0], j)
	}
	for _, all := range kinds {
		for k := 0; k < len(all); k += (len(all)-1)/500 + 1 {
			chosen = append(chosen, all[k])
		}
	}
	slices.Sort(chosen)
	return chosen
}

// matchSlope finds the slope of f at 0, and reports whether it is the one claimed.
// The scale of the parameter, now at x, is unknown, so it tries steps of every
// size and trusts the difference whose error is least.
func matchSlope(f func(h float64) float64, claimed, x float64) (slope float64, ok bool) {
	least, previous := math.Inf(1), math.NaN()
	for h := 1e-2 * max(1, math.Abs(x)); h > 1e-16*max(1e-3, math.Abs(x)); h /= 8 {
		up, down := f(h), f(-h)
		estimate := (up - down) / (2 * h)
		if math.Abs(estimate-claimed) <= 1e-6*math.Abs(claimed) {
			return estimate, true
		}
		rounding := 1e-15 * (math.Abs(up) + math.Abs(down) + math.Abs(claimed*x)) / h
		if doubt := math.Abs(estimate-previous) + rounding; doubt < least {
			slope, least = estimate, doubt
		}
		previous = estimate
	}
	return slope, math.Abs(slope-claimed) <= 1e-4*math.Abs(slope)+10*least && finite(least)
}
