package loop

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
)

// A Checkpointer is sgd.Checkpointer.
type Checkpointer interface {
	Due(step int) bool
	Save(rank int, state map[string][]byte) error
	Load(rank int) (map[string][]byte, error)
}

// format is the version of a checkpoint's entries, which docs/architecture.md lists.
const format = 2

// Checkpoints are a Supervisor's side of a Checkpointer.
type Checkpoints struct {
	Checkpointer
	Identity Identity
	// Print, unless it is nil, returns a Fingerprint of the objective near θ. One that is alike at the start may differ there.
	Print func(theta []float64) []float64
	// Owned is the caller's state, without which the run cannot go on: an observer's, or a stream's rows.
	Owned func() State
	// Plan is what was chosen on the user's behalf. The caller reads it before it makes the method.
	Plan State
	// Later is the caller's state that it can read only some time after the run has resumed.
	Later State

	loaded map[string][]byte
	step   int // of the last save

	// A job may die when only some ranks have saved, so on a cluster each save
	// also holds the one before it.
	previous map[string][]byte
}

const previousPrefix = "previous/"

// Load returns this rank's checkpoints, with whatever was saved.
func Load(c Checkpointer, env *Env) (*Checkpoints, error) {
	loaded, err := c.Load(env.Group.Rank())
	if err != nil {
		return nil, fmt.Errorf("sgd: loading a checkpoint: %w", err)
	}
	if v := formatOf(loaded); v > format {
		return nil, fmt.Errorf("sgd: the checkpoint has format %d, and this release reads up to %d; use a newer one", v, format)
	}
	return &Checkpoints{Checkpointer: c, loaded: loaded}, nil
}

// Format returns that of the loaded checkpoint, or 0 if there was none.
func (c *Checkpoints) Format() int { return formatOf(c.loaded) }

func formatOf(saved map[string][]byte) int {
	v := min(len(saved), 1) // the first format did not give its number
	decodeSome(saved, State{"format": &v})
	return v
}

func stepOf(saved map[string][]byte) (t int) {
	decodeSome(saved, State{"t": &t})
	return t
}

// Check refuses a loaded checkpoint that is of another run.
func (c *Checkpoints) Check(seed uint64) error { return c.Identity.check(c.loaded, seed) }

// Read fills in the state from the loaded checkpoint, and reports whether it was all there.
// Once the run has resumed, only Plan and Later are left to read.
func (c *Checkpoints) Read(state State) bool { return Decode(c.loaded, state) == nil }

// ReadSome is Read for those variables that the checkpoint has.
func (c *Checkpoints) ReadSome(state State) { decodeSome(c.loaded, state) }

// essential names what a run goes on from, in any release.
func (s *Supervisor) essential() State {
	return State{"theta": s.Final, "average": s.Average, "averager": s.Averager}
}

// optional names what a run can do without.
func (s *Supervisor) optional() State {
	r := &s.Report
	return State{
		"t": &s.Step, "passes": &s.Passes, "kept": &s.kept,
		"report": State{"loss": &r.Loss, "gap": &r.Gap, "converged": &r.Converged, "stalled": &r.Stalled},
		"guard":  s.guard.state(), "monitor": s.Monitor.state(),
	}
}

func (s *Supervisor) encode() (map[string][]byte, error) {
	if err := s.read(); err != nil {
		return nil, err
	}
	c := s.checkpoints
	state := State{"format": new(format), "identity": c.Identity.state(), "plan": c.Plan, "private": s.Method.State(),
		"later": c.Later, "tolerance": &s.Env.Tolerance}
	if c.Print != nil && s.Step > 0 {
		state["sample"] = c.Print(s.Final)
	}
	for _, part := range []State{s.essential(), s.optional(), c.Owned()} {
		maps.Copy(state, part)
	}
	return Encode(state)
}

// saveProgress saves a run that has checkpoints, and has taken a step since the last.
func (s *Supervisor) saveProgress() error {
	if s.checkpoints == nil || s.checkpoints.step == s.Step {
		return nil
	}
	write, err := s.Snapshot()
	if err != nil {
		return err
	}
	return write()
}

// Snapshot takes a checkpoint, and returns the function that writes it. That does not touch the run.
func (s *Supervisor) Snapshot() (write func() error, err error) {
	c, step := s.checkpoints, s.Step
	current, err := s.encode()
	if err != nil {
		return nil, err
	}
	saved := maps.Clone(current)
	for name, data := range c.previous {
		saved[previousPrefix+name] = data
	}
	c.step = step
	if s.Env.Group != nil {
		c.previous = current
	}
	return func() error {
		if err := c.Save(s.Env.Group.Rank(), saved); err != nil {
			return fmt.Errorf("sgd: saving a checkpoint at step %d: %w", step, err)
		}
		return nil
	}, nil
}

// A Builder makes the job's method afresh, at a step and from its iterates.
type Builder func(step int, from Iterates) (Method, error)

