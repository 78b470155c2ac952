package loop

import (
	"math"
)

// A Monitor checks the gap of a named schedule, which knows nothing of it. Slow
// progress alone proves nothing, as a tiny rate gives it too. So once F has slowed,
// a solver is run from the iterate to see how much lower F can go.
type Monitor struct {
	epoch int // in steps
	solve Solve

	next    int     // the step of the next check
	last    float64 // F at the last check
	floor   float64 // the lowest F that a solver has reached
	optimal bool    // the floor is F*
	cause   string  // why not, if the solver stalled
}

// Solve runs a solver from theta, and returns its last report, with F where it ended.
// First is F at the run's start. It may give up once F is below enough.
type Solve func(theta []float64, first, enough float64) (Report, error)

const (
	// Checks are an epoch apart, until they can be 1/checkGrowth of the run apart.
	checkGrowth = 4
	// F has slowed once it falls between checks by at most slowFall times the tolerance.
	slowFall = 100
	// An F* within rounding of zero, as a share of the first F or of 1 if that is less, is replaced by leastScale of it.
	rounding, leastScale = 1e-16, 1e-6
)

// NewMonitor returns the monitor of a run whose epochs have that many steps.
func NewMonitor(epoch int, solve Solve) *Monitor {
	return &Monitor{epoch: epoch, solve: solve, next: epoch, last: math.Inf(1), floor: math.Inf(1)}
}

func (m *Monitor) due() int {
	if m == nil {
		return math.MaxInt
	}
	return m.next
}

func (m *Monitor) state() State {
	if m == nil {
		return nil
	}
	return State{"next": &m.next, "last": &m.last, "floor": &m.floor, "optimal": &m.optimal}
}

// checkGap puts the gap in the report, if a check is due and can tell it.
func (s *Supervisor) checkGap() error {
	m, ending := s.Monitor, s.Step == s.Budget.Steps
	if m == nil || s.Step < m.next && !ending {
		return nil
	}
	if s.Step >= m.next {
		m.next = s.Step + max(s.Step/checkGrowth/m.epoch, 1)*m.epoch
	}
	if err := s.read(); err != nil {
		return err
	}
	last, err := s.Objective.Evaluate(nil, s.Final, nil)
	if err != nil || !finite(last) {
		return err
	}
	theta, value, err := s.best(last, nil)
	if err != nil {
		return err
	}
	first, err := s.Objective.Evaluate(nil, s.Start, s.Objective.Sample(fewRows))
	if err != nil {
		return err
	}

	tolerance := s.Budget.Tolerance
	slack := tolerance * gapDivisor(value, first)
	slowed := m.last-value <= slowFall*slack || value <= tolerance*leastScale*min(first, 1)
	floorInDoubt := value < m.floor-slack || !m.optimal && value <= m.floor+slack
	risen := value > first+math.Abs(first)
	m.last = value
	if (slowed || ending) && floorInDoubt && !risen {
		reached, err := m.solve(theta, first, value-slack)
		if err != nil {
			return err
		}
		m.floor, m.optimal, m.cause = reached.Loss, reached.Converged, reached.Cause
	}
	s.Report.Cause = m.cause
	if gap := max(value-m.floor, 0) / gapDivisor(m.floor, first); m.optimal || gap > tolerance {
		s.Report.Gap, s.Report.Converged = gap, gap <= tolerance
	}
	return nil
}

// gapDivisor returns |F*|, unless that is zero but for rounding.
func gapDivisor(optimum, first float64) float64 {
	unit := min(math.Abs(first), 1) // a start can be worse by any factor
	if math.Abs(optimum) <= rounding*unit {
		return max(leastScale*unit, math.SmallestNonzeroFloat64)
	}
	return math.Abs(optimum)
}
