package engine

import (
	"math"

	"github.com/sgd/sgd/internal/objective"
)

// A Memory is what the rules that need no tuning keep of a coordinate: its visits, and its Σ g². They are
// AdaGrad (Duchi, Hazan and Singer, 2011), with a rate for each coordinate in that coordinate's own
// units, and a fading memory of the large gradients at the start.
type Memory [2]float64

const fading = 2 // the square of visit k has a weight in proportion to about k²

// Step returns where the coordinate goes from x, given its gradient, in that step of the run. Coordinates rest
// between visits, so each visit applies the penalty of the mean wait between visits, by a proximal step.
func (m *Memory) Step(x, g, rate, step, l1, l2 float64) float64 {
	visits := m[0] + 1
	each := 1 / visits
	wait := step * each
	l2 *= wait
	whole := g + l2*x
	squares := m[1]*(1-fading*each) + (1+fading)*whole*whole
	m[0], m[1] = visits, squares
	if squares == 0 {
		return x
	}
	// The step is rate/√squares, and one division serves it and the L2.
	norm := math.Sqrt(squares)
	x = x*norm - rate*g
	if l1 > 0 {
		x = objective.Shrink(x, rate*wait*l1)
	}
	return x / (norm + rate*l2)
}

// Add takes in some more visits, which are few beside those before, and their Σ g².
func (m *Memory) Add(visits, squares float64) {
	if visits > 0 {
		kept := m[0] / (m[0] + visits)
		m[0], m[1] = m[0]+visits, m[1]*kept*kept+(1+fading)*squares
	}
}

// Norm returns √Σ g².
func (m *Memory) Norm() float64 { return math.Sqrt(m[1]) }

// Rescale makes it as if the gradients had been that many times as large.
func (m *Memory) Rescale(ratio float64) { m[1] *= ratio * ratio }

// Reach raises a rate to half the way that its coordinate has come, so that a low one is soon outgrown.
func Reach(rate, travel float64) float64 { return Larger(rate, math.Abs(travel)/2) }

// Larger is max for numbers that are not negative, and quicker.
func Larger(a, b float64) float64 {
	return math.Float64frombits(max(math.Float64bits(a), math.Float64bits(b)))
}

// smaller is min for such numbers.
func smaller(a, b float64) float64 {
	return math.Float64frombits(min(math.Float64bits(a), math.Float64bits(b)))
}
