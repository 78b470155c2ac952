package mlp_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
)

// friedman is Friedman's first test function, scaled as the peers have it.
func friedman(testing.TB) (train, _ sgd.Data) {
	random := rand.New(rand.NewPCG(1, 2))
	x, y := mat.NewDense(10_000, 10, nil), make([]float64, 10_000)
	for i := range y {
		u := x.RawRowView(i)
		for j := range u {
			u[j] = random.Float64()
		}
		y[i] = (10*math.Sin(math.Pi*u[0]*u[1]) + 20*math.Pow(u[2]-0.5, 2) + 10*u[3] + 5*u[4] + random.NormFloat64() - 14) / 5
	}
	return sgd.Data{X: x, Y: y}, sgd.Data{}
}

// benchEpochs times one run of b.N epochs, so that the figure is that of one more epoch.
func benchEpochs(b *testing.B, net sgd.Network, data sgd.Data, schedule sgd.StepSchedule, settings sgd.Settings) {
	obj := objectiveOf(b, net, data)
	start := obj.Start(0)
	if settings.Epochs = b.N; settings.Averaging == nil {
		settings.Averaging = sgd.NoAverage{}
	}
	b.ResetTimer()
	optimize(b, obj, start, schedule, &settings)
	b.ReportMetric(float64(b.N*obj.Size())/b.Elapsed().Seconds(), "rows/s")
}

func BenchmarkNetworkEpoch(b *testing.B) {
	for _, w := range []struct {
		name  string
		data  func(testing.TB) (train, test sgd.Data)
		net   sgd.Network
		batch int
	}{
		{"regression", friedman, sgd.Network{Hidden: []int{20}, Activation: sgd.Sigmoid, PlainInputs: true}, 5},
		{"zip-deep", zipDigits, sgd.Network{Hidden: []int{15, 15, 15}, Classify: true}, 32},
		{"zip-wide", zipDigits, sgd.Network{Hidden: []int{128}, Classify: true}, 64},
		{"fashion", fashion, sgd.Network{Hidden: []int{256}, Classify: true}, 128},
	} {
		b.Run(w.name, func(b *testing.B) {
			data, _ := w.data(b)
			for _, mode := range []struct{ bits, workers int }{{32, 1}, {64, 1}, {32, 2}} {
				w.net.Float64 = mode.bits == 64
				run := func(rule string, schedule sgd.StepSchedule) {
					b.Run(fmt.Sprintf("float%d/threads=%d/%s", mode.bits, mode.workers, rule), func(b *testing.B) {
						benchEpochs(b, w.net, data, schedule, sgd.Settings{BatchSize: w.batch, Workers: mode.workers})
					})
				}
				run("momentum", sgd.Momentum{Rate: sgd.Constant(0.01), Gamma: 0.9})
				run("adam", sgd.Adam{Rate: sgd.Constant(0.001)})
			}
		})
	}
}

// BenchmarkNetworkShapes looks for cliffs between neighbouring widths and batch sizes.
func BenchmarkNetworkShapes(b *testing.B) {
	data := curvedData(2000, 100, 10)
	run := func(width, batch int) {
		b.Run(fmt.Sprintf("width=%d/batch=%d", width, batch), func(b *testing.B) {
			net := sgd.Network{Hidden: []int{width, width}, Classify: true, PlainInputs: true}
			benchEpochs(b, net, data, sgd.Adam{Rate: sgd.Constant(0.001)}, sgd.Settings{BatchSize: batch, Workers: 1})
		})
	}
	for _, width := range []int{15, 16, 17, 96, 100, 128, 320, 333} {
		run(width, 64)
	}
	for _, batch := range []int{1, 2, 6, 7, 8, 256, 257, 1000, 1024} {
		run(100, batch)
	}
}

// BenchmarkNetworkSchedules compares fused steps with an average, with dropout, and with rules that are not fused.
func BenchmarkNetworkSchedules(b *testing.B) {
	data, adam := curvedData(5000, 256, 10), sgd.Adam{Rate: sgd.Constant(0.001)}
	run := func(name string, dropout float64, schedule sgd.StepSchedule, averaging sgd.Averaging) {
		b.Run(name, func(b *testing.B) {
			net := sgd.Network{Classify: true, Dropout: dropout, PlainInputs: true}
			benchEpochs(b, net, data, schedule, sgd.Settings{BatchSize: 64, Workers: 1, Averaging: averaging})
		})
	}
	run("adam", 0, adam, nil)
	run("average", 0, adam, sgd.WeightedAverage{})
	run("dropout", 0.2, adam, nil)
	run("norm", 0, sgd.AdaptiveNorm{Rate: sgd.Constant(0.01)}, nil)
	run("prodigy", 0, sgd.Prodigy{}, nil)
}

// BenchmarkNetworkFashionFit is the time to a good model, from data in memory.
func BenchmarkNetworkFashionFit(b *testing.B) {
	train, test := fashion(b)
	var model *sgd.NetworkModel
	for b.Loop() {
		model = fit(b, sgd.Network{Hidden: []int{256}, Classify: true}, train, &sgd.Settings{Epochs: 3, Workers: 1})
	}
	b.ReportMetric(errorPercent(b, model, test), "%error")
}

func BenchmarkNetworkFit(b *testing.B) {
	for _, rows := range []int{100, 10_000, 1_000_000} {
		b.Run(fmt.Sprint("rows=", rows), func(b *testing.B) {
			data := curvedData(rows, 10, 0)
			for b.Loop() {
				fit(b, sgd.Network{}, data, nil)
			}
		})
	}
}

func BenchmarkNetworkPredict(b *testing.B) {
	data := curvedData(10_000, 256, 10)
	model := fit(b, sgd.Network{Classify: true, PlainInputs: true}, data, &sgd.Settings{Iterations: 10})
	b.Run("batch", func(b *testing.B) {
		for b.Loop() {
			predict(b, model, data.X)
		}
		b.ReportMetric(float64(b.N*len(data.Y))/b.Elapsed().Seconds(), "rows/s")
	})
	b.Run("row", func(b *testing.B) {
		row := mat.Row(nil, 0, data.X)
		for b.Loop() {
			if _, err := model.PredictRow(row); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// BenchmarkNetworkNarrow has the shapes that a wide vector serves worst. Compare with GODEBUG=cpu.avx512f=off.
func BenchmarkNetworkNarrow(b *testing.B) {
	for _, sizes := range [][]int{{30, 128, 2}, {30, 128, 1}, {8, 8, 2}, {10, 20, 1}, {30, 24, 5}, {100, 8, 8, 3}, {64, 40, 10}} {
		b.Run(strings.ReplaceAll(strings.Trim(fmt.Sprint(sizes), "[]"), " ", "-"), func(b *testing.B) {
			outputs := sizes[len(sizes)-1]
			net := sgd.Network{Hidden: sizes[1 : len(sizes)-1], Classify: outputs > 1, PlainInputs: true}
			data := curvedData(5000, sizes[0], outputs*min(outputs-1, 1))
			benchEpochs(b, net, data, sgd.Adam{Rate: sgd.Constant(0.001)}, sgd.Settings{BatchSize: 64, Workers: 1})
		})
	}
}
