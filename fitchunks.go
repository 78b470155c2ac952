package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"gonum.org/v1/gonum/stat"

	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/internal/loop"
	"github.com/sgd/sgd/sparse"
)

// A Streamer is a model that can learn from a stream, such as Logistic or Network.
type Streamer[Model any] interface {
	Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, Model], error)
}

// FitChunks fits a model to more rows than fit in memory, such as those of
// dataset.Chunks. It feeds them to the model's stream under a nil schedule, and
// returns the average, which is near the optimum but not checked against it.
//
// It ranges over the chunks Settings.Epochs times, by default once. Unless the
// sampling is InOrder, the default ShuffleBuffer holds about 16 MB of rows, and rows
// whose order outlasts it, as in a file sorted by label, give ErrNotConverged. With
// a Checkpoint it saves and resumes. Beside an error it returns any model so far.
func FitChunks[Model any](ctx context.Context, model Streamer[Model], chunks iter.Seq2[Data, error], settings *Settings) (fitted Model, err error) {
	f := chunkFit[Model]{model: model, settings: *cmp.Or(settings, &Settings{})}
	epochs := cmp.Or(f.settings.Epochs, 1)
	f.settings.Epochs = 0
	err = cmp.Or(checkSize("Settings.Epochs", epochs), require(ctx != nil && !isNil(model) && chunks != nil, "an argument of FitChunks", "nil", "set"))
	for epoch := 0; epoch < epochs && err == nil; epoch = f.epoch {
		err = f.pass(ctx, chunks, epoch)
	}
	if f.stream != nil {
		fitted = f.stream.Average()
	}
	return fitted, err
}

type chunkFit[Model any] struct {
	model    Streamer[Model]
	settings Settings
	stream   *Stream[Data, Model]

	epoch int   // the position so far: the epochs done,
	row   int64 // and the rows of the next
}

const chunkPosition = "epoch %d, row %d"

// pass feeds those rows of an epoch that no checkpoint holds.
func (f *chunkFit[Model]) pass(ctx context.Context, chunks iter.Seq2[Data, error], epoch int) error {
	var sample rowSample
	for chunk, err := range chunks {
		if err == nil && len(chunk.Y) == 0 && isNil(chunk.X) {
			continue
		}
		if err == nil && f.stream == nil {
			err = f.open(chunk)
		}
		if err != nil || epoch < f.epoch {
			return err
		}
		before := f.stream.Rows()
		err = f.stream.feed(ctx, chunk, int(min(f.row-sample.seen, int64(len(chunk.Y)))))
		if f.row += f.stream.Rows() - before; err != nil && errors.Is(err, ctx.Err()) {
			return cmp.Or(f.save(), err)
		} else if err != nil {
			return fmt.Errorf("%w (in the chunk from row %d)", err, sample.seen)
		}
		if sample.add(chunk, min(f.settings.ShuffleBuffer/8, 2000)); f.settings.Checkpoint != nil && f.settings.Checkpoint.Due(f.stream.driver.T) {
			if err := f.save(); err != nil {
				return err
			}
		}
	}
	switch {
	case sample.seen == 0 && epoch == 0:
		return errors.New("sgd: the data have no rows")
	case sample.seen == 0:
		return errors.New("sgd: the chunks can be read only once, but Settings.Epochs asks for more")
	case sample.seen < f.row:
		return fmt.Errorf("sgd: the checkpoint ends at row %d, but the data have %d", f.row, sample.seen)
	}
	if err := f.stream.Flush(ctx); err != nil {
		return err
	}
	if err := f.checkOrder(ctx, sample); err != nil {
		return err
	}
	f.epoch, f.row = epoch+1, 0
	return f.save()
}

func (f *chunkFit[Model]) open(first Data) (err error) {
	const bufferValues, rowOverhead = 2 << 20, 4
	if x := table.Of(first.X); f.settings.Sampling == Shuffled {
		values := x.Cols
		if x.Sparse != nil {
			_, indices, _ := x.Sparse.Raw()
			values = len(indices) * 3 / 2 / max(x.Rows, 1)
		}
		f.settings.ShuffleBuffer = cmp.Or(f.settings.ShuffleBuffer, 1+bufferValues/(values+rowOverhead))
	}
	if f.stream, err = f.model.Stream(first.Layout(), nil, &f.settings); err != nil || f.stream.Position() == "" {
		return err
	}
	if _, err := fmt.Sscanf(f.stream.Position(), chunkPosition, &f.epoch, &f.row); err != nil {
		return fmt.Errorf("sgd: the checkpoint is not of FitChunks: its position is %q", f.stream.Position())
	}
	return nil
}

func (f *chunkFit[Model]) save() error {
	if f.settings.Checkpoint == nil {
		return nil
	}
	return f.stream.Checkpoint(fmt.Sprintf(chunkPosition, f.epoch, f.row))
}

// checkOrder finds a model that has followed the latest rows and forgotten the rest.
// Any other does at least as well on a sample of them all as it did while learning.
func (f *chunkFit[Model]) checkOrder(ctx context.Context, sample rowSample) error {
	if sample.seen <= int64(f.settings.ShuffleBuffer) || len(sample.rows) < 2 {
		return nil
	}
	losses, err := f.stream.losses(ctx, sample.rows)
	if err != nil {
		return err
	}
	learning := f.stream.guard.total.sum / f.stream.guard.total.count
	if now, spread := stat.MeanStdDev(losses, nil); now > learning+math.Abs(learning)/4+5*spread/math.Sqrt(float64(len(losses))) {
		return fmt.Errorf("%w: the loss was %.3g while learning, but is %.3g on a sample of all the rows, so they are in some order; "+
			"shuffle the file, or raise Settings.ShuffleBuffer from %d", ErrNotConverged, learning, now, f.settings.ShuffleBuffer)
	}
	return nil
}

// A rowSample holds copies of some of the rows seen, each as likely as any other.
type rowSample struct {
	rows []Data
	seen int64
}

func (s *rowSample) add(chunk Data, size int) {
	x := table.Of(chunk.X)
	for i := range x.Rows {
		s.seen++
		if slot := loop.Hash(uint64(s.seen)) % uint64(s.seen); len(s.rows) < size {
			s.rows = append(s.rows, copyRow(chunk, &x, i))
		} else if slot < uint64(size) {
			s.rows[slot] = copyRow(chunk, &x, i)
		}
	}
}

func copyRow(d Data, x *table.Table, i int) Data {
	pick := func(column []float64) []float64 {
		if column == nil {
			return nil
		}
		return []float64{column[i]}
	}
	var indices []int32
	var values []float64
	for j, v := range x.NonZeros(i) {
		indices, values = append(indices, int32(j)), append(values, v)
	}
	row, _ := sparse.NewCSR(1, x.Cols, []int{0, len(values)}, indices, values) // the columns rise
	return Data{X: row, Y: pick(d.Y), Weights: pick(d.Weights), Offset: pick(d.Offset)}
}
