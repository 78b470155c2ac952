// Package sgdtest holds what the tests of several packages share: checks, small objectives,
// the data sets that the project does not ship, and a cluster in one process.
package sgdtest

import (
	"compress/gzip"
	"encoding/json"
	"flag"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	_ "pgregory.net/rapid" // for its flag
)

// Property tests are seeded unless -rapid.seed asks otherwise.
func init() {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("1") // it parses
	}
}

// Dir returns the folder that the environment variable names, and skips the test without it.
func Dir(tb testing.TB, variable string) string {
	tb.Helper()
	dir := os.Getenv(variable)
	if dir == "" {
		tb.Skipf("%s is not set", variable)
	}
	return dir
}

// Path returns the path of a file under $SGD_DATA, such as "linear/a9a.gz".
func Path(tb testing.TB, name string) string {
	return filepath.Join(Dir(tb, "SGD_DATA"), filepath.FromSlash(name))
}

// JSON decodes the file at path into v.
func JSON(tb testing.TB, path string, v any) {
	tb.Helper()
	Must(v, json.Unmarshal(Must(os.ReadFile(path))(tb), v))(tb)
}

// Fashion returns the part "train" or "t10k" of Fashion-MNIST (Xiao, Rasul and
// Vollgraf, 2017) from the folder $SGD_FASHION, with pixels from 0 to 1.
func Fashion(tb testing.TB, part string) (pixels *mat.Dense, labels []float64) {
	tb.Helper()
	read := func(name string, header int, unit float64) []float64 {
		file := Must(os.Open(filepath.Join(Dir(tb, "SGD_FASHION"), part+"-"+name+"-ubyte.gz")))(tb)
		defer file.Close()
		raw := Must(io.ReadAll(Must(gzip.NewReader(file))(tb)))(tb)
		values := make([]float64, len(raw)-header)
		for i, v := range raw[header:] {
			values[i] = float64(v) / unit
		}
		return values
	}
	labels = read("labels-idx1", 8, 1)
	return mat.NewDense(len(labels), 28*28, read("images-idx3", 16, 255)), labels
}

// Must ends the test if a call has failed: Must(os.Open(path))(t) is the file.
func Must[T any](v T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		if err != nil {
			tb.Helper()
			tb.Fatal(err)
		}
		return v
	}
}

// Close checks each value to within an absolute or a relative tolerance.
func Close(tb testing.TB, what string, got, want []float64, tolerance float64) {
	tb.Helper()
	if !floats.EqualApprox(got, want, tolerance) {
		tb.Errorf("%s = %v, want %v within %g", what, got, want, tolerance)
	}
}

// Pick draws one of the values.
func Pick[T any](rng *rand.Rand, values ...T) T { return values[rng.IntN(len(values))] }

// Checkpoints is an sgd.Checkpointer that is always due, and keeps every state that each rank saves.
type Checkpoints struct{ Saved [4][]map[string][]byte }

func (c *Checkpoints) Due(int) bool { return true }

func (c *Checkpoints) Save(rank int, state map[string][]byte) error {
	c.Saved[rank] = append(c.Saved[rank], state)
	return nil
}

func (c *Checkpoints) Load(rank int) (map[string][]byte, error) {
	if saved := c.Saved[rank]; len(saved) > 0 {
		return saved[len(saved)-1], nil
	}
	return nil, nil
}
