package linear_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/sparse"
)

// wantUnbeaten fits, and checks that the reference cannot do better.
func wantUnbeaten(t *testing.T, m sgd.Linear, data sgd.Data) *sgd.LinearModel {
	t.Helper()
	model, err := m.Fit(t.Context(), data, nil)
	if claim, alarm := (&hostile{model: m, small: data}).judge(model, err); claim+alarm != "" {
		t.Fatalf("%T with L1 %v and L2 %v: %s%s", m.Loss, m.L1, m.L2, claim, alarm)
	}
	return model
}

// years returns a smooth trend over 36 years, and the powers of the year.
func years(degree int, noise float64) sgd.Data {
	r, x, y := rand.New(rand.NewPCG(1, 1)), mat.NewDense(36, degree, nil), make([]float64, 36)
	x.Apply(func(i, j int, _ float64) float64 { return math.Pow(float64(1990+i), float64(j+1)) }, x)
	for i := range y {
		u := float64(i-17) / 18
		y[i] = math.Sin(4*u) + math.Cos(3*u) + noise*r.NormFloat64()
	}
	return sgd.Data{X: x, Y: y}
}

func TestLinearFitsPowersOfTheYear(t *testing.T) {
	for degree := 3; degree <= 5; degree++ {
		for _, data := range []sgd.Data{years(degree, 0.05), asSparse(years(degree, 0.05))} {
			for _, m := range []sgd.Linear{
				{Loss: loss.Squared{}}, {Loss: loss.Squared{}, L2: 1e-12}, {Loss: loss.Squared{}, L1: 1e-4},
				{Loss: loss.Huber{Delta: 0.1}}, {Loss: loss.Quantile{Tau: 0.5}}, {Loss: loss.Quantile{Tau: 0.5}, L2: 1e-4},
			} {
				if m.WarmStart = wantUnbeaten(t, m, data); m.WarmStart.Aliased != nil {
					t.Errorf("degree %d: aliased %v", degree, m.WarmStart.Aliased)
				}
				wantUnbeaten(t, m, data)
			}
		}
	}
	if model := wantUnbeaten(t, allFamilies[2].model, years(7, 0.05)); !slices.Equal(model.Aliased, []int{5, 6}) {
		t.Errorf("the powers that rounding hides are given as %v", model.Aliased)
	}
}

// The last powers are the others' rounding error, which so weak an L2 would let the optimum use.
func TestARidgeOnHighPowersClaimsNoMoreThanItHas(t *testing.T) {
	for degree := 6; degree <= 10; degree++ {
		for _, l2 := range []float64{1e-20, 1e-16, 1e-12, 1e-8, 1e-4} {
			h := &hostile{model: sgd.Linear{Loss: loss.Squared{}, L2: l2}, small: years(degree, 0.05)}
			claim, alarm := h.judge(h.model.Fit(t.Context(), h.small, nil))
			if claim != "" || alarm != "" && !strings.Contains(alarm, "subtract a typical value") {
				t.Errorf("degree %d, L2 %g: %s%s", degree, l2, claim, alarm)
			}
		}
	}
}

func TestNearDependenceIsFoundAmongThousandsOfColumns(t *testing.T) {
	if seedCount() == 1 {
		t.Skip("runs with the tests on SGD_DATA")
	}
	family := allFamilies[2]
	tame := family.simulate(1, 4200, 2050, 1)
	twins := mapColumns(tame, 2050, func(_, j int, row []float64) float64 {
		if j == 2000 {
			return row[7] + 1e-9*row[j]
		}
		return row[j]
	})
	wantNear(t, "F", fit(t, family.model, twins, nil).Result.Loss, fit(t, family.model, tame, nil).Result.Loss, 1e-6)
}

