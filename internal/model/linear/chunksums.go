package linear

import (
	"cmp"
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/data/table"
)

// A design gives the columns that a file uses their slots: first the constant, if there is
// one, and then the others from the most frequent down. A vector holds each output's slots in turn.
type design struct {
	outputs, slots int
	first          int       // the slot of the first column
	columns        []int     // of the slots from there on
	slot           []int32   // of each column, or −1
	centre         []float64 // of the leading slots, which most rows have
	block          int       // the leading slots, whose whole Hessian is kept
}

const (
	// A Hessian of wholeHessian parameters costs a dense row about as much as reading its text does.
	// Beyond that it is only a preconditioner, of partHessian parameters and the diagonal of the rest.
	wholeHessian, partHessian = 1024, 256
	blockOutputs              = 32 // the most for which it is more than the diagonal
)

func newDesign(p *Problem, counts, sums []float64, rows float64) design {
	d := design{outputs: p.Outputs, first: p.First() / p.Outputs, slot: make([]int32, len(counts))}
	for j, count := range counts {
		d.slot[j] = -1
		if count > 0 {
			d.columns = append(d.columns, j)
		}
	}
	slices.SortStableFunc(d.columns, func(a, b int) int { return cmp.Compare(counts[b], counts[a]) })
	d.centre = make([]float64, d.first)
	for a, j := range d.columns {
		d.slot[j] = int32(d.first + a)
		if 2*counts[j] > rows {
			d.centre = append(d.centre, float64(d.first)*sums[j]/rows)
		}
	}
	d.slots = max(d.first+len(d.columns), 1)
	switch {
	case d.outputs > blockOutputs:
	case d.dim() <= wholeHessian:
		d.block = d.slots
	default:
		d.block = partHessian / d.outputs
	}
	return d
}

func (d *design) dim() int { return d.slots * d.outputs }

// of returns output k's part of a vector.
func (d *design) of(x []float64, k int) []float64 { return x[k*d.slots:][:d.slots] }

// centred returns the Problem's θ as a vector.
func (d *design) centred(theta []float64) []float64 {
	x := make([]float64, d.dim())
	for k := range d.outputs {
		own := d.of(x, k)
		for a, j := range d.columns {
			own[d.first+a] = theta[(d.first+j)*d.outputs+k]
		}
		if d.first > 0 {
			own[0] = theta[k] + simd.Dot(d.centre, own)
		}
	}
	return x
}

// uncentre is the inverse of centred.
func (d *design) uncentre(theta, x []float64) {
	clear(theta)
	for k := range d.outputs {
		own := d.of(x, k)
		for a, j := range d.columns {
			theta[(d.first+j)*d.outputs+k] = own[d.first+a]
		}
		if d.first > 0 {
			theta[k] = own[0] - simd.Dot(d.centre, own)
		}
	}
}

// A slotRow is a row of a design.
type slotRow struct {
	leading []float64 // centred
	slots   []int     // the other non-zeros
	values  []float64
}

// read makes r row i of x. It reports false if that has a column which the design lacks.
func (d *design) read(r *slotRow, x *table.Table, i int) bool {
	r.leading, r.slots, r.values = r.leading[:0], r.slots[:0], r.values[:0]
	for _, centre := range d.centre {
		r.leading = append(r.leading, -centre)
	}
	if d.first > 0 {
		r.leading[0] = 1
	}
	for j, v := range x.NonZeros(i) {
		switch {
		case j >= len(d.slot) || d.slot[j] < 0:
			return false
		case int(d.slot[j]) < len(r.leading):
			r.leading[d.slot[j]] += v
		default:
			r.slots, r.values = append(r.slots, int(d.slot[j])), append(r.values, v)
		}
	}
	return true
}

func (r *slotRow) dot(x []float64) float64 {
	sum := simd.Dot(r.leading, x)
	for at, a := range r.slots {
		sum += r.values[at] * x[a]
	}
	return sum
}

func (r *slotRow) addTo(x []float64, factor float64) {
	simd.Axpy(factor, r.leading, x)
	for at, a := range r.slots {
		x[a] += factor * r.values[at]
	}
}

// addOuter adds factor·rrᵀ, as far as it fits, to the lower triangle of m.
func (r *slotRow) addOuter(m dense.Matrix, factor float64) {
	for a, v := range r.leading[:min(len(r.leading), m.N)] {
		simd.Axpy(factor*v, r.leading[:a+1], m.Row(a))
	}
	for at, a := range r.slots {
		if a >= m.N {
			continue
		}
		row, scaled := m.Row(a), factor*r.values[at]
		simd.Axpy(scaled, r.leading, row)
		for other, b := range r.slots {
			if b <= a {
				row[b] += scaled * r.values[other]
			}
		}
	}
}

// rowSums are the gradient and the Hessian of some rows' losses.
type rowSums struct {
	grad, diagonal []float64
	triangles      []dense.Matrix // of the design's block, for each pair of outputs l ≤ k
}

func (d *design) newRowSums() (s rowSums) {
	s.grad, s.diagonal = make([]float64, d.dim()), make([]float64, d.dim())
	for pair := 0; pair < d.outputs*(d.outputs+1)/2 && d.block > 0; pair++ {
		s.triangles = append(s.triangles, dense.NewMatrix(d.block))
	}
	return s
}

// addRow adds a row of that weight.
func (d *design) addRow(s *rowSums, r *slotRow, l *rowLoss, weight float64) {
	for k := range d.outputs {
		r.addTo(d.of(s.grad, k), weight*l.slope[k])
		diagonal, curvature := d.of(s.diagonal, k), weight*l.curvature[k]
		for a := d.block; a < len(r.leading); a++ {
			diagonal[a] += curvature * r.leading[a] * r.leading[a]
		}
		for at, a := range r.slots {
			diagonal[a] += curvature * r.values[at] * r.values[at]
		}
		if d.block == 0 || curvature == 0 {
			continue
		}
		triangles := s.triangles[k*(k+1)/2:]
		r.addOuter(triangles[k], curvature)
		for other, chance := range l.chances[:min(k, len(l.chances))] {
			r.addOuter(triangles[other], -weight*l.chances[k]*chance)
		}
	}
}

// add adds other rows' sums.
func (s *rowSums) add(other *rowSums) {
	simd.Axpy(1, other.grad, s.grad)
	for pair, m := range s.triangles {
		simd.Axpy(1, other.triangles[pair].Data, m.Data)
	}
}

// hessian returns that of the block, and the place in a vector of each of its parameters.
func (d *design) hessian(s *rowSums) (h dense.Matrix, places []int) {
	h = dense.NewMatrix(d.block * d.outputs)
	for i := range h.N {
		k, a := i/d.block, i%d.block
		places = append(places, k*d.slots+a)
		for j := range i + 1 {
			l, b := j/d.block, j%d.block
			h.Row(i)[j] = s.triangles[k*(k+1)/2+l].Row(max(a, b))[min(a, b)]
			h.Row(j)[i] = h.Row(i)[j]
		}
	}
	return h, places
}

// A histogram holds the weight of the sizes that share their exponent and the first eight bits after it.
type histogram []float64

const lostBits = 44

func newHistogram() histogram { return make(histogram, 1<<(63-lostBits)) }

func (h histogram) add(size, weight float64) { h[math.Float64bits(size)>>lostBits] += weight }

// median returns the middle of the median's bin. The weights sum to 1.
func (h histogram) median() float64 {
	bin := 0
	for below := h[0]; below < 0.5 && bin+1 < len(h); below += h[bin] {
		bin++
	}
	return math.Float64frombits(uint64(bin)<<lostBits | 1<<(lostBits-1))
}
