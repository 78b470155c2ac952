package linear_test

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
)

var (
	hostileCount = flag.Uint64("hostile", 25, "the number of hostile problems for each loss")
	hostileSeed  = flag.Uint64("hostile.seed", 0, "the seed of the first of them")
)

// A hostile problem has small data, and the same in a form that may be sparse, wide or tall.
type hostile struct {
	model        sgd.Linear
	small, shown sgd.Data
	traits       []string
	random       *rand.Rand
}

// has gives the problem a trait, with that chance.
func (h *hostile) has(trait string, chance float64) bool {
	if h.random.Float64() >= chance {
		return false
	}
	h.traits = append(h.traits, trait)
	return true
}

// power returns 10 to a power between the two.
func (h *hostile) power(from, to float64) float64 {
	return math.Pow(10, from+(to-from)*h.random.Float64())
}

func newHostile(family modelFamily, seed uint64) *hostile {
	r := rand.New(rand.NewPCG(seed, 12))
	h := &hostile{model: family.model, random: r}
	columns := 1 + r.IntN(10)
	rows, wide := 4*columns+10+r.IntN(80), h.has("wide", 0.15)
	if wide {
		rows, columns = 10+r.IntN(20), 30+r.IntN(60)
		if family.name == "multinomial" {
			columns /= 2
		}
	}
	h.small = family.simulate(seed, rows, columns, sgdtest.Pick(r, 1, 1, 0.3))
	if h.model.Classify || slices.Contains([]string{"poisson", "tweedie", "negative binomial"}, family.name) {
		h.small.Y[0], h.small.Y[1], h.small.Y[2] = 0, 1, slices.Max(h.small.Y)
	}
	if penalties := r.IntN(4); penalties > 0 || wide || h.model.L2 > 0 {
		h.model.L1, h.model.L2 = h.power(-5, -0.5)*indicator(penalties >= 2), h.power(-8, 0)*indicator(penalties != 2)
	}
	h.model.NoIntercept = h.has("no intercept", 0.1)
	h.spoilColumns()
	h.spoilRows(family)
	h.show()
	if h.has("per column", 0.25) {
		h.restrain()
	}
	return h
}

func (h *hostile) spoilColumns() {
	r, x := h.random, h.small.X.(*mat.Dense)
	_, columns := x.Dims()
	change := func(chance float64, rule func(j int) func(v float64, row []float64) float64) {
		for j := range columns {
			if r.Float64() < chance {
				f := rule(j)
				for i := range h.small.Y {
					x.Set(i, j, f(x.At(i, j), x.RawRowView(i)))
				}
			}
		}
	}
	type rule = func(float64, []float64) float64
	if h.has("indicators", 0.25) {
		change(0.6, func(int) rule {
			cut := 2 * r.Float64()
			return func(v float64, _ []float64) float64 { return indicator(v > cut) }
		})
	}
	if h.has("heavy tails", 0.15) {
		change(0.5, func(int) rule { return func(v float64, _ []float64) float64 { return math.Exp(3 * v) } })
	}
	if h.has("collinear", 0.3) {
		change(0.4, func(j int) rule {
			a, b, c, own := r.IntN(j+1), r.IntN(j+1), float64(r.IntN(3)-1), h.power(-10, -1)*indicator(r.IntN(3) > 0)
			return func(v float64, row []float64) float64 { return row[a] + c*row[b] + own*v }
		})
	}
	if h.has("powers", 0.15) {
		origin, degree := h.power(0, 2.3), min(2+r.IntN(4), columns)
		for i := range h.small.Y {
			v := origin + x.At(i, 0)
			for j := range degree {
				x.Set(i, j, math.Pow(v, float64(j+1)))
			}
		}
	} else if h.has("far from zero", 0.35) {
		most := 1 + 7*r.Float64()
		change(0.7, func(int) rule {
			shift := h.power(0, most)
			return func(v float64, _ []float64) float64 { return v + shift }
		})
	}
	if h.has("wild scales", 0.35) {
		change(0.7, func(int) rule {
			scale := h.power(-6, 6)
			return func(v float64, _ []float64) float64 { return v * scale }
		})
	}
}

func (h *hostile) spoilRows(family modelFamily) {
	r, data := h.random, &h.small
	if h.has("weights", 0.3) {
		decades := 3 * r.Float64()
		for i := range data.Y {
			data.Weights = append(data.Weights, h.power(-decades, decades)*indicator(i < 3 || r.IntN(10) > 0))
		}
	}
	if family.name != "multinomial" && h.has("offset", 0.15) {
		shift := 10 * r.NormFloat64()
		for range data.Y {
			data.Offset = append(data.Offset, shift+r.NormFloat64())
		}
	}
	if h.model.Classify {
		return
	}
	if h.has("outlier", 0.15) {
		data.Y[r.IntN(len(data.Y))] = math.Round(h.power(1, 5))
	}
	if h.has("scaled target", 0.25) {
		floats.Scale(h.power(-3, 5), data.Y)
	}
	if family.name != "poisson" && h.has("shifted target", 0.2) {
		floats.AddConst(h.power(0, 5)*math.Abs(data.Y[0]), data.Y)
	}
}

