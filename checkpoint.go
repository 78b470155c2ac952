package sgd

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/floats/scalar"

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

func (o *optimizer) save() error {
	c := &o.checkpoints
	if c.Checkpointer == nil || c.step == o.t {
		return nil
	}
	state := o.state()
	state["identity"] = identityState(c.identity)
	current, err := loop.Encode(state)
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
	if _, err := loop.Encode(o.state()); err != nil {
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
		c.previous, err = loop.Encode(o.state())
		maps.DeleteFunc(saved, func(name string, _ []byte) bool { return !strings.HasPrefix(name, "identity/") })
		maps.Copy(c.previous, saved)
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

// identify describes the run by how its parts behave, which also covers those
// that are functions, and does not change when a later release adds a field.
func (o *optimizer) identify(schedule StepSchedule) (map[string][]float64, error) {
	p, s := o.problem, &o.settings
	identity := map[string][]float64{
		"number of rows":       {float64(p.Rows >> 12), float64(p.Rows & 0xfff), float64(o.group.Size())},
		"number of parameters": digits(p.Dim),
		"seed":                 {float64(loop.Hash(s.Seed) & 0xfff), float64(loop.Hash(s.Seed) >> 52), float64(s.Seed & 0xfff)},
		"batch size":           {float64(cmp.Or(o.method.epochs.Batch, s.BatchSize)), float64(s.LocalSteps)},
		"sampling":             {float64(s.Sampling)},
		"start":                sketch(o.start),
		"penalty":              slices.Concat(sketch(p.Penalty.L1), sketch(p.Penalty.L2), sketch(p.Penalty.Lower), sketch(p.Penalty.Upper)),
		"schedule":             probeSchedule(schedule, p.Dim, o.method.budget),
		"average":              probeAverage(s.Averaging, o.method.budget),
		"preconditioner":       nil,
	}
	if _, learns := s.Preconditioner.(Stateful); s.Preconditioner != nil && !learns {
		ones := slices.Repeat([]float64{1}, p.Dim)
		s.Preconditioner.Precondition(ones, o.start, 1)
		identity["preconditioner"] = sketch(ones)
	}

	// An objective that draws its own random numbers cannot be recognised.
	grad, few := make([]float64, p.Dim), p.Sample(64)
	once, err1 := p.Evaluate(nil, o.start, few)
	twice, err2 := p.Evaluate(nil, o.start, few)
	value, err3 := p.Evaluate(grad, o.start, nil)
	if identity["objective or data"] = nil; once == twice {
		identity["objective or data"] = append(sketch(grad), value)
	}
	return identity, cmp.Or(err1, err2, err3)
}

// digits splits a count into numbers small enough for checkIdentity to tell apart.
func digits(n int) []float64 { return []float64{float64(n >> 12), float64(n & 0xfff)} }

// sketch returns two norms of x, each with random weights, and its sum.
func sketch(x []float64) []float64 {
	sums := make([]float64, 3)
	for j, v := range x {
		if weight := float64(loop.Hash(uint64(j))>>40) / (1 << 24); finite(v) {
			sums[0] += weight * math.Abs(v)
			sums[1] += (1 - weight) * math.Abs(v)
			sums[2] += max(v, 0)
		}
	}
	return sums
}

var probeSteps = []int{1, 2, 3, 10, 100, 1e3, 1e4, 1e5, 1e6}

// probeSchedule returns the path of a fresh stepper under made-up gradients.
func probeSchedule(schedule StepSchedule, dim, horizon int) (path []float64) {
	if schedule == nil {
		return nil
	}
	stepper, err := startStepper(schedule, dim, horizon)
	if err != nil { // it has an engine of its own, whose state tells it apart
		return nil
	}
	theta, grad := slices.Repeat([]float64{1}, dim), make([]float64, dim)
	for k, t := range probeSteps {
		before := theta[0]
		grad[0] = 1 / float64(1+k*k)
		path = append(path, stepper.Step(theta, grad, t), theta[0]-before)
	}
	return path
}

func probeAverage(averaging Averaging, horizon int) (shares []float64) {
	if averager, _ := newAverager(averaging, horizon); averager != nil {
		for _, t := range probeSteps {
			shares = append(shares, averager.Share(t, 1/float64(t)))
		}
	}
	return shares
}

func identityState(identity map[string][]float64) State {
	state := State{}
	for name, values := range identity {
		state[name] = &values
	}
	return state
}

// checkIdentity allows for the rounding of another kind of CPU.
func checkIdentity(saved map[string][]byte, identity map[string][]float64) error {
	alike := func(a, b float64) bool { return scalar.EqualWithinRel(a, b, 1e-5) || !finite(a) && !finite(b) }
	var differ []string
	for _, name := range slices.Sorted(maps.Keys(identity)) {
		var was []float64
		if loop.Decode(saved, State{"identity": State{name: &was}}) != nil || !floats.EqualFunc(was, identity[name], alike) {
			differ = append(differ, name)
		}
	}
	if differ != nil {
		return fmt.Errorf("sgd: the checkpoint is of another run, which differs in its %s; delete it or use another", strings.Join(differ, ", "))
	}
	return nil
}
