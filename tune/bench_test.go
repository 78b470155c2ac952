package tune_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/sparse"
	"github.com/sgd/sgd/tune"
)

func readArray[T float64 | int32](b *testing.B, folder, name string) []T {
	raw := sgdtest.Must(os.ReadFile(filepath.Join(folder, name)))(b)
	values := make([]T, len(raw)/binary.Size(T(0)))
	sgdtest.Must(binary.Decode(raw, binary.LittleEndian, values))(b)
	return values
}

// workload reads one that bench/peers/paths.py has written.
func workload(b *testing.B, folder string) (data sgd.Data, strengths []float64) {
	var meta struct {
		Rows, Cols int
		Sparse     bool
		L1         []float64
	}
	sgdtest.JSON(b, filepath.Join(folder, "meta.json"), &meta)
	data.Y = readArray[float64](b, folder, "y.f64")
	if !meta.Sparse {
		data.X = mat.NewDense(meta.Rows, meta.Cols, readArray[float64](b, folder, "x.f64"))
		return data, meta.L1
	}
	var starts []int
	for _, start := range readArray[int32](b, folder, "indptr.i32") {
		starts = append(starts, int(start))
	}
	indices, values := readArray[int32](b, folder, "indices.i32"), readArray[float64](b, folder, "values.f64")
	data.X = sgdtest.Must(sparse.NewCSR(meta.Rows, meta.Cols, starts, indices, values))(b)
	return data, meta.L1
}

// BenchmarkPath fits lasso paths to a gap of 1e-6. It leaves each point's F beside the data, for the peer to match.
func BenchmarkPath(b *testing.B) {
	specs := map[string]sgd.Linear{"squared": sgd.LeastSquares{L1: 1}.Linear(), "logistic": sgd.Logistic{L1: 1}.Linear()}
	for _, shape := range []string{"tall", "mid", "wide", "sparse"} {
		for name, spec := range specs {
			b.Run(shape+"-"+name, func(b *testing.B) {
				folder := filepath.Join(sgdtest.Dir(b, "SGD_BENCH_DIR"), "path-"+shape+"-"+name)
				data, strengths := workload(b, folder)
				options := &tune.Options{Strengths: strengths, OwnUnits: true, Settings: &sgd.Settings{Tolerance: 1e-6}}
				var path *tune.Result
				for b.Loop() {
					path = sgdtest.Must(tune.Path(context.Background(), spec, data, options))(b)
				}
				var values []float64
				passes := 0.0
				for k, model := range path.Models {
					spec := spec
					spec.L1 = strengths[k]
					values = append(values, sgd.Value(sgdtest.Must(spec.Objective(data))(b), model.Result.Solution))
					passes += model.Result.Passes
				}
				b.ReportMetric(passes, "passes")
				if err := os.WriteFile(filepath.Join(folder, "sgd.json"), sgdtest.Must(json.Marshal(values))(b), 0o666); err != nil {
					b.Fatal(err)
				}
			})
		}
	}
}
