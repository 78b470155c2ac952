package dataset_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/sgdtest"
)

// npy returns a file as numpy.save writes it.
func npy(dtype, fortran, shape, data string) string {
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': %s, }", dtype, fortran, shape)
	return fmt.Sprintf("\x93NUMPY\x01\x00v\x00%-117s\n%s", header, data)
}

func TestNPY(t *testing.T) {
	const one, nan = "\x00\x00\x00\x00\x00\x00\xf0?", "\x00\x00\x00\x00\x00\x00\xf8\x7f"
	for _, c := range []struct {
		file    string
		options options
		want    string
	}{
		{npy("<f8", "False", "(1,)", one), options{}, "1"},
		{gzipped(npy(">f8", "False", "(1, 1)", "\xc0\x04\x00\x00\x00\x00\x00\x00")), options{}, "-2.5"},
		{npy("<f4", "False", "(2,)", "\x00\x00\x80?\x00\x00 \xc0"), options{Target: "1"}, "1 |; -2.5 |"},
		{npy("<i2", "False", "(1, 2)", "\xfe\xff\x00\x01"), options{}, "-2 256"},
		{npy("|u1", "False", "(2, 3)", "\x01\x02\x03\x04\x05\xff"), options{Target: "-1"}, "3 | 1 2; 255 | 4 5"},
		{npy("|i1", "True", "(2, 3)", "\x01\x02\x03\x04\x05\xff"), options{}, "1 3 5; 2 4 -1"},
		{npy("|b1", "False", "(2,)", "\x01\x00"), options{Categorical: list("1")}, "0 1; 1 0"},
		{npy("<f8", "False", "(2,)", nan+one), options{Missing: dataset.FillMissing}, "1; 1"},
	} {
		if got := show(read(t, c.file, c.options)); got != c.want {
			t.Errorf("%.70q: got %q, want %q", c.file, got, c.want)
		}
	}
	for file, want := range map[string]string{
		npy("<f8", "False", "(2,)", one+nan):                   "row 2, column 1: the value is missing",
		npy("<f8", "False", "(2,)", one):                       "shorter",
		npy("<f8", "True", "(9999999, 2)", one):                "shorter",
		npy("<f8", "False", "(99999999999999999999999,)", one): "shorter",
		npy("<f8", "False", "(1,)", one)[:50]:                  "shorter",
		npy("<f8", "False", "(1,)", one+one):                   "longer",
		npy("<f8", "False", "(1, 9999999)", one):               "limit",
		npy("<f8", "False", "(1, 1, 1)", one):                  "one or two dimensions",
		npy("|O", "False", "(1,)", one):                        "must be of",
		"\x93NUMPY\x02\x00\xff\xff\xff\xff":                    "too many",
	} {
		if _, err := dataset.Read(strings.NewReader(file), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.70q: got the error %v, want one with %q", file, err, want)
		}
	}
}

// An array of several blocks, of which some have a gap, is read as the same numbers in a text are.
func TestLongNPY(t *testing.T) {
	const rows, cols = 12_000, 5
	x, text := mat.NewDense(rows, cols, nil), []byte{}
	for i := range rows {
		for j := range cols {
			x.Set(i, j, float64((i*cols+j)*7%1009))
			if j == 3 && (i == 7 || i == 7000) {
				x.Set(i, j, math.NaN())
			}
			text = fmt.Appendf(text, "%v%c", x.At(i, j), ",,,,\n"[j])
		}
	}
	narrow := make([]float32, rows*cols)
	simd.Convert(narrow, x.RawMatrix().Data)
	file := func(dtype, fortran string, order binary.ByteOrder, values any) string {
		return npy(dtype, fortran, fmt.Sprintf("(%d, %d)", rows, cols), string(sgdtest.Must(binary.Append(nil, order, values))(t)))
	}
	plain := file("<f8", "False", binary.LittleEndian, x.RawMatrix().Data)
	for _, o := range []options{
		{Missing: dataset.DropMissing}, {Missing: dataset.FillMissing}, {Target: "3", Weights: "5", Ignore: list("4"), Header: dataset.NoHeader},
		{Missing: dataset.DropMissing, MissingMarks: list("35", "NaN")},
	} {
		want := read(t, string(text), o)
		for k, file := range []string{
			plain, gzipped(plain), file(">f4", "False", binary.BigEndian, narrow),
			file("<f8", "True", binary.LittleEndian, mat.DenseCopyOf(x.T()).RawMatrix().Data),
		} {
			got := read(t, file, o)
			if !mat.Equal(got.X, want.X) || !slices.Equal(got.Y, want.Y) || !slices.Equal(got.Weights, want.Weights) ||
				!slices.Equal(got.Report.Rows, want.Report.Rows) {
				t.Errorf("file %d differs from the text under %+v", k, o)
			}
		}
	}
}
