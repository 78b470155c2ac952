package gp

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack/lapack64"

	"github.com/sgd/sgd/internal/compute/parallel"
	"github.com/sgd/sgd/internal/compute/simd"
)

// maxExact is the most sites for LogLikelihood, whose matrix then takes 1.2 GB.
const maxExact = 12_000

// LogLikelihood returns the exact log-likelihood, by a blocked Cholesky factorisation.
func LogLikelihood(ctx context.Context, pool *parallel.Pool, f Field, data Data) (float64, error) {
	n := len(data.Y)
	if n > maxExact {
		return 0, fmt.Errorf("sgd: the exact log-likelihood takes at most %d sites, but there are %d", maxExact, n)
	}
	// The residuals e are one more row, which the factorisation turns into L⁻¹e.
	stride := n | 8 // never a large power of two, whose rows would evict each other from the cache
	a := make([]float64, (n+1)*stride)
	for i, y := range data.Y {
		a[n*stride+i] = y - f.mean(data.X.Row(i))
	}
	k := newKernel(f)
	inChunks(pool, n, func(start, end int) {
		scratch := make([]quad, end/4+1)
		for i := start; i < end && ctx.Err() == nil; i++ {
			k.addCovariances(a[i*stride:][:i], data.Sites, i, scratch[:i/4+1])
			a[i*stride+i] = f.variance() + f.noise()
		}
	})

	const width, height = 48, 256 // of the blocks, which stay in the cache
	sum := -float64(n) / 2 * math.Log(2*math.Pi)
	for j := 0; j < n && ctx.Err() == nil; j += width {
		w := min(width, n-j)
		update := func(i, rows int) []float64 {
			simd.Gemm(simd.TransB|simd.Subtract, rows, w, j, a[i*stride:], stride, a[j*stride:], stride, a[i*stride+j:], stride)
			return a[i*stride+j:]
		}
		corner, ok := lapack64.Potrf(blas64.Symmetric{Uplo: blas.Lower, N: w, Stride: stride, Data: update(j, w)})
		if !ok {
			return 0, fmt.Errorf("sgd: the covariance of %d sites is too smooth for an exact log-likelihood; give it a nugget", n)
		}
		pool.Run((n-j-w)/height+1, func(task, _ int) {
			if i := j + w + task*height; ctx.Err() == nil {
				rows := min(height, n+1-i)
				blas64.Trsm(blas.Right, blas.Trans, 1, corner, blas64.General{Rows: rows, Cols: w, Stride: stride, Data: update(i, rows)})
			}
		})
		for i := j; i < j+w; i++ {
			z := a[n*stride+i]
			sum -= math.Log(a[i*stride+i]) + z*z/2
		}
	}
	return sum, ctx.Err()
}

// addCovariances adds to dst the covariances of site i with the first sites.
func (k *kernel) addCovariances(dst []float64, sites Rows, i int, scratch []quad) {
	squares, site := simd.Flat(scratch), sites.Row(i)
	for t, term := range k.Terms {
		along, across := axes(term)
		least := math.Inf(1)
		clear(squares)
		for j := range dst {
			if other := sites.Row(j); len(site) == 2 {
				dx, dy := site[0]-other[0], site[1]-other[1]
				u, v := along[0]*dx+along[1]*dy, across[0]*dx+across[1]*dy
				squares[j] = u*u + v*v
			} else {
				squares[j] = squaredDistance(site, other) / (term.Range * term.Range)
			}
			if squares[j] > 0 && squares[j] < least {
				least = squares[j]
			}
		}
		k.tables[t].cover(least)
		k.tables[t].common.Evaluate(scratch, scratch, scratch)
		simd.Axpy(term.Variance, squares[:len(dst)], dst)
	}
}
