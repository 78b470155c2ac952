package linear_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/score"
	"github.com/sgd/sgd/sparse"
	"github.com/sgd/sgd/tune"
)

// A familyCase is a fit by R; see testdata/families.R.
type familyCase struct {
	File, Family, Target, Exposure string
	Parameter                      float64
	Kind                           sgd.WeightKind
	Columns, Groups                []string

	Values, StdErr, Sandwich, Clustered               []float64
	Dispersion, Deviance, NullDeviance, LogLikelihood float64
	Theta, ThetaStdErr                                float64
}

func (c familyCase) model() sgd.Linear {
	return sgd.Linear{Loss: map[string]loss.Loss{
		"gamma": loss.Gamma{}, "tweedie": loss.Tweedie{Power: c.Parameter}, "poisson": loss.Poisson{}, "squared": loss.Squared{},
		"negative binomial": loss.NegativeBinomial{Theta: c.Parameter},
	}[c.Family]}
}

func (c familyCase) data(t *testing.T) sgd.Data {
	path := "testdata/panel.csv"
	options := &dataset.Options{Target: c.Target, Columns: c.Columns, Exposure: c.Exposure, Keep: c.Groups}
	if c.File != "panel.csv" {
		path = sgdtest.Path(t, "tables/"+c.File)
	}
	if c.Kind != "" {
		options.Weights = "w"
	}
	data := sgdtest.Must(dataset.Open(path, options))(t)
	var rows []int
	for i, y := range data.Y {
		if y > 0 || c.Family != "gamma" {
			rows = append(rows, i)
		}
	}
	data = sgdtest.Must(dataset.Select(data, rows))(t)
	data.WeightKind = c.Kind
	return data
}

func wantAllNear(t *testing.T, what string, got, want []float64, relative float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s are %v, want %v", what, got, want)
	}
	for j := range want {
		wantNear(t, fmt.Sprint(what, " ", j), got[j], want[j], relative)
	}
}

func TestFamiliesMatchR(t *testing.T) {
	var cases []familyCase
	sgdtest.JSON(t, "testdata/families.json", &cases)
	for _, c := range cases {
		t.Run(fmt.Sprint(c.Family, " ", c.Parameter, " ", c.File, " ", c.Kind), func(t *testing.T) {
			data := c.data(t)
			f := infer(t, c.model(), data)
			for j, want := range c.Values {
				wantNear(t, "an estimate", f.ModelBased.Values[j], want, 1e-3*c.StdErr[j]/math.Abs(want))
			}
			wantAllNear(t, "the errors", f.ModelBased.StdErr, c.StdErr, 1e-4)
			wantAllNear(t, "the sandwich's errors", f.Sandwich.StdErr, c.Sandwich, 1e-4)
			wantAllNear(t, "the dispersion, deviances and log-likelihood",
				[]float64{f.Dispersion, f.Deviance, f.NullDeviance, f.LogLikelihood},
				[]float64{c.Dispersion, c.Deviance, c.NullDeviance, c.LogLikelihood}, 1e-5)
			var groups [][]string
			for _, name := range c.Groups {
				groups = append(groups, data.Kept[name])
			}
			wantAllNear(t, "the clustered errors", sgdtest.Must(f.Clustered(t.Context(), groups...))(t).StdErr, c.Clustered, 1e-4)
			wantNear(t, "Theta's error", f.ThetaStdErr, c.ThetaStdErr, 1e-3) // R takes it one step before the end
			if c.Family == "negative binomial" {
				wantNear(t, "Theta", f.Model.Theta, c.Theta+c.Parameter, 1e-6)
				wantNear(t, "Fit's Theta", fit(t, c.model(), asSparse(data), nil).Theta, c.Theta+c.Parameter, 1e-6)
			}
		})
	}
}

func drawGamma(r *rand.Rand, z float64) float64 {
	return distuv.Gamma{Alpha: 2, Beta: 2 / math.Exp(z), Src: r}.Rand()
}

func drawOverdispersed(r *rand.Rand, z float64) float64 {
	return distuv.Poisson{Lambda: drawGamma(r, z), Src: r}.Rand()
}

func drawClaim(r *rand.Rand, z float64) (sum float64) {
	for range int(distuv.Poisson{Lambda: math.Exp(z / 2), Src: r}.Rand()) {
		sum += drawGamma(r, z/2)
	}
	return sum
}

