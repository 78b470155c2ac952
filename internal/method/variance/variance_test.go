package variance_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/autodiff"
	"github.com/sgd/sgd/internal/sgdtest"
)

const likelihood, squares = sgd.NegativeLogLikelihoods, sgd.SquaredResiduals

type start = map[string]float64

// saturating returns made-up points on a curve, of which every fourth is censored.
func saturating() map[string][]float64 {
	return map[string][]float64{
		"x": floats.Span(make([]float64, 20), 1, 20), "seen": slices.Repeat([]float64{1, 1, 1, 0}, 5),
		"y": {2.542, 3.924, 5.062, 5.657, 6.217, 6.369, 6.666, 7.641, 7.217, 7.439,
			8.406, 7.705, 7.734, 8.893, 7.636, 7.622, 8.477, 8.208, 8.902, 7.845},
	}
}

func parse(t *testing.T, term string, columns map[string][]float64, from start) *autodiff.Objective {
	return sgdtest.Must(autodiff.Parse(term, columns, from))(t)
}

func infer(t *testing.T, obj *autodiff.Objective, kind sgd.TermKind) *sgd.ObjectiveInference {
	t.Helper()
	return sgdtest.Must(sgd.Infer(t.Context(), obj, obj.Start(0), kind, nil))(t)
}

func wantRatios(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	ratios := floats.DivTo(slices.Clone(got), got, want)
	sgdtest.Close(t, what+" over the reference", ratios, slices.Repeat([]float64{1}, len(want)), tolerance)
}

// The values are those of R's nls, and of its package sandwich.
func TestLeastSquaresMatchesR(t *testing.T) {
	for _, scale := range []string{"1", "0.5", "1e-9"} {
		fit := infer(t, parse(t, scale+"*pow(y - a*x/(b+x), 2)", saturating(), start{"a": 1, "b": 1}), squares)
		e := fit.ModelBased
		wantRatios(t, "the fit", slices.Concat(e.Values, e.StdErr, fit.Sandwich.StdErr, []float64{e.PValue(1)}), []float64{
			9.60787435192, 2.75595502254, 0.274408540042, 0.331989094228, 0.261484932965, 0.209276645390, 1.44169876738e-07}, 1e-5)
		if text := fit.String(); scale == "1" && !strings.Contains(text, "0.40484 on 18 degrees") || !strings.Contains(text, "\nb ") {
			t.Error(text)
		}
	}
}

// The values are those of R's survreg, for a censored Weibull regression.
func TestLikelihoodMatchesR(t *testing.T) {
	const z = "((log(y) - a - b*x)/exp(s))"
	fit := infer(t, parse(t, "exp("+z+") - seen*("+z+" - s - log(y))", saturating(), start{"a": 0, "b": 0, "s": 0}), likelihood)
	wantRatios(t, "the fit", slices.Concat(fit.ModelBased.Values, fit.ModelBased.StdErr, fit.Sandwich.StdErr), []float64{
		1.6568987175493, 0.0344195853582, -2.1100597790934, 0.08771352798746, 0.00817156810825, 0.21538065926048,
		0.1165677029251, 0.0104875751939, 0.3188236397278}, 1e-5)
	if !strings.Contains(fit.String(), "Log-likelihood: -25.79142, AIC: 57.58284") {
		t.Error(fit)
	}
}

func TestAnyUnitsGiveTheErrorsOfALinearModel(t *testing.T) {
	for seed := range uint64(40) {
		rng, logistic := rand.New(rand.NewPCG(seed, 0)), seed%2 == 0
		h, x := sgdtest.RandomRegression(seed, 200, 4, logistic), mat.NewDense(200, 4, nil)
		for j := range 4 {
			unit, shift := math.Pow(10, 8*rng.Float64()-4), sgdtest.Pick(rng, 0.0, 2000)
			for i, row := range h.X {
				row[j] = (row[j] + shift) * unit
				x.Set(i, j, row[j])
			}
		}
		model, kind := sgd.LeastSquares{}.Infer, squares
		if logistic {
			model, kind = sgd.Logistic{}.Infer, likelihood
		}
		want := sgdtest.Must(model(t.Context(), sgd.Data{X: x, Y: h.Y}, &sgd.Settings{Tolerance: 1e-12}))(t)
		got, err := sgd.Infer(t.Context(), h, h.Zeros(), kind, nil)
		if err != nil {
			t.Errorf("seed %d: %v", seed, err)
			continue
		}
		wantRatios(t, fmt.Sprint("the errors of seed ", seed), slices.Concat(got.ModelBased.StdErr, got.Sandwich.StdErr),
			slices.Concat(want.ModelBased.StdErr, want.Sandwich.StdErr), 1e-4)
	}
}

func TestAResidualOfZeroCounts(t *testing.T) {
	fit := infer(t, parse(t, "pow(y - a, 2)", map[string][]float64{"y": {1, 2, 3}}, start{"a": 2}), squares)
	wantRatios(t, "the error of a mean", fit.ModelBased.StdErr, []float64{1 / math.Sqrt(3)}, 1e-9)
}

func TestRowsOfNoWeightDoNotCount(t *testing.T) {
	columns := map[string][]float64{"y": {1, 2, 6, 7, 8}, "w": {1, 1, 1, 0, 0}}
	e := infer(t, parse(t, "w * square(y - m)", columns, start{"m": 0}), squares).ModelBased
	wantRatios(t, "the error and its degrees of freedom", []float64{e.StdErr[0], e.DF}, []float64{math.Sqrt(7.0 / 3), 2}, 1e-6)
}

