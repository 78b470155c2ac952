package cell

import (
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
)

// Averages find the stand-ins of AverageLevel in rows of X, and put the average of all levels in their place.
// They are safe for concurrent use, and nil ones find none.
type Averages struct {
	factors []factor
	starts  []int    // of each term, and then the width of X
	axes    [][]axis // of each term
}

// A factor is a term of so many levels that it has a stand-in.
type factor struct {
	start   int
	shares  []float64
	standIn []Entry
}

// An axis is the way through a term's columns along which only a factor's level changes.
type axis struct{ factor, stride int }

// A Term is what Averages need to know of some adjacent columns of X.
type Term struct {
	Width     int
	Of        []int // the earlier terms that it is the product of
	Levels    []string
	Counts    []int
	Reference string
}

// AveragesOf returns the Averages of some terms, which must not change afterwards, or nil unless they have that width.
func AveragesOf[T any](terms []T, width int, describe func(*T) Term) *Averages {
	if width <= mostExact {
		return nil
	}
	return shared(terms, width, func(terms []T, width int) *Averages {
		a := &Averages{starts: []int{0}}
		for k := range terms {
			a.add(describe(&terms[k]))
		}
		if len(a.factors) == 0 || a.starts[len(terms)] != width || !slices.IsSorted(a.starts) {
			return nil
		}
		return a
	})
}

func (a *Averages) add(t Term) {
	start, stride := a.starts[len(a.axes)], 1
	var axes []axis
	for _, k := range slices.Backward(t.Of) {
		if k < 0 || k >= len(a.axes) {
			break
		}
		for _, inner := range a.axes[k] {
			axes = append(axes, axis{inner.factor, inner.stride * stride})
		}
		stride *= a.starts[k+1] - a.starts[k]
	}
	if stride != t.Width { // it is no product, or one that AddProduct refuses
		axes = nil
	}
	if t.Width > mostExact && t.Width == len(t.Levels) {
		if standIn := AverageLevel(t.Levels, t.Counts, t.Reference); standIn != nil {
			axes = []axis{{len(a.factors), 1}}
			a.factors = append(a.factors, factor{start, shares(t.Counts, t.Width), standIn})
		}
	}
	a.starts, a.axes = append(a.starts, start+t.Width), append(a.axes, axes)
}

// unseen lists the factors whose stand-in is in row i.
func (a *Averages) unseen(x *table.Table, i int) (factors []int) {
	columns, values := x.Stored(i)
	next := 0 // of the columns, which are asked for in order
	at := func(j int) float64 {
		if x.Sparse == nil {
			return values[j]
		}
		for next < len(columns) && int(columns[next]) < j {
			next++
		}
		if next < len(columns) && int(columns[next]) == j {
			return values[next]
		}
		return 0
	}
	for k := range a.factors {
		f := &a.factors[k]
		if !slices.ContainsFunc(f.standIn, func(e Entry) bool { return at(f.start+e.Column) != e.Value }) {
			factors = append(factors, k)
		}
	}
	return factors
}

// split visits the parts of row i. Each is a value to share out along the axes of some unseen factors, from a column on.
func (a *Averages) split(x *table.Table, i int, unseen []int, visit func(column int, value float64, along []axis)) {
	term := 0
	var along []axis
entries:
	for j, v := range x.NonZeros(i) {
		for j >= a.starts[term+1] {
			term++
		}
		along = along[:0]
		for _, axis := range a.axes[term] {
			if !slices.Contains(unseen, axis.factor) {
				continue
			}
			f := &a.factors[axis.factor]
			first := f.standIn[0] // which tells what the stand-in was multiplied by
			if (j-a.starts[term])/axis.stride%len(f.shares) != first.Column {
				continue entries
			}
			j, v, along = j-first.Column*axis.stride, v/first.Value, append(along, axis)
		}
		visit(j, v, along)
	}
}

// Rescore sets scores[i·stride] to b + x·coef, for each row i that has a stand-in. It finds each mean effect only once.
func (a *Averages) Rescore(scores []float64, stride int, x *table.Table, b float64, coef []float64) {
	type part struct{ column, strides int } // the strides' sum tells which of its term's axes it has
	effects := map[part]float64{}
	for i := 0; a != nil && i < x.Rows; i++ {
		unseen := a.unseen(x, i)
		if unseen == nil {
			continue
		}
		score := b
		a.split(x, i, unseen, func(column int, value float64, along []axis) {
			p := part{column: column}
			for _, axis := range along {
				p.strides += axis.stride
			}
			effect, known := effects[p]
			if !known {
				effect = a.mean(coef[column:], along)
			}
			if !known && len(along) > 0 {
				effects[p] = effect
			}
			score += value * effect
		})
		scores[i*stride] = score
	}
}

// mean returns that of the coefficients along some axes.
func (a *Averages) mean(coef []float64, along []axis) (sum float64) {
	if len(along) == 0 {
		return coef[0]
	}
	shares, stride := a.factors[along[0].factor].shares, along[0].stride
	if len(along) == 1 && stride == 1 {
		return simd.Dot(shares, coef)
	}
	for level, share := range shares {
		sum += share * a.mean(coef[level*stride:], along[1:])
	}
	return sum
}

// Expand returns x if it has no stand-in, and else a dense copy that has the shares of all levels.
func (a *Averages) Expand(x mat.Matrix) mat.Matrix {
	if a == nil {
		return x
	}
	t := table.Of(x)
	var expanded *mat.Dense
	for i := 0; i < t.Rows && t.Cols == a.starts[len(a.axes)]; i++ {
		unseen := a.unseen(&t, i)
		if unseen == nil {
			continue
		}
		if expanded == nil {
			expanded = mat.DenseCopyOf(x)
			x = expanded
		}
		row := expanded.RawRowView(i)
		clear(row)
		a.split(&t, i, unseen, func(column int, value float64, along []axis) { a.shareOut(row[column:], value, along) })
	}
	return x
}

func (a *Averages) shareOut(row []float64, value float64, along []axis) {
	if len(along) == 0 {
		row[0] = value
		return
	}
	for level, share := range a.factors[along[0].factor].shares {
		a.shareOut(row[level*along[0].stride:], value*share, along[1:])
	}
}
