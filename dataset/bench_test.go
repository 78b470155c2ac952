package dataset_test

import (
	"bytes"
	"encoding/csv"
	"math/rand/v2"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
)

// BenchmarkCategories reads the file that bench/peers/tables.py writes.
func BenchmarkCategories(b *testing.B) {
	path := filepath.Join(sgdtest.Dir(b, "SGD_BENCH_DIR"), "table-30.csv")
	for b.Loop() {
		b.StopTimer()
		debug.FreeOSMemory() // so that each run pays for its pages, as the peer does
		b.StartTimer()
		if _, err := dataset.Open(path, &options{Target: "y"}); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkStructs reads structs directly, and by writing them as CSV in memory.
func BenchmarkStructs(b *testing.B) {
	type row struct {
		A, B, C, D, E, F float64
		Town, Job        string
		Y                int
	}
	r, rows, o := rand.New(rand.NewPCG(1, 2)), make([]row, 200_000), &options{Target: "Y"}
	for i := range rows {
		x := r.NormFloat64
		rows[i] = row{x(), x(), x(), x(), x(), x(), "town " + strconv.Itoa(r.IntN(5)), "job " + strconv.Itoa(r.IntN(8)), r.IntN(2)}
	}
	throughCSV := func() (sgd.Data, error) {
		var text bytes.Buffer
		w, number := csv.NewWriter(&text), func(v float64) string { return strconv.FormatFloat(v, 'g', -1, 64) }
		w.Write(list("A", "B", "C", "D", "E", "F", "Town", "Job", "Y"))
		for _, r := range rows {
			w.Write(list(number(r.A), number(r.B), number(r.C), number(r.D), number(r.E), number(r.F), r.Town, r.Job, strconv.Itoa(r.Y)))
		}
		w.Flush()
		return dataset.Read(&text, o)
	}
	direct := func() (sgd.Data, error) { return dataset.FromStructs(rows, o) }
	for name, load := range map[string]func() (sgd.Data, error){"direct": direct, "csv": throughCSV} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := load(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
