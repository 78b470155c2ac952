package sgd_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
)

// epochWorkload reads a workload that bench/peers/linear.py has written.
func epochWorkload(b *testing.B, name string) sgd.Data {
	open := func(file string) sgd.Data {
		return stepsMust[sgd.Data](b)(dataset.Open(filepath.Join(sgdtest.Dir(b, "SGD_BENCH_DIR"), file), nil))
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
			obj := stepsMust[*sgd.LinearObjective](b)(sgd.Logistic{L2: 1 / float64(n)}.Objective(data))
			run := func(epochs int) float64 {
				began := time.Now()
				settings := &sgd.Settings{Epochs: epochs, Workers: 1, Averaging: sgd.NoAverage{}}
				rate := sgd.RobbinsMonro{Scale: 0.01 * float64(n), Offset: float64(n)}
				stepsMust[*sgd.Result](b)(sgd.Optimize(context.Background(), obj, obj.Start(0), rate, settings))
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
			obj := stepsMust[*sgd.LinearObjective](b)(model.Objective(data))
			benchRows(b, name+"/"+path, epochs*len(data.Y), func() { stepsRun(b, obj, obj.Start(0), schedule, settings) })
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

func BenchmarkSparseObjective(b *testing.B) {
	const n, dim, epochs = 200_000, 100_000, 5
	obj := sgd.Penalize(newStepsPairs(rand.New(rand.NewPCG(1, 2)), n, dim), sgd.Penalty{L1: 1e-6, L2: 1e-6})
	for name, schedule := range map[string]sgd.StepSchedule{"plain": sgd.Constant(0.01), "nil": nil} {
		benchRows(b, name, epochs*n, func() { stepsRun(b, obj, make([]float64, dim), schedule, sgd.Settings{Epochs: epochs}) })
	}
}

// BenchmarkStream feeds a9a in chunks, and one row at a time.
func BenchmarkStream(b *testing.B) {
	data := epochWorkload(b, "a9a")
	data.Classes = []float64{-1, 1}
	for _, size := range []int{1, 1000} {
		var chunks []sgd.Data
		for from := 0; from < 10_000; from += size {
			chunks = append(chunks, streamRows(data, from, from+size))
		}
		for name, schedule := range map[string]sgd.StepSchedule{"plain": sgd.Constant(0.01), "nil": nil} {
			s := stepsMust[*linearStream](b)(sgd.Logistic{L2: 1e-4}.Stream(data.Layout(), schedule, nil))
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
