package steps

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/lazy"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// adaptive is what the rules that need no tuning share: AdaGrad (Duchi, Hazan
// and Singer, 2011), with a rate for each coordinate in that coordinate's own
// units, and a fading memory of the large gradients at the start.
//
// Coordinates rest between visits. Each visit applies the penalty of the mean
// wait between visits, by a proximal step.
type adaptive struct {
	objective.Penalty
	start  []float64
	memory []float64 // for each coordinate, side by side: its visits, and its Σ g²
	steps  float64
}

func newAdaptive(penalty objective.Penalty, start []float64) adaptive {
	return adaptive{Penalty: penalty, start: slices.Clone(start), memory: make([]float64, 2*len(start))}
}

// step returns where coordinate j goes from x, given its gradient. The rate is
// raised to half the distance from the start, so a low one is soon outgrown,
// and then multiplied by eta.
func (a *adaptive) step(j int, x, g, rate, eta float64) float64 {
	const fading = 2 // the square of visit k has a weight in proportion to about k²
	memory := a.memory[2*j:][:2]
	visits, squares := memory[0]+1, memory[1]
	each := 1 / visits
	wait := a.steps * each
	l2 := wait * entry(a.L2, j)
	whole := g + l2*x
	squares = squares*(1-fading*each) + (1+fading)*whole*whole
	if memory[0], memory[1] = visits, squares; squares == 0 {
		return x
	}
	// The step is rate/√squares, and one division serves it and the L2.
	rate, norm := eta*larger(rate, math.Abs(x-a.start[j])/2), math.Sqrt(squares)
	x = x*norm - rate*g
	if a.L1 != nil {
		x = objective.Shrink(x, rate*wait*a.L1[j])
	}
	return clip(&a.Penalty, j, x/(norm+rate*l2))
}

// larger and smaller are max and min for numbers that are not negative, and quicker.
func larger(a, b float64) float64 {
	return math.Float64frombits(max(math.Float64bits(a), math.Float64bits(b)))
}

func smaller(a, b float64) float64 {
	return math.Float64frombits(min(math.Float64bits(a), math.Float64bits(b)))
}

func (a *adaptive) state() loop.State {
	return loop.State{"start": a.start, "memory": a.memory, "steps": &a.steps}
}

// free is the rule for any objective. A coordinate's rate is the distance over
// which its typical gradient would use up the typical loss, as in Polyak's step.
// Rescaling a parameter or the loss thus changes nothing.
type free struct {
	adaptive
	sums   []float64 // for each coordinate, side by side: Σ f and Σ |g| over its visits
	lowest float64   // the least loss so far
	size   float64   // the root mean square of the start
}

// NewFree returns an engine that needs no tuning, and whose steps cost time in
// proportion to the support.
func NewFree(terms Terms, start []float64, average bool) loop.Engine {
	m := &free{adaptive: newAdaptive(terms.Penalty, start), lowest: math.MaxFloat64, sums: make([]float64, 2*len(start))}
	for _, x := range start {
		m.size += x * x
	}
	m.size = math.Sqrt(m.size / float64(len(start)))
	return newSparse(terms, m, lazy.New(start, 0, 0, average), len(start))
}

func (m *free) move(theta, grad []float64, support []int, eta, loss float64) []float64 {
	const warmUp = 10 // visits
	m.steps++
	// The loss may hold a large constant, which no step can use up.
	m.lowest = min(m.lowest, loss)
	excess := min(math.Abs(loss), loss-m.lowest) + 1e-4*math.Abs(loss) + 1e-30

	// A random start lies near a saddle, where gradients are small for another
	// reason than that the optimum is far. So its size limits the rate.
	limit, share := math.MaxFloat64, 1/math.Sqrt(float64(len(support)))
	if m.size > 0 {
		var squares float64
		for _, j := range support {
			squares += theta[j] * theta[j]
		}
		limit = 2 * max(m.size, math.Sqrt(squares)*share)
	}
	for _, j := range support {
		sums, rate := m.sums[2*j:][:2], 0.0
		if grad[j] != 0 {
			sums[0], sums[1] = sums[0]+excess, sums[1]+math.Abs(grad[j])
		}
		if sums[1] > 0 {
			rate = smaller(limit, share*sums[0]/sums[1]*smaller(1, (m.memory[2*j]+1)*(1.0/warmUp)))
		}
		theta[j] = m.step(j, theta[j], grad[j], rate, eta)
	}
	return nil
}

func (m *free) state() loop.State {
	return loop.State{"adaptive": m.adaptive.state(), "sums": m.sums, "lowest": &m.lowest, "size": &m.size}
}
