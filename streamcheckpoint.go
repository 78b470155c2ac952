package sgd

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sgd/sgd/internal/loop"
)

// Checkpoint saves the stream to Settings.Checkpoint, together with the caller's
// position in its input, such as an offset. A stream made later with the same
// arguments goes on from there, and ends on the same bits.
func (s *Stream[Chunk, Model]) Checkpoint(position string) error {
	defer s.take()()
	switch {
	case s.err != nil:
		return s.err
	case s.settings.Checkpoint == nil:
		return errors.New("sgd: Settings.Checkpoint is nil, so the stream has nowhere to save")
	case s.source.state() == nil && s.window.Len() > 0:
		return errors.New("sgd: a checkpoint cannot hold rows of your own objective, and some are waiting; call Flush first")
	}
	s.stepping.Lock() // an engine's State may ready its variables
	bytes, fed := []byte(position), uint64(s.Rows())
	state := s.state(&bytes, &fed)
	state["identity"] = identityState(s.identity)
	saved, err := loop.Encode(state)
	s.stepping.Unlock()
	if err == nil {
		err = s.settings.Checkpoint.Save(0, saved)
	}
	if err != nil {
		return fmt.Errorf("sgd: saving a checkpoint at row %d: %w", fed, err)
	}
	s.position = bytes
	return nil
}

// Position returns that of the latest checkpoint, or "" if there is none.
func (s *Stream[Chunk, Model]) Position() string {
	defer s.take()()
	return string(s.position)
}

func (s *Stream[Chunk, Model]) state(position *[]byte, fed *uint64) State {
	state := State{"position": position, "rows": fed, "source": s.source.state(), "window": s.window.State(), "t": &s.driver.T,
		"loss": State{"sum": &s.guard.total.sum, "rows": &s.guard.total.count}}
	if s.driver.T > 0 { // before that, the engine may yet be replaced
		state["method"] = s.driver.State()
	}
	if p, ok := s.settings.Preconditioner.(Stateful); ok {
		state["preconditioner"] = p.State()
	}
	return state
}

// resume restores the saved stream, if there is one.
func (s *Stream[Chunk, Model]) resume() error {
	settings, penalty := &s.settings, &s.problem.Penalty
	if settings.Checkpoint == nil {
		return nil
	}
	if err := settings.checkStateful(s.stepper); err != nil {
		return err
	}
	s.identity = map[string][]float64{
		"stream's model": s.source.identity(),
		"batch size":     {float64(settings.BatchSize), float64(settings.ShuffleBuffer)},
		"seed":           digits(int(loop.Hash(settings.Seed) >> 40)),
		"penalty":        slices.Concat(sketch(penalty.L1), sketch(penalty.L2), sketch(penalty.Lower), sketch(penalty.Upper)),
		"schedule":       probeSchedule(s.schedule, len(s.start), 0),
		"average":        probeAverage(settings.Averaging, 0),
	}
	saved, err := settings.Checkpoint.Load(0)
	if err != nil {
		return fmt.Errorf("sgd: loading a checkpoint: %w", err)
	} else if saved == nil {
		return nil
	}
	if err := checkIdentity(saved, s.identity); err != nil {
		return err
	}
	// The source's state decides which engine there is.
	var fed uint64
	if err = loop.Decode(saved, State{"source": s.source.state()}); err == nil {
		err = s.build()
	}
	if err == nil {
		s.driver.T = savedStep(saved)
		err = loop.Decode(saved, s.state(&s.position, &fed))
	}
	if err != nil {
		return fmt.Errorf("sgd: the checkpoint is of another stream: %w", err)
	}
	s.fed.Store(int64(fed))
	s.guard.final, s.guard.average = s.read()
	return nil
}
