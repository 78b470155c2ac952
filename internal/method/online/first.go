package online

import (
	"context"
	"iter"
	"sync/atomic"
)

// UnlessCancelled yields what the chunks do, or the context's error if that ends before the first of them,
// which may take a whole pass over a file. An iterator cannot be interrupted, so it is then left to get that far alone.
func UnlessCancelled[Chunk any](ctx context.Context, chunks iter.Seq2[Chunk, error]) iter.Seq2[Chunk, error] {
	if ctx.Done() == nil {
		return chunks
	}
	return func(yield func(Chunk, error) bool) {
		var decided atomic.Bool // by the first chunk or by the context
		ended := make(chan any, 1)
		go func() {
			defer func() { ended <- recover() }()
			begun := false
			chunks(func(chunk Chunk, err error) bool {
				begun = begun || !decided.Swap(true)
				return begun && yield(chunk, err)
			})
		}()
		var failure any
		select {
		case failure = <-ended:
		case <-ctx.Done():
			if !decided.Swap(true) {
				yield(*new(Chunk), ctx.Err())
				return
			}
			failure = <-ended
		}
		if failure != nil {
			panic(failure)
		}
	}
}
