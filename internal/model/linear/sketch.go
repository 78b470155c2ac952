package linear

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
)

// A sketch is a dense X in float32, centred and scaled. A path spends most of its time waiting for the columns
// that it leaves out, only to see that they stay out, and a sketch shows that from half the memory.
type sketch struct {
	*shard
	values []float32
	gains  []float64 // by which the columns were multiplied
	sizes  []float64 // their root mean squares after that
}

// newSketch returns nil for data that are read as fast as they are, or that float32 cannot hold.
func newSketch(s *shard) *sketch {
	const least = 1e-30 // a mean square that covers what may underflow
	if s.X.Sparse != nil || s.X.NumStored() < cachedDense || s.Outputs > 1 || s.bounded() {
		return nil
	}
	rows, cols := dense.Sequence[int](s.X.Rows), s.X.Cols
	k := &sketch{s, make([]float32, s.X.NumStored()), s.gains(), make([]float64, cols)}
	s.pass(k.sizes, func(sum []float64, b block) {
		squares := make([]float32, cols)
		for i := b.lo; i < b.hi; i++ {
			simd.Gather(k.row(i), cols, s.X.Data, s.X.Stride, rows[i:], 1, s.centre, k.gains)
			simd.AddProducts(squares, k.row(i), k.row(i))
		}
		b.addWidened(sum, 1, squares)
	})
	for j, squares := range k.sizes {
		k.sizes[j] = math.Sqrt(squares + least)
	}
	if table.FirstNonFinite(k.sizes) >= 0 {
		return nil
	}
	return k
}

func (k *sketch) row(i int) []float32 { return k.values[i*k.X.Cols:][:k.X.Cols] }

// addWidened adds a·x to sum.
func (w *scratch) addWidened(sum []float64, a float64, x []float32) {
	w.left = resize(w.left, len(x))
	simd.Convert(w.left, x)
	simd.Axpy(a, w.left, sum)
}

// overstate sets grad to a gradient of the rows' slopes that pulls each column at least as hard as the true one.
func (k *sketch) overstate(grad []float64, slopes func(b block) []float64) {
	const rounding = 2 * blockRows * 0x1p-24 // bounds the error of a block's sum, over the size of its terms
	dim := len(grad)
	sums := grad[:dim+1] // the last is of the squared slopes
	k.pass(sums, func(sum []float64, b block) {
		slopes, products := slopes(b), make([]float32, k.X.Cols)
		length := floats.Norm(slopes, 2) + tiny
		for r, slope := range slopes {
			simd.Axpy(float32(slope/length), k.row(b.lo+r), products)
		}
		b.addWidened(sum[1:], length, products)
		sum[0] += simd.Sum(slopes)
		sum[dim] += length * length
	})
	doubt := rounding * math.Sqrt(sums[dim])
	for j, g := range grad[1:] {
		grad[1+j] = (g+math.Copysign(doubt*k.sizes[j], g))/k.gains[j] + k.centre[j]*grad[0]
	}
}
