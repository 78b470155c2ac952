package autodiff

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/mathext"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
)

// A source is where the numbers of a leaf come from.
type source struct {
	name    string
	start   Init         // of a parameter
	data    *table.Table // of data or a constant
	choices int          // of a Choice
}

var zero, one = Const(0), Const(1)

// Const returns a scalar if it is given one value, and otherwise a vector.
func Const(values ...float64) *Expr {
	values = slices.Clone(values)
	x := &Expr{kind: constant, values: values, source: &source{data: &table.Table{Rows: 1, Cols: len(values), Data: values}}}
	if len(values) == 1 {
		return x.shaped(1, nil)
	}
	return x.shaped(1, []int{len(values)})
}

// An Init returns the start of a parameter: one value for all its n elements, or one for each.
type Init func(n int, rng *rand.Rand) []float64

// Values starts a parameter at one value, or at one for each element, row by row.
func Values(values ...float64) Init {
	values = slices.Clone(values)
	return func(int, *rand.Rand) []float64 { return values }
}

// Random starts a parameter at normal draws with a mean of zero.
func Random(deviation float64) Init {
	return func(n int, rng *rand.Rand) []float64 {
		values := make([]float64, n)
		for j := range values {
			values[j] = deviation * rng.NormFloat64()
		}
		return values
	}
}

// Param returns a parameter: a scalar, a vector or a matrix, by the lengths given. A nil start means zeros.
func Param(name string, start Init, shape ...int) *Expr {
	if start == nil {
		start = Values(0)
	}
	x := (&Expr{kind: parameter, source: &source{name: name, start: start}}).shaped(1, shape)
	if x.err != nil {
		return x
	}
	if n := len(start(x.dims.size(), rand.New(rand.NewPCG(0, 0)))); n != 1 && n != x.dims.size() {
		return fail("the parameter %s has the shape %v, but starts from %d values", name, shape, n)
	}
	return x
}

// Column returns the scalar that is values[i] in row i. It shares a []float64, and copies an []int.
func Column[T int | float64](values []T) *Expr {
	column, shared := any(values).([]float64)
	if !shared {
		column = make([]float64, len(values))
		for i, v := range values {
			column[i] = float64(v)
		}
	}
	if i := slices.IndexFunc(column, math.IsNaN); i >= 0 {
		return fail("the column has NaN in row %d (counted from 0)", i)
	}
	fill := func(dst []float64, rows []int, _ uint64) {
		dst = dst[:len(rows)]
		for r, i := range rows {
			dst[r] = column[i]
		}
	}
	data := &table.Table{Rows: len(column), Cols: 1, Data: column, Stride: 1}
	return (&Expr{kind: filled, fill: fill, source: &source{data: data}}).shaped(perRow, nil)
}

// Rows returns the vector that is row i of the matrix. It shares one that is stored by rows.
func Rows(m mat.Matrix) *Expr {
	data := table.Of(m)
	for i := range data.Rows {
		if _, values := data.Stored(i); floats.HasNaN(values) {
			return fail("the matrix has NaN in row %d (counted from 0)", i)
		}
	}
	zeros, ones := make([]float64, data.Cols), slices.Repeat([]float64{1}, data.Cols)
	fill := func(dst []float64, rows []int, _ uint64) {
		switch dst = dst[:len(rows)*data.Cols]; {
		case data.Sparse != nil:
			clear(dst)
			for r, i := range rows {
				for j, v := range data.Entries(i) {
					dst[r*data.Cols+j] = v
				}
			}
		case data.Stride == data.Cols && slices.EqualFunc(rows[:len(rows)-1], rows[1:], func(i, k int) bool { return k == i+1 }):
			copy(dst, data.Data[rows[0]*data.Cols:])
		default:
			simd.Gather(dst, data.Cols, data.Data, data.Stride, rows, len(rows), zeros, ones)
		}
	}
	return (&Expr{kind: filled, fill: fill, source: &source{data: &data}}).shaped(perRow, []int{data.Cols})
}

// noise returns a leaf whose elements are a function of random bits, which come from the key and the row.
func noise(shape []int, draw func(bits uint64) float64) *Expr {
	x := (&Expr{kind: filled, source: &source{}}).shaped(perRow, shape)
	size := x.dims.size()
	x.fill = func(dst []float64, rows []int, key uint64) {
		for r, i := range rows {
			counter := loop.Hash(loop.Hash(key) + uint64(i)*loop.Stride)
			for j := range size {
				dst[r*size+j] = draw(loop.Hash(counter + uint64(j)*loop.Stride))
			}
		}
	}
	return x
}

// fraction returns a number strictly between 0 and 1.
func fraction(bits uint64) float64 { return (float64(bits>>12) + 0.5) / (1 << 52) }

// Uniform returns noise between 0 and 1. Noise is drawn afresh for each row and step, from the
// run's seed. Where F itself is wanted, each row keeps one draw.
func Uniform(shape ...int) *Expr { return noise(shape, fraction) }

// Normal returns standard normal noise; see Uniform.
func Normal(shape ...int) *Expr {
	return noise(shape, func(bits uint64) float64 { return mathext.NormalQuantile(fraction(bits)) })
}

// Choice returns random indices into the weights, in proportion to them; see Uniform.
func Choice(weights []float64, shape ...int) *Expr {
	total := floats.Sum(weights)
	if !(total > 0) || math.IsInf(total, 1) || slices.Min(weights) < 0 {
		return fail("the weights of a Choice must be finite, not negative, and not all zero")
	}
	// Walker's alias method: a slot is drawn evenly, and gives its own index or one other.
	type slot struct {
		own   float64
		other int
	}
	slots := make([]slot, len(weights))
	var light []int
	for j, weight := range weights {
		slots[j] = slot{weight / total * float64(len(weights)), j}
		if slots[j].own < 1 {
			light = append(light, j)
		}
	}
	for j := range slots {
		for slots[j].own >= 1 && len(light) > 0 {
			last := light[len(light)-1]
			light, slots[last].other = light[:len(light)-1], j
			slots[j].own -= 1 - slots[last].own
			if slots[j].own < 1 {
				light = append(light, j)
			}
		}
	}
	x := noise(shape, func(random uint64) float64 {
		j, rest := bits.Mul64(random, uint64(len(slots)))
		if fraction(rest) < slots[j].own {
			return float64(j)
		}
		return float64(slots[j].other)
	})
	if x.err == nil {
		x.source.choices = len(weights)
	}
	return x
}

// checkIndex returns an error unless every value of the source is a whole number below n.
func (s *source) checkIndex(n int) error {
	if s == nil || s.data == nil && s.choices == 0 {
		return errors.New("an index must be a Column, Rows, Const or Choice")
	}
	if s.choices > n {
		return fmt.Errorf("a Choice of %d cannot index an axis of %d", s.choices, n)
	}
	for i := 0; s.data != nil && i < s.data.Rows; i++ {
		_, values := s.data.Stored(i)
		for _, v := range values {
			if v != math.Floor(v) || v < 0 || v >= float64(n) {
				return fmt.Errorf("the index is %v in row %d (counted from 0); it must be a whole number from 0 to %d", v, i, n-1)
			}
		}
	}
	return nil
}
