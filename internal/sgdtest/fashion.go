package sgdtest

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"

	"gonum.org/v1/gonum/mat"
)

// Fashion returns the part "train" or "t10k" of Fashion-MNIST (Xiao, Rasul and
// Vollgraf, 2017) from the folder $SGD_FASHION, with pixels from 0 to 1.
func Fashion(tb testing.TB, part string) (pixels *mat.Dense, labels []float64) {
	tb.Helper()
	read := func(name string, header int, unit float64) []float64 {
		file, err := os.Open(filepath.Join(Dir(tb, "SGD_FASHION"), part+"-"+name+"-ubyte.gz"))
		if err != nil {
			tb.Fatal(err)
		}
		defer file.Close()
		var raw []byte
		unzipped, err := gzip.NewReader(file)
		if err == nil {
			raw, err = io.ReadAll(unzipped)
		}
		if err != nil {
			tb.Fatal(err)
		}
		values := make([]float64, len(raw)-header)
		for i, v := range raw[header:] {
			values[i] = float64(v) / unit
		}
		return values
	}
	labels = read("labels-idx1", 8, 1)
	return mat.NewDense(len(labels), 28*28, read("images-idx3", 16, 255)), labels
}