// Resume makes the run save to c, and restores the latest state that every rank has.
// If the method's private state does not fit, it is rebuilt. Format 1 held θ only in
// that state, which a method from original can read.
func (s *Supervisor) Resume(c *Checkpoints, rebuild, original Builder) error {
	s.checkpoints = c
	if _, err := s.encode(); err != nil { // so that a state that cannot be saved is found now
		return err
	}
	if err := c.Check(s.Env.Seed); err != nil {
		return err
	}
	saved, err := c.common(s.Env)
	if err != nil || len(saved) == 0 {
		return err
	}
	if formatOf(saved) == 1 {
		if saved, err = s.fromFormat1(saved, original); err != nil {
			return err
		}
	}
	if saved, err = s.withNewVariables(saved); err != nil {
		return err
	}
	if err := s.restore(saved, rebuild); err != nil {
		return err
	}
	if s.Env.Group != nil {
		c.previous, err = s.encode()
	}
	return err
}

// withNewVariables adds those that a stream has gained since it was saved, as they start. A run is rebuilt instead.
func (s *Supervisor) withNewVariables(saved map[string][]byte) (map[string][]byte, error) {
	if !s.endless() {
		return saved, nil
	}
	whole, err := Encode(State{"private": s.Method.State(), "source": s.checkpoints.Owned()["source"]})
	maps.Copy(whole, saved)
	return whole, err
}

// common returns this rank's state at the latest step that every rank has saved.
func (c *Checkpoints) common(env *Env) (map[string][]byte, error) {
	saved := c.loaded
	c.loaded = maps.Clone(saved)
	maps.DeleteFunc(c.loaded, func(name string, _ []byte) bool {
		return !strings.HasPrefix(name, "plan/") && !strings.HasPrefix(name, "later/")
	})
	steps, err := env.Group.Gather([]float64{float64(stepOf(saved))})
	if err != nil {
		return nil, err
	}
	c.step = int(slices.Min(slices.Concat(steps...)))
	if stepOf(saved) == c.step {
		return saved, nil
	}
	previous := map[string][]byte{}
	for name, data := range saved {
		if name, ok := strings.CutPrefix(name, previousPrefix); ok {
			previous[name] = data
		}
	}
	if stepOf(previous) != c.step {
		return nil, errors.New("sgd: the ranks' checkpoints are from different steps; one is missing or out of date")
	}
	return previous, nil
}

func (s *Supervisor) restore(saved map[string][]byte, rebuild Builder) error {
	decodeSome(saved, s.optional())
	if len(s.kept) == 0 {
		s.kept = nil
	}
	err := Decode(saved, s.checkpoints.Owned())
	if s.Step > 0 {
		err = cmp.Or(err, Decode(saved, s.essential()))
	}
	if err != nil {
		return NotThisRun("has other variables (%v)", err)
	}
	if s.Step == 0 {
		return nil
	}
	was, printed := floatsOf(saved, "sample")
	if c := s.checkpoints; printed && c.Print != nil && !floats.EqualFunc(was, c.Print(s.Final), samePrint) {
		return OtherRun{"objective or data"}
	}
	if !s.endless() && s.Step > s.Budget.Steps {
		return NotThisRun("has taken %d steps where this one may take %d", s.Step, s.Budget.Steps)
	}
	s.guard.keep(s.Final, s.Average)
	retuned := s.retune(saved)
	if !retuned || !s.Solver {
		if fits, err := s.restorePrivate(saved); err != nil || fits {
			return err
		}
	}
	s.Method, err = rebuild(s.Step, s.LastGood())
	return err
}

// retune reports whether the run was saved under another tolerance, and if so forgets the verdicts of that one.
func (s *Supervisor) retune(saved map[string][]byte) bool {
	was := s.Env.Tolerance
	if Decode(saved, State{"tolerance": &was}) != nil && s.Report.Converged && s.Env.Tolerance > 0 {
		was = max(was, s.Report.Gap) // format 1 has only the gap that was reached
	}
	if was == s.Env.Tolerance {
		return false
	}
	s.Report.Converged, s.Report.Stalled = false, false
	if s.Monitor != nil {
		s.Monitor.optimal = false
	}
	return true
}

// restorePrivate reports whether the method's private state was all there, on
// every rank, and gives the saved θ.
func (s *Supervisor) restorePrivate(saved map[string][]byte) (fits bool, err error) {
	const tolerance = 1e-9 // for the rounding of another kind of CPU
	misfit := Decode(saved, State{"private": s.Method.State()}) != nil
	if err := s.Env.Group.Any(&misfit); err != nil || misfit {
		return false, err
	}
	if err := s.read(); err != nil {
		return false, err
	}
	misfit = !floats.EqualApprox(s.Final, s.guard.good.Theta, tolerance)
	err = s.Env.Group.Any(&misfit)
	return !misfit, err
}
