package method

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/rule"
)

// Checkpoints of every format hold these probes, so their formulas must not change.
var probeSteps = []int{1, 2, 3, 10, 100, 1e3, 1e4, 1e5, 1e6}

// Identify describes what runs and streams have in common. The schedule is nil if the user's was.
func (p *Problem) Identify(schedule *Schedule, horizon int) loop.Identity {
	id, penalty := loop.NewIdentity(), &p.Penalty
	id.Fact("seed", p.Settings.Seed)
	id.Probes["penalty"] = slices.Concat(
		loop.Sketch(penalty.L1), loop.Sketch(penalty.L2), loop.Sketch(penalty.Lower), loop.Sketch(penalty.Upper))
	id.Prints["penalty"] = loop.Fingerprint(penalty.L1, penalty.L2, penalty.Lower, penalty.Upper)
	id.Probes["projection"] = nil
	if penalty.Project != nil {
		id.Probes["projection"] = probeProjection(penalty.Project, p.Dim)
	}
	if p.Family.Identify != nil {
		p.Family.Identify(id, horizon > 0)
	}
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
	if schedule != nil {
		id.Probes["schedule's rates"] = schedule.probeRates(p.Dim, horizon)
	}
	return id
}

// probeProjection returns where it takes points of many sizes.
func probeProjection(project func([]float64), dim int) (probe []float64) {
	theta := make([]float64, dim)
	for _, size := range []float64{1e-3, 1, 1e6} {
		for j := range theta {
			theta[j] = size * (3*loop.Uniform(j) - 1)
		}
		project(theta)
		probe = append(probe, loop.Sketch(theta)...)
	}
	return probe
}

// probeRates returns the schedule's rates, if it follows a Rate, at steps that are a few percent apart.
func (s *Schedule) probeRates(dim, horizon int) (rates []float64) {
	const growth, lastStep = 32, 1e6
	pace := s.Pace
	if s.Engine != nil {
		pace.SetHorizon(horizon)
	} else {
		stepper, _ := s.stepper(dim, horizon)
		built, ok := stepper.(*rule.Stepper)
		if !ok {
			return nil
		}
		pace = built.Pace
	}
	for t := 1; t <= lastStep; t += 1 + t/growth {
		rates = append(rates, pace.Rate.At(t))
	}
	return rates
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
	if rule.IsLazy(stepper) { // which that path does not show
		path = append(path, 1)
	}
	if _, ok := stepper.(rule.Wrapper); ok {
		path = append(path, s.probeWrapper(dim, horizon)...)
	}
	return path
}

// probeWrapper returns the moves of all coordinates, under gradients that rise through any limit and are zero at times.
func (s *Schedule) probeWrapper(dim, horizon int) (moves []float64) {
	const steps, firstSize, growth = 16, 1e-6, 10
	stepper, _ := s.stepper(dim, horizon) // which has started before
	theta, grad, move := slices.Repeat([]float64{1}, dim), make([]float64, dim), make([]float64, dim)
	for k := range steps {
		for j := range grad {
			grad[j] = firstSize * math.Pow(growth, float64(k)) * (1 + loop.Uniform(j)) * float64((j+k)%3)
		}
		copy(move, theta)
		stepper.Step(theta, grad, k+1)
		floats.Sub(move, theta)
		moves = append(moves, loop.Sketch(move)...)
	}
	return moves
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
		id.Fact("having a tolerance", s.Tolerance > 0) // on which a plan may depend
	}
	id.Fact("kind", "run")
	id.Fact("number of rows", p.Rows, p.Env.Group.Size())
	id.Fact("number of parameters", p.Dim)
	id.Fact("batch size", batch, s.LocalSteps)
	id.Fact("sampling", int(s.Order))
	id.Probes["start"] = loop.Sketch(p.Start)
	if p.Family.Identify == nil {
		id.Prints["start"] = loop.Fingerprint(p.Start)
	}

	id.Probes["preconditioner"], id.Probes["objective or data"] = nil, nil
	if _, learns := s.Preconditioner.(rule.Stateful); s.Preconditioner != nil && !learns {
		ones := slices.Repeat([]float64{1}, p.Dim)
		s.Preconditioner.Precondition(ones, p.Start, 1)
		id.Probes["preconditioner"], id.Prints["preconditioner"] = loop.Sketch(ones), loop.Fingerprint(ones)
	}
	grad, few := make([]float64, p.Dim), p.Sample(fewRows)
	once, err1 := p.Evaluate(nil, p.Start, few)
	twice, err2 := p.Evaluate(nil, p.Start, few)
	value, err3 := p.Evaluate(grad, p.Start, nil)
	if once == twice { // an objective that draws its own random numbers cannot be recognised
		id.Probes["objective or data"] = append(loop.Sketch(grad), value)
	}
	if once == twice && p.Family.Identify == nil {
		id.Prints["objective or data"] = p.fingerprintTerms(p.Start, 1, true)
	}
	if p.Family.Reidentify != nil {
		p.Family.Reidentify(&id, p.Start)
	}
	return id, cmp.Or(err1, err2, err3, p.Env.Ctx.Err())
}

// fingerprintSample is the loop.Checkpoints.Print of a user's objective. It is brief, as a cancelled run waits for it.
func (p *Problem) fingerprintSample(theta []float64) []float64 {
	const mostRows = 1 << 14
	return p.fingerprintTerms(theta, 1+p.Rows/mostRows, false)
}

// fingerprintTerms stands in for a hash of rows that only the user's objective can read. It takes
// their losses and gradients a little way from a point, where a zero or a symmetry may hide them.
// It reads one row in each stride and, if polls is set, gives up once the context ends.
func (p *Problem) fingerprintTerms(near []float64, stride int, polls bool) []float64 {
	const parts, nudge, blockRows = 16, 1e-3, 4096
	theta := slices.Clone(near)
	for j, x := range theta {
		theta[j] += nudge * (1 + loop.Uniform(j)) * cmp.Or(x, 1)
	}
	p.Penalty.Prox(theta, 0, nil)
	sizes, sums, rows := make([]float64, p.Dim+1), make([]float64, p.Dim+1), make([]int, 0, blockRows)
	for part := range parts {
		clear(sums)
		for i := part * stride; i < p.Rows; i += parts * stride {
			rows = append(rows, i)
			if len(rows) == blockRows || i+parts*stride >= p.Rows {
				sums[p.Dim] += p.Add(sums[:p.Dim:p.Dim], theta, rows, 0, polls)
				rows = rows[:0]
			}
		}
		for j, sum := range sums {
			sizes[j] += (1 + loop.Uniform(part)) * math.Abs(sum) // which cannot cancel down to rounding
		}
	}
	return loop.Fingerprint(sizes)
}