var logFamilies = []modelFamily{
	{name: "gamma", model: sgd.Linear{Loss: loss.Gamma{}}, draw: drawGamma},
	{name: "tweedie", model: sgd.Linear{Loss: loss.Tweedie{Power: 1.5}}, draw: drawClaim},
	{name: "negative binomial", model: sgd.Linear{Loss: loss.NegativeBinomial{Theta: 2}}, draw: drawOverdispersed},
}

func TestFamiliesWorkWhereverALossDoes(t *testing.T) {
	for _, family := range logFamilies {
		for _, unit := range []float64{1, 1e6} {
			t.Run(fmt.Sprint(family.name, " ", unit), func(t *testing.T) {
				ctx, m, data := t.Context(), family.model, family.simulate(1, 3000, 2, 1)
				for i := range data.Y {
					data.Y[i] *= unit
				}
				best := fit(t, m, data, nil)
				optimum := valueAt(m, data, best)
				wantNear(t, "the score", score.Deviance(data.Y, sgdtest.Must(best.Predict(data.X))(t), m.Loss), 2*optimum, 1e-9)

				stream := sgdtest.Must(m.Stream(data.Layout(), nil, nil))(t)
				if err := errors.Join(stream.Feed(ctx, data), stream.Flush(ctx)); err != nil {
					t.Fatal(err)
				}
				wantNear(t, "F after a stream", valueAt(m, data, stream.Current()), optimum, 0.05)

				chunks := func(yield func(sgd.Data, error) bool) { yield(data, nil) }
				chunked := sgdtest.Must(sgd.FitChunks(ctx, m, chunks, &sgd.Settings{Tolerance: 1e-6}))(t)
				wantNear(t, "F from chunks", valueAt(m, data, chunked), optimum, 1e-6)
				wantNear(t, "Theta from chunks", chunked.Theta, best.Theta, 0)

				net := sgdtest.Must(sgd.Network{Loss: m.Loss, Hidden: []int{8}}.Fit(ctx, data, &sgd.Settings{Epochs: 20}))(t)
				wantNear(t, "a net's score", score.Deviance(data.Y, sgdtest.Must(net.Predict(data.X))(t), m.Loss), 2*optimum, 0.05)
			})
		}
	}
}

func TestOnePassFitsTargetsThatAreMostlyZeroInAnyUnit(t *testing.T) {
	rare := modelFamily{draw: func(r *rand.Rand, z float64) float64 { return drawClaim(r, z-8) }} // 2% are not zero
	for _, l := range []loss.Loss{loss.Poisson{}, loss.Tweedie{Power: 1.1}, loss.Tweedie{Power: 1.9}, loss.NegativeBinomial{Theta: 2}} {
		for _, unit := range []float64{1e-6, 1, 1e8} {
			m, data := sgd.Linear{Loss: l}, rare.simulate(1, 10_000, 4, 1)
			for i := range data.Y {
				data.Y[i] *= unit
			}
			stream := sgdtest.Must(m.Stream(data.Layout(), nil, nil))(t)
			if err := errors.Join(stream.Feed(t.Context(), data), stream.Flush(t.Context())); err != nil {
				t.Fatal(err)
			}
			deviance := func(m *sgd.LinearModel) float64 { return score.Deviance(data.Y, sgdtest.Must(m.Predict(data.X))(t), l) }
			if ratio := deviance(stream.Average()) / deviance(fit(t, m, data, nil)); !(ratio < 1.03) {
				t.Errorf("%#v in units of %v: the deviance is %v times the least", l, unit, ratio)
			}
		}
	}
}