func TestALikelihoodInOneTerm(t *testing.T) {
	obj := parse(t, "-3*log(p) - 997*log(1-p)", nil, start{"p": 0.5})
	bounded := sgd.Penalize(obj, sgd.Penalty{Lower: []float64{1e-9}, Upper: []float64{1 - 1e-9}})
	fit := sgdtest.Must(sgd.Infer(t.Context(), bounded, obj.Start(0), likelihood, nil))(t)
	wantRatios(t, "the error of a share", fit.ModelBased.StdErr, []float64{math.Sqrt(0.003 * 0.997 / 1000)}, 1e-5)
	if fit.Sandwich.StdErr != nil {
		t.Errorf("one row has the sandwich errors %v", fit.Sandwich.StdErr)
	}
}

func TestFrozenParametersAreLeftOut(t *testing.T) {
	obj := parse(t, "pow(y - a*x/(b+x), 2)", saturating(), start{"a": 10, "b": 1})
	got := sgdtest.Must(sgd.Infer(t.Context(), sgd.Penalize(obj, sgd.Penalty{Frozen: []int{0}}), obj.Start(0), squares, nil))(t)
	want := infer(t, parse(t, "pow(y - 10*x/(b+x), 2)", saturating(), start{"b": 1}), squares)
	if got.String() != want.String() {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestErrorsThatWouldNotHoldAreRefused(t *testing.T) {
	rng, columns := rand.New(rand.NewPCG(1, 1)), map[string][]float64{}
	for range 201 {
		x := rng.NormFloat64()
		for name, v := range []float64{x, 1 + 2*x + rng.NormFloat64(), 1 + rng.NormFloat64()} {
			columns["xyz"[name:name+1]] = append(columns["xyz"[name:name+1]], v)
		}
	}
	const line = "pow(y - a - b*x, 2)/2"
	both := []sgd.TermKind{likelihood, squares}
	for _, test := range []struct {
		want, term string
		kinds      []sgd.TermKind
		penalty    sgd.Penalty
		settings   *sgd.Settings
	}{
		{want: "penalty", term: line, kinds: both, penalty: sgd.Penalty{L2: 0.1}},
		{want: "b is at a bound", term: line, kinds: both, penalty: sgd.Penalty{Upper: []float64{9, 1.5}}},
		{want: "need the optimum", term: "pow(y - exp(a) - exp(b)*x, 2)", kinds: both, settings: &sgd.Settings{Iterations: 1}},
		{want: "do not determine", term: "pow(y - (a+b)*x, 2)", kinds: both},
		{want: "do not determine", term: "pow(y - a*b*x, 2)", kinds: both},
		{want: "do not determine", term: "pow(y - a*exp(b)*x, 2)", kinds: both},
		{want: " b:", term: "pow(y - a + 0*b, 2)", kinds: both},
		{want: "kink", term: "abs(y - a - b*x)", kinds: both[:1]},
		{want: "one square", term: "abs(y - a - b*x)", kinds: both[1:]},
		{want: "sgd: ", term: "softplus(a + b*x) - (x > 0)*(a + b*x)", kinds: both},                           // separated
		{want: "sgd: ", term: "softplus(a + b*(x > 1)) - (1 - (y < 1)*(x < 1))*(a + b*(x > 1))", kinds: both}, // in part
		{want: "one square", term: line + " + 1", kinds: both[1:]},
		{want: "one square", term: line + " + pow(z - a, 2)/2", kinds: both[1:]},
		{want: "no squared residual", term: line + " - 1", kinds: both[1:]},
		{want: "TermKind", term: line, kinds: []sgd.TermKind{""}},
	} {
		obj := parse(t, test.term, columns, start{"a": 0.5, "b": 0.3})
		for _, kind := range test.kinds {
			fit, err := sgd.Infer(t.Context(), sgd.Penalize(obj, test.penalty), obj.Start(0), kind, test.settings)
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("%s as %s: got %v, %v; want an error with %q", test.term, kind, fit, err, test.want)
			}
		}
	}
}

// Some columns tell the label of all rows or of a few, so their coefficients have no estimate.
func TestAParameterThatRunsOffIsRefused(t *testing.T) {
	for seed := range uint64(150) {
		rng, columns, from := rand.New(rand.NewPCG(seed, 2)), map[string][]float64{}, start{"a": 0, "b": 0}
		z, rows, told := "a + b*d", 30+rng.IntN(200), sgdtest.Pick(rng, 1, 3, 15, 1000)
		for i := range rows {
			y, d := float64(rng.IntN(2)), 0.0
			if i < told {
				d = (2*y - 1) * (1 + rng.Float64())
			}
			columns["y"], columns["d"] = append(columns["y"], y), append(columns["d"], d)
		}
		for j := range rng.IntN(6) {
			z += fmt.Sprintf(" + c%d*x%d", j, j)
			columns[fmt.Sprint("x", j)], from[fmt.Sprint("c", j)] = autodiff.Random(1)(rows, rng), 0
		}
		term := sgdtest.Pick(rng, "softplus(Z) - y*(Z)", "softplus((1 - 2*y)*(Z))", "pow(y - sigmoid(Z), 2)")
		obj := parse(t, strings.ReplaceAll(term, "Z", z), columns, from)
		for _, kind := range []sgd.TermKind{likelihood, squares} {
			if fit, err := sgd.Infer(t.Context(), obj, obj.Start(0), kind, nil); err == nil {
				t.Errorf("seed %d, %s as %s: the errors are %.3g", seed, term, kind, fit.ModelBased.StdErr)
			}
		}
	}
}
