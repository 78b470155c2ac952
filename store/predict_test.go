package store_test

import (
	"bytes"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/store"
)

func parse(text string, options dataset.Options) sgd.Data {
	return must(dataset.Read(strings.NewReader(text), &options))
}

func reloaded[M any](model M) M { return must(store.Read[M](bytes.NewReader(encoded(model)))) }

func errorOf[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %s", err, want)
	}
}

// In claims, y = t·2ˣ.
const claims = "x,logt,y\n0,2.302585093,10\n1,4.605170186,200\n2,2.995732274,80\n3,3.912023005,400\n"

func TestPredictionsIncludeTheOffset(t *testing.T) {
	named := parse(claims, dataset.Options{Target: "y", Offset: "logt"})
	bare := sgd.Data{X: named.X, Y: named.Y, Offset: named.Offset}
	fromFile, fromData := must(sgd.Poisson{}.Fit(t.Context(), named, nil)), must(sgd.Poisson{}.Fit(t.Context(), bare, nil))
	old := *fromFile
	old.HasOffset = false // as v0.1.0 saved it
	for _, model := range []*sgd.LinearModel{fromFile, reloaded(fromData), &old} {
		sgdtest.Close(t, "PredictData", must(model.PredictData(named)), named.Y, 1e-2)
		wantError(t, errorOf(model.Predict(named.X)), "PredictData")
		wantError(t, errorOf(model.PredictRow([]float64{1})), "PredictData")
		wantError(t, errorOf(model.PredictData(sgd.Data{X: named.X})), "Data.Offset must be set")
		wantError(t, errorOf(model.PredictData(sgd.Data{X: named.X, Offset: []float64{1}})), "1 values")
		wantError(t, errorOf(model.PredictData(sgd.Data{X: named.X, Offset: []float64{1, 1, math.NaN(), 1}})), "NaN in row 2")
		wantError(t, errorOf(model.PredictData(sgd.Data{})), "no rows")
	}
	fromData.Schema = &sgd.Schema{Columns: named.Schema.Columns}
	wantError(t, errorOf(fromData.PredictRaw(map[string]string{"x": "1"})), "PredictData")

	without := named
	without.Offset = nil
	plain := must(sgd.Poisson{}.Fit(t.Context(), without, nil))
	sgdtest.Close(t, "PredictRaw with no offset", []float64{must(plain.PredictRaw(map[string]string{"x": "0"})).Value},
		must(plain.Predict(named.X))[:1], 1e-9)
	wantError(t, errorOf(plain.PredictData(named)), "set Data.Offset to nil")

	logistic := &sgd.LinearModel{
		Coef: mat.NewDense(1, 1, []float64{1}), Intercept: []float64{0}, Classes: []float64{0, 1}, Link: sgd.LogitLink, HasOffset: true,
	}
	row := sgd.Data{X: mat.NewDense(1, 1, []float64{1}), Offset: []float64{-1 - math.Log(3)}}
	sgdtest.Close(t, "ProbabilitiesData", must(logistic.ProbabilitiesData(row)).RawRowView(0), []float64{0.75, 0.25}, 1e-12)
	wantError(t, errorOf(logistic.Probabilities(row.X)), "ProbabilitiesData")
	wantError(t, logistic.ProbabilitiesRow(make([]float64, 2), []float64{1}), "ProbabilitiesData")
}

func TestAStreamRemembersItsOffset(t *testing.T) {
	data := parse(claims, dataset.Options{Target: "y", Offset: "logt"})
	data.Schema = nil
	settings := &sgd.Settings{Checkpoint: &store.Checkpoint{Path: filepath.Join(t.TempDir(), "stream")}}
	stream := must(sgd.Poisson{}.Stream(data.Layout(), nil, settings))
	if stream.Feed(t.Context(), sgd.Data{X: data.X, Y: []float64{1, 1, 1, -1}, Offset: data.Offset}) == nil || stream.Average().HasOffset {
		t.Error("a chunk with a negative count left its mark")
	}
	must(0, stream.Feed(t.Context(), data))
	must(0, stream.Checkpoint(""))
	resumed := must(sgd.Poisson{}.Stream(data.Layout(), nil, settings))
	warm := must(sgd.Poisson{WarmStart: stream.Average()}.Stream(sgd.Layout{}, nil, nil))
	for _, model := range []*sgd.LinearModel{stream.Current(), resumed.Average(), warm.Average()} {
		wantError(t, errorOf(model.Predict(data.X)), "PredictData")
	}
}

func TestRanksAgreeOnTheOffset(t *testing.T) {
	data := parse(claims, dataset.Options{Target: "y", Offset: "logt"})
	sgdtest.Ranks(2, func(rank *sgdtest.Rank) {
		shard := []sgd.Data{data, {}}[rank.Rank()]
		if model, err := (sgd.Poisson{}).Fit(t.Context(), shard, &sgd.Settings{Cluster: rank}); err != nil || !model.HasOffset {
			t.Errorf("rank %d got %v, %v", rank.Rank(), model, err)
		}
	})
}

