package store_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/store"
)

var remake = flag.Bool("remake", false, "write testdata/saved again; never for a file that a release has shipped")

func tumours() sgd.Data {
	return must(dataset.Open("../testdata/breast_cancer.csv", &dataset.Options{
		Target: "diagnosis", Columns: []string{"mean_radius", "mean_texture", "mean_smoothness"},
	}))
}

// fits has a small fit of each kind.
var fits = map[string]func(sgd.Settings) (any, error){
	"linear": func(s sgd.Settings) (any, error) {
		return sgd.Logistic{L2: 1e-6}.Fit(context.Background(), tumours(), &s)
	},
	"network": func(s sgd.Settings) (any, error) {
		s.Epochs, s.BatchSize = 10, 16
		return sgd.Network{Hidden: []int{4}, Classify: true}.Fit(context.Background(), tumours(), &s)
	},
	"geostat": func(s sgd.Settings) (any, error) {
		all := must(dataset.Open("../testdata/precipitation.csv", &dataset.Options{Target: "anomaly"}))
		sites := all.X.(*mat.Dense).Slice(0, 100, 0, 2)
		return sgd.Geostat{}.Fit(context.Background(), sites, sgd.Data{Y: all.Y[:100]}, &s)
	},
}

// predict returns what a model says of one fixed row.
func predict(model any) ([]float64, error) {
	if m, ok := model.(*sgd.GeostatModel); ok {
		mean, variance, err := m.Predict(mat.NewDense(1, 2, []float64{-87, 33}), nil)
		return append(mean, variance...), err
	}
	p, err := model.(interface {
		PredictRaw(map[string]string) (sgd.Prediction, error)
	}).PredictRaw(map[string]string{"mean_radius": "15", "mean_texture": "21", "mean_smoothness": "0.1"})
	return []float64{p.Value, p.Probabilities["malignant"]}, err
}

func TestLoadedModelsPredictTheSameBits(t *testing.T) {
	for kind, fit := range fits {
		model := must(fit(sgd.Settings{}))
		loaded := must(store.Read[any](bytes.NewReader(encoded(model))))
		if got, want := must(predict(loaded)), must(predict(model)); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", kind, got, want)
		}
	}
}

// firstSave keeps a run's first state, and no later one.
type firstSave struct {
	*store.Checkpoint
	saved bool
}

func (c *firstSave) Due(int) bool { return !c.saved }

func (c *firstSave) Save(rank int, state map[string][]byte) error {
	if c.saved {
		return nil
	}
	c.saved = true
	return c.Checkpoint.Save(rank, state)
}

// The files of testdata/saved must open in every release. The tolerances allow for other CPUs.
func TestSavedFiles(t *testing.T) {
	for kind, fit := range fits {
		t.Run(kind, func(t *testing.T) {
			name := filepath.Join("../testdata/saved", kind)
			modelPath, checkpointPath := name+".safetensors", name+"-checkpoint.safetensors"
			if *remake {
				os.Remove(checkpointPath)
				model := must(fit(sgd.Settings{Checkpoint: &firstSave{Checkpoint: &store.Checkpoint{Path: checkpointPath}}}))
				must(0, store.Save(modelPath, model))
				must(0, os.WriteFile(name+".json", append(must(json.Marshal(must(predict(model)))), '\n'), 0o666))
			}
			var want []float64
			sgdtest.JSON(t, name+".json", &want)

			model, err := store.Load[any](modelPath)
			if err != nil {
				t.Fatal(err)
			}
			if got := must(predict(model)); !floats.EqualApprox(got, want, 1e-6) {
				t.Errorf("the saved model predicts %v, want %v", got, want)
			}

			first := -1
			if model, err = fit(sgd.Settings{Checkpoint: &store.Checkpoint{Path: copyOf(t, checkpointPath)}, Observer: firstStep(&first)}); err != nil {
				t.Fatal(err)
			}
			if got := must(predict(model)); first < 1 || !floats.EqualApprox(got, want, 1e-2) {
				t.Errorf("resumed at step %d, the run predicts %v, want %v", first, got, want)
			}
		})
	}
}

