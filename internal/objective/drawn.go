package objective

import (
	"math/rand/v2"
	"sync"

	"github.com/sgd/sgd/internal/loop"
)

// Draws is the Size of a built-in expected risk: so many draws give F to about 2% of the spread of its terms.
const Draws = 1 << 12

// Drawn is the objective of sgd.Expected.
type Drawn func(grad, theta []float64, rng *rand.Rand) float64

// A drawer is the scratch of one call.
type drawer struct {
	source rand.PCG
	rng    *rand.Rand
	grad   []float64
}

var drawers = sync.Pool{New: func() any {
	d := new(drawer)
	d.rng = rand.New(&d.source)
	return d
}}

func (Drawn) Size() int     { return Draws }
func (Drawn) Endless() bool { return true }

func (f Drawn) AddGradient(grad, theta []float64, i int) float64 {
	return f.AddBatchGradient(grad, theta, []int{i}, 0)
}

func (f Drawn) AddBatchGradient(grad, theta []float64, rows []int, key uint64) (loss float64) {
	d := drawers.Get().(*drawer)
	defer drawers.Put(d)
	if grad == nil {
		d.grad = append(d.grad[:0], make([]float64, len(theta))...)
		grad = d.grad
	}
	for _, i := range rows {
		seed := loop.Hash(loop.Hash(key) + uint64(i)*loop.Stride)
		d.source.Seed(seed, loop.Hash(seed))
		loss += f(grad, theta, d.rng)
	}
	return loss
}
