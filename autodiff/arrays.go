package autodiff

import "slices"

// Reshape returns the same elements, row by row, in another shape.
func (x *Expr) Reshape(shape ...int) *Expr {
	if bad := failed(x); bad != nil {
		return bad
	}
	y := (&Expr{kind: reshaped, args: []*Expr{x}}).shaped(x.dims[0], shape)
	if y.err == nil && y.dims.size() != x.dims.size() {
		return fail("the shape %v cannot be reshaped to %v", x.Shape(), shape)
	}
	return y.pulling(func(g *Expr) *Expr {
		if g.dims.size() == 1 || x.dims == y.dims {
			return g
		}
		return expand(g, dims{g.dims[0], y.dims[1], y.dims[2]}).Reshape(x.dims[1:]...)
	})
}

// sumTo adds up x, as if it had the dims over, along the axes that to lacks.
func sumTo(x *Expr, over, to dims) *Expr {
	if over == to {
		return x
	}
	for axis := range over {
		if over[axis] > max(to[axis], x.dims[axis]) {
			x = expand(x, over)
		}
	}
	return (&Expr{kind: summed, args: []*Expr{x}, over: over, dims: to, rank: 2}).pulling(unchanged)
}

// reduce returns what f makes of x, given the dims without the axis or, if none is named, without any.
func reduce(x *Expr, axes []int, f func(to dims) *Expr) *Expr {
	if bad := failed(x); bad != nil {
		return bad
	}
	if len(axes) == 0 {
		return f(dims{x.dims[0], 1, 1}).Reshape()
	}
	axis, to := axes[0], x.dims
	if len(axes) > 1 || axis < -x.rank || axis >= x.rank {
		return fail("the axes %v are not one axis of the shape %v", axes, x.Shape())
	}
	axis = (axis + x.rank) % x.rank
	to[3-x.rank+axis] = 1
	return f(to).Reshape(slices.Delete(x.Shape(), axis, axis+1)...)
}

// Sum adds up all elements, or those along one axis. The last axis is also −1.
func Sum(x *Expr, axis ...int) *Expr {
	return reduce(x, axis, func(to dims) *Expr { return sumTo(x, x.dims, to) })
}

// Mean returns the mean of all elements, or of those along one axis.
func Mean(x *Expr, axis ...int) *Expr {
	return reduce(x, axis, func(to dims) *Expr {
		return sumTo(x, x.dims, to).Scale(float64(to.size()) / float64(x.dims.size()))
	})
}

// Max returns the largest of all elements, or of those along one axis. Ties share the gradient.
func Max(x *Expr, axis ...int) *Expr {
	return reduce(x, axis, func(to dims) *Expr {
		top := maxima(x, to)
		return top.pulling(func(g *Expr) *Expr {
			tied := x.Equal(top)
			return keep(tied, g.Div(sumTo(tied, x.dims, to)))
		})
	})
}

// Min is Max for the smallest.
func Min(x *Expr, axis ...int) *Expr { return Neg(Max(Neg(x), axis...)) }

// maxima returns those of x along the axes that to lacks, with no gradient.
func maxima(x *Expr, to dims) *Expr { return &Expr{kind: largest, args: []*Expr{x}, dims: to, rank: 2} }

// LogSumExp returns log Σ eˣ over all elements, or along one axis, without overflow.
func LogSumExp(x *Expr, axis ...int) *Expr {
	return reduce(x, axis, func(to dims) *Expr {
		top := maxima(x, to)
		top = keep(one.Div(top), top) // unless it is infinite, and would make a NaN
		return Log(sumTo(Exp(x.Sub(top)), x.dims, to)).Add(top)
	})
}

// LogSoftmax returns x less its LogSumExp along the last axis.
func LogSoftmax(x *Expr) *Expr {
	total := LogSumExp(x, -1)
	if total.rank == 1 {
		total = total.Reshape(x.dims[1], 1)
	}
	return x.Sub(total)
}

// T returns the transpose of a matrix. A scalar or a vector is its own.
func (x *Expr) T() *Expr {
	if failed(x) != nil || x.rank < 2 {
		return x
	}
	return transpose(x)
}

