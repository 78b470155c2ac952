package linear

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
)

// A remainder is a column less the part of it that earlier ones explain.
type remainder struct {
	place   int       // of the column, in the vector
	vector  []float64 // the multiples of 1 and of each centred column that was examined
	norm    float64   // its root mean square
	aliased bool      // it is only the rounding error of those terms
}

const (
	// weakShare is a remainder's mean square, over the squared size of its terms, below which a
	// Gram matrix keeps under half of its digits.
	weakShare = 1e-8
	// aliasShare is a remainder's norm, over the size of its terms before they are centred, that is
	// explained by values of 15 digits.
	aliasShare = 1e-14
)

// An examination looks for columns that earlier ones nearly explain. A Gram matrix squares the condition
// number, and so can only suspect them. Their remainders are then taken from the rows and put in
// their places, until the matrix is well conditioned. That is as accurate as QR, and copies nothing.
type examination struct {
	*shard     // with one output
	columns    []int
	spreads    []float64 // of 1 and of each column, about its centre
	remainders []*remainder
}

// examine returns the remainders that are too small for a Gram matrix with that ridge, in the order of the columns.
func (s *shard) examine(columns []int, ridge float64) *examination {
	const sampledRows = 10 // for each column; nearly always, they show that all is well
	e := &examination{shard: new(*s), columns: columns}
	if len(columns) == 0 {
		return e
	}
	e.Outputs = 1
	free, rows := dense.Sequence[int](len(columns) + 1)[e.padding():], float64(sampledRows*(len(columns)+1))
	gram := e.sampleGram(columns, e.weights, rows)
	if len(e.suspects(gram, free, ridge)) == 0 {
		return e
	}
	if rows < s.size {
		gram = e.sampleGram(columns, e.weights, s.size)
		if ridge > 0 && len(e.suspects(gram, free, ridge)) == 0 {
			return e
		}
	}
	const mostRounds = 20 // each resolves four more digits, or at the least one more column
	for range mostRounds {
		open := e.refine(e.suspects(gram, free, 0))
		free = slices.DeleteFunc(free, func(a int) bool { r := e.at(a); return r != nil && r.aliased })
		if len(open) == 0 {
			break
		}
		e.measure(gram)
	}
	slices.SortFunc(e.remainders, func(a, b *remainder) int { return a.place - b.place })
	return e
}

// weights is the coupling that gives each row its weight.
func (s *shard) weights(dst []float64, rows []int, _, _ int) {
	for r, i := range rows {
		dst[r] = s.Weight(i)
	}
}

// at returns the remainder in that place, or nil if the column itself is there.
func (e *examination) at(place int) *remainder {
	if k := slices.IndexFunc(e.remainders, func(r *remainder) bool { return r.place == place }); k >= 0 {
		return e.remainders[k]
	}
	return nil
}

// suspects returns the directions in which the Gram matrix, with that ridge, is weak or is only rounding error.
func (e *examination) suspects(gram dense.Matrix, free []int, ridge float64) []dense.Null {
	if e.err != nil || table.FirstNonFinite(gram.Data) >= 0 { // the first pass will name the cause
		return nil
	}
	if ridge > 0 {
		gram.Data = slices.Clone(gram.Data)
	}
	if e.remainders == nil {
		e.spreads = make([]float64, gram.N)
		for a := range e.spreads {
			e.spreads[a] = math.Sqrt(gram.Row(a)[a])
		}
	}
	floors := make([]float64, gram.N)
	for a := 1; a < gram.N; a++ {
		gram.Row(a)[a] += ridge
		floors[a] = square(aliasShare * e.magnitude(a))
	}
	for _, r := range e.remainders {
		floors[r.place] = square(e.rounding(r.vector))
	}
	nulls, err := dense.WeakDirections(e.env.Ctx, gram, free, weakShare, floors)
	e.fail(err)
	return nulls
}

// magnitude returns the size of the values in that place, before they are centred.
func (e *examination) magnitude(a int) float64 {
	return e.spreads[a] + math.Abs(e.centre[e.columns[a-1]])
}

// rounding returns the norm below which a combination of the columns means nothing.
func (e *examination) rounding(vector []float64) (size float64) {
	for a := 1; a < len(vector); a++ {
		size += math.Abs(vector[a]) * e.magnitude(a)
	}
	return aliasShare * size
}

// refine makes each suspect the remainder in its place, and returns those that are not yet known to be aliased.
func (e *examination) refine(suspects []dense.Null) (open []*remainder) {
	for _, null := range slices.Backward(suspects) { // each is made of earlier remainders, as they were
		r := &remainder{place: null.Column, vector: slices.Clone(null.Vector)}
		for _, old := range e.remainders {
			r.vector[old.place] = 0
		}
		for _, old := range e.remainders {
			if multiple := null.Vector[old.place]; multiple != 0 {
				simd.Axpy(multiple, old.vector, r.vector)
			}
		}
		r.aliased = max(null.Pivot, 0)+null.Floor <= square(e.rounding(r.vector))
		if !r.aliased {
			open = append(open, r)
		}
		e.remainders = append(slices.DeleteFunc(e.remainders, func(old *remainder) bool { return old.place == r.place }), r)
	}
	return open
}

// measure puts the remainders that are not aliased into the Gram matrix, by a pass over the rows.
func (e *examination) measure(gram dense.Matrix) {
	open := slices.DeleteFunc(slices.Clone(e.remainders), func(r *remainder) bool { return r.aliased })
	k, many := len(open), *e.shard // which has an output for each
	many.Outputs = k
	vectors, theta := make([]float64, gram.N*k), make([]float64, many.dim())
	for c, r := range open {
		for a, v := range r.vector {
			vectors[a*k+c] = v
		}
	}
	many.uncentre(theta, vectors, e.columns)

	sums := make([]float64, len(theta)+k*k)
	e.pass(sums, func(sum []float64, b block) {
		rows := b.span()
		b.right = resize(b.right, 2*len(rows)*k)
		values, weighted := b.right[:len(rows)*k], b.right[len(rows)*k:]
		many.multiply(b, values, rows, theta[:k], theta[k:])
		copy(weighted, values)
		many.accumulate(b, sum[:k], sum[k:len(theta)], rows, many.weigh(b, weighted))
		simd.Gemm(simd.TransA|simd.Add, k, k, len(rows), values, k, weighted, k, sum[len(theta):], k)
	})
	products, among := many.centred(sums, e.columns), sums[len(theta):]
	for c, r := range open {
		r.norm = math.Sqrt(among[c*k+c])
		for d, other := range open {
			products[other.place*k+c] = among[c*k+d]
		}
		for a := range gram.N {
			gram.Row(a)[r.place], gram.Row(r.place)[a] = products[a*k+c], products[a*k+c]
		}
	}
}

func square(x float64) float64 { return x * x }
