package online_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/sparse"
)

var hostileFiles = flag.Int("files", 40, "the number of random files that FitChunks is tried on")

func inChunks(data sgd.Data, size int) iter.Seq2[sgd.Data, error] {
	var parts []sgd.Data
	for from := 0; from < len(data.Y); from += size {
		parts = append(parts, rowRange(data, from, min(from+size, len(data.Y))))
	}
	return func(yield func(sgd.Data, error) bool) {
		for k := 0; k < len(parts) && yield(parts[k], nil); k++ {
		}
	}
}

func sortedByTarget(t *testing.T, data sgd.Data) sgd.Data {
	order := make([]int, len(data.Y))
	floats.Argsort(slices.Clone(data.Y), order)
	return sgdtest.Must(dataset.Select(data, order))(t)
}

// hostileFile returns a model and its rows, which may be sorted, weighted, nearly collinear, in wild units or
// with a wild value, and may have rare classes, rare levels or too many columns for a Hessian.
func hostileFile(t *testing.T, rng *rand.Rand) (model sgd.Linear, data sgd.Data, what string) {
	const n, numbers = 2000, 5
	levels, noise := sgdtest.Pick(rng, 0, 0, 30, 3000), sgdtest.Pick(rng, 0.01, 1)
	apart, unit, shift := sgdtest.Pick(rng, 1, 0.02, 1e-4), sgdtest.Pick(rng, 1, 1e-4, 1e5), sgdtest.Pick(rng, 0, 1.7e9)
	wild, bias := rng.IntN(3) == 0, sgdtest.Pick(rng, 0.0, -5)
	model = sgd.Linear{L1: sgdtest.Pick(rng, 0, 0, 1e-3), L2: sgdtest.Pick(rng, 0, 1e-6, 1e-3), Loss: sgdtest.Pick[loss.Loss](rng,
		loss.Squared{}, loss.Huber{Delta: 0.1}, loss.Quantile{Tau: 0.8}, loss.Poisson{}, loss.Logistic{}, loss.Logistic{}, loss.Hinge{})}
	model.Classify = model.Loss == loss.Logistic{} || model.Loss == loss.Hinge{}
	if levels > 0 || model.Classify {
		model.L2 = max(model.L2, 1e-6)
	}
	if _, kinked := model.Loss.(loss.Kinked); levels > n && kinked {
		model.L2 = 1e-3
	} else if levels > n && model.L1 > 0 {
		model.L2 = 0
	}
	model.NoIntercept = shift == 0 && rng.IntN(5) == 0
	classes, weighted := sgdtest.Pick(rng, 2, 2, 3), rng.IntN(4) == 0
	starts, columns, values := []int{0}, []int32{}, []float64{}
	for i := range n {
		u := []float64{rng.NormFloat64(), rng.NormFloat64(), rng.NormFloat64(), rng.NormFloat64(), rng.NormFloat64()}
		z := bias + u[1] + u[2] - u[3]/2
		x := []float64{u[0], u[0] + apart*u[1], u[2], shift + 1e4*u[3], unit * u[4]}
		if wild && i == 700 {
			x[2] = 999999
		}
		columns, values = append(columns, 0, 1, 2, 3, 4), append(values, x...)
		for group := 0; group < 2 && levels > 0; group++ {
			level := group*levels + int(float64(levels)*math.Pow(rng.Float64(), 3))
			columns, values, z = append(columns, int32(numbers+level)), append(values, 1), z+math.Sin(float64(level))/2
		}
		y := 1000 + z + noise*rng.NormFloat64()
		if model.Classify {
			y = min(max(math.Ceil(z+math.Log(1/rng.Float64()-1)), 0), float64(classes-1))
		} else if model.Loss == (loss.Poisson{}) {
			y = math.Floor(math.Exp(z/2) * rng.ExpFloat64() * 2)
		}
		starts, data.Y = append(starts, len(values)), append(data.Y, y)
		if weighted {
			data.Weights = append(data.Weights, float64(rng.IntN(4)))
		}
	}
	data.X = sgdtest.Must(sparse.NewCSR(n, numbers+2*levels, starts, columns, values))(t)
	if levels == 0 {
		data.X = mat.DenseCopyOf(data.X)
	}
	data.Classes = data.Layout().Classes
	if !model.Classify {
		data.Classes = nil
	}
	if rng.IntN(2) == 0 {
		data = sortedByTarget(t, data)
	}
	return model, data, fmt.Sprintf("%T L1 %v L2 %v, origin %v, %d classes, %d levels, noise %v, apart %v, shift %v, bias %v, wild %v",
		model.Loss, model.L1, model.L2, model.NoIntercept, len(data.Classes), levels, noise, apart, shift, bias, wild)
}

