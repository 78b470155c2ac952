package engine

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/lazy"
	"github.com/sgd/sgd/internal/objective"
)

// free is the rule for any objective. A coordinate's rate is the distance over
// which its typical gradient would use up the typical loss, as in Polyak's step.
// From a start of zeros, rescaling a parameter or the loss thus changes nothing.
type free struct {
	objective.Penalty
	start  []float64
	memory []float64 // a Memory for each coordinate
	steps  float64
	sums   []float64 // for each coordinate, side by side: Σ f and Σ |g| over its visits
	lowest float64   // the least loss so far
	size   float64   // the root mean square of the start
}

// NewFree returns an engine that needs no tuning, and whose steps cost time in
// proportion to the support.
func NewFree(terms Terms, from loop.Iterates) loop.Engine {
	start := from.Theta
	m := &free{Penalty: terms.Penalty, start: slices.Clone(start), lowest: math.MaxFloat64,
		memory: make([]float64, 2*len(start)), sums: make([]float64, 2*len(start))}
	for _, x := range start {
		m.size += x * x
	}
	m.size = math.Sqrt(m.size / float64(len(start)))
	return NewMoving(terms, m, lazy.New(from, 0, 0), len(start))
}

func (m *free) Move(theta, grad []float64, support []int, eta, loss float64) []float64 {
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
		rate = eta * Reach(rate, theta[j]-m.start[j])
		next := (*Memory)(m.memory[2*j:]).Step(theta[j], grad[j], rate, m.steps, Entry(m.L1, j), Entry(m.L2, j))
		theta[j] = clip(&m.Penalty, j, next)
	}
	return nil
}

func (m *free) State() loop.State {
	return loop.State{"adaptive": loop.State{"start": m.start, "memory": m.memory, "steps": &m.steps},
		"sums": m.sums, "lowest": &m.lowest, "size": &m.size}
}
