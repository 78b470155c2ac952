package check

import (
	"fmt"
	"math"
	"testing"
	"time"
)

func TestBounds(t *testing.T) {
	for v, want := range map[float64][3]bool{ // as a fraction, a positive number and a size
		-1: {}, 0: {true, false, true}, 0.5: {true, true, true}, 1: {false, true, true}, math.Inf(1): {}, math.NaN(): {},
	} {
		if got := [3]bool{Fraction("x", v) == nil, Positive("x", v) == nil, Size("x", v) == nil}; got != want {
			t.Errorf("%v: got %v, want %v", v, got, want)
		}
	}
}

func TestIsNilSeesThroughAnInterface(t *testing.T) {
	if !IsNil(nil) || !IsNil((*int)(nil)) || !IsNil((func())(nil)) || IsNil(0) || IsNil(new(0)) {
		t.Error("wrong")
	}
}

func TestOwnRefusesInheritedMethods(t *testing.T) {
	type embeds struct{ time.Duration }
	for _, c := range []struct {
		v   any
		own bool
	}{
		{time.Second, true}, {new(time.Second), true},
		{embeds{}, false}, {&embeds{}, false}, {struct{ embeds }{}, false}, {struct{ fmt.Stringer }{}, false}, {1, false}, {nil, false},
	} {
		if _, own := Own[fmt.Stringer](c.v); own != c.own {
			t.Errorf("%T: got %v", c.v, own)
		}
	}
}
