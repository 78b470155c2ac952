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
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/sparse"
	"github.com/sgd/sgd/tune"
)

func readArray[T float64 | int32](b *testing.B, folder, name string) []T {
	raw := sgdtest.Must(os.ReadFile(filepath.Join(folder, name)))(b)
	values := make([]T, len(raw)/binary.Size(T(0)))
	sgdtest.Must(binary.Decode(raw, binary.LittleEndian, values))(b)
	return values
}

// A workload is a folder that bench/peers/workloads.py has written.
type workload struct {
	Rows, Cols        int
	Sparse, Intercept bool
	Loss              string
	L1                []float64 // one, or those of a path
	L2, Tau, Gap      float64
}

func (w workload) data(b *testing.B, folder string) (data sgd.Data) {
	data.Y = readArray[float64](b, folder, "y.f64")
	if !w.Sparse {
		data.X = mat.NewDense(w.Rows, w.Cols, readArray[float64](b, folder, "x.f64"))
		return data
	}
	var starts []int
	for _, start := range readArray[int32](b, folder, "indptr.i32") {
		starts = append(starts, int(start))
	}
	indices, values := readArray[int32](b, folder, "indices.i32"), readArray[float64](b, folder, "values.f64")
	data.X = sgdtest.Must(sparse.NewCSR(w.Rows, w.Cols, starts, indices, values))(b)
	return data
}

func (w workload) spec(l1 float64) sgd.Linear {
	spec := map[string]sgd.Linear{
		"squared":  {Loss: loss.Squared{}},
		"poisson":  {Loss: loss.Poisson{}},
		"quantile": {Loss: loss.Quantile{Tau: w.Tau}},
		"logistic": {Loss: loss.Logistic{}, Classify: true},
		"softmax":  {Loss: loss.Logistic{}, Classify: true},
		"hinge":    {Loss: loss.Hinge{}, Classify: true},
	}[w.Loss]
	spec.L1, spec.L2, spec.NoIntercept = l1, w.L2, !w.Intercept
	return spec
}

func (w workload) fit(b *testing.B, data sgd.Data) []*sgd.LinearModel {
	ctx, settings := context.Background(), &sgd.Settings{Tolerance: w.Gap}
	if len(w.L1) == 1 {
		return []*sgd.LinearModel{sgdtest.Must(w.spec(w.L1[0]).Fit(ctx, data, settings))(b)}
	}
	return sgdtest.Must(tune.Path(ctx, w.spec(1), data, &tune.Options{Strengths: w.L1, OwnUnits: true, Settings: settings}))(b).Models
}

// BenchmarkWorkload times fits and paths. It leaves each point's F beside the data, for the peer to match.
func BenchmarkWorkload(b *testing.B) {
	for _, folder := range sgdtest.Must(filepath.Glob(filepath.Join(sgdtest.Dir(b, "SGD_BENCH_DIR"), "specialists", "*")))(b) {
		b.Run(filepath.Base(folder), func(b *testing.B) {
			var w workload
			sgdtest.JSON(b, filepath.Join(folder, "meta.json"), &w)
			data := w.data(b, folder)
			var models []*sgd.LinearModel
			b.ReportAllocs()
			for b.Loop() {
				models = w.fit(b, data)
			}
			var values []float64
			passes := 0.0
			for k, model := range models {
				values = append(values, sgd.Value(sgdtest.Must(w.spec(w.L1[k]).Objective(data))(b), model.Result.Solution))
				passes += model.Result.Passes
			}
			b.ReportMetric(passes, "passes")
			if err := os.WriteFile(filepath.Join(folder, "sgd.json"), sgdtest.Must(json.Marshal(values))(b), 0o666); err != nil {
				b.Fatal(err)
			}
		})
	}
}
