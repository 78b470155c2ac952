package linear_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize/convex/lp"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/loss"
)

// wantOptimumInAnyForm checks that the data, dense and sparse, give that optimum with each seed.
func wantOptimumInAnyForm(t *testing.T, name string, m sgd.Linear, data sgd.Data, optimum float64) {
	t.Run(name, func(t *testing.T) {
		for _, data := range []sgd.Data{data, asSparse(data)} {
			for seed := range seedCount() {
				wantOptimum(t, m, data, &sgd.Settings{Seed: seed}, optimum)
			}
		}
	})
}

func eachFamily(t *testing.T, test func(t *testing.T, family modelFamily)) {
	families := allFamilies
	if testing.Short() {
		families = []modelFamily{families[1], families[5]}
	} else if seedCount() == 1 {
		families = slices.Delete(slices.Clone(families), 5, 7) // one quantile
	}
	for _, family := range families {
		t.Run(family.name, func(t *testing.T) {
			t.Parallel()
			test(t, family)
		})
	}
}

// Each of these disguises a tame problem without changing its optimum.
func TestLinearDisguisedData(t *testing.T) {
	eachFamily(t, func(t *testing.T, family modelFamily) {
		const rows, columns = 4100, 4
		m, tame := family.model, family.simulate(1, rows, columns, 0.7)
		tame = mapColumns(tame, columns, func(_, j int, row []float64) float64 { return math.Round(row[j]*1024) / 1024 })
		optimum := tightOptimum(t, m, tame)
		check := func(name string, data sgd.Data) { wantOptimumInAnyForm(t, name, m, data, optimum) }

		check("rows sorted by label", selectRows(tame, orderByLabel(tame)))
		check("constant column", appendColumn(tame, func(int, []float64) float64 { return 123456.789 }))
		check("column of zeros", appendColumn(tame, func(int, []float64) float64 { return 0 }))
		check("columns far from zero", mapColumns(tame, columns, func(_, j int, row []float64) float64 { return row[j] + 1e6*float64(j) }))
		if m.L2 == 0 {
			check("scales from 1e-6 to 1e9", mapColumns(tame, columns, func(_, j int, row []float64) float64 { return row[j] * math.Pow10(5*j-6) }))
			check("Unix times", mapColumns(tame, columns, func(_, j int, row []float64) float64 { return row[j]*1024 + 1.7e9*float64(j%2) }))
			check("duplicated column", appendColumn(tame, func(_ int, row []float64) float64 { return row[1] }))
			check("nearly collinear columns", mapColumns(tame, columns, func(_, j int, row []float64) float64 { return row[0] + row[j]*1e-5 }))
		}
		if _, counts := m.Loss.(loss.Poisson); !m.Classify && !counts {
			shifted := tame
			shifted.Y = slices.Clone(tame.Y)
			for i := range shifted.Y {
				shifted.Y[i] += 200_000
			}
			check("target near 200,000", shifted)
		}
		if family.name != "multinomial" {
			shifted := tame
			shifted.Offset = slices.Repeat([]float64{-300}, rows)
			check("large intercept", shifted)
		}
		wild := selectRows(tame, append(orderByLabel(tame), 0, 0))
		wild.Weights = append(slices.Repeat([]float64{3}, rows), 0, 0)
		wild.X.(*mat.Dense).Set(rows, 0, 1e12)
		wild.X.(*mat.Dense).Set(rows+1, 0, -1e12)
		check("wild rows of no weight", wild)
	})
}

func TestLinearAwkwardData(t *testing.T) {
	eachFamily(t, func(t *testing.T, family modelFamily) {
		check := func(name string, m sgd.Linear, data sgd.Data) {
			wantOptimumInAnyForm(t, name, m, data, tightOptimum(t, m, data))
		}
		m, ridge, lasso := family.model, family.model, family.model
		ridge.L2, lasso.L1 = 1e-2, 1e-2
		tall := family.simulate(2, 5000, 10, 1)

		check("dummy that is 1 in five rows", m, appendColumn(tall, func(i int, _ []float64) float64 { return max(0, 1-float64(i%1000)) }))
		check("rows with no features", m, family.simulate(3, 600, 5, 0.2))
		check("more columns than rows", ridge, family.simulate(4, 40, 100, 1))
		check("more columns than rows, with an L1", lasso, appendColumn(family.simulate(4, 40, 100, 1), func(int, []float64) float64 { return 0.1 }))
		scaled := mapColumns(family.simulate(5, 600, 4, 1), 4, func(_, j int, row []float64) float64 { return row[j] * math.Pow10(5*j-6) })
		check("scales from 1e-6 to 1e9, with an L2", ridge, scaled)
		check("scales from 1e-6 to 1e9, with an L1", lasso, scaled)
		m.NoIntercept = true
		check("no intercept", m, family.simulate(6, 600, 5, 1))
	})
}

