package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/chart"
)

// random returns a matrix of draws.
func random(rows, cols int, draw func() float64) *mat.Dense {
	x := mat.NewDense(rows, cols, nil)
	x.Apply(func(_, _ int, _ float64) float64 { return draw() }, x)
	return x
}

// batches follows the slope of a logistic regression, whose true value is 2, under three batch sizes.
func batches(ctx context.Context) (chart.Chart, error) {
	const n = 10_000
	rng := rand.New(rand.NewPCG(1, 0))
	x, y := random(n, 1, rng.NormFloat64), make([]float64, n)
	for i := range y {
		if rng.Float64() < 1/(1+math.Exp(-0.1-2*x.At(i, 0))) {
			y[i] = 1
		}
	}
	obj, err := sgd.Logistic{}.Objective(sgd.Data{X: x, Y: y})
	if err != nil {
		return nil, err
	}
	paths := chart.Paths{
		Title: "Logistic regression: 1,000 steps of size 10/t", Seconds: true, LogX: true,
		Parameters: []int{1}, Names: []string{"intercept", "slope"},
	}
	for _, size := range []int{1, 10, n} {
		trace := &sgd.Trace{Paths: true}
		settings := &sgd.Settings{Iterations: 1000, BatchSize: size, Averaging: sgd.NoAverage{}, Observer: trace, ObserveEvery: 1}
		if _, err := sgd.Optimize(ctx, obj, []float64{0, 1}, sgd.RobbinsMonro{Scale: 10}, settings); err != nil {
			return nil, err
		}
		paths.Runs = append(paths.Runs, chart.Run{Name: fmt.Sprint("batches of ", size), Trace: trace})
	}
	return paths, nil
}

// net trains a regression net on Friedman's first test function, under three schedules.
func net(ctx context.Context) (chart.Chart, error) {
	const n = 10_000
	rng := rand.New(rand.NewPCG(2, 0))
	x, y := random(n, 10, rng.Float64), make([]float64, n)
	for i := range y {
		u := x.RawRowView(i)
		y[i] = 10*math.Sin(math.Pi*u[0]*u[1]) + 20*(u[2]-0.5)*(u[2]-0.5) + 10*u[3] + 5*u[4] + rng.NormFloat64()
	}
	obj, err := sgd.Network{Hidden: []int{20}, Activation: sgd.Sigmoid, PlainInputs: true}.Objective(sgd.Data{X: x, Y: y})
	if err != nil {
		return nil, err
	}
	loss := chart.Loss{Title: "A 10-20-1 net on 10,000 rows, in batches of 5", LogY: true}
	for _, method := range []struct {
		name     string
		schedule sgd.StepSchedule
	}{
		{"constant", sgd.Constant(0.01)},
		{"momentum", sgd.Momentum{Rate: sgd.Constant(0.01), Gamma: 0.9}},
		{"Adam, decaying", sgd.Adam{Rate: sgd.LinearDecay{From: 0.01}}},
	} {
		trace := &sgd.Trace{}
		settings := &sgd.Settings{Epochs: 20, BatchSize: 5, Averaging: sgd.NoAverage{}, Observer: trace, ObserveEvery: 200}
		if _, err := sgd.Optimize(ctx, obj, obj.Start(0), method.schedule, settings); err != nil {
			return nil, err
		}
		loss.Runs = append(loss.Runs, chart.Run{Name: method.name, Trace: trace})
	}
	return loss, nil
}

// bound seeks a median. The problem is convex with slopes of at most L = 1, so that
//
//	E F(average) − F* ≤ (R² + L²·Σηₜ²) / (2·Σηₜ)
//
// where R is the distance from the start to the optimum.
func bound(ctx context.Context) (chart.Chart, error) {
	const n, start, runs = 101, 3.0, 30
	x := random(n, 1, rand.New(rand.NewPCG(3, 0)).NormFloat64).RawMatrix().Data
	obj := sgd.Func(n, func(grad, theta []float64, i int) float64 {
		grad[0] += math.Copysign(1, theta[0]-x[i])
		return math.Abs(theta[0] - x[i])
	})
	rate, median := sgd.RobbinsMonro{Scale: 1, Power: 0.5}, slices.Sorted(slices.Values(x))[n/2]

	steps, limit := make([]float64, 10_000), make([]float64, 10_000)
	var sum, squares float64
	for i := range steps {
		eta := rate.At(i + 1)
		sum, squares = sum+eta, squares+eta*eta
		steps[i], limit[i] = float64(i+1), ((start-median)*(start-median)+squares)/(2*sum)
	}

	lines := chart.Lines{Title: "The η-weighted average, with steps of 1/√t", XLabel: "steps", YLabel: "loss above the optimum", LogX: true, LogY: true}
	mean := make([]float64, len(steps))
	for seed := range uint64(runs) {
		var trace sgd.Trace
		settings := &sgd.Settings{Iterations: len(steps), Sampling: sgd.Independent, Seed: seed, Observer: &trace, ObserveEvery: 1}
		if _, err := sgd.Optimize(ctx, obj, []float64{start}, rate, settings); err != nil {
			return nil, err
		}
		excess := trace.Average[1:]
		floats.AddConst(-sgd.Value(obj, []float64{median}), excess)
		floats.AddScaled(mean, 1.0/runs, excess)
		lines.Curves = append(lines.Curves, chart.Curve{X: steps, Y: excess, Style: chart.Faint})
	}
	lines.Curves[0].Name = "single runs"
	lines.Curves = append(lines.Curves,
		chart.Curve{Name: "their mean", X: steps, Y: mean},
		chart.Curve{Name: "the bound", X: steps, Y: limit, Style: chart.Dashed})
	return lines, nil
}

// subsets fits a simulated field from random subsets of m sites, 30 times for each m.
func subsets(ctx context.Context) (chart.Chart, error) {
	sites := random(500, 2, rand.New(rand.NewPCG(4, 0)).Float64)
	truth := &sgd.GeostatModel{Beta: []float64{1}, Variance: 1, Range: 0.1, Nugget: 0.2}
	y, err := truth.Simulate(ctx, sites, nil, 4)
	if err != nil {
		return nil, err
	}
	boxes := chart.Boxes{Title: "A Gaussian field fitted from random subsets of m sites", YLabel: "exact log-likelihood"}
	for _, m := range []int{5, 10, 20} {
		obj, err := sgd.Geostat{Likelihood: sgd.RandomSubsets, SubsetSize: m}.Objective(sites, sgd.Data{Y: y})
		if err != nil {
			return nil, err
		}
		group := chart.Group{Name: fmt.Sprint("m = ", m)}
		for seed := range uint64(30) {
			settings := &sgd.Settings{Iterations: 2000, Seed: seed, Preconditioner: obj.Fisher()}
			result, err := sgd.Optimize(ctx, obj, obj.Start(0), sgd.RobbinsMonro{Scale: 2, Offset: 20}, settings)
			if err != nil {
				return nil, err
			}
			model, err := obj.Model(result.Solution)
			if err != nil {
				return nil, err
			}
			value, err := model.ExactLogLikelihood(ctx)
			if err != nil {
				return nil, err
			}
			group.Values = append(group.Values, value)
		}
		boxes.Groups = append(boxes.Groups, group)
	}
	return boxes, nil
}
