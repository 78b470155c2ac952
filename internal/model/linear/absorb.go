package linear

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/loss"
)

// A Factor is the columns From ≤ j < To, of which no row has more than one.
type Factor struct{ From, To int }

// Width returns the number of its columns.
func (f Factor) Width() int { return f.To - f.From }

func (f Factor) holds(j int) bool { return f.From <= j && j < f.To }

// absorption is what an Objective knows of the factor that was taken out of it.
type absorption struct {
	partition          // of the rows, by level
	firsts    []int    // a row of each level
	whole     *Problem // with the factor; nil if there was none
	factor    Factor
}

// FactorToAbsorb returns the indicators that must be taken out for the rest to have standard errors, if any.
func (o *Objective) FactorToAbsorb(shared bool) (Factor, error) {
	parameters := (o.X.Cols + 1) * o.Outputs
	if parameters <= maxDirect {
		return Factor{}, nil
	}
	f := o.longestFactor()
	switch rest := o.X.Cols - f.Width(); {
	case shared || o.Outputs > 1 || o.Loss.resistant() || rest >= maxDirect:
		return f, fmt.Errorf("sgd: standard errors need a model of at most %d parameters, but this has %d; one factor's indicators "+
			"do not count in a likelihood with one output, fitted in one process; see also RandomScaling", maxDirect, parameters)
	case rest == 0:
		return f, errors.New("sgd: every column is a level of one factor, which has too many for standard errors")
	case float64(rest)*float64(o.X.Rows) > float64(max(maxCoefficients, o.X.NumStored())):
		return f, fmt.Errorf("sgd: standard errors beside a large factor need a dense copy of the other %d columns, "+
			"but that would pass the limit of 2²⁷ values; use fewer", rest)
	}
	return f, nil
}

// longestFactor returns the longest run of columns that are the indicators of one.
func (p *Problem) longestFactor() (longest Factor) {
	earliest := make([]int, p.X.Cols) // the first column of any such run that holds this one
	for i := range p.X.Rows {
		after := 0 // the row's previous non-zero
		for j, v := range p.X.NonZeros(i) {
			if v != 1 {
				after = j + 1
			}
			earliest[j] = max(earliest[j], after)
			after = j + 1
		}
	}
	var run Factor
	for j, from := range earliest {
		run = Factor{max(run.From, from), j + 1}
		if run.Width() > longest.Width() {
			longest = run
		}
	}
	return longest
}

// LevelStart returns the θ that gives each level of the factor its own mean under the log link, or nil for any other.
// A level of zeros alone has no optimum, and would cost a step for each digit that it falls.
func (p *Problem) LevelStart(f Factor) []float64 {
	if p.Link() != loss.Log || f.Width() == 0 || p.X.Sparse == nil {
		return nil
	}
	totals, exposures := make([]float64, 1+f.Width()), make([]float64, 1+f.Width()) // first of the rows that have no level
	for i, y := range p.Y {
		level := 1 + p.levelOf(i, f)
		totals[level] += p.Weight(i) * y
		exposures[level] += p.Weight(i) * math.Exp(p.offset(i))
	}
	mean, theta := simd.Sum(totals)/simd.Sum(exposures), make([]float64, p.Dim())
	logs := slices.Repeat([]float64{math.Log(mean)}, len(totals))
	for level, exposure := range exposures {
		if exposure > 0 {
			logs[level] = math.Log(max(totals[level]/exposure, epsilon*mean))
		}
	}
	if p.Intercept {
		theta[0] = logs[0]
		floats.AddConst(-theta[0], logs)
	}
	copy(theta[p.First()+f.From:], logs[1:])
	if table.FirstNonFinite(theta) >= 0 {
		return nil
	}
	return theta
}

// Absorb returns the Objective of the other columns, less their means within the factor's levels, and its optimum, given
// that of o. The means are weighted by the curvature, so that those columns' covariances are what they were
// with the factor and the intercept (Frisch and Waugh, 1933; Lovell, 1963).
func (o *Objective) Absorb(env *loop.Env, f Factor, theta []float64) (within *Objective, optimum []float64, err error) {
	whole := newPlainShard(&o.Problem, env)
	at := whole.pointAt(whole.padded(theta))
	if whole.err != nil {
		return nil, nil, whole.err
	}
	if o.Link() == loss.Log {
		whole.useFisherInformation(at)
	}
	within = &Objective{Problem: o.Problem, Classes: o.Classes, TotalWeight: o.TotalWeight}
	within.Theta, within.thetaEstimated = o.Theta, o.thetaEstimated
	within.X, within.absorbed = o.split(f)
	centreRows(&within.X, within.absorbed.partition, at.curvature)
	optimum = slices.Delete(slices.Clone(theta[o.First():]), f.From, f.To)
	within.Intercept, within.Offset = false, at.z
	for i := range within.Offset {
		within.Offset[i] -= simd.Dot(within.X.Row(i), optimum)
	}
	return within, optimum, nil
}

