// Package sgdtest finds the data sets that tests and benchmarks use but that the
// project does not ship, seeds property tests, and runs a cluster in one process.
package sgdtest

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"

	_ "pgregory.net/rapid" // for its flag
)

// Property tests are seeded unless -rapid.seed asks otherwise.
func init() {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("1") // it parses
	}
}

// Dir returns the folder that the environment variable names, and skips the
// test if it is not set.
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
	tb.Helper()
	return filepath.Join(Dir(tb, "SGD_DATA"), filepath.FromSlash(name))
}

// JSON decodes the file at path into v.
func JSON(tb testing.TB, path string, v any) {
	tb.Helper()
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, v)
	}
	if err != nil {
		tb.Fatal(err)
	}
}
