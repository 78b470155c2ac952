// Package engine takes the steps of a named schedule: it draws the batches and
// feeds them to an engine, on one machine or on several.
package engine

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/rule"
)

// A Source draws batches.
type Source interface {
	// Draw sets the rows of b, for at least one and at most so many steps after step t.
	Draw(b *loop.Batches, t, most int)
}

// A Loop takes steps of a Descent until it has taken end in all. It is the one in package sgd.
type Loop func(d *Descent, end int) (loop.Report, error)

// A Descent is a named schedule as a loop.Method. It numbers the steps, and
// supplies their rows, rates and shares of the average.
type Descent struct {
	Loop     Loop
	Source   Source
	Rates    rule.Filler // nil if the stepper finds its own rates and shares
	Averager *Averager
	Own      rule.Solution // set if the stepper's answer is not θ
	Rounds   *Rounds       // set for a cluster's local steps

	// Fused, if set, takes the steps in place of General.
	Fused   loop.Engine
	General *General

	T       int // steps taken
	Fresh   int // the step at which the stepper was made
	Batches loop.Batches

	loss loop.Mean // since the last report
	err  error
}

// Mover returns the engine in use.
func (d *Descent) Mover() loop.Mover {
	if d.Fused != nil {
		return d.Fused
	}
	return d.General
}

// Advance implements loop.Method.
func (d *Descent) Advance(steps int) (loop.Report, error) {
	d.Batches.Lone = steps == 1
	return d.Loop(d, d.T+steps)
}

// Draw sets Batches to the next steps before end. It reports whether there are any, and no error.
func (d *Descent) Draw(end int) bool {
	for d.T < end && d.err == nil {
		most := min(end-d.T, d.Rounds.left(d.T))
		if !d.Rounds.idle() {
			d.Source.Draw(&d.Batches, d.T, most)
			d.err = d.plan(&d.Batches)
			return d.err == nil
		}
		d.count(most)
	}
	return false
}

// plan numbers the batches, and gives them their rates and shares.
func (d *Descent) plan(b *loop.Batches) error {
	b.T = d.T + 1
	if d.Rates == nil {
		return nil
	}
	b.Eta = slices.Grow(b.Eta[:0], b.Steps)[:b.Steps]
	if err := d.Rates(b.Eta, b.T); err != nil {
		return err
	}
	if d.Averager != nil {
		b.Mix = slices.Grow(b.Mix[:0], b.Steps)[:b.Steps]
		d.Averager.shares(b.Mix, b.Eta, b.T)
	}
	return nil
}

// Record takes in the outcome of the batches: the mean loss on their rows, or an error.
func (d *Descent) Record(loss float64, err error) {
	d.err = err
	if err == nil {
		d.loss.Add(loss, d.Batches.Count())
		d.count(d.Batches.Steps)
	}
}

func (d *Descent) count(steps int) {
	d.T += steps
	d.err = d.Rounds.meet(d.T)
}

// Report returns the outcome of the steps since its last call.
func (d *Descent) Report() (loop.Report, error) {
	loss, err := d.loss.Take(), d.err
	d.err = nil
	if err == nil && d.Rounds != nil {
		loss, err = d.Rounds.poolLoss(loss)
	}
	return loop.Report{Loss: loss, Gap: math.NaN()}, err
}

// Read implements loop.Method. After an error it leaves this rank's own iterates.
func (d *Descent) Read(theta, average []float64) error {
	d.Mover().Read(theta, average)
	d.Averager.complete(theta, average)
	return d.Rounds.poolIterates(theta, average)
}

// Answer implements loop.Method.
func (d *Descent) Answer() []float64 {
	if d.Own == nil || d.T == d.Fresh {
		return nil
	}
	return d.Own.Solution()
}

// State implements loop.Method.
func (d *Descent) State() loop.State { return loop.State{"t": &d.T, "engine": d.Mover().State()} }
