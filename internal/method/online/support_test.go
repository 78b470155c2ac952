package online_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/store"
)

func optimize(tb testing.TB, obj sgd.Objective, start []float64, schedule sgd.StepSchedule, settings *sgd.Settings) *sgd.Result {
	tb.Helper()
	return sgdtest.Must(sgd.Optimize(tb.Context(), obj, start, schedule, settings))(tb)
}

// randomData returns rows in which about a third of the values are not zero, and
// the last column always is. The target is a label below classes or, for 0, a count.
func randomData(rng *rand.Rand, n, d, classes int) sgd.Data {
	x, y := mat.NewDense(n, d, nil), make([]float64, n)
	for i := range n {
		z := 0.5 * rng.NormFloat64()
		for j := range d - 1 {
			if rng.IntN(3) == 0 {
				x.Set(i, j, rng.NormFloat64())
				z += x.At(i, j) * float64(j%3-1) / math.Sqrt(float64(d))
			}
		}
		if y[i] = math.Floor(math.Exp(z)); classes > 0 {
			y[i] = min(y[i], float64(classes-1))
		}
	}
	data := sgd.Data{X: x, Y: y}
	for k := range classes {
		data.Classes = append(data.Classes, float64(k))
	}
	return data
}

// pairRows is a sparse least-squares problem whose term i is (θ[a] − 2·θ[b] − y)²/2.
type pairRows []struct {
	a, b int
	y    float64
}

func (p pairRows) Size() int                      { return len(p) }
func (p pairRows) Support(dst []int, i int) []int { return append(dst, p[i].a, p[i].b) }

func (p pairRows) AddGradient(grad, theta []float64, i int) float64 {
	r := theta[p[i].a] - 2*theta[p[i].b] - p[i].y
	grad[p[i].a] += r
	grad[p[i].b] -= 2 * r
	return r * r / 2
}

func randomPairs(rng *rand.Rand, n, dim int) pairRows {
	pairs := make(pairRows, n)
	for i := range pairs {
		p := &pairs[i]
		p.a, p.b = rng.IntN(dim), rng.IntN(dim)
		p.y = float64(p.a%3-2*(p.b%3)) + rng.NormFloat64()/2
	}
	return pairs
}

// simulateLogistic draws labels from truth, which has the intercept first, and then scales the columns.
func simulateLogistic(rng *rand.Rand, n int, truth, scales []float64) sgdtest.Regression {
	h := sgdtest.Regression{Loss: sgdtest.Logistic}
	for range n {
		x := []float64{1, rng.NormFloat64(), rng.NormFloat64()}
		x[2] += x[1] / 2
		h.Y = append(h.Y, math.Ceil(1/(1+math.Exp(-floats.Dot(x, truth)))-rng.Float64()))
		h.X = append(h.X, floats.MulTo(x, x, scales)[1:])
	}
	return h
}

type linearStream = sgd.Stream[sgd.Data, *sgd.LinearModel]

type networkStream = sgd.Stream[sgd.Data, *sgd.NetworkModel]

func rowRange(data sgd.Data, from, to int) sgd.Data {
	var rows []int
	for i := from; i < to; i++ {
		rows = append(rows, i)
	}
	part, err := dataset.Select(data, rows)
	if err != nil {
		panic(err)
	}
	return part
}

func feed[C, M any](t testing.TB, s *sgd.Stream[C, M], chunk C) {
	t.Helper()
	if err := s.Feed(context.Background(), chunk); err != nil {
		t.Fatal(err)
	}
}

// feedAll feeds n rows in chunks of random sizes, reads the stream between
// them, and now and then replaces it by one resumed from a checkpoint.
func feedAll[C, M any](t *testing.T, rng *rand.Rand, open func(*sgd.Settings) (*sgd.Stream[C, M], error), settings sgd.Settings, resume bool, n int, rows func(from, to int) C) *sgd.Stream[C, M] {
	t.Helper()
	settings.Checkpoint = &store.Checkpoint{Path: filepath.Join(t.TempDir(), "stream")}
	s := sgdtest.Must(open(&settings))(t)
	for from := 0; from < n; {
		to := n
		if rng != nil {
			to = min(n, from+1+rng.IntN(sgdtest.Pick(rng, 2, 30, n/2)))
			s.Average()
		}
		feed(t, s, rows(from, to))
		if from = to; resume && rng.IntN(4) == 0 {
			if err := s.Checkpoint(fmt.Sprint(to)); err != nil {
				t.Fatal(err)
			}
			if s = sgdtest.Must(open(&settings))(t); s.Position() != fmt.Sprint(to) || s.Rows() != int64(to) {
				t.Fatalf("resumed at %q with %d rows, want %d", s.Position(), s.Rows(), to)
			}
		}
	}
	if err := s.Flush(context.Background()); err != nil {
		t.Fatal(err)
	}
	return s
}

func sameModels[C, M any](a, b *sgd.Stream[C, M]) bool {
	return reflect.DeepEqual(a.Current(), b.Current()) && reflect.DeepEqual(a.Average(), b.Average())
}

func randomSchedule(rng *rand.Rand) (sgd.StepSchedule, sgd.Settings) {
	return sgdtest.Pick[sgd.StepSchedule](rng, nil, nil, sgd.RobbinsMonro{Scale: 0.1, Power: 0.6}, sgd.Constant(0.02), sgd.AdaGrad{Rate: sgd.Constant(0.1)}, sgd.Adam{Rate: sgd.Constant(0.01)}, sgd.DoG{}),
		sgd.Settings{BatchSize: sgdtest.Pick(rng, 1, 1, 7, 40), ShuffleBuffer: sgdtest.Pick(rng, 0, 0, 90), Seed: rng.Uint64(),
			Averaging: sgdtest.Pick[sgd.Averaging](rng, sgd.WeightedAverage{}, sgd.ExponentialAverage{Decay: 0.9})}
}

// relativeGap returns the relative gap of a model.
func relativeGap(t *testing.T, model sgd.Linear, data sgd.Data, fitted *sgd.LinearModel, optimum float64) float64 {
	model.WarmStart = fitted
	obj := sgdtest.Must(model.Objective(data))(t)
	return (sgd.Value(obj, obj.Start(0)) - optimum) / math.Abs(optimum)
}

// rawColumns returns correlated columns in wild units, the last of them a
// Unix time, and the part of the linear predictor that they make.
func rawColumns(rng *rand.Rand, n int) (*mat.Dense, []float64) {
	const d = 6
	x, z := mat.NewDense(n, d+1, nil), make([]float64, n)
	for i := range n {
		var u float64
		for j := range d {
			u = 0.8*u + 0.6*rng.NormFloat64()
			z[i] += u * float64(j%3-1)
			x.Set(i, j, (u+float64(j*j))*math.Pow(1000, float64(j-2)))
		}
		time := rng.Float64()
		x.Set(i, d, 1.7e9+1e5*time)
		z[i] += time
	}
	return x, z
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

// cancelAfter is a context that ends at one of its checks.
type cancelAfter struct {
	context.Context
	checks *int
}

func (c cancelAfter) Err() error {
	if *c.checks--; *c.checks < 0 {
		return context.Canceled
	}
	return nil
}
