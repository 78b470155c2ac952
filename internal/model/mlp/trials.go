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

// A Trainer leads back to the loop of sgd.Optimize, so that a net has no loop of its own.
type Trainer interface {
	// Train returns the θ and the F that a plan reaches. It takes over the start.
	Train(ctx context.Context, p *Problem, start []float64, plan method.Plan, s method.Settings) ([]float64, float64, error)
	// Offer is given the θ of the best trial so far.
	Offer(theta []float64)
}

// trials compare plans for a net by cross-validation.
type trials struct {
	ctx       context.Context
	problem   *Problem
	scorer    *Problem // of the rows held out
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
func (p *Problem) tune(ctx context.Context, s *method.Settings, trainer Trainer) method.Plan {
	const rowsPerWeight = 30 // with more, a net cannot overfit
	groups, byChance := p.distinctRows()
	p = p.grouped(nil, groups)
	plan := p.rulesOfThumb(s)
	if byChance && len(groups) < fewRows { // a truth table, of which no row follows from the others
		plan.WeightDecay = 0
		return plan
	}
	cost, r := p.cost(plan, p.total), p.recipe()
	t := &trials{ctx: ctx, problem: p, scorer: p.scorer(), recipe: r, trainer: trainer, settings: *s}
	t.allowance = max(r.leastAllowance, r.trialRuns*cost)
	sampled := t.split(groups, cost)
	if t.folds == nil || sampled && (p.distinct/rowsPerWeight > p.Dim() || plan.WeightDecay == 0) {
		return plan
	}
	first := t.folds[0].train.rulesOfThumb(s)
	t.best = trial{Plan: first, held: math.Inf(1)}
	t.try(first, 0)
	doubt := 0.0 // the standard errors by which a net must beat a constant
	if len(groups) < fewRows {
		doubt = 2 // chance favours a net so often, and would decide a search
	} else {
		t.search(sampled)
	}
	if gain, stdErr := t.gainOverConstant(); plan.WeightDecay > 0 && gain < doubt*stdErr {
		return constant(plan)
	}
	return times(plan, t.best.WeightDecay/cmp.Or(first.WeightDecay, 1), t.best.Epochs/first.Epochs)
}

// scorer returns a copy of the problem in which no few rows decide a trial, by a wild target or a vast weight.
func (p *Problem) scorer() *Problem {
	const mostWeight = 10          // times the mean
	q, _ := p.withoutWildRows(nil) // only a cluster can fail
	q.weights = slices.Clone(q.weights)
	for i, w := range q.weights {
		q.weights[i] = min(w, mostWeight/q.weightScale)
	}
	return q
}

// search improves the best plan.
func (t *trials) search(sampled bool) {
	const nextToNothing = 0.01 // of a constant's loss
	p, first := t.problem, t.best.Plan
	if p.Used != nil { // its plan is short
		t.climbEpochs()
	}
	t.climbDecay()
	if p.Embeddings != nil {
		if gain, _ := t.gainOverConstant(); gain < nextToNothing && t.climb(1.0/8, 1, nextToNothing) {
			t.climbDecay() // it was so strong as to silence every column, and small changes made no difference
		}
	}
	overfits := t.best.WeightDecay > first.WeightDecay || t.best.held > 2*t.best.trained
	if !overfits && !sampled && t.climbEpochs() {
		t.climbDecay()
	}
}

// fewRows are too few to hold out a fifth, so each is held out in turn.
const fewRows = 10

// split makes as many folds as are needed and can be afforded, for a plan of that cost on all rows.
// A row and its copies stay on one side. It reports whether the folds leave some rows out altogether.
func (t *trials) split(groups [][]int, cost float64) (sampled bool) {
	const (
		leastTrials = 5
		enoughHeld  = 500
	)
	p, n, folds := t.problem, len(groups), 5
	if n < fewRows {
		folds = n
	}
	// Epochs fall like the cube root of the rows, so the cost grows like their power ⅔.
	held := n / folds
	trained := int(min(float64(n-held), float64(n)*math.Pow(t.allowance/leastTrials/cost, 1.5)))
	if trained < 2 {
		return false
	}
	order := rand.New(rand.NewPCG(t.settings.Seed, uint64(folds))).Perm(n)
	for k := 0; k < folds && k*held < enoughHeld; k++ {
		order = slices.Concat(order[held:], order[:held])
		var own [][]int
		for _, g := range order[held:][:trained] {
			own = append(own, groups[g])
		}
		f := fold{train: p.grouped(slices.Concat(own...), own)}
		for _, g := range order[:min(held, 10*enoughHeld)] {
			f.held = append(f.held, groups[g][0])
		}
		t.folds = append(t.folds, f)
		if float64(len(t.folds)+1)*cost > t.allowance/leastTrials {
			break
		}
	}
	return trained < n-held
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
			loss := t.scorer.AddGradient(nil, thetas[k], rows, 0, false)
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

// gainOverConstant returns the share of the best constant's loss, which a θ of zeros gives, that the
// best trial saves, and the standard error of that. They are NaN if they cannot be told.
func (t *trials) gainOverConstant() (gain, stdErr float64) {
	p := t.problem
	if t.best.blocks == nil || p.Classes != nil && p.prior == nil {
		return math.NaN(), math.NaN()
	}
	zeros := t.judge(slices.Repeat([][]float64{make([]float64, p.Dim())}, len(t.folds)))
	gains := floats.SubTo(zeros.blocks, zeros.blocks, t.best.blocks)
	floats.Scale(1/math.Abs(zeros.held), gains) // a user's loss may be negative
	gain, deviation := stat.MeanStdDev(gains, nil)
	return gain, stat.StdErr(deviation, float64(len(gains)))
}
