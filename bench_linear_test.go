package sgd_test

import (
	"fmt"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
)

// benchFit times whole calls of Fit, and returns the last model.
func benchFit(b *testing.B, m sgd.Linear, data sgd.Data, tolerance float64) (model *sgd.LinearModel) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for seed := uint64(0); b.Loop(); seed++ {
		model = linearFit(b, m, data, &sgd.Settings{Tolerance: tolerance, Seed: seed})
	}
	runtime.ReadMemStats(&after)
	b.ReportMetric(model.Result.Passes, "passes")
	b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/float64(b.N)/1e6, "MB")
	return model
}

// BenchmarkLinearFit fits the peers' workloads to a gap of 1e-6, on all the cores allowed.
func BenchmarkLinearFit(b *testing.B) {
	for name, stem := range map[string]string{"toy": "toy-0", "sms": "sms", "a9a": "a9a", "dense": "dense-0", "sparse": "sparse-0"} {
		b.Run(name, func(b *testing.B) {
			var facts struct{ Optimum float64 }
			sgdtest.JSON(b, filepath.Join(sgdtest.Dir(b, "SGD_BENCH_DIR"), stem+".json"), &facts)
			data := epochWorkload(b, name)
			m := sgd.Linear{Loss: loss.Logistic{}, Classify: true, L2: 1 / float64(len(data.Y))}
			if gap := linearValue(m, data, benchFit(b, m, data, 1e-6))/facts.Optimum - 1; gap > 1e-6 {
				b.Errorf("the gap is %.3g", gap)
			}
		})
	}
}

// BenchmarkLinearRows shows how each model's time grows with the rows.
func BenchmarkLinearRows(b *testing.B) {
	for _, family := range linearFamilies {
		for _, rows := range []int{100, 20_000, 200_000} {
			b.Run(fmt.Sprint(family.name, "/", rows), func(b *testing.B) {
				m := family.model
				m.L2 = 1e-3
				benchFit(b, m, family.simulate(1, rows, 20, 1), 0)
			})
		}
	}
}

func BenchmarkLinearPredict(b *testing.B) {
	for _, family := range linearFamilies[:2] {
		data := family.simulate(1, 10_000, 100, 1)
		model := linearFit(b, family.model, data, nil)
		benchRows(b, family.name+"/batch", len(data.Y), func() { _, _ = model.Predict(data.X) })
		benchRows(b, family.name+"/probabilities", len(data.Y), func() { _, _ = model.Probabilities(data.X) })
		row := make([]float64, 100)
		benchRows(b, family.name+"/row", 1, func() { _, _ = model.PredictRow(row) })
	}
}
