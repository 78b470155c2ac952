// Custom writes k-means as an objective of its own, and minimises it with no tuning.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"os/signal"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/dataset/sample"
)

// kMeans has fᵢ = half the squared distance from row i to its nearest centre.
// θ is the centres, one after another.
type kMeans struct{ x *mat.Dense }

func (m kMeans) Size() int { return m.x.RawMatrix().Rows }

func (m kMeans) AddGradient(grad, theta []float64, i int) float64 {
	row := m.x.RawRowView(i)
	centre, squared := nearest(theta, row)
	for j, x := range row {
		k := centre*len(row) + j
		grad[k] += theta[k] - x
	}
	return squared / 2
}

func nearest(centres, row []float64) (centre int, squared float64) {
	squared = math.Inf(1)
	for c := range len(centres) / len(row) {
		var sum float64
		for j, x := range centres[c*len(row):][:len(row)] {
			sum += (x - row[j]) * (x - row[j])
		}
		if sum < squared {
			centre, squared = c, sum
		}
	}
	return centre, squared
}

// start picks k rows, each likelier the further it is from those before it (k-means++).
func (m kMeans) start(k int, rng *rand.Rand) (centres []float64) {
	centres = append(centres, m.x.RawRowView(rng.IntN(m.Size()))...)
	odds := make([]float64, m.Size())
	for range k - 1 {
		for i := range odds {
			_, squared := nearest(centres, m.x.RawRowView(i))
			odds[i] = squared / rng.ExpFloat64()
		}
		centres = append(centres, m.x.RawRowView(floats.MaxIdx(odds))...)
	}
	return centres
}

func main() {
	path := flag.String("data", "", "a table of numbers (default: a sample of digits)")
	target := flag.String("target", "digit", "a column to leave out, such as a label")
	k := flag.Int("k", 10, "the number of clusters")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	data, err := open(*path, &dataset.Options{Target: *target})
	if err != nil {
		log.Fatal(err)
	}
	obj := kMeans{mat.DenseCopyOf(data.X)}
	start := obj.start(*k, rand.New(rand.NewPCG(1, 2)))

	result, err := sgd.Optimize(ctx, obj, start, nil, nil)
	if errors.Is(err, context.Canceled) || errors.Is(err, sgd.ErrNotConverged) {
		log.Print(err) // the result is still the best so far
	} else if err != nil {
		log.Fatal(err)
	}

	sizes := make([]int, len(start)/obj.x.RawMatrix().Cols)
	for i := range obj.Size() {
		centre, _ := nearest(result.Solution, obj.x.RawRowView(i))
		sizes[centre]++
	}
	fmt.Printf("F fell from %.2f to %.2f in %.0f passes (%s)\n", sgd.Value(obj, start), result.Loss, result.Passes, result.Stop)
	fmt.Println("cluster sizes:", sizes)
}

// open reads a file, or else the sample.
func open(path string, options *dataset.Options) (sgd.Data, error) {
	if path == "" {
		return sample.Digits(options)
	}
	return dataset.Open(path, options)
}
