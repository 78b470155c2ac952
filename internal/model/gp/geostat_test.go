package gp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/covariance"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/store"
)

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
}

func mapValues(x []float64, f func(float64) float64) []float64 {
	y := make([]float64, len(x))
	for i, v := range x {
		y[i] = f(v)
	}
	return y
}

func wantNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s is %v, want %v ± %.2g", what, got, want, tolerance)
	}
}

// randomSites returns n sites drawn uniformly from the unit cube.
func randomSites(n, dim int, seed uint64) *mat.Dense {
	random, sites := rand.New(rand.NewPCG(seed, 5)), mat.NewDense(n, dim, nil)
	sites.Apply(func(_, _ int, _ float64) float64 { return random.Float64() }, sites)
	return sites
}

// trueField is the field that most tests draw from.
func trueField() *sgd.GeostatModel {
	return &sgd.GeostatModel{Beta: []float64{3}, Variance: 2, Range: 0.1, Nugget: 0.1}
}

func simulate(tb testing.TB, m *sgd.GeostatModel, sites, x mat.Matrix, seed uint64) sgd.Data {
	tb.Helper()
	y, err := m.Simulate(tb.Context(), sites, x, seed)
	if err != nil {
		tb.Fatal(err)
	}
	return sgd.Data{X: x, Y: y}
}

func fit(tb testing.TB, g sgd.Geostat, sites mat.Matrix, data sgd.Data, settings *sgd.Settings) *sgd.GeostatModel {
	tb.Helper()
	return sgdtest.Must(g.Fit(tb.Context(), sites, data, settings))(tb)
}

func objectiveOf(tb testing.TB, g sgd.Geostat, sites mat.Matrix, data sgd.Data) *sgd.GeostatObjective {
	tb.Helper()
	return sgdtest.Must(g.Objective(sites, data))(tb)
}

// predict also checks that every answer is finite, and no variance negative.
func predict(tb testing.TB, m *sgd.GeostatModel, sites, x mat.Matrix) (mean, variance []float64) {
	tb.Helper()
	mean, variance, err := m.Predict(sites, x)
	if err != nil {
		tb.Fatal(err)
	}
	if sum := floats.Sum(mean) + floats.Sum(variance); math.IsNaN(sum) || math.IsInf(sum, 0) || slices.Min(variance) < 0 {
		tb.Fatalf("predictions sum to %v, and the least variance is %v", sum, slices.Min(variance))
	}
	return mean, variance
}

func exactLogLikelihood(tb testing.TB, m *sgd.GeostatModel) float64 {
	tb.Helper()
	return sgdtest.Must(m.ExactLogLikelihood(tb.Context()))(tb)
}

// fieldCovariance is the field's covariance between two lists of sites, from its definition.
func fieldCovariance(m *sgd.GeostatModel, a, b *mat.Dense) *mat.Dense {
	rows, dim := a.Dims()
	c, lag := mat.NewDense(rows, b.RawMatrix().Rows, nil), make([]float64, dim)
	sill := m.Semivariance(math.Inf(1))
	c.Apply(func(i, j int, _ float64) float64 {
		return sill - m.Semivariance(floats.SubTo(lag, a.RawRowView(i), b.RawRowView(j))...)
	}, c)
	return c
}

// dataCovariance is the covariance of measurements.
func dataCovariance(m *sgd.GeostatModel, sites *mat.Dense) *mat.SymDense {
	c := fieldCovariance(m, sites, sites).RawMatrix()
	sigma := mat.NewSymDense(c.Rows, c.Data)
	for i := range c.Rows {
		sigma.SetSym(i, i, sigma.At(i, i)+m.Nugget)
	}
	return sigma
}

// richCovariance has every kind of parameter.
var richCovariance = covariance.Sum{covariance.Matern{Anisotropy: &covariance.Anisotropy{}}, covariance.Exponential{}}