// These have too many parameters for a Hessian.
func TestLinearWideData(t *testing.T) {
	if seedCount() == 1 {
		t.Skip("runs with the tests on SGD_DATA")
	}
	eachFamily(t, func(t *testing.T, family modelFamily) {
		data := asSparse(family.simulate(1, 3000, 2100, 0.01))
		for _, penalty := range [][2]float64{{0, 1e-3}, {3e-4, 1e-3}, {1e-3, 0}} {
			m := family.model
			if m.L1, m.L2 = penalty[0], penalty[1]; m.L2 == 0 && defaultTolerance(m) > 1e-8 {
				m.L1 *= 4 // with many non-zeros, this linear program is slow
			}
			optimum := tightOptimum(t, m, data)
			wantOptimum(t, m, data, nil, optimum)
			wantOptimumOnRanks(t, m, data, slices.Collect(slices.Chunk(orderByLabel(data), 2000)), optimum)
		}
	})
}

// With many rows for each column, the steps are secant ones.
func TestLinearWideAndTall(t *testing.T) {
	if seedCount() == 1 {
		t.Skip("runs with the tests on SGD_DATA")
	}
	for _, family := range allFamilies[:4] {
		m, data := family.model, asSparse(family.simulate(1, 6000, 2100, 0.03))
		m.L2 = 1e-3
		optimum := tightOptimum(t, m, data)
		wantSameAfterResumes(t, m, data, wantOptimum(t, m, data, nil, optimum).Result)
		wantOptimumOnRanks(t, m, data, slices.Collect(slices.Chunk(orderByLabel(data), 4000)), optimum)
	}
}

func TestLinearWideAndBadlyScaled(t *testing.T) {
	family := allFamilies[2]
	tame := family.simulate(1, 3000, 2050, 0.02)
	scaled := mapColumns(tame, 2050, func(_, j int, row []float64) float64 {
		if j == 0 {
			return 1.7e9 + 1e6*row[j]
		}
		return row[j] * math.Pow10(j%16-6)
	})
	wantOptimum(t, family.model, asSparse(scaled), nil, tightOptimum(t, family.model, asSparse(tame)))
}

// Sorted rows give the gradient of a constant column its largest rounding error,
// and a quantile has the least curvature to resist it.
func TestLinearConstantColumnDrawsNoStep(t *testing.T) {
	family := allFamilies[7]
	tame := family.simulate(1, 10_000, 6, 1)
	data := appendColumn(selectRows(tame, orderByLabel(tame)), func(int, []float64) float64 { return 0.1 })
	if model := wantOptimum(t, family.model, data, nil, tightOptimum(t, family.model, tame)); !slices.Equal(model.Aliased, []int{6}) {
		t.Errorf("aliased: %v", model.Aliased)
	}
}

func TestLinearOnePositiveInAThousand(t *testing.T) {
	data := allFamilies[2].simulate(1, 20_000, 3, 1)
	threshold := slices.Sorted(slices.Values(data.Y))[19_980]
	for i, y := range data.Y {
		if data.Y[i] = 0; y >= threshold {
			data.Y[i] = 1
		}
	}
	for _, k := range []int{0, 3, 8} {
		m := allFamilies[k].model
		m.L2 /= 100
		wantOptimumInAnyForm(t, allFamilies[k].name, m, data, tightOptimum(t, m, data))
	}
}

