// Package lazy shrinks, thresholds and averages a whole vector in constant time
// a step, so that a sparse step pays only for the coordinates that it changes.
package lazy

import (
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/floats"

	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/internal/objective"
)

// A Vector is an iterate θ and its running average. A step is one call of Tick,
// which does to every coordinate
//
//	average ← average + mix·(θ − average)
//	θ ← soft((1 − η·L2)·θ + δ, η·L1)
//
// and then the calls of Add that supply δ where it is not zero, or of Scatter.
//
// It stores z and rest, from which
//
//	θ       = scale·soft(z, L1·level)
//	average = keep·(rest + past(z))
//
// where past(z) is what the average would have gathered had z never changed. A
// Tick thus changes only scalars, which extends the scheme of Bottou (2012) to
// L1. Now and then it settles them into z and rest. When it does depends on the
// steps alone, so that reading never changes the bits.
type Vector struct {
	z, rest []float64 // rest is nil without an average
	keep    float64   // Π (1 − mix)

	l1     float64
	weight []float64 // each coordinate's factor on L1, or nil
	clocks []clock
	class  []int32 // each coordinate's clock, or nil

	floor         float64 // the least scale
	ticks, window int     // steps since settling, and the most, where there is an L1
}

const (
	tiny = 1e-100
	// The average loses as many digits as the scale has fallen.
	averageFloor = 1e-4
	minWindow    = 256
	// Past a few clocks, each costs a Tick as much as so many coordinates cost a dense step.
	freeClocks, clockCost = 8, 32
)

// New returns a Vector that starts at a copy of the iterates.
func New(from loop.Iterates, l1, l2 float64) *Vector {
	v := &Vector{z: slices.Clone(from.Theta), rest: slices.Clone(from.Average), keep: 1, l1: l1,
		clocks: []clock{{l2: l2, scale: 1}}, floor: tiny, window: max(from.Width(), minWindow)}
	if v.rest != nil {
		v.floor = averageFloor
	}
	return v
}

// NewWeighted is New with penalties for each coordinate, where nil means none.
// A Tick takes time in proportion to the number of distinct values in l2, so
// it returns nil if they are too many to gain anything.
func NewWeighted(from loop.Iterates, l1, l2 []float64) *Vector {
	v := New(from, 0, 0)
	if l1 != nil {
		v.l1, v.weight = 1, slices.Clone(l1)
	}
	if l2 != nil && slices.Min(l2) == slices.Max(l2) {
		v.clocks[0].l2 = l2[0]
	} else if l2 != nil {
		classes := map[float64]int32{}
		v.clocks, v.class = nil, make([]int32, len(l2))
		for j, l2 := range l2 {
			if _, ok := classes[l2]; !ok {
				classes[l2] = int32(len(v.clocks))
				v.clocks = append(v.clocks, clock{l2: l2, scale: 1})
			}
			v.class[j] = classes[l2]
			if len(classes) > freeClocks+len(v.z)/clockCost {
				return nil
			}
		}
		v.window = max(from.Width()/len(v.clocks), minWindow)
	}
	return v
}

// Tick begins a step of size eta, which has the share mix in the average.
func (v *Vector) Tick(eta, mix float64) {
	keep := v.keep * (1 - mix)
	due := keep < tiny || v.ticks == v.window
	for k := range v.clocks {
		due = due || v.clocks[k].scale*(1-eta*v.clocks[k].l2) < v.floor
	}
	if due {
		v.settle(eta, mix)
		return
	}
	v.keep = keep
	for k := range v.clocks {
		c := &v.clocks[k]
		if v.rest != nil {
			share := mix * c.scale / keep
			c.share += share
			if v.l1 > 0 {
				c.record(share)
			}
		}
		c.scale *= 1 - eta*c.l2
		if v.l1 > 0 {
			c.before, c.level = c.level, c.level+eta/c.scale
		}
	}
	if v.l1 > 0 {
		v.ticks++
	}
}

// settle is a Tick that visits every coordinate and restarts the clocks.
func (v *Vector) settle(eta, mix float64) {
	v.Read(v.z, v.rest)
	for j, a := range v.rest {
		v.rest[j] = (1-mix)*a + mix*v.z[j]
	}
	for j := range v.z {
		v.z[j] *= 1 - eta*v.clock(j).l2
	}
	v.keep, v.ticks = 1, 0
	for k := range v.clocks {
		v.clocks[k].reset()
		v.clocks[k].level = eta
	}
}

// uniform reports whether θ is just a multiple of z.
func (v *Vector) uniform() bool { return v.l1 == 0 && v.class == nil }

func (v *Vector) clock(j int) *clock {
	if v.class == nil {
		return &v.clocks[0]
	}
	return &v.clocks[v.class[j]]
}

func (v *Vector) l1At(j int) float64 {
	if v.weight == nil {
		return v.l1
	}
	return v.l1 * v.weight[j]
}

// Gather sets theta[j] to θⱼ for each j in the support.
func (v *Vector) Gather(theta []float64, support []int) {
	if v.uniform() {
		z, _, scale, _ := v.Raw()
		for _, j := range support {
			theta[j] = scale * z[j]
		}
		return
	}
	for _, j := range support {
		c, z := v.clock(j), v.z[j]
		if v.l1 > 0 {
			z = objective.Shrink(z, v.l1At(j)*c.level)
		}
		theta[j] = c.scale * z
	}
}

