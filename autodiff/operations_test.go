package autodiff_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	. "github.com/sgd/sgd/autodiff"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/sparse"
)

const rows = 5

// A leaves makes operands that depend on parameters, and perhaps on the row.
type leaves struct {
	*rand.Rand
	width, count int
}

func (l *leaves) numbers(n int) []float64 {
	x := make([]float64, n)
	for j := range x {
		x[j] = 0.2 + 0.6*l.Float64()
	}
	return x
}

func size(shape []int) int { return append(shape, 1, 1)[0] * append(shape, 1, 1)[1] }

func (l *leaves) data(shape ...int) *Expr {
	return Rows(mat.NewDense(rows, size(shape), l.numbers(rows*size(shape)))).Reshape(shape...)
}

func (l *leaves) of(shape ...int) *Expr {
	l.count++
	x := Param(string(rune('a'+l.count)), Values(l.numbers(size(shape))...), shape...)
	if l.IntN(2) == 0 {
		return x
	}
	return x.Mul(l.data(shape...))
}

func (l *leaves) any() *Expr {
	return l.of(sgdtest.Pick(l.Rand, nil, []int{l.width}, []int{3, l.width}, []int{3, 1}, []int{1, l.width})...)
}

func (l *leaves) index() *Expr {
	return sgdtest.Pick(l.Rand, Const(2), Const(1, 1, 0), Column([]int{2, 0, 0, 1, 2}), Choice([]float64{1, 2, 3}, 4))
}

// operations build an expression at random for each operation.
func operations() map[string]func(l *leaves) *Expr {
	all := map[string]func(l *leaves) *Expr{
		"Where":   func(l *leaves) *Expr { return Where(l.any().Less(l.any()), l.any(), l.any()) },
		"Reshape": func(l *leaves) *Expr { return l.of(3, 4).Reshape(2, 6) },
		"T":       func(l *leaves) *Expr { return l.of(3, sgdtest.Pick(l.Rand, 1, 4)).T() },
		"At": func(l *leaves) *Expr {
			return l.of(sgdtest.Pick(l.Rand, []int{3}, []int{3, 9})...).At(l.index())
		},
		"Concat":     func(l *leaves) *Expr { return Concat(l.of(), l.of(3), l.data(), l.of(1)) },
		"LogSoftmax": func(l *leaves) *Expr { return LogSoftmax(l.of(sgdtest.Pick(l.Rand, []int{3}, []int{3, 9})...)) },
		"powers":     func(l *leaves) *Expr { return Pow(l.any(), Const(sgdtest.Pick(l.Rand, -2, 0, 0.5, 1, 2, 3, 6, 2.5))) },
		"noise":      func(l *leaves) *Expr { return l.any().Mul(Normal(l.width)).Add(Uniform()).Mul(l.data()) },
		"shared":     func(l *leaves) *Expr { x := l.any(); return Exp(x).Mul(x).Add(Sum(x)) },
		"MatMul": func(l *leaves) *Expr {
			factor := func(m, n, vector int) *Expr {
				return []func() *Expr{
					func() *Expr { return l.of(m, n) }, func() *Expr { return l.of(n, m).T() }, func() *Expr { return l.of(vector) },
				}[l.IntN(3)]()
			}
			product := MatMul(factor(sgdtest.Pick(l.Rand, 1, 3), 4, 4), factor(4, sgdtest.Pick(l.Rand, 1, 9), 4))
			return sgdtest.Pick(l.Rand, product, product.T())
		},
	}
	for name, f := range map[string]func(*Expr) *Expr{
		"Neg": Neg, "Square": Square, "Exp": Exp, "Log": Log, "Expm1": Expm1, "Log1p": Log1p, "Sqrt": Sqrt, "Sin": Sin, "Cos": Cos,
		"Tan": Tan, "Asin": Asin, "Acos": Acos, "Atan": Atan, "Sinh": Sinh, "Cosh": Cosh, "Tanh": Tanh, "Erf": Erf, "Lgamma": Lgamma,
		"LogNormalCDF": LogNormalCDF,
	} {
		all[name] = func(l *leaves) *Expr { return f(l.any()) }
	}
	for name, f := range map[string]func(*Expr) *Expr{"Abs": Abs, "ReLU": ReLU, "Softplus": Softplus, "Sigmoid": Sigmoid} {
		all[name] = func(l *leaves) *Expr { return f(l.any().Sub(l.any())) }
	}
	for name, f := range map[string]func(x, y *Expr) *Expr{
		"Add": (*Expr).Add, "Sub": (*Expr).Sub, "Mul": (*Expr).Mul, "Div": (*Expr).Div, "Pow": Pow, "Maximum": Maximum,
		"Minimum": Minimum,
	} {
		all[name] = func(l *leaves) *Expr { return f(l.any(), l.any()) }
	}
	for name, f := range map[string]func(*Expr, ...int) *Expr{"Sum": Sum, "Mean": Mean, "Max": Max, "Min": Min,
		"LogSumExp": LogSumExp} {
		all[name] = func(l *leaves) *Expr {
			x := l.any()
			if rank := len(x.Shape()); rank > 0 && l.IntN(3) > 0 {
				return f(x, l.IntN(2*rank)-rank)
			}
			return f(x)
		}
	}
	return all
}

