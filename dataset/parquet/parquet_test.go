package parquet_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/dataset/parquet"
)

// The files are those of testdata/write.py.
func TestFilesReadAsTheirCSV(t *testing.T) {
	options := &dataset.Options{Target: "y", Keep: []string{"id"}, Missing: dataset.FillMissing}
	want, err := dataset.Open("testdata/table.csv", options)
	if err != nil || len(want.Schema.Dates) != 4 {
		t.Fatalf("the CSV gave %+v, %v", want.Schema, err)
	}
	for _, name := range []string{"default", "groups", "spark"} {
		path := "testdata/" + name + ".parquet"
		if got, err := parquet.Open(path, options); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got.Schema, err, want.Schema)
		}
		var x []float64
		for chunk, err := range parquet.Chunks(path, 70, options) {
			if err != nil {
				t.Fatal(err)
			}
			x = append(x, chunk.X.(*mat.Dense).RawMatrix().Data...)
		}
		if !slices.Equal(x, want.X.(*mat.Dense).RawMatrix().Data) {
			t.Errorf("%s: the chunks differ from the whole", name)
		}
	}
}

func TestNestedColumns(t *testing.T) {
	options := &dataset.Options{Missing: dataset.FillMissing}
	if _, err := parquet.Open("testdata/nested.parquet", options); !strings.Contains(fmt.Sprint(err), `Ignore: []string{"tags"}`) {
		t.Errorf("a column of lists gave %v", err)
	}
	options.Ignore = []string{"tags"}
	data, err := parquet.Open("testdata/nested.parquet", options)
	if err != nil || fmt.Sprint(data.Schema.Names()) != "[home.rooms home.area]" || !mat.Equal(data.X, mat.NewDense(2, 2, []float64{3, 1.5, 3, 1.5})) {
		t.Errorf("got %+v, %v", data, err)
	}
}

// The times are 03:00 UTC on the first of January and of July.
func TestDatePartsGoByTheColumnsZone(t *testing.T) {
	terms := []dataset.Term{dataset.DatePart("york", sgd.Hour), dataset.DatePart("trip.end", sgd.Hour)}
	data, err := parquet.Open("testdata/zones.parquet", &dataset.Options{Terms: terms})
	if err != nil {
		t.Fatal(err)
	}
	const want = "[york trip.end hour(york)=22 hour(york)=23 hour(trip.end)=8] [19723.125 19723.125 1 0 1]"
	if got := fmt.Sprint(data.Schema.Names(), mat.Row(nil, 0, data.X)); got != want {
		t.Errorf("got %s", got)
	}
}

func TestErrors(t *testing.T) {
	if _, err := parquet.Open("testdata/absent", nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent file gave %v", err)
	}
	if _, err := parquet.Open("testdata/table.csv", nil); !strings.Contains(fmt.Sprint(err), "table.csv") {
		t.Errorf("a CSV file gave %v", err)
	}
	small := &dataset.Options{Missing: dataset.FillMissing, MaxBytes: 1000}
	if _, err := parquet.Open("testdata/default.parquet", small); !strings.Contains(fmt.Sprint(err), "Options.MaxBytes") {
		t.Errorf("past the limit, got %v", err)
	}
	if _, err := dataset.Open("testdata/default.parquet", nil); !strings.Contains(fmt.Sprint(err), "dataset/parquet") {
		t.Errorf("dataset.Open gave %v", err)
	}
}

// FuzzOpen checks that a damaged file gives an error or a row for each of its report's.
func FuzzOpen(f *testing.F) {
	whole, err := os.ReadFile("testdata/groups.parquet")
	if err != nil {
		f.Fatal(err)
	}
	for k := range 40 {
		f.Add(uint(k*len(whole)/40), byte(k+1))
	}
	f.Fuzz(func(t *testing.T, at uint, flip byte) {
		damaged, path := slices.Clone(whole), filepath.Join(t.TempDir(), "file")
		damaged[at%uint(len(whole))] ^= flip
		if err := os.WriteFile(path, damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		data, err := parquet.Open(path, &dataset.Options{Target: "y", Missing: dataset.FillMissing})
		if err == nil && len(data.Y) != len(data.Report.Rows) {
			t.Errorf("got %d labels for %d rows", len(data.Y), len(data.Report.Rows))
		}
	})
}
