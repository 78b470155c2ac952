package sgd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/sgd/sgd/internal/table"
)

// A Streamer is a model that can learn from a stream, such as Logistic or Network.
type Streamer[Model any] interface {
	Stream(layout Layout, schedule StepSchedule, settings *Settings) (*Stream[Data, Model], error)
}

// FitChunks fits a model to more rows than fit in memory, such as those of
// dataset.Chunks. It feeds them to the model's stream under a nil schedule, and
// returns the average. Unlike Fit, it does not check how near that is to the optimum.
//
// It ranges over the chunks Settings.Epochs times, by default once. Unless the
// sampling is InOrder, the default ShuffleBuffer holds about 16 MB of rows. With a
// Checkpoint it saves between chunks, and resumes. If it is cut short, it returns
// the model so far beside the error.
func FitChunks[Model any](ctx context.Context, model Streamer[Model], chunks iter.Seq2[Data, error], settings *Settings) (fitted Model, err error) {
	f := chunkFit[Model]{model: model, settings: *cmp.Or(settings, &Settings{})}
	epochs := cmp.Or(f.settings.Epochs, 1)
	f.settings.Epochs = 0
	err = cmp.Or(checkSize("Settings.Epochs", epochs), require(!isNil(model) && chunks != nil, "the model or its chunks", "nil", "set"))
	for epoch := 0; epoch < epochs && err == nil; epoch = max(epoch+1, f.epoch) {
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
	var row int64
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
		first := row
		if row += int64(len(chunk.Y)); first < f.row {
			if row > f.row {
				return fmt.Errorf("sgd: the checkpoint ends at row %d, inside a chunk; keep the size of the chunks", f.row)
			} else if err := ctx.Err(); err != nil {
				return err
			}
			continue
		}
		if err := f.stream.Feed(ctx, chunk); err != nil {
			return fmt.Errorf("%w, in the chunk that starts at row %d", err, first)
		}
		if f.row = row; f.settings.Checkpoint != nil && f.settings.Checkpoint.Due(int(f.stream.Rows())) {
			if err := f.save(); err != nil {
				return err
			}
		}
	}
	switch {
	case row == 0 && epoch == 0:
		return errors.New("sgd: the data have no rows")
	case row == 0:
		return errors.New("sgd: the chunks can be read only once, but Settings.Epochs asks for more")
	case row < f.row:
		return fmt.Errorf("sgd: the checkpoint ends at row %d, but the data have %d", f.row, row)
	}
	if err := f.stream.Flush(ctx); err != nil {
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
