// This program runs the snippets of the page that its argument names, once docs/manual_test.go has put them in.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/autodiff"
	ad "github.com/sgd/sgd/autodiff"
	"github.com/sgd/sgd/chart"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/dataset/raster"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/mpi"
	"github.com/sgd/sgd/progress"
	"github.com/sgd/sgd/score"
	"github.com/sgd/sgd/store"
	"github.com/sgd/sgd/tune"
)

// Only the snippets use these packages.
var _ = []any{
	context.Canceled, errors.Is, log.Fatal, rand.New, os.Interrupt, signal.Stop, time.Minute, floats.Sum,
	chart.Save, raster.Of, loss.Log, mpi.Run, progress.New, score.RMSE, store.Save, tune.Path,
}

var pages = map[string]func(){
	"README.md": func() {
		writePeople("houses.csv", "price", "100", "200")
		sites, y := field(60)
		objective, start := parabolas(100, 3), make([]float64, 3)
		// The snippets of README.md
	},
	"autodiff.md": func() {
		const rows, words = 64, 100
		x := values(rows, func(i int) float64 { return 75 + 11*float64(i) })
		y := values(rows, func(i int) float64 { return 240*(1-math.Exp(-0.00055*x[i])) + rng.NormFloat64()/10 })
		images, newImages, labels := normal(rows, 64), normal(5, 64), values(rows, func(i int) int { return i % 10 })
		centres, contexts := rng.Perm(words), rng.Perm(words)
		frequencies := values(words, func(i int) float64 { return 1 / float64(i+1) })
		// The snippets of autodiff.md
	},
	"cluster.md": func() {
		writePeople("clicks.csv", "click", "0", "1")
		// The snippets of cluster.md
	},
	"data.md": func() {
		writePeople("housing.csv.gz", "median_house_value", "100", "200")
		writeTable("messages.tsv", "", 30, func(i int) string {
			return []string{"ham\tSee you at the station", "spam\tFree entry in a weekly draw"}[i%2]
		})
		writePolicies("policies.csv", 300)
		writePeople("clicks.csv.gz", "click", "0", "1")
		writePeople("test.csv", "subscribed", "no", "yes")
		model := must(sgd.Logistic{}.Fit(ctx, must(dataset.Open("test.csv", &dataset.Options{Target: "subscribed"})), nil))
		// The snippets of data.md
	},
	"geostatistics.md": func() {
		sites, y := field(100)
		data, grid := sgd.Data{Y: y}, normal(10, 2)
		// The snippets of geostatistics.md
	},
	"linear.md": func() {
		data, x, row := labelled(300, 3), normal(5, 3), []float64{1, 2, 3}
		writeTable("wages.csv", "firm,years,wage", 300, func(i int) string { // some are far beyond where a cosh overflows
			return fmt.Sprintf("f%d,%d,%.0f", i%50, i%31, 30_000+500*float64(i%31)+5000*rng.NormFloat64())
		})
		// The snippets of linear.md
	},
	"mapping.md": func() {
		writeTable("meuse.csv", "x,y,dist,zinc", 100, func(int) string {
			x, y, dist := 400*rng.Float64(), 400*rng.Float64(), rng.Float64()
			return fmt.Sprintf("%.0f,%.0f,%.2f,%.0f", x, y, dist, math.Exp(6-dist+math.Sin(x/100)+rng.NormFloat64()/4))
		})
		writeTable("meuse_grid.csv", "x,y,dist", 95, func(i int) string { return fmt.Sprintf("%d,%d,0.5", 40*(i%10), 40*(i/10)) })
		// The snippets of mapping.md
	},
	"networks.md": func() {
		const rows = 40
		data, row, net := labelled(rows, 3), []float64{1, 2, 3}, sgd.Network{Hidden: []int{8}}
		x, y, newX, logExposure := data.X, normal(rows, 2), normal(5, 3), make([]float64, rows)
		newData := sgd.Data{X: newX, Offset: make([]float64, 5)}
		// The snippets of networks.md
	},
	"objectives.md": func() {
		x := values(100, func(int) float64 { return rng.NormFloat64() })
		y := values(100, func(i int) float64 { return 1 + 2*x[i] + rng.NormFloat64() })
		obj := must(autodiff.Parse("square(y - a - b*x - c*x*x)",
			map[string][]float64{"x": x, "y": y}, map[string]float64{"a": 0, "b": 0, "c": 0}))
		start := obj.Start(seed)
		// The snippets of objectives.md
	},
	"saving.md": func() {
		data := labelled(40, 3)
		model := must(sgd.Logistic{L2: 0.1}.Fit(ctx, data, nil))
		// The snippets of saving.md
	},
	"schedules.md": func() {
		hidden := ad.Tanh(ad.Column(mat.Col(nil, 0, normal(100, 1))).Mul(ad.Param("w1", ad.Values(1))).Add(ad.Param("b1", nil)))
		obj := must(ad.New(ad.Square(hidden.Mul(ad.Param("w2", ad.Values(1))).Add(ad.Param("b2", nil)))))
		start, theta, steps := obj.Start(seed), obj.Start(seed), 20
		gradientAt := slices.Clone[[]float64] // of ‖θ‖²/2
		// The snippets of schedules.md
	},
	"scoring.md": func() {
		model := must(sgd.Logistic{}.Fit(ctx, labelled(200, 3), nil))
		test, validation := labelled(100, 3), labelled(100, 3)
		// The snippets of scoring.md
	},
	"sparse.md": func() {
		// The snippets of sparse.md
		for dim, obj := range map[int]sgd.Objective{
			population:         sgd.SparseObjective(ratings(rate(500))),
			population * width: sgd.SpanObjective(factors(rate(500))),
		} {
			must(sgd.Optimize(ctx, obj, mat.Col(nil, 0, normal(dim, 1)), sgd.Constant(0.01), &sgd.Settings{Epochs: 2}))
		}
	},
	"streams.md": func() {
		data, queue := labelled(200, 20), &messageQueue{}
		x, y, layout := data.X, data.Y, data.Layout()
		writePeople("clicks.csv.gz", "clicked", "0", "1")
		arrived, biases := rate(100), make([]float64, population)
		obj, start := parabolas(1000, 2), make([]float64, 2)
		// The snippets of streams.md
	},
	"tuning.md": func() {
		data, x := labelled(100, 3), normal(5, 3)
		// The snippets of tuning.md
	},
	"walkthrough.md": func() {
		writePolicies("policies.csv", 600)
		writePolicies("applicants.csv", 5)
		// The snippets of walkthrough.md
	},
	"watching.md": func() {
		data, train, validation := labelled(40, 3), labelled(40, 3), labelled(40, 3)
		net, schedule := sgd.Network{Hidden: []int{8}}, sgd.Constant(0.01)
		// The snippets of watching.md
	},
}
