package gp

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/internal/compute/simd"
)

// A table holds a correlation r as piecewise polynomials in h², to about
// 1e-14, so that every smoothness costs the same.
// It is filled from the top down, as far as it is used.
type table struct {
	common simd.Pieces // r and ∂r/∂log φ
	rare   simd.Pieces // ∂r/∂log ν, and zero
	form
	filled  atomic.Int32 // the first piece that is ready, besides piece 0
	filling sync.Mutex
}

// usualTables are kept for good.
var usualTables = map[form]func() *table{}

// A form is what a table depends on.
type form struct {
	shape      covariance.Shape
	smoothness float64
}

func formOf(term covariance.Function) form { return form{term.Shape, term.Smoothness} }

func init() {
	for _, f := range []form{{smoothness: 0.5}, {smoothness: 1.5}, {smoothness: 2.5}} {
		usualTables[f] = sync.OnceValue(func() *table { return newTable(f) })
	}
}

// tableFor returns the table of a term.
func tableFor(term covariance.Function) *table {
	if usual, ok := usualTables[formOf(term)]; ok {
		return usual()
	}
	return newTable(formOf(term))
}

func newTable(f form) *table {
	t := &table{form: f}
	t.common.Set(0, [8]float64{1}, [8]float64{})
	t.filled.Store(int32(len(t.common) - 1))
	return t
}

// evaluate sets slopes to ∂r/∂log φ and then r to the correlations at some squared lags, of which
// the least positive one is given. With the widest vectors, the exponential is quicker than its table.
func (t *table) evaluate(r, slopes, squares []quad, least float64) {
	if t.form == (form{smoothness: 0.5}) && simd.Set() == simd.Sets-1 {
		simd.Decay(simd.Flat(r), simd.Flat(slopes), simd.Flat(squares))
		return
	}
	t.cover(least)
	t.common.Evaluate(r, slopes, squares)
}

// cover makes the table ready for 0 and for every h² from least up.
func (t *table) cover(least float64) {
	first := int32(max(simd.PieceOf(least), 1))
	if first >= t.filled.Load() {
		return
	}
	t.filling.Lock()
	defer t.filling.Unlock()
	for i := t.filled.Load() - 1; i >= first; i-- {
		t.fill(int(i))
		t.filled.Store(i)
	}
}

// fill interpolates the functions on piece i at Chebyshev's nodes.
func (t *table) fill(i int) {
	const negligible = 1e-20 // zeros in its place keep subnormal numbers out of the factors
	var nodes, r, byRange, bySmoothness [8]float64
	for j := range nodes {
		nodes[j] = -math.Cos(math.Pi*(float64(j)+0.5)/float64(len(nodes))) / 16
		square := simd.PiecePoint(i, nodes[j])
		r[j], byRange[j], bySmoothness[j] = t.shape.Correlation(t.smoothness, math.Sqrt(square))
		if r[0] < negligible {
			return
		}
		bySmoothness[j] *= t.smoothness
	}
	t.common.Set(i, interpolate(nodes, r), interpolate(nodes, byRange))
	t.rare.Set(i, interpolate(nodes, bySmoothness), [8]float64{})
}

// interpolate returns the coefficients of the polynomial with the values c at the nodes:
// divided differences, and then Newton's form multiplied out (Björck and Pereyra, 1970).
func interpolate(nodes, c [8]float64) [8]float64 {
	for k := 1; k < len(c); k++ {
		for j := len(c) - 1; j >= k; j-- {
			c[j] = (c[j] - c[j-1]) / (nodes[j] - nodes[j-k])
		}
	}
	for k := len(c) - 2; k >= 0; k-- {
		for j := k; j < len(c)-1; j++ {
			c[j] -= nodes[k] * c[j+1]
		}
	}
	return c
}
