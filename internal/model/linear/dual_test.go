package linear_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/sparse"
)

// Against the rest, each class is a problem of its own. The shapes call for ascent, for a band, and for a barrier on all rows.
func TestSVMOfManyClassesIsTheSumOfItsParts(t *testing.T) {
	for _, c := range []struct {
		rows   int
		l1, l2 float64
	}{{9000, 0, 1e-2}, {9000, 1e-3, 0}, {300, 1e-3, 1e-7}} {
		m := sgd.Linear{Loss: loss.Hinge{}, Classify: true, L1: c.l1, L2: c.l2}
		data, sum := allFamilies[1].simulate(1, c.rows, 6, 1), 0.0
		for class := range 3 {
			one := sgd.Data{X: data.X}
			for _, y := range data.Y {
				one.Y = append(one.Y, indicator(int(y) == class))
			}
			sum += valueAt(m, one, fit(t, m, one, &sgd.Settings{Tolerance: 1e-7}))
		}
		model := wantOptimum(t, m, data, &sgd.Settings{Workers: 2}, sum)
		wantNear(t, "the reported F", model.Result.Loss, valueAt(m, data, model), 1e-12)
	}
}

// Where the columns say nothing, a method may close its gap just above the null model's F, and as its turn ends.
func TestAFitToNoiseClaimsOnlyAClosedGap(t *testing.T) {
	const tolerance = 1e-3
	data := allFamilies[8].simulate(1, 80, 8, 1)
	for i := range data.Y {
		data.Y[i] = indicator(i%3 == 0)
	}
	for l2 := 0.01; l2 < 0.03; l2 += 1e-4 {
		m := sgd.Linear{Loss: loss.Hinge{}, Classify: true, L2: l2}
		if result := fit(t, m, data, &sgd.Settings{Tolerance: tolerance}).Result; !(result.Gap <= tolerance) {
			t.Errorf("L2 %v: F is %v, with a gap of %v", l2, result.Loss, result.Gap)
		}
	}
}

// With only a factor, a quantile's fit is that quantile of each level.
func TestQuantileOfEachOfManyLevels(t *testing.T) {
	const levels, each = 2500, 9
	r := rand.New(rand.NewPCG(1, 2))
	starts, columns, y := []int{0}, []int32{}, []float64{}
	for i := range levels * each {
		starts, columns, y = append(starts, i+1), append(columns, int32(i/each)), append(y, float64(i/each%7)+r.NormFloat64())
	}
	x := sgdtest.Must(sparse.NewCSR(len(y), levels, starts, columns, slices.Repeat([]float64{1}, len(y))))(t)
	m, optimum := sgd.Linear{Loss: loss.Quantile{Tau: 0.7}}, 0.0
	for level := range slices.Chunk(slices.Clone(y), each) {
		slices.Sort(level)
		for _, y := range level {
			optimum += m.Loss.Value(level[6], y) / (levels * each)
		}
	}
	for _, m.NoIntercept = range []bool{false, true} {
		if model := wantOptimum(t, m, sgd.Data{X: x, Y: y}, nil, optimum); model.Result.Iterations > 25 {
			t.Errorf("%d steps", model.Result.Iterations)
		}
	}
}

// A band is chosen by a sample, which sorted rows, ties and a rare column could all mislead.
func TestKinkedFitsOfManyRowsMatchThoseOfFew(t *testing.T) {
	for _, family := range allFamilies[5:] {
		small := mapColumns(family.simulate(2, 150, 4, 1), 5, func(i, j int, row []float64) float64 {
			if j == 4 {
				return indicator(i == 7)
			}
			return math.Round(row[j])
		})
		var rows []int
		for _, i := range orderByLabel(small) {
			small.Weights = append(small.Weights, 0)
			rows = append(rows, slices.Repeat([]int{i}, 1+int(indicator(i != 7))*199)...)
		}
		tall := selectRows(sgd.Data{X: small.X, Y: small.Y}, rows)
		for _, i := range rows {
			small.Weights[i]++
		}
		m := family.model
		m.L2 /= 1e4
		wantOptimum(t, m, tall, nil, newReference(m, small).least())
	}
}