func TestLinearPowersOnRanksAndAfterResumes(t *testing.T) {
	rows := dense.Sequence[int](36)
	for _, m := range []sgd.Linear{{Loss: loss.Huber{Delta: 0.1}}, {Loss: loss.Squared{}, L2: 1e-9}, {Loss: loss.Squared{}, L1: 1e-4}} {
		data := years(4, 0.05)
		want := fit(t, m, data, nil)
		wantSameAfterResumes(t, m, data, want.Result)
		sgdtest.Ranks(3, func(rank *sgdtest.Rank) {
			shard := selectRows(asSparse(data), [][]int{rows[:10], nil, rows[10:]}[rank.Rank()])
			if got, err := m.Fit(t.Context(), shard, &sgd.Settings{Cluster: rank}); err != nil {
				t.Error(err)
			} else {
				wantNear(t, "F", got.Result.Loss, want.Result.Loss, 1e-6)
			}
		})
	}
}

func TestLinearSaysWhenItsCoefficientsCannotBeStored(t *testing.T) {
	data := mapColumns(years(1, 0), 1, func(i, _ int, _ []float64) float64 { return 1e15 + 8*float64(i) })
	for i := range data.Y {
		data.Y[i] = float64(i)/3 + 1e-3*data.Y[i]
	}
	model, err := sgd.LeastSquares{}.Fit(t.Context(), data, nil)
	if model == nil || !errors.Is(err, sgd.ErrNotConverged) || !strings.Contains(err.Error(), "subtract a typical value") {
		t.Errorf("got %v", err)
	}
}

// NIST's Statistical Reference Datasets certify the estimates and their errors.
func TestLinearMatchesNIST(t *testing.T) {
	numbers := func(line string) (values []float64) {
		for field := range strings.FieldsSeq(line) {
			values = append(values, sgdtest.Must(strconv.ParseFloat(field, 64))(t))
		}
		return values
	}
	for name, digits := range map[string]float64{
		"Filip": 6, "Longley": 10, "NoInt1": 13, "NoInt2": 13, "Norris": 11, "Pontius": 11,
		"Wampler1": 8, "Wampler2": 10, "Wampler3": 8, "Wampler4": 7, "Wampler5": 5,
	} {
		text := string(sgdtest.Must(os.ReadFile(sgdtest.Path(t, "nist/linear/"+name+".dat")))(t))
		certified := regexp.MustCompile(`(?m)^ +B\d+ +(\S+ +\S+)`).FindAllStringSubmatch(text, -1)
		m := sgd.LeastSquares{NoIntercept: strings.HasPrefix(name, "NoInt")}
		var x, y []float64
		for _, line := range strings.Split(strings.TrimSpace(strings.SplitAfterN(text, "\n", 61)[60]), "\n") {
			row := numbers(line)
			for len(row) < len(certified) {
				row = append(row, math.Pow(row[1], float64(len(row))))
			}
			x, y = append(x, row[1:]...), append(y, row[0])
		}
		got := sgdtest.Must(m.Infer(t.Context(), sgd.Data{X: mat.NewDense(len(y), len(x)/len(y), x), Y: y}, nil))(t).ModelBased
		worst := 0.0
		for j, line := range certified {
			want := numbers(line[1])
			worst = max(worst, math.Abs(got.Values[j]/want[0]-1))
			if want[1] > 0 {
				wantNear(t, name+"'s standard error", got.StdErr[j], want[1], 1e-6)
			}
		}
		if t.Logf("%s: %.1f digits", name, -math.Log10(worst)); !(worst <= math.Pow(10, -digits)) {
			t.Errorf("%s needs %v digits", name, digits)
		}
	}
}

func TestLassoOnColumnsFarFromZero(t *testing.T) {
	for k, shift := range []float64{8, 50, 1e7} {
		m, data := allFamilies[k].model, allFamilies[k].simulate(1, 40, 200/(1+k%2*2), 1)
		_, columns := data.X.Dims()
		m.L1, m.L2 = 0.01, 0.001*float64(k%2)
		wantUnbeaten(t, m, mapColumns(data, columns, func(_, j int, row []float64) float64 { return row[j] + shift }))
	}
}

