package engine

import (
	"fmt"
	"slices"

	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// Terms are an objective as the engines here see it.
type Terms struct {
	// AddGradient adds Σ ∇fᵢ(θ) over the rows to grad, and returns Σ fᵢ(θ).
	AddGradient func(grad, theta []float64, rows []int, key uint64) float64
	// Support appends the parameters that fᵢ reads. Nil means all of them.
	Support func(dst []int, i int) []int
	// Spans, if set, says what a batch reads under a key. Support then speaks only of the key 0.
	Spans   func(dst []Span, rows []int, key uint64) []Span
	Penalty objective.Penalty
	Seed    uint64

	Distinct bool                               // Support repeats no parameter, and needs no checking
	Prepare  func(b *loop.Batches, k int) error // if set, it is called before step k
}

// A support lists the parameters that some rows read, once each.
type support struct {
	list, named []int
	seen        []uint32 // for each parameter, the last call that listed it
	calls       uint32
	cover       *cover // in place of those, for terms with Spans
	spans       []Span
}

func newSupport(terms *Terms, dim int) support {
	if terms.Support != nil && terms.Spans != nil {
		return support{cover: newCover(dim)}
	}
	s := support{seen: make([]uint32, dim)}
	if terms.Support == nil {
		for j := range dim {
			s.list = append(s.list, j)
		}
	}
	return s
}

func (s *support) find(terms *Terms, rows []int, key uint64) (err error) {
	if terms.Support == nil {
		return nil
	}
	if s.cover != nil {
		s.spans, err = s.cover.find(s.spans[:0], terms, rows, key)
		s.list = objective.AppendSpans(s.list[:0], s.spans)
		return err
	}
	if terms.Distinct && len(rows) == 1 {
		s.list = terms.Support(s.list[:0], rows[0])
		return nil
	}
	s.calls++
	if s.calls == 0 {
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
	s, readers := newSupport(t, len(start)), make([]float64, len(start))
	for i := range n {
		if err = s.find(t, []int{i}, 0); err == nil && i%1024 == 0 {
			err = cancelled()
		}
		if err != nil {
			return nil, nil, err
		}
		for _, j := range s.list {
			readers[j]++
		}
	}
	return readers, t.settled(start, func(j int) bool { return readers[j] > 0 }), nil
}

// settled returns a copy of start in which the penalty has had its way with the parameters that are not read.
func (t *Terms) settled(start []float64, read func(j int) bool) []float64 {
	theta := slices.Clone(start)
	for j := range theta {
		if !read(j) && t.penalises(j) {
			theta[j] = clip(&t.Penalty, j, 0)
		}
	}
	return theta
}

func (t *Terms) penalises(j int) bool { return Entry(t.Penalty.L1, j)+Entry(t.Penalty.L2, j) > 0 }

// clip returns the nearest value to x that the bounds allow coordinate j.
func clip(p *objective.Penalty, j int, x float64) float64 {
	if p.Lower == nil {
		return x
	}
	return min(max(x, p.Lower[j]), p.Upper[j])
}

// Entry returns x[k], or zero if x is nil.
func Entry(x []float64, k int) float64 {
	if x == nil {
		return 0
	}
	return x[k]
}