func TestGradientsMatchDifferences(t *testing.T) {
	for name, build := range operations() {
		for seed := range uint64(120) {
			l := &leaves{Rand: rand.New(rand.NewPCG(seed, 1)), width: []int{2, 11}[seed%2]}
			x := build(l)
			// The adjoint that reaches x may be a constant, vary by row alone, or vary by element.
			x = sgdtest.Pick(l.Rand, x, x.Mul(l.data(x.Shape()...)), Sin(x), Sum(x).Mul(l.data()))
			term := Sum(x).Add(l.data())
			obj := sgdtest.Must(New(term))(t)
			theta, batch := obj.Start(0), []int{4, 0, 2, 2}
			got, want, single := slices.Repeat([]float64{1}, obj.Dim()), make([]float64, obj.Dim()), make([]float64, obj.Dim())
			loss := obj.AddBatchGradient(got, theta, batch, 0)
			for j, at := range theta {
				const h = 1e-7
				theta[j] = at + h
				above := obj.AddBatchGradient(nil, theta, batch, 0)
				theta[j] = at - h
				want[j] = (above - obj.AddBatchGradient(nil, theta, batch, 0)) / (2 * h)
				theta[j], got[j] = at, got[j]-1
			}
			sum := 0.0
			for _, i := range batch {
				sum += obj.AddGradient(single, theta, i)
			}
			sgdtest.Close(t, "the gradient", got, want, 1e-6*max(1, math.Abs(loss)/10))
			values := sgdtest.Must(obj.Eval(term, theta))(t).RawMatrix().Data
			sgdtest.Close(t, "Eval", []float64{values[4] + values[0] + 2*values[2]}, []float64{loss}, 1e-11)
			sgdtest.Close(t, "row by row", append(single, sum), append(got, loss), 1e-11)
			if t.Failed() {
				t.Fatalf("%s, seed %d", name, seed)
			}
		}
	}
}

func evaluate(t *testing.T, x *Expr) []float64 {
	t.Helper()
	obj := sgdtest.Must(New(Param("unused", nil)))(t)
	return sgdtest.Must(obj.Eval(x, obj.Start(0)))(t).RawMatrix().Data
}

