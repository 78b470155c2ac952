package linear_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/floats/scalar"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
)

// everyWay returns what Fit, plain steps, SAGA, a stream and Infer make of the data, where they apply.
func everyWay(t *testing.T, m sgd.Linear, data sgd.Data) map[string][]float64 {
	t.Helper()
	model, obj := fit(t, m, data, nil), sgdtest.Must(m.Objective(data))(t)
	data.Classes = model.Classes
	stream := sgdtest.Must(m.Stream(data.Layout(), nil, nil))(t)
	if err := errors.Join(stream.Feed(t.Context(), data), stream.Flush(t.Context())); err != nil {
		t.Fatal(err)
	}
	budget := &sgd.Settings{Epochs: 2, BatchSize: 1}
	results := map[string][]float64{
		"Fit":     model.Result.Solution,
		"Predict": sgdtest.Must(model.Predict(data.X))(t),
		"steps":   optimize(t, obj, obj.Start(0), sgd.Constant(0.01), budget).Solution,
		"stream":  stream.Current().Coef.RawMatrix().Data,
	}
	if _, kinked := m.Loss.(loss.Kinked); !kinked {
		results["SAGA"] = optimize(t, obj, obj.Start(0), sgd.SAGA{}, budget).Solution
	}
	if f, err := m.Infer(t.Context(), data, nil); err == nil {
		results["Infer"] = slices.Concat(f.ModelBased.StdErr, f.Sandwich.StdErr, []float64{f.Deviance, f.LogLikelihood, f.ModelBased.DF})
	}
	return results
}

func TestLossesByPointerOrEmbeddedFitAlike(t *testing.T) {
	embedded := func(l loss.Loss) loss.Loss {
		switch l := l.(type) {
		case loss.Logistic:
			return struct{ loss.Logistic }{l}
		case loss.Squared:
			return struct{ loss.Squared }{l}
		case loss.Poisson:
			return struct{ *loss.Poisson }{&l}
		case loss.Huber:
			return struct{ loss.Huber }{l}
		case loss.Quantile:
			return struct{ loss.Quantile }{l}
		}
		return struct{ loss.Hinge }{}
	}
	alike := func(a, b float64) bool { return scalar.Same(a, b) || scalar.EqualWithinAbsOrRel(a, b, 1e-10, 1e-10) }
	for _, family := range allFamilies {
		m, data := family.model, family.simulate(1, 1000, 3, 1)
		want := everyWay(t, m, data)
		pointer := reflect.New(reflect.TypeOf(m.Loss))
		pointer.Elem().Set(reflect.ValueOf(m.Loss))
		for _, m.Loss = range []loss.Loss{pointer.Interface().(loss.Loss), embedded(m.Loss)} {
			got := everyWay(t, m, data)
			for way := range want {
				if !floats.EqualFunc(got[way], want[way], alike) {
					t.Errorf("%s as a %T: %s differs", family.name, m.Loss, way)
				}
			}
		}
	}
}

// classWeighted inherits Evaluate and Traits, which are not true of it.
type classWeighted struct{ loss.Logistic }

func (l classWeighted) Value(z, y float64) float64     { return (2 + y) * l.Logistic.Value(z, y) }
func (l classWeighted) Slope(z, y float64) float64     { return (2 + y) * l.Logistic.Slope(z, y) }
func (l classWeighted) Curvature(z, y float64) float64 { return (2 + y) * l.Logistic.Curvature(z, y) }

// steeper is the logistic loss of 2z, so z is not the log odds.
type steeper struct{ loss.Logistic }

func (l steeper) Value(z, y float64) float64     { return l.Logistic.Value(2*z, y) }
func (l steeper) Slope(z, y float64) float64     { return 2 * l.Logistic.Slope(2*z, y) }
func (l steeper) Curvature(z, y float64) float64 { return 4 * l.Logistic.Curvature(2*z, y) }

// smoothHinge inherits a Shape that it does not have.
type smoothHinge struct{ loss.Hinge }

func (smoothHinge) Value(z, y float64) float64     { return squaredHinge{}.Value(z, y) }
func (smoothHinge) Slope(z, y float64) float64     { return squaredHinge{}.Slope(z, y) }
func (smoothHinge) Curvature(z, y float64) float64 { return squaredHinge{}.Curvature(z, y) }

// lowered goes below the zero that its inherited traits call its least.
type lowered struct{ loss.Squared }

func (l lowered) Value(z, y float64) float64 { return l.Squared.Value(z, y) - 1 }

