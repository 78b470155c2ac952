package store_test

import (
	"context"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/store"
)

// train runs Adam on the digits.
func train(settings sgd.Settings) (*sgd.Result, error) {
	data := must(dataset.Open("../testdata/digits.csv", &dataset.Options{Target: "digit"}))
	obj := must(sgd.Logistic{L2: 1e-3}.Objective(data))
	settings.Epochs, settings.BatchSize, settings.Workers = 300, 8, 1
	return sgd.Optimize(context.Background(), obj, obj.Start(0), sgd.Adam{Rate: sgd.Constant(1e-3)}, &settings)
}

// firstStep records the step that a run starts from, in place of a negative number.
func firstStep(step *int) sgd.Observer {
	return sgd.ObserverFunc(func(s *sgd.Snapshot) error {
		if *step < 0 {
			*step = s.Step
		}
		return nil
	})
}

// herald announces each save on its standard output.
type herald struct{ *store.Checkpoint }

func (h herald) Save(rank int, state map[string][]byte) error {
	os.Stdout.WriteString(".")
	return h.Checkpoint.Save(rank, state)
}

func TestKilledRunEndsOnTheSameBits(t *testing.T) {
	if path := os.Getenv("SGD_TEST_CHECKPOINT"); path != "" { // the process to be killed
		must(train(sgd.Settings{Checkpoint: herald{&store.Checkpoint{Path: path, Every: 3 * time.Millisecond}}}))
		return
	}
	if testing.Short() {
		t.Skip("starts processes")
	}
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	path := filepath.Join(dir, "run")
	killed := 0
	for range 15 {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env, child.Stderr = append(os.Environ(), "SGD_TEST_CHECKPOINT="+path), os.Stderr
		saves := must(child.StdoutPipe())
		must(0, child.Start())
		for range 1 + random.IntN(3) {
			saves.Read(make([]byte, 1))
		}
		time.Sleep(time.Duration(random.ExpFloat64() * float64(time.Millisecond))) // often within a write
		child.Process.Kill()
		if child.Wait() != nil {
			killed++
		}
	}

	first := -1
	got := must(train(sgd.Settings{Checkpoint: &store.Checkpoint{Path: path}, Observer: firstStep(&first)}))
	want := must(train(sgd.Settings{}))
	t.Logf("killed %d runs, and resumed at step %d of %d", killed, first, want.Iterations)
	if killed == 0 || first <= 0 {
		t.Error("no run was killed and resumed")
	}
	if !slices.Equal(got.Final, want.Final) || !slices.Equal(got.Average, want.Average) || got.Iterations != want.Iterations {
		t.Error("the resumed run ended elsewhere")
	}
	if files := must(os.ReadDir(dir)); len(files) != 1 {
		t.Errorf("the folder holds %v", files)
	}
}

func TestBadCheckpointsAreRefusedAndKept(t *testing.T) {
	dir := t.TempDir()
	other, cut, model := filepath.Join(dir, "other"), filepath.Join(dir, "cut"), filepath.Join(dir, "model")
	must(train(sgd.Settings{Seed: 1, Iterations: 5, Checkpoint: &store.Checkpoint{Path: other}}))
	must(0, os.WriteFile(cut, must(os.ReadFile(other))[:5000], 0o600))
	must(0, store.Save(model, filled[sgd.LinearModel]()))
	for path, want := range map[string]string{
		other: "another run", cut: "cut short", model: "not a checkpoint", "": "needs a Path",
		filepath.Join(dir, "absent", "run"): "preparing to save",
	} {
		before, _ := os.ReadFile(path)
		_, err := train(sgd.Settings{Checkpoint: &store.Checkpoint{Path: path}})
		if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), want) || !slices.Equal(before, after) {
			t.Errorf("%s: got %v, want an error with %q and the file unchanged", path, err, want)
		}
	}
}

func TestRanksHaveFilesOfTheirOwn(t *testing.T) {
	c := &store.Checkpoint{Path: filepath.Join(t.TempDir(), "run")}
	for rank := range 3 {
		must(0, c.Save(rank, map[string][]byte{"t": {byte(rank)}, "empty": {}}))
	}
	for rank := range 3 {
		if state := must(c.Load(rank)); len(state) != 2 || !slices.Equal(state["t"], []byte{byte(rank)}) {
			t.Errorf("rank %d loaded %v", rank, state)
		}
	}
	if state := must(c.Load(3)); state != nil || c.Due(1) {
		t.Errorf("a new rank loaded %v, or is due to save at once", state)
	}
}