// show changes the form of the data, and so the solver's ways, but not the optimum.
func (h *hostile) show() {
	h.shown = h.small
	rows, columns := h.small.X.Dims()
	switch {
	case columns <= 10 && h.has("tall", 0.1):
		h.shown = selectRows(h.small, slices.Repeat(dense.Sequence[int](rows), 5000/rows))
	case h.has("padded", 0.05):
		h.shown = mapColumns(h.small, 2100, func(_, j int, row []float64) float64 { return row[j%columns] * indicator(j < columns) })
		return
	}
	if h.has("sparse", 0.3) {
		h.shown = asSparse(h.shown)
	}
}

// restrain gives the columns factors, and bounds that are likely to hold some coefficients back.
func (h *hostile) restrain() {
	_, columns := h.small.X.Dims()
	_, shown := h.shown.X.Dims()
	c := &sgd.PerColumn{
		Factors: slices.Repeat([]float64{1}, shown),
		Lower:   slices.Repeat([]float64{math.Inf(-1)}, shown),
		Upper:   slices.Repeat([]float64{math.Inf(1)}, shown),
	}
	r, bounded := h.random, h.has("bounds", 0.7)
	for j := range columns {
		c.Factors[j] = h.power(-1, 1)
		column := mat.Col(nil, j, h.small.X)
		if size := r.Float64() / max(floats.Max(column), -floats.Min(column), 1e-6); bounded {
			c.Lower[j] = sgdtest.Pick(r, math.Inf(-1), 0, -size, size/10)
			c.Upper[j] = sgdtest.Pick(r, math.Inf(1), size)
		}
	}
	if h.has("free column", 0.4) {
		c.Factors[r.IntN(columns)] = 0
	}
	h.model.PerColumn = c
}

// judge returns what is wrong with the outcome of a fit: a false claim of the optimum, or an error with no good cause.
func (h *hostile) judge(model *sgd.LinearModel, err error) (claim, alarm string) {
	_, columns := h.small.X.Dims()
	kept := mapColumns(h.small, columns, func(_, j int, row []float64) float64 {
		return row[j] * indicator(model == nil || !slices.Contains(model.Aliased, j))
	})
	least := newReference(h.model, kept).least()
	null := newReference(h.model, mapColumns(h.small, 1, func(int, int, []float64) float64 { return 0 })).least()
	if errors.Is(err, sgd.ErrSeparated) && least < 1e-9*null {
		return "", ""
	}
	if model == nil {
		return "", err.Error()
	}
	gap := (newReference(h.model, h.small).valueOf(model) - least) / max(math.Abs(least), 1e-6*math.Abs(null))
	if err != nil {
		return "", fmt.Sprintf("at a gap of %.2g: %v", gap, err)
	}
	if allowed := 2 * max(defaultTolerance(h.model), min(model.Result.Gap, 1e-6)); !(gap <= allowed) {
		return fmt.Sprintf("the gap is %.2g, but was reported as %.2g after %d steps", gap, model.Result.Gap, model.Result.Iterations), ""
	}
	return "", ""
}

// impatient ends a fit that crawls, which then counts as a false alarm.
type impatient struct{}

func (impatient) Observe(s *sgd.Snapshot) error {
	if s.Step > 1000 {
		return errors.New("too slow")
	}
	return nil
}

// These problems once ended with a false claim.
func TestHardProblemsClaimNoMoreThanTheyHave(t *testing.T) {
	for family, seeds := range map[int][]uint64{
		0: {9100184}, 6: {500132, 501750, 900159, 30002874}, 8: {500246, 501075, 501589, 501730, 20000062, 30000827},
	} {
		for _, seed := range seeds {
			h := newHostile(allFamilies[family], seed)
			if claim, _ := h.judge(h.model.Fit(t.Context(), h.shown, nil)); claim != "" {
				t.Errorf("seed %d: %s", seed, claim)
			}
		}
	}
}

// A kept factor once stalled on this softmax, whose Hessian is singular.
func TestAWorkingSetDoesNotStall(t *testing.T) {
	h := newHostile(allFamilies[1], 1212)
	if claim, alarm := h.judge(h.model.Fit(t.Context(), h.shown, nil)); claim+alarm != "" {
		t.Error(claim, alarm)
	}
}

// A nil error means that an independent method cannot do better. For a long run, add -hostile=2000 -v.
func TestLinearKeepsItsPromise(t *testing.T) {
	const mostAlarms = 0.02 // of the problems
	for _, family := range slices.Concat(allFamilies, logFamilies) {
		if family.model.Loss == (loss.Quantile{Tau: 0.5}) || family.model.Loss == (loss.Quantile{Tau: 0.99}) {
			continue
		}
		t.Run(family.name, func(t *testing.T) {
			t.Parallel()
			var claims, alarms int
			for seed := *hostileSeed; seed < *hostileSeed+*hostileCount; seed++ {
				h := newHostile(family, seed)
				claim, alarm := h.judge(h.model.Fit(t.Context(), h.shown, &sgd.Settings{Workers: 1, Observer: impatient{}}))
				rows, columns := h.small.X.Dims()
				about := fmt.Sprintf("seed %d, %d×%d, L1 %.1g, L2 %.1g, %q", seed, rows, columns, h.model.L1, h.model.L2, h.traits)
				if claim != "" {
					claims++
					t.Errorf("false claim: %s: %s", about, claim)
				}
				if alarm != "" {
					alarms++
					t.Logf("false alarm: %s: %s", about, alarm)
				}
			}
			t.Logf("%d problems, %d false claims, %d false alarms", *hostileCount, claims, alarms)
			if float64(alarms) > 1+mostAlarms*float64(*hostileCount) {
				t.Error("too many false alarms")
			}
		})
	}
}
