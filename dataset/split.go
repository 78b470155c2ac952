package dataset

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/sgd/sgd"
	matrix "github.com/sgd/sgd/internal/data/table"
)

// Split holds out a share of the rows, such as 0.2, at random. If Y has at most
// 100 values, each is held out in that share, to within a row. Both parts are
// copies, with their rows in the original order.
func Split(data sgd.Data, share float64, seed uint64) (train, test sgd.Data, err error) {
	x := matrix.Of(data.X)
	n, err := countRows(x, data)
	if err != nil {
		return train, test, err
	}
	held := int(math.Round(share * float64(n)))
	if !(0 < share && share < 1) || (held == 0 || held == n) && data.Cluster == nil {
		return train, test, fmt.Errorf("dataset: holding out a share of %v of %d rows leaves one part empty", share, n)
	}
	random := rand.New(rand.NewPCG(seed, 0))
	order := random.Perm(n)
	if fewValues(data.Y) {
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(data.Y[a], data.Y[b]) })
	}
	inTest := make([]bool, n)
	credit := random.IntN(max(n, 1))
	for _, i := range order { // take rows at even steps, from a random start
		credit += held
		if credit >= n {
			inTest[i] = true
			credit -= n
		}
	}
	var kept, heldOut []int
	for i := range n {
		if inTest[i] {
			heldOut = append(heldOut, i)
		} else {
			kept = append(kept, i)
		}
	}
	return pick(x, data, kept), pick(x, data, heldOut), nil
}

// Select returns a copy of the given rows, counted from 0, such as a fold's.
func Select(data sgd.Data, rows []int) (sgd.Data, error) {
	x := matrix.Of(data.X)
	n, err := countRows(x, data)
	if err != nil {
		return sgd.Data{}, err
	}
	if k := slices.IndexFunc(rows, func(i int) bool { return i < 0 || i >= n }); k >= 0 {
		return sgd.Data{}, fmt.Errorf("dataset: there is no row %d among %d", rows[k], n)
	}
	return pick(x, data, rows), nil
}

func fewValues(y []float64) bool {
	const most = 100 // more are taken for a numeric response
	values := map[float64]bool{}
	for _, v := range y {
		values[v] = true
		if len(values) > min(most, len(y)/2) {
			return false
		}
	}
	return len(y) > 0
}

func countRows(x matrix.Table, data sgd.Data) (int, error) {
	n := max(x.Rows, len(data.Y))
	for _, length := range []int{x.Rows, len(data.Y), len(data.Weights), len(data.Offset)} {
		if length != 0 && length != n {
			return 0, fmt.Errorf("dataset: the data's X, Y, Weights and Offset have %d, %d, %d and %d rows",
				x.Rows, len(data.Y), len(data.Weights), len(data.Offset))
		}
	}
	return n, nil
}

func pick(x matrix.Table, data sgd.Data, rows []int) sgd.Data {
	for _, column := range []*[]float64{&data.Y, &data.Weights, &data.Offset} {
		if all := *column; len(all) > 0 {
			*column = make([]float64, len(rows))
			for k, i := range rows {
				(*column)[k] = all[i]
			}
		}
	}
	if x.Rows > 0 {
		data.X = x.Select(rows)
	}
	return data
}