func TestValues(t *testing.T) {
	v, m, inf := Const(1, -2, 3), Const(1, 2, 3, 4, 6, 5).Reshape(2, 3), math.Inf(1)
	data := mat.NewDense(2, 3, []float64{1, 0, 2, 0, 3, 0})
	x, label := Rows(data), Column([]int{1, 0})
	for k, c := range []struct {
		x    *Expr
		want []float64
	}{
		{m.Sub(v), []float64{0, 4, 0, 3, 8, 2}}, {m.T(), []float64{1, 4, 2, 6, 3, 5}}, {Sum(m, 0), []float64{5, 8, 8}},
		{Mean(m, -1), []float64{2, 5}}, {Max(m, 0), []float64{4, 6, 5}}, {Min(m, 1), []float64{1, 4}}, {Max(m), []float64{6}},
		{Max(m.Mul(x), 0), []float64{4, 0, 10, 0, 18, 0}},
		{Max(m.Mul(x).Reshape(1, 6), 0), []float64{1, 0, 6, 4, 0, 10, 0, 6, 0, 0, 18, 0}},
		{MatMul(m, v), []float64{6, 7}}, {MatMul(m, x), []float64{7, 14, 6, 18}}, {MatMul(x, v), []float64{7, -6}},
		{MatMul(m, m.T()), []float64{14, 31, 31, 77}}, {MatMul(Const(1, 2), m.Mul(x)), []float64{9, 0, 26, 0, 42, 0}},
		{m.At(label), []float64{4, 6, 5, 1, 2, 3}}, {x.At(Const(2, 1)), []float64{2, 0, 0, 3}}, {x.At(label), []float64{0, 0}},
		{Rows(sparse.From(data)), data.RawMatrix().Data}, {Concat(label, v), []float64{1, 1, -2, 3, 0, 1, -2, 3}},
		{Where(v.Less(Const(0)), Const(7), Log(v)), []float64{0, 7, math.Log(3)}}, {v.LessEqual(Const(1)), []float64{1, 1, 0}},
		{Pow(v, Const(3)), []float64{1, -8, 27}}, {Pow(v, Const(-1)), []float64{1, -0.5, 1.0 / 3}},
		{Pow(v, Const(0)), []float64{1, 1, 1}},
		{Softplus(Const(-1000, 0, 1000)), []float64{0, math.Ln2, 1000}}, {Sigmoid(Const(-1000, 0, 1000)), []float64{0, 0.5, 1}},
		{Softplus(Const(-40)).Scale(math.Exp(40)), []float64{1}}, {Tanh(Const(1e-12)).Scale(1e12), []float64{1}},
		{Tanh(Const(-0.003, 0.5, 50)), []float64{math.Tanh(-0.003), math.Tanh(0.5), 1}},
		{LogSumExp(Const(1000, 1000, -inf)), []float64{1000 + math.Ln2}}, {LogSumExp(Const(-inf, -inf)), []float64{-inf}},
		{LogSumExp(Const(inf, 1)), []float64{inf}}, {LogSumExp(Const(0, -inf)), []float64{0}},
		{LogNormalCDF(Const(-40, -34, 0, 9)).Div(Const(-804.6084420137538, -582.44616224687172, -0.69314718055994529, -1.1285884059538408e-19)),
			[]float64{1, 1, 1, 1}}, // over those of R
		{Exp(LogSoftmax(Log(m))), []float64{1.0 / 6, 2.0 / 6, 0.5, 4.0 / 15, 0.4, 1.0 / 3}},
	} {
		if sgdtest.Close(t, "the value", evaluate(t, c.x), c.want, 1e-14); t.Failed() {
			t.Fatal("case", k)
		}
	}
}

