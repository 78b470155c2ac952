package sgd

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/sgd/sgd/internal/compute/parallel"
)

// netTrials compare plans for a network by cross-validation.
type netTrials struct {
	ctx       context.Context
	obj       *NetworkObjective
	settings  Settings
	folds     []netFold
	allowance float64 // the multiply-adds that are left to spend
	best      netTrial
}

type netFold struct {
	train *NetworkObjective
	held  []int
}

// A netTrial is a plan with its outcome.
type netTrial struct {
	netPlan
	held, trained float64 // the mean loss of the rows held out, and of those trained on
}

// tune returns the plan with the decay and the epochs that do best in trials.
// These cost a few seconds at most, or else no more than the plan itself.
func (o *NetworkObjective) tune(ctx context.Context, plan netPlan, s *Settings) netPlan {
	const (
		leastAllowance = 2e11
		leastTrials    = 5
		folds          = 5
		enoughHeld     = 500
		rowsPerWeight  = 30 // with more, a net cannot overfit
	)
	t := &netTrials{ctx: ctx, obj: o, allowance: max(leastAllowance, o.cost(plan))}
	t.settings = Settings{Seed: s.Seed, BatchSize: s.BatchSize, Sampling: s.Sampling, Workers: s.Workers, Averaging: NoAverage{}}

	// Epochs fall like the cube root of the rows, so the cost grows like their power ⅔.
	held := o.rows / folds
	rows := int(min(float64(o.rows-held), float64(o.rows)*math.Pow(t.allowance/leastTrials/o.cost(plan), 1.5)))
	sampled := rows < o.rows-held
	if held < 2 || rows < 2 || sampled && (o.rows/rowsPerWeight > o.Dim() || plan.decay == 0) {
		return plan
	}
	order := rand.New(rand.NewPCG(s.Seed, folds)).Perm(o.rows)
	for k := 0; k < folds && k*held < enoughHeld; k++ {
		order = slices.Concat(order[held:], order[:held])
		train := &NetworkObjective{problem: o.problem.Subset(order[held:][:rows]), rows: rows, activation: o.activation}
		t.folds = append(t.folds, netFold{train, order[:min(held, 10*enoughHeld)]})
		if float64(len(t.folds)+1)*o.cost(plan) > t.allowance/leastTrials {
			break
		}
	}

	first := t.folds[0].train.plan(s)
	t.best = netTrial{netPlan: first, held: math.Inf(1)}
	t.try(first, 0)
	t.climbDecay()
	// Longer runs are costly, so they must gain more than chance would give. They
	// help only a net that does not overfit.
	overfits := t.best.decay > first.decay || t.best.held > 2*t.best.trained
	if !overfits && !sampled && t.climb(1, 3, max(0.015, 0.5/math.Sqrt(float64(len(t.folds)*held)))) {
		t.climbDecay()
	}
	return plan.times(t.best.decay/cmp.Or(first.decay, 1), t.best.epochs/first.epochs)
}

// cost returns roughly the multiply-adds of a run.
func (o *NetworkObjective) cost(p netPlan) float64 {
	return float64(p.epochs) * float64(p.rows) * o.problem.RowCost(p.batch)
}

func (t *netTrials) climbDecay() {
	if !t.climb(3, 1, 0.003) {
		t.climb(1.0/3, 1, 0.003)
	}
}

// climb multiplies the decay and the epochs by these for as long as each time
// lowers the loss by the share gain. It reports whether any did.
func (t *netTrials) climb(decay float64, epochs int, gain float64) (moved bool) {
	for {
		if next := t.best.times(decay, epochs); next == t.best.netPlan || !t.try(next, gain) {
			return moved
		}
		moved = true
	}
}

// try reports whether the plan can be afforded, and takes the place of the best.
func (t *netTrials) try(plan netPlan, gain float64) bool {
	runs := float64(len(t.folds))
	cost := runs * t.obj.cost(plan)
	if cost > t.allowance || t.ctx.Err() != nil {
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
		if result, err := Optimize(t.ctx, t.folds[k].train, t.obj.Start(s.Seed+uint64(k)), plan.schedule(&s), &s); err == nil {
			results[k] = result
		}
	})
	trial := netTrial{netPlan: plan}
	for k, result := range results {
		if result == nil { // it diverged, or the context ended, which the real run will report
			return false
		}
		held := t.folds[k].held
		trial.held += t.obj.AddBatchGradient(nil, result.Solution, held, 0) / float64(len(held)) / runs
		trial.trained += result.Loss / runs
	}
	if !(trial.held < (1-gain)*t.best.held) {
		return false
	}
	t.best = trial
	t.obj.offer(results[0].Solution)
	return true
}
