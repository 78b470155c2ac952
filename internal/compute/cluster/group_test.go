package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/sgdtest"
)

var errKnown, errUnknown = errors.New("known"), errors.New("unknown")

func onRanks(size int, f func(g *cluster.Group)) {
	sgdtest.Ranks(size, func(rank *sgdtest.Rank) { f(cluster.New(rank, errKnown)) })
}

// multiples returns unit, 2·unit, …, n·unit.
func multiples(n, unit int) []float64 {
	x := make([]float64, n)
	for i := range x {
		x[i] = float64((i + 1) * unit)
	}
	return x
}

// Short vectors ride in the frame, and long ones take a second round.
func TestSumOfAnyLength(t *testing.T) {
	for n, rounds := range map[int]int{0: 1, 1: 1, 255: 1, 256: 2, 257: 2, 10_000: 2} {
		sgdtest.Ranks(3, func(rank *sgdtest.Rank) {
			x := multiples(n, rank.Rank()+1)
			err := cluster.New(rank).Sum(x)
			if err != nil || !slices.Equal(x, multiples(n, 1+2+3)) || rank.Sums != rounds {
				t.Errorf("%d numbers, rank %d: %d rounds gave %v, %v", n, rank.Rank(), rank.Sums, x[:min(n, 5)], err)
			}
		})
	}
}

func TestGatherOfUnequalLengths(t *testing.T) {
	for _, lengths := range [][]int{{0, 0}, {3}, {2, 0, 5}, {0, 1000, 1, 300}} {
		var want [][]float64
		for rank, n := range lengths {
			want = append(want, multiples(n, rank+1))
		}
		onRanks(len(lengths), func(g *cluster.Group) {
			got, err := g.Gather(want[g.Rank()])
			if err := g.Finish(err); err != nil || !slices.EqualFunc(got, want, slices.Equal) {
				t.Errorf("lengths %v: rank %d got %v, %v", lengths, g.Rank(), got, err)
			}
		})
	}
}

func TestGatherBytes(t *testing.T) {
	want := [][]byte{[]byte("θ"), nil, {0, 255, 128}}
	onRanks(len(want), func(g *cluster.Group) {
		if got, err := g.GatherBytes(want[g.Rank()]); err != nil || !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("rank %d got %v, %v", g.Rank(), got, err)
		}
	})
}

func TestFailureReachesEveryRankInAnyCall(t *testing.T) {
	for name, call := range map[string]func(*cluster.Group) error{
		"short sum": func(g *cluster.Group) error { return g.Sum(multiples(3, 1)) },
		"long sum":  func(g *cluster.Group) error { return g.Sum(multiples(1000, 1)) },
		"gather":    func(g *cluster.Group) error { _, err := g.Gather(multiples(1000, 1)); return err },
		"finish":    func(g *cluster.Group) error { return g.Finish(nil) },
	} {
		onRanks(4, func(g *cluster.Group) {
			var err error
			if g.Rank() < 2 {
				err = call(g)
			} else {
				err = g.Finish(fmt.Errorf("θ%d is bad", g.Rank()))
			}
			for _, got := range []error{err, call(g), g.Finish(errUnknown)} { // the first failure lasts
				if want := "θ2 is bad (on rank 2)"; fmt.Sprint(got) != want {
					t.Errorf("%s: rank %d got %v, want %s", name, g.Rank(), got, want)
				}
			}
		})
	}
}

func TestKnownErrorsMatchOnEveryRank(t *testing.T) {
	causes := []error{context.Canceled, context.DeadlineExceeded, errKnown, errUnknown}
	for _, cause := range causes {
		onRanks(3, func(g *cluster.Group) {
			var own error
			if g.Rank() == 1 {
				own = fmt.Errorf("step 7: %w", cause)
			}
			err := g.Finish(own)
			for _, target := range causes {
				want := target == cause && (cause != errUnknown || own != nil)
				if errors.Is(err, target) != want {
					t.Errorf("rank %d: errors.Is(%q, %q) is %v", g.Rank(), err, target, !want)
				}
			}
		})
	}
}

func TestLostRankIsAnError(t *testing.T) {
	onRanks(3, func(g *cluster.Group) {
		if g.Rank() == 0 {
			return
		}
		if err := g.Sum([]float64{1}); err == nil || g.Finish(nil) != err {
			t.Errorf("rank %d got %v, and then %v", g.Rank(), err, g.Finish(nil))
		}
	})
}

func TestNilGroupIsOneMachine(t *testing.T) {
	g, x := cluster.New(nil), []float64{1, 2}
	if g != nil || g.Rank() != 0 || g.Size() != 1 {
		t.Fatalf("got %v, rank %d of %d", g, g.Rank(), g.Size())
	}
	if err := g.Sum(x); err != nil || !slices.Equal(x, []float64{1, 2}) {
		t.Errorf("Sum gave %v, %v", x, err)
	}
	if parts, err := g.Gather(x); err != nil || len(parts) != 1 || !slices.Equal(parts[0], x) {
		t.Errorf("Gather gave %v, %v", parts, err)
	}
	if g.Finish(nil) != nil || g.Finish(errUnknown) != errUnknown {
		t.Error("Finish changed the outcome")
	}
}

// The test's transport fails with another error if it is given vectors of two lengths.
func TestRanksOutOfStepNeverReachTheTransport(t *testing.T) {
	const finish = -1
	for _, lengths := range [][]int{{3, 4}, {1000, 1001}, {2, 1000}, {1000, 999, 1001}, {300, 300 + 1<<16}, {0, finish}, {finish, 500, 500}} {
		onRanks(len(lengths), func(g *cluster.Group) {
			var err error
			if n := lengths[g.Rank()]; n != finish {
				err = g.Sum(multiples(n, 1))
			}
			if err = g.Finish(err); !strings.Contains(fmt.Sprint(err), "out of step") {
				t.Errorf("lengths %v: rank %d got %v", lengths, g.Rank(), err)
			}
		})
	}
}

func TestBroadcast(t *testing.T) {
	onRanks(3, func(g *cluster.Group) {
		a, b := multiples(2, g.Rank()+1), multiples(300, g.Rank()+2)
		if err := g.Broadcast(a, nil, b); err != nil || !slices.Equal(a, multiples(2, 1)) || !slices.Equal(b, multiples(300, 2)) {
			t.Errorf("rank %d got %v, %v", g.Rank(), a, err)
		}
	})
}
