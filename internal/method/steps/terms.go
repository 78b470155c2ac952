// Package steps holds the engines that know more of an objective than a batch's
// gradient: lazy sparse steps, the fused steps of linear models, variance
// reduction, and rules that need no tuning.
package steps

import (
	"fmt"
	"slices"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/model/linear"
	"github.com/sgd/sgd/internal/objective"
)

// Terms are an objective as the engines here see it.
type Terms struct {
	// AddGradient adds Σ ∇fᵢ(θ) over the rows to grad, and returns Σ fᵢ(θ).
	AddGradient func(grad, theta []float64, rows []int, key uint64) float64
	// Support appends the parameters that fᵢ reads. Nil means all of them.
	Support func(dst []int, i int) []int
	Penalty objective.Penalty
	Seed    uint64

	distinct bool                               // Support repeats no parameter, and needs no checking
	prepare  func(b *loop.Batches, k int) error // if set, it is called before step k
}

// LinearTerms returns the terms of the rows that p has at each call, which must
// stay dense or stay sparse. Their losses are estimates, so no step may depend on them.
func LinearTerms(p *linear.Problem) Terms {
	weights := func(strength float64) []float64 {
		if strength == 0 {
			return nil
		}
		w := slices.Repeat([]float64{strength}, p.Dim())
		clear(w[:p.First()])
		return w
	}
	slopes := newSlopes(p)
	terms := Terms{AddGradient: slopes.addGradient, prepare: slopes.prepare, Penalty: objective.Penalty{L1: weights(p.L1), L2: weights(p.L2)}, distinct: true}
	if p.X.Sparse != nil {
		terms.Support = func(dst []int, i int) []int {
			index, _ := p.X.Sparse.Row(i)
			return appendParameters(dst, p, index)
		}
	}
	return terms
}

// appendParameters appends the places in θ of the intercepts and of the columns' coefficients.
func appendParameters[I int | int32](dst []int, p *linear.Problem, columns []I) []int {
	first := p.First()
	for k := range first {
		dst = append(dst, k)
	}
	for k, outputs := 0, p.Outputs; k < outputs; k++ {
		for _, j := range columns {
			dst = append(dst, first+int(j)*outputs+k)
		}
	}
	return dst
}

// A support lists the parameters that some rows read, once each.
type support struct {
	list, named []int
	seen        []uint32 // for each parameter, the last call that listed it
	calls       uint32
}

func newSupport(terms *Terms, dim int) support {
	s := support{seen: make([]uint32, dim)}
	if terms.Support == nil {
		for j := range dim {
			s.list = append(s.list, j)
		}
	}
	return s
}

func (s *support) find(terms *Terms, rows []int) error {
	if terms.Support == nil {
		return nil
	}
	if terms.distinct && len(rows) == 1 {
		s.list = terms.Support(s.list[:0], rows[0])
		return nil
	}
	if s.calls++; s.calls == 0 {
		clear(s.seen)
		s.calls++
	}
	list, seen, call := s.list[:0], s.seen, s.calls
	for _, i := range rows {
		named := terms.Support(s.named[:0], i)
		if len(named) > cap(s.named) {
			s.named = make([]int, 0, 2*len(named)) // not named itself, which may be the objective's own
		}
		for _, j := range named {
			if uint(j) >= uint(len(seen)) {
				return fmt.Errorf("sgd: the Support of term %d has parameter %d, but there are only %d", i, j, len(seen))
			}
			if seen[j] != call {
				seen[j], list = call, append(list, j)
			}
		}
	}
	s.list = list
	return nil
}

// Survey returns how many of the n terms read each parameter, or nil if all read
// all. Rules that penalise a parameter only when it is read never move the others,
// so it also returns a copy of start in which those have their best values.
func (t *Terms) Survey(n int, start []float64, cancelled func() error) (readers, theta []float64, err error) {
	if t.Support == nil {
		return nil, start, nil
	}
	s, readers, theta := newSupport(t, len(start)), make([]float64, len(start)), slices.Clone(start)
	for i := range n {
		if err = s.find(t, []int{i}); err == nil && i%1024 == 0 {
			err = cancelled()
		}
		if err != nil {
			return nil, nil, err
		}
		for _, j := range s.list {
			readers[j]++
		}
	}
	for j, count := range readers {
		if count == 0 && t.penalises(j) {
			theta[j] = clip(&t.Penalty, j, 0)
		}
	}
	return readers, theta, nil
}

func (t *Terms) penalises(j int) bool { return entry(t.Penalty.L1, j)+entry(t.Penalty.L2, j) > 0 }

// clip returns the nearest value to x that the bounds allow coordinate j.
func clip(p *objective.Penalty, j int, x float64) float64 {
	if p.Lower == nil {
		return x
	}
	return min(max(x, p.Lower[j]), p.Upper[j])
}

// entry returns x[k], or zero if x is nil.
func entry(x []float64, k int) float64 {
	if x == nil {
		return 0
	}
	return x[k]
}
