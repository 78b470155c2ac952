package sgd

import (
	"context"
	"fmt"
	"math"
)

// A streamGuard follows a stream's loss, and keeps iterates to fall back on.
type streamGuard struct {
	total, recent  runningMean // the loss over all rows, and since the last look
	before         float64     // the latter at the last look
	scale          float64     // the largest loss that the start is known to have had
	next           int         // the step of the next look
	final, average []float64
}

// checkDivergence ends a stream whose loss on the latest rows is beyond recovery.
// Now and then it keeps the iterates, if they look sound.
func (s *Stream[Chunk, Model]) checkDivergence(loss float64, rows []int) error {
	const blowUp, mostSteps = 1e12, 1 << 14
	g, t := &s.guard, s.driver.T
	if loss > blowUp*max(g.scale, 1) {
		first := s.problem.Add(make([]float64, len(s.start)), s.start, rows, 0, false) / float64(len(rows))
		g.scale = max(g.scale, math.Abs(first))
	}
	sound := finite(loss) && loss <= blowUp*max(g.scale, 1)
	g.total.add(loss, len(rows))
	if g.recent.add(loss, len(rows)); sound && t >= g.next {
		theta, average := s.read()
		mean := g.recent.take()
		if sound = finite(theta...); sound && mean <= g.before+math.Abs(g.before) {
			g.final, g.average = theta, average
		}
		g.before, g.next = mean, t+min(t, max(len(theta), mostSteps))
	}
	if !sound {
		return fmt.Errorf("%w: by step %d, the loss is %.4g; lower the rate, scale the inputs, or use a nil schedule", ErrDiverged, t, loss)
	}
	return nil
}

// losses returns the averaged model's loss on chunks of one row each. No rows may be waiting.
func (s *Stream[Chunk, Model]) losses(ctx context.Context, rows []Chunk) (losses []float64, err error) {
	defer s.take()()
	defer s.source.release()
	for _, row := range rows {
		if _, err := s.source.offer(ctx, row); err != nil {
			return nil, err
		}
		s.source.hold(0, 1)
	}
	s.stepping.Lock()
	defer s.stepping.Unlock()
	if err := s.bind(); err != nil {
		return nil, err
	}
	_, average := s.read()
	grad := make([]float64, len(average))
	for i := range rows {
		losses = append(losses, s.problem.Add(grad, average, []int{i}, 0, false))
	}
	return losses, nil
}
