package gp

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/floats/scalar"

	"github.com/sgd/sgd/internal/loop"
)

// Format1 reports whether a checkpoint of format 1 is of this problem, whose data these are. That knew
// its run by a sketch of the start, and by F there, with a term for each row and ties in the rows' order.
func (p *Problem) Format1(data Data, penalty func([]float64) float64, start, sketch []float64, value float64) bool {
	const rounding, reordering = 1e-5, 0.02
	old, err := p.format1Problem(context.Background(), data)
	if err != nil {
		return false
	}
	starts := append(old.format1Starts(), start)
	i := slices.IndexFunc(starts, func(theta []float64) bool { return floats.EqualApprox(loop.Sketch(theta), sketch, rounding) })
	if i < 0 {
		return false
	}
	tolerance := rounding
	if p.Design == RandomSubsets || p.copies {
		tolerance = reordering
	}
	e, _ := old.evaluate(context.Background(), nil, starts[i], nil, false) // only a context fails
	return scalar.EqualWithinAbsOrRel(e.loss/float64(old.Size())+penalty(starts[i]), value, tolerance, tolerance)
}

// format1Starts returns the guesses among which release 0.1.0 chose its start.
func (p *Problem) format1Starts() (starts [][]float64) {
	terms := float64(len(p.fixed.Terms))
	shapes := [][2]float64{{0.05, 0.5}, {0.9, 0.5}, {0.05, 0.15}, {0.5, 0.5}} // the nugget's share, and the smoothness
	for _, shape := range shapes {
		for length := 0.5; length > 1e-7; length /= 4 {
			theta := make([]float64, p.mean.columns)
			for _, q := range p.free {
				values := [...]float64{
					variance: (1 - shape[0]) / terms, scale: length * math.Pow(8, float64(q.term)-(terms-1)/2),
					smoothness: shape[1], ratio: 0.8, angle: 1, nugget: shape[0],
				}
				theta = append(theta, q.theta(values[q.kind]*q.unit))
			}
			starts = append(starts, theta)
		}
	}
	return starts
}

// format1Problem returns the problem as release 0.1.0 had it.
func (p *Problem) format1Problem(ctx context.Context, data Data) (*Problem, error) {
	m := metric{unsorted: true}
	if a := p.asked.Terms[0].Anisotropy; a != nil && a.Angle != nil {
		m.ratio, m.angle = a.Ratio, *a.Angle
	}
	x, err := newIndex(ctx, nil, data.Sites, m)
	if err != nil {
		return nil, err
	}
	old := newProblem(p.setup)
	old.repeats = nil
	if err := old.setData(ctx, p.asked, data, slices.Collect(slices.Chunk(x.rows, 1)), x.centre); err != nil {
		return nil, err
	}
	if err := old.chooseDesign(false); err != nil {
		return nil, err
	}
	old.connect(ctx, nil, x)
	return old, nil
}
