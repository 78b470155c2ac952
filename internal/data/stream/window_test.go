package stream

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestWindowFillsToAMultiple(t *testing.T) {
	for _, c := range []struct {
		held, n, taken int
		full           bool
	}{{0, 0, 0, false}, {0, 3, 3, false}, {0, 4, 4, true}, {0, 11, 8, true}, {0, 99, 12, true}, {3, 1, 1, true}, {3, 6, 5, true}} {
		const least, most = 4, 14
		var w Window
		w.Fill(c.held, least, most)
		if taken, full := w.Fill(c.n, least, most); taken != c.taken || full != c.full || w.Len() != c.held+c.taken {
			t.Errorf("%+v: took %d, to hold %d; full: %v", c, taken, w.Len(), full)
		}
	}
}

// drain returns the rows of a sealed window, in batches of a size.
func drain(w *Window, size int) (batches [][]int) {
	for w.Sealed() {
		batches = append(batches, slices.Clone(w.Next(size)))
	}
	return batches
}

func TestWindowEmptiesAndFillsAgain(t *testing.T) {
	var w Window
	for range 2 {
		w.Seal(0)
		if w.Sealed() || w.Len() != 0 {
			t.Fatalf("an empty window has %d rows; sealed: %v", w.Len(), w.Sealed())
		}
		w.Fill(5, 8, 8)
		w.Seal(0)
		if got := drain(&w, 2); !slices.EqualFunc(got, [][]int{{0, 1}, {2, 3}, {4}}, slices.Equal) {
			t.Errorf("the batches are %v", got)
		}
	}
}

func TestWindowOrderDependsOnlyOnTheKey(t *testing.T) {
	const n = 50
	rng := rand.New(rand.NewPCG(1, 1))
	order := func(key uint64) []int {
		var w Window
		for full := false; !full; {
			_, full = w.Fill(rng.IntN(20), n, n)
		}
		w.Seal(key)
		first := slices.Clone(w.Next(1 + rng.IntN(n-1)))
		w.Seal(rng.Uint64()) // which comes too late
		return append(first, slices.Concat(drain(&w, 7)...)...)
	}
	plain, shuffled := order(0), order(1)
	if len(plain) != n || slices.Equal(shuffled, plain) || !slices.Equal(slices.Sorted(slices.Values(shuffled)), plain) {
		t.Errorf("%v is no shuffle of %v", shuffled, plain)
	}
	if same, other := order(1), order(2); !slices.Equal(same, shuffled) || slices.Equal(other, shuffled) {
		t.Errorf("the keys 1, 1 and 2 gave\n%v\n%v\n%v", shuffled, same, other)
	}
}

func TestWindowGoesOnFromItsState(t *testing.T) {
	var w, resumed Window
	w.Fill(20, 20, 20)
	w.Seal(1)
	w.Next(6)
	copyState(t, resumed.State(), w.State())
	if got, want := drain(&resumed, 3), drain(&w, 3); !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %v, want %v", got, want)
	}
}
