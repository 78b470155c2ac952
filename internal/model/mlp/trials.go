package mlp

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/method"
)

// A Trainer leads back to sgd.Optimize, so that a net has no loop of its own.
type Trainer interface {
	// Train returns the θ and the F that a plan reaches.
	Train(ctx context.Context, p *Problem, start []float64, plan method.Plan, s method.Settings) ([]float64, float64, error)
	// Offer is given the θ of the best trial so far.
	Offer(theta []float64)
}

// trials compare plans for a net by cross-validation.
type trials struct {
	ctx       context.Context
	problem   *Problem
	trainer   Trainer
	settings  method.Settings
	folds     []fold
	allowance float64 // the multiply-adds that are left to spend
	best      trial
}

type fold struct {
	train *Problem
	held  []int
}

// A trial is a plan with its outcome.
type trial struct {
	method.Plan
	held, trained float64 // the mean loss of the rows held out, and of those trained on
}

// tune returns the plan with the decay and the epochs that do best in trials.
// These cost a few seconds at most, or else no more than the plan itself.
func (p *Problem) tune(ctx context.Context, plan method.Plan, s *method.Settings, trainer Trainer) method.Plan {
	const (
		leastAllowance = 2e11
		leastTrials    = 5
		folds          = 5
		enoughHeld     = 500
		rowsPerWeight  = 30 // with more, a net cannot overfit
	)
	cost := p.cost(plan, p.total)
	t := &trials{ctx: ctx, problem: p, trainer: trainer, settings: *s, allowance: max(leastAllowance, cost)}

	// Epochs fall like the cube root of the rows, so the cost grows like their power ⅔.
	held := p.total / folds
	rows := int(min(float64(p.total-held), float64(p.total)*math.Pow(t.allowance/leastTrials/cost, 1.5)))
	sampled := rows < p.total-held
	if held < 2 || rows < 2 || sampled && (p.total/rowsPerWeight > p.Dim() || plan.WeightDecay == 0) {
		return plan
	}
	order := rand.New(rand.NewPCG(s.Seed, folds)).Perm(p.total)
	for k := 0; k < folds && k*held < enoughHeld; k++ {
		order = slices.Concat(order[held:], order[:held])
		t.folds = append(t.folds, fold{p.on(order[held:][:rows]), order[:min(held, 10*enoughHeld)]})
		if float64(len(t.folds)+1)*cost > t.allowance/leastTrials {
			break
		}
	}

	first := t.folds[0].train.rulesOfThumb(s)
	t.best = trial{Plan: first, held: math.Inf(1)}
	t.try(first, 0)
	t.climbDecay()
	// Longer runs are costly, so they must gain more than chance would give. They
	// help only a net that does not overfit.
	overfits := t.best.WeightDecay > first.WeightDecay || t.best.held > 2*t.best.trained
	if !overfits && !sampled && t.climb(1, 3, max(0.015, 0.5/math.Sqrt(float64(len(t.folds)*held)))) {
		t.climbDecay()
	}
	return times(plan, t.best.WeightDecay/cmp.Or(first.WeightDecay, 1), t.best.Epochs/first.Epochs)
}

// cost returns roughly the multiply-adds of a run on so many rows.
func (p *Problem) cost(plan method.Plan, rows int) float64 {
	return float64(plan.Epochs) * float64(rows) * p.rowCost(plan.Batch)
}

func (t *trials) climbDecay() {
	const leastGain = 0.003
	if !t.climb(3, 1, leastGain) {
		t.climb(1.0/3, 1, leastGain)
	}
}

// climb multiplies the decay and the epochs by these for as long as each time
// lowers the loss by the share gain. It reports whether any did.
func (t *trials) climb(decay float64, epochs int, gain float64) (moved bool) {
	for {
		if next := times(t.best.Plan, decay, epochs); next == t.best.Plan || !t.try(next, gain) {
			return moved
		}
		moved = true
	}
}

// try reports whether the plan can be afforded, and takes the place of the best.
func (t *trials) try(plan method.Plan, gain float64) bool {
	p, s, runs := t.problem, t.settings, len(t.folds)
	cost := float64(runs) * p.cost(plan, t.folds[0].train.total)
	if cost > t.allowance || t.ctx.Err() != nil {
		return false
	}
	t.allowance -= cost
	pool := parallel.New(s.Workers)
	defer pool.Close()
	if runs > 1 {
		s.Workers = 1
	}
	thetas, losses, errs := make([][]float64, runs), make([]float64, runs), make([]error, runs)
	pool.Run(runs, func(k, _ int) {
		train := t.folds[k].train
		thetas[k], losses[k], errs[k] = t.trainer.Train(t.ctx, train, p.Start(s.Seed+uint64(k)), train.withWarmup(plan, &s), s)
	})
	if errors.Join(errs...) != nil { // it diverged, or the context ended, which the real run will report
		return false
	}
	outcome := trial{Plan: plan}
	for k, fold := range t.folds {
		outcome.held += p.AddGradient(nil, thetas[k], fold.held, 0, false) / float64(len(fold.held)) / float64(runs)
		outcome.trained += losses[k] / float64(runs)
	}
	if !(outcome.held < (1-gain)*t.best.held) {
		return false
	}
	t.best = outcome
	t.trainer.Offer(thetas[0])
	return true
}