// Wide dense rows are solved through their products, and sparse ones by ascent.
func TestKinkedFitsOfWideDataMatchThoseOfSparse(t *testing.T) {
	for _, family := range []modelFamily{allFamilies[6], allFamilies[8]} {
		m, data := family.model, family.simulate(4, 40, 2200, 1)
		m.L2 = 1e-2
		for _, m.NoIntercept = range []bool{false, true} {
			optimum := valueAt(m, data, fit(t, m, asSparse(data), &sgd.Settings{Tolerance: 1e-6}))
			if model := wantOptimum(t, m, data, nil, optimum); model.Result.Iterations > 25 {
				t.Errorf("%s: %d steps", family.name, model.Result.Iterations)
			}
		}
	}
}

func TestALossWithTwoKinksIsNoLowerNearby(t *testing.T) {
	for _, rows := range []int{200, 6000} {
		for _, l2 := range []float64{0, 1} {
			t.Run(fmt.Sprint(rows, l2), func(t *testing.T) {
				m, data := sgd.Linear{Loss: tube{}, L2: l2}, allFamilies[2].simulate(3, rows, 3, 1)
				model := fit(t, m, data, &sgd.Settings{Tolerance: 1e-8})
				least, best, r := valueAt(m, data, model), mat.DenseCopyOf(model.Coef), rand.New(rand.NewPCG(1, 2))
				for range 50 {
					model.Coef.Apply(func(_, _ int, w float64) float64 { return w + 1e-3*r.NormFloat64() }, best)
					if value := valueAt(m, data, model); value < least*(1-1e-8) {
						t.Fatalf("F is %v, but %v nearby", least, value)
					}
				}
			})
		}
	}
}

// Columns that are never used leave the optimum as it is, but make the model too long for Newton's method to be quick.
func TestLogisticOnHashedColumnsMatchesFewColumns(t *testing.T) {
	const rows, each, used, spread = 6000, 100, 500, 280
	r := rand.New(rand.NewPCG(1, 2))
	starts, few, many, values, y := []int{0}, []int32{}, []int32{}, []float64{}, []float64{}
	for range rows {
		z := -1.0
		for k := range each {
			j := k*used/each + r.IntN(used/each)
			few, many, values = append(few, int32(j)), append(many, int32(j*spread)), append(values, 1)
			z += math.Cos(float64(j)) / 5
		}
		starts, y = append(starts, len(few)), append(y, drawLabel(r, z))
	}
	narrow := sgd.Data{X: sgdtest.Must(sparse.NewCSR(rows, used, starts, few, values))(t), Y: y}
	wide := sgd.Data{X: sgdtest.Must(sparse.NewCSR(rows, used*spread, starts, many, values))(t), Y: y}
	m := sgd.Linear{Loss: loss.Logistic{}, Classify: true, L2: 1e-2}
	for _, m.NoIntercept = range []bool{false, true} {
		model := wantOptimum(t, m, wide, nil, valueAt(m, narrow, fit(t, m, narrow, nil)))
		wantSameAfterResumes(t, m, wide, model.Result)
	}
}

// As in gene expression, the classes are separable, and the L1 picks a few of many columns.
func TestWideSVMUnderAnL1(t *testing.T) {
	family := allFamilies[slices.IndexFunc(allFamilies, func(f modelFamily) bool { return f.name == "hinge" })]
	model, data := family.model, family.simulate(1, 120, 1200, 1)
	model.L1, model.L2 = 1e-4, 0
	fitted := sgdtest.Must(model.Fit(t.Context(), data, nil))(t)
	if fitted.Result.Iterations > 60 {
		t.Errorf("it took %d steps", fitted.Result.Iterations)
	}
	var used []int
	for j, coef := range fitted.Coef.RawRowView(0) {
		if coef != 0 || j%10 == 0 {
			used = append(used, j)
		}
	}
	some := mapColumns(data, len(used), func(_, j int, row []float64) float64 { return row[used[j]] })
	if least := newReference(model, some).least(); fitted.Result.Loss > least*(1+2e-4) {
		t.Errorf("F is %v, but %v on some of the columns", fitted.Result.Loss, least)
	}
}
