package autodiff

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
)

// combine returns the operation on the elements of a and b, with no gradient.
func combine(op simd.Operation, a, b *Expr) *Expr {
	if bad := failed(a, b); bad != nil {
		return bad
	}
	d := a.dims.broadcast(b.dims)
	for axis := range d {
		if a.dims[axis] != b.dims[axis] && min(a.dims[axis], b.dims[axis]) != 1 {
			return fail("the shapes %v and %v do not broadcast", a.Shape(), b.Shape())
		}
	}
	if d[1] > mostElements/d[2] {
		return fail("the shapes %v and %v broadcast to 2³¹ elements or more", a.Shape(), b.Shape())
	}
	return &Expr{kind: combined, op: op, args: []*Expr{a, b}, dims: d, rank: max(a.rank, b.rank)}
}

// pulling gives a new Expr the rule for each argument's adjoint. A nil rule passes nothing.
func (x *Expr) pulling(rules ...func(g *Expr) *Expr) *Expr {
	if x.err == nil {
		x.pull = func(g *Expr, k int) *Expr {
			if k >= len(rules) || rules[k] == nil {
				return nil
			}
			return rules[k](g)
		}
	}
	return x
}

func unchanged(g *Expr) *Expr { return g }

// expand repeats x until it has the dims.
func expand(x *Expr, d dims) *Expr {
	if x.dims == d {
		return x
	}
	y := x.Add(zero)
	y.dims = d
	return y
}

// Add returns x + y.
func (x *Expr) Add(y *Expr) *Expr { return combine(simd.Plus, x, y).pulling(unchanged, unchanged) }

// Sub returns x − y.
func (x *Expr) Sub(y *Expr) *Expr { return combine(simd.Minus, x, y).pulling(unchanged, Neg) }

// Mul returns x·y, element by element.
func (x *Expr) Mul(y *Expr) *Expr {
	product := combine(simd.Times, x, y)
	switch {
	case product.err != nil:
		return product
	case x.isNumber() && y.isNumber():
		return Const(x.values[0] * y.values[0])
	case x.isNumber(), !y.isNumber() && x.dims.stride() < y.dims.stride(): // the smaller goes last
		return y.Mul(x)
	case y.isNumber() && y.values[0] == 1:
		return x
	case y.isExactFactor() && x.isProduct() && (x.args[1].isNumber() || x.args[1].dims.stride() < x.dims.stride()):
		return x.args[0].Mul(x.args[1].Mul(y))
	case x == y:
		return product.pulling(func(g *Expr) *Expr { return g.Scale(2).Mul(x) })
	}
	return product.pulling(y.Mul, x.Mul)
}

func (x *Expr) isNumber() bool  { return x.kind == constant && x.rank == 0 }
func (x *Expr) isProduct() bool { return x.kind == combined && x.op == simd.Times }

// isExactFactor reports whether x is one of the numbers that gradients are full of, and that round nothing.
func (x *Expr) isExactFactor() bool {
	return x.isNumber() && slices.Contains([]float64{0.5, 1, 2}, math.Abs(x.values[0]))
}

// Div returns x/y.
func (x *Expr) Div(y *Expr) *Expr {
	quotient := combine(simd.Over, x, y)
	return quotient.pulling(func(g *Expr) *Expr { return g.Div(y) }, func(g *Expr) *Expr { return g.Div(Neg(y)).Mul(quotient) })
}

// Scale returns c·x.
func (x *Expr) Scale(c float64) *Expr { return x.Mul(Const(c)) }

// Neg returns −x.
func Neg(x *Expr) *Expr { return x.Scale(-1) }

// Square returns x².
func Square(x *Expr) *Expr { return x.Mul(x) }

// Pow returns xʸ. Where x is 0 and the slope is infinite, it is taken as 0. So a dose of 0 makes no NaN in (dose/k)ʸ.
func Pow(x, y *Expr) *Expr {
	const mostProducts = 16 // higher powers would lose digits
	power := combine(simd.Times, x, y)
	if power.err != nil {
		return power
	}
	if y.isNumber() {
		switch n := y.values[0]; {
		case n == 0:
			return x.Less(x).Add(one)
		case n == 1:
			return x
		case n == 0.5:
			return Sqrt(x)
		case n > 0 && n <= mostProducts && n == math.Floor(n):
			if math.Mod(n, 2) == 0 {
				return Square(Pow(x, Const(n/2)))
			}
			return Pow(x, Const(n-1)).Mul(x)
		}
	}
	power.kind, power.args = mapped, []*Expr{expand(x, power.dims), expand(y, power.dims)}
	power.apply = func(dst, x, y []float64) {
		for j := range dst {
			dst[j] = math.Pow(x[j], y[j])
		}
	}
	return power.pulling(
		func(g *Expr) *Expr { return g.Mul(keep(y, keep(Abs(x).Add(y.Equal(one)), y.Mul(Pow(x, y.Sub(one)))))) },
		func(g *Expr) *Expr { return g.Mul(keep(x, keep(power, power.Mul(Log(x))))) })
}

// Less is 1 where x < y, and 0 elsewhere.
func (x *Expr) Less(y *Expr) *Expr { return combine(simd.Less, x, y) }

// LessEqual is 1 where x ≤ y, and 0 elsewhere.
func (x *Expr) LessEqual(y *Expr) *Expr { return combine(simd.AtMost, x, y) }

// Equal is 1 where x = y, and 0 elsewhere.
func (x *Expr) Equal(y *Expr) *Expr { return combine(simd.Equal, x, y) }

// keep is x where the condition is not 0, and 0 elsewhere.
func keep(condition, x *Expr) *Expr {
	return combine(simd.Keep, condition, x).pulling(nil, func(g *Expr) *Expr { return keep(condition, g) })
}

// finite is x, with zeros for its NaNs and infinities.
func finite(x *Expr) *Expr { return keep(x.Sub(x).Equal(zero), x) }

// Where is x where the condition is not 0, and y elsewhere. A NaN that the other one
// makes, say by a logarithm, reaches neither the value nor the gradient.
func Where(condition, x, y *Expr) *Expr {
	return keep(condition, x).Add(keep(condition.Equal(zero), y))
}

// Maximum returns the larger of x and y. In a tie, x gets the gradient.
func Maximum(x, y *Expr) *Expr {
	return combine(simd.Larger, x, y).pulling(
		func(g *Expr) *Expr { return keep(y.LessEqual(x), g) }, func(g *Expr) *Expr { return keep(x.Less(y), g) })
}

// Minimum returns the smaller of x and y. In a tie, x gets the gradient.
func Minimum(x, y *Expr) *Expr { return Neg(Maximum(Neg(x), Neg(y))) }

// ReLU returns max(0, x).
func ReLU(x *Expr) *Expr { return Maximum(zero, x) }

// Abs returns |x|. Its slope at 0 is 0.
func Abs(x *Expr) *Expr {
	return Map(x, math.Abs, nil).pulling(func(g *Expr) *Expr { return g.Mul(zero.Less(x).Sub(x.Less(zero))) })
}