func TestAnOverridingLossIsFittedByItsOwnMethods(t *testing.T) {
	for _, c := range []struct {
		loss   loss.Loss
		family int
		link   sgd.Link
	}{
		{classWeighted{}, 0, sgd.LogitLink},
		{classWeighted{}, 1, sgd.IdentityLink}, // each class against the rest
		{steeper{}, 0, sgd.IdentityLink},
		{smoothHinge{}, 0, sgd.IdentityLink},
		{lowered{}, 2, sgd.IdentityLink},
	} {
		m, data := allFamilies[c.family].model, allFamilies[c.family].simulate(1, 1000, 3, 1)
		m.Loss = bare{c.loss}
		want := everyWay(t, m, data)
		m.Loss = c.loss
		for way, got := range everyWay(t, m, data) {
			if !floats.Same(got, want[way]) {
				t.Errorf("%T: %s gives %.4g, want %.4g", c.loss, way, got, want[way])
			}
		}
		if got := fit(t, m, data, nil).Link; got != c.link {
			t.Errorf("%T: the link is %q, want %q", c.loss, got, c.link)
		}
	}
}

// bareGamma is the loss of a Gamma regression with a log link. A perfect fit's is not 0.
type bareGamma struct{}

func (bareGamma) Value(z, y float64) float64     { return z + y*math.Exp(-z) }
func (bareGamma) Slope(z, y float64) float64     { return 1 - y*math.Exp(-z) }
func (bareGamma) Curvature(z, y float64) float64 { return y * math.Exp(-z) }

type gamma struct{ bareGamma }

func (l gamma) Traits() loss.Traits {
	return loss.Traits{
		Of: l, Link: loss.Log, Targets: loss.PositiveReals, StrictlyConvex: true,
		Least: func(y float64) float64 { return math.Log(y) + 1 },
		LogNormalizer: func(y, dispersion float64) float64 {
			shape := 1 / dispersion
			logGamma, _ := math.Lgamma(shape)
			return shape*math.Log(shape*y) - math.Log(y) - logGamma
		},
	}
}

// gammaOverPoisson inherits a link that holds, and a likelihood that does not.
type gammaOverPoisson struct{ loss.Poisson }

func (gammaOverPoisson) Value(z, y float64) float64     { return bareGamma{}.Value(z, y) }
func (gammaOverPoisson) Slope(z, y float64) float64     { return bareGamma{}.Slope(z, y) }
func (gammaOverPoisson) Curvature(z, y float64) float64 { return bareGamma{}.Curvature(z, y) }

func gammaData(unit float64) sgd.Data {
	draw := func(r *rand.Rand, z float64) float64 {
		return unit * distuv.Gamma{Alpha: 3, Beta: 3 / math.Exp(z), Src: r}.Rand()
	}
	return modelFamily{draw: draw}.simulate(1, 5000, 2, 1)
}

func TestALossWithTraitsIsAWholeFamily(t *testing.T) {
	for _, unit := range []float64{1e-9, 1, 1e9} {
		m, data := sgd.Linear{Loss: gamma{}}, gammaData(unit)
		f, n := infer(t, m, data), float64(len(data.Y))
		means, average := sgdtest.Must(f.Model.Predict(data.X))(t), floats.Sum(data.Y)/n
		var residuals, pearson, deviance, nullDeviance, logLikelihood float64
		for i, y := range data.Y {
			ratio := y / means[i]
			residuals += ratio - 1
			pearson += (ratio - 1) * (ratio - 1)
			deviance += 2 * (ratio - 1 - math.Log(ratio))
			nullDeviance += 2 * (y/average - 1 - math.Log(y/average))
			logLikelihood += distuv.Gamma{Alpha: n / f.Deviance, Beta: n / f.Deviance / means[i]}.LogProb(y)
		}
		wantNear(t, "the mean of y/μ", 1+residuals/n, 1, 1e-4)
		wantNear(t, "the deviance", f.Deviance, deviance, 1e-9)
		wantNear(t, "the null deviance", f.NullDeviance, nullDeviance, 1e-7)
		wantNear(t, "the log-likelihood", f.LogLikelihood, logLikelihood, 1e-9)
		wantNear(t, "the dispersion", f.Dispersion, pearson/(n-3), 1e-9)
		wantNear(t, "the degrees of freedom", f.ModelBased.DF, n-3, 0)

		// Fisher's information is XᵀX over the dispersion.
		x := appendColumn(data, func(int, []float64) float64 { return 1 }).X
		var inverse mat.Dense
		inverse.Mul(x.T(), x)
		if err := inverse.Inverse(&inverse); err != nil {
			t.Fatal(err)
		}
		wantNear(t, "a standard error", f.ModelBased.StdErr[1], math.Sqrt(f.Dispersion*inverse.At(0, 0)), 1e-9)

		stream := sgdtest.Must(m.Stream(data.Layout(), nil, nil))(t)
		if err := errors.Join(stream.Feed(t.Context(), data), stream.Flush(t.Context())); err != nil {
			t.Fatal(err)
		}
		if excess := valueAt(m, data, stream.Current()) - valueAt(m, data, f.Model); !(excess < 0.02) {
			t.Errorf("in units of %v, one pass leaves F too high by %v", unit, excess)
		}
	}
	m, data := sgd.Linear{Loss: gamma{}}, gammaData(1)
	obj := sgdtest.Must(m.Objective(data))(t)
	saga := optimize(t, obj, obj.Start(0), sgd.SAGA{}, &sgd.Settings{Epochs: 30})
	wantNear(t, "F by SAGA", valueAt(m, data, sgdtest.Must(obj.Model(saga.Solution))(t)), tightOptimum(t, m, data), 1e-6)
}

