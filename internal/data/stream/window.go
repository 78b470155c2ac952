// Package stream holds the rows of a stream between their arrival and their steps.
package stream

import (
	"math/rand/v2"
)

// A Window numbers the rows that wait for their steps. It fills, is sealed, and
// then empties. The batches and their order do not depend on how rows arrive.
type Window struct {
	order  []int
	done   int
	sealed bool
}

// Len returns the number of rows.
func (w *Window) Len() int { return len(w.order) }

// Fill takes in up to n rows, and returns how many. The window is full at the
// largest multiple of least that they reach, up to most.
func (w *Window) Fill(n, least, most int) (taken int, full bool) {
	size := max(least, min(w.Len()+n, most)/least*least)
	taken = min(n, size-w.Len())
	for range taken {
		w.order = append(w.order, len(w.order))
	}
	return taken, w.Len() == size
}

// Seal ends the filling. Unless the key is zero, it shuffles the rows by it.
func (w *Window) Seal(key uint64) {
	if !w.sealed && key != 0 {
		rand.New(rand.NewPCG(key, 0)).Shuffle(w.Len(), func(i, j int) { w.order[i], w.order[j] = w.order[j], w.order[i] })
	}
	w.sealed = w.Len() > 0
}

// Left returns the number of rows that Next has yet to give.
func (w *Window) Left() int { return w.Len() - w.done }

// Sealed reports whether there are rows for Next.
func (w *Window) Sealed() bool { return w.sealed }

// Next returns up to n rows of a sealed window. After the last, it can fill again.
func (w *Window) Next(n int) []int {
	rows := w.order[w.done:min(w.done+n, w.Len())]
	w.done += len(rows)
	if w.done == w.Len() {
		*w = Window{order: w.order[:0]}
	}
	return rows
}

// State names what a checkpoint saves.
func (w *Window) State() map[string]any {
	return map[string]any{"order": &w.order, "done": &w.done, "sealed": &w.sealed}
}
