package sgdtest

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"gonum.org/v1/gonum/floats"
)

// A Rank is one goroutine's end of an sgd.Cluster inside one process.
type Rank struct {
	rank  int
	links [][]chan []float64 // from each rank to each
	err   error              // of a Sum, after which all fail
	// Sums and Words count this rank's calls of Sum, and the numbers in them.
	Sums, Words int
}

// Ranks calls f on each of size goroutines, and waits for them all. A rank that
// leaves while another waits for it, or sums a vector of another length, makes
// Sum fail rather than hang.
func Ranks(size int, f func(rank *Rank)) {
	links := make([][]chan []float64, size)
	for from := range links {
		for range size {
			links[from] = append(links[from], make(chan []float64, 2)) // a rank is at most one Sum ahead of another
		}
	}
	var ranks sync.WaitGroup
	for rank := range size {
		ranks.Go(func() {
			for _, link := range links[rank] {
				defer close(link)
			}
			f(&Rank{rank: rank, links: links})
		})
	}
	ranks.Wait()
}

func (r *Rank) Rank() int { return r.rank }
func (r *Rank) Size() int { return len(r.links) }

func (r *Rank) Sum(x []float64) error {
	r.Sums, r.Words = r.Sums+1, r.Words+len(x)
	own := slices.Clone(x)
	for to := 0; to < r.Size() && r.err == nil; to++ {
		r.links[r.rank][to] <- own
	}
	clear(x)
	for from := 0; from < r.Size() && r.err == nil; from++ {
		switch part, open := <-r.links[from][r.rank]; {
		case !open:
			r.err = fmt.Errorf("sgdtest: rank %d has left", from)
		case len(part) != len(x):
			r.err = fmt.Errorf("sgdtest: ranks sum vectors of %d and %d numbers", min(len(x), len(part)), max(len(x), len(part)))
		default:
			floats.Add(x, part)
		}
	}
	return r.err
}

// LoopbackMPI returns the flags with which Open MPI's mpirun starts ranks of one thread, over TCP on loopback.
func LoopbackMPI(ranks int) []string {
	return strings.Fields(fmt.Sprintf("--allow-run-as-root -np %d --oversubscribe --bind-to none --host localhost "+
		"--mca plm isolated --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo --mca pml ob1 --mca btl self,tcp "+
		"-x GOMAXPROCS=1", ranks))
}
