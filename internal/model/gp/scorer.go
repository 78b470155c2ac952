package gp

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

// A scorer is one goroutine's room to evaluate terms in.
type scorer struct {
	*Problem
	*block
	vectors []quad // in fours: the residuals, one for each free parameter, and the covariates under REML
	drawn   []int32
	grad    []float64
	design  []quad // the covariates, weighted as the residuals are
}

func (p *Problem) scorer() *scorer {
	if s, ok := p.scorers.Get().(*scorer); ok {
		return s
	}
	b := newBlock(p.size, p.dim, len(p.fixed.Terms))
	b.widen(p.records.Cols, p.free, len(p.fixed.Further))
	return &scorer{
		Problem: p, block: b,
		vectors: make([]quad, (len(p.free)+count(p.restricted)*p.mean.columns+4)&^3*b.size),
		grad:    make([]float64, p.Dim()),
		design:  make([]quad, p.mean.columns),
	}
}

// add adds up to four terms to sum. If ctx ends, the sum means nothing.
func (s *scorer) add(ctx context.Context, sum *evaluation, k *kernel, terms []int, weight float64, key uint64) {
	size := s.block.size
	if s.Design == Vecchia {
		// Each lane has a term, and scores its last site.
		rows := [4]int{-1, -1, -1, -1}
		for lane := range rows {
			s.listTerm(lane, terms[min(lane, len(terms)-1)], key)
			if lane < len(terms) {
				rows[lane] = size - 1
			}
		}
		s.prepare(ctx, k)
		s.score(sum, k, rows, size, weight)
		for _, term := range terms {
			s.scoreRepeats(sum, k, s.rankOf(term), weight)
		}
		return
	}
	// All lanes have the same sites, and each scores a quarter of them.
	for _, term := range terms {
		for lane := range 4 {
			s.listTerm(lane, term, key)
		}
		s.prepare(ctx, k)
		for n := 4; n <= size && ctx.Err() == nil; n += 4 {
			rows := [4]int{n - 4, n - 3, n - 2, n - 1}
			for lane, row := range rows {
				if row < size-s.Problem.size { // padding
					rows[lane] = -1
				}
			}
			s.score(sum, k, rows, n, weight/float64(s.Problem.size))
		}
		if s.Design != Exact {
			s.scoreRepeats(sum, k, term, weight)
		}
		for rank := 0; rank < len(s.repeats) && s.Design == Exact; rank++ {
			s.scoreRepeats(sum, k, rank, weight/float64(s.Problem.size))
		}
	}
}

// rankOf returns the rank of a term's own site.
func (p *Problem) rankOf(term int) int {
	if p.terms != nil {
		return p.terms[term]
	}
	return term
}

func (s *scorer) listTerm(lane, term int, key uint64) {
	p, others := s.Problem, s.Problem.size-1
	var ranks []int32
	switch p.Design {
	case Exact:
		ranks, term = p.neighbours, others
	case RandomSubsets:
		ranks = s.draw(term, key)
	default:
		ranks = p.neighbours[term*others:][:others]
	}
	s.list(lane, ranks, p.rankOf(term))
}

// draw returns the other sites of a random subset, by Floyd's algorithm.
func (s *scorer) draw(term int, key uint64) []int32 {
	n, state := s.Size()-1, loop.Key(key, term)
	s.drawn = s.drawn[:0]
	for j := n - (s.Problem.size - 1); j < n; j++ {
		state = loop.Hash(state)
		pick := int32(state % uint64(j+1))
		if slices.Contains(s.drawn, pick) {
			pick = int32(j)
		}
		s.drawn = append(s.drawn, pick)
	}
	for i, rank := range s.drawn {
		s.drawn[i] += int32(count(int(rank) >= term))
	}
	return s.drawn
}

// prepare factorises the listed sites, and takes the mean from their responses.
func (s *scorer) prepare(ctx context.Context, k *kernel) {
	s.load(s.Problem.records)
	dim := s.block.dim
	for c, beta := range k.Beta {
		simd.Axpy(-beta, simd.Flat(s.column(dim+1+c)), simd.Flat(s.column(dim)))
	}
	if noise := k.noise(); !s.uneven {
		s.fill(k, noise)
	} else {
		s.fill(k, 0)
		shares, known := s.errors()
		for i := range shares {
			for lane, share := range shares[i] {
				s.at(i, i)[lane] += share*noise + known[i][lane]
			}
		}
	}
	s.factorise(ctx)
}

// errors returns the last two columns of uneven records.
func (s *scorer) errors() (shares, known []quad) {
	return s.column(s.Problem.records.Cols - 2), s.column(s.Problem.records.Cols - 1)
}

