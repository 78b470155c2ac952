package simd

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRunTasks(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		rng := rand.New(rand.NewPCG(1, 2))
		// operand returns small whole numbers, so that sums are exact and some are equal.
		operand := func(g *Grid, strides *[3]int, moves bool) []float64 {
			size := 1
			for loop := 2; loop >= 0; loop-- {
				if moves || rng.IntN(3) > 0 {
					strides[loop], size = size, size*g.Length[loop]
				}
			}
			x := make([]float64, size)
			for k := range x {
				x[k] = float64(rng.IntN(7) - 3)
			}
			return guarded(t, x, rng.IntN(2) == 0)
		}
		for trial := range 4000 {
			op, g := Operation(trial%int(Keep+1)), Grid{Length: [3]int{1 + rng.IntN(3), 1 + rng.IntN(3), 1 + rng.IntN(40)}}
			got := operand(&g, &g.Dst, op != AddProduct)
			a, b := operand(&g, &g.A, g.Dst[2] == 0), operand(&g, &g.B, false)
			a[rng.IntN(len(a))], b[rng.IntN(len(b))] = []float64{1, math.NaN()}[rng.IntN(2)], []float64{1, math.NaN()}[rng.IntN(2)]
			got = append(got, 7)
			want := slices.Clone(got)
			var task, twin Task
			task.Set(op, got, a, b, &g)
			twin.Set(op, want, a, b, &g)
			RunTasks([]Task{task, task})
			runTasksGo([]Task{twin, twin})
			if !slices.EqualFunc(got, want, func(x, y float64) bool { return x == y || math.IsNaN(x) && math.IsNaN(y) }) {
				t.Fatalf("operation %d on %v: got %v, want %v", op, g, got, want)
			}
		}
	})
}

func TestPickAndScatter(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		rng, places := rand.New(rand.NewPCG(1, 2)), []int{3, 0, 3, 50, 7}
		for width := 1; width < 40; width++ {
			table := guarded(t, uniform[float64](rng, 50+width, -1, 1), true)
			got, want := make([]float64, len(places)*width+1), make([]float64, len(places)*width+1)
			Pick(got, table, places, width)
			pickGo(want, table, places, width)
			gotTable, wantTable := guarded(t, table, true), slices.Clone(table)
			Scatter(gotTable, got, places, width)
			scatterGo(wantTable, want, places, width)
			if !slices.Equal(got, want) || !slices.Equal(gotTable, wantTable) {
				t.Fatalf("width %d: picked %v and scattered %v, want %v and %v", width, got, gotTable, want, wantTable)
			}
		}
	})
}