// A nil error means that Fit, another method, does no better by more than the tolerance.
func TestFitChunksReachesTheOptimumOrSaysSo(t *testing.T) {
	var passes []float64
	alarms := 0
	for seed := range uint64(*hostileFiles) {
		rng := rand.New(rand.NewPCG(seed, 30))
		model, data, what := hostileFile(t, rng)
		settings := &sgd.Settings{ShuffleBuffer: 200, Tolerance: sgdtest.Pick(rng, 0, 0, 1e-6)}
		if _, kinked := model.Loss.(loss.Kinked); kinked {
			settings.Tolerance *= 100
		}
		best, _ := model.Fit(t.Context(), data, nil)
		got, err := sgd.FitChunks(t.Context(), model, inChunks(data, 500), settings)
		if best == nil {
			continue
		}
		gap := relativeGap(t, model, data, got, best.Result.Loss)
		if err != nil {
			alarms++
			t.Logf("seed %d, %s: at a gap of %.2g, %v", seed, what, gap, err)
			continue
		}
		passes = append(passes, got.Result.Passes)
		if !(gap <= cmp.Or(settings.Tolerance, 0.01)) {
			t.Errorf("seed %d, %s, tolerance %v: a gap of %.2g after %v passes", seed, what, settings.Tolerance, gap, got.Result.Passes)
		}
	}
	slices.Sort(passes)
	t.Logf("%d errors; the passes have the median %v and the ninth decile %v", alarms, passes[len(passes)/2], passes[len(passes)*9/10])
	if alarms > *hostileFiles/20 {
		t.Errorf("%d of %d fits are errors", alarms, *hostileFiles)
	}
}

func TestFitChunksSaysWhatItCouldNotCheck(t *testing.T) {
	data, ctx := randomData(rand.New(rand.NewPCG(1, 22)), 1000, 5, 2), t.Context()
	changing := func(later sgd.Data) iter.Seq2[sgd.Data, error] {
		next := data
		return func(yield func(sgd.Data, error) bool) {
			yield(next, nil)
			next = later
		}
	}
	if m, err := sgd.FitChunks(ctx, sgd.Logistic{}, changing(sgd.Data{}), nil); m == nil || !errors.Is(err, sgd.ErrNotConverged) {
		t.Errorf("rows that can be read once gave %v, %v", m, err)
	}
	sgdtest.Must(sgd.FitChunks(ctx, sgd.Logistic{}, changing(sgd.Data{}), &sgd.Settings{Epochs: 1}))(t)
	_, err := sgd.FitChunks(ctx, sgd.Logistic{}, changing(rowRange(data, 0, 900)), nil)
	wantError(t, err, "changed")
	_, err = sgd.FitChunks(ctx, sgd.Logistic{}, changing(data), &sgd.Settings{Epochs: 2, Tolerance: 1e-9})
	wantError(t, err, "raise Settings.Epochs")
	_, err = sgd.FitChunks(ctx, sgd.Network{}, changing(data), &sgd.Settings{Tolerance: 1e-3})
	wantError(t, err, "Settings.Tolerance")
	for i := range data.Y {
		data.Y[i] = max(0, math.Copysign(1, data.X.At(i, 0)-0.5))
	}
	if _, err = sgd.FitChunks(ctx, sgd.Logistic{}, changing(data), nil); !errors.Is(err, sgd.ErrSeparated) {
		t.Errorf("separated classes gave %v", err)
	}
}

