package linear_test

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/sparse"
)

// firmRows reads the rows of testdata/levels.R, four for each firm. A firm has one size.
func firmRows(t *testing.T, firms int, options dataset.Options) sgd.Data {
	var text strings.Builder
	state := int64(1)
	uniform := func() float64 {
		state = 48271 * state % math.MaxInt32
		return float64(state) / math.MaxInt32
	}
	text.WriteString("firm,region,w,a,b,size,amount,count\n")
	for i := range 4 * firms {
		effect := math.Sin(float64(i % firms))
		a, b := effect+uniform(), 2000+10*uniform()
		amount := -math.Log(uniform()) * math.Exp(effect/2+0.3*a-0.05*(b-2005))
		fmt.Fprintf(&text, "f%d,%d,%d,%v,%v,%v,%v,%d\n", i%firms, int(40*uniform()), 1+i%3, a, b, effect, amount, int(amount))
	}
	options.Keep = []string{"firm", "region"}
	data := sgdtest.Must(dataset.Read(strings.NewReader(text.String()), &options))(t)
	data.WeightKind = sgd.Precisions
	return data
}

func TestALargeFactorMatchesFixest(t *testing.T) {
	if testing.Short() {
		t.Skip("it fits 50,000 levels")
	}
	var cases map[string]struct {
		Values, StdErr, Sandwich, ByFirm, ByRegion []float64
		Deviance                                   float64
	}
	sgdtest.JSON(t, "testdata/levels.json", &cases)
	for name, options := range map[string]dataset.Options{
		"squared": {Target: "amount", Weights: "w", Reference: true}, "poisson": {Target: "count", Exposure: "w"},
	} {
		t.Run(name, func(t *testing.T) {
			options.Columns, options.Categorical = []string{"a", "firm", "b"}, []string{"firm"}
			data, c := firmRows(t, 50_000, options), cases[name]
			f := infer(t, familyCase{Family: name}.model(), data)
			if !slices.Equal(f.Sandwich.Names, []string{"a", "b"}) || f.Parameters != 50_002 {
				t.Errorf("there are %d parameters, with the estimates %v", f.Parameters, f.Sandwich.Names)
			}
			wantAllNear(t, "the estimates", f.ModelBased.Values, c.Values, 1e-4)
			wantAllNear(t, "the errors", f.ModelBased.StdErr, c.StdErr, 1e-4)
			wantAllNear(t, "the sandwich's errors", f.Sandwich.StdErr, c.Sandwich, 1e-4)
			for by, want := range map[string][]float64{"firm": c.ByFirm, "region": c.ByRegion} {
				wantAllNear(t, "the errors by "+by, sgdtest.Must(f.Clustered(t.Context(), data.Kept[by]))(t).StdErr, want, 1e-4)
			}
			wantNear(t, "the deviance", f.Deviance, c.Deviance, 1e-7)
		})
	}
}

// Most firms have no weight, so the rest can be fitted without absorbing them too.
func TestAbsorbingAFactorChangesNoError(t *testing.T) {
	const firms, weighted = 2100, 60
	for _, m := range []sgd.Linear{
		{Loss: loss.Squared{}, NoIntercept: true}, {Loss: loss.Tweedie{Power: 1.5}},
		{Loss: loss.NegativeBinomial{}}, {Loss: loss.Logistic{}, Classify: true},
	} {
		t.Run(fmt.Sprintf("%T", m.Loss), func(t *testing.T) {
			options := dataset.Options{Target: "count", Exposure: "w", Columns: []string{"firm", "a", "b"}, Categorical: []string{"firm"}}
			data, rows := firmRows(t, firms, options), []int{}
			data.Weights, data.Schema = make([]float64, len(data.Y)), nil
			for i := range data.Y {
				if m.Classify {
					data.Y[i] = min(data.Y[i], 1)
				} else {
					data.Y[i] *= data.Y[i]
				}
				if i%firms < weighted {
					data.Weights[i], rows = float64(1+i%7), append(rows, i)
				}
			}
			few := sgdtest.Must(dataset.Select(data, rows))(t)
			few.X = mapColumns(few, weighted+2, func(i, j int, row []float64) float64 {
				if j < 2 {
					return row[firms+j]
				}
				if rows[i]%firms == j-2 {
					return 1
				}
				return 0
			}).X
			measures := func(data sgd.Data) []float64 {
				f := infer(t, m, data)
				clustered, a := sgdtest.Must(f.Clustered(t.Context(), data.Kept["region"]))(t), 0
				if f.Absorbed == 0 && !m.NoIntercept {
					a = 1
				}
				return slices.Concat(f.ModelBased.Values[a:a+2], f.ModelBased.StdErr[a:a+2], f.Sandwich.StdErr[a:a+2],
					clustered.StdErr[a:a+2], []float64{f.Rows, float64(f.Parameters), f.Dispersion},
					[]float64{f.Deviance, f.NullDeviance, f.LogLikelihood, f.ThetaStdErr})
			}
			wantAllNear(t, "the measures", measures(data), measures(few), 1e-3)
		})
	}
}

