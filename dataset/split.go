package dataset

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/sgd/sgd"
	matrix "github.com/sgd/sgd/internal/data/table"
)

// Split holds out a share of the rows, such as 0.2, at random. If Y has at most
// 100 values, each is held out in that share, to within a row, but for one row
// that stays for training. The parts are as for HoldOut.
func Split(data sgd.Data, share float64, seed uint64) (train, test sgd.Data, err error) {
	_, n, err := checkRows(data, nil)
	if err != nil {
		return train, test, err
	}
	held := int(math.Round(share * float64(n)))
	if !(0 < share && share < 1) || (held == 0 || held == n) && data.Cluster == nil {
		return train, test, fmt.Errorf("dataset: holding out a share of %v of %d rows leaves one part empty", share, n)
	}
	random := rand.New(rand.NewPCG(seed, 0))
	order := random.Perm(n)
	classes := byClass(order, data.Y)
	stratified := classes != nil
	if !stratified {
		classes = [][]int{order}
	}
	rows, credit := make([]int, 0, held), random.IntN(max(n, 1))
	for _, class := range classes {
		trained := !stratified
		for k, i := range class { // take rows at even steps, from a random start
			credit += held
			if credit >= n && (trained || k < len(class)-1) {
				rows = append(rows, i)
				credit -= n
			} else {
				trained = true
			}
		}
	}
	if len(rows) == 0 && held > 0 { // the last class was a single row, so the first has more
		rows = classes[0][:1]
	}
	return HoldOut(data, rows)
}

// HoldOut parts the given rows, counted from 0, from the others: a fold, a group or
// the latest rows. Both parts are copies, with their rows in the original order.
//
// If the data were read with no Schema, both parts get a schema with the counts of levels and
// the means of the training rows alone. Those fill the gaps, and a level that only held-out rows
// have is unseen. On a cluster that is only so after FillMissing, and all ranks then make the call together.
func HoldOut(data sgd.Data, rows []int) (train, test sgd.Data, err error) {
	x, n, err := checkRows(data, rows)
	if err != nil {
		return train, test, err
	}
	inTest := make([]bool, n)
	for _, i := range rows {
		inTest[i] = true
	}
	others, heldOut := make([]int, 0, max(n-len(rows), 0)), make([]int, 0, len(rows))
	for i := range n {
		if inTest[i] {
			heldOut = append(heldOut, i)
		} else {
			others = append(others, i)
		}
	}
	train, test = pick(x, data, others), pick(x, data, heldOut)
	if s := data.Schema; s != nil && learnsFromRows(data) && train.Report != nil && train.Report.OwnSchema && x.Cols == s.Width() {
		test.Report.OwnSchema = false
		err = refill(&train, &test)
	}
	return train, test, err
}

// Select returns a copy of the given rows, counted from 0, with the same schema.
func Select(data sgd.Data, rows []int) (sgd.Data, error) {
	x, _, err := checkRows(data, rows)
	if err != nil {
		return sgd.Data{}, err
	}
	return pick(x, data, rows), nil
}

// byClass returns the rows of each value of y, from the least, in the given order. It is nil unless the values are few.
func byClass(order []int, y []float64) (classes [][]int) {
	const most = 100 // more are taken for a numeric response
	counts := map[float64]int{}
	for _, v := range y {
		counts[v]++
		if len(counts) > min(most, len(y)/2) {
			return nil
		}
	}
	values := slices.Sorted(maps.Keys(counts))
	for _, v := range values {
		classes = append(classes, make([]int, 0, counts[v]))
	}
	gaps := 0 // each NaN is a class of its own, and they come first
	for _, i := range order[:len(y)] {
		k, _ := slices.BinarySearch(values, y[i])
		if math.IsNaN(y[i]) {
			k = gaps
			gaps++
		}
		classes[k] = append(classes[k], i)
	}
	return classes
}

// checkRows returns X and the number of rows, and checks that the listed ones are among them.
func checkRows(data sgd.Data, rows []int) (matrix.Table, int, error) {
	x := matrix.Of(data.X)
	n := max(x.Rows, len(data.Y))
	if rows := matrix.Of(data.Responses).Rows; rows != 0 && rows != n {
		return x, 0, fmt.Errorf("dataset: the data have %d rows, but their Responses have %d", n, rows)
	}
	for _, length := range []int{x.Rows, len(data.Y), len(data.Weights), len(data.Offset)} {
		if length != 0 && length != n {
			return x, 0, fmt.Errorf("dataset: the data's X, Y, Weights and Offset have %d, %d, %d and %d rows",
				x.Rows, len(data.Y), len(data.Weights), len(data.Offset))
		}
	}
	for name, column := range data.Kept {
		if len(column) != n {
			return x, 0, fmt.Errorf("dataset: the data have %d rows, but Kept[%q] has %d", n, name, len(column))
		}
	}
	if k := slices.IndexFunc(rows, func(i int) bool { return i < 0 || i >= n }); k >= 0 {
		return x, 0, fmt.Errorf("dataset: there is no row %d among %d", rows[k], n)
	}
	return x, n, nil
}

func pick(x matrix.Table, data sgd.Data, rows []int) sgd.Data {
	if r := data.Report; r != nil && len(r.Rows) == max(x.Rows, len(data.Y)) {
		data.Report = new(*r)
		data.Report.Rows = pickValues(r.Rows, rows)
	} else {
		data.Report = nil // the rows are no longer those that were read
	}
	data.Y, data.Weights, data.Offset = pickValues(data.Y, rows), pickValues(data.Weights, rows), pickValues(data.Offset, rows)
	data.Kept = maps.Clone(data.Kept)
	for name, column := range data.Kept {
		data.Kept[name] = pickValues(column, rows)
	}
	if y := matrix.Of(data.Responses); y.Rows > 0 {
		data.Responses = y.Select(rows)
	}
	if x.Rows > 0 {
		data.X = x.Select(rows)
	}
	return data
}

func pickValues[T any](all []T, rows []int) []T {
	if len(all) == 0 {
		return all
	}
	picked := make([]T, len(rows))
	for k, i := range rows {
		picked[k] = all[i]
	}
	return picked
}
