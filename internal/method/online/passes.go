package online

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/data/input"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
)

// A Solvable Source can take its stream's model on to the optimum, if it is given the same rows again and again.
type Solvable interface{ Solver() Solver }

// A Solver takes a step for each pass. Its rows are the chunk that its source was last offered.
type Solver interface {
	// Survey is called for each chunk of one pass, before Begin.
	Survey()
	Begin(theta []float64, tolerance float64) error
	// Add is called for each chunk of a pass, and then End.
	Add(ctx context.Context) error
	End(ctx context.Context) error

	Report() loop.Report
	// Read copies out the best θ so far, if it has one.
	Read(theta []float64)
	State() loop.State // between passes
}

// Passes take the same chunks until they are Done, as sgd.FitChunks does. A Learner learns
// from the first. A Solver may have the rest. The first after a restart may only be recognised.
type Passes struct {
	learner *Learner
	offer   func(input.Data) error
	epochs  int // of learning
	phase   phase

	epoch int   // the position so far: the epochs done,
	row   int64 // and the rows of the next
	// The digest is a sum over the rows of the first epoch, as far as the position.
	digest, running uint64

	count  int64        // the rows of a whole pass, once one has gone by
	seen   int64        // the rows of this pass that have, learnt now or before a checkpoint
	sample []input.Data // copies of some of those, each as likely as any other

	solver            Solver // nil if there is none
	tolerance         float64
	steps, mostPasses int
}

// A phase is what a pass is for.
type phase int

const (
	learning phase = iota
	recognising
	solving
)

const (
	positionFormat = "epoch %d, row %d"

	// A pass over a file is dear, and a model within 1% of the least F predicts about as well.
	defaultTolerance = 0.01
	mostPasses       = 1000
)

// ErrChanged says that a pass did not have the rows of the first.
var ErrChanged = errors.New("sgd: the chunks have changed since the first pass over them")

// ErrOtherRows refuses a checkpoint, whose model is then of no use.
var ErrOtherRows = loop.NotThisRun("differs in its rows")

// ShuffleBuffer returns how many rows like these take about 16 MB.
func ShuffleBuffer(x table.Table) int {
	const bufferValues, rowOverhead = 2 << 20, 4
	values := x.Cols
	if x.Sparse != nil {
		values = x.NumStored() * 3 / 2 / max(x.Rows, 1) // an index takes half a value
	}
	return 1 + bufferValues/(values+rowOverhead)
}

// NewPasses goes on from the learner's position. Offer hands a chunk to the learner's source.
// The epochs and the tolerance are the user's.
func NewPasses(l *Learner, epochs int, tolerance float64, offer func(input.Data) error) (*Passes, error) {
	p := &Passes{learner: l, offer: offer, epochs: max(epochs, 1)}
	if source, ok := l.source.(Solvable); ok && (epochs == 0 || tolerance > 0) {
		p.solver, p.epochs = source.Solver(), 1
		p.tolerance, p.mostPasses = cmp.Or(tolerance, defaultTolerance), cmp.Or(epochs, mostPasses)
	} else if tolerance > 0 {
		return nil, check.That(false, "Settings.Tolerance", tolerance, "left out for FitChunks, unless the model is linear")
	}
	position := l.Position()
	if position == "" {
		return p, nil
	}
	if _, err := fmt.Sscanf(position, positionFormat, &p.epoch, &p.row); err != nil {
		return nil, fmt.Errorf("sgd: the checkpoint is not of FitChunks: its position is %q", position)
	}
	if p.epoch > 0 {
		p.phase = recognising
	}
	if p.row > 0 {
		p.epochs = max(p.epochs, min(p.epoch+1, p.mostPasses)) // a solver starts between epochs
	}
	if p.solver == nil && (p.epoch > p.epochs || p.epoch == p.epochs && p.row > 0) {
		return nil, loop.NotThisRun("is past epoch %d", p.epochs)
	}
	l.saves.Read(loop.State{"plan": loop.State{"digest": &p.digest}}) // which format 1 lacks
	return p, nil
}

// Done reports whether no more passes are wanted.
func (p *Passes) Done() bool {
	if p.phase == solving {
		report := p.solver.Report()
		return report.Converged || report.Stalled || p.Count() >= p.mostPasses
	}
	return p.count > 0 && p.epoch >= p.epochs
}

// Count returns the number of passes that the model has gained from.
func (p *Passes) Count() int { return p.epoch + p.steps }