// score adds to sum the negative log-density of one row j in each lane, given the
// rows before it. With w that row of L⁻¹, z = L⁻¹e for the residuals e, and
// v = L⁻¹·∂Σ·w for each parameter, all cut off after row j (Guinness, 2021):
//
//	loss        = ½·zⱼ² − log wⱼ + ½·log 2π
//	gradient    = ½·vⱼ·(1 + zⱼ²) − zⱼ·vᵀz
//	information = vᵀv′ − ½·vⱼ·v′ⱼ
func (s *scorer) score(sum *evaluation, k *kernel, rows [4]int, n int, weight float64) {
	w, residuals := s.condition(rows, n), s.column(s.block.dim)
	zj := simd.QuadDot(w, residuals)
	for lane, j := range rows {
		if j >= 0 {
			sum.loss += weight * (zj[lane]*zj[lane]/2 - math.Log(w[j][lane]*(1/(math.Sqrt2*math.SqrtPi))))
		}
	}
	if sum.grad == nil {
		return
	}
	dot := func(a, b *quad) float64 { return a[0]*b[0] + a[1]*b[1] + a[2]*b[2] + a[3]*b[3] }
	information, dim, first := sum.information.Data, len(sum.grad), len(s.design)
	inform := func(a, b int, v float64) {
		information[a*dim+b] += weight * v
		information[b*dim+a] = information[a*dim+b]
	}
	for a := range s.design {
		s.design[a] = simd.QuadDot(w, s.column(s.block.dim+1+a))
		sum.grad[a] -= weight * dot(&zj, &s.design[a])
		for b := 0; b <= a && information != nil; b++ {
			inform(a, b, dot(&s.design[a], &s.design[b]))
		}
	}

	vector := func(i int) []quad { return s.vectors[i*n:][:n] }
	z := vector(0)
	copy(z, residuals)
	for a, p := range s.free {
		s.differentiate(vector(1+a), k, p, w)
	}
	if i := s.find(scale, 0); i >= 0 { // the further ranges stay as the first one moves
		for a := range s.byFurther {
			along := s.spare[:n]
			if j := slices.IndexFunc(s.free, func(p parameter) bool { return p.kind == further && p.axis == a }); j >= 0 {
				along = vector(1 + j)
			} else {
				simd.PanelMul(along, s.byFurther[a], w)
			}
			simd.Axpy(-1, simd.Flat(along), simd.Flat(vector(1+i-first)))
		}
	}
	used := 1 + len(s.free)
	covariates := func(c int) []quad { return vector(1 + len(s.free) + c) }
	for c := 0; c < len(s.design) && len(sum.slopes) > 0; c++ {
		copy(covariates(c), s.column(s.block.dim+1+c))
		used++
	}
	clear(s.vectors[used*n : (used+3)&^3*n])
	for a := 0; a < used; a += 4 {
		simd.PanelSolve(s.vectors[a*n:], n, s.factor, n)
	}
	for a := range s.free {
		// Row j is taken out of vᵀz by a zero in z, and half out of vᵀv′ by scaling vⱼ.
		v := vector(1 + a)
		var own float64
		for lane, j := range rows {
			if j >= 0 {
				own += v[j][lane] * (1 - zj[lane]*zj[lane]) / 2
				for i := j + 1; i < n; i++ {
					v[i][lane] = 0
				}
				z[j][lane] = 0
				v[j][lane] *= 1 / math.Sqrt2
			}
		}
		for c := 0; c < len(s.design) && len(sum.slopes) > 0; c++ {
			// β's information is a sum of products of the covariates, which change as zⱼ² does.
			change := simd.QuadDot(v, covariates(c))
			for lane, j := range rows {
				if j >= 0 {
					change[lane] += v[j][lane] * s.design[c][lane] * (1/math.Sqrt2 - 1)
				}
			}
			for b := range s.design {
				sum.slopes[(a*first+b)*first+c] -= weight * dot(&s.design[b], &change)
			}
		}
		vz := simd.QuadDot(v, z)
		sum.grad[first+a] += weight * (own - dot(&zj, &vz))
		for b := 0; b <= a && information != nil; b++ {
			inform(first+a, first+b, simd.Dot(simd.Flat(v), simd.Flat(vector(1+b))))
		}
	}
}

// differentiate sets v to ∂Σ·w.
func (s *scorer) differentiate(v []quad, k *kernel, p parameter, w []quad) {
	if p.kind == nugget {
		floats.ScaleTo(simd.Flat(v), p.unit, simd.Flat(w))
		if s.uneven {
			shares, _ := s.errors()
			simd.Multiply(simd.Flat(v), simd.Flat(shares))
		}
		return
	}
	if p.kind == further {
		simd.PanelMul(v, s.byFurther[p.axis], w)
		return
	}
	term := k.Terms[p.term]
	simd.PanelMul(v, s.matrices[p.term][p.kind], w)
	factor := term.Variance
	switch {
	case p.kind == angle:
		factor *= (1/term.Ratio - term.Ratio) / 2
	case p.kind == variance && (s.aboveLeast || k.noise() > k.Nugget):
		simd.Axpy(leastNugget, simd.Flat(w), simd.Flat(v))
	}
	simd.Scale(factor, simd.Flat(v))
}
