package linear_test

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
)

// benchFit times whole calls of Fit, and returns the last model.
func benchFit(b *testing.B, m sgd.Linear, data sgd.Data, tolerance float64) (model *sgd.LinearModel) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for seed := uint64(0); b.Loop(); seed++ {
		model = fit(b, m, data, &sgd.Settings{Tolerance: tolerance, Seed: seed})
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
			if gap := valueAt(m, data, benchFit(b, m, data, 1e-6))/facts.Optimum - 1; gap > 1e-6 {
				b.Errorf("the gap is %.3g", gap)
			}
		})
	}
}

// BenchmarkLinearRows shows how each model's time grows with the rows.
func BenchmarkLinearRows(b *testing.B) {
	for _, family := range allFamilies {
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
	for _, family := range allFamilies[:2] {
		data := family.simulate(1, 10_000, 100, 1)
		model := fit(b, family.model, data, nil)
		benchRows(b, family.name+"/batch", len(data.Y), func() { _, _ = model.Predict(data.X) })
		benchRows(b, family.name+"/probabilities", len(data.Y), func() { _, _ = model.Probabilities(data.X) })
		row := make([]float64, 100)
		benchRows(b, family.name+"/row", 1, func() { _, _ = model.PredictRow(row) })
	}
}

// epochWorkload reads a workload that bench/peers/linear.py has written.
func epochWorkload(b *testing.B, name string) sgd.Data {
	open := func(file string) sgd.Data {
		return sgdtest.Must(dataset.Open(filepath.Join(sgdtest.Dir(b, "SGD_BENCH_DIR"), file), nil))(b)
	}
	switch name {
	case "sms", "a9a":
		return open(name + ".svm")
	case "sparse":
		return open(name + "-0.svm")
	}
	data, labels := open(name+"-0.X.npy"), open(name+"-0.y.npy").X
	rows, _ := labels.Dims()
	for i := range rows {
		data.Y = append(data.Y, labels.At(i, 0))
	}
	return data
}

// BenchmarkEpoch reports the time of one more epoch of plain steps on one row each.
func BenchmarkEpoch(b *testing.B) {
	for _, name := range []string{"toy", "sms", "a9a", "dense", "sparse"} {
		b.Run(name, func(b *testing.B) {
			data := epochWorkload(b, name)
			n := len(data.Y)
			obj := sgdtest.Must(sgd.Logistic{L2: 1 / float64(n)}.Objective(data))(b)
			run := func(epochs int) float64 {
				began := time.Now()
				settings := &sgd.Settings{Epochs: epochs, Workers: 1, Averaging: sgd.NoAverage{}}
				rate := sgd.RobbinsMonro{Scale: 0.01 * float64(n), Offset: float64(n)}
				sgdtest.Must(sgd.Optimize(context.Background(), obj, obj.Start(0), rate, settings))(b)
				return time.Since(began).Seconds()
			}
			more, short, long := max(3, 2_000_000/n), math.Inf(1), math.Inf(1)
			for b.Loop() {
				short, long = min(short, run(1)), min(long, run(1+more))
			}
			b.ReportMetric((long-short)/float64(more), "s/epoch")
			b.ReportMetric((long-short)/float64(more*n)*1e9, "ns/row")
		})
	}
}

// benchRows reports the time of a row, given those that one call of f learns.
func benchRows(b *testing.B, name string, rows int, f func()) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			f()
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows), "ns/row")
	})
}

// BenchmarkSteps times whole runs of the other fast paths of linear models.
func BenchmarkSteps(b *testing.B) {
	const epochs = 10
	for _, name := range []string{"sms", "a9a"} {
		data := epochWorkload(b, name)
		run := func(path string, model sgd.Linear, schedule sgd.StepSchedule, settings sgd.Settings) {
			model.Classify, model.L2, settings.Epochs = true, model.L2+1e-4, epochs
			obj := sgdtest.Must(model.Objective(data))(b)
			benchRows(b, name+"/"+path, epochs*len(data.Y), func() { optimize(b, obj, obj.Start(0), schedule, &settings) })
		}
		logistic, rate, none := sgd.Linear{Loss: loss.Logistic{}}, sgd.Constant(0.01), sgd.Settings{Averaging: sgd.NoAverage{}}
		run("averaged", logistic, rate, sgd.Settings{})
		run("hinge", sgd.Linear{Loss: loss.Hinge{}}, rate, none)
		run("elastic", sgd.Linear{Loss: loss.Logistic{}, L1: 1e-4}, rate, none)
		run("batch", logistic, rate, sgd.Settings{BatchSize: 32})
		run("saga", logistic, sgd.SAGA{}, none)
		run("svrg", logistic, sgd.SVRG{}, none)
	}
}

// BenchmarkStream feeds a9a in chunks, and one row at a time.
func BenchmarkStream(b *testing.B) {
	data := epochWorkload(b, "a9a")
	data.Classes = []float64{-1, 1}
	all := make([]int, 10_000)
	for i := range all {
		all[i] = i
	}
	for _, size := range []int{1, 1000} {
		var chunks []sgd.Data
		for rows := range slices.Chunk(all, size) {
			chunks = append(chunks, sgdtest.Must(dataset.Select(data, rows))(b))
		}
		for name, schedule := range map[string]sgd.StepSchedule{"plain": sgd.Constant(0.01), "nil": nil} {
			s := sgdtest.Must(sgd.Logistic{L2: 1e-4}.Stream(data.Layout(), schedule, nil))(b)
			benchRows(b, fmt.Sprint(name, "/", size), 10_000, func() {
				for _, chunk := range chunks {
					if err := s.Feed(context.Background(), chunk); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
