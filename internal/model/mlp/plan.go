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
	if s.Budgeted() || trainer == nil {
		return p.withWarmup(p.rulesOfThumb(s), s)
	}
	return p.withWarmup(p.tune(ctx, s, trainer), s)
}

// A recipe is how to train on one kind of input. Its constants were chosen on validation
// rows of tables, images, text and simulated data.
type recipe struct {
	epochs     func(rows float64) float64
	leastSteps float64
	rate       float64
	// decay gives the prior's precision for rows with so many inputs. Few leave little room to overfit.
	decay func(inputs float64) float64

	// Trials may cost so many multiply-adds, or else so many runs of the plan. They change
	// the decay by a factor, and do not trust a gain from that share of the rows.
	leastAllowance, trialRuns float64
	decayFactor, trim         float64
}

func (p *Problem) recipe() recipe {
	r := recipe{
		epochs: func(rows float64) float64 { return 1000 / math.Cbrt(max(rows, 100)) }, leastSteps: 500, rate: 0.14,
		decay:          func(inputs float64) float64 { return 100 * math.Pow(min(inputs/30, 1), 2) },
		leastAllowance: 2e11, trialRuns: 1, decayFactor: 3,
	}
	switch {
	case p.Embeddings != nil: // they learn fast, and the decay acts on one more matrix
		r.epochs = func(rows float64) float64 { return 300 / math.Cbrt(max(rows, 100)) }
		precision := 160.0
		if p.Activation != simd.ReLU { // small weights leave such units straight, and blind to interactions
			precision /= 4
		}
		r.decay = func(inputs float64) float64 { return precision * min(inputs/16, 1) }
		r.rate, r.leastAllowance, r.decayFactor, r.trim = 0.28, 3e10, 2, 0.1
		r.leastAllowance *= clamp(float64(len(p.Embeddings))/100, 1, 6) // a sample of a wide table says little of the whole
	case p.Used != nil: // a second look at a rare column mostly learns its noise
		r.epochs, r.leastSteps = func(float64) float64 { return 1 }, 100
		r.decay = func(float64) float64 { return 100 }
		r.leastAllowance, r.trialRuns = 5e10, 8 // so that no trial is on a sample, in which more columns are rare
	}
	return r
}

func (p *Problem) rulesOfThumb(s *method.Settings) method.Plan {
	const mostBatch = 252
	n, r := float64(cmp.Or(p.distinct, p.total)), p.recipe()
	used, inputs := p.inputs()
	usual := min(12*math.Ceil(math.Sqrt(n)/20), mostBatch) // a multiple of the kernels' tile
	if p.Used == nil {
		usual = max(usual, min(float64(used)/max(inputs, 1), n/32)) // rows that are mostly zeros say little each
	}
	growth := 1.0
	if p.distinct > 0 && s.BatchSize == 0 { // under uneven weights, a batch needs more rows to say as much
		growth = clamp(math.Round(1/p.evenness()), 1, max(math.Floor(mostBatch/usual), 1))
	}
	usual *= growth
	plan := method.Plan{Rule: method.Adam, Batch: min(cmp.Or(s.BatchSize, int(usual)), p.total)}
	if s.Order == engines.FullBatch {
		plan.Batch = p.total
	}
	batch := float64(plan.Batch)
	plan.Epochs = int(math.Ceil(max(r.epochs(n)*growth/cmp.Or(p.repeats, 1), r.leastSteps*batch/float64(p.total))))

	widest := max(inputs, 16)
	if p.Embeddings != nil { // however many, few of them last
		widest = 64
	}
	for _, units := range p.Sizes[1:] {
		widest = max(widest, float64(units))
	}
	plan.Rate = r.rate * math.Sqrt(min(batch/usual, 2)/widest)
	if p.Activation == simd.Sigmoid {
		plan.Rate *= 3 // its slope is at most a quarter
	}
	// A batch with a row from a long tail throws Adam many steps' length, which can leave no unit alive.
	const mostSlowing = 4
	plan.Rate /= clamp(math.Sqrt(p.kurtosis/batch), 1, mostSlowing)

	// Adam divides by the gradient's noise, which falls like 1/√batch, so this acts as a prior of one width for any n.
	if p.HiddenL2 == 0 && p.OutputL2 == 0 && s.Tolerance == 0 {
		plan.WeightDecay = r.decay(inputs) * math.Sqrt(batch/growth) / n
	}
	return times(plan, 1, 1)
}

// maxShrink is the most of θ that one step's decay may take away.
const maxShrink = 0.2

// constant returns a plan whose decay leaves next to nothing of θ.
func constant(plan method.Plan) method.Plan {
	plan.Rate /= 100
	plan.WeightDecay = maxShrink / plan.Rate
	return plan
}

// times returns the plan with its decay and epochs multiplied.
func times(plan method.Plan, decay float64, epochs int) method.Plan {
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
