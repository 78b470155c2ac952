//go:build mpi && cgo

package mpi_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/score"
)

// metered counts what a job sends.
type metered struct {
	sgd.Cluster
	rounds, bytes float64
}

func (m *metered) Sum(x []float64) error {
	m.rounds, m.bytes = m.rounds+1, m.bytes+8*float64(len(x))
	return m.Cluster.Sum(x)
}

// timeFit reports the seconds, rounds and bytes of a fit, and the quality that it returns.
// A lone rank runs with no cluster at all.
func timeFit(cluster sgd.Cluster, settings *sgd.Settings, fit func() (quality func() float64, err error)) error {
	meter := &metered{Cluster: cluster}
	if settings.Cluster = meter; cluster.Size() == 1 {
		settings.Cluster, settings.LocalSteps = nil, 0
	}
	if err := cluster.Sum([]float64{0}); err != nil { // all have their data
		return err
	}
	began := time.Now()
	quality, err := fit()
	if err == nil {
		report(cluster, time.Since(began).Seconds(), meter.rounds, meter.bytes, quality())
	}
	return err
}

func shard(cluster sgd.Cluster, data sgd.Data) (sgd.Data, error) {
	var rows []int
	for i := cluster.Rank(); i < len(data.Y); i += cluster.Size() {
		rows = append(rows, i)
	}
	return dataset.Select(data, rows)
}

func denseJob(cluster sgd.Cluster, args []string) error {
	data, err := dataset.Open(args[0]+".X.npy", nil)
	if err != nil {
		return err
	}
	labels, err := dataset.Open(args[0]+".y.npy", &dataset.Options{Target: "1"})
	if err != nil {
		return err
	}
	data.Y = labels.Y
	if data, err = shard(cluster, data); err != nil {
		return err
	}
	settings := &sgd.Settings{Tolerance: 1e-6}
	return timeFit(cluster, settings, func() (func() float64, error) {
		model, err := sgd.Logistic{L2: 1 / float64(len(labels.Y))}.Fit(context.Background(), data, settings)
		return func() float64 { return model.Result.Loss }, err
	})
}

func fashionJob(cluster sgd.Cluster, args []string) error {
	x, y := sgdtest.Fashion(new(testing.B), "train")
	data, err := shard(cluster, sgd.Data{X: x, Y: y})
	if err != nil {
		return err
	}
	settings := &sgd.Settings{Epochs: 10}
	settings.LocalSteps, _ = strconv.Atoi(args[0])
	settings.Seed, _ = strconv.ParseUint(args[1], 10, 64)
	return timeFit(cluster, settings, func() (func() float64, error) {
		model, err := sgd.Network{Hidden: []int{256}, Classify: true}.Fit(context.Background(), data, settings)
		return func() float64 {
			x, y := sgdtest.Fashion(new(testing.B), "t10k")
			predicted, _ := model.Predict(x)
			return 1 - score.Accuracy(y, predicted)
		}, err
	})
}

// BenchmarkFit's quality is F for the linear model, and the test error for the net.
func BenchmarkFit(b *testing.B) {
	run := func(name string, ranks int, job func(b *testing.B, seed string) []string) {
		b.Run(fmt.Sprint(name, "/ranks=", ranks), func(b *testing.B) {
			sums := make([]float64, 4)
			for seed := 0; b.Loop(); seed++ {
				for k, v := range numbers(b, ranks, job(b, strconv.Itoa(seed))...) {
					sums[k] += v
				}
			}
			sums[0] *= 1e9
			for k, unit := range []string{"ns/op", "rounds", "bytes", "quality"} {
				b.ReportMetric(sums[k]/float64(b.N), unit)
			}
		})
	}
	fashion := func(local string) func(*testing.B, string) []string {
		return func(b *testing.B, seed string) []string {
			sgdtest.Dir(b, "SGD_FASHION")
			return []string{"fashion", local, seed}
		}
	}
	for ranks := 1; ranks <= 2; ranks++ {
		run("dense", ranks, func(b *testing.B, _ string) []string {
			return []string{"dense", filepath.Join(sgdtest.Dir(b, "SGD_BENCH_DIR"), "dense-0")}
		})
		run("fashion-local", ranks, fashion("50"))
	}
	run("fashion-synchronous", 2, fashion("0"))
}

func sumJob(cluster sgd.Cluster, args []string) error {
	n, _ := strconv.Atoi(args[0])
	x, rounds := make([]float64, n), min(2000, 50_000_000/n)
	var began time.Time
	for round := -5; round < rounds; round++ {
		if round == 0 {
			began = time.Now()
		}
		if err := cluster.Sum(x); err != nil {
			return err
		}
	}
	report(cluster, time.Since(began).Seconds()/float64(rounds))
	return nil
}

// BenchmarkSum gives the two constants of the cost model in docs/cluster.md.
func BenchmarkSum(b *testing.B) {
	for _, n := range []int{256, 10_000, 400_000} {
		b.Run(fmt.Sprint("words=", n), func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(1e9*numbers(b, 2, "sum", strconv.Itoa(n))[0], "ns/op")
			}
		})
	}
}
