package linear

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/input"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/method/online"
	"github.com/sgd/sgd/sparse"
)

// A Source is the online.Source of an Objective.
//
// A stream keeps some twenty numbers for each parameter, and most columns of a wide hash
// never occur. So a narrow Source numbers the columns as they do, and its problem grows.
type Source struct {
	online.Table
	objective *Objective
	warm      []float64 // the start, for all columns; nil for zeros

	narrow bool
	used   []int32 // the column that each number stands for
	number []int32 // one more than each column's, or 0
	bound  []int32 // used as of the latest Bind, for readers of the model

	numbers []int32 // of the offered chunk's values
}

const (
	manyParameters = 1 << 19 // with fewer, renumbering would cost more than their memory is worth
	leastRoom      = 1 << 8  // for columns, which then doubles
)

// NewSource returns a source that replaces the objective's rows with those of a stream.
// It may be narrow only if the step of one parameter depends on no other, nor on its place.
func NewSource(o *Objective, warm []float64, mayNarrow bool) *Source {
	s := &Source{objective: o, warm: warm, narrow: mayNarrow && o.Dim() > manyParameters}
	s.Columns, s.Classes = o.X.Cols, o.Classes
	if s.narrow {
		s.number = make([]int32, s.Columns)
		for j := 0; j < s.Columns && warm != nil; j++ {
			if !allZero(warm[o.First()+j*o.Outputs:][:o.Outputs]) {
				s.numberOf(j)
			}
		}
	}
	s.Rows.Cols = s.room()
	return s
}

func (s *Source) numberOf(column int) int32 {
	if s.number[column] == 0 {
		s.used = append(s.used, int32(column))
		s.number[column] = int32(len(s.used))
	}
	return s.number[column] - 1
}

// room returns the number of columns that the problem should have.
func (s *Source) room() int {
	if !s.narrow {
		return s.Columns
	}
	room := leastRoom
	for room < len(s.used) {
		room *= 2
	}
	return min(room, s.Columns)
}

// Start returns that of the problem as it is now.
func (s *Source) Start() []float64 {
	o := s.objective
	start := make([]float64, o.Dim())
	if !s.narrow || s.warm == nil {
		copy(start, s.warm)
		return start
	}
	copy(start, s.warm[:o.First()])
	for a, j := range s.bound {
		copy(start[o.First()+a*o.Outputs:], s.warm[o.First()+int(j)*o.Outputs:][:o.Outputs])
	}
	return start
}

// Widen returns the problem's coefficients, outputs × columns, for all of the stream's columns.
func (s *Source) Widen(coef *mat.Dense) *mat.Dense {
	if !s.narrow {
		return coef
	}
	wide := mat.NewDense(s.objective.Outputs, s.Columns, nil)
	for k := range s.objective.Outputs {
		for a, j := range s.bound {
			wide.Set(k, int(j), coef.At(k, a))
		}
	}
	return wide
}

// Offer is online.Table.Offer.
func (s *Source) Offer(ctx context.Context, chunk input.Data) (err error) {
	if err = s.Table.Offer(ctx, chunk); err == nil {
		s.Offered.Y, err = s.objective.targets(chunk)
	}
	if err == nil && s.narrow {
		s.Offered.X = s.renumbered(&chunk.X)
	}
	return err
}

// renumbered keeps the order of each row's values, so its sums have the bits that they would with all columns.
func (s *Source) renumbered(x *table.Table) table.Table {
	const ahead = 32 // values
	starts, columns, values := sparse.From(x.Matrix()).Raw()
	s.numbers = resize(s.numbers, len(columns))
	for from := 0; from < len(columns); from += ahead {
		to := min(from+ahead, len(columns))
		simd.PrefetchRecords(s.number, 1, columns[to:min(to+ahead, len(columns))])
		for at := from; at < to; at++ {
			s.numbers[at] = s.numberOf(int(columns[at]))
		}
	}
	return table.OfRows(s.room(), starts, s.numbers, values)
}

// Omitted implements online.Narrowing.
func (s *Source) Omitted() int { return (s.Columns - s.Rows.Cols) * s.objective.Outputs }

// Grown implements online.Narrowing.
func (s *Source) Grown() bool { return len(s.used) > len(s.bound) }

// KeepAllColumns implements online.Narrowing.
func (s *Source) KeepAllColumns() { s.narrow, s.used = false, nil }

// Sizes implements online.Source.
func (*Source) Sizes(least int) (int, int) { return least, online.WindowRows }

// Bind asks for another engine if the rows have turned out to be dense, or their columns need more room.
func (s *Source) Bind() (stale bool, err error) {
	for a := len(s.bound); a < len(s.used); a++ { // a checkpoint may have brought them
		s.number[s.used[a]] = int32(a + 1)
	}
	s.bound, s.Rows.Cols = s.used, s.room()
	p := &s.objective.Problem
	stale = s.Rows.Dense() != (p.X.Sparse == nil) || s.Rows.Cols != p.X.Cols
	p.Y, p.Weights, p.Offset = s.Rows.Y, s.Rows.Weights, s.Rows.Offsets
	if allZero(p.Offset) { // a shuffled row has that much less to fetch
		p.Offset = nil
	}
	if !slices.ContainsFunc(p.Weights, func(w float64) bool { return w != 1 }) {
		p.Weights = nil
	}
	p.X, err = s.Rows.Table()
	p.X.Rows = max(p.X.Rows, 1) // an objective is never empty
	return stale, err
}

// offered returns the problem on the chunk that was last offered, with its own weights.
func (s *Source) offered() *Problem {
	p, chunk := new(s.objective.Problem), &s.Offered
	p.X, p.Y, p.Weights, p.Offset, p.WeightScale = chunk.X, chunk.Y, chunk.Weights, chunk.Offset, 1
	return p
}

// Solver implements online.Solvable.
func (s *Source) Solver() online.Solver { return &chunkSolver{source: s} }

// State implements online.Source.
func (s *Source) State() loop.State {
	state := loop.State{"rows": s.Rows.State()}
	if s.narrow {
		state["columns"] = &s.used
	}
	return state
}

// Identify implements online.Source.
func (s *Source) Identify(id loop.Identity) {
	s.Table.Identify(id)
	p := s.objective
	id.Probes["model"] = []float64{float64(p.First()), p.Loss.Value(-0.5, 1), p.Loss.Value(1e9, 1)}
	_, unset := p.Loss.Loss.(ScaledHuber)
	id.Fact("having a Delta to find", unset)
	if s.narrow { // the general marks of a penalty depend on the number of parameters
		delete(id.Probes, "penalty")
		delete(id.Prints, "penalty")
		id.Fact("penalty", p.L1, p.L2)
	}
}