func TestSavedFilesOfAStream(t *testing.T) {
	const saved = "../testdata/saved/stream-checkpoint.safetensors"
	data := tumours()
	open := func(path string) *sgd.Stream[sgd.Data, *sgd.LinearModel] {
		layout := sgd.Layout{Schema: data.Schema, Classes: []float64{0, 1}}
		return must(sgd.Logistic{L2: 1e-6}.Stream(layout, nil, &sgd.Settings{Checkpoint: &store.Checkpoint{Path: path}}))
	}
	feed := func(s *sgd.Stream[sgd.Data, *sgd.LinearModel]) *sgd.Stream[sgd.Data, *sgd.LinearModel] {
		return must(s, s.Feed(t.Context(), data))
	}
	if *remake {
		os.Remove(saved)
		must(0, feed(open(saved)).Checkpoint("one pass"))
	}
	resumed, alone := feed(open(copyOf(t, saved))), feed(feed(open(filepath.Join(t.TempDir(), "new"))))
	got, want := must(predict(resumed.Average())), must(predict(alone.Average()))
	if resumed.Position() != "one pass" || resumed.Rows() != alone.Rows() || !floats.EqualApprox(got, want, 1e-2) {
		t.Errorf("resumed at %q, the stream has %d rows and predicts %v; want %d and %v", resumed.Position(), resumed.Rows(), got, alone.Rows(), want)
	}
}

func copyOf(t *testing.T, path string) string {
	copied := filepath.Join(t.TempDir(), "copy")
	return must(copied, os.WriteFile(copied, must(os.ReadFile(path)), 0o666))
}

// A file may be whole and yet hold a model whose parts do not fit together.
func TestInconsistentModelsDoNotPanic(t *testing.T) {
	for kind := range fits {
		load := func() reflect.Value {
			return reflect.ValueOf(must(store.Load[any]("../testdata/saved/" + kind + ".safetensors")))
		}
		for field := range load().Elem().Fields() {
			for _, change := range []func(reflect.Value){reflect.Value.SetZero, func(v reflect.Value) { fill(v, new(0)) }} {
				if model := load(); field.IsExported() {
					change(model.Elem().FieldByIndex(field.Index))
					got, err := predict(must(store.Read[any](bytes.NewReader(encoded(model.Interface())))))
					if err == nil && floats.HasNaN(got) {
						t.Errorf("%s with another %s predicts %v", kind, field.Name, got)
					}
				}
			}
		}
	}
}

// Release 0.1.0 gave sites in space one range, and each repeat a term of its own.
func TestASavedFitInSpaceGoesOn(t *testing.T) {
	sites, y := mat.NewDense(450, 3, nil), make([]float64, 450)
	for i := range y {
		k := float64(i / 3)
		sites.SetRow(i, []float64{math.Mod(k*0.819, 1), math.Mod(k*0.671, 1), math.Mod(k*0.549, 1)})
		y[i] = math.Sin(9*sites.At(i, 0)) + sites.At(i, 2) + math.Sin(float64(i*i))/3
	}
	fit := func(g sgd.Geostat, path string, first *int) (*sgd.GeostatModel, error) {
		return g.Fit(t.Context(), sites, sgd.Data{Y: y}, &sgd.Settings{Checkpoint: &store.Checkpoint{Path: path}, Observer: firstStep(first)})
	}
	const saved = "../testdata/saved/geostat-space-checkpoint.safetensors"
	old, isotropic := copyOf(t, saved), filepath.Join(t.TempDir(), "new")
	want := must(fit(sgd.Geostat{Isotropic: true}, isotropic, new(-1)))
	for range 2 { // from format 1, and then from what that run saved
		first := -1
		if got := must(fit(sgd.Geostat{}, old, &first)); first < 2 || math.Abs(got.LogLikelihood-want.LogLikelihood) > 0.01 {
			t.Errorf("resumed at step %d, the fit is\n%v\nwant\n%v", first, got, want)
		}
	}
	if _, err := fit(sgd.Geostat{}, isotropic, new(-1)); err == nil {
		t.Error("a checkpoint that asked for isotropy resumed without it")
	}
	y[7] += 0.5
	if _, err := fit(sgd.Geostat{Isotropic: true}, copyOf(t, saved), new(-1)); err == nil {
		t.Error("a checkpoint of other data resumed")
	}
}
