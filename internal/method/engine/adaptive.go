package engine

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// Adaptive is what the rules that need no tuning share: AdaGrad (Duchi, Hazan
// and Singer, 2011), with a rate for each coordinate in that coordinate's own
// units, and a fading memory of the large gradients at the start.
//
// Coordinates rest between visits. Each visit applies the penalty of the mean
// wait between visits, by a proximal step.
type Adaptive struct {
	objective.Penalty
	Start  []float64
	memory []float64 // for each coordinate, side by side: its visits, and its Σ g²
	Steps  float64   // counted by the rule that embeds it
}

// NewAdaptive returns the rule at its start.
func NewAdaptive(penalty objective.Penalty, start []float64) Adaptive {
	return Adaptive{Penalty: penalty, Start: slices.Clone(start), memory: make([]float64, 2*len(start))}
}

// Step returns where coordinate j goes from x, given its gradient. The rate is
// raised to half the distance from the start, so a low one is soon outgrown,
// and then multiplied by eta.
func (a *Adaptive) Step(j int, x, g, rate, eta float64) float64 {
	const fading = 2 // the square of visit k has a weight in proportion to about k²
	memory := a.memory[2*j:][:2]
	visits, squares := memory[0]+1, memory[1]
	each := 1 / visits
	wait := a.Steps * each
	l2 := wait * Entry(a.L2, j)
	whole := g + l2*x
	squares = squares*(1-fading*each) + (1+fading)*whole*whole
	memory[0], memory[1] = visits, squares
	if squares == 0 {
		return x
	}
	// The step is rate/√squares, and one division serves it and the L2.
	rate, norm := eta*Larger(rate, math.Abs(x-a.Start[j])/2), math.Sqrt(squares)
	x = x*norm - rate*g
	if a.L1 != nil {
		x = objective.Shrink(x, rate*wait*a.L1[j])
	}
	return clip(&a.Penalty, j, x/(norm+rate*l2))
}

// Rescale makes it as if the gradients of coordinate j had been that many times as large.
func (a *Adaptive) Rescale(j int, ratio float64) { a.memory[2*j+1] *= ratio * ratio }

// Larger is max for numbers that are not negative, and quicker.
func Larger(a, b float64) float64 {
	return math.Float64frombits(max(math.Float64bits(a), math.Float64bits(b)))
}

// smaller is min for such numbers.
func smaller(a, b float64) float64 {
	return math.Float64frombits(min(math.Float64bits(a), math.Float64bits(b)))
}

// State names what a checkpoint saves.
func (a *Adaptive) State() loop.State {
	return loop.State{"start": a.Start, "memory": a.memory, "steps": &a.Steps}
}
