package table

import "iter"

// Row returns row i of a dense Table.
func (t *Table) Row(i int) []float64 { return t.Data[i*t.Stride:][:t.Cols:t.Cols] }

// Stored returns the values stored for row i and, if it is sparse, their columns.
func (t *Table) Stored(i int) (columns []int32, values []float64) {
	if t.Sparse != nil {
		return t.Sparse.Row(i)
	}
	return nil, t.Row(i)
}

// Entries yields the column and the value of all that is stored for row i.
func (t *Table) Entries(i int) iter.Seq2[int, float64] {
	return func(yield func(int, float64) bool) {
		columns, values := t.Stored(i)
		for j, v := range values {
			if columns != nil {
				j = int(columns[j])
			}
			if !yield(j, v) {
				return
			}
		}
	}
}

// NonZeros is Entries without the zeros.
func (t *Table) NonZeros(i int) iter.Seq2[int, float64] {
	return func(yield func(int, float64) bool) {
		for j, v := range t.Entries(i) {
			if v != 0 && !yield(j, v) {
				return
			}
		}
	}
}

// NumStored returns the number of values stored for all rows.
func (t *Table) NumStored() int {
	if t.Sparse == nil {
		return t.Rows * t.Cols
	}
	_, _, values := t.Sparse.Raw()
	return len(values)
}
