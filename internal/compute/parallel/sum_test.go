package parallel

import (
	"context"
	"math"
	"slices"
	"testing"
)

func TestSumAddsInOrder(t *testing.T) {
	term := func(part, j int) float64 { return math.Exp(20 * math.Sin(float64(7*part+j))) }
	add := func(vector []float64, part, _ int) float64 {
		for j := range vector {
			vector[j] += term(part, j)
		}
		return term(part, -1)
	}
	for _, workers := range []int{1, 2, 5} {
		pool := New(workers)
		defer pool.Close()
		sum := NewSum(pool)
		for _, size := range [][2]int{{0, 3}, {7, 0}, {7, 1}, {8, 100}, {waveRoom / 8, 23}, {3, 9}} {
			length, parts := size[0], size[1]
			want, wantNumber := slices.Repeat([]float64{1}, length), 0.0
			got := slices.Clone(want)
			for part := range parts {
				wantNumber += add(want, part, 0)
			}
			if number := sum.Run(t.Context(), got, parts, add); number != wantNumber || !slices.Equal(got, want) {
				t.Errorf("%d workers, %d parts of length %d: the bits differ", workers, parts, length)
			}
		}
		ctx, total := t.Context(), make([]float64, 5)
		if n := testing.AllocsPerRun(20, func() { sum.Run(ctx, total, 9, add) }); n > 0 {
			t.Errorf("%d workers: %v allocations", workers, n)
		}
	}
}

func TestSumHeedsItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	done := NewSum(nil).Run(ctx, nil, 100, func([]float64, int, int) float64 {
		cancel()
		return 1
	})
	if done != 1 {
		t.Errorf("%v parts were done", done)
	}
}
