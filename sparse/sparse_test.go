package sparse_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/sparse"
)

func TestBuilderEqualsDense(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var b sparse.Builder
	for range 100 {
		rows, cols := 1+random.IntN(6), 1+random.IntN(6)
		want := mat.NewDense(rows, cols, nil)
		for i := range rows {
			for range random.IntN(8) {
				j, v := random.IntN(cols), float64(random.IntN(5)-2)
				b.Add(j, v)
				want.Set(i, j, want.At(i, j)+v)
			}
			b.EndRow()
		}
		got, err := b.Matrix(cols)
		if err != nil || !mat.Equal(got, want) || !mat.Equal(got.T(), want.T()) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
		for i := range rows {
			if a, b := fmt.Sprint(got.Row(i)), fmt.Sprint(sparse.From(want).Row(i)); a != b {
				t.Fatalf("row %d is %s from the Builder, and %s from From", i, a, b)
			}
		}
		if again := sparse.From(got); again != got {
			t.Fatal("From copied a CSR")
		}
	}
}

func TestBadMatrices(t *testing.T) {
	build := func(col int) error {
		var b sparse.Builder
		b.Add(col, 1)
		_, err := b.Matrix(2)
		return err
	}
	raw := func(rows int, indptr []int, indices ...int32) error {
		_, err := sparse.NewCSR(rows, 2, indptr, indices, []float64{1, 1})
		return err
	}
	for want, err := range map[string]error{
		"column -1":        build(-1),
		"outside [0, 2)":   build(2),
		"cannot be -1":     raw(-1, nil),
		"2 rows need 3":    raw(2, []int{0, 2}, 0, 1),
		"1 indices for 2":  raw(1, []int{0, 2}, 0),
		"indptr must rise": raw(2, []int{0, 3, 2}, 0, 1),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func ExampleBuilder() {
	var b sparse.Builder
	for _, basket := range [][]int{{2, 0}, {}, {1, 1}} {
		for _, item := range basket {
			b.Add(item, 1)
		}
		b.EndRow()
	}
	x, err := b.Matrix(3)
	if err != nil {
		panic(err)
	}
	fmt.Println(mat.Formatted(x))
	// Output:
	// ⎡1  0  1⎤
	// ⎢0  0  0⎥
	// ⎣0  2  0⎦
}

func TestUnsortedColumns(t *testing.T) {
	indices := []int32{2, 0, 1, 3, 1}
	x, err := sparse.NewCSR(2, 4, []int{0, 2, 5}, indices, []float64{1, 2, 3, 4, 5})
	if err != nil || !mat.Equal(x, mat.NewDense(2, 4, []float64{2, 0, 1, 0, 0, 8, 0, 4})) || indices[0] != 2 {
		t.Errorf("got %v, %v, and left the indices %v", x, err, indices)
	}
}
