package linear

import (
	"errors"
	"fmt"
	"slices"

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
	var levels partition
	within.X, levels = o.split(f)
	centreRows(&within.X, levels, at.curvature)
	optimum = slices.Delete(slices.Clone(theta[o.First():]), f.From, f.To)
	within.Intercept, within.Offset, within.absorbed = false, at.z, absorption{levels, &o.Problem, f}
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
	for _, rows := range o.absorbed.members() {
		indicator, shift := -1, simd.Dot(o.X.Row(rows[0]), ownChange)
		for j, v := range whole.X.NonZeros(rows[0]) {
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
func (p *Problem) split(f Factor) (rest table.Table, levels partition) {
	columns := p.X.Cols - f.Width()
	rest = table.Table{Rows: p.X.Rows, Cols: columns, Stride: columns, Data: make([]float64, p.X.Rows*columns)}
	indicators := slices.Repeat([]int{-1}, p.X.Rows)
	for i := range indicators {
		for j, v := range p.X.NonZeros(i) {
			switch {
			case j < f.From:
				rest.Row(i)[j] = v
			case j < f.To:
				indicators[i] = j
			default:
				rest.Row(i)[j-f.Width()] = v
			}
		}
	}
	return rest, newPartition(p.X.Rows, func(i int) (int, bool) {
		return indicators[i], p.Weight(i) > 0 && (p.Intercept || indicators[i] >= 0)
	})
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
		simd.Axpy(-1, of(origins, level), x.Row(i))
		if weights[i] >= faded*heaviest[level] {
			simd.Axpy(weights[i], x.Row(i), of(sums, level))
			totals[level] += weights[i]
		}
	}
	for i, level := range levels.grouped() {
		simd.Axpy(-1/max(totals[level], tiny), of(sums, level), x.Row(i))
	}
}
