package loop

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/floats/scalar"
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
}

// NewIdentity returns one that says nothing yet.
func NewIdentity() Identity { return Identity{map[string]string{}, map[string][]float64{}} }

// Fact records the values as they print.
func (id Identity) Fact(name string, values ...any) { id.Facts[name] = fmt.Sprintln(values...) }

func (id Identity) state() State {
	facts, probes := State{}, State{}
	for name, fact := range id.Facts {
		facts[name] = []byte(fact)
	}
	for name, probe := range id.Probes {
		probes[name] = probe
	}
	return State{"facts": facts, "probes": probes}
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
	if len(differ) == 0 {
		return nil
	}
	names := strings.Join(slices.Sorted(maps.Keys(differ)), ", ")
	return fmt.Errorf("sgd: the checkpoint is of another run, which differs in its %s; delete it or use another", names)
}

// A Digest is a hash of some numbers and their order.
type Digest uint64

// Add takes in the values.
func (d *Digest) Add(values ...float64) {
	for _, v := range values {
		*d = Digest(Hash(uint64(*d) ^ math.Float64bits(v)))
	}
}

// Sketch returns three sums that tell vectors apart, and that rounding hardly changes.
func Sketch(x []float64) []float64 {
	const bits = 24 // in each weight
	sums := make([]float64, 3)
	for j, v := range x {
		if finite(v) {
			weight := float64(Hash(uint64(j))>>(64-bits)) / (1 << bits)
			sums[0] += weight * math.Abs(v)
			sums[1] += (1 - weight) * math.Abs(v)
			sums[2] += max(v, 0)
		}
	}
	return sums
}
