//go:build linux

package online_test

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/score"
)

// The test starts itself again, so that the peak memory is that of the fits alone.
func TestFitChunksOnAFileTenTimesTheMemory(t *testing.T) {
	const memoryCap, variable = 64 << 20, "SGD_TEST_LARGE_FILE"
	if path := os.Getenv(variable); path != "" {
		fitFile(t, path)
		status := sgdtest.Must(os.ReadFile("/proc/self/status"))(t)
		peak := sgdtest.Must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1])))(t) << 10
		if t.Logf("the peak was %d MB", peak>>20); peak > memoryCap {
			t.Errorf("want at most %d MB", memoryCap>>20)
		}
		return
	}
	if sgdtest.Dir(t, "SGD_DATA"); testing.Short() {
		t.Skip("it writes 640 MB")
	}
	var rows bytes.Buffer
	rng := rand.New(rand.NewPCG(1, 18))
	for range 50_000 {
		var z float64
		for j := range 40 {
			x := rng.NormFloat64()
			z += x * float64(j%3-1)
			fmt.Fprintf(&rows, "%.4f,", x*math.Pow(10, float64(j%4)))
		}
		fmt.Fprintln(&rows, math.Copysign(1, z+rng.NormFloat64()/2))
	}
	path := filepath.Join(t.TempDir(), "large.csv")
	file := sgdtest.Must(os.Create(path))(t)
	defer file.Close()
	for size := 0; size < 10*memoryCap; size += rows.Len() {
		sgdtest.Must(file.Write(rows.Bytes()))(t)
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	child.Env = append(os.Environ(), variable+"="+path, "GOMEMLIMIT=40MiB") // the rest is for the program itself
	output, err := child.CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Error(err)
	}
}

func fitFile(t *testing.T, path string) {
	ctx, chunks := context.Background(), dataset.Chunks(path, 1000, &dataset.Options{Target: "-1"})
	for _, model := range []interface {
		Predict(x mat.Matrix) ([]float64, error)
	}{
		sgdtest.Must(sgd.FitChunks(ctx, sgd.Logistic{}, chunks, nil))(t),
		sgdtest.Must(sgd.FitChunks(ctx, sgd.Network{Hidden: []int{16}, Classify: true}, chunks, nil))(t),
	} {
		for chunk := range chunks {
			if accuracy := score.Accuracy(chunk.Y, sgdtest.Must(model.Predict(chunk.X))(t)); accuracy < 0.95 {
				t.Errorf("a %T has the accuracy %v, where the best is 0.97", model, accuracy)
			}
			break
		}
	}
}