func TestEveryCheckpointOfFitChunksResumesOnItsOwnRowsAlone(t *testing.T) {
	data := randomData(rand.New(rand.NewPCG(1, 23)), 600, 6, 2)
	other := rowRange(data, 0, 600)
	other.X.(*mat.Dense).Set(3, 1, 0.123)
	for _, settings := range []sgd.Settings{{ShuffleBuffer: 70}, {Tolerance: 1e-4}, {Epochs: 2}} {
		fit := func(data sgd.Data, size int, saved *sgdtest.Checkpoints) (*sgd.LinearModel, error) {
			settings.Checkpoint = saved
			return sgd.FitChunks(context.Background(), sgd.SVM{L2: 0.01}, inChunks(data, size), &settings)
		}
		all := new(sgdtest.Checkpoints)
		want := sgdtest.Must(fit(data, 200, all))(t)
		for k := range all.Saved[0] {
			upTo := func() *sgdtest.Checkpoints {
				return &sgdtest.Checkpoints{Saved: [4][]map[string][]byte{slices.Clone(all.Saved[0][:k+1])}}
			}
			if got, err := fit(data, 130, upTo()); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%+v: checkpoint %d ends on other bits, or in %v", settings, k, err)
			}
			for _, other := range []sgd.Data{other, rowRange(data, 0, 100)} {
				if got, err := fit(other, 200, upTo()); got != nil || !strings.Contains(fmt.Sprint(err), "another run") {
					t.Errorf("%+v: checkpoint %d with other rows gave %v", settings, k, err)
				}
			}
		}
	}
}

func TestFitChunksHeedsItsContextBeforeTheFirstChunk(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	returned, wanted := make(chan struct{}), make(chan bool)
	slow := func(yield func(sgd.Data, error) bool) {
		cancel()
		<-returned
		wanted <- yield(randomData(rand.New(rand.NewPCG(1, 27)), 10, 2, 2), nil)
	}
	_, err := sgd.FitChunks(ctx, sgd.Logistic{}, slow, nil)
	close(returned)
	if more := <-wanted; more || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, and the chunks were asked for more: %v", err, more)
	}
}

func TestFitChunksFindsHubersDeltaAsFitDoes(t *testing.T) {
	for _, unit := range []float64{1e-6, 1e5} {
		data := readings(3, 5000, loss.Squared{})
		for i := 0; i < len(data.Y); i += 10 {
			data.Y[i] += 500
		}
		floats.Scale(unit, data.Y)
		want := sgdtest.Must(sgd.Huber{}.Fit(t.Context(), data, nil))(t)
		got := sgdtest.Must(sgd.FitChunks(t.Context(), sgd.Huber{}, inChunks(data, 1000), nil))(t)
		sgdtest.Close(t, "Delta and F, over those of Fit", []float64{got.Delta / want.Delta, got.Result.Loss / want.Result.Loss}, []float64{1, 1}, 0.01)
		t.Log(got.Result.Passes)
	}
}

// The last two columns are too rare for the Hessian, and F hardly falls until their difference is found.
func TestFitChunksFindsNearlyEqualColumnsAmongMany(t *testing.T) {
	const n, levels = 6000, 1100
	rng, data := rand.New(rand.NewPCG(1, 28)), sgd.Data{}
	starts, columns, values := []int{0}, []int32{}, []float64{}
	for i := range n {
		y := rng.NormFloat64() / 100
		if i < 4 {
			columns, values = append(columns, levels, levels+1), append(values, float64(i+1), float64(i+1)+1e-3*float64(i%2))
			y += float64(i % 2)
		} else {
			columns, values = append(columns, int32(i%levels)), append(values, 1)
		}
		starts, data.Y = append(starts, len(values)), append(data.Y, y)
	}
	data.X = sgdtest.Must(sparse.NewCSR(n, levels+2, starts, columns, values))(t)
	for _, model := range []sgd.Linear{{}, {L2: 1e-12}, {L1: 1e-9}} {
		model.Loss = loss.Squared{}
		best := sgdtest.Must(model.Fit(t.Context(), data, nil))(t).Result.Loss
		got, err := sgd.FitChunks(t.Context(), model, inChunks(data, 2000), &sgd.Settings{Tolerance: 0.01, Epochs: 300})
		if gap := relativeGap(t, model, data, got, best); err != nil || !(gap < 0.01) {
			t.Errorf("%+v: a gap of %v, and %v", model, gap, err)
		}
	}
}