func TestLassoPathOnDuplicatedColumns(t *testing.T) {
	const rows, distinct, columns = 130, 40, 1000
	data, top := allFamilies[2].simulate(1, rows, distinct, 0.3), 0.0
	for j := range distinct {
		top = max(top, math.Abs(stat.Covariance(mat.Col(nil, j, data.X), data.Y, nil)))
	}
	wide := mapColumns(data, columns, func(_, j int, row []float64) float64 { return row[j%distinct] })
	m := allFamilies[2].model
	for _, m.L1 = range floats.LogSpan(make([]float64, 40), top, top/100) {
		cold := sgd.Linear{Loss: m.Loss, L1: m.L1}
		m.WarmStart = wantOptimum(t, m, wide, nil, tightOptimum(t, cold, data))
	}
}

func TestLinearNamesAClassThatAColumnPicksOut(t *testing.T) {
	inference := infer(t, allFamilies[1].model, readTable(t, "separated", ""))
	wantNear(t, "F, against statsmodels on the other two classes", inference.Model.Result.Loss, 0.64602686, 1e-7)
	if !slices.Contains(inference.Model.Separated, 0) {
		t.Errorf("separated: %v", inference.Model.Separated)
	}
}

// Only the model and its Result are as wide as the hash, and their zeros are never written.
func TestLinearMemoryFollowsTheData(t *testing.T) {
	const classes = 10
	text := "message,intent\n"
	for i := range 200 {
		text += fmt.Sprintf("w%d w%d key%d,c%[3]d\n", i%7, i%13, i%classes)
	}
	data := sgdtest.Must(dataset.Read(strings.NewReader(text), &dataset.Options{Target: "intent", Text: []string{"message"}}))(t)
	m := allFamilies[1].model
	m.L2 = 1e-4
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	m.WarmStart = fit(t, m, data, nil)
	runtime.ReadMemStats(&after)
	if copies := float64(after.TotalAlloc-before.TotalAlloc) / float64(8*classes*data.Schema.Width()); copies > 2.5 {
		t.Errorf("the fit allocated %.1f times the coefficients", copies)
	}
	warm := fit(t, m, data, nil)
	m.WarmStart = nil
	obj := sgdtest.Must(m.Objective(data))(t)
	if !slices.Equal(sgdtest.Must(warm.Predict(data.X))(t), data.Y) || warm.Result.Iterations > 2 {
		t.Errorf("from its optimum, the fit took %d steps or is wrong", warm.Result.Iterations)
	}
	if !mat.Equal(sgdtest.Must(obj.Model(warm.Result.Solution))(t).Coef, warm.Coef) {
		t.Error("the Solution is not the model's")
	}

	huge := sgd.Data{X: sgdtest.Must(sparse.NewCSR(2, 2e9, []int{0, 1, 2}, []int32{0, 2e9 - 1}, []float64{1, 1}))(t), Y: []float64{0, 1}}
	if _, err := m.Fit(t.Context(), huge, nil); err == nil || !strings.Contains(err.Error(), "the limit is") {
		t.Errorf("a wild index gave %v", err)
	}
}

// How far an outlier lies does not matter to a resistant loss, though it may be nearly all of F.
func TestAWildTargetDoesNotLoosenTheFit(t *testing.T) {
	for _, family := range allFamilies[4:7] {
		data := family.simulate(1, 500, 3, 1)
		data.Y[0] = 100
		want := infer(t, family.model, data)
		for _, data.Y[0] = range []float64{999_999, 999_999_999} {
			sgdtest.Close(t, family.name, fit(t, family.model, data, nil).Result.Solution, want.ModelBased.Values, 0.02)
			sgdtest.Close(t, family.name, infer(t, family.model, data).ModelBased.StdErr, want.ModelBased.StdErr, 0.005)
		}
	}
}