func TestADevianceIsRightOrNaN(t *testing.T) {
	data := gammaData(1)
	for l, link := range map[loss.Loss]sgd.Link{bareGamma{}: sgd.IdentityLink, gammaOverPoisson{}: sgd.LogLink} {
		f := infer(t, sgd.Linear{Loss: l}, data)
		if !math.IsNaN(f.Deviance) || !math.IsNaN(f.NullDeviance) || !math.IsNaN(f.LogLikelihood) {
			t.Errorf("%T: got the deviances %v and %v, and the log-likelihood %v", l, f.Deviance, f.NullDeviance, f.LogLikelihood)
		}
		if f.Model.Link != link || f.Dispersion == 1 {
			t.Errorf("%T: got the link %q and the dispersion %v", l, f.Model.Link, f.Dispersion)
		}
	}
	want := infer(t, sgd.Linear{Loss: loss.Squared{}}, data).Deviance
	wantNear(t, "a deviance whose least is at z = y", infer(t, sgd.Linear{Loss: lowered{}}, data).Deviance, want, 1e-9)
}

// absolute is twice the median's loss.
type absolute struct{}

func (absolute) Shape(y float64) loss.Shape     { return loss.Shape{From: y, To: y, Left: -1, Right: 1} }
func (absolute) Value(z, y float64) float64     { return math.Abs(z - y) }
func (absolute) Slope(z, y float64) float64     { return math.Copysign(1, z-y) }
func (absolute) Curvature(_, _ float64) float64 { return 0 }

func TestAQuantileOfOnesOwnHasStandardErrors(t *testing.T) {
	data := allFamilies[5].simulate(1, 3000, 2, 1)
	got, want := infer(t, sgd.Linear{Loss: absolute{}}, data), infer(t, allFamilies[5].model, data)
	wantNear(t, "a model-based error", got.ModelBased.StdErr[1], want.ModelBased.StdErr[1], 0.01)
	wantNear(t, "a sandwich error", got.Sandwich.StdErr[1], want.Sandwich.StdErr[1], 0.01)
}

type doubledHinge struct{ loss.Hinge }

func (l doubledHinge) Value(z, y float64) float64 { return 2 * l.Hinge.Value(z, y) }
func (l doubledHinge) Slope(z, y float64) float64 { return 2 * l.Hinge.Slope(z, y) }

type withTraits struct {
	bareGamma
	traits loss.Traits
}

func (l withTraits) Traits() loss.Traits { return l.traits }

