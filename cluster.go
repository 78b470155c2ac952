package sgd

import (
	"errors"
	"fmt"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/loop"
)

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

// join pools the rows of the ranks, and checks that all were asked for one run.
func (o *optimizer) join() error {
	p, s := o.problem, &o.settings
	sharded, _ := p.obj.(shardedObjective)
	if o.group == nil {
		return nil
	}
	if _, builtin := p.obj.(builtinObjective); builtin && sharded == nil {
		return fmt.Errorf("sgd: a %T is fitted on one machine; leave out Settings.Cluster", p.obj)
	} else if builtin && !sharded.sharded() {
		return errors.New("sgd: Settings.Cluster is set, but the objective was built without Data.Cluster, so the ranks may not agree on its classes and scales")
	}
	names := []string{"the number of parameters", "Iterations", "Epochs", "BatchSize", "Tolerance", "Seed", "Sampling", "LocalSteps", "ObserveEvery", "whether there is a Checkpoint", "the start"}
	own := []float64{
		float64(p.Dim), float64(s.Iterations), float64(s.Epochs), float64(s.BatchSize), s.Tolerance, float64(loop.Hash(s.Seed) >> 12),
		float64(s.Sampling), float64(s.LocalSteps), float64(s.ObserveEvery), 0, sketch(o.start)[0], float64(p.Rows),
	}
	if s.Checkpoint != nil {
		own[9] = 1
	}
	all, err := o.group.Gather(own)
	if err != nil {
		return err
	}
	p.Env.Group, p.Total = o.group, 0
	for rank, theirs := range all {
		for k, name := range names {
			if theirs[k] != all[0][k] {
				return fmt.Errorf("sgd: ranks 0 and %d differ in %s; all must make the same call", rank, name)
			}
		}
		p.Total += int(theirs[len(names)])
	}
	if p.Total == 0 {
		return errors.New("sgd: the objective has no rows on any rank")
	}
	return nil
}

// vote reports, for each of up to four flags, whether any rank has it set.
func (o *optimizer) vote(flags ...bool) (raised [4]bool, err error) {
	if copy(raised[:], flags); o.group == nil {
		return raised, nil
	}
	counts := make([]float64, len(flags))
	for k, flag := range flags {
		if flag {
			counts[k] = 1
		}
	}
	err = o.group.Sum(counts)
	for k, count := range counts {
		raised[k] = count > 0
	}
	return raised, err
}
