package loop

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/floats/scalar"

	"github.com/sgd/sgd/internal/data/table"
)

// An Identity is what makes a run this run, by the names that an error gives. It holds
// what the user asked for, and nothing that the library chose. A checkpoint is checked
// against the names that it has, so a later release may add some.
type Identity struct {
	// Facts must be equal.
	Facts map[string]string
	// Probes show how a part behaves, which is all that can be known of a function.
	// They must be equal but for the rounding of another kind of CPU.
	Probes map[string][]float64
	// Prints come from Fingerprint. They are probes in which no large value hides a small one.
	Prints map[string][]float64

	// Format1, if set, judges a checkpoint of format 1 by its sketch of the start and its F there,
	// for an objective that no longer has those probes.
	Format1 func(start []float64, value float64) bool
}

// NewIdentity returns one that says nothing yet.
func NewIdentity() Identity {
	return Identity{Facts: map[string]string{}, Probes: map[string][]float64{}, Prints: map[string][]float64{}}
}

// Fact records the values as they print.
func (id Identity) Fact(name string, values ...any) { id.Facts[name] = fmt.Sprintln(values...) }

func (id Identity) state() State {
	facts, probes, prints := State{}, State{}, State{}
	for name, fact := range id.Facts {
		facts[name] = []byte(fact)
	}
	for name, probe := range id.Probes {
		probes[name] = probe
	}
	for name, sums := range id.Prints {
		prints[name] = sums
	}
	return State{"facts": facts, "probes": probes, "prints": prints}
}

// savedIdentity returns the parts of id that the checkpoint has, as it has them.
func (id Identity) savedIdentity(saved map[string][]byte) Identity {
	was := NewIdentity()
	for name := range id.Facts {
		if fact, ok := saved["identity/facts/"+name]; ok {
			was.Facts[name] = string(fact)
		}
	}
	for name := range id.Probes {
		if probe, ok := floatsOf(saved, "identity/probes/"+name); ok {
			was.Probes[name] = probe
		}
	}
	return was
}

func floatsOf(saved map[string][]byte, name string) (values []float64, ok bool) {
	err := Decode(saved, State{name: &values})
	return values, err == nil
}

// check names the ways in which the saved run differs from this one.
func (id Identity) check(saved map[string][]byte, seed uint64) error {
	const tolerance = 1e-5
	alike := func(a, b float64) bool { return scalar.EqualWithinRel(a, b, tolerance) || !finite(a) && !finite(b) }
	was := id.savedIdentity(saved)
	if formatOf(saved) == 1 {
		was = id.format1Identity(saved, seed)
	}
	differ := map[string]bool{}
	if probe, _ := floatsOf(saved, "identity/objective or data"); id.Format1 != nil && len(probe) > 0 {
		if start, _ := floatsOf(saved, "identity/start"); !id.Format1(start, probe[len(probe)-1]) {
			differ["objective or data"] = true
		}
	}
	for name, fact := range id.Facts {
		if old, ok := was.Facts[name]; ok && old != fact {
			differ[name] = true
		}
	}
	for name, probe := range id.Probes {
		if old, ok := was.Probes[name]; ok && !floats.EqualFunc(old, probe, alike) {
			differ[name] = true
		}
	}
	for name, sums := range id.Prints {
		if old, ok := floatsOf(saved, "identity/prints/"+name); ok && !floats.EqualFunc(old, sums, samePrint) {
			differ[name] = true
		}
	}
	if len(differ) == 0 {
		return nil
	}
	return OtherRun(slices.Sorted(maps.Keys(differ)))
}

// An OtherRun lists the names by which a checkpoint is not this run's.
type OtherRun []string

func (o OtherRun) Error() string {
	return NotThisRun("differs in its %s", strings.Join(o, ", ")).Error()
}

// NotThisRun refuses the checkpoint of a run which does what the format says.
func NotThisRun(format string, args ...any) error {
	return fmt.Errorf("sgd: the checkpoint is of another run, which %s; delete it or use another", fmt.Sprintf(format, args...))
}

// A Digest is a hash of some numbers and their order.
type Digest uint64

// Add takes in the values.
func (d *Digest) Add(values ...float64) {
	for _, v := range values {
		*d = Digest(Hash(uint64(*d) ^ math.Float64bits(v)))
	}
}

// DigestRow returns that of row i of x, dense or sparse, and of the columns beside it, which may be nil.
func DigestRow(x *table.Table, i int, beside ...[]float64) Digest {
	var d Digest
	for j, v := range x.NonZeros(i) {
		d += Digest(Hash(math.Float64bits(v) + uint64(j)*Stride)) // a sum, as no term of it waits for another
	}
	for k, column := range beside {
		if column != nil {
			d.Add(float64(k), column[i])
		}
	}
	return d
}

// DigestRows is DigestRow for all of them, in their order.
func DigestRows(x *table.Table, beside ...[]float64) (d Digest) {
	for i := range x.Rows {
		d = Digest(Hash(uint64(d))) + DigestRow(x, i, beside...)
	}
	return d
}

// Fingerprint returns a few weighted sums of the values' logarithms. A change in the first
// nine digits of any value shows in them, whatever its size, and rounding does not.
func Fingerprint(vectors ...[]float64) []float64 {
	const mostSums = 256
	x := slices.Concat(vectors...)
	sums := make([]float64, min(len(x), mostSums))
	for j, v := range x {
		size := math.E // for a zero, or a value that is not finite
		if v != 0 && finite(v) {
			size = math.Log(math.Abs(v))
		}
		if v < 0 {
			size += math.Pi
		} else if v > 0 {
			size -= math.Pi
		}
		sums[j%mostSums] += size * (1 + Uniform(j))
	}
	return sums
}

func samePrint(a, b float64) bool { return scalar.EqualWithinAbsOrRel(a, b, 1e-9, 1e-13) }

// Uniform returns the jth of a fixed sequence of numbers that are spread over [0, 1).
func Uniform(j int) float64 {
	const bits = 24
	return float64(Hash(uint64(j))>>(64-bits)) / (1 << bits)
}

// Sketch returns three sums that tell vectors apart, and that rounding hardly changes.
func Sketch(x []float64) []float64 {
	sums := make([]float64, 3)
	for j, v := range x {
		if finite(v) {
			weight := Uniform(j)
			sums[0] += weight * math.Abs(v)
			sums[1] += (1 - weight) * math.Abs(v)
			sums[2] += max(v, 0)
		}
	}
	return sums
}
