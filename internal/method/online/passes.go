package online

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd/internal/data/input"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/sparse"
)

// Passes feed a Learner the same chunks in each epoch, as sgd.FitChunks does.
type Passes struct {
	learner *Learner
	offer   func(input.Data) error

	Epoch  int          // the position so far: the epochs done,
	row    int64        // and the rows of the next
	seen   int64        // the rows of this epoch that have gone by, learnt now or before a checkpoint
	sample []input.Data // copies of some of those, each as likely as any other
}

const positionFormat = "epoch %d, row %d"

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
func NewPasses(l *Learner, offer func(input.Data) error) (*Passes, error) {
	p := &Passes{learner: l, offer: offer}
	if position := l.Position(); position != "" {
		if _, err := fmt.Sscanf(position, positionFormat, &p.Epoch, &p.row); err != nil {
			return nil, fmt.Errorf("sgd: the checkpoint is not of FitChunks: its position is %q", position)
		}
	}
	return p, nil
}

// Feed learns those rows of the chunk that no checkpoint holds. Offer is as for Learner.Feed.
func (p *Passes) Feed(ctx context.Context, chunk input.Data, offer func() (int, error)) error {
	l := p.learner
	before := l.Rows()
	err := l.Feed(ctx, offer, int(min(p.row-p.seen, int64(len(chunk.Y)))))
	p.row += l.Rows() - before
	if err != nil && errors.Is(err, ctx.Err()) {
		return cmp.Or(p.save(), err)
	} else if err != nil {
		return fmt.Errorf("%w (in the chunk from row %d)", err, p.seen)
	}
	p.addToSample(chunk)
	if c := l.settings.Checkpoint; c != nil && c.Due(l.run.Step) {
		return p.save()
	}
	return nil
}

// End ends an epoch.
func (p *Passes) End(ctx context.Context) error {
	switch {
	case p.seen == 0:
		return errors.New("sgd: the chunks can be read only once, but Settings.Epochs asks for more")
	case p.seen < p.row:
		return fmt.Errorf("sgd: the checkpoint ends at row %d, but the data have %d", p.row, p.seen)
	}
	if err := p.learner.Flush(ctx); err != nil {
		return err
	}
	if err := p.checkOrder(); err != nil {
		return err
	}
	p.Epoch++
	p.row, p.seen, p.sample = 0, 0, nil
	return p.save()
}

func (p *Passes) save() error {
	if p.learner.settings.Checkpoint == nil {
		return nil
	}
	return p.learner.Checkpoint(fmt.Sprintf(positionFormat, p.Epoch, p.row))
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
	var indices []int32
	var values []float64
	for j, v := range d.X.NonZeros(i) {
		indices, values = append(indices, int32(j)), append(values, v)
	}
	row, _ := sparse.NewCSR(1, d.X.Cols, []int{0, len(values)}, indices, values) // the columns rise
	return input.Data{X: table.Of(row), Y: pick(d.Y), Weights: pick(d.Weights), Offset: pick(d.Offset)}
}
