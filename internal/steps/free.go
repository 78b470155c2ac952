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
	start           []float64
	squares, visits []float64
	steps           float64
}

func newAdaptive(penalty objective.Penalty, start []float64) adaptive {
	return adaptive{Penalty: penalty, start: slices.Clone(start),
		squares: make([]float64, len(start)), visits: make([]float64, len(start))}
}

// step returns where coordinate j goes from x, given its gradient. The rate is
// raised to half the distance from the start, so a low one is soon outgrown,
// and then multiplied by eta.
func (a *adaptive) step(j int, x, g, rate, eta float64) float64 {
	const fading = 2 // the square of visit k has a weight in proportion to about k²
	a.visits[j]++
	each := 1 / a.visits[j]
	wait := a.steps * each
	l2 := wait * entry(a.L2, j)
	whole := g + l2*x
	a.squares[j] = a.squares[j]*max(0, 1-fading*each) + (1+fading)*whole*whole
	if a.squares[j] == 0 {
		return x
	}
	// The step is rate/√squares, and one division serves it and the L2.
	rate, norm := eta*max(rate, math.Abs(x-a.start[j])/2), math.Sqrt(a.squares[j])
	x = x*norm - rate*g
	if a.L1 != nil {
		x = objective.Shrink(x, rate*wait*a.L1[j])
	}
	return clip(&a.Penalty, j, x/(norm+rate*l2))
}

func (a *adaptive) state() loop.State {
	return loop.State{"start": a.start, "squares": a.squares, "visits": a.visits, "steps": &a.steps}
}

// free is the rule for any objective. A coordinate's rate is the distance over
// which its typical gradient would use up the typical loss, as in Polyak's step.
// Rescaling a parameter or the loss thus changes nothing.
type free struct {
	adaptive
	losses, slopes []float64 // for each coordinate, Σ f and Σ |g| over its visits
	lowest         float64   // the least loss so far
	size           float64   // the root mean square of the start
}

// NewFree returns an engine that needs no tuning, and whose steps cost time in
// proportion to the support.
func NewFree(terms Terms, start []float64, average bool) loop.Engine {
	m := &free{adaptive: newAdaptive(terms.Penalty, start), lowest: math.MaxFloat64,
		losses: make([]float64, len(start)), slopes: make([]float64, len(start))}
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
		var rate float64
		if grad[j] != 0 {
			m.losses[j] += excess
			m.slopes[j] += math.Abs(grad[j])
		}
		if m.slopes[j] > 0 {
			rate = min(limit, share*m.losses[j]/m.slopes[j]*min(1, (m.visits[j]+1)*(1.0/warmUp)))
		}
		theta[j] = m.step(j, theta[j], grad[j], rate, eta)
	}
	return nil
}

func (m *free) state() loop.State {
	return loop.State{"adaptive": m.adaptive.state(), "losses": m.losses, "slopes": m.slopes, "lowest": &m.lowest, "size": &m.size}
}
