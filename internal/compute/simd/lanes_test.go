package simd

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"
)

func randomQuads(rng *rand.Rand, n int) []Quad {
	q := make([]Quad, n)
	copy(Flat(q), uniform[float64](rng, 4*n, -1, 1))
	return q
}

// lane returns one lane of q as a vector.
func lane(q []Quad, l int) *mat.VecDense {
	v := mat.NewVecDense(len(q), nil)
	for i := range q {
		v.SetVec(i, q[i][l])
	}
	return v
}

// TestPanels takes exp(−d²) + I for random points through every kernel, against gonum.
func TestPanels(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		rng := rand.New(rand.NewPCG(1, 2))
		for n := 4; n <= 40; n += 4 {
			for dims := 1; dims <= 4; dims++ {
				checkPanels(t, rng, n, dims, dims%2 == 0)
			}
		}
	})
}

func checkPanels(t *testing.T, rng *rand.Rand, n, dims int, atEnd bool) {
	stride := n + dims - 1
	points := guarded(t, randomQuads(rng, (dims-1)*stride+n), atEnd)
	a, least := guarded(t, make([]Quad, PanelLen(n)), atEnd), math.Inf(1)
	for end := 4; end <= n; end += 4 {
		least = min(least, PanelDistances(a, end, points, dims, stride))
	}
	for i, square := range Flat(a) {
		Flat(a)[i] = math.Exp(-square)
	}
	for i := range n {
		a[PanelIndex(i, i)] = Quad{2, 2, 2, 2}
	}
	x := guarded(t, randomQuads(rng, 3*stride+n), atEnd)
	product, back, forward := guarded(t, x[:n], atEnd), guarded(t, x[:n], atEnd), guarded(t, x, atEnd)
	PanelMul(product, a, x)
	for end := 4; end <= n; end += 4 {
		PanelFactor(a, end)
	}
	PanelSolve(forward, stride, a, n)
	PanelSolveTransposed(back, a)

	wantLeast := math.Inf(1)
	for l := range 4 {
		dense := mat.NewSymDense(n, nil)
		for i := range n {
			dense.SetSym(i, i, 2)
			for k := range i {
				var square float64
				for d := range dims {
					square += math.Pow(points[d*stride+i][l]-points[d*stride+k][l], 2)
				}
				dense.SetSym(i, k, math.Exp(-square))
				wantLeast = min(wantLeast, square)
			}
		}
		var cholesky mat.Cholesky
		cholesky.Factorize(dense)
		check := func(name string, m mat.Matrix, x, want []Quad) {
			var got mat.VecDense
			if got.MulVec(m, lane(x[:n], l)); !mat.EqualApprox(&got, lane(want[:n], l), 1e-12) {
				t.Errorf("%s is wrong at order %d, in lane %d", name, n, l)
			}
		}
		check("PanelMul", dense, x, product)
		check("PanelSolveTransposed", cholesky.RawU(), back, x)
		for r := range 4 {
			check("PanelSolve", cholesky.RawU().T(), forward[r*stride:], x[r*stride:])
		}
		if got, want := QuadDot(x, forward)[l], mat.Dot(lane(x, l), lane(forward, l)); !near(got, want, 1e-12) {
			t.Errorf("QuadDot of length %d is %v, want %v", len(x), got, want)
		}
	}
	if !near(least, wantLeast, 1e-14*wantLeast) {
		t.Errorf("the least squared distance is %v, want %v", least, wantLeast)
	}
}

func TestPieces(t *testing.T) {
	rng, p := rand.New(rand.NewPCG(3, 4)), new(Pieces)
	var c [len(p)][2][8]float64
	for i := range p {
		for f := range c[i] {
			c[i][f] = [8]float64(uniform[float64](rng, 8, -1, 1))
		}
		p.Set(i, c[i][0], c[i][1])
	}
	eachSet(t, func(t *testing.T) {
		for n := range 40 {
			x := guarded(t, make([]Quad, n), n%2 == 0)
			pieces, offsets := make([]int, 4*n), uniform[float64](rng, 4*n, -1.0/16, 1.0/16)
			for i := range pieces {
				piece := rng.IntN(len(p)+400) - 200
				pieces[i], Flat(x)[i] = min(max(piece, 0), len(p)-1), PiecePoint(piece, offsets[i])
				if PieceOf(Flat(x)[i]) != pieces[i] {
					t.Fatalf("%v is not on piece %d", Flat(x)[i], pieces[i])
				}
			}
			first, second := guarded(t, x, n%2 == 0), guarded(t, x, n%2 == 0)
			p.Evaluate(first, second, x)
			p.Evaluate(x, x, x)
			for f, values := range [][]Quad{first, second, x} {
				for i, got := range Flat(values) {
					var want float64
					for k, c := range c[pieces[i]][f%2] {
						want += c * math.Pow(offsets[i], float64(k))
					}
					if !near(got, want, 1e-14) {
						t.Fatalf("function %d on piece %d is %v, want %v", f, pieces[i], got, want)
					}
				}
			}
		}
	})
}
