package dataset_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sgd/sgd/dataset"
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