func TestGradientsAtEdges(t *testing.T) {
	x := Column([]float64{0})
	for k, c := range []struct {
		term func(b *Expr) *Expr
		want float64
	}{
		{func(b *Expr) *Expr { return Where(Const(0).Less(x), Sqrt(Log(b.Mul(x))), b) }, 1},
		{func(b *Expr) *Expr { return Maximum(Log(b.Mul(x)), b) }, 1},
		{func(b *Expr) *Expr { return Pow(x, b) }, 0},
		{func(b *Expr) *Expr { return Pow(x.Div(b), b.Scale(0.3)).Add(Sqrt(x.Mul(b))).Add(b) }, 1},
		{func(b *Expr) *Expr { return Const(1).Div(Const(1).Add(Pow(x.Div(b), Neg(b)))).Add(b) }, 1},
		{func(b *Expr) *Expr { return Pow(b.Sub(Const(2)), x.Add(Const(1))) }, 1},
		{func(b *Expr) *Expr {
			return Where(x, Sum(MatMul(Log(Concat(x, x)), Const(1, 2, 3, 4).Reshape(2, 2).Mul(b))), b)
		}, 1},
		{func(b *Expr) *Expr { return Pow(b.Sub(Const(2)), x) }, 0},
		{func(b *Expr) *Expr { return Abs(b.Sub(Const(2))) }, 0},
		{func(b *Expr) *Expr { return Max(Concat(b, b)) }, 1},
		{func(b *Expr) *Expr { return StopGradient(b).Mul(b) }, 2},
		{func(b *Expr) *Expr { return b.Less(x) }, 0},
	} {
		obj, grad := sgdtest.Must(New(c.term(Param("b", Values(2)))))(t), []float64{0}
		if obj.AddGradient(grad, obj.Start(0), 0); grad[0] != c.want {
			t.Errorf("case %d: the gradient is %v, want %v", k, grad[0], c.want)
		}
	}
}

func TestNoise(t *testing.T) {
	const n = 40_000
	a, b, u, choice := Normal(), Normal(2), Uniform(), Choice([]float64{1, 0, 6, 0.5, 2.5})
	moments := Concat(a, Square(a), a.Mul(b), b.At(Const(0)).Mul(b.At(Const(1))), u, Square(u), choice.Equal(Const(0, 1, 2, 3, 4)))
	draws := mat.NewDense(n, 12, evaluate(t, moments.Add(Column(make([]float64, n)))))
	for j, want := range []float64{0, 1, 0, 0, 0, 0.5, 1.0 / 3, 0.1, 0, 0.6, 0.05, 0.25} {
		if got := mat.Sum(draws.ColView(j)) / n; math.Abs(got-want) > 0.025 || j == 8 && got != 0 {
			t.Errorf("moment %d is %v, want %v", j, got, want)
		}
	}
	obj := sgdtest.Must(New(Param("b", nil).Add(a).Add(Column([]float64{0, 0}))))(t)
	draw := func(i int, key uint64) float64 { return obj.AddBatchGradient(nil, []float64{0}, []int{i}, key) }
	if first := draw(0, 1); first != draw(0, 1) || first == draw(1, 1) || first == draw(0, 3) {
		t.Error("a draw must depend on the row and the key, and on nothing else")
	}
}

func TestMistakesAreNamed(t *testing.T) {
	w, b := Param("w", nil, 2, 3), Param("b", nil)
	for want, x := range map[string]*Expr{
		"[2 3] and [2] do not broadcast": Exp(Sum(Pow(w.Add(Const(1, 2)), b), 1)).At(Const(0)), "must be a scalar": w,
		"operations_test.go:": MatMul(w, w), "as matrices": MatMul(b, w), "reshaped to [5]": w.Reshape(5).T(), "axes [2]": Sum(w, 2),
		"more than two axes": Param("c", nil, 1, 2, 3), "[0] must have": Param("c", nil, 0),
		"[-1] must have": Choice([]float64{1}, -1),
		"from 2 values":  Param("c", Values(1, 2), 3), `named "b"`: b.Add(Param("b", nil)), "no parameters": Const(1),
		"2 in row 1": w.At(Column([]int{0, 2})), "0.5 in row 0": w.At(Const(0.5)), "must be a Column": w.At(b),
		"no elements": b.At(Const(0)),
		"Choice of 3": w.At(Choice([]float64{1, 1, 1})), "weights": Choice(nil),
		"NaN in row 1": Column([]float64{0, math.NaN()}), "matrix has NaN": Rows(mat.NewDense(1, 1, []float64{math.NaN()})),
		"some have 2": b.Add(Column([]int{1})).Add(Column([]int{1, 2})), "Concat": Concat(w), "Map": Map(b, nil, nil),
		"nil": LogSoftmax(Where(nil, Abs(nil), Log(nil))), "blank": Maximum(b, &Expr{}), "[0] must": Rows(nil),
	} {
		if _, err := New(x); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