func TestAColumnThatALargeFactorDecidesHasNoError(t *testing.T) {
	options := dataset.Options{Target: "amount", Columns: []string{"size", "a", "region", "firm"}}
	options.Categorical = options.Columns[2:]
	options.Reference = true
	m, data := sgd.Linear{Loss: loss.Gamma{}}, firmRows(t, 2100, options)
	f := infer(t, m, data)
	wantNear(t, "the model's deviance", 2*f.Rows*valueAt(m, data, f.Model), f.Deviance, 1e-10)
	if !slices.Equal(f.Model.Aliased, []int{0}) || f.Model.Coef.At(0, 0) != 0 {
		t.Errorf("the model is %v", f.Model)
	}
	var aliased []string
	for j, stdErr := range f.ModelBased.StdErr {
		if math.IsNaN(stdErr) {
			aliased = append(aliased, f.ModelBased.Names[j])
		}
	}
	if !slices.Equal(aliased, []string{"size"}) || !strings.Contains(f.String(), "the 2099 indicators") {
		t.Errorf("the summary is\n%v", f)
	}
	if _, err := (sgd.Huber{}).Infer(t.Context(), data, nil); err == nil || !strings.Contains(err.Error(), "at most 2048") {
		t.Errorf("Huber's loss gives %v", err)
	}
}

func TestASeparatedColumnBesideALargeFactorHasNoError(t *testing.T) {
	for _, m := range []sgd.Linear{{Loss: loss.Poisson{}}, {Loss: loss.Tweedie{Power: 1.5}}, {Loss: loss.Logistic{}, Classify: true}} {
		data := firmRows(t, 2100, dataset.Options{Target: "count", Columns: []string{"a", "b", "firm"}, Categorical: []string{"firm"}})
		_, _, values := data.X.(*sparse.CSR).Raw()
		for i := range data.Y { // b marks some rows with no count
			data.Y[i], values[3*i+1] = min(data.Y[i], 1), 0
			if data.Y[i] == 0 && i < 10 {
				values[3*i+1] = 1
			}
		}
		f := infer(t, m, data)
		if stdErr := f.ModelBased.StdErr; !slices.Equal(f.Model.Separated, []int{1}) || !math.IsInf(stdErr[1], 1) || !(stdErr[0] < 1) {
			t.Errorf("%T: the separated columns are %v, and the errors %v", m.Loss, f.Model.Separated, stdErr)
		}
	}
}

func TestLevelsOfOneRowAreNoGroups(t *testing.T) {
	const firms, whole = 2100, 20
	data := firmRows(t, firms, dataset.Options{Target: "amount", Columns: []string{"a", "firm"}, Categorical: []string{"firm"}})
	data.Weights = make([]float64, len(data.Y))
	for i := range data.Y {
		if i < firms || i%firms < whole {
			data.Weights[i] = 1
		}
	}
	byFirm := sgdtest.Must(infer(t, sgd.Linear{Loss: loss.Squared{}}, data).Clustered(t.Context(), data.Kept["firm"]))(t)
	wantNear(t, "the degrees of freedom", byFirm.DF, whole-1, 0)
}

func TestGroupsOfOneRowGiveTheSandwich(t *testing.T) {
	const n = 400
	labels := make([]string, n)
	for i := range labels {
		labels[i] = strconv.Itoa(i)
	}
	for _, family := range allFamilies[:6] {
		f := infer(t, family.model, family.simulate(1, n, 2, 0.7))
		clustered := sgdtest.Must(f.Clustered(t.Context(), labels))(t)
		wantAllNear(t, family.name, clustered.StdErr, f.Sandwich.StdErr, 3.0/n)
		wantNear(t, "the degrees of freedom", clustered.DF, n-1, 0)
	}
}

func TestClusteredRefusesBadGroups(t *testing.T) {
	ctx, data := t.Context(), firmRows(t, 10, dataset.Options{Target: "amount", Columns: []string{"a"}})
	f, firms := infer(t, sgd.Linear{Loss: loss.Squared{}}, data), data.Kept["firm"]
	errs := map[string]error{
		"but got 0":            second(f.Clustered(ctx)),
		"0 labels":             second(f.Clustered(ctx, data.Kept["absent"])),
		"in one group":         second(f.Clustered(ctx, slices.Repeat([]string{"a"}, len(firms)))),
		"row 39 (counted from": second(f.Clustered(ctx, slices.Concat(firms[1:], []string{""}))),
		"that Infer returned":  second(new(sgd.Inference).Clustered(ctx, firms)),
	}
	data.Y[0]++
	errs["have changed"] = second(f.Clustered(ctx, firms))
	for want, err := range errs {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLevelsOfOneRowChangeNoClusteredError(t *testing.T) {
	const firms, lone = 2100, 900
	var text strings.Builder
	text.WriteString("firm,region,a,amount\n")
	errorOf := func(from, to int, firm func(i int) int) []float64 {
		for i := from; i < to; i++ {
			fmt.Fprintf(&text, "f%d,%d,%v,%v\n", firm(i), i%47, math.Sin(float64(i)), math.Cos(float64(i*i%1009)))
		}
		options := &dataset.Options{Target: "amount", Keep: []string{"region"}, Columns: []string{"a", "firm"}, Categorical: []string{"firm"}}
		data := sgdtest.Must(dataset.Read(strings.NewReader(text.String()), options))(t)
		return sgdtest.Must(infer(t, sgd.Linear{Loss: loss.Squared{}}, data).Clustered(t.Context(), data.Kept["region"]))(t).StdErr
	}
	want := errorOf(0, 3*firms, func(i int) int { return i % firms })
	wantAllNear(t, "the error", errorOf(3*firms, 3*firms+lone, func(i int) int { return i }), want, 1e-6)
}
