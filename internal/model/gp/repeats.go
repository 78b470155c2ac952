package gp

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/dense"
)

// Rows with the same site and error variance are repeats. Their likelihood is that of their
// mean, whose error is smaller, times that of their deviations from it, which the field has no part in.

// groups returns the rows of each set of repeats, in the order of the index.
func groups(x *index, data Data) [][]int32 {
	all := make([][]int32, 0, x.distinct)
	rows, places := slices.Clone(x.rows), x.places()
	compare := func(i, j int32) int {
		return cmp.Or(cmp.Compare(places[i], places[j]), cmp.Compare(data.known(int(i)), data.known(int(j))))
	}
	if x.distinct < len(rows) {
		slices.SortFunc(rows, func(i, j int32) int { return cmp.Or(compare(i, j), cmp.Compare(i, j)) })
	}
	for start, end := 0, 1; start < len(rows); end++ {
		if end == len(rows) || compare(rows[start], rows[end]) != 0 {
			all, start = append(all, rows[start:end]), end
		}
	}
	return all
}

// dropCopies leaves one row of each group if all repeats equal their first. They are then copies:
// as measurements they would make the likelihood infinite at a nugget of zero.
// They stay if their errors cannot be zero.
func dropCopies(groups [][]int32, data Data, nugget *float64) error {
	if nugget != nil && *nugget > 0 {
		return nil
	}
	for _, rows := range groups {
		for _, row := range rows[1:] {
			switch i, j := int(rows[0]), int(row); {
			case data.known(i) > 0, data.Y[i] == data.Y[j] && slices.Equal(data.X.Row(i), data.X.Row(j)):
			case nugget == nil:
				return nil
			default:
				return fmt.Errorf("sgd: rows %d and %d (counted from 0) have the same site but different values, "+
					"which a nugget fixed at zero cannot explain; estimate the nugget, or average them", i, j)
			}
		}
	}
	for g, rows := range groups {
		if data.known(int(rows[0])) == 0 {
			groups[g] = rows[:1]
		}
	}
	return nil
}

// collapse sets a record for each group. The columns hold the groups' rows end to end.
func (p *Problem) collapse(groups [][]int32, data Data, columns [][]float64, centre []float64) {
	p.uneven = len(groups) < len(p.rows) || data.Variances != nil
	p.records.Cols = p.dim + len(columns) + 2*count(p.uneven)
	p.records.Data = make([]float64, 0, len(groups)*p.records.Cols)
	if len(groups) < len(p.rows) {
		p.repeats = make([]Rows, len(groups))
	}
	start := 0
	for g, rows := range groups {
		first, share := int(rows[0]), 1/float64(len(rows))
		p.records.Data = centred(p.records.Data, data.Sites.Row(first), centre)
		if len(rows) > 1 {
			p.repeats[g] = newRows(len(rows), len(columns))
		}
		for c, column := range columns {
			values := column[start:][:len(rows)]
			mean := floats.Sum(values) * share
			p.records.Data = append(p.records.Data, mean)
			for i := 0; i < len(rows) && len(rows) > 1; i++ {
				p.repeats[g].Row(i)[c] = values[i] - mean
			}
		}
		if p.uneven {
			p.records.Data = append(p.records.Data, share, share*data.known(first))
		}
		start += len(rows)
	}
}

// scoreRepeats adds to sum the negative log-density of the deviations at a rank.
func (p *Problem) scoreRepeats(sum *evaluation, k *kernel, rank int, weight float64) {
	if p.repeats == nil || p.repeats[rank].Data == nil {
		return
	}
	deviations, record := p.repeats[rank], p.records.Row(rank)
	n, columns := float64(deviations.Len()), p.mean.columns
	noise, at := k.noise()+n*record[len(record)-1], p.find(nugget, 0)
	var squares float64
	for i := range deviations.Len() {
		x := deviations.Row(i)[1:]
		residual := deviations.Row(i)[0] - floats.Dot(k.Beta, x)
		squares += residual * residual
		for a := 0; a < columns && sum.grad != nil; a++ {
			sum.grad[a] -= weight * residual * x[a] / noise
			if sum.information.Data != nil {
				floats.AddScaled(sum.information.Row(a)[:columns], weight*x[a]/noise, x)
			}
			if len(sum.slopes) > 0 && at >= 0 {
				slopes := dense.Matrix{N: columns, Data: sum.slopes[(at-columns)*columns*columns:]}
				floats.AddScaled(slopes.Row(a), -weight*x[a]*p.mean.variance/noise/noise/2, x)
			}
		}
	}
	sum.loss += weight * ((n-1)*math.Log(2*math.Pi*noise) + math.Log(n) + squares/noise) / 2
	if sum.grad == nil || at < 0 {
		return
	}
	change := p.mean.variance / noise // of log noise, for a unit of the nugget
	sum.grad[at] += weight * change * (n - 1 - squares/noise) / 2
	if sum.information.Data != nil {
		sum.information.Row(at)[at] += weight * change * change * (n - 1) / 2
	}
}
