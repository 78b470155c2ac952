package method_test

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	ad "github.com/sgd/sgd/autodiff"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
)

func layer(name string, x *ad.Expr, out int) *ad.Expr {
	in := x.Shape()[0]
	return ad.MatMul(x, ad.Param(name, ad.Random(1/math.Sqrt(float64(in))), in, out)).Add(ad.Param(name+" bias", nil, out))
}

func randomMatrix(rows, cols int, value func(i, j int) float64) *mat.Dense {
	m := mat.NewDense(rows, cols, nil)
	m.Apply(func(i, j int, _ float64) float64 { return value(i, j) }, m)
	return m
}

// nonConvex returns large problems of unlike kinds, on the USPS digits and on simulated data.
func nonConvex(t *testing.T) map[string]*ad.Expr {
	zip := sgdtest.Must(dataset.Open(sgdtest.Path(t, "zip/zip.train.gz"), &dataset.Options{Target: "1"}))(t)
	pixels, rng := ad.Rows(zip.X), rand.New(rand.NewPCG(1, 1))
	squares := func(x *ad.Expr) *ad.Expr { return ad.Sum(ad.Square(x)) }

	places := randomMatrix(4000, 2, func(_, _ int) float64 { return 4*rng.Float64() - 2 })
	heights := randomMatrix(4000, 1, func(i, _ int) float64 {
		return math.Sin(3*places.At(i, 0))*math.Cos(2*places.At(i, 1)) + rng.NormFloat64()/20
	})
	deep := ad.Rows(places)
	for k := range 4 {
		deep = ad.Tanh(layer(fmt.Sprint(k), deep, 24))
	}

	const users, items, rank = 300, 200, 5
	tastes := randomMatrix(users+items, rank, func(_, _ int) float64 { return rng.NormFloat64() })
	var who, what, ratings []float64
	for range 15000 {
		u, i := rng.IntN(users), rng.IntN(items)
		who, what = append(who, float64(u)), append(what, float64(i))
		ratings = append(ratings, mat.Dot(tastes.RowView(u), tastes.RowView(users+i))+rng.NormFloat64()/2)
	}
	user, item := ad.Param("user", ad.Random(0.1), users, rank), ad.Param("item", ad.Random(0.1), items, rank)

	centres := ad.Param("centres", ad.Random(0.1), 10, 256)
	return map[string]*ad.Expr{
		"tanh autoencoder":    squares(layer("out", ad.Tanh(layer("in", pixels, 8)), 256).Sub(pixels)),
		"sigmoid autoencoder": squares(layer("out", ad.Sigmoid(layer("in", pixels, 8)), 256).Sub(pixels)),
		"ReLU autoencoder":    squares(layer("out", ad.ReLU(layer("in", pixels, 8)), 256).Sub(pixels)),
		"classifier": ad.Neg(ad.LogSoftmax(layer("out", ad.ReLU(layer("middle", ad.ReLU(layer("in", pixels, 16)), 16)), 10)).
			At(ad.Column(zip.Y))),
		"mixture":       ad.Neg(ad.LogSumExp(ad.MatMul(centres, pixels).Sub(ad.Sum(ad.Square(centres), 1).Scale(0.5)))),
		"deep surface":  squares(layer("out", deep, 1).Sub(ad.Rows(heights))),
		"factorisation": squares(ad.MatMul(user.At(ad.Column(who)), item.At(ad.Column(what))).Sub(ad.Column(ratings))),
	}
}

