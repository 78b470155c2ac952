package sgd

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"

	"github.com/sgd/sgd/internal/parallel"
)

// DefaultSchedule returns Adam with weight decay, whose rate warms up for a tenth
// of the run and then falls to zero. The rate, and the batch size and epochs that
// the settings leave open, follow from the size of the net and of the data.
//
// If the settings set no budget and the data are small enough to train on in a
// second or so, it first makes trial runs without some of the rows, and picks the
// decay and the number of epochs that predict those rows best. There are no
// trials on a cluster or from a warm start, and no decay if the network has a
// penalty or the settings a Tolerance.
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
// of some twenty tables and sets of images.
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
		plan.decay = min(100*math.Sqrt(batch)/n*math.Pow(min(inputs/30, 1), 2), maxShrink/plan.rate/2)
	}
	return plan
}

// maxShrink is the largest share of θ that one step's decay may take away.
const maxShrink = 0.2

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

// A netTrial is a plan with its outcome.
type netTrial struct {
	netPlan
	heldOut, trained float64   // the mean loss of the rows left out, and of the rest
	theta            []float64 // from one of its runs
}

// netTrials compare plans by cross-validation.
type netTrials struct {
	ctx       context.Context
	obj       *NetworkObjective
	settings  Settings
	folds     [][]int // the rows that each run leaves out
	allowance float64 // the multiply-adds that are left to spend
	best      netTrial
}

// tune climbs from a plan while that pays and the allowance lasts.
func (o *NetworkObjective) tune(ctx context.Context, plan netPlan, s *Settings) netPlan {
	const folds, enoughRows, allowance = 5, 500, 2e11
	t := &netTrials{ctx: ctx, obj: o, allowance: allowance, best: netTrial{netPlan: plan, heldOut: math.Inf(1)}}
	t.settings = Settings{Seed: s.Seed, Sampling: s.Sampling, Workers: s.Workers, Averaging: NoAverage{}}
	if o.rows < 2*folds || 4*o.problem.EpochCost(plan.batch)*float64(plan.epochs) > allowance {
		return plan
	}
	order := rand.New(rand.NewPCG(s.Seed, folds)).Perm(o.rows)
	for k, size := 0, o.rows/folds; k < folds && k*size < enoughRows; k++ {
		t.folds = append(t.folds, order[k*size:][:size])
	}
	t.try(plan, 0)
	t.climbDecay()
	// Longer runs are costly, and help only a net that does not overfit.
	overfits := t.best.decay > plan.decay || t.best.heldOut > 2*t.best.trained
	if !overfits && t.climb(1, 3, 0.015) {
		t.climbDecay()
	}
	return t.best.netPlan
}

func (t *netTrials) climbDecay() {
	if t.best.decay > 0 && !t.climb(3, 1, 0.003) {
		t.climb(1.0/3, 1, 0.003)
	}
}

// climb multiplies the decay and the epochs by these for as long as each time
// lowers the loss by the share gain. It reports whether any did.
func (t *netTrials) climb(decay float64, epochs int, gain float64) (moved bool) {
	for {
		next := t.best.netPlan
		if next.decay, next.epochs = decay*next.decay, epochs*next.epochs; !t.try(next, gain) {
			return moved
		}
		moved = true
	}
}

// try reports whether the plan can be afforded, and takes the place of the best.
func (t *netTrials) try(plan netPlan, gain float64) bool {
	runs := float64(len(t.folds))
	cost := runs * float64(plan.epochs) * t.obj.problem.EpochCost(plan.batch)
	if cost > t.allowance || plan.decay*plan.rate > maxShrink || t.ctx.Err() != nil {
		return false
	}
	t.allowance -= cost
	s := t.settings
	plan.fill(&s)
	pool := parallel.New(s.Workers)
	defer pool.Close()
	if len(t.folds) > 1 {
		s.Workers = 1
	}
	results := make([]*Result, len(t.folds))
	pool.Run(len(t.folds), func(k, _ int) {
		rest := &NetworkObjective{problem: t.obj.problem.Without(t.folds[k])}
		if result, err := Optimize(t.ctx, rest, t.obj.Start(s.Seed+uint64(k)), plan.schedule(&s), &s); err == nil {
			results[k] = result
		}
	})
	trial := netTrial{netPlan: plan}
	for k, result := range results {
		if result == nil { // it diverged, or the context ended, which the real run will report
			return false
		}
		trial.theta = result.Solution
		trial.trained += result.Loss / runs
		trial.heldOut += t.obj.AddBatchGradient(nil, trial.theta, t.folds[k], 0) / float64(len(t.folds[k])) / runs
	}
	if !(trial.heldOut < (1-gain)*t.best.heldOut) {
		return false
	}
	t.best = trial
	t.obj.offer(trial.theta)
	return true
}
