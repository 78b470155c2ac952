// Package engine takes the steps of a plain schedule: it draws the batches and
// feeds them to an engine, on one machine or on several.
package engine

import (
	"slices"

	"github.com/sgd/sgd/internal/loop"
)

// Averaging is sgd.Averaging.
type Averaging interface {
	Share(t int, eta, total float64) float64
}

// An Averager hands out the shares of a running average.
type Averager struct {
	Averaging Averaging // nil: weighted by η
	total     float64
	started   bool
}

// Share returns the share of step t, whose rate is eta.
func (a *Averager) Share(t int, eta float64) (share float64) {
	a.total += eta
	if a.Averaging != nil {
		share = a.Averaging.Share(t, eta, a.total)
	} else if eta > 0 {
		share = eta / a.total
	}
	if !a.started && share > 0 {
		a.started, share = true, 1
	}
	return share
}

// Empty reports whether no step has had a share yet.
func (a *Averager) Empty() bool { return !a.started }

// State names what a checkpoint saves.
func (a *Averager) State() loop.State { return loop.State{"total": &a.total, "started": &a.started} }

// A Driver numbers the steps of an Engine and supplies their rates and shares.
type Driver struct {
	Engine loop.Engine
	// Rate fills eta from step t on. It is nil if the engine finds its own rates and shares.
	Rate     func(eta []float64, t int) error
	Averager *Averager // nil if no average is kept
	T        int       // steps taken
	batches  loop.Batches
}

// Steps takes a step for every size rows, and returns the mean loss on them.
func (d *Driver) Steps(rows []int, size int) (loss float64, err error) {
	steps := (len(rows) + size - 1) / size
	b, err := d.plan(rows, size, steps)
	if err == nil {
		loss, err = d.Engine.Steps(b)
	}
	if err == nil {
		d.T += steps
	}
	return loss, err
}

func (d *Driver) plan(rows []int, size, steps int) (*loop.Batches, error) {
	b := &d.batches
	b.Rows, b.Size, b.T = rows, size, d.T+1
	if d.Rate == nil {
		return b, nil
	}
	b.Eta = slices.Grow(b.Eta[:0], steps)[:steps]
	if err := d.Rate(b.Eta, b.T); err != nil {
		return nil, err
	}
	if d.Averager != nil {
		b.Mix = slices.Grow(b.Mix[:0], steps)[:steps]
		d.Averager.shares(b.Mix, b.Eta, b.T)
	}
	return b, nil
}

func (a *Averager) shares(mix, eta []float64, t int) {
	if a.Averaging != nil || !a.started {
		for k, eta := range eta {
			mix[k] = a.Share(t+k, eta)
		}
		return
	}
	total := a.total
	for k, eta := range eta {
		total += eta
		mix[k] = eta / total
	}
	a.total = total
}

// Read copies out θ and, unless average is nil, the average, which is θ until a
// step has had a share in it.
func (d *Driver) Read(theta, average []float64) {
	d.Engine.Read(theta, average)
	if average != nil && d.Averager.Empty() {
		copy(average, theta)
	}
}

// State names what a checkpoint saves.
func (d *Driver) State() loop.State {
	state := loop.State{"t": &d.T, "engine": d.Engine.State()}
	if d.Averager != nil {
		state["averager"] = d.Averager.State()
	}
	return state
}
