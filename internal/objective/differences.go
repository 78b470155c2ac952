package objective

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/data/table"
)

// CheckGradient is sgd.CheckGradient.
func (p *Problem) CheckGradient(theta []float64) error {
	const mostRows = 20
	rows := p.Sample(mostRows)
	for i := 0; len(rows) < min(p.Rows, mostRows); i++ {
		rows = append(rows, i)
	}
	x, scratch := slices.Clone(theta), make([]float64, p.Dim)
	for _, i := range rows {
		grad := make([]float64, p.Dim)
		p.Terms.AddGradient(grad, x, i)
		twice := slices.Clone(grad)
		p.Terms.AddGradient(twice, x, i)
		for _, j := range parametersToCheck(grad) {
			along := func(h float64) float64 {
				x[j] = theta[j] + h
				defer func() { x[j] = theta[j] }()
				return p.Terms.AddGradient(scratch, x, i)
			}
			if slope, ok := matchSlope(along, grad[j], theta[j]); !ok {
				return fmt.Errorf("sgd: in row %d, parameter %d has the gradient %.8g, but differences of the loss give %.8g",
					i, j, grad[j], slope)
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
	return slope, math.Abs(slope-claimed) <= 1e-4*math.Abs(slope)+10*least && table.Finite(least)
}
