package loop

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A Watch shows a run to its observer. If any rank has an observer, all have a Watch.
type Watch struct {
	Every int // steps
	// Show is given the mean loss of the batches since its last call. It returns
	// whether to stop, and any θ that is to be the solution.
	Show func(loss float64) (stop bool, keep []float64, err error)

	Spent  time.Duration // the observer's time
	recent Mean
}

func (w *Watch) due(step int) int {
	if w == nil {
		return math.MaxInt
	}
	return step + min(w.Every-step%w.Every, math.MaxInt-step)
}

// Begin shows the run to the observer before its first step.
func (s *Supervisor) Begin() { s.Err = s.observe() }

// observe shows the run to the observer if that is due. The last step always is,
// so that it can still be kept.
func (s *Supervisor) observe() error {
	w, group := s.Watch, s.Env.Group
	if w == nil || s.Step%w.Every != 0 && s.reason() == "" {
		return nil
	}
	began := time.Now()
	defer func() { w.Spent += time.Since(began) }()
	if err := s.readFinite(); err != nil {
		return err
	}
	stop, offer, err := w.Show(w.recent.Take())
	if err != nil {
		return err
	}
	keep := offer != nil
	if err := group.Any(&stop, &keep); err != nil {
		return err
	}
	if stop {
		s.Stop = cmp.Or(s.reason(), Stopped)
	}
	if !keep {
		return nil
	}
	offers, err := group.Gather(offer)
	if err == nil {
		s.kept = offers[slices.IndexFunc(offers, func(theta []float64) bool { return len(theta) > 0 })]
	}
	return err
}