func TestGeostatGradientsMatchFiniteDifferences(t *testing.T) {
	sites, x := randomSites(45, 2, 1), randomSites(45, 2, 2)
	for i := range 9 {
		sites.SetRow(i, sites.RawRowView(10+i/4))
	}
	data := simulate(t, &sgd.GeostatModel{Beta: []float64{1, 2, -1}, Variance: 1, Range: 0.2, Nugget: 0.1}, sites, x, 1)
	for _, g := range []sgd.Geostat{
		{Likelihood: sgd.Exact, Covariance: richCovariance},
		{Likelihood: sgd.Vecchia, SubsetSize: 11, Covariance: richCovariance},
		{Likelihood: sgd.NearestSubsets, SubsetSize: 6, Covariance: covariance.Exponential{Anisotropy: &covariance.Anisotropy{Ratio: 2}}},
		{Likelihood: sgd.RandomSubsets, SubsetSize: 5, Nugget: new(0.01), Beta: []float64{1, 2, 0}},
		{Likelihood: sgd.RandomSubsets, Covariance: covariance.Matern{Range: 0.1}, Sphere: true},
		{Likelihood: sgd.Exact, Covariance: covariance.Sum{covariance.Gaussian{}, covariance.Spherical{}}, Ranges: []float64{0, 0}},
		{Likelihood: sgd.Vecchia, SubsetSize: 7, Ranges: []float64{0, 0.3}, ErrorVariances: slices.Repeat([]float64{0, 0.1, 0.1}, 15)},
	} {
		obj := objectiveOf(t, g, sites, data)
		theta := mapValues(randomSites(1, obj.Dim(), 3).RawRowView(0), func(v float64) float64 { return v - 1.5 })
		want := fd.Gradient(nil, func(theta []float64) float64 { return sgd.Value(obj, theta) }, theta, &fd.Settings{Formula: fd.Central})
		single, batch, rows := make([]float64, len(theta)), make([]float64, len(theta)), make([]int, obj.Size())
		var loss float64
		for i := range rows {
			rows[i] = i
			loss += obj.AddGradient(single, theta, i)
		}
		wantNear(t, "a batch's loss", obj.AddBatchGradient(batch, theta, rows, 0), loss, 1e-10*math.Abs(loss))
		for j := range theta {
			wantNear(t, fmt.Sprintf("%+v: gradient %d", g, j), single[j]/float64(len(rows)), want[j], 1e-6*(1+math.Abs(want[j])))
			wantNear(t, "a batch's gradient", batch[j], single[j], 1e-9*(1+math.Abs(single[j])))
		}
		if fresh := obj.AddBatchGradient(nil, theta, rows, 7); (math.Abs(fresh-loss) > 1e-9*math.Abs(loss)) != (g.Likelihood == sgd.RandomSubsets) {
			t.Errorf("%+v: a new key turns the loss %v into %v", g, loss, fresh)
		}
	}
}

func TestGeostatAgainstDenseAlgebra(t *testing.T) {
	for dim := 1; dim <= 4; dim++ {
		sites, targets := randomSites(50+dim, dim, 1), randomSites(7, dim, 2)
		m := &sgd.GeostatModel{
			Beta: []float64{3}, Nugget: 0.05, Variance: 2, Range: 0.1, Smoothness: 0.4 * float64(dim),
			Nested: []covariance.Function{{Variance: 0.5, Range: 2}}, Sites: sites,
		}
		if dim == 2 {
			m.Ratio, m.Angle = 0.3, 25
		}
		m.Y = simulate(t, m, sites, nil, 1).Y
		sigma := dataCovariance(m, sites)
		residuals := mat.NewVecDense(len(m.Y), mapValues(m.Y, func(y float64) float64 { return y - 3 }))
		var precision mat.Dense
		if err := precision.Inverse(sigma); err != nil {
			t.Fatal(err)
		}
		logDet, _ := mat.LogDet(sigma)
		deviance := logDet + mat.Inner(residuals, &precision, residuals) + float64(len(m.Y))*math.Log(2*math.Pi)
		wantNear(t, "the log-likelihood", exactLogLikelihood(t, m), -deviance/2, 1e-9)

		var weights mat.Dense
		c := fieldCovariance(m, sites, targets)
		weights.Mul(&precision, c)
		mean, variance := predict(t, m, targets, nil)
		for i := range mean {
			wantNear(t, "the mean", mean[i], 3+mat.Dot(weights.ColView(i), residuals), 1e-10)
			wantNear(t, "the variance", variance[i], 2.5-mat.Dot(weights.ColView(i), c.ColView(i)), 1e-10)
		}
	}
}

func TestGeostatKrigsAGapNearlyExactly(t *testing.T) {
	skipIfShort(t)
	var points []float64
	for site := range slices.Chunk(randomSites(700, 2, 1).RawMatrix().Data, 2) {
		if math.Hypot(site[0]-0.5, site[1]-0.5) > 0.25 {
			points = append(points, site...)
		}
	}
	m, targets := trueField(), randomSites(30, 2, 2)
	m.Range, m.Sites = 0.3, mat.NewDense(len(points)/2, 2, points)
	m.Y = simulate(t, m, m.Sites, nil, 1).Y
	var weights mat.Dense
	c := fieldCovariance(m, m.Sites, targets)
	if err := weights.Solve(dataCovariance(m, m.Sites), c); err != nil {
		t.Fatal(err)
	}
	mean, variance := predict(t, m, targets, nil)
	for i := range variance {
		wantNear(t, "the variance over the exact one", variance[i]/(2-mat.Dot(weights.ColView(i), c.ColView(i))), 1.01, 0.01+1e-9)
	}

	// One site at a time, from many goroutines, gives the same bits.
	var group sync.WaitGroup
	for i := range mean {
		group.Go(func() {
			if one, _, err := m.Predict(targets.Slice(i, i+1, 0, 2), nil); err != nil || one[0] != mean[i] {
				t.Errorf("site %d alone gives %v, %v; want %v", i, one, err, mean[i])
			}
		})
	}
	group.Wait()
}