func transpose(x *Expr) *Expr {
	d := dims{x.dims[0], x.dims[2], x.dims[1]}
	switch x.kind {
	case transposed:
		return x.args[0]
	case multiplied:
		return multiply(transpose(x.args[1]), transpose(x.args[0]), d[0])
	}
	return (&Expr{kind: transposed, args: []*Expr{x}, dims: d, rank: 2}).pulling(transpose)
}

// multiply returns the product of two matrices. If rows is 1, it is summed over the rows of data.
func multiply(a, b *Expr, rows int) *Expr {
	y := (&Expr{kind: multiplied, args: []*Expr{a, b}}).shaped(rows, []int{a.dims[1], b.dims[2]})
	y.pull = func(g *Expr, k int) *Expr {
		factor := one
		if g.isProduct() && g.args[1].isNumber() && a.dims[0] == perRow && a.dims.size() < y.dims.size() { // it costs less on a
			g, factor = g.args[0], g.args[1]
		}
		if k == 0 {
			return multiply(expand(g, y.dims), transpose(b), a.dims[0]).Mul(factor)
		}
		return multiply(transpose(a.Mul(factor)), expand(g, y.dims), b.dims[0])
	}
	return y
}

// MatMul returns the product of vectors and matrices, as NumPy's @ does. Of two vectors it is the dot product.
func MatMul(a, b *Expr) *Expr {
	if bad := failed(a, b); bad != nil {
		return bad
	}
	if a.rank == 0 || b.rank == 0 || a.dims[2] != b.Shape()[0] {
		return fail("the shapes %v and %v cannot be multiplied as matrices", a.Shape(), b.Shape())
	}
	// A matrix kernel gains nothing from a vector, unless the matrix serves every row.
	rows := max(a.dims[0], b.dims[0])
	switch {
	case b.rank == 1 && (a.rank == 1 || a.dims[0] == perRow):
		return Sum(a.Mul(b), -1)
	case b.rank == 1:
		return MatMul(b, a.T())
	case a.rank == 1 && b.dims[0] == perRow:
		return Sum(a.Reshape(a.dims[2], 1).Mul(b), 0)
	case a.rank == 1:
		return multiply(a, b, rows).Reshape(b.dims[2])
	}
	return multiply(a, b, rows)
}

// At returns x[index]: an element of a vector or a row of a matrix, or one for each element of
// a vector of indices. The index is a Column, Rows, Const or Choice of whole numbers from 0.
//
// A parameter that is only read in this way is a table: a step then costs only the rows picked.
func (x *Expr) At(index *Expr) *Expr {
	if bad := failed(x, index); bad != nil {
		return bad
	}
	if x.rank == 0 {
		return fail("a scalar has no elements to pick")
	}
	if err := index.source.checkIndex(x.Shape()[0]); err != nil {
		return fail("%v", err)
	}
	shape := append(index.Shape(), x.Shape()[1:]...)
	y := (&Expr{kind: picked, args: []*Expr{x, index}}).shaped(max(x.dims[0], index.dims[0]), shape)
	return y.pulling(func(g *Expr) *Expr { return scatter(expand(g, y.dims), index, x.dims, x.rank) })
}

// scatter returns zeros, with each part of x added to the place that the index names.
func scatter(x, index *Expr, d dims, rank int) *Expr {
	y := &Expr{kind: scattered, args: []*Expr{x, index}, dims: d, rank: rank}
	return y.pulling(func(g *Expr) *Expr { return expand(g, d).Reshape(y.Shape()...).At(index) })
}

// Concat joins scalars and vectors into one vector.
func Concat(parts ...*Expr) *Expr {
	if bad := failed(parts...); bad != nil {
		return bad
	}
	if len(parts) == 0 || slices.ContainsFunc(parts, func(part *Expr) bool { return part.rank > 1 }) {
		return fail("Concat needs one or more scalars or vectors")
	}
	var places []float64
	for _, part := range parts {
		for range part.dims[2] {
			places = append(places, float64(len(places)))
		}
	}
	whole, n := zero, len(places)
	for _, part := range parts {
		whole = whole.Add(scatter(part, Const(places[:part.dims[2]]...), dims{part.dims[0], 1, n}, 1))
		places = places[part.dims[2]:]
	}
	return whole
}
