//go:build mpi && cgo

package mpi

/*
#cgo !mpicc pkg-config: mpi
#include <mpi.h>

// The handles of MPI are macros, which only C can read.
static MPI_Comm world, leaving;
static MPI_Request left;

static int start(int *rank, int *size) {
	int provided, code = MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
	if (!code) code = MPI_Comm_dup(MPI_COMM_WORLD, &world);
	if (!code) code = MPI_Comm_dup(MPI_COMM_WORLD, &leaving);
	if (!code) code = MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
	if (!code) code = MPI_Comm_rank(world, rank);
	if (!code) code = MPI_Comm_size(world, size);
	return code;
}

static int sum(double *x, int n) { return MPI_Allreduce(MPI_IN_PLACE, x, n, MPI_DOUBLE, MPI_SUM, world); }
static int leave(void) { return MPI_Ibarrier(leaving, &left); }
static int all_left(int *done) { return MPI_Test(&left, done, MPI_STATUS_IGNORE); }
*/
import "C"

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/compute/cluster"
)

// grace is how long a rank that has failed waits for the others to finish, say to
// save a model, before its exit ends them.
const grace = 5 * time.Second

var started atomic.Bool

type world struct {
	rank, size C.int
	ended      bool
}

func run(job func(sgd.Cluster) error) error {
	if started.Swap(true) {
		return errors.New("mpi: Run was called twice; MPI starts once in a process")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var rank, size C.int
	if err := check(C.start(&rank, &size)); err != nil {
		return err
	}
	w := &world{rank: rank, size: size}
	failure := cluster.New(w).Finish(nil) // the ranks agree on their kernels before any is run
	if failure == nil {
		failure = job(w)
	}
	w.ended = true
	return cmp.Or(failure, end(failure != nil))
}

// end waits for all ranks and ends MPI, unless this one has failed and they do not come.
func end(failed bool) error {
	if err := check(C.leave()); err != nil {
		return err
	}
	deadline := time.Now().Add(grace)
	for {
		var done C.int
		err := check(C.all_left(&done))
		if done != 0 {
			return check(C.MPI_Finalize())
		}
		if err != nil || failed && time.Now().After(deadline) {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

func (w *world) Rank() int { return int(w.rank) }
func (w *world) Size() int { return int(w.size) }

func (w *world) Sum(x []float64) error {
	if w.ended {
		return errors.New("mpi: the cluster was used after Run had returned")
	}
	for part := range slices.Chunk(x, 1<<27) { // counts are C ints
		if err := check(C.sum((*C.double)(&part[0]), C.int(len(part)))); err != nil {
			return err
		}
	}
	return nil
}

func check(code C.int) error {
	if code == 0 {
		return nil
	}
	var text [C.MPI_MAX_ERROR_STRING]C.char
	var length C.int
	C.MPI_Error_string(code, &text[0], &length)
	return errors.New("mpi: " + C.GoStringN(&text[0], length))
}