func TestGeostatSimulationHasTheModelsCovariance(t *testing.T) {
	skipIfShort(t)
	// Whitened by the true covariance, a draw is independent standard normals.
	m, sites := trueField(), randomSites(300, 2, 1)
	m.Ratio, m.Angle, m.Smoothness = 0.4, 60, 1.5
	var cholesky mat.Cholesky
	cholesky.Factorize(dataCovariance(m, sites))
	var all []float64
	for seed := range uint64(20) {
		var z mat.VecDense
		y := mapValues(simulate(t, m, sites, nil, seed).Y, func(y float64) float64 { return y - 3 })
		if err := z.SolveVec(cholesky.RawU().T(), mat.NewVecDense(len(y), y)); err != nil {
			t.Fatal(err)
		}
		all = append(all, z.RawVector().Data...)
	}
	mean, variance := stat.MeanVariance(all, nil)
	wantNear(t, "the mean", mean, 0, 4/math.Sqrt(6000))
	wantNear(t, "the variance", variance, 1, 4*math.Sqrt(2.0/6000))
}

func TestGeostatRecoversEveryParameter(t *testing.T) {
	skipIfShort(t)
	sites, x := randomSites(2500, 2, 1), randomSites(2500, 1, 2)
	truth := &sgd.GeostatModel{Beta: []float64{3, -2}, Variance: 2, Range: 0.06, Smoothness: 1.2, Ratio: 0.4, Angle: 150, Nugget: 0.05}
	data := simulate(t, truth, sites, x, 1)
	m := fit(t, sgd.Geostat{Covariance: covariance.Matern{Anisotropy: &covariance.Anisotropy{}}}, sites, data, nil)
	for name, v := range map[string][2]float64{
		"Beta[0]": {m.Beta[0], 3}, "Beta[1]": {m.Beta[1], -2}, "Variance": {m.Variance, 2}, "Range": {m.Range, 0.06},
		"Smoothness": {m.Smoothness, 1.2}, "Ratio": {m.Ratio, 0.4}, "Angle": {m.Angle, 150}, "Nugget": {m.Nugget, 0.05},
	} {
		wantNear(t, name, v[0], v[1], 3.5*m.StdErr[name])
		wantNear(t, "the relative standard error of "+name, m.StdErr[name]/v[1], 0, 0.3)
	}

	fixed := fit(t, sgd.Geostat{
		Covariance: covariance.Matern{Variance: 2, Smoothness: 1.2, Anisotropy: &covariance.Anisotropy{Angle: new(150.0)}},
		Nugget:     new(0.05), Beta: truth.Beta,
	}, sites, data, nil)
	if fixed.Variance != 2 || fixed.Smoothness != 1.2 || fixed.Angle != 150 || fixed.Nugget != 0.05 ||
		!slices.Equal(fixed.Beta, truth.Beta) || len(fixed.StdErr) != 2 || fixed.BetaCovariance != nil {
		t.Errorf("fixed parameters moved, or have the standard errors %v", fixed.StdErr)
	}
	wantNear(t, "Range", fixed.Range, 0.06, 3.5*fixed.StdErr["Range"])
	wantNear(t, "Ratio", fixed.Ratio, 0.4, 3.5*fixed.StdErr["Ratio"])
}

func TestGeostatStandardErrorsMatchTheSpread(t *testing.T) {
	skipIfShort(t)
	const runs = 60
	sites, truth := randomSites(450, 2, 1), trueField()
	truth.Range, truth.Nugget = 0.06, 0.5
	scores := map[string][]float64{}
	for seed := range uint64(runs) {
		m := fit(t, sgd.Geostat{SubsetSize: 16}, sites, simulate(t, truth, sites, nil, seed), nil)
		for name, miss := range map[string]float64{"Beta[0]": m.Beta[0] - 3, "Variance": m.Variance - 2, "Nugget": m.Nugget - 0.5, "Range": m.Range - 0.06} {
			if se, ok := m.StdErr[name]; ok {
				scores[name] = append(scores[name], miss/se)
			}
		}
	}
	for _, name := range []string{"Beta[0]", "Variance", "Nugget", "Range"} {
		wantNear(t, "the spread of "+name+" in standard errors", stat.StdDev(scores[name], nil), 1, 0.35)
	}
}

func TestGeostatSchedulesReachTheSameOptimum(t *testing.T) {
	skipIfShort(t)
	sites := randomSites(600, 2, 1)
	data := simulate(t, trueField(), sites, nil, 1)
	for _, likelihood := range []sgd.Likelihood{sgd.Vecchia, sgd.NearestSubsets, sgd.RandomSubsets} {
		g := sgd.Geostat{Likelihood: likelihood, SubsetSize: 12}
		obj, best := objectiveOf(t, g, sites, data), fit(t, g, sites, data, nil).Result
		wantNear(t, "Result.Loss", best.Loss, sgd.Value(obj, best.Solution), 1e-12)
		start := mapValues(obj.Start(0), func(v float64) float64 { return v + 1 })
		for schedule, preconditioner := range map[sgd.StepSchedule]sgd.Preconditioner{
			sgd.RobbinsMonro{Scale: 3, Offset: 10}:     obj.Fisher(),
			sgd.Adam{Rate: sgd.LinearDecay{From: 0.1}}: nil,
		} {
			result, err := sgd.Optimize(t.Context(), obj, start, schedule, &sgd.Settings{Epochs: 20, BatchSize: 8, Preconditioner: preconditioner})
			if err != nil {
				t.Fatal(err)
			}
			wantNear(t, fmt.Sprintf("F from likelihood %d and %T", likelihood, schedule), sgd.Value(obj, result.Solution), best.Loss, 0.003)
		}
	}
}

