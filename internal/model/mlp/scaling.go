package mlp

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
)

// Measure sets the Net's scales from the rows of all ranks, whose weights sum to
// total, and checks that they are finite.
func (p *Problem) Measure(ctx context.Context, group *cluster.Group, total float64) error {
	columns, err := p.describe(ctx, group, &p.x, p.Sizes[0], total)
	if err != nil {
		return err
	}
	p.Center, p.Scale, p.power = make([]float64, len(columns)), make([]float64, len(columns)), make([]float64, len(columns))
	for j, c := range columns {
		if math.IsInf(c.variance, 0) || math.IsNaN(c.variance) {
			return fmt.Errorf("sgd: column %d of Data.X (counted from 0) has values too large to square; rescale it", j)
		}
		p.Center[j], p.Scale[j] = c.mean, c.spread()
		if c.variance == 0 {
			continue
		}
		// Variance/deviation is close to the standard deviation of a bell curve,
		// but does not blow up a rare indicator or a pixel that is seldom lit.
		p.Scale[j] = c.variance / c.deviation
		if math.Abs(c.mean) < 0.23*p.Scale[j] {
			p.Center[j] = 0 // near enough, and sparse columns stay sparse
		}
		offset := c.mean - p.Center[j]
		p.power[j] = (c.variance + offset*offset) / (p.Scale[j] * p.Scale[j])
	}
	if p.TargetScale = 1; p.Classes != nil {
		return nil
	}
	target, err := p.describe(ctx, group, &table.Table{Rows: len(p.y), Cols: 1, Data: p.y, Stride: 1}, 1, total)
	if err != nil {
		return err
	}
	if p.TargetCenter, p.TargetScale = target[0].mean, target[0].spread(); !(p.TargetScale <= math.MaxFloat64) {
		return errors.New("sgd: Data.Y has values too large to square; rescale it")
	}
	return nil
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
	case math.Abs(m.mean) > 0x1p-1000:
		return math.Abs(m.mean)
	}
	return 1
}

// describe returns the weighted moments of the d columns of x over all ranks.
func (p *Problem) describe(ctx context.Context, group *cluster.Group, x *table.Table, d int, total float64) ([]moments, error) {
	mean := make([]float64, d)
	err := p.sweep(ctx, x, total, func(j int, values []float64, share float64) { simd.Axpy(share, values, mean[j:]) })
	if err == nil && table.FirstNonFinite(mean) >= 0 {
		err = x.CheckFinite("Data.X")
	}
	if err == nil {
		err = group.Sum(mean)
	}
	if err != nil {
		return nil, err
	}

	sums := make([]float64, 3*d)
	first, second, absolute := sums[:d], sums[d:2*d], sums[2*d:]
	err = p.sweep(ctx, x, total, func(j int, values []float64, share float64) {
		simd.AddMoments(values, mean[j:], share, first[j:], second[j:], absolute[j:])
	})
	if err == nil && table.FirstNonFinite(first) >= 0 {
		err = x.CheckFinite("Data.X")
	}
	if err == nil {
		err = group.Sum(sums)
	}
	columns := make([]moments, d)
	for j := range columns {
		// The first moment is the rounding error of the mean.
		columns[j] = moments{mean[j] + first[j], second[j] - first[j]*first[j], absolute[j]}
		if math.Sqrt(math.Abs(columns[j].variance)) < 1e-14*math.Abs(mean[j]) || columns[j].variance < 0 {
			columns[j].variance = 0
		}
	}
	return columns, err
}

// sweep passes all values of x to add, in runs that start at a column j, with
// their share of the total weight. A sparse column's zeros come as one value.
func (p *Problem) sweep(ctx context.Context, x *table.Table, total float64, add func(j int, values []float64, share float64)) error {
	stored, all, period := make([]float64, x.Cols), 0.0, 1+1<<20/(valuesPerRow(x)+1)
	for i := range x.Rows {
		if i%period == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		share := 1 / total
		if p.weights != nil {
			share *= p.weights[i]
		}
		if x.Sparse == nil {
			add(0, x.Row(i), share)
			continue
		}
		columns, values := x.Sparse.Row(i)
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
