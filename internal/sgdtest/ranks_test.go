package sgdtest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

func TestRanksSum(t *testing.T) {
	var seen [3]bool
	Ranks(3, func(rank *Rank) {
		seen[rank.Rank()] = true
		for round := range 100 {
			x := []float64{float64(rank.Rank()), float64(round)}
			if err := rank.Sum(x); err != nil || !slices.Equal(x, []float64{0 + 1 + 2, float64(3 * round)}) {
				t.Errorf("round %d: rank %d got %v, %v", round, rank.Rank(), x, err)
			}
		}
		if rank.Size() != 3 || rank.Sums != 100 || rank.Words != 200 {
			t.Errorf("one of %d ranks counts %d sums of %d words", rank.Size(), rank.Sums, rank.Words)
		}
	})
	if seen != [3]bool{true, true, true} {
		t.Errorf("the ranks that ran are %v", seen)
	}
}

// In these tests, synctest turns a hang into a failure.

func TestRankThatLeavesFailsTheOthers(t *testing.T) {
	for _, early := range []int{0, 1} {
		synctest.Test(t, func(t *testing.T) {
			Ranks(2, func(rank *Rank) {
				if rank.Rank() != early {
					synctest.Wait() // until the other has left, or waits in Sum
				}
				if rank.Rank() == 1 {
					return
				}
				if err := rank.Sum([]float64{1}); !strings.Contains(fmt.Sprint(err), "rank 1 has left") {
					t.Errorf("with rank %d first, got %v", early, err)
				}
			})
		})
	}
}

func TestUnequalLengthsFailEveryRank(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		Ranks(3, func(rank *Rank) {
			err := rank.Sum(make([]float64, 1+rank.Rank()/2))
			if !strings.Contains(fmt.Sprint(err), "vectors of 1 and 2 numbers") {
				t.Errorf("rank %d got %v", rank.Rank(), err)
			}
		})
	})
}