func TestLinearWeightsEqualRepeats(t *testing.T) {
	eachFamily(t, func(t *testing.T, family modelFamily) {
		r, data := rand.New(rand.NewPCG(1, 1)), family.simulate(1, 60, 2, 1)
		var repeats []int
		for i := range data.Y {
			weight := math.Round(math.Pow(10_000, math.Pow(r.Float64(), 4)))
			if i == 0 {
				weight = 10_000
			}
			data.Weights, repeats = append(data.Weights, weight), append(repeats, slices.Repeat([]int{i}, int(weight))...)
		}
		m, repeated := family.model, selectRows(sgd.Data{X: data.X, Y: data.Y}, repeats)
		m.L2 = 1e-4
		optimum := tightOptimum(t, m, data)
		wantOptimumInAnyForm(t, "weights", m, data, optimum)
		wantOptimum(t, m, repeated, nil, optimum)
	})
}

// One row far out on the right side holds nearly all the curvature until it has
// faded out, so that Newton's method sees almost nothing left to gain.
func TestLinearOutlierHidesNoGap(t *testing.T) {
	family := allFamilies[0]
	data := family.simulate(1, 5000, 2, 1)
	data.Weights = slices.Repeat([]float64{1}, 5000)
	data.Weights[0] = 0
	optimum := tightOptimum(t, family.model, data) * 4999 / 5000
	data.Weights, data.Y[0] = nil, 1
	for _, far := range []float64{1e6, 999_999_999, 1e12} {
		data.X.(*mat.Dense).Set(0, 0, far)
		wantOptimumInAnyForm(t, "", family.model, data, optimum)
	}
}

func TestLinearQuantileMatchesTheSimplexMethod(t *testing.T) {
	const rows, columns = 40, 3
	data := allFamilies[2].simulate(1, rows, columns, 1)
	for _, tau := range []float64{0.5, 0.9, 0.99} {
		for _, l1 := range []float64{0, 0.02} {
			// The variables are the positive parts of the residuals, w and b, then their negative parts.
			const half = rows + columns + 1
			a, cost := mat.NewDense(rows, 2*half, nil), make([]float64, 2*half)
			for i := range rows {
				row := a.RawRowView(i)
				row[i], row[half-1], cost[i], cost[half+i] = 1, 1, tau/rows, (1-tau)/rows
				for j := range columns {
					row[rows+j], cost[rows+j], cost[half+rows+j] = data.X.At(i, j), l1, l1
				}
				for k, v := range row[:half] {
					row[half+k] = -v
				}
			}
			optimum, _, err := lp.Simplex(cost, a, data.Y, 1e-12, nil)
			if err != nil {
				t.Fatal(err)
			}
			wantOptimumInAnyForm(t, "", sgd.Linear{Loss: loss.Quantile{Tau: tau}, L1: l1}, data, optimum)
		}
	}
}

// With no residuals F* is zero, and the gap is relative to the null model.
func TestLinearExactFits(t *testing.T) {
	x := allFamilies[2].simulate(1, 50, 2, 1).X
	for _, slope := range []float64{0, 3} {
		data := sgd.Data{X: x}
		for i := range 50 {
			data.Y = append(data.Y, 0.1+slope*x.At(i, 1))
		}
		for _, l := range []loss.Loss{loss.Squared{}, loss.Huber{Delta: 1}, loss.Quantile{Tau: 0.9}} {
			model := fit(t, sgd.Linear{Loss: l}, data, nil)
			if math.Abs(model.Intercept[0]-0.1)+math.Abs(model.Coef.At(0, 1)-slope) > 1e-6 {
				t.Errorf("%T: the line is %v + %v", l, model.Intercept, model.Coef.RawRowView(0))
			}
		}
	}
	one := sgd.Data{X: mat.NewDense(1, 2, []float64{1, 2}), Y: []float64{5}}
	wantNear(t, "the intercept of one row", fit(t, sgd.Linear{Loss: loss.Squared{}}, one, nil).Intercept[0], 5, 1e-12)
}

// Under an L1 so weak that the rows are all but fitted, F is the L1 times the least Σ|w| that fits them.
func TestWideLassoUnderAVeryWeakPenalty(t *testing.T) {
	data := allFamilies[2].simulate(1, 100, 1000, 1)
	var lengths []float64
	for _, l1 := range []float64{1e-5, 1e-7} {
		model := fit(t, sgd.Linear{Loss: loss.Squared{}, L1: l1}, data, nil)
		lengths = append(lengths, model.Result.Loss/l1)
		if model.Result.Passes > 200 {
			t.Errorf("L1 %v: %v passes", l1, model.Result.Passes)
		}
	}
	wantNear(t, "Σ|w|", lengths[0], lengths[1], 1e-4)
}