func TestGeostatLargerRandomSubsetsVaryLess(t *testing.T) {
	skipIfShort(t)
	sites, previous := randomSites(300, 2, 1), math.Inf(1)
	data := simulate(t, trueField(), sites, nil, 1)
	for _, size := range []int{5, 20} {
		obj, ranges := objectiveOf(t, sgd.Geostat{Likelihood: sgd.RandomSubsets, SubsetSize: size}, sites, data), make([]float64, 10)
		for seed := range ranges {
			settings := &sgd.Settings{Iterations: 500, Seed: uint64(seed), Preconditioner: obj.Fisher()}
			m, err := obj.Model(sgdtest.Must(sgd.Optimize(t.Context(), obj, obj.Start(0), sgd.RobbinsMonro{Scale: 2, Offset: 20}, settings))(t).Final)
			if err != nil {
				t.Fatal(err)
			}
			ranges[seed] = math.Log(m.Range)
		}
		spread := stat.StdDev(ranges, nil)
		wantNear(t, fmt.Sprintf("the spread of the log range for m = %d", size), spread, 0, previous/1.5)
		previous = spread
	}
}

func TestGeostatFromStartsFarOff(t *testing.T) {
	skipIfShort(t)
	sites := randomSites(1500, 2, 1)
	data := simulate(t, trueField(), sites, nil, 1)
	g := sgd.Geostat{SubsetSize: 16}
	obj, best := objectiveOf(t, g, sites, data), fit(t, g, sites, data, nil).Result
	for corner := range 8 {
		start := slices.Clone(best.Solution)
		for j := range 3 {
			start[1+j] += math.Log(100) * float64(corner>>j&1*2-1)
		}
		result, err := sgd.Optimize(t.Context(), obj, start, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		wantNear(t, fmt.Sprintf("the log-likelihood from %.1f", start), 1500*result.Loss, 1500*best.Loss, 0.05)
	}
}

func TestGeostatGivesTheSameBitsOnAnyWorkersAndAfterAResume(t *testing.T) {
	sites := randomSites(1100, 2, 1)
	data := simulate(t, trueField(), sites, nil, 1)
	g := sgd.Geostat{Covariance: covariance.Matern{Smoothness: 1}, SubsetSize: 8}
	one, three := fit(t, g, sites, data, &sgd.Settings{Workers: 1}), fit(t, g, sites, data, &sgd.Settings{Workers: 3})
	if !slices.Equal(one.Result.Solution, three.Result.Solution) || !reflect.DeepEqual(one.StdErr, three.StdErr) {
		t.Errorf("one worker gives %v, and three %v", one.Result.Solution, three.Result.Solution)
	}

	obj := objectiveOf(t, sgd.Geostat{Likelihood: sgd.RandomSubsets, SubsetSize: 5}, sites, data)
	for _, run := range []func(sgd.Checkpointer) *sgd.Result{
		func(c sgd.Checkpointer) *sgd.Result {
			return fit(t, sgd.Geostat{SubsetSize: 8}, sites, data, &sgd.Settings{Checkpoint: c}).Result
		},
		func(c sgd.Checkpointer) *sgd.Result {
			settings := &sgd.Settings{Iterations: 100, Preconditioner: obj.Fisher(), Checkpoint: c}
			return sgdtest.Must(sgd.Optimize(t.Context(), obj, obj.Start(0), sgd.Constant(0.02), settings))(t)
		},
	} {
		memory := &sgdtest.Checkpoints{}
		want := run(memory)
		all := memory.Saved[0]
		for keep := range all {
			memory.Saved[0] = slices.Clone(all[:keep+1])
			got := run(memory)
			sameTheta := slices.Equal(got.Final, want.Final) && slices.Equal(got.Average, want.Average)
			if !sameTheta || !slices.Equal(got.Solution, want.Solution) || got.Iterations != want.Iterations {
				t.Errorf("runs differ:\n got %+v\nwant %+v", got, want)
			}
		}
	}
}

// onBothSizes runs a test with the exact likelihood and with Vecchia's.
func onBothSizes(t *testing.T, test func(t *testing.T, n int)) {
	t.Run("exact", func(t *testing.T) { test(t, 100) })
	t.Run("Vecchia", func(t *testing.T) {
		skipIfShort(t)
		test(t, 529)
	})
}

func mapMatrix(m *mat.Dense, f func(i, j int, v float64) float64) *mat.Dense {
	var result mat.Dense
	result.Apply(f, m)
	return &result
}

func latticeSites(n int) *mat.Dense {
	side := int(math.Sqrt(float64(n)))
	return mapMatrix(mat.NewDense(n, 2, nil), func(i, j int, _ float64) float64 { return float64([]int{i / side, i % side}[j]) / float64(side) })
}

func TestGeostatIgnoresUnitsAndOrigins(t *testing.T) {
	onBothSizes(t, func(t *testing.T, n int) {
		for _, sites := range []*mat.Dense{randomSites(n, 2, 1), latticeSites(n)} {
			y, targets := simulate(t, trueField(), sites, nil, 1).Y, randomSites(9, 2, 2)
			base := fit(t, sgd.Geostat{}, sites, sgd.Data{X: sites, Y: y}, nil)
			wantMean, wantVariance := predict(t, base, targets, targets)
			for _, c := range []struct{ length, origin, unit, level float64 }{{1000, 0, 1, 0}, {1000, 1e7, 1, 0}, {1, 0, 1e6, 0}, {1e-6, 0, 1e-6, 1}} {
				move := func(_, _ int, v float64) float64 { return v*c.length + c.origin }
				moved, at := mapMatrix(sites, move), mapMatrix(targets, move)
				m := fit(t, sgd.Geostat{}, moved, sgd.Data{X: moved, Y: mapValues(y, func(v float64) float64 { return v*c.unit + c.level })}, nil)
				what := fmt.Sprintf("with %+v, the ", c)
				wantNear(t, what+"range", m.Range/c.length/base.Range, 1, 1e-4)
				wantNear(t, what+"variance", m.Variance/(c.unit*c.unit)/base.Variance, 1, 1e-4)
				mean, variance := predict(t, m, at, at)
				for i := range mean {
					wantNear(t, what+"kriging mean", (mean[i]-c.level)/c.unit, wantMean[i], 1e-4)
					wantNear(t, what+"kriging variance", variance[i]/(c.unit*c.unit), wantVariance[i], 1e-4)
				}
			}
		}
	})
}

// Whatever the sites, the fit is at least as likely as the truth, and krigs sanely.
func TestGeostatOnAwkwardSites(t *testing.T) {
	skipIfShort(t)
	onBothSizes(t, func(t *testing.T, n int) {
		uniform := randomSites(n, 2, 1)
		noise, noNugget := trueField(), trueField()
		noise.Variance, noise.Nugget, noNugget.Nugget = 1e-20, 1, 0
		for name, c := range map[string]struct {
			sites *mat.Dense
			truth *sgd.GeostatModel
		}{
			"lattice":    {latticeSites(n), trueField()},
			"line":       {mapMatrix(uniform, func(i, j int, _ float64) float64 { return uniform.At(i, 0) * float64(1+j) }), trueField()},
			"flat line":  {mapMatrix(uniform, func(_, j int, v float64) float64 { return v * float64(j) }), trueField()},
			"clusters":   {mapMatrix(uniform, func(i, j int, v float64) float64 { return uniform.At(i%20, j) + 1e-7*v }), trueField()},
			"two towns":  {mapMatrix(uniform, func(i, _ int, v float64) float64 { return v + 1e5*float64(i%2) }), trueField()},
			"repeats":    {mapMatrix(uniform, func(i, j int, _ float64) float64 { return uniform.At(i/3, j) }), trueField()},
			"pure noise": {uniform, noise},
			"no nugget":  {uniform, noNugget},
			"space":      {randomSites(n, 3, 1), trueField()},
		} {
			truth := &sgd.GeostatModel{Beta: c.truth.Beta, Variance: c.truth.Variance, Range: c.truth.Range, Nugget: c.truth.Nugget, Sites: c.sites}
			truth.Y = simulate(t, truth, c.sites, nil, 1).Y
			for _, family := range []covariance.Family{covariance.Exponential{}, covariance.Matern{}} {
				t.Run(fmt.Sprintf("%s/%T", name, family), func(t *testing.T) {
					m := fit(t, sgd.Geostat{Covariance: family}, c.sites, sgd.Data{Y: truth.Y}, nil)
					if got, want := exactLogLikelihood(t, m), exactLogLikelihood(t, truth); !(got >= want-0.2) {
						t.Errorf("the log-likelihood is %v, but %v at the truth", got, want)
					}
					_, dim := c.sites.Dims()
					predict(t, m, c.sites.Slice(0, 40, 0, dim), nil)
				})
			}
		}
	})
}

func TestGeostatAtObservedAndFarSites(t *testing.T) {
	skipIfShort(t)
	onBothSizes(t, func(t *testing.T, n int) {
		sites := randomSites(n, 2, 1)
		// A deterministic surface drives the smoothness up and the nugget down.
		smooth := mat.Col(nil, 0, mapMatrix(sites, func(i, _ int, v float64) float64 { return math.Sin(4*v) + sites.At(i, 1) }))
		for _, c := range []struct {
			g sgd.Geostat
			y []float64
		}{
			{sgd.Geostat{Nugget: new(0.0)}, simulate(t, trueField(), sites, nil, 1).Y},
			{sgd.Geostat{Nugget: new(0.0), Covariance: covariance.Matern{Smoothness: 2.5}}, smooth},
			{sgd.Geostat{Covariance: covariance.Matern{}}, smooth},
		} {
			m := fit(t, c.g, sites, sgd.Data{Y: c.y}, nil)
			mean, variance := predict(t, m, sites, nil)
			wantNear(t, "the worst miss at an observed site", floats.Distance(mean, c.y, math.Inf(1)), 0, 1e-3)
			wantNear(t, "the largest variance there", slices.Max(variance), 0, 1e-9*m.Variance)
			mean, variance = predict(t, m, mat.NewDense(2, 2, []float64{1e8, 0, -1e29, 1e29}), nil)
			for i := range mean {
				wantNear(t, "the mean far away", mean[i], m.Beta[0], 1e-12)
				wantNear(t, "the variance far away", variance[i]/(m.Variance+m.BetaCovariance.At(0, 0)), 1, 1e-9)
			}
		}
	})
}

func TestGeostatLeavesOutCopies(t *testing.T) {
	sites := randomSites(60, 2, 1)
	y := simulate(t, trueField(), sites, nil, 1).Y
	var twice mat.Dense
	twice.Stack(sites, sites)
	for _, g := range []sgd.Geostat{{}, {Nugget: new(0.0)}} {
		once, m := fit(t, g, sites, sgd.Data{Y: y}, nil), fit(t, g, &twice, sgd.Data{Y: slices.Repeat(y, 2)}, nil)
		wantNear(t, "the log-likelihood", m.LogLikelihood, once.LogLikelihood, 0.02)
		wantNear(t, "the number of observations", float64(len(m.Y)), 60, 0)
	}
}

func TestGeostatOnTheSphere(t *testing.T) {
	// A quarter of the equator, across the seam, is a chord of √2 radii.
	m := &sgd.GeostatModel{Beta: []float64{0}, Variance: 1, Range: 5000, Sphere: true, Sites: mat.NewDense(1, 2, []float64{350, 0}), Y: []float64{1}}
	mean, _ := predict(t, m, mat.NewDense(3, 2, []float64{80, 0, -100, 0, 17, 90}), nil)
	for _, v := range mean {
		wantNear(t, "the correlation", v, math.Exp(-math.Sqrt2*6371.0088/5000), 1e-10)
	}
}

func TestVariogram(t *testing.T) {
	sites := randomSites(200, 2, 1)
	data := simulate(t, trueField(), sites, nil, 1)
	v, err := sgd.Geostat{}.Variogram(t.Context(), sites, data, 0.5, 5)
	if err != nil {
		t.Fatal(err)
	}
	var pairs, distances, squares [5]float64
	for i := range data.Y {
		for j := range i {
			if d := floats.Distance(sites.RawRowView(i), sites.RawRowView(j), 2); d < 0.5 {
				pairs[int(10*d)]++
				distances[int(10*d)] += d
				squares[int(10*d)] += math.Pow(data.Y[i]-data.Y[j], 2)
			}
		}
	}
	for bin, n := range pairs {
		wantNear(t, "the pairs", float64(v.Pairs[bin]), n, 0)
		wantNear(t, "the distance", v.Distance[bin], distances[bin]/n, 1e-12)
		wantNear(t, "the semivariance", v.Semivariance[bin], squares[bin]/n/2, 1e-12)
	}
}

func TestVariogramOfManySites(t *testing.T) {
	skipIfShort(t)
	sites, y := latticeSites(200*200), mat.Col(nil, 0, randomSites(200*200, 1, 1))
	sampled, err := sgd.Geostat{}.Variogram(t.Context(), sites, sgd.Data{Y: y}, 0, 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, v := range sampled.Semivariance {
		wantNear(t, "the semivariance of uniform noise", v, 1.0/12, 0.004)
	}
	// A short cutoff leaves room for every pair.
	whole, err := sgd.Geostat{}.Variogram(t.Context(), sites, sgd.Data{Y: y}, 1.2/200, 1)
	if err != nil || whole.Pairs[0] != 2*200*199 {
		t.Errorf("got %+v and the error %v, want all pairs of adjacent sites", whole, err)
	}
}

// loneRank is a cluster of one process.
type loneRank struct{}

func (loneRank) Rank() int           { return 0 }
func (loneRank) Size() int           { return 1 }
func (loneRank) Sum([]float64) error { return nil }

func errorOf[T any](_ T, err error) error { return err }

func lastOf[T any](_, _ T, err error) error { return err }

func TestGeostatNamesTheCauseOfBadInput(t *testing.T) {
	sites := randomSites(30, 2, 1)
	data := simulate(t, trueField(), sites, nil, 1)
	fitError := func(g sgd.Geostat, sites mat.Matrix, data sgd.Data) error {
		_, err := g.Fit(t.Context(), sites, data, nil)
		return err
	}
	with := func(row, column int, value float64) *mat.Dense {
		changed := mat.DenseCopyOf(sites)
		changed.Set(row, column, value)
		return changed
	}
	repeated := mat.DenseCopyOf(sites)
	repeated.SetRow(9, sites.RawRowView(4))
	model := fit(t, sgd.Geostat{}, sites, data, nil)
	predictError := func(m *sgd.GeostatModel, sites, x mat.Matrix) error {
		_, _, err := m.Predict(sites, x)
		return err
	}
	_, onCluster := sgd.Geostat{}.Fit(t.Context(), sites, data, &sgd.Settings{Cluster: loneRank{}})
	_, shortTheta := objectiveOf(t, sgd.Geostat{}, sites, data).Model([]float64{1})
	_, noRange := (&sgd.GeostatModel{Beta: []float64{0}, Variance: 1}).Simulate(t.Context(), sites, nil, 0)
	anisotropic := covariance.Exponential{Anisotropy: &covariance.Anisotropy{}}

	for want, err := range map[string]error{
		"rows 4 and 9 (counted from 0) have the same site but different values": fitError(sgd.Geostat{Nugget: new(0.0)}, repeated, data),

		"Data.Y is constant":               fitError(sgd.Geostat{}, sites, sgd.Data{Y: slices.Repeat([]float64{0.1}, 30)}),
		"exactly its mean":                 fitError(sgd.Geostat{}, sites, sgd.Data{X: sites, Y: mat.Col(nil, 1, sites)}),
		"Data.Y has NaN in row 2":          fitError(sgd.Geostat{}, sites, sgd.Data{Y: mat.Col(nil, 0, with(2, 0, math.NaN()))}),
		"sites has NaN in row 3, column":   fitError(sgd.Geostat{}, with(3, 1, math.NaN()), data),
		"Data.X has +Inf in row 5":         fitError(sgd.Geostat{}, sites, sgd.Data{X: with(5, 0, math.Inf(1)), Y: data.Y}),
		"column 0 of Data.X":               fitError(sgd.Geostat{}, sites, sgd.Data{X: mat.NewVecDense(30, slices.Repeat([]float64{7}, 30)), Y: data.Y}),
		"no rows":                          fitError(sgd.Geostat{}, nil, sgd.Data{}),
		"sites is nil":                     fitError(sgd.Geostat{}, nil, data),
		"30 sites, but Data.Y has 29":      fitError(sgd.Geostat{}, sites, sgd.Data{Y: data.Y[1:]}),
		"too few":                          fitError(sgd.Geostat{}, sites.Slice(0, 2, 0, 2), sgd.Data{Y: data.Y[:2]}),
		"all rows have the same site":      fitError(sgd.Geostat{}, mat.NewDense(30, 2, nil), data),
		"beyond the limit":                 fitError(sgd.Geostat{}, with(0, 0, 1e200), data),
		"longitude first":                  fitError(sgd.Geostat{Sphere: true}, with(0, 1, -100), data),
		"have one coordinate":              fitError(sgd.Geostat{Sphere: true}, randomSites(30, 1, 1), data),
		"Ranges has 2 values, but needs 3": fitError(sgd.Geostat{Ranges: []float64{0, 1}}, randomSites(30, 3, 1), data),
		"asks for one range":               fitError(sgd.Geostat{Ranges: []float64{0, 1}, Isotropic: true}, sites, data),
		"Ranges[1] must be":                fitError(sgd.Geostat{Ranges: []float64{0, -1}}, sites, data),
		"up to three dimensions":           fitError(sgd.Geostat{Covariance: covariance.Spherical{}}, randomSites(30, 4, 1), data),
		"ErrorVariances has 2 values":      fitError(sgd.Geostat{ErrorVariances: []float64{1, 2}}, sites, data),
		"ErrorVariances has -1 in row 3":   fitError(sgd.Geostat{ErrorVariances: mat.Col(nil, 0, with(3, 0, -1))}, sites, data),
		"Beta, which is fixed":             fitError(sgd.Geostat{REML: true, Beta: []float64{0}}, sites, data),
		"has no Objective":                 errorOf(sgd.Geostat{REML: true}.Objective(sites, data)),
		"draws, not 0":                     errorOf(model.Sample(t.Context(), sites, nil, 0, 1)),
		"threshold is NaN":                 errorOf(model.Exceedance(t.Context(), sites, nil, math.NaN())),
		"block 0 has no site":              lastOf(model.PredictBlocks(t.Context(), sites, nil, slices.Repeat([]int{1}, 30))),
		"the blocks of 0 are given":        lastOf(model.PredictBlocks(t.Context(), sites, nil, nil)),
		"not among the estimated":          lastOf(model.Interval(t.Context(), "Smoothness", 0.95)),
		"level must be":                    lastOf(model.Interval(t.Context(), "Range", 95)),
		"a tolerance in":                   errorOf(sgd.Geostat{}.DirectionalVariogram(t.Context(), sites, data, 0, 0, 45, 0)),
		"sites in a plane":                 fitError(sgd.Geostat{Sphere: true, Covariance: anisotropic}, sites, data),
		"Nugget must be":                   fitError(sgd.Geostat{Nugget: new(-1.0)}, sites, data),
		"Smoothness must be":               fitError(sgd.Geostat{Covariance: covariance.Matern{Smoothness: math.NaN()}}, sites, data),
		"empty sum":                        fitError(sgd.Geostat{Covariance: covariance.Sum{}}, sites, data),
		"Beta has 2 values":                fitError(sgd.Geostat{Beta: []float64{1, 2}}, sites, data),
		"SubsetSize":                       fitError(sgd.Geostat{SubsetSize: 1}, sites, data),
		"Likelihood":                       fitError(sgd.Geostat{Likelihood: 9}, sites, data),
		"at most 2000 sites":               fitError(sgd.Geostat{Likelihood: sgd.Exact}, randomSites(2001, 2, 1), sgd.Data{Y: mat.Col(nil, 0, randomSites(2001, 1, 2))}),
		"Data.Weights":                     fitError(sgd.Geostat{}, sites, sgd.Data{Y: data.Y, Weights: mapValues(data.Y, math.Abs)}),
		"Data.Offset":                      fitError(sgd.Geostat{}, sites, sgd.Data{Y: data.Y, Offset: data.Y}),
		"one machine":                      onCluster,
		"θ has 1 values":                   shortTheta,
		"Range must be":                    noRange,
		"no observations":                  predictError(trueField(), sites, nil),
		"x has 2 columns":                  predictError(model, sites, sites),
		"sites have 3 coordinates":         predictError(model, randomSites(1, 3, 1), nil),
		"sites has NaN in row 7":           predictError(model, with(7, 0, math.NaN()), nil),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}

func TestGeostatKeepsItsBestModelWhenCancelled(t *testing.T) {
	sites := randomSites(1100, 2, 1)
	data := simulate(t, trueField(), sites, nil, 1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	settings := &sgd.Settings{Observer: sgd.ObserverFunc(func(s *sgd.Snapshot) error {
		if s.Step > 0 {
			cancel()
		}
		return nil
	})}
	m, err := sgd.Geostat{SubsetSize: 8}.Fit(ctx, sites, data, settings)
	if !errors.Is(err, context.Canceled) || m == nil || m.Result.Stop != sgd.Cancelled {
		t.Fatalf("got a model: %v, and the error %v", m != nil, err)
	}
	predict(t, m, sites.Slice(0, 4, 0, 2), nil)
	if m, err := (sgd.Geostat{}).Fit(ctx, sites, data, nil); m != nil || !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled before its start, Fit gave a model: %v, and the error %v", m != nil, err)
	}
}

func TestGeostatFindsItsSitesByName(t *testing.T) {
	sites, text := randomSites(60, 2, 1), "soil,north,y,east\n"
	x := mapMatrix(randomSites(60, 1, 1), func(i, _ int, _ float64) float64 { return float64(i % 2) })
	y := simulate(t, trueField(), sites, nil, 1).Y
	for i := range y {
		text += fmt.Sprintf("%s,%v,%v,%v\n", []string{"clay", "sand"}[i%2], sites.At(i, 1), y[i], sites.At(i, 0))
	}
	read := func(text string, options dataset.Options) sgd.Data {
		return sgdtest.Must(dataset.Read(strings.NewReader(text), &options))(t)
	}
	g, data := sgd.Geostat{Coordinates: []string{"East", "north"}}, read(text, dataset.Options{Target: "y", Reference: true})
	var file bytes.Buffer
	if err := store.Write(&file, fit(t, g, nil, data, nil)); err != nil {
		t.Fatal(err)
	}
	m := sgdtest.Must(store.Read[*sgd.GeostatModel](&file))(t)
	got, _, err := m.PredictData(read("east,soil,north\n0.1,sand,0.7\n", dataset.Options{Schema: m.Schema}))
	if err != nil {
		t.Fatal(err)
	}
	want, variance := predict(t, fit(t, sgd.Geostat{}, sites, sgd.Data{X: x, Y: y}, nil), mat.NewDense(1, 2, []float64{0.1, 0.7}), mat.NewDense(1, 1, []float64{1}))
	if got[0] != want[0] || !strings.Contains(m.String(), "sand") {
		t.Errorf("got %v, want %v, from\n%v", got, want, m)
	}
	raw := sgdtest.Must(m.PredictRaw(map[string]string{"east": "0.1", "soil": "sand", "north": "0.7"}))(t)
	if raw.Value != want[0] || raw.Variance != variance[0] {
		t.Errorf("a raw row gave %+v, want the mean %v and the variance %v", raw, want[0], variance[0])
	}
	filling := fit(t, g, nil, read(text, dataset.Options{Target: "y", Reference: true, Missing: dataset.FillMissing}), nil)

	fitError := func(sites mat.Matrix, data sgd.Data) error { return errorOf(g.Fit(t.Context(), sites, data, nil)) }
	for want, err := range map[string]error{
		"must be nil":                 fitError(sites, data),
		"with a Schema":               fitError(nil, sgd.Data{X: sites, Y: y}),
		`has "north"`:                 fitError(nil, read(text, dataset.Options{Target: "y", Ignore: []string{"north"}})),
		"Options.Reference":           fitError(nil, read(text, dataset.Options{Target: "y"})),
		`lacks the coordinate "east"`: fitError(nil, read(text+"clay,1,1,NA\n", dataset.Options{Target: "y", Missing: dataset.FillMissing})),
		`"north" is missing`:          errorOf(filling.PredictRaw(map[string]string{"east": "0.1", "soil": "sand", "north": ""})),
		"is not the model's":          lastOf(m.Locate(read("east,north,z\n1,2,3\n", dataset.Options{}))),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}