func (p *Passes) first() bool { return p.count == 0 }

// Feed takes the next chunk of a pass. Offer is as for Learner.Feed.
func (p *Passes) Feed(ctx context.Context, chunk input.Data, offer func() (int, error)) (err error) {
	survey := func() (int, error) {
		n, err := offer()
		if err == nil && n > 0 && p.solver != nil && p.first() {
			p.solver.Survey()
		}
		return n, err
	}
	switch p.phase {
	case recognising:
		if _, err = survey(); err == nil {
			p.hash(&chunk, 0, len(chunk.Y))
			err = ctx.Err()
		}
	case solving:
		if _, err = offer(); err == nil && len(chunk.Y) > 0 {
			err = p.solver.Add(ctx)
		}
	default:
		return p.learn(ctx, chunk, survey)
	}
	if err != nil {
		return p.interrupted(ctx, err)
	}
	p.seen += int64(len(chunk.Y))
	return nil
}

// learn learns those rows of the chunk that no checkpoint holds.
func (p *Passes) learn(ctx context.Context, chunk input.Data, offer func() (int, error)) error {
	l, known := p.learner, int(min(p.row-p.seen, int64(len(chunk.Y))))
	if err := chunk.Check(true); err != nil {
		return p.interrupted(ctx, err)
	}
	p.hash(&chunk, 0, known)
	caughtUp := p.first() && p.seen+int64(known) == p.row
	if caughtUp && p.digest != 0 && p.digest != p.running {
		return ErrOtherRows
	}
	before := l.Rows()
	err := l.Feed(ctx, offer, known)
	p.row += l.Rows() - before
	if caughtUp {
		p.hash(&chunk, known, known+int(l.Rows()-before))
		p.digest = p.running
	}
	if err != nil {
		return p.interrupted(ctx, err)
	}
	p.addToSample(chunk)
	return p.saveIfDue()
}

// hash adds rows of the first pass to the running digest, if there are checkpoints.
func (p *Passes) hash(chunk *input.Data, from, to int) {
	for i := from; i < to && p.first() && p.learner.saves != nil; i++ {
		p.running += uint64(loop.DigestRow(&chunk.X, i, chunk.Y, chunk.Weights, chunk.Offset))
	}
}

func (p *Passes) interrupted(ctx context.Context, err error) error {
	switch {
	case !errors.Is(err, ctx.Err()):
		return fmt.Errorf("%w (in the chunk from row %d)", err, p.seen)
	case p.phase == recognising:
		return err
	}
	return cmp.Or(p.save(), err)
}

// End ends a pass.
func (p *Passes) End(ctx context.Context) (err error) {
	was := p.phase
	switch {
	case p.seen == 0 && was == solving:
		return fmt.Errorf("%w: the chunks can be read only once, so the model is that of one pass, and could not be checked; "+
			"set Settings.Epochs to 1, and no Tolerance, to accept it", loop.ErrNotConverged)
	case p.seen == 0:
		return errors.New("sgd: the chunks can be read only once, but Settings.Epochs asks for more")
	case was == solving && p.seen != p.count:
		return fmt.Errorf("%w, which had %d rows, not %d", ErrChanged, p.count, p.seen)
	case was == solving:
		p.steps++
		err = p.solver.End(ctx)
	case p.seen < p.row, was == recognising && p.digest != 0 && p.digest != p.running:
		return ErrOtherRows
	case was == recognising:
		p.digest, p.phase = p.running, learning
	default:
		err = p.endEpoch(ctx)
	}
	p.count, p.seen = p.seen, 0
	if err == nil && p.solver != nil && p.phase == learning && p.epoch >= p.epochs {
		err = p.begin(was == recognising)
	}
	switch {
	case err != nil || was == recognising:
		return err
	case p.steps > 0 && !p.Done():
		return p.saveIfDue()
	}
	return p.save()
}

func (p *Passes) endEpoch(ctx context.Context) error {
	if err := p.learner.Flush(ctx); err != nil {
		return err
	}
	if err := p.checkOrder(); err != nil {
		return err
	}
	p.epoch++
	p.row, p.sample = 0, nil
	return nil
}

// begin starts the solver from the stream's model, or from where a checkpoint left it.
func (p *Passes) begin(resumed bool) error {
	l := p.learner
	start := func() error { return p.solver.Begin(l.read(true), p.tolerance) }
	read := func(name string) bool { return l.saves.Read(loop.State{name: p.solverState()}) }
	err := start()
	if err == nil && resumed && !read("later") && !read("plan") { // where older checkpoints have it
		p.steps, err = 0, start()
	}
	if err == nil {
		p.phase = solving
	}
	return err
}

