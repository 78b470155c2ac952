package sgd

import "github.com/sgd/sgd/internal/cluster"

// A Cluster joins the processes of a data-parallel job, each of which holds a
// shard of the rows. Package mpi provides one.
type Cluster interface {
	Rank() int // this process's number, in [0, Size)
	Size() int // the number of processes
	// Sum replaces x with its sum over all ranks, the same bits on each.
	// All ranks call it together, with vectors of one length.
	Sum(x []float64) error
}

func newGroup(c Cluster) *cluster.Group { return cluster.New(c, ErrDiverged, ErrNotConverged) }
