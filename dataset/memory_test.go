//go:build !race

package dataset_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/sparse"
)

// overhead returns all that load allocates, which bounds its peak, as a multiple of its result.
func overhead(tb testing.TB, load func() (sgd.Data, error)) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	data, err := load()
	runtime.ReadMemStats(&after)
	if err != nil {
		tb.Fatal(err)
	}
	rows, cols := data.X.Dims()
	size := 8 * rows * cols
	if x, ok := data.X.(*sparse.CSR); ok {
		_, _, values := x.Raw()
		size = 12*len(values) + 8*rows
	}
	return float64(after.TotalAlloc-before.TotalAlloc) / float64(size+8*len(data.Y)+8*len(data.Report.Rows))
}

func TestPeakMemory(t *testing.T) {
	const n = 50_000
	numbers := strings.Repeat(",1", 20)
	for name, text := range map[string]string{
		"numbers":    numbered("", "%06d"+numbers, n),
		"levels":     numbered("", "%06d,p"+numbers, n),
		"LIBSVM":     numbered("", "%06d 1:1 2:1 3:1 4:1 5:1 6:1 7:1 8:1 9:1 10:1", n),
		"by columns": npy("<f8", "True", fmt.Sprintf("(%d, 21)", n), strings.Repeat("\x00", 8*21*n)),
	} {
		for _, r := range []io.Reader{strings.NewReader(text), io.MultiReader(strings.NewReader(text))} {
			if ratio := overhead(t, func() (sgd.Data, error) { return dataset.Read(r, &options{Target: "1"}) }); ratio > 2.2 {
				t.Errorf("%s from a %T took %.2f times the memory of its result", name, r, ratio)
			}
		}
	}
}

func TestChunksTakeConstantMemory(t *testing.T) {
	path, most := write(t, numbered("x,c,t", "%d,p,a few words", 200_000)), uint64(0)
	live := func() uint64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return m.HeapAlloc
	}
	start := live()
	for _, err := range dataset.Chunks(path, 5000, &options{Text: list("t")}) {
		if most = max(most, live()); err != nil {
			t.Fatal(err)
		}
	}
	if most > start+1<<20 {
		t.Errorf("the heap grew by %d bytes", most-start)
	}
}

// BenchmarkOpen reads the files that bench/peers/readers.py writes.
func BenchmarkOpen(b *testing.B) {
	dir := filepath.Join(sgdtest.Dir(b, "SGD_BENCH_DIR"), "readers")
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		b.Run(file.Name(), func(b *testing.B) {
			var ratio float64
			for b.Loop() {
				ratio = overhead(b, func() (sgd.Data, error) { return dataset.Open(filepath.Join(dir, file.Name()), nil) })
			}
			b.ReportMetric(ratio, "memory/result")
		})
	}
}
