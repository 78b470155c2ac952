package mlp

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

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
	recipe    recipe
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
	held, trained float64   // the mean loss of the rows held out, and of those trained on
	blocks        []float64 // held for each of some equal shares of the rows
}

// tune returns the plan with the decay and the epochs that do best in trials.
func (p *Problem) tune(ctx context.Context, plan method.Plan, s *method.Settings, trainer Trainer) method.Plan {
	const (
		rowsPerWeight = 30   // with more, a net cannot overfit
		nothingLearnt = 0.99 // of a constant's loss
	)
	cost, r := p.cost(plan, p.total), p.recipe()
	t := &trials{ctx: ctx, problem: p, recipe: r, trainer: trainer, settings: *s, allowance: max(r.leastAllowance, r.trialRuns*cost)}
	sampled := t.split(cost)
	if t.folds == nil || sampled && (p.total/rowsPerWeight > p.Dim() || plan.WeightDecay == 0) {
		return plan
	}
	first := t.folds[0].train.rulesOfThumb(s)
	t.best = trial{Plan: first, held: math.Inf(1)}
	t.try(first, 0)
	if p.Used != nil { // its plan is short
		t.climbEpochs()
	}
	t.climbDecay()
	if p.Embeddings != nil && t.bestOverConstant() > nothingLearnt && t.climb(1.0/8, 1, 1-nothingLearnt) {
		t.climbDecay() // it was so strong as to silence every column, and small changes made no difference
	}
	overfits := t.best.WeightDecay > first.WeightDecay || t.best.held > 2*t.best.trained
	if !overfits && !sampled && t.climbEpochs() {
		t.climbDecay()
	}
	if plan.WeightDecay > 0 && t.bestOverConstant() > 1 {
		return constant(plan)
	}
	return times(plan, t.best.WeightDecay/cmp.Or(first.WeightDecay, 1), t.best.Epochs/first.Epochs)
}

// split makes as many folds as are needed and can be afforded, for a plan of that
// cost on all rows. It reports whether they leave some rows out altogether.
func (t *trials) split(cost float64) (sampled bool) {
	const (
		leastTrials = 5
		folds       = 5
		enoughHeld  = 500
	)
	// Epochs fall like the cube root of the rows, so the cost grows like their power ⅔.
	p, held := t.problem, t.problem.total/folds
	rows := int(min(float64(p.total-held), float64(p.total)*math.Pow(t.allowance/leastTrials/cost, 1.5)))
	if held < 2 || rows < 2 {
		return false
	}
	order := rand.New(rand.NewPCG(t.settings.Seed, folds)).Perm(p.total)
	for k := 0; k < folds && k*held < enoughHeld; k++ {
		order = slices.Concat(order[held:], order[:held])
		t.folds = append(t.folds, fold{p.on(order[held:][:rows]), order[:min(held, 10*enoughHeld)]})
		if float64(len(t.folds)+1)*cost > t.allowance/leastTrials {
			break
		}
	}
	return rows < p.total-held
}

// cost returns roughly the multiply-adds of a run on so many rows.
func (p *Problem) cost(plan method.Plan, rows int) float64 {
	return float64(plan.Epochs) * float64(rows) * p.rowCost(plan.Batch)
}

func (t *trials) climbDecay() {
	const leastGain = 0.003
	if !t.climb(t.recipe.decayFactor, 1, leastGain) {
		t.climb(1/t.recipe.decayFactor, 1, leastGain)
	}
}

// climbEpochs reports whether longer runs gain more than chance would give, which they must, being costly.
func (t *trials) climbEpochs() bool {
	const leastGain = 0.015
	held := len(t.folds) * len(t.folds[0].held)
	return t.climb(1, 3, max(leastGain, 0.5/math.Sqrt(float64(held))))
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
	outcome := t.judge(thetas)
	outcome.Plan, outcome.trained = plan, stat.Mean(losses, nil)
	if !outcome.beats(&t.best, gain, t.recipe.trim) {
		return false
	}
	t.best = outcome
	t.trainer.Offer(thetas[0])
	return true
}

// judge returns the loss of the rows held out, under each fold's θ.
func (t *trials) judge(thetas [][]float64) (outcome trial) {
	const blocks = 30
	for k, fold := range t.folds {
		count := min(blocks/len(t.folds), len(fold.held))
		for b := range count {
			rows := fold.held[b*len(fold.held)/count : (b+1)*len(fold.held)/count]
			loss := t.problem.AddGradient(nil, thetas[k], rows, 0, false)
			outcome.blocks = append(outcome.blocks, loss*float64(count)/float64(len(fold.held)))
		}
	}
	outcome.held = stat.Mean(outcome.blocks, nil)
	return outcome
}

// beats reports whether the trial's loss is below the other's by the share gain. It must still be
// lower without the share trim of the blocks at each end, as a few wild rows can favour any plan.
func (t *trial) beats(other *trial, gain, trim float64) bool {
	if other.blocks == nil {
		return t.held < other.held
	}
	gains := floats.SubTo(make([]float64, len(t.blocks)), other.blocks, t.blocks)
	slices.Sort(gains)
	ends := int(trim * float64(len(gains)))
	return min(other.held-t.held, stat.Mean(gains[ends:len(gains)-ends], nil)) > gain*math.Abs(other.held)
}

// bestOverConstant returns the ratio of the best trial's loss to that of a θ of
// zeros, which gives the best constant. It is NaN if that cannot be told.
func (t *trials) bestOverConstant() float64 {
	p := t.problem
	if t.best.blocks == nil || p.Classes != nil && p.prior == nil {
		return math.NaN()
	}
	zeros := t.judge(slices.Repeat([][]float64{make([]float64, p.Dim())}, len(t.folds))).held
	return 1 + (t.best.held-zeros)/math.Abs(zeros) // a user's loss may be negative
}
