package sgd

import (
	"cmp"
	"errors"
	"reflect"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/enum"
	"github.com/sgd/sgd/internal/method"
	"github.com/sgd/sgd/internal/method/engine"
)

// Settings say how Optimize runs. Nil and the zero value are the defaults.
type Settings struct {
	// Iterations and Epochs limit the steps and the passes over the data.
	// Whichever ends first stops the run. With either set and no Tolerance, the
	// whole budget is spent, unless a nil schedule can improve θ no further.
	Iterations, Epochs int

	// BatchSize is the number of rows in a step, over all ranks of a cluster.
	// The default is 1 for each rank; a nil schedule chooses its own.
	BatchSize int

	// Workers is the number of goroutines, and never changes the result. By
	// default built-in objectives and a ConcurrentObjective use all cores where that
	// pays, and any other objective is called from one goroutine.
	Workers int

	// Tolerance stops the run at this relative gap, (F − F*)/|F*|. Without a
	// budget the default is 1e-4, unless the model's Fit states another.
	Tolerance float64

	Seed           uint64
	Sampling       Sampling       // default Shuffled
	Averaging      Averaging      // default WeightedAverage
	Preconditioner Preconditioner // Mₜ; default the identity

	// ShuffleBuffer is the number of rows that a stream gathers and shuffles before
	// it learns from them. By default it takes them as they come.
	ShuffleBuffer int

	// Observer, if set, is called at the start, every ObserveEvery steps, after the
	// last step, and once more with Snapshot.Done. The default is every epoch, or
	// every step of a solver.
	Observer     Observer
	ObserveEvery int

	// Checkpoint, if set, saves the run as it goes, and resumes a saved one.
	Checkpoint Checkpointer

	// Cluster, if set, makes the objective one rank's shard of the terms.
	// Each batch is summed over the ranks, unless LocalSteps is positive: then
	// the ranks take that many steps alone between averages of their iterates.
	Cluster    Cluster
	LocalSteps int
}

// own returns a copy of the settings, in which a nil pointer is a field left out.
func (s *Settings) own() Settings {
	own := *cmp.Or(s, &Settings{})
	dropNil(&own.Averaging)
	dropNil(&own.Preconditioner)
	dropNil(&own.Observer)
	return own
}

func dropNil[I any](field *I) {
	if check.IsNil(*field) {
		*field = *new(I)
	}
}

// check also refuses the fields that the caller, an entry point, has no use for.
func (s *Settings) check(caller string, unused ...string) error {
	for _, name := range unused {
		if field := reflect.ValueOf(s).Elem().FieldByName(name); field.Kind() == reflect.Interface {
			if !field.IsNil() {
				return check.That(false, "Settings."+name, "set", "left out for "+caller)
			}
		} else if !field.IsZero() {
			return check.That(false, "Settings."+name, field.Interface(), "left out for "+caller)
		}
	}
	return cmp.Or(
		check.Size("Settings.Iterations", s.Iterations), check.Size("Settings.Epochs", s.Epochs),
		check.Size("Settings.BatchSize", s.BatchSize), check.Size("Settings.Workers", s.Workers),
		check.Size("Settings.Tolerance", s.Tolerance), check.Size("Settings.ObserveEvery", s.ObserveEvery),
		check.Size("Settings.LocalSteps", s.LocalSteps), check.Size("Settings.ShuffleBuffer", s.ShuffleBuffer),
		check.That(s.Sampling >= Shuffled && s.Sampling <= FullBatch, "Settings.Sampling", int(s.Sampling),
			"Shuffled, Independent, InOrder or FullBatch"),
		check.That(s.Sampling != FullBatch || s.BatchSize == 0, "Settings.BatchSize", s.BatchSize, "left out with FullBatch sampling"),
		check.That(s.LocalSteps == 0 || s.Cluster != nil, "Settings.LocalSteps", s.LocalSteps, "left out without a Cluster"),
		checkAveraging(s.Averaging),
	)
}

