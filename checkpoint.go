package sgd

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sgd/sgd/internal/loop"
)

// A Checkpointer keeps a run's state, so that a later call of Optimize with the
// same arguments goes on from there and ends on the same bits. Package store has one.
// The rank is 0 except on a cluster, where each rank has a state of its own.
type Checkpointer interface {
	// Due reports whether to save now. It is asked every few milliseconds, between
	// steps. A run also saves when it ends, or is cancelled between steps.
	Due(step int) bool
	// Save replaces the saved state, or else leaves the old one whole.
	Save(rank int, state map[string][]byte) error
	// Load returns the saved state, or nil if there is none.
	Load(rank int) (map[string][]byte, error)
}

// Stateful is a Stepper, Preconditioner or Observer that a checkpoint can save.
type Stateful interface {
	State() State
}

// State names the variables that a checkpoint reads and, on resuming, overwrites.
// A value is a pointer to an int, a uint64, a float64 or a bool; a slice of
// float64, float32, int, int32 or byte, whose length is fixed; a pointer to such
// a slice, whose length is not; or another State.
type State = map[string]any

// State implements Stateful.
func (all Observers) State() State {
	state := State{}
	for _, observer := range all {
		if s, ok := observer.(Stateful); ok && !isNil(s) {
			state[strconv.Itoa(len(state))] = s.State()
		}
	}
	return state
}

// checkStateful refuses a stepper that a checkpoint would have to save, but cannot.
func (s *Settings) checkStateful(stepper Stepper) error {
	if _, ok := stepper.(Stateful); stepper != nil && !ok && s.Checkpoint != nil {
		return fmt.Errorf("sgd: Settings.Checkpoint is set, but the stepper %T cannot be saved: it is not Stateful", stepper)
	}
	return nil
}

// checkpoints is the loop's side of the Checkpointer.
type checkpoints struct {
	Checkpointer
	identity map[string][]float64 // what makes this run this run

	// A job may die when only some ranks have saved, so on a cluster each save
	// also holds the one before it.
	previous map[string][]byte
	step     int // of the last save
}

const previousPrefix = "previous/"

func (c *checkpoints) due(step int) bool { return c.Checkpointer != nil && c.Due(step) }

func (o *optimizer) state() State {
	g, m, r := &o.guard, &o.monitor, &o.report
	state := State{
		"t": &o.t, "passes": &o.passes, "method": o.method.State(), "kept": &o.watch.kept,
		"report":   State{"loss": &r.Loss, "gap": &r.Gap, "converged": &r.Converged, "stalled": &r.Stalled},
		"guard":    State{"next": &g.next, "before": &g.before, "lowest": &g.lowest},
		"observer": Observers{o.settings.Observer}.State(),
	}
	if m.next != math.MaxInt {
		state["monitor"] = State{"next": &m.next, "last": &m.last, "floor": &m.floor, "optimal": &m.optimal}
	}
	if s, ok := o.settings.Preconditioner.(Stateful); ok {
		state["preconditioner"] = s.State()
	}
	return state
}

func (o *optimizer) encode() (map[string][]byte, error) {
	state := o.state()
	state["identity"] = identityState(o.checkpoints.identity)
	return loop.Encode(state)
}

func (o *optimizer) save() error {
	c := &o.checkpoints
	if c.Checkpointer == nil || c.step == o.t {
		return nil
	}
	current, err := o.encode()
	if err != nil {
		return err
	}
	saved := maps.Clone(current)
	for name, data := range c.previous {
		saved[previousPrefix+name] = data
	}
	if c.step = o.t; o.group != nil {
		c.previous = current
	}
	if err := c.Save(o.group.Rank(), saved); err != nil {
		return fmt.Errorf("sgd: saving a checkpoint at step %d: %w", o.t, err)
	}
	return nil
}

// resume restores the latest state that every rank has, if there is one.
func (o *optimizer) resume(schedule StepSchedule) (err error) {
	c := &o.checkpoints
	if c.Checkpointer = o.settings.Checkpoint; c.Checkpointer == nil {
		return nil
	}
	if _, err := o.encode(); err != nil {
		return err
	}
	if c.identity, err = o.identify(schedule); err != nil {
		return err
	}
	saved, err := c.Load(o.group.Rank())
	if err != nil {
		return fmt.Errorf("sgd: loading a checkpoint: %w", err)
	}
	previous := map[string][]byte{}
	for name, data := range saved {
		if name, ok := strings.CutPrefix(name, previousPrefix); ok {
			previous[name] = data
		}
	}
	if saved != nil {
		if err := checkIdentity(saved, c.identity); err != nil {
			return err
		}
	}

	steps, err := o.group.Gather([]float64{float64(savedStep(saved))})
	if err != nil {
		return err
	}
	if c.step = int(slices.Min(slices.Concat(steps...))); savedStep(saved) != c.step {
		saved = previous
	}
	if savedStep(saved) != c.step {
		return errors.New("sgd: the ranks' checkpoints are from different steps; one is missing or out of date")
	}
	if c.step == 0 {
		return nil
	}
	if err := loop.Decode(saved, o.state()); err != nil {
		return fmt.Errorf("sgd: the checkpoint is of another run: %w", err)
	}
	if len(o.watch.kept) == 0 {
		o.watch.kept = nil
	}
	if o.group != nil {
		c.previous, err = o.encode()
	}
	return err
}

// savedStep returns the step of a saved state, or 0 if there is none.
func savedStep(saved map[string][]byte) (t int) {
	if loop.Decode(saved, State{"t": &t}) != nil {
		return 0
	}
	return t
}