func (p *Passes) solverState() loop.State {
	return loop.State{"solver": p.solver.State(), "steps": &p.steps}
}

// Result returns the best θ so far, and the report of the solver if there is one.
func (p *Passes) Result() (theta []float64, report *loop.Report) {
	theta = p.learner.read(true)
	if p.phase != solving {
		return theta, nil
	}
	p.solver.Read(theta)
	return theta, new(p.solver.Report())
}

// Verdict returns an error if the passes are Done, but short of the tolerance.
func (p *Passes) Verdict() error {
	if p.phase != solving || p.solver.Report().Converged {
		return nil
	}
	report, gap := p.solver.Report(), "is not known"
	if report.Gap < 1 {
		gap = fmt.Sprintf("may be %.2g", report.Gap)
	}
	if report.Stalled {
		return fmt.Errorf("%w: F stopped falling after %d passes, where the relative gap %s; "+
			"raise L2, or look for columns that are nearly equal or have wild values", loop.ErrNotConverged, p.Count(), gap)
	}
	return fmt.Errorf("%w: after %d passes the relative gap %s; raise Settings.Epochs, with a Settings.Tolerance of %g",
		loop.ErrNotConverged, p.Count(), gap, p.tolerance)
}

func (p *Passes) saveIfDue() error {
	if l := p.learner; l.saves != nil && l.saves.Due(l.run.Step+p.steps) {
		return p.save()
	}
	return nil
}

func (p *Passes) save() error {
	saves := p.learner.saves
	if saves == nil {
		return nil
	}
	saves.Plan["digest"] = &p.digest
	if p.phase == solving {
		saves.Later = p.solverState()
	}
	return p.learner.Checkpoint(fmt.Sprintf(positionFormat, p.epoch, p.row))
}

// checkOrder finds a model that has followed the latest rows and forgotten the rest.
// Any other does at least as well on a sample of them all as it did while learning.
func (p *Passes) checkOrder() error {
	const slack, standardErrors = 0.25, 5
	l := p.learner
	if p.seen <= int64(l.settings.ShuffleBuffer) || len(p.sample) < 2 {
		return nil
	}
	losses, err := p.sampleLosses()
	if err != nil {
		return err
	}
	learning := l.loss.Sum / l.loss.Count
	now, spread := stat.MeanStdDev(losses, nil)
	if now > learning+slack*math.Abs(learning)+standardErrors*stat.StdErr(spread, float64(len(losses))) {
		return fmt.Errorf("%w: the loss was %.3g while learning, but is %.3g on a sample of all the rows, so they are in some order; "+
			"shuffle the file, or raise Settings.ShuffleBuffer from %d", loop.ErrNotConverged, learning, now, l.settings.ShuffleBuffer)
	}
	return nil
}

// sampleLosses returns the averaged model's loss on each row of the sample. No rows may be waiting.
func (p *Passes) sampleLosses() (losses []float64, err error) {
	l := p.learner
	defer l.source.Release()
	for _, row := range p.sample {
		if err := p.offer(row); err != nil {
			return nil, err
		}
		l.source.Hold(0, 1)
	}
	if err := l.bind(); err != nil {
		return nil, err
	}
	average, grad := l.read(true), make([]float64, l.problem.Dim)
	for i := range p.sample {
		losses = append(losses, l.problem.Add(grad, average, []int{i}, 0, false))
	}
	return losses, nil
}

func (p *Passes) addToSample(chunk input.Data) {
	size := min(p.learner.settings.ShuffleBuffer/8, 2000)
	if p.solver != nil { // which makes a better check
		size = 0
	}
	for i := range chunk.Y {
		p.seen++
		if slot := loop.Hash(uint64(p.seen)) % uint64(p.seen); len(p.sample) < size {
			p.sample = append(p.sample, copyRow(&chunk, i))
		} else if slot < uint64(size) {
			p.sample[slot] = copyRow(&chunk, i)
		}
	}
}

func copyRow(d *input.Data, i int) input.Data {
	pick := func(column []float64) []float64 {
		if column == nil {
			return nil
		}
		return []float64{column[i]}
	}
	return input.Data{X: table.Of(d.X.Select([]int{i})), Y: pick(d.Y), Weights: pick(d.Weights), Offset: pick(d.Offset)}
}
