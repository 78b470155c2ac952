package linear

import (
	"cmp"
	"math"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

// A metric preconditions by the factor of a matrix that is close to the Hessian, once that would cost fewer
// passes than it spares, and until then by the diagonal. It speeds the steps, and has no say in the gap.
type metric struct {
	*jacobi
	shape shape // nil until it is asked for

	weights []float64         // the rows' curvatures in the factor; empty if there is none
	solve   func(r []float64) // replaces r with M⁻¹r; nil until it is asked for
	taken   bool              // there has been one
	steady  bool              // the curvatures have hardly changed since
	precise bool              // one has done badly though they had not

	spent, firstGain float64 // passes since the last was taken, and what the first step then promised
	remaining        float64 // passes, if the gains go on falling as fast as they have, or as the last did
}

// A shape is a way to factorise the Hessian that suits the data's.
type shape interface {
	// cost returns the time of a factor and of the steps that it leaves, in passes.
	cost() float64
	// weigh returns the rows' curvatures as the next factor is to have them.
	weigh() []float64
	// factorise returns what solves with the Hessian under those, or nil if rounding defeats it.
	factorise(weights []float64) func(r []float64)
}

// factorCost returns the time of a Cholesky factor, roughly in cycles.
func factorCost(n int) float64 { return square(float64(n)) * (float64(n)/64 + 8) }

// boundedCost is factorCost, or +Inf for a factor that is both large and over a quarter of the data.
func (s *shard) boundedCost(n int) float64 {
	const large = 4096 // rows, which take 64 MB
	if n > large && 2*square(float64(n)) > s.size*s.stored {
		return math.Inf(1)
	}
	return factorCost(n)
}

// cachedDense is about the most values of dense data that stay in the cache.
const cachedDense = 2 << 20

// passTime returns the time of a pass, roughly in cycles. Dense data that fit in the cache are read far faster.
func (s *shard) passTime() float64 {
	const faster = 3
	if s.X.Sparse == nil && s.size*s.stored < cachedDense {
		return s.size * s.passCost() / faster
	}
	return s.size * s.passCost()
}

// leastRun is passes that the diagonal seldom beats.
const leastRun = 20

// serves reports whether the problem is one for a factor. The shape of sparse data takes some passes to find.
func (m *metric) serves() bool {
	return m.Outputs == 1 && !m.rests() && !m.Loss.Kinked() && m.env.Group == nil && m.X.Cols > 0 &&
		(m.X.Sparse == nil || m.index == nil && (m.taken || m.spent > leastRun || m.mayBeOneFactor()))
}

// factorsFaces reports whether each step within bounds should factorise the rows' products in the columns that can move.
func (m *metric) factorsFaces() bool {
	const (
		leastMoving = 2   // times the rows: coordinate descent then takes thousands of passes, if the columns are correlated
		mostPasses  = 200 // for a factor
	)
	if !m.bounded() || m.L1 > 0 || m.Outputs > 1 || m.Loss.Kinked() || m.X.Sparse != nil {
		return false
	}
	moving := 0.0
	for at, w := range m.at.theta {
		if m.moves(at, w) {
			moving++
		}
	}
	return moving > leastMoving*m.size && m.isWideRidge() && m.chosenShape().cost() < mostPasses
}

func (m *metric) isWideRidge() bool { return m.rowsServe(func(at int) bool { return m.l2(at) > 0 }) }

func (m *metric) chosenShape() shape {
	switch {
	case m.shape != nil:
	case m.X.Sparse != nil:
		m.shape = newByLevels(m)
	case m.isWideRidge():
		m.shape = byRows{m, &rowEquations{shard: m.shard}}
	default:
		m.shape = byColumns{m}
	}
	return m.shape
}

// renew takes a factor if that costs less than the steps to come would without it, and reports whether it did.
func (m *metric) renew() bool {
	if !m.serves() || !m.due(m.chosenShape().cost()) {
		return false
	}
	m.precise = m.precise || m.steady
	m.weights, m.solve, m.taken, m.steady, m.spent, m.firstGain = m.shape.weigh(), nil, true, true, 0, 0
	return true
}

// due reports whether the gap would take more passes than that cost to close.
func (m *metric) due(cost float64) bool {
	const (
		leastSpent = 3    // passes, from which to judge a quadratic
		trial      = 0.25 // of the cost, from which to judge any other loss, whose first steps gain little, or a factor
	)
	switch first := m.Loss.quadratic && !m.taken; {
	case first && cost < leastRun:
		return true
	case m.spent < leastSpent || !first && m.spent < trial*cost || m.precise && m.Loss.quadratic:
		return false
	}
	return m.remaining > cost
}

// note is told of a step: the passes that it took, its gap over the target, and how many times less it promised than the last.
func (m *metric) note(passes, excess, progress float64) {
	const slowest = 1.2 // progress that is assumed
	m.spent, m.firstGain, m.steady = m.spent+passes, cmp.Or(m.firstGain, m.gain), m.steady && m.settled
	pace := min(m.spent/math.Log(max(m.firstGain/m.gain, slowest)), passes/math.Log(max(progress, slowest)))
	m.remaining = pace * math.Log(min(excess, 1/square(resolution)))
	if m.taken && passes > leastRun && excess > 1 { // the factor is outworn, and the next step may be twice as long
		m.remaining = max(m.remaining, 2*passes)
	}
}

// update readies the preconditioner for a step. Beside a factor the diagonal serves only the gap, and can wait for that.
func (m *metric) update() { m.updateDiagonal(len(m.weights) == 0 || m.settled || m.idleSteps > 0) }

// factored reports whether there is a factor. It is made from the weights alone, which are all that a checkpoint keeps.
func (m *metric) factored() bool {
	if m.solve == nil && len(m.weights) > 0 {
		m.solve = m.chosenShape().factorise(m.weights)
	}
	if m.solve == nil {
		m.weights = nil
	}
	return m.solve != nil
}

// apply replaces r with M⁻¹r.
func (m *metric) apply(r []float64) {
	if m.factored() {
		m.solve(r)
	} else {
		m.scaleByDiagonal(r, r)
	}
}

// precondition is scaleByDiagonal with the factor for M, if there is one. Dst is not r.
func (m *metric) precondition(dst, r []float64) (norm, slack float64) {
	norm, slack = m.scaleByDiagonal(dst, r)
	if m.factored() {
		copy(dst, r)
		m.solve(dst)
		norm = simd.Dot(dst, r)
	}
	return norm, slack
}

func (m *metric) State() loop.State {
	return loop.State{
		"weights": &m.weights, "taken": &m.taken, "precise": &m.precise, "steady": &m.steady,
		"moments": &m.moments, "stale moments": &m.stale, "spent": &m.spent, "first gain": &m.firstGain, "remaining": &m.remaining,
	}
}
