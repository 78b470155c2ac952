package linear

import (
	"cmp"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
)

// A proposal is what a quadratic model of F says of the step that it suggests.
type proposal struct {
	gain    float64 // the step's
	gap     float64 // F − F*, with a margin
	prunes  bool    // the step zeroes a coefficient
	sampled bool    // the model's Hessian is from a sample
	secant  bool    // or from the last moves
}

// advance takes the step proposed, and learns from how it went.
func (s *Solver) advance(p proposal) error {
	s.recentre(s.step)
	if s.damping > 0 {
		s.damping = max(s.damping/5, leastDamping)
	}
	length, err := s.move()
	if err != nil {
		return err
	}
	if s.settled = length == 0; length > 0.5 && s.kinks == nil && p.gain < 0.01*s.scale() {
		if s.settled, err = s.curvatureHeld(); err != nil {
			return err
		}
	}
	progress := s.gain / p.gain
	s.gain = p.gain

	if s.at.value < s.lowest-resolution*s.scale() {
		s.lowest, s.idle = s.at.value, 0
	} else if !(progress > 2) {
		s.idle++
	}
	if p.sampled && (length < 0.5 || s.settled && progress > 0 && progress < 10) {
		s.effort *= 2
	}
	if p.secant {
		s.brisk = length > 0 && (s.steps < 5 || progress > 1.5)
		s.remember()
	}
	if s.damping == 0 || length > 0.3 {
		return nil
	}
	if p.gain > 1e-12*s.scale() { // the step ran into rows whose curvature it could not see
		s.damping = min(max(15*s.damping, 1e-6), 1)
	}
	return s.evaluate(s.at)
}

// curvatureHeld reports whether no row lost half of its curvature in the last
// move and still has some to lose.
func (s *Solver) curvatureHeld() (bool, error) {
	fading := make([]float64, 1)
	err := s.sweep(fading, len(s.Y), 0, func(sum []float64, b block) {
		before := b.of(s.trial.curvature, s.Outputs)
		for at, h := range b.of(s.at.curvature, s.Outputs) {
			if h < before[at]/2 && h > 0 {
				sum[0]++
			}
		}
	})
	return fading[0] == 0, err
}

// propose sets the step, in whichever way has lately been the cheaper.
func (s *Solver) propose(target float64) (proposal, error) {
	columns, complete := s.workingSet()
	switch {
	case s.directCost(len(columns)) <= max(cheapPasses, float64(s.iterations)):
		p, err := s.direct(columns)
		if !complete {
			p.gap = math.Inf(1)
		}
		return p, err
	case s.brisk:
		return s.secant()
	}
	return s.conjugate(target)
}

// workingSet returns the columns worth a place in a Hessian, and whether no other
// wants to move. With an L1 penalty they are those in use and as many again of
// those that pull hardest.
func (s *Solver) workingSet() (columns []int, complete bool) {
	if s.L1 == 0 {
		return sequence(min(s.X.Cols, maxDirect)), true // too many, if it is cut short
	}
	outputs, pull := s.Outputs, make([]float64, s.X.Cols)
	var idle []int
	for j, centre := range s.centre {
		for k, g := range s.at.grad[(1+j)*outputs:][:outputs] {
			pull[j] = max(pull[j], math.Abs(g-centre*s.at.grad[k]))
		}
		if largest(s.at.theta[(1+j)*outputs:][:outputs]) > 0 {
			columns = append(columns, j)
		} else if pull[j] > s.L1/2 {
			idle = append(idle, j)
		}
	}
	slices.SortFunc(idle, func(a, b int) int { return cmp.Compare(pull[b], pull[a]) })
	room := min(len(idle), max(len(columns)/2, 100))
	columns = append(columns, idle[:room]...)
	slices.Sort(columns)
	return columns, room == len(idle) || pull[idle[room]] <= s.L1
}

// recentre takes out of a step what the softmax cannot see: a change that all
// classes share. An L1 penalty has its own view of the coefficients' share.
func (s *shard) recentre(step []float64) {
	if !s.Softmax() {
		return
	}
	if s.L1 > 0 {
		step = step[:s.Outputs]
	}
	for row := range slices.Chunk(step, s.Outputs) {
		mean := simd.Sum(row) / float64(len(row))
		for k := range row {
			row[k] -= mean
		}
	}
}