func (s *Settings) forMethod() method.Settings {
	averaging := s.Averaging
	return method.Settings{
		Iterations: s.Iterations, Epochs: s.Epochs, BatchSize: s.BatchSize, Workers: s.Workers,
		ShuffleBuffer: s.ShuffleBuffer, LocalSteps: s.LocalSteps, Tolerance: s.Tolerance, Seed: s.Seed,
		Order: engine.Order(s.Sampling), Preconditioner: s.Preconditioner, Checkpoint: s.Checkpoint,
		Averager: func(horizon int) *engine.Averager { return newAverager(averaging, horizon) },
	}
}

// Sampling is the way that rows are drawn into batches. The same seed gives the
// same batches under any schedule but nil.
type Sampling int

const (
	Shuffled    Sampling = iota // a fresh shuffle each epoch; a short last batch is used, with its own mean
	Independent                 // uniform draws, with replacement
	InOrder                     // the order of the rows
	FullBatch                   // all rows in every step: gradient descent
)

// String returns the constant's name.
func (s Sampling) String() string {
	return enum.Name(s, "Shuffled", "Independent", "InOrder", "FullBatch")
}

// A Preconditioner is the positive definite Mₜ in θ ← θ − ηₜ·Mₜ⁻¹·g. The closer it
// is to the Hessian of F, the less the scales of the parameters matter. One that
// learns as it goes must be Stateful to be resumed from a checkpoint.
type Preconditioner interface {
	// Precondition replaces grad, taken at theta in step t, with Mₜ⁻¹·grad.
	Precondition(grad, theta []float64, t int)
}

// DiagonalPreconditioner is the diagonal of a fixed M. It is the only
// preconditioner that can be used with an L1 penalty or bounds. A rule such as Adam,
// which scales each coordinate by its own gradients, would cancel it, and is refused.
type DiagonalPreconditioner []float64

// Precondition implements Preconditioner.
func (m DiagonalPreconditioner) Precondition(grad, _ []float64, _ int) { floats.Div(grad, m) }

// Dim returns the number of parameters. Optimize checks it in any preconditioner that has it.
func (m DiagonalPreconditioner) Dim() int { return len(m) }

// Diagonal returns m. Any preconditioner with this method counts as a fixed diagonal.
func (m DiagonalPreconditioner) Diagonal() []float64 { return m }

// NewDensePreconditioner returns the preconditioner with a fixed M.
func NewDensePreconditioner(m mat.Symmetric) (Preconditioner, error) {
	var cholesky mat.Cholesky
	if check.IsNil(m) || m.SymmetricDim() == 0 || !cholesky.Factorize(m) {
		return nil, errors.New("sgd: a dense preconditioner must be a positive definite matrix")
	}
	var u mat.TriDense
	cholesky.UTo(&u)
	return densePreconditioner(u.RawTriangular()), nil
}

// densePreconditioner is the U of M = UᵀU.
type densePreconditioner blas64.Triangular

func (u densePreconditioner) Dim() int { return u.N }

func (u densePreconditioner) Precondition(grad, _ []float64, _ int) {
	x := blas64.Vector{N: len(grad), Data: grad, Inc: 1}
	blas64.Trsv(blas.Trans, blas64.Triangular(u), x)
	blas64.Trsv(blas.NoTrans, blas64.Triangular(u), x)
}

// A Checkpointer keeps a run's state, so that a later call of Optimize with the
// same arguments goes on from there and ends on the same bits. Package store has one.
// The rank is 0 except on a cluster, where each rank has a state of its own.
type Checkpointer interface {
	// Due reports whether to save now. It is asked every few milliseconds, between
	// steps. A run also saves when it ends, or is cancelled between steps.
	Due(step int) bool
	// Save replaces the saved state, or else leaves the old one whole.
	Save(rank int, state map[string][]byte) error
	// Load returns the saved state, or nil if there is none.
	Load(rank int) (map[string][]byte, error)
}

// Stateful is a Stepper, Preconditioner or Observer that a checkpoint can save.
type Stateful interface {
	State() State
}

// State names the variables that a checkpoint reads and, on resuming, overwrites.
// A value is a pointer to an int, a uint64, a float64 or a bool; a slice of
// float64, float32, int, int32 or byte, whose length is fixed; a pointer to such
// a slice, whose length is not; or another State.
type State = map[string]any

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