func TestThetaIsEstimatedUnderAPenaltyAndOnRanks(t *testing.T) {
	data := logFamilies[2].simulate(1, 2000, 4, 1)
	m := sgd.Linear{Loss: &loss.NegativeBinomial{}, L1: 1}
	chosen := sgdtest.Must(tune.Choose(t.Context(), m, data, &tune.Options{Strengths: []float64{10, 0.1, 1e-3}}))(t)
	if chosen.Curve.Best != 2 || !(chosen.Models[0].Theta < chosen.Models[1].Theta) {
		t.Errorf("the best strength is number %d, and the first Thetas are %v and %v",
			chosen.Curve.Best, chosen.Models[0].Theta, chosen.Models[1].Theta)
	}
	wantNear(t, "the chosen Theta", chosen.Best.Theta, 2, 0.15)

	m.L1, m.Standardize = 1e-3, true
	sgdtest.Ranks(2, func(rank *sgdtest.Rank) {
		var rows []int
		for i := range 1000 {
			rows = append(rows, 2*i+rank.Rank())
		}
		if model, err := m.Fit(t.Context(), selectRows(data, rows), &sgd.Settings{Cluster: rank}); err != nil {
			t.Error(err)
		} else {
			wantNear(t, "Theta on ranks", model.Theta, chosen.Best.Theta, 1e-5)
		}
	})
}

func TestCountsThatVaryLittleGetPoissonsFit(t *testing.T) {
	data := modelFamily{draw: func(_ *rand.Rand, z float64) float64 { return math.Round(math.Exp(z)) }}.simulate(1, 500, 2, 1)
	f, want := infer(t, sgd.Linear{Loss: loss.NegativeBinomial{}}, data), infer(t, sgd.Linear{Loss: loss.Poisson{}}, data)
	wantAllNear(t, "the errors", f.ModelBased.StdErr, want.ModelBased.StdErr, 1e-4)
	wantNear(t, "the log-likelihood", f.LogLikelihood, want.LogLikelihood, 1e-6)
	if !strings.Contains(f.String(), "with standard error +Inf") {
		t.Errorf("the summary is\n%v", f)
	}
}

func TestFamiliesRefuseWhatTheyCannotDo(t *testing.T) {
	ctx, data, unknown := t.Context(), logFamilies[2].simulate(1, 100, 2, 1), loss.NegativeBinomial{}
	fitWith := func(l loss.Loss) error { return second(sgd.Linear{Loss: l}.Fit(ctx, data, nil)) }
	for want, errs := range map[string][]error{
		"Tweedie.Power is":               {fitWith(loss.Tweedie{}), fitWith(loss.Tweedie{Power: 2})},
		"fit loss.Tweedie, which takes":  {fitWith(loss.Gamma{})},
		"it must be positive and finite": {fitWith(loss.NegativeBinomial{Theta: -1})},
		"Theta is 0, but only": {
			fitWith(struct{ loss.NegativeBinomial }{}),
			second(sgd.Linear{Loss: unknown}.Stream(data.Layout(), nil, nil)),
			second(sgd.Network{Loss: unknown}.Fit(ctx, data, nil)),
		},
	} {
		if slices.ContainsFunc(errs, func(err error) bool { return err == nil || !strings.Contains(err.Error(), want) }) {
			t.Errorf("got %v, want %q", errs, want)
		}
	}
}

func second[T any](_ T, err error) error { return err }

// Newton's step for a rare level can land far out on a straight tail, and be paid for by what the others gain.
func TestLevelsOfVeryUnlikeMeans(t *testing.T) {
	const levels = 40
	losses := []loss.Loss{loss.NegativeBinomial{Theta: 0.3}, loss.NegativeBinomial{Theta: 2}, loss.Tweedie{Power: 1.9}}
	for seed := range uint64(30) {
		random, means := rand.New(rand.NewPCG(seed, 5)), make([]float64, levels)
		var rows sparse.Builder
		var y []float64
		for level := range means {
			size, count := math.Exp(2+2.5*random.NormFloat64()), 2+int(math.Pow(200, random.Float64()))
			for i := range count {
				rows.Add(level, 1)
				rows.EndRow()
				y = append(y, math.Floor(size*math.Exp(1.5*random.NormFloat64()))+indicator(i == 0))
			}
			means[level] = stat.Mean(y[len(y)-count:], nil)
		}
		data := sgd.Data{X: sgdtest.Must(rows.Matrix(levels))(t), Y: y}
		for _, l := range losses {
			model, err := sgd.Linear{Loss: l}.Fit(t.Context(), data, nil)
			if err != nil {
				t.Fatalf("seed %d, %#v: %v", seed, l, err)
			}
			for level, mean := range means {
				wantNear(t, "a level's mean", math.Exp(model.Intercept[0]+model.Coef.At(0, level)), mean, 1e-2)
			}
		}
	}
}
