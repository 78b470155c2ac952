package mlp_test

import (
	"path/filepath"
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/score"
)

// BenchmarkNetworkTables fits the defaults to the files that bench/peers/tables.py has written.
func BenchmarkNetworkTables(b *testing.B) {
	folder := filepath.Join(sgdtest.Dir(b, "SGD_BENCH_DIR"), "tables")
	var tables []struct {
		Name, Target string
		Classify     bool
	}
	sgdtest.JSON(b, filepath.Join(folder, "index.json"), &tables)
	for _, table := range tables {
		b.Run(table.Name, func(b *testing.B) {
			path := filepath.Join(folder, table.Name)
			train := sgdtest.Must(dataset.Open(path+".train.csv", &dataset.Options{Target: table.Target, Missing: dataset.FillMissing}))(b)
			test := sgdtest.Must(dataset.Open(path+".test.csv", &dataset.Options{Schema: train.Schema}))(b)
			var model *sgd.NetworkModel
			sgdtest.TimeOnCPU(b, func() { model = fit(b, sgd.Network{Classify: table.Classify}, train, &sgd.Settings{Workers: 1}) })
			b.ReportMetric(testLoss(b, model, test), "loss")
		})
	}
}

// testLoss returns the log loss or the RMSE.
func testLoss(b *testing.B, model *sgd.NetworkModel, test sgd.Data) float64 {
	if model.Classes == nil {
		return score.RMSE(test.Y, predict(b, model, test.X))
	}
	return score.LogLoss(test.Y, sgdtest.Must(model.Probabilities(test.X))(b), model.Classes)
}

// BenchmarkNetworkSparse times a whole run of one epoch on the clicks that bench/peers/clicks.py has written.
func BenchmarkNetworkSparse(b *testing.B) {
	all := sgdtest.Must(dataset.Open(filepath.Join(sgdtest.Dir(b, "SGD_BENCH_DIR"), "clicks.svm"), nil))(b)
	rows := make([]int, len(all.Y))
	for i := range rows {
		rows[i] = i
	}
	train, test := sgdtest.Must(dataset.Select(all, rows[:100_000]))(b), sgdtest.Must(dataset.Select(all, rows[100_000:]))(b)
	obj := objectiveOf(b, sgd.Network{Hidden: []int{64}, Classify: true}, train)
	start, settings := obj.Start(0), &sgd.Settings{Epochs: 1, BatchSize: 256, Workers: 1, Averaging: sgd.NoAverage{}}
	var result *sgd.Result
	sgdtest.TimeOnCPU(b, func() { result = optimize(b, obj, start, sgd.Adam{Rate: sgd.Constant(0.001)}, settings) })
	b.ReportMetric(testLoss(b, sgdtest.Must(obj.Model(result.Solution))(b), test), "loss")
}
