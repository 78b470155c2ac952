package online_test

import (
	"path/filepath"
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
)

// BenchmarkClicks takes one pass over the file that bench/peers/stream.py writes.
func BenchmarkClicks(b *testing.B) {
	folder := filepath.Join(sgdtest.Dir(b, "SGD_BENCH_DIR"), "stream")
	told := &dataset.Options{Schema: &sgd.Schema{Features: 1 << 20, FirstIndex: 1}}
	for name, options := range map[string]*dataset.Options{"told": told, "surveyed": nil} {
		b.Run(name, func(b *testing.B) {
			var model *sgd.LinearModel
			sgdtest.TimeOnCPU(b, func() {
				chunks := dataset.Chunks(filepath.Join(folder, "train.svm"), 10_000, options)
				model = sgdtest.Must(sgd.FitChunks(b.Context(), sgd.Logistic{L2: 1e-6}, chunks, &sgd.Settings{Epochs: 1, Workers: 1}))(b)
			})
			test := sgdtest.Must(dataset.Open(filepath.Join(folder, "test.svm"), &dataset.Options{Schema: model.Schema}))(b)
			var mean float64
			for i, z := range sgdtest.Must(model.Scores(test.X))(b).RawMatrix().Data {
				mean += loss.Logistic{}.Value(z, test.Y[i]) / float64(len(test.Y))
			}
			b.ReportMetric(mean, "loss")
		})
	}
}
