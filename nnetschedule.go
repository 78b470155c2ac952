package sgd

import (
	"cmp"
	"context"
	"math"
)

// DefaultSchedule returns Adam with weight decay, whose rate warms up for a tenth
// of the run and then falls to zero. The rate, and the batch size and epochs that
// the settings leave open, follow from the size of the net and of the data.
//
// If the settings have no budget, it first makes trial runs on some of the rows,
// and picks the decay and the number of epochs that predict the others best.
// There are no trials on a cluster or from a warm start, and no decay if the
// network has a penalty or the settings a Tolerance.
func (o *NetworkObjective) DefaultSchedule(ctx context.Context, settings *Settings) (StepSchedule, error) {
	plan := o.plan(settings)
	if !settings.budgeted() && o.data.Cluster == nil && o.warm == nil {
		plan = o.tune(ctx, plan, settings)
		if ctx.Err() != nil && settings.Checkpoint != nil {
			return nil, ctx.Err() // the plan is unfinished, so a resumed run would not match it
		}
	}
	plan.fill(settings)
	return plan.schedule(settings), nil
}

// A netPlan is a way to train a network.
type netPlan struct {
	rows, batch, epochs int
	rate, decay         float64
}

// plan returns the rules of thumb. Their constants were chosen on validation rows
// of tables, images and simulated data.
func (o *NetworkObjective) plan(s *Settings) netPlan {
	p, n := o.problem, float64(o.rows)
	used, inputs := p.Inputs()
	usual := min(12*math.Ceil(math.Sqrt(n)/20), 252)            // a multiple of the kernels' tile
	usual = max(usual, min(float64(used)/max(inputs, 1), n/32)) // sparse rows cost far less than the update
	plan := netPlan{rows: o.rows, batch: min(cmp.Or(s.BatchSize, int(usual)), o.rows)}
	if s.Sampling == FullBatch {
		plan.batch = o.rows
	}
	batch := float64(plan.batch)

	const leastSteps = 500
	plan.epochs = int(math.Ceil(max(1000/math.Cbrt(max(n, 100)), leastSteps*batch/n)))

	widest := max(inputs, 16)
	for _, units := range p.Sizes[1:] {
		widest = max(widest, float64(units))
	}
	plan.rate = 0.14 * math.Sqrt(min(batch/usual, 2)/widest)
	if o.activation == Sigmoid {
		plan.rate *= 3 // its slope is at most a quarter
	}

	// Adam divides by the gradient's noise, which falls like 1/√batch, so this acts
	// as a prior of one width for any n. Few inputs leave little room to overfit.
	if p.HiddenL2 == 0 && p.OutputL2 == 0 && s.Tolerance == 0 {
		plan.decay = 100 * math.Sqrt(batch) / n * math.Pow(min(inputs/30, 1), 2)
	}
	return plan.times(1, 1)
}

// times returns the plan with its decay and epochs multiplied.
func (p netPlan) times(decay float64, epochs int) netPlan {
	const maxShrink = 0.2 // the share of θ that one step's decay may take away
	p.decay, p.epochs = min(decay*p.decay, maxShrink/p.rate), epochs*p.epochs
	return p
}

// fill sets what the settings leave open.
func (p netPlan) fill(s *Settings) {
	if !s.budgeted() {
		s.Epochs = p.epochs
	}
	if s.Sampling != FullBatch {
		s.BatchSize = p.batch
	}
}

// schedule returns the plan's rule for the budget in the settings.
func (p netPlan) schedule(s *Settings) Adam {
	steps := cmp.Or(float64(s.Iterations), math.MaxInt32)
	if s.Epochs > 0 {
		steps = min(steps, float64(s.Epochs)*math.Ceil(float64(p.rows)/float64(p.batch)))
	}
	// A vast budget is a caller's way to leave the stopping to an observer.
	const longestWarmup = 2000
	return Adam{Rate: Warmup{Rate: LinearDecay{From: p.rate}, Steps: int(min(steps/10, longestWarmup))}, WeightDecay: p.decay}
}
