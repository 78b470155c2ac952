package simd

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/exp/constraints"
)

// A product is the arguments of a call to Gemm.
type product[T constraints.Float] struct {
	op            Op
	m, n, k       int
	a, b, c       []T
	lda, ldb, ldc int
}

// newProduct draws matrices with so many spare elements between rows, and none after the last.
func newProduct[T constraints.Float](rng *rand.Rand, op Op, m, n, k, spare int) product[T] {
	matrix := func(rows, cols int, transposed bool) ([]T, int) {
		if transposed {
			rows, cols = cols, rows
		}
		return uniform[T](rng, max(0, rows*(cols+spare)-spare), -1, 1), cols + spare
	}
	p := product[T]{op: op, m: m, n: n, k: k}
	p.a, p.lda = matrix(m, k, op&TransA != 0)
	p.b, p.ldb = matrix(k, n, op&TransB != 0)
	p.c, p.ldc = matrix(m, n, false)
	return p
}

func (p *product[T]) run() { Gemm(p.op, p.m, p.n, p.k, p.a, p.lda, p.b, p.ldb, p.c, p.ldc) }

// byDefinition returns what c should become.
func (p *product[T]) byDefinition() []T {
	aDown, aAcross := strides(p.lda, p.op&TransA != 0)
	bDown, bAcross := strides(p.ldb, p.op&TransB != 0)
	c := slices.Clone(p.c)
	for i := range p.m {
		for j := range p.n {
			var sum float64
			for l := range p.k {
				sum += float64(p.a[i*aDown+l*aAcross]) * float64(p.b[l*bDown+j*bAcross])
			}
			switch to := &c[i*p.ldc+j]; {
			case p.op&Add != 0:
				*to += T(sum)
			case p.op&Subtract != 0:
				*to -= T(sum)
			default:
				*to = T(sum)
			}
		}
	}
	return c
}

// allOps counts the values of Op, since Add and Subtract exclude each other.
const allOps = Add | Subtract

func TestGemm(t *testing.T) { eachVariant(t, testGemm[float32], testGemm[float64]) }

func testGemm[T constraints.Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	check := func(op Op, m, n, k int) {
		p, atEnd := newProduct[T](rng, op, m, n, k, 3*rng.IntN(2)), rng.IntN(4) > 0
		want := p.byDefinition()
		p.a, p.b, p.c = guarded(t, p.a, atEnd), guarded(t, p.b, atEnd), guarded(t, p.c, atEnd)
		p.run()
		for i := range want {
			if !near(p.c[i], want[i], 2*float64(k)*epsilon[T]()) {
				t.Fatalf("op %04b, %d × %d × %d: element %d is %v, want %v", op, m, n, k, i, p.c[i], want[i])
			}
		}
	}
	for n := range 67 {
		for m := range 15 {
			check(0, m, n, rng.IntN(12))
			check(Op(rng.IntN(int(allOps))), m, n, rng.IntN(12))
		}
	}
	for op := range allOps {
		check(op, 1, 290, 20)
		check(op, 14, 70, 2*maxDepth+1)
		check(op, 205, 3, maxDepth)
	}
}

func TestGemmSplits(t *testing.T) { eachVariant(t, testGemmSplits[float32], testGemmSplits[float64]) }

func testGemmSplits[T constraints.Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for op := range allOps {
		p := newProduct[T](rng, op, 15, 140, maxDepth+9, 1)
		pieces := slices.Clone(p.c)
		p.run()
		aDown, _ := strides(p.lda, op&TransA != 0)
		_, bAcross := strides(p.ldb, op&TransB != 0)
		for i, m := 0, 1; i < p.m; i, m = i+m, 1+rng.IntN(9) {
			for j, n := 0, 130; j < p.n; j, n = j+n, 1+rng.IntN(9) {
				Gemm(op, min(m, p.m-i), min(n, p.n-j), p.k, p.a[i*aDown:], p.lda, p.b[j*bAcross:], p.ldb, pieces[i*p.ldc+j:], p.ldc)
			}
		}
		if !slices.Equal(pieces, p.c) {
			t.Errorf("op %04b: splitting changed the bits", op)
		}
	}
}

func TestGemmChecksBounds(t *testing.T) {
	for op := range allOps {
		for i := range 3 {
			p := newProduct[float64](rand.New(rand.NewPCG(1, 2)), op, 3, 4, 5, 1)
			x := []*[]float64{&p.a, &p.b, &p.c}[i]
			if *x = (*x)[1:]; !panics(p.run) {
				t.Errorf("op %04b: matrix %d was too short, yet accepted", op, i)
			}
		}
	}
}

func TestGemmDoesNotAllocate(t *testing.T) {
	p := newProduct[float32](rand.New(rand.NewPCG(1, 2)), TransB, 20, 30, 40, 0)
	if n := testing.AllocsPerRun(5, p.run); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

// BenchmarkGemmLayers times the three products of each layer of the benchmarks' nets.
func BenchmarkGemmLayers(b *testing.B) {
	benchmarkLayers(b, [][3]int{
		{5, 10, 20}, {5, 20, 1}, {32, 256, 15}, {32, 15, 15}, {32, 15, 10},
		{64, 256, 128}, {64, 128, 10}, {128, 784, 256}, {128, 256, 10},
	})
}

// BenchmarkGemmOthers times thin, odd and large products.
func BenchmarkGemmOthers(b *testing.B) {
	benchmarkLayers(b, [][3]int{{1, 784, 256}, {7, 333, 100}, {1000, 333, 17}, {3000, 100, 100}, {1024, 1024, 1024}})
}

// benchmarkLayers takes each layer as a batch size, inputs and outputs.
func benchmarkLayers(b *testing.B, layers [][3]int) {
	for _, layer := range layers {
		batch, in, out := layer[0], layer[1], layer[2]
		for _, gemm := range []func(*testing.B, Op, int, int, int){benchmarkGemm[float32], benchmarkGemm[float64]} {
			gemm(b, 0, batch, out, in)
			gemm(b, TransB, batch, in, out)
			gemm(b, TransA, in, out, batch)
		}
	}
}

// benchmarkGemm's name, such as float32/TN-784x256x128, gives the transposes, m, n and k.
func benchmarkGemm[T constraints.Float](b *testing.B, op Op, m, n, k int) {
	transposes := [...]string{0: "NN", TransA: "TN", TransB: "NT"}[op]
	b.Run(fmt.Sprintf("%T/%s-%dx%dx%d", T(0), transposes, m, n, k), func(b *testing.B) {
		p := newProduct[T](rand.New(rand.NewPCG(1, 2)), op, m, n, k, 0)
		for b.Loop() {
			p.run()
		}
		b.ReportMetric(2*float64(m*n*k)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
	})
}
