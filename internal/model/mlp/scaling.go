package mlp

import (
	"context"
	"fmt"
	"math"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
)

const (
	nearZero    = 0.23      // a mean of fewer scales is not subtracted, so that sparse columns stay sparse
	leastSpread = 1e-14     // of the mean; less is rounding, and the column is constant
	leastSize   = 0x1p-1000 // a smaller constant is no scale, since its reciprocal may overflow
	pollValues  = 1 << 20   // pass between looks at the context
)

// measure sets the Net's scales from the rows of all ranks, and checks that they are finite.
// If the net clips, wild values do not count, and it returns the survey that found them.
func (p *Problem) measure(ctx context.Context, group *cluster.Group) (s *survey, err error) {
	if err := p.x.CheckFinite("Data.X"); err != nil {
		return nil, err
	}
	if p.Clip > 0 {
		if s, err = p.survey(group, &p.x); err != nil {
			return nil, err
		}
	}
	columns, err := p.describe(ctx, group, &p.x, s)
	if err != nil {
		return nil, err
	}
	p.Center, p.Scale, p.power = make([]float64, len(columns)), make([]float64, len(columns)), make([]float64, len(columns))
	for j, c := range columns {
		if !table.Finite(c.variance) {
			return nil, fmt.Errorf("sgd: column %d of Data.X (counted from 0) has values too large to square; rescale it", j)
		}
		p.Center[j], p.Scale[j] = c.mean, c.spread()
		if c.variance == 0 {
			continue
		}
		// Variance/deviation is close to the standard deviation of a bell curve,
		// but does not blow up a rare indicator or a pixel that is seldom lit.
		p.Scale[j] = c.variance / c.deviation
		if math.Abs(c.mean) < nearZero*p.Scale[j] {
			p.Center[j] = 0
		}
		offset := c.mean - p.Center[j]
		p.power[j] = (c.variance + offset*offset) / (p.Scale[j] * p.Scale[j])
	}
	return s, p.measureTargets(ctx, group)
}

// moments describe a column.
type moments struct {
	mean, variance float64
	deviation      float64 // the mean distance from the mean
}

// spread returns the standard deviation or, for a constant, some size in its units.
func (m moments) spread() float64 {
	switch {
	case m.variance != 0:
		return math.Sqrt(m.variance)
	case math.Abs(m.mean) > leastSize:
		return math.Abs(m.mean)
	}
	return 1
}

// describe returns the weighted moments of the columns of x over all ranks, within the bounds of any survey.
func (p *Problem) describe(ctx context.Context, group *cluster.Group, x *table.Table, s *survey) ([]moments, error) {
	d := x.Cols
	var lower, upper, room []float64
	if s != nil {
		lower, upper = s.bounds()
	}
	pass := func(sums []float64, add adder) error {
		err := p.sweep(ctx, x, func(j int, values []float64, share float64) {
			if s != nil {
				room = append(room[:0], values...)
				simd.Clamp(room, lower[j:], upper[j:])
				values = room
			}
			add(j, values, share)
		})
		if err != nil {
			return err
		}
		return group.Sum(sums)
	}
	mean := make([]float64, d)
	if err := pass(mean, func(j int, values []float64, share float64) { simd.Axpy(share, values, mean[j:]) }); err != nil {
		return nil, err
	}
	sums := make([]float64, 3*d)
	first, second, absolute := sums[:d], sums[d:2*d], sums[2*d:]
	err := pass(sums, func(j int, values []float64, share float64) {
		simd.AddMoments(values, mean[j:], share, first[j:], second[j:], absolute[j:])
	})
	columns := make([]moments, d)
	for j := range columns {
		// The first moment is the rounding error of the mean.
		columns[j] = moments{mean[j] + first[j], second[j] - first[j]*first[j], absolute[j]}
		if math.Sqrt(math.Abs(columns[j].variance)) < leastSpread*math.Abs(mean[j]) || columns[j].variance < 0 {
			columns[j].variance = 0
		}
	}
	return columns, err
}

// An adder takes a run of values that starts at a column j, with their share of the total weight.
type adder func(j int, values []float64, share float64)

// sweep passes all values of x to add. A sparse column's zeros come as one value.
func (p *Problem) sweep(ctx context.Context, x *table.Table, add adder) error {
	stored, all := make([]float64, x.Cols), 0.0 // the share of each column's stored values, and of all rows
	period := 1 + pollValues/(valuesPerRow(x)+1)
	for i := range x.Rows {
		if i%period == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		share := p.weight(i) / float64(p.total)
		columns, values := x.Stored(i)
		if x.Sparse == nil {
			add(0, values, share)
			continue
		}
		for k, j := range columns {
			add(int(j), values[k:k+1], share)
			stored[j] += share
		}
		all += share
	}
	zero := []float64{0}
	for j, share := range stored {
		add(j, zero, all-share)
	}
	return nil
}
