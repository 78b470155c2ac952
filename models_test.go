package sgd_test

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
)

// modelObjective is what the Objective method of every model returns.
type modelObjective[Model any] interface {
	sgd.Objective
	Start(seed uint64) []float64
	Model(theta []float64) (*Model, error)
}

// wantModelOfFit runs Optimize with a nil schedule and then Model, and compares every public field but Result.
func wantModelOfFit[Model any](t *testing.T, obj modelObjective[Model], settings *sgd.Settings, fitted *Model) {
	t.Helper()
	result := optimize(t, obj, obj.Start(settings.Seed), nil, settings)
	model := sgdtest.Must(obj.Model(result.Solution))(t)
	for field, value := range reflect.ValueOf(model).Elem().Fields() {
		if !field.IsExported() || field.Name == "Result" {
			continue
		}
		got, want := value.Interface(), reflect.ValueOf(fitted).Elem().FieldByName(field.Name).Interface()
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %v, but Fit gives %v", field.Name, got, want)
		}
	}
}

// smallField has 400 sites in the unit square, with one covariate.
func smallField(t *testing.T) (sites *mat.Dense, data sgd.Data) {
	rng, all := rand.New(rand.NewPCG(1, 1)), mat.NewDense(400, 3, nil)
	all.Apply(func(_, _ int, _ float64) float64 { return rng.Float64() }, all)
	sites, data.X = mat.DenseCopyOf(all.Slice(0, 400, 0, 2)), all.Slice(0, 400, 2, 3)
	truth := &sgd.GeostatModel{Beta: []float64{3, 1}, Variance: 2, Range: 0.1, Nugget: 0.2}
	data.Y = sgdtest.Must(truth.Simulate(t.Context(), sites, data.X, 1))(t)
	return sites, data
}

func TestLinearFitIsObjectiveOptimizeAndModel(t *testing.T) {
	const n = 2000
	data, settings := newFeatureData(n, 4), &sgd.Settings{Seed: 3}
	x := data.number.X.(*mat.Dense) // which all the targets share
	for i := range n {
		x.Set(i, 2, 1+x.At(i, 0)-2*x.At(i, 1))
		x.Set(i, 3, 0)
	}
	for i := range 3 { // a rare level, in which nothing happens
		x.Set(i, 3, 1)
		data.label.Y[i], data.count.Y[i] = 0, 0
	}
	for name, c := range map[string]struct {
		model              sgd.Linear
		data               sgd.Data
		aliased, separated []int
	}{
		"least squares": {sgd.Linear{Loss: loss.Squared{}}, data.number, []int{2}, nil},
		"median":        {sgd.Linear{Loss: loss.Quantile{Tau: 0.5}}, data.number, []int{2}, nil},
		"logistic":      {sgd.Linear{Loss: loss.Logistic{}, Classify: true}, data.label, []int{2}, []int{3}},
		"poisson":       {sgd.Linear{Loss: loss.Poisson{}}, data.count, []int{2}, []int{3}},
		"penalized":     {sgd.Linear{Loss: loss.Logistic{}, Classify: true, L2: 0.01}, data.class, nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			fitted := sgdtest.Must(c.model.Fit(t.Context(), c.data, settings))(t)
			if !slices.Equal(fitted.Aliased, c.aliased) || !slices.Equal(fitted.Separated, c.separated) {
				t.Errorf("Fit calls %v aliased and %v separated", fitted.Aliased, fitted.Separated)
			}
			wantModelOfFit(t, sgdtest.Must(c.model.Objective(c.data))(t), settings, fitted)
		})
	}
}

func TestNetworkFitIsObjectiveOptimizeAndModel(t *testing.T) {
	data, settings := newFeatureData(100, 3), &sgd.Settings{Seed: 3}
	for name, c := range map[string]struct {
		net  sgd.Network
		data sgd.Data
	}{
		"regression":   {sgd.Network{Hidden: []int{4}}, data.number},
		"classifier":   {sgd.Network{Hidden: []int{4}, Classify: true, Dropout: 0.1}, data.class},
		"exact output": {sgd.Network{Hidden: []int{4}, OutputL2: 0.01, ExactOutput: true}, data.number},
	} {
		t.Run(name, func(t *testing.T) {
			fitted := sgdtest.Must(c.net.Fit(t.Context(), c.data, settings))(t)
			wantModelOfFit(t, sgdtest.Must(c.net.Objective(c.data))(t), settings, fitted)
		})
	}
}

func TestGeostatFitIsObjectiveOptimizeAndModel(t *testing.T) {
	sites, data := smallField(t)
	settings := &sgd.Settings{Seed: 3}
	for name, g := range map[string]sgd.Geostat{
		"exact":   {Likelihood: sgd.Exact},
		"vecchia": {SubsetSize: 8},
		"subsets": {Likelihood: sgd.RandomSubsets, SubsetSize: 8},
	} {
		t.Run(name, func(t *testing.T) {
			fitted := sgdtest.Must(g.Fit(t.Context(), sites, data, settings))(t)
			wantModelOfFit(t, sgdtest.Must(g.Objective(sites, data))(t), settings, fitted)
		})
	}
}

// A penalty too small to move the optimum must not send a model to the general method.
func TestPenalizeKeepsAModelsOwnMethod(t *testing.T) {
	for name, obj := range map[string]interface {
		sgd.Objective
		Start(seed uint64) []float64
	}{
		"network": sgdtest.Must(sgd.Network{Hidden: []int{4}, HiddenL2: 0.01}.Objective(newFeatureData(100, 3).number))(t),
		"geostat": sgdtest.Must(sgd.Geostat{SubsetSize: 8}.Objective(smallField(t)))(t),
	} {
		want := optimize(t, obj, obj.Start(0), nil, nil)
		for _, penalty := range []sgd.Penalty{{}, {L2: 1e-8}} {
			if name == "geostat" && penalty.L2 > 0 {
				continue // Fisher scoring declines a penalty
			}
			got, err := sgd.Optimize(t.Context(), sgd.Penalize(obj, penalty), obj.Start(0), nil, nil)
			if err != nil {
				t.Errorf("%s with an L2 of %v: %v", name, penalty.L2, err)
			} else if math.Abs(got.Loss/want.Loss-1) > 1e-3 || math.Abs(got.Passes/want.Passes-1) > 0.25 {
				t.Errorf("%s with an L2 of %v: F is %v after %v passes, want %v after %v",
					name, penalty.L2, got.Loss, got.Passes, want.Loss, want.Passes)
			}
		}
	}
}