// Scatter makes theta[j] the outcome of this step for each j in the support.
// Unless it is nil, weight[j] replaces the coordinate's factor on L1.
func (v *Vector) Scatter(theta, weight []float64, support []int) {
	if v.uniform() {
		z, rest, scale, share := v.Raw()
		inverse := 1 / scale
		for _, j := range support {
			next := theta[j] * inverse
			if rest != nil {
				rest[j] += share * (z[j] - next)
			}
			z[j] = next
		}
		return
	}
	for _, j := range support {
		c, old := v.clock(j), v.z[j]
		z := theta[j] / c.scale
		if v.l1 > 0 {
			oldL1 := v.l1At(j)
			if weight != nil {
				v.weight[j] = weight[j]
			}
			z = unsoft(z, v.l1At(j)*c.level)
			if v.rest != nil {
				v.rest[j] += c.past(old, oldL1) - c.past(z, v.l1At(j))
			}
		} else if v.rest != nil {
			v.rest[j] += c.share * (old - z)
		}
		v.z[j] = z
	}
}

// Raw opens up a Vector from New. Without an L1, θ = scale·z, and to add δ is to add
// δ/scale to z and, unless rest is nil, −share·δ/scale to rest.
func (v *Vector) Raw() (z, rest []float64, scale, share float64) {
	return v.z, v.rest, v.clocks[0].scale, v.clocks[0].share
}

// Ticks is Tick for the steps of a sweep, on a Vector from New that lacks an L1 or an
// average. It fills in their Scales and their Shares or Thresholds. It stops before
// a step that would settle, and returns the number taken.
func (v *Vector) Ticks(s *simd.Sweep) (steps int) {
	c, eta, mix, scales := &v.clocks[0], s.Eta, s.Mix, s.Scales
	if v.l1 > 0 {
		eta = eta[:min(len(eta), v.window-v.ticks)]
	}
	scale, keep, share := c.scale, v.keep, c.share
	scales[0] = scale
	for k, eta := range eta {
		next := scale * (1 - eta*c.l2)
		if next < v.floor {
			break
		}
		if mix != nil {
			if keep*(1-mix[k]) < tiny {
				break
			}
			keep *= 1 - mix[k]
			share += mix[k] * scale / keep
			s.Shares[k] = share
		}
		scale, scales[k+1], steps = next, next, k+1
	}
	c.scale, v.keep, c.share = scale, keep, share
	for k := 0; k < steps && v.l1 > 0; k++ {
		s.Thresholds[k] = v.l1 * c.level
		c.before, c.level = c.level, c.level+eta[k]/scales[k+1]
		v.ticks++
	}
	return steps
}

// Average returns the average of θⱼ.
func (v *Vector) Average(j int) float64 {
	return v.keep * (v.rest[j] + v.clock(j).past(v.z[j], v.l1At(j)))
}

// ShiftAverage adds to the average of θⱼ.
func (v *Vector) ShiftAverage(j int, by float64) { v.rest[j] += by / v.keep }

// Product adds xᵀW to sums, where x is sparse and W is θ/scale as a matrix of
// len(sums) columns. It needs a Vector from New.
func (v *Vector) Product(sums []float64, index []int32, x []float64) {
	c, x := &v.clocks[0], x[:len(index)]
	threshold := v.l1 * c.level
	for k := range sums {
		z, sum := v.z[k:], 0.0
		for at, j := range index {
			sum += x[at] * objective.Shrink(z[int(j)*len(sums)], threshold)
		}
		sums[k] += sum
	}
}

// Add adds x·aᵀ to δ/scale, as a matrix like that of Product.
func (v *Vector) Add(a []float64, index []int32, x []float64) {
	c, x := &v.clocks[0], x[:len(index)]
	z, rest, threshold := v.z, v.rest, v.l1*c.before
	for k := range a {
		for at, j := range index {
			j := int(j)*len(a) + k
			old := z[j]
			next := objective.Shrink(old, threshold) + a[k]*x[at]
			next += math.Copysign(threshold, next)
			z[j] = next
			if rest != nil {
				rest[j] += c.past(old, v.l1) - c.past(next, v.l1)
			}
		}
	}
}

// Read copies out θ and, unless average is nil, the average.
func (v *Vector) Read(theta, average []float64) {
	if z, rest, scale, share := v.Raw(); v.uniform() {
		for j := range average {
			average[j] = v.keep * (rest[j] + share*z[j])
		}
		floats.ScaleTo(theta, scale, z)
		return
	}
	for j, z := range v.z {
		if average != nil {
			average[j] = v.Average(j)
		}
		c := v.clock(j)
		theta[j] = c.scale * objective.Shrink(z, v.l1At(j)*c.level)
	}
}

// State names the variables that a checkpoint saves.
func (v *Vector) State() loop.State {
	state := loop.State{"z": v.z, "rest": v.rest, "keep": &v.keep, "weight": v.weight, "ticks": &v.ticks}
	for k := range v.clocks {
		state["clock"+strconv.Itoa(k)] = v.clocks[k].state()
	}
	return state
}
