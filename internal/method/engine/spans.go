package engine

import (
	"fmt"
	"math/bits"
)

// A Span is the parameters from its first number up to its second.
type Span = [2]int

// A cover finds the parameters that some rows read, as spans that do not overlap.
type cover struct {
	dim     int
	marks   []uint64 // a bit for each parameter; all clear between calls of find
	named   []Span
	scalars []int
}

func newCover(dim int) *cover { return &cover{dim: dim, marks: make([]uint64, dim/64+1)} }

// mark sets the bits of all that the rows read, and leaves its spans in named.
func (c *cover) mark(terms *Terms, rows []int, key uint64) error {
	c.named = c.named[:0]
	if terms.Spans != nil {
		c.named = append(c.named, terms.Spans(c.named, rows, key)...) // the result may be the objective's own
	} else {
		for _, i := range rows {
			c.scalars = append(c.scalars[:0], terms.Support(c.scalars[:0], i)...)
			for _, j := range c.scalars {
				c.named = append(c.named, Span{j, j + 1})
			}
		}
	}
	for _, s := range c.named {
		if s[0] < 0 || s[0] > s[1] || s[1] > c.dim {
			return fmt.Errorf("sgd: the support of a term has the parameters from %d up to %d, but there are %d", s[0], s[1], c.dim)
		}
		for j := s[0]; j < s[1]; j = (j | 63) + 1 {
			c.marks[j>>6] |= ^uint64(0) >> (max(64-(s[1]-j), 0) & 63) << (j & 63)
		}
	}
	return nil
}

func (c *cover) has(j int) bool { return c.marks[j>>6]>>(j&63)&1 != 0 }

// find appends the spans to dst.
func (c *cover) find(dst []Span, terms *Terms, rows []int, key uint64) ([]Span, error) {
	if err := c.mark(terms, rows, key); err != nil {
		return nil, err
	}
	// A span takes all the marks that follow its start without a gap, so it takes any other whole or leaves its head.
	for _, s := range c.named {
		end := s[0]
		for c.has(end) {
			run := bits.TrailingZeros64(^(c.marks[end>>6] >> (end & 63)))
			c.marks[end>>6] &^= (1<<run - 1) << (end & 63)
			end += run
		}
		if end > s[0] {
			dst = append(dst, Span{s[0], end})
		}
	}
	return dst, nil
}
