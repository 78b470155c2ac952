package gp

import (
	"context"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/parallel"
)

// A shape is a guess at the nugget's share of the variance, and at the smoothness.
type shape struct{ nugget, smoothness float64 }

// chooseStart tries a few shapes, each with ranges from the extent of the sites down.
// One would not do: the likelihood of noisy data often has a lower peak, at which
// a field of very short range stands in for the nugget.
func (p *Problem) chooseStart(ctx context.Context, pool *parallel.Pool) error {
	const (
		shortest = 1e-7 // range, as a share of the extent
		noChange = 0.01 // in log-likelihood: the range is then below the sites' spacing
	)
	batch, least := p.sample(2*firstBatch, 0), math.Inf(1)
	if batch != nil {
		batch.weights = slices.Repeat([]float64{1}, len(batch.weights)) // weights would add noise
	}
	shapes := []shape{{nugget: 0.05, smoothness: 0.5}}
	if p.find(nugget, 0) >= 0 {
		shapes = append(shapes, shape{nugget: 0.9, smoothness: 0.5})
	}
	if p.find(smoothness, 0) >= 0 {
		shapes = append(shapes, shape{nugget: 0.05, smoothness: 0.15})
	}
	if p.Design == RandomSubsets { // a few of them have too few close pairs to choose by
		shapes = []shape{{nugget: 0.5, smoothness: 0.5}}
	}
	for _, shape := range shapes {
		previous := math.Inf(1)
		for length := 0.5; length > shortest; length /= 4 {
			e, err := p.evaluate(ctx, pool, p.guess(length, shape), batch, false)
			if err != nil {
				return err
			}
			if e.loss < least || p.start == nil {
				p.start, least = e.theta, e.loss
			}
			if math.Abs(e.loss-previous)*p.sitesPerTerm() < noChange {
				break
			}
			previous = e.loss
		}
	}
	return nil
}

// guess returns the θ of a shape, with ranges about some share of the sites' extent.
func (p *Problem) guess(length float64, s shape) []float64 {
	theta, terms := make([]float64, p.mean.columns, p.Dim()), float64(len(p.fixed.Terms))
	for _, q := range p.free {
		values := [...]float64{
			variance:   (1 - s.nugget) / terms,
			scale:      length * math.Pow(8, float64(q.term)-(terms-1)/2), // nested terms start well apart
			smoothness: s.smoothness,
			ratio:      0.8, // at 1 the angle has no gradient
			angle:      1,
			nugget:     s.nugget,
		}
		theta = append(theta, q.theta(values[q.kind]*q.unit))
	}
	return theta
}