func TestTraitsRefuse(t *testing.T) {
	data := sgd.Data{X: mat.NewDense(3, 1, []float64{1, 2, 3}), Y: []float64{1, 0, 1}}
	for want, m := range map[string]sgd.Linear{
		"0, which is not positive, in row 1": {Loss: gamma{}},
		"must be false":                      {Loss: loss.Poisson{}, Classify: true},
		"must be true":                       {Loss: classWeighted{}},
		"Huber.Delta is 0":                   {Loss: &loss.Huber{}},
		"override both":                      {Loss: doubledHinge{}, Classify: true, L2: 1},
		"my own check":                       {Loss: withTraits{traits: loss.Traits{Err: errors.New("my own check")}}},
		`link "probit"`:                      {Loss: withTraits{traits: loss.Traits{Link: "probit"}}},
		`targets "reals"`:                    {Loss: withTraits{traits: loss.Traits{Link: loss.Logit}}},
	} {
		if _, err := m.Fit(t.Context(), data, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// banded weighs a narrow band of targets more, so it looks like the squared loss anywhere else.
type banded struct{ loss.Squared }

func (banded) Curvature(_, y float64) float64 {
	if y > 170 && y < 200 {
		return 50
	}
	return 1
}
func (b banded) Value(z, y float64) float64 { return b.Curvature(z, y) * (z - y) * (z - y) / 2 }
func (b banded) Slope(z, y float64) float64 { return b.Curvature(z, y) * (z - y) }

func TestOverridesOnFewTargetsAreHonoured(t *testing.T) {
	data := sgd.Data{X: mat.NewDense(2, 1, []float64{1, 1}), Y: []float64{78, 180}}
	model := fit(t, sgd.Linear{Loss: banded{}, NoIntercept: true}, data, nil)
	sgdtest.Close(t, "the weighted mean", model.Result.Solution, []float64{178}, 1e-6)
}

// bare hides all of a loss but its three methods.
type bare struct{ loss.Loss }

// ridged is a parabola with a kink, at that residual.
type ridged struct{ at float64 }

func (l ridged) Value(z, y float64) float64   { return (z-y)*(z-y)/2 + math.Abs(z-y-l.at) }
func (l ridged) Slope(z, y float64) float64   { return z - y + math.Copysign(1, z-y-l.at) }
func (ridged) Curvature(_, _ float64) float64 { return 1 }

func TestAKinkWithNoShapeIsRefused(t *testing.T) {
	for _, l := range []loss.Loss{bare{loss.Hinge{}}, bare{loss.Quantile{Tau: 0.01}}, bare{tube{}}, ridged{0}, ridged{-777.7}} {
		m := sgd.Linear{Loss: l, L2: 0.01, Classify: l == bare{loss.Hinge{}}}
		data := sgd.Data{X: mat.NewDense(4, 1, []float64{1, 2, 3, 4}), Y: []float64{1, 0, 1, 1}, Classes: []float64{0, 1}}
		if !m.Classify {
			data.Classes = nil
		}
		obj := sgdtest.Must(m.Objective(data))(t)
		optimize(t, obj, obj.Start(0), sgd.Constant(0.01), &sgd.Settings{Epochs: 2})
		_, fitErr := m.Fit(t.Context(), data, &sgd.Settings{Tolerance: 0.01})
		_, chunksErr := sgd.FitChunks(t.Context(), m, func(yield func(sgd.Data, error) bool) { yield(data, nil) }, nil)
		m.PerColumn = &sgd.PerColumn{Lower: []float64{0}}
		_, boundedErr := m.Fit(t.Context(), data, nil)
		for k, err := range []error{fitErr, chunksErr, boundedErr} {
			if err == nil || !strings.Contains(err.Error(), "loss.Kinked") {
				t.Errorf("%#v, call %d: got %v", l, k, err)
			}
		}
	}
	for _, l := range []loss.Loss{loss.Huber{Delta: 1e-15}, loss.Huber{Delta: 1e7}, loss.Poisson{}, loss.Logistic{}, bareGamma{}} {
		m := sgd.Linear{Loss: bare{l}, L2: 0.01, Classify: l == loss.Logistic{}}
		data := sgd.Data{X: mat.NewDense(3, 1, []float64{1, 2, 3}), Y: []float64{1, 2, 1}}
		if _, err := m.Fit(t.Context(), data, nil); err != nil && strings.Contains(err.Error(), "loss.Kinked") {
			t.Errorf("%#v: %v", l, err)
		}
	}
}

// The curvature of counts is mostly in a few rows, which is no fault as it would be in a loss of residuals.
func TestABareLikelihoodHasStandardErrors(t *testing.T) {
	draw := func(r *rand.Rand, z float64) float64 { return distuv.Poisson{Lambda: math.Exp(3 * z), Src: r}.Rand() }
	data := modelFamily{draw: draw}.simulate(1, 40, 2, 1)
	got, want := infer(t, sgd.Linear{Loss: bare{loss.Poisson{}}}, data), infer(t, sgd.Poisson{}.Linear(), data)
	for j, e := range want.ModelBased.StdErr {
		wantNear(t, "a model-based error", got.ModelBased.StdErr[j]/math.Sqrt(got.Dispersion), e, 1e-3)
		wantNear(t, "a sandwich error", got.Sandwich.StdErr[j], want.Sandwich.StdErr[j], 1e-3)
	}
}