type classifier interface {
	PredictData(sgd.Data) ([]float64, error)
	ProbabilitiesData(sgd.Data) (*mat.Dense, error)
	PredictRow([]float64) (float64, error)
	PredictRaw(map[string]string) (sgd.Prediction, error)
}

func TestModelsRefuseAnotherSchema(t *testing.T) {
	const training = "a,job,y\n1,cook,no\n2,nurse,yes\n3,cook,yes\n6,nurse,no\n"
	options := dataset.Options{Target: "y", Missing: dataset.FillMissing}
	data := parse(training, options)
	for _, model := range []classifier{
		must(sgd.Logistic{L2: 1}.Fit(t.Context(), data, nil)),
		must(sgd.Network{Hidden: []int{2}, Classify: true}.Fit(t.Context(), data, &sgd.Settings{Epochs: 1})),
	} {
		must(reloaded(model).PredictData(parse(training, options)))
		for text, want := range map[string]string{
			strings.ReplaceAll(training, "cook", "pilot"):            `in "job", the level "cook" is absent`,
			training + "3,pilot,no\n":                                `the level "pilot" is new`,
			strings.ReplaceAll(training, "yes", "maybe"):             `the label "maybe" is new`,
			strings.Replace(training, "6", "10", 1):                  `"a" are filled with 4, not 3`,
			"job,a,y\ncook,1,no\nnurse,2,yes\ncook,3,no\nnurse,1,no": `input 1 is "job", not "a"`,
			"a,job,y\n1,1,no\n2,2,yes\n":                             `"job" is numeric, not categorical`,
			"a,y\n1,no\n2,yes\n":                                     `the column "job" is absent`,
		} {
			wantError(t, errorOf(model.PredictData(parse(text, options))), want)
			wantError(t, errorOf(model.ProbabilitiesData(parse(text, options))), want)
		}
	}
}

func TestASavedModelKnowsItsTerms(t *testing.T) {
	read := func(terms ...dataset.Term) sgd.Data { return parse(claims, dataset.Options{Target: "y", Terms: terms}) }
	terms := []dataset.Term{dataset.Log("logt"), dataset.Spline("x", 2), dataset.Interaction("x", "log(logt)")}
	model := reloaded(must(sgd.LeastSquares{L2: 1}.Fit(t.Context(), read(terms...), nil)))
	must(model.PredictData(read(terms...)))
	wantError(t, errorOf(model.PredictData(read(terms[:2]...))), `x:log(logt)" is absent`)
	wantError(t, errorOf(model.PredictData(read(terms[1]))), `is "logt", not "log(logt)"`)
}

func TestThreshold(t *testing.T) {
	data := tumours()
	linear, network := must(fits["linear"](sgd.Settings{})).(*sgd.LinearModel), must(fits["network"](sgd.Settings{})).(*sgd.NetworkModel)
	for model, threshold := range map[classifier]*float64{linear: &linear.Threshold, network: &network.Threshold} {
		probabilities := mat.Col(nil, 1, must(model.ProbabilitiesData(data)))
		*threshold = slices.Sorted(slices.Values(probabilities))[100]
		for i, label := range must(reloaded(model).PredictData(data)) {
			if (label == 1) != (probabilities[i] >= *threshold) {
				t.Fatalf("%T: the label is %v at the probability %v and the threshold %v", model, label, probabilities[i], *threshold)
			}
		}
		row := []float64{12, 18, 0.1}
		raw := map[string]string{"mean_radius": "12", "mean_texture": "18", "mean_smoothness": "0.1"}
		for factor, want := range map[float64]float64{0.99: 1, 1.01: 0} {
			*threshold = factor * must(model.PredictRaw(raw)).Probabilities["malignant"]
			if must(model.PredictRow(row)) != want || must(model.PredictRaw(raw)).Value != want {
				t.Errorf("%T: at %v times its probability, a row's label is not %v", model, factor, want)
			}
		}
		// Under the race detector, which runs with -short, a sync.Pool drops what it is given.
		if n := testing.AllocsPerRun(100, func() { model.PredictRow(row) }); n > 0 && !testing.Short() {
			t.Errorf("%T: PredictRow allocates %v times", model, n)
		}
		*threshold = 30
		wantError(t, errorOf(model.PredictData(data)), "must be a probability")
	}

	svm := &sgd.LinearModel{Coef: mat.NewDense(1, 1, []float64{1}), Intercept: []float64{0}, Classes: []float64{3, 7}, Threshold: -2}
	x := mat.NewDense(3, 1, []float64{-3, -2, -1})
	if got := fmt.Sprint(must(svm.Predict(x))); got != "[3 7 7]" {
		t.Errorf("by their margins, the labels are %s", got)
	}
	svm.Classes = nil
	wantError(t, errorOf(svm.Predict(x)), "two classes")
}