func TestSeparatedLevelsAmongThousands(t *testing.T) {
	const levels, each, rare = 2500, 6, 7
	for _, model := range []sgd.Linear{{Loss: loss.Logistic{}, Classify: true}, {Loss: loss.Poisson{}}} {
		var rows sparse.Builder
		var y []float64
		for i := range levels * each {
			rows.Add(i%levels, 1)
			rows.EndRow()
			y = append(y, indicator(i/levels%3 == 0 && i%levels != rare))
		}
		fitted := sgdtest.Must(model.Fit(t.Context(), sgd.Data{X: sgdtest.Must(rows.Matrix(levels))(t), Y: y}, nil))(t)
		if !slices.Equal(fitted.Separated, []int{rare}) {
			t.Errorf("%T: separated %v", model.Loss, fitted.Separated)
		}
	}
}

// wantLassoOptimum checks a fit by the conditions on the slopes of a lasso's losses, and that it took few passes.
func wantLassoOptimum(t *testing.T, l1 float64, data sgd.Data, mostPasses float64) {
	t.Helper()
	model := sgdtest.Must(sgd.LeastSquares{L1: l1}.Fit(t.Context(), data, nil))(t)
	residuals := floats.SubTo(make([]float64, len(data.Y)), data.Y, sgdtest.Must(model.Predict(data.X))(t))
	columns := sparse.From(data.X.T())
	for j, coef := range model.Coef.RawRowView(0) {
		rows, values := columns.Row(j)
		pull := 0.0
		for at, i := range rows {
			pull += values[at] * residuals[i] / float64(len(data.Y)) / l1
		}
		if math.Abs(pull) > 1.01 || coef != 0 && math.Abs(pull-math.Copysign(1, coef)) > 0.01 {
			t.Fatalf("column %d has the coefficient %v, and is pulled by %v of the L1", j, coef, pull)
		}
	}
	if model.Result.Passes > mostPasses {
		t.Errorf("it took %.0f passes", model.Result.Passes)
	}
}

// A word and the pairs of words that it begins are nearly one column, which plain coordinate descent crawls on.
func TestLassoOnRareColumnsThatNearlyRepeat(t *testing.T) {
	const rows, words = 5000, 1200
	random, effects := rand.New(rand.NewPCG(1, 2)), make([]float64, words)
	for j := range effects {
		effects[j] = random.NormFloat64()
	}
	var x sparse.Builder
	y := make([]float64, rows)
	for i := range y {
		for range 10 {
			word := int(math.Pow(words, random.Float64())) - 1
			for k, chance := range []float64{1, 0.95, 0.6} {
				x.Add(3*word+k, indicator(random.Float64() < chance))
			}
			y[i] += effects[word] + random.NormFloat64()/3
		}
		x.EndRow()
	}
	wantLassoOptimum(t, 1e-4, sgd.Data{X: sgdtest.Must(x.Matrix(3 * words))(t), Y: y}, 400)
}

func TestLassoThatUsesAsManyColumnsAsRows(t *testing.T) {
	wantLassoOptimum(t, 1e-4, allFamilies[2].simulate(1, 150, 500, 1), 60)
}

func TestRareNumbersThatNearlyAgreeBesideThousandsOfLevels(t *testing.T) {
	const rows, levels = 15000, 2500
	least := func(second func(u, v float64) float64) float64 {
		random, y := rand.New(rand.NewPCG(3, 4)), make([]float64, rows)
		var x sparse.Builder
		for i := range y {
			x.Add(i%levels, 1)
			y[i] = 0.1 * random.NormFloat64()
			if random.Float64() < 0.01 {
				u, v := 1+random.NormFloat64(), random.NormFloat64()
				x.Add(levels, u)
				x.Add(levels+1, second(u, v))
				y[i] += v
			}
			x.EndRow()
		}
		return sgdtest.Must(sgd.LeastSquares{}.Fit(t.Context(), sgd.Data{X: sgdtest.Must(x.Matrix(levels + 2))(t), Y: y}, nil))(t).Result.Loss
	}
	wantNear(t, "F", least(func(u, v float64) float64 { return u + 1e-9*v }), least(func(_, v float64) float64 { return v }), 1e-5)
}
