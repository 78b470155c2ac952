package stream

import (
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/sparse"
)

func copyState(t *testing.T, to, from loop.State) {
	t.Helper()
	if err := loop.Decode(sgdtest.Must(loop.Encode(from))(t), to); err != nil {
		t.Fatal(err)
	}
}

// threeRows returns a new table, whose middle row is empty.
func threeRows(dense bool) *table.Table {
	var x mat.Matrix = mat.NewDense(3, 3, []float64{1, 0, 2, 0, 0, 0, 0, 3, 4})
	if !dense {
		x = sparse.From(x)
	}
	return new(table.Of(x))
}

func wantRows(t *testing.T, r *Rows, dense bool, want ...float64) {
	t.Helper()
	x := sgdtest.Must(r.Table())(t)
	got := make([]float64, x.Rows*x.Cols)
	for i := range x.Rows {
		for j, v := range x.NonZeros(i) {
			got[i*x.Cols+j] = v
		}
	}
	if !slices.Equal(got, want) || r.Dense() != dense || (x.Sparse == nil) != dense {
		t.Errorf("got %v, dense: %v; want %v, dense: %v", got, r.Dense(), want, dense)
	}
}

func TestRowsAreStoredAsTheFirstCame(t *testing.T) {
	for _, dense := range []bool{true, false} {
		r := &Rows{Cols: 3}
		r.Append(threeRows(dense), 2, 10, 1, -1)
		r.Append(threeRows(!dense), 1, 20, 1, -2)
		r.Append(threeRows(!dense), 0, 30, 1, -3)
		wantRows(t, r, dense, 0, 3, 4, 0, 0, 0, 1, 0, 2)
		sgdtest.Close(t, "Y and Offsets", slices.Concat(r.Y, r.Offsets), []float64{10, 20, 30, -1, -2, -3}, 0)

		r.Clear()
		r.Append(threeRows(!dense), 0, 40, 1, -4)
		wantRows(t, r, dense, 1, 0, 2)
		sgdtest.Close(t, "Y and Offsets after Clear", slices.Concat(r.Y, r.Offsets), []float64{40, -4}, 0)
	}
}

func TestRowsAreCopies(t *testing.T) {
	for _, dense := range []bool{true, false} {
		r, x := &Rows{Cols: 3}, threeRows(dense)
		r.Append(x, 0, 0, 1, 0)
		values := x.Data
		if !dense {
			_, values = x.Sparse.Row(0)
		}
		clear(values)
		wantRows(t, r, dense, 1, 0, 2)
	}
}

func TestWeightsAreDividedByTheirMeanSoFar(t *testing.T) {
	r, x := &Rows{Cols: 3}, threeRows(true)
	for _, weight := range []float64{0, 6, 3} { // the means are 0, 3 and 3
		r.Append(x, 0, 0, weight, 0)
	}
	sgdtest.Close(t, "Weights", r.Weights, []float64{0, 2, 1}, 1e-15)
	r.Clear()
	r.Append(x, 0, 0, 11, 0)
	sgdtest.Close(t, "Weights after Clear", r.Weights, []float64{11.0 / 5}, 1e-15)
}

func TestRowsGoOnFromTheirState(t *testing.T) {
	for _, dense := range []bool{true, false} {
		r, resumed := &Rows{Cols: 3}, &Rows{Cols: 3}
		r.Append(threeRows(dense), 0, 10, 3, -1)
		copyState(t, resumed.State(), r.State())
		resumed.Append(threeRows(!dense), 2, 20, 1, -2)
		wantRows(t, resumed, dense, 1, 0, 2, 0, 3, 4)
		got := slices.Concat(resumed.Y, resumed.Weights, resumed.Offsets)
		sgdtest.Close(t, "Y, Weights and Offsets", got, []float64{10, 20, 1, 0.5, -1, -2}, 0)
	}
}

func TestClearedRowsKeepTheirMemory(t *testing.T) {
	for _, dense := range []bool{true, false} {
		r, x := &Rows{Cols: 3}, threeRows(dense)
		refill := func() {
			r.Clear()
			for i := range x.Rows {
				r.Append(x, i, 0, 1, 0)
			}
		}
		if n := testing.AllocsPerRun(10, refill); n != 0 {
			t.Errorf("dense: %v; %v allocations", dense, n)
		}
	}
}
