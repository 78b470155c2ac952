// Package autodiff turns a loss into an [sgd.Objective], and works out its gradient.
//
// Write the term fᵢ of one row, from parameters and data, as you would before JAX's vmap and grad:
//
//	w := autodiff.Param("w", nil, 10)
//	z := autodiff.MatMul(autodiff.Rows(x), w)
//	obj, err := autodiff.New(autodiff.Softplus(z).Sub(autodiff.Column(y).Mul(z)))
//	result, err := sgd.Optimize(ctx, obj, obj.Start(0), nil, nil)
//
// [Parse] does the same from a formula. The expression is compiled once, and runs on blocks
// of rows without allocating.
package autodiff

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/sgd/sgd/internal/compute/simd"
)

// An Expr is a scalar, a vector or a matrix that may depend on the parameters and on the row.
// It never changes, and may be used any number of times.
//
// Operations on elements broadcast as in NumPy. A mistake, such as shapes that do not
// fit, spreads to all that is built on it, and New returns it with its file and line.
type Expr struct {
	kind kind
	args []*Expr
	dims dims
	rank int
	err  error

	// pull returns what argument k gains from the adjoint g. It is nil if no gradient flows.
	// An adjoint may have a length of 1 along an axis on which it does not vary.
	pull func(g *Expr, k int) *Expr

	op     simd.Operation                              // of a combined kind
	over   dims                                        // of a summed kind: the loops
	apply  func(dst, x, y []float64)                   // of a mapped kind
	fill   func(dst []float64, rows []int, key uint64) // of a filled kind
	values []float64                                   // of a constant
	source *source                                     // of a leaf
}

// A kind is a way to compute an Expr. Gradients are made of the same few.
type kind int

const (
	constant  kind = iota
	parameter      // a part of θ
	filled         // data or noise
	reshaped       // the argument's own memory
	mapped         // element by element
	largest        // along some axes
	combined
	summed // the products of two arguments, added up

	// These need the elements of a row side by side.
	multiplied // as matrices
	transposed
	picked    // rows of the first argument, named by the second
	scattered // the reverse
)

// dims are the lengths of three axes. The first is the rows of data, and is 1 for what all
// rows share. A vector lies along the last.
type dims [3]int

const (
	// perRow stands for the number of rows in a block.
	perRow = 2
	// mostElements keeps sizes and their products from overflowing.
	mostElements = 1<<31 - 1
)

// size returns the number of elements for one row.
func (d dims) size() int { return d[1] * d[2] }

// broadcast returns the dims that hold both, given that they fit.
func (d dims) broadcast(e dims) dims { return dims{max(d[0], e[0]), max(d[1], e[1]), max(d[2], e[2])} }

// Shape returns the lengths of the axes: none for a scalar, and one for a vector.
func (x *Expr) Shape() []int { return slices.Clone(x.dims[3-x.rank:]) }

// shaped gives a new Expr a shape, unless that is no good.
func (x *Expr) shaped(rows int, shape []int) *Expr {
	x.dims, x.rank = dims{rows, 1, 1}, len(shape)
	if x.rank > 2 {
		return fail("the shape %v has more than two axes", shape)
	}
	copy(x.dims[3-x.rank:], shape)
	if min(x.dims[1], x.dims[2]) < 1 || x.dims[1] > mostElements/x.dims[2] {
		return fail("the shape %v must have from 1 to 2³¹ − 1 elements", shape)
	}
	return x
}

// fail returns a mistake, with the place in the user's code that made it.
func fail(format string, args ...any) *Expr {
	_, here, _, _ := runtime.Caller(0)
	for depth := 1; ; depth++ {
		_, file, line, ok := runtime.Caller(depth)
		if !ok || filepath.Dir(file) != filepath.Dir(here) || strings.HasSuffix(file, "_test.go") {
			err := fmt.Errorf("autodiff: %s:%d: %s", filepath.Base(file), line, fmt.Sprintf(format, args...))
			return &Expr{dims: dims{1, 1, 1}, err: err}
		}
	}
}

// failed returns the first mistake among the arguments, or nil.
func failed(args ...*Expr) *Expr {
	for _, x := range args {
		if x == nil || x.dims == (dims{}) {
			return fail("an expression is nil or blank")
		}
		if x.err != nil {
			return x
		}
	}
	return nil
}

// sorted returns what the root is made of, each after its arguments.
func sorted(root *Expr) (order []*Expr) {
	seen := map[*Expr]bool{}
	var visit func(x *Expr)
	visit = func(x *Expr) {
		if !seen[x] {
			seen[x] = true
			for _, arg := range x.args {
				visit(arg)
			}
			order = append(order, x)
		}
	}
	visit(root)
	return order
}

// A share is part of the gradient with respect to a parameter, summed over a block's rows.
type share struct{ parameter, gradient *Expr }

// differentiate applies the chain rule backwards from a scalar.
func differentiate(total *Expr) (shares []share) {
	order := sorted(total)
	varies := map[*Expr]bool{}
	for _, x := range order {
		varies[x] = x.kind == parameter || x.pull != nil && slices.ContainsFunc(x.args, func(arg *Expr) bool { return varies[arg] })
	}
	// An optional Expr is in a branch that may not be taken. A masked one is in such a branch of Where.
	adjoints, optional, masked := map[*Expr]*Expr{total: one}, map[*Expr]bool{}, map[*Expr]bool{}
	for _, y := range slices.Backward(order) {
		for k, x := range y.args {
			if adjoints[y] == nil || y.pull == nil || !varies[x] {
				continue
			}
			pull := y.pull
			if y.kind == multiplied && masked[y] {
				pull = multiply(finite(y.args[0]), finite(y.args[1]), y.dims[0]).pull
			}
			g := pull(adjoints[y], k)
			if g == nil {
				continue
			}
			if y.kind == mapped || y.kind == combined {
				if optional[y] && g != adjoints[y] { // a branch that is not taken may have a slope of NaN
					g = combine(simd.Keep, adjoints[y], g)
				}
				g = sumTo(g, y.dims, x.dims)
			}
			masked[x] = masked[x] || masked[y] || y.op == simd.Keep
			optional[x] = optional[x] || optional[y] || masked[x] || y.kind == largest || y.op == simd.Larger
			switch {
			case x.kind == parameter:
				shares = append(shares, share{x, g})
			case adjoints[x] == nil:
				adjoints[x] = g
			default:
				adjoints[x] = adjoints[x].Add(g)
			}
		}
	}
	return shares
}
