package engine

import (
	"math/bits"
	"runtime"

	"github.com/sgd/sgd/internal/loop"
)

// Order is sgd.Sampling.
type Order int

const (
	Shuffled Order = iota
	Independent
	InOrder
	FullBatch // InOrder, with all rows in a batch
)

// A sampler is an endless sequence of rows in [0, n) that depends on its seed
// alone, so a checkpoint needs only the position.
type sampler struct {
	order Order
	n     int
	seed  uint64

	// A Fisher–Yates shuffle is done as its rows are needed. Slot i holds the row
	// i + moved[i], so that zeros are the identity and an epoch leaves them behind.
	moved []int32
	next  int64 // the position that moved is ready for
	slot  int   // next, within its epoch
}

// draw fills rows from the given position of the sequence.
func (s *sampler) draw(rows []int, position int64) {
	switch {
	case len(rows) == 0:
	case s.order >= InOrder || s.n == 1:
		i := int(position % int64(s.n))
		for k := range rows {
			rows[k] = i
			i++
			if i == s.n {
				i = 0
			}
		}
	case s.order == Independent:
		for k := range rows {
			rows[k] = below(s.n, s.counter(position+int64(k)))
		}
	default:
		if s.moved == nil || position != s.next {
			s.moved, s.next, s.slot = make([]int32, s.n), position-position%int64(s.n), 0
			for s.next < position {
				s.shuffle(rows[:min(int64(len(rows)), position-s.next)])
			}
		}
		s.shuffle(rows)
	}
}

func (s *sampler) shuffle(rows []int) {
	moved, i, counter := s.moved, s.slot, s.counter(s.next)
	if len(moved) > 1<<18 {
		s.touch(rows[:min(len(rows), len(moved)-i, mostRows)])
	}
	for k := range rows {
		j := i + below(len(moved)-i, counter)
		counter += loop.Stride
		rows[k] = j + int(moved[j])
		moved[j] = int32(i-j) + moved[i]
		moved[i] = 0
		i++
		if i == len(moved) {
			i = 0
		}
	}
	s.slot, s.next = i, s.next+int64(len(rows))
}

// touch loads the slots that the next draws will swap, using rows as scratch. In a
// loop that does nothing else, the cache misses overlap.
func (s *sampler) touch(rows []int) {
	for k := range rows {
		rows[k] = s.slot + k + below(len(s.moved)-s.slot-k, s.counter(s.next+int64(k)))
	}
	var sum int32
	for _, j := range rows {
		sum += s.moved[j]
	}
	runtime.KeepAlive(sum)
}

func (s *sampler) counter(position int64) uint64 { return s.seed + uint64(position)*loop.Stride }

// below returns the random number in [0, n) that belongs to a counter.
func below(n int, counter uint64) int {
	high, _ := bits.Mul64(loop.Hash(counter), uint64(n))
	return int(high)
}
