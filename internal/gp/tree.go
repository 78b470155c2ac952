package gp

import (
	"context"
	"math"
	"slices"
)

// A tree is a k-d tree that halves the longest side of each cell.
type tree struct {
	points    Rows    // in the order of the leaves
	ids       []int32 // the row that each point came from
	nodes     []node  // in preorder
	low, high []float64
}

type node struct {
	start, end   int32   // its points
	axis, second int32   // second is 0 in a leaf; the first child is the next node
	below, above float64 // on the axis: the first child's greatest value, and the second's least
}

const leafSize = 24

// newTree returns a tree that must not be searched if ctx has ended.
func newTree(ctx context.Context, points Rows) *tree {
	dim := points.Cols
	t := &tree{points: Rows{slices.Clone(points.Data), dim}, ids: make([]int32, points.Len())}
	for i := range t.ids {
		t.ids[i] = int32(i)
	}
	t.low, t.high = make([]float64, dim), make([]float64, dim)
	t.grow(ctx, 0, len(t.ids))
	points.bounds(t.low, t.high)
	return t
}

// grow adds the subtree of some points, with low and high for scratch space.
func (t *tree) grow(ctx context.Context, start, end int) {
	self, dim := len(t.nodes), t.points.Cols
	t.nodes = append(t.nodes, node{start: int32(start), end: int32(end)})
	if end-start <= leafSize || ctx.Err() != nil {
		return
	}
	Rows{t.points.Data[start*dim : end*dim], dim}.bounds(t.low, t.high)
	axis := 0
	for d := range dim {
		if t.high[d]-t.low[d] > t.high[axis]-t.low[axis] {
			axis = d
		}
	}
	cut := (t.low[axis] + t.high[axis]) / 2
	middle, below, above := (start+end)/2, cut, cut // for points that all coincide
	if cut > t.low[axis] {
		middle, below, above = t.partition(start, end, axis, cut)
	}
	t.grow(ctx, start, middle)
	n := &t.nodes[self]
	n.axis, n.second, n.below, n.above = int32(axis), int32(len(t.nodes)), below, above
	t.grow(ctx, middle, end)
}

// partition moves the points that are below the cut to the front.
func (t *tree) partition(start, end, axis int, cut float64) (middle int, below, above float64) {
	data, dim := t.points.Data, t.points.Cols
	middle = start
	for i := start; i < end; i++ {
		a, b := data[i*dim:][:dim], data[middle*dim:][:dim]
		step := count(a[axis] < cut)
		for d := range a {
			a[d], b[d] = b[d], a[d]
		}
		t.ids[i], t.ids[middle] = t.ids[middle], t.ids[i]
		middle += step
	}
	below, above = math.Inf(-1), math.Inf(1)
	for i := start; i < middle; i++ {
		if v := data[i*dim+axis]; v > below {
			below = v
		}
	}
	for i := middle; i < end; i++ {
		if v := data[i*dim+axis]; v < above {
			above = v
		}
	}
	return middle, below, above
}

// count is 1 for true. It compiles to no branch.
func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

// A search holds one goroutine's state for queries of trees.
type search struct {
	tree    *tree
	query   []float64
	bound   float64   // the squared distance at which points are of no interest
	offsets []float64 // squared, from the query to the current cell along each axis
	squares [leafSize]float64
	found   []neighbour
}

// within calls leaf with the place and the squared distances of each run of points
// that may hold one nearer than √bound, near runs first. It may lower s.bound.
func (s *search) within(t *tree, query []float64, bound float64, leaf func(start int, squares []float64)) {
	s.tree, s.query, s.bound, s.offsets = t, query, bound, s.offsets[:0]
	var sum float64
	for d, v := range query {
		offset := 0.0
		if v < t.low[d] || v > t.high[d] {
			offset = max(t.low[d]-v, v-t.high[d])
		}
		s.offsets = append(s.offsets, offset*offset)
		sum += offset * offset
	}
	s.visit(0, sum, leaf)
}

// visit searches a node whose cell is at the given squared distance.
func (s *search) visit(i int32, distance float64, leaf func(int, []float64)) {
	n := &s.tree.nodes[i]
	if n.second == 0 {
		leaf(int(n.start), s.measure(int(n.start), int(n.end)))
		return
	}
	v := s.query[n.axis]
	near, far, offset := i+1, n.second, n.above-v
	if v-n.below > offset {
		near, far, offset = far, near, v-n.below
	}
	s.visit(near, distance, leaf)
	old := s.offsets[n.axis]
	if distance += offset*offset - old; distance < s.bound {
		s.offsets[n.axis] = offset * offset
		s.visit(far, distance, leaf)
		s.offsets[n.axis] = old
	}
}

// measure returns the squared distances from the query to a leaf's points.
func (s *search) measure(start, end int) []float64 {
	squares, q := s.squares[:end-start], s.query
	points := s.tree.points.Data[start*len(q):]
	if len(q) == 2 {
		x, y := q[0], q[1]
		for i := range squares {
			dy, dx := points[2*i+1]-y, points[2*i]-x
			squares[i] = dx*dx + dy*dy
		}
		return squares
	}
	for i := range squares {
		squares[i] = squaredDistance(q, points[i*len(q):])
	}
	return squares
}

func squaredDistance(a, b []float64) (sum float64) {
	for d, v := range b[:len(a)] {
		sum += (v - a[d]) * (v - a[d])
	}
	return sum
}

// A neighbour is the high half of a point's squared distance, and then its id,
// so that neighbours compare by distance, to a millionth.
type neighbour uint64

const idBits = 1<<32 - 1

func (n neighbour) id() int32 { return int32(n & idBits) }

// nearest returns the k points nearest to the query among those whose ids are
// below limit, in no order. The next query overwrites them.
func (s *search) nearest(t *tree, query []float64, k, limit int) []neighbour {
	found, n := slices.Grow(s.found[:0], 2*k+leafSize)[:2*k+leafSize], 0
	s.found = found
	s.within(t, query, math.Inf(1), func(start int, squares []float64) {
		ids, bound, m := t.ids[start:][:len(squares)], math.Float64bits(s.bound), n
		for i, square := range squares {
			bits := math.Float64bits(square)
			found[m] = neighbour(bits&^idBits | uint64(ids[i]))
			m += count(bits < bound) & count(int(ids[i]) < limit)
		}
		if n = m; n >= 2*k || n >= k && math.IsInf(s.bound, 1) {
			selectLeast(found[:n], k)
			n, s.bound = k, math.Float64frombits(uint64(found[k-1]&^idBits))
		}
	})
	if n > k {
		selectLeast(found[:n], k)
	}
	return found[:min(n, k)]
}

// selectLeast moves the k least of some distinct keys to the front, the greatest
// of them last.
func selectLeast(keys []neighbour, k int) {
	for len(keys) > 1 {
		last := len(keys) - 1
		pivot := keys[k-1]
		keys[k-1] = keys[last]
		less := 0
		for i, key := range keys[:last] {
			keys[i], keys[less] = keys[less], key
			less += count(key < pivot)
		}
		keys[last], keys[less] = keys[less], pivot
		switch {
		case less >= k:
			keys = keys[:less]
		case less < k-1:
			keys, k = keys[less+1:], k-less-1
		default:
			return
		}
	}
}
