package mlp

import (
	"cmp"
	"context"
	"math"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/method"
	engines "github.com/sgd/sgd/internal/method/engine"
)

// Plan returns a way to train the net with Adam. If the settings have no budget and
// there is a trainer, trials choose the decay and the epochs.
func (p *Problem) Plan(ctx context.Context, s *method.Settings, trainer Trainer) method.Plan {
	plan := p.rulesOfThumb(s)
	if !s.Budgeted() && trainer != nil {
		plan = p.tune(ctx, plan, s, trainer)
	}
	return p.withWarmup(plan, s)
}

// rulesOfThumb has constants that were chosen on validation rows of tables, images and simulated data.
func (p *Problem) rulesOfThumb(s *method.Settings) method.Plan {
	n := float64(p.total)
	used, inputs := p.inputs()
	usual := min(12*math.Ceil(math.Sqrt(n)/20), 252)            // a multiple of the kernels' tile
	usual = max(usual, min(float64(used)/max(inputs, 1), n/32)) // sparse rows cost far less than the update
	plan := method.Plan{Rule: method.Adam, Batch: min(cmp.Or(s.BatchSize, int(usual)), p.total)}
	if s.Order == engines.FullBatch {
		plan.Batch = p.total
	}
	batch := float64(plan.Batch)

	const leastSteps = 500
	plan.Epochs = int(math.Ceil(max(1000/math.Cbrt(max(n, 100)), leastSteps*batch/n)))

	widest := max(inputs, 16)
	for _, units := range p.Sizes[1:] {
		widest = max(widest, float64(units))
	}
	plan.Rate = 0.14 * math.Sqrt(min(batch/usual, 2)/widest)
	if p.Activation == simd.Sigmoid {
		plan.Rate *= 3 // its slope is at most a quarter
	}

	// Adam divides by the gradient's noise, which falls like 1/√batch, so this acts
	// as a prior of one width for any n. Few inputs leave little room to overfit.
	if p.HiddenL2 == 0 && p.OutputL2 == 0 && s.Tolerance == 0 {
		plan.WeightDecay = 100 * math.Sqrt(batch) / n * math.Pow(min(inputs/30, 1), 2)
	}
	return times(plan, 1, 1)
}

// times returns the plan with its decay and epochs multiplied.
func times(plan method.Plan, decay float64, epochs int) method.Plan {
	const maxShrink = 0.2 // the share of θ that one step's decay may take away
	plan.WeightDecay = min(decay*plan.WeightDecay, maxShrink/plan.Rate)
	plan.Epochs *= epochs
	return plan
}

// withWarmup returns the plan with a warm-up for a tenth of its steps under the settings.
func (p *Problem) withWarmup(plan method.Plan, given *method.Settings) method.Plan {
	const longestWarmup = 2000 // a vast budget is a caller's way to leave the stopping to an observer
	s := plan.Fill(*given)
	steps := cmp.Or(float64(s.Iterations), math.MaxInt32)
	if s.Epochs > 0 {
		steps = min(steps, float64(s.Epochs)*math.Ceil(float64(p.total)/float64(plan.Batch)))
	}
	plan.Warmup = int(min(steps/10, longestWarmup))
	return plan
}
