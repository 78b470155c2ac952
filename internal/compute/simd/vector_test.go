package simd

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"golang.org/x/exp/constraints"
)

// A vectorCase calls a kernel on the first of five slices.
type vectorCase[T constraints.Float] struct {
	name   string
	slices int
	run    func(v [][]T)
}

func vectorCases[T constraints.Float]() []vectorCase[T] {
	step := &AdamStep[T]{Beta1: 0.9, Gain1: 0.1, Beta2: 0.8, Gain2: 0.2, Shrink: 0.99, Step: 0.3, Epsilon: 0.01}
	return []vectorCase[T]{
		{"Axpy", 2, func(v [][]T) { Axpy(0.3, v[0], v[1]) }},
		{"Scale", 1, func(v [][]T) { Scale(-1, v[0]) }},
		{"Exp", 2, func(v [][]T) { Exp(v[0], v[1]) }},
		{"Log", 2, func(v [][]T) { Log(v[0], v[1]) }},
		{"Lerp", 2, func(v [][]T) { Lerp(v[0], v[1], 0.3) }},
		{"Momentum", 3, func(v [][]T) { Momentum(v[0], v[1], v[2], 0.3, 0.9, false) }},
		{"Nesterov", 3, func(v [][]T) { Momentum(v[0], v[1], v[2], 0.3, 0.9, true) }},
		{"Adaptive", 3, func(v [][]T) { Adaptive(v[0], v[1], v[2], 0.9, 0.1, 0.3, 0.01) }},
		{"Coast", 3, func(v [][]T) { Coast(v[0], v[1], v[2], 0.5, 0.9, 0.8, 0.3, 0.01) }},
		{"Adam", 4, func(v [][]T) { Adam(v[0], v[1], v[2], v[3], nil, step) }},
		{"AMSGrad", 5, func(v [][]T) { Adam(v[0], v[1], v[2], v[3], v[4], step) }},
	}
}

func TestElementwise(t *testing.T) {
	eachVariant(t, testElementwise[float32], testElementwise[float64])
}

func testElementwise[T constraints.Float](t *testing.T) {
	for _, c := range vectorCases[T]() {
		t.Run(c.name, func(t *testing.T) {
			checkElementwise(t, c.slices, c.run)
			for short := 1; short < c.slices; short++ {
				v := filled[T](c.slices, 9, 1)
				v[short] = v[short][:8]
				if !panics(func() { c.run(v) }) {
					t.Errorf("slice %d was too short, yet accepted", short)
				}
			}
			if c.slices > 1 {
				v := filled[T](c.slices, 9, 1)
				v[1][8] = T(math.NaN())
				if c.run(v); c.name != "Axpy" && v[0][8] == v[0][8] {
					t.Error("a NaN was lost")
				}
			}
		})
	}
}

func filled[T constraints.Float](count, n int, value T) [][]T {
	v := make([][]T, count)
	for j := range v {
		for range n {
			v[j] = append(v[j], value)
		}
	}
	return v
}

func panics(f func()) (did bool) {
	defer func() { did = recover() != nil }()
	f()
	return false
}

func TestDot(t *testing.T) { eachVariant(t, testDot[float32], testDot[float64]) }

func testDot[T constraints.Float](t *testing.T) {
	checkTwin(t, 2, func(v [][]T) {
		if sum := Dot(v[0], v[1]); len(v[0]) > 0 {
			v[0][0] = sum
		} else if sum != 0 {
			t.Errorf("the empty sum is %v", sum)
		}
	})
}

func TestConvert(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		checkConvert[float32, float64](t)
		checkConvert[float64, float32](t)
		checkConvert[float64, float64](t)
	})
}

func checkConvert[D, S constraints.Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for n := range 70 {
		dst, x := guarded(t, make([]D, n), true), guarded(t, uniform[S](rng, n, -9, 9), true)
		Convert(dst, x)
		for i := range dst {
			if dst[i] != D(x[i]) {
				t.Fatalf("length %d: %v became %v", n, x[i], dst[i])
			}
		}
	}
}

func TestPrefetchNeverFaults(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		Prefetch([]int32(nil))
		for n := range 40 {
			Prefetch(guarded(t, make([]int32, n), true))
		}
	})
}

func TestStateDecaysToZero(t *testing.T) { eachVariant(t, testDecay[float32], testDecay[float64]) }

func testDecay[T constraints.Float](t *testing.T) {
	v, zero, theta := filled[T](6, 3, 1), make([]T, 3), make([]T, 3)
	step := &AdamStep[T]{Beta1: 0.75, Beta2: 0.75, Shrink: 0.75, Epsilon: 1}
	for range 3000 {
		Lerp(v[0], zero, 0.25)
		Momentum(theta, zero, v[1], 1, 0.75, false)
		Adaptive(theta, zero, v[2], 0.75, 1, 1, 1)
		Adam(v[3], zero, v[4], v[5], nil, step)
	}
	for j, x := range v {
		if x[2] != 0 {
			t.Errorf("state %d rests at %v", j, x[2])
		}
	}
}

func BenchmarkVector(b *testing.B) {
	b.Run("float32", benchmarkVector[float32])
	b.Run("float64", benchmarkVector[float64])
}

func benchmarkVector[T constraints.Float](b *testing.B) {
	dot := vectorCase[T]{"Dot", 2, func(v [][]T) { Dot(v[0], v[1]) }}
	for _, c := range append(vectorCases[T](), dot) {
		for _, n := range []int{2, 15, 100, 1000} {
			b.Run(fmt.Sprint(c.name, "/", n), func(b *testing.B) {
				v := filled[T](c.slices, n, 1.5)
				for b.Loop() {
					c.run(v)
				}
			})
		}
	}
}