// moreNonConvex returns problems with noise, recurrence, waves and quartic terms.
func moreNonConvex(t *testing.T) map[string]*ad.Expr {
	zip := sgdtest.Must(dataset.Open(sgdtest.Path(t, "zip/zip.train.gz"), &dataset.Options{Target: "1"}))(t)
	rng := rand.New(rand.NewPCG(2, 2))
	normals := func(rows, cols int) *mat.Dense { return mat.NewDense(rows, cols, ad.Random(1)(rows*cols, rng)) }
	squares := func(x *ad.Expr) *ad.Expr { return ad.Sum(ad.Square(x)) }
	ink, x := ad.Rows(zip.X).Add(ad.Const(1)).Scale(0.5), normals(8000, 24)
	target := func(f func(x []float64) float64) *ad.Expr {
		return ad.Rows(randomMatrix(8000, 1, func(i, _ int) float64 { return f(x.RawRowView(i)) + rng.NormFloat64()/10 }))
	}

	code := ad.ReLU(layer("in", ink, 16))
	mean, logScale := layer("mean", code, 3), layer("scale", code, 3)
	logits := layer("out", ad.ReLU(layer("middle", mean.Add(ad.Exp(logScale).Mul(ad.Normal(3))), 16)), 256)
	divergence := squares(mean).Add(squares(ad.Exp(logScale))).Scale(0.5).Sub(ad.Sum(logScale))

	state := ad.Param("state", nil, 24)
	recurrent, input := ad.Param("recurrent", ad.Random(0.2), 24, 24), ad.Param("input", ad.Random(0.5), 24)
	for k := range 6 {
		state = ad.Tanh(ad.MatMul(state, recurrent).Add(ad.Rows(x).At(ad.Const(float64(k))).Mul(input)))
	}

	deep := ad.Sigmoid(layer("third", ad.Sigmoid(layer("second", ad.Sigmoid(layer("first", ink, 12)), 12)), 12))
	waves := ad.Sin(layer("second", ad.Sin(layer("first", ad.Rows(x.Slice(0, 8000, 0, 2)), 24).Scale(5)), 24))
	experts := ad.LogSoftmax(layer("gate", ad.Rows(x), 12)).Sub(ad.Square(layer("experts", ad.Rows(x), 12).Sub(
		target(func(x []float64) float64 { return 3 * x[1+int(max(math.Copysign(1, x[0]), 0))] }))))
	crosses := ad.MatMul(ad.Rows(x), ad.Param("factors", ad.Random(0.05), 24, 24))
	rates := layer("out", ad.Softplus(layer("in", ad.Rows(x), 32)), 1)
	counts := ad.Square(target(func(x []float64) float64 { return 3 * math.Tanh(x[0]*x[1]+x[2]) }))
	fit := func(y *ad.Expr, f func(x []float64) float64) *ad.Expr { return squares(y.Sub(target(f))) }
	return map[string]*ad.Expr{
		"variational autoencoder": ad.Sum(ad.Softplus(logits).Sub(ink.Mul(logits))).Add(divergence),
		"deep sigmoid classifier": ad.Neg(ad.LogSoftmax(layer("out", deep, 10)).At(ad.Column(zip.Y))),
		"recurrent net":           fit(layer("out", state, 1), func(x []float64) float64 { return x[0]*x[3] + x[5] }),
		"sine net":                fit(layer("out", waves, 1), func(x []float64) float64 { return math.Sin(4 * x[0] * x[1]) }),
		"mixture of experts":      ad.Neg(ad.LogSumExp(experts)),
		"phase retrieval":         fit(squares(crosses), func(x []float64) float64 { return 9 * math.Pow(x[0]+x[1], 2) }),
		"Poisson net":             ad.Sum(ad.Exp(rates).Sub(counts.Mul(rates))),
	}
}

var seeds = flag.Uint64("seeds", 1, "the number of seeds on which a nil schedule races Adam")

// Short runs, dead units and a mixture's local optima are partly luck, so those are only counted.
func TestANilScheduleKeepsUpWithAdam(t *testing.T) {
	const firstSeed = 10
	problems := nonConvex(t)
	maps.Copy(problems, moreNonConvex(t))
	var wins, races int
	for name, term := range problems {
		obj := sgdtest.Must(ad.New(term))(t)
		for k := range 2 * *seeds {
			epochs, seed := []int{5, 50}[k%2], firstSeed+k/2
			end := func(schedule sgd.StepSchedule, batch int) float64 {
				settings := &sgd.Settings{Epochs: epochs, BatchSize: batch, Seed: seed, Workers: 1}
				return sgd.Value(obj, sgdtest.Must(sgd.Optimize(t.Context(), obj, obj.Start(seed), schedule, settings))(t).Solution)
			}
			got, adam := end(nil, 0), end(sgd.Adam{Rate: sgd.Constant(0.001)}, 32)
			t.Logf("%s, %d epochs: %.4g, and Adam %.4g", name, epochs, got, adam)
			races++
			if got <= adam {
				wins++
			} else if epochs == 50 && name != "mixture" && name != "ReLU autoencoder" {
				t.Errorf("%s ends above Adam", name)
			}
		}
	}
	t.Logf("at or below Adam in %d of %d", wins, races)
}

// Adam at a usual rate would move the parameters by less than 10.
func TestTrialsKeepTheRuleThatFindsItsScale(t *testing.T) {
	const dim = 501
	points := sgdtest.RandomPoints(1, 64, dim)
	settings := &sgd.Settings{Iterations: 1000, BatchSize: 8, Checkpoint: &sgdtest.Checkpoints{}}
	result := sgdtest.Must(sgd.Optimize(t.Context(), points, make([]float64, dim), nil, settings))(t)
	sgdtest.Close(t, "the solution", result.Solution, points.Mean(), 0.5)

	memory := settings.Checkpoint.(*sgdtest.Checkpoints)
	memory.Saved[0] = memory.Saved[0][:len(memory.Saved[0])/2]
	again := sgdtest.Must(sgd.Optimize(t.Context(), points, make([]float64, dim), nil, settings))(t)
	if !slices.Equal(again.Final, result.Final) {
		t.Error("a resumed run ends elsewhere")
	}
}
