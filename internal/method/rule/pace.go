package rule

import (
	"fmt"
	"math"

	"github.com/sgd/sgd/internal/check"
)

// A Rate is the part of an sgd.Rate that gives ηₜ.
type Rate interface{ At(t int) float64 }

// A Pace is the part of a stepper that follows a Rate.
type Pace struct {
	Rate Rate
	Over func(steps int) Rate // returns the rate in a run of so many steps
}

// SetHorizon implements sgd.HorizonStepper.
func (p *Pace) SetHorizon(steps int) { p.Rate = p.Over(steps) }

// A Filler sets eta to the rates from step t on.
type Filler func(eta []float64, t int) error

// Filler returns the rate's own way to do that, if it is an sgd.BulkRate.
func (p *Pace) Filler() Filler {
	if bulk, ok := check.Own[interface{ Fill(eta []float64, t int) }](p.Rate); ok {
		return func(eta []float64, t int) error {
			bulk.Fill(eta, t)
			return CheckRate(eta[0], t)
		}
	}
	return func(eta []float64, t int) error {
		for k := range eta {
			eta[k] = p.Rate.At(t + k)
			if !(eta[k] >= 0 && eta[k] <= math.MaxFloat64) {
				return CheckRate(eta[k], t+k)
			}
		}
		return nil
	}
}

// CheckRate returns an error unless eta can be the rate of step t.
func CheckRate(eta float64, t int) error {
	switch {
	case math.IsNaN(eta):
		return fmt.Errorf("sgd: the rate at step %d is NaN; a rate that decays needs its Steps in a stream, "+
			"or inside a wrapper that does not pass on SetHorizon or Over", t)
	case eta < 0 || math.IsInf(eta, 1):
		return check.Size(fmt.Sprint("the rate at step ", t), eta)
	}
	return nil
}