// Restore moves theta, the optimum that was absorbed, to the one that has o's own optimum outside the factor. They
// differ where a column is aliased with the factor, and the levels make up for that. It returns the flawed columns.
func (o *Objective) Restore(theta, optimum []float64) (aliased, separated []int) {
	whole, f := o.absorbed.whole, o.absorbed.factor
	coef := theta[whole.First():]
	change := slices.Insert(slices.Clone(optimum), f.From, coef[f.From:f.To]...)
	simd.Axpy(-1, coef, change)
	ownChange := slices.Delete(slices.Clone(change), f.From, f.To)
	shifts := map[int]float64{} // by the level's indicator, or −1
	for _, i := range o.absorbed.firsts {
		indicator, shift := -1, simd.Dot(o.X.Row(i), ownChange)
		for j, v := range whole.X.NonZeros(i) {
			shift -= v * change[j]
			if f.holds(j) {
				indicator = j
			}
		}
		shifts[indicator] = shift
	}
	simd.Axpy(1, change, coef)
	for indicator, shift := range shifts {
		if indicator < 0 {
			theta[0] += shift
		} else {
			coef[indicator] += shift - shifts[-1]
		}
	}
	flaws, outside := o.Flaws(optimum), slices.Delete(dense.Sequence[int](len(coef)), f.From, f.To)
	return Renumber(slices.Clone(flaws.Aliased), outside), Renumber(slices.Clone(flaws.Separated), outside)
}

// split returns a dense copy of the columns outside the factor, and the levels of the rows
// that have a weight. With an intercept, the rows that have no indicator are a level too.
func (p *Problem) split(f Factor) (rest table.Table, a absorption) {
	columns := p.X.Cols - f.Width()
	rest = table.Table{Rows: p.X.Rows, Cols: columns, Stride: columns, Data: make([]float64, p.X.Rows*columns)}
	a = absorption{partition: partition{of: slices.Repeat([]int{-1}, p.X.Rows)}, whole: p, factor: f}
	numbers := slices.Repeat([]int{-1}, 1+p.X.Cols) // of the levels, by their indicators
	for i := range a.of {
		indicator := -1
		for j, v := range p.X.NonZeros(i) {
			switch {
			case j < f.From:
				rest.Row(i)[j] = v
			case j < f.To:
				indicator = j
			default:
				rest.Row(i)[j-f.Width()] = v
			}
		}
		if p.Weight(i) > 0 && (p.Intercept || indicator >= 0) {
			if numbers[1+indicator] < 0 {
				numbers[1+indicator], a.firsts = len(a.firsts), append(a.firsts, i)
			}
			a.of[i] = numbers[1+indicator]
		}
	}
	a.count = len(a.firsts)
	return rest, a
}

// centreRows subtracts from each row of x the weighted mean of its level. A column that is constant among all but the rows of
// faded weight becomes exactly zero there, and so is seen to be aliased or separated. For that it first subtracts the heaviest.
func centreRows(x *table.Table, levels partition, weights []float64) {
	const faded = 1e-5 // of the heaviest; the errors feel only its square
	heaviest, totals := repeatAfter(0, -1, levels.count), make([]float64, levels.count)
	origins, sums := make([]float64, levels.count*x.Cols), make([]float64, levels.count*x.Cols)
	of := func(rows []float64, level int) []float64 { return rows[level*x.Cols:][:x.Cols] }
	for i, level := range levels.grouped() {
		if weights[i] > heaviest[level] {
			heaviest[level] = weights[i]
			copy(of(origins, level), x.Row(i))
		}
	}
	for i, level := range levels.grouped() {
		row, origin, sum, weight := x.Row(i), of(origins, level), of(sums, level), weights[i]
		if weight < faded*heaviest[level] {
			weight = 0
		}
		totals[level] += weight
		for j := range row {
			row[j] -= origin[j]
			sum[j] += weight * row[j]
		}
	}
	for i, level := range levels.grouped() {
		row, share := x.Row(i), 1/max(totals[level], tiny)
		for j, sum := range of(sums, level) {
			row[j] -= share * sum
		}
	}
}
