package store_test

import (
	"bytes"
	"fmt"
	"io"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/store"
)

func BenchmarkStore(b *testing.B) {
	for _, features := range []int{10, 1_000_000} {
		model := &sgd.LinearModel{Coef: mat.NewDense(1, features, nil), Result: &sgd.Result{Solution: make([]float64, features)}}
		file := encoded(model)
		b.Run(fmt.Sprint("Write/", features), func(b *testing.B) {
			b.SetBytes(int64(len(file)))
			for b.Loop() {
				must(0, store.Write(io.Discard, model))
			}
		})
		b.Run(fmt.Sprint("Read/", features), func(b *testing.B) {
			b.SetBytes(int64(len(file)))
			for b.Loop() {
				must(store.Read[any](bytes.NewReader(file)))
			}
		})
	}
}
