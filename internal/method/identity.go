package method

import (
	"cmp"
	"slices"

	"github.com/sgd/sgd/internal/loop"
)

// Checkpoints of every format hold these probes, so their formulas must not change.
var probeSteps = []int{1, 2, 3, 10, 100, 1e3, 1e4, 1e5, 1e6}

// Identify describes what runs and streams have in common. The schedule is nil if the user's was.
func (p *Problem) Identify(schedule *Schedule, horizon int) loop.Identity {
	id, penalty := loop.NewIdentity(), &p.Penalty
	id.Fact("seed", p.Settings.Seed)
	id.Probes["penalty"] = slices.Concat(
		loop.Sketch(penalty.L1), loop.Sketch(penalty.L2), loop.Sketch(penalty.Lower), loop.Sketch(penalty.Upper))
	id.Probes["average"], id.Probes["schedule"] = nil, nil
	if averager := p.Settings.Averager(horizon); averager != nil {
		for _, t := range probeSteps {
			id.Probes["average"] = append(id.Probes["average"], averager.Share(t, 1/float64(t)))
		}
	}
	id.Fact("schedule")
	if schedule != nil && schedule.Engine != nil {
		id.Fact("schedule", schedule.Name)
	} else if schedule != nil {
		id.Probes["schedule"] = schedule.probe(p.Dim, horizon)
	}
	return id
}

// probe returns the path of a fresh stepper under made-up gradients.
func (s *Schedule) probe(dim, horizon int) (path []float64) {
	stepper, err := s.stepper(dim, horizon)
	if err != nil {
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

// identify describes the run as it was asked for, so that a checkpoint of another is refused.
func (r *Run) identify(p *Problem, schedule *Schedule, plan *Plan) (loop.Identity, error) {
	const fewRows = 64
	s := &p.Settings
	id, batch := p.Identify(schedule, r.Budget.Steps), r.epochs.Batch
	if plan != nil {
		batch = s.BatchSize
	}
	if plan != nil && r.schedule != nil {
		id.Fact("planned budget", s.Iterations, s.Epochs)
	}
	id.Fact("kind", "run")
	id.Fact("number of rows", p.Rows, p.Env.Group.Size())
	id.Fact("number of parameters", p.Dim)
	id.Fact("batch size", batch, s.LocalSteps)
	id.Fact("sampling", int(s.Order))
	id.Probes["start"] = loop.Sketch(p.Start)

	id.Probes["preconditioner"], id.Probes["objective or data"] = nil, nil
	if _, learns := s.Preconditioner.(interface{ State() loop.State }); s.Preconditioner != nil && !learns {
		ones := slices.Repeat([]float64{1}, p.Dim)
		s.Preconditioner.Precondition(ones, p.Start, 1)
		id.Probes["preconditioner"] = loop.Sketch(ones)
	}
	grad, few := make([]float64, p.Dim), p.Sample(fewRows)
	once, err1 := p.Evaluate(nil, p.Start, few)
	twice, err2 := p.Evaluate(nil, p.Start, few)
	value, err3 := p.Evaluate(grad, p.Start, nil)
	if once == twice { // an objective that draws its own random numbers cannot be recognised
		id.Probes["objective or data"] = append(loop.Sketch(grad), value)
	}
	return id, cmp.Or(err1, err2, err3)
}
