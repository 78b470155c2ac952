package sgd

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/floats/scalar"

	"github.com/sgd/sgd/internal/loop"
)

// identify describes the run, so that a checkpoint of another is refused. It goes
// by how the parts behave, which covers those that are functions, and does not
// change when a later release adds a field.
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

// sketch returns three sums that tell vectors apart, and that rounding hardly changes.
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
