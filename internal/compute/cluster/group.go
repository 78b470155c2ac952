// Package cluster builds collective operations that fail together on top of a
// bare sum over ranks.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
)

// Comm is the transport: sgd.Cluster.
type Comm interface {
	Rank() int
	Size() int
	Sum(x []float64) error
}

// Every collective starts with a frame of one size, so that a rank that has failed or
// lost step can take part without knowing what the others meant to send. Short vectors
// ride in it, and a long one is sent only once all ranks have announced its length.
const (
	failures   = 0                     // the count of ranks that have failed
	lengthVote = 1                     // on the length of the vector
	buildVote  = lengthVote + voteSize // on the build of the program
	lacking    = buildVote + voteSize  // for each set of kernels, the count of ranks without it
	payload    = lacking + simd.Sets
	frameSize  = payload + mostShort

	mostShort = 255
	finishing = -1 // the length that a rank announces when it has no more to sum
)

var (
	errBuilds = errors.New("sgd: the ranks run unlike builds, which round differently; " +
		"build them all with one version of Go, of sgd and of gonum, and one GOARCH, GOAMD64 and set of tags")
	errOutOfStep = errors.New("sgd: the ranks are out of step; all must make the same calls, with the same model and settings, " +
		"and if only some of their CPUs have FMA, with GODEBUG=cpu.fma=off")
)

// A Group is the ranks of one job. All of them must make the same calls in the
// same order, up to an error, and end with Finish. A nil Group is one machine.
type Group struct {
	comm  Comm
	known []error
	err   error // the failure that all ranks share
	frame [frameSize]float64
}

// New returns the Group on comm, or nil if comm is nil. An error that wraps one
// of known, or a context's error, still does so when it reaches the other ranks.
func New(comm Comm, known ...error) *Group {
	if comm == nil {
		return nil
	}
	return &Group{comm: comm, known: append([]error{context.Canceled, context.DeadlineExceeded}, known...)}
}

// Rank returns this process's number, from 0.
func (g *Group) Rank() int {
	if g == nil {
		return 0
	}
	return g.comm.Rank()
}

// Size returns the number of ranks.
func (g *Group) Size() int {
	if g == nil {
		return 1
	}
	return g.comm.Size()
}

// Sum replaces x with its sum over the ranks. If another rank has failed, it
// returns that rank's error.
func (g *Group) Sum(x []float64) error {
	if g == nil {
		return nil
	}
	if len(x) <= mostShort {
		return g.exchange(len(x), x, nil)
	}
	if err := g.exchange(len(x), nil, nil); err != nil {
		return err
	}
	g.err = g.comm.Sum(x)
	return g.err
}

// Broadcast replaces each vector with that of rank 0.
func (g *Group) Broadcast(vectors ...[]float64) error {
	if g == nil {
		return nil
	}
	all := slices.Concat(vectors...)
	if g.Rank() > 0 {
		clear(all)
	}
	if err := g.Sum(all); err != nil {
		return err
	}
	for _, x := range vectors {
		all = all[copy(x, all):]
	}
	return nil
}

// Any sets each flag that some rank has set.
func (g *Group) Any(flags ...*bool) error {
	if g == nil {
		return nil
	}
	counts := make([]float64, len(flags))
	for k, flag := range flags {
		if *flag {
			counts[k] = 1
		}
	}
	err := g.Sum(counts)
	for k, flag := range flags {
		*flag = counts[k] > 0
	}
	return err
}

// Finish ends a collective call with this rank's outcome, and returns the
// outcome of the job: nil, or the error of the lowest rank that failed.
func (g *Group) Finish(err error) error {
	if g == nil {
		return err
	}
	return g.exchange(finishing, nil, err)
}

// Gather returns every rank's x, in the order of the ranks. Lengths may differ.
func (g *Group) Gather(x []float64) ([][]float64, error) { return g.gather(x, g.Sum) }

// GatherBytes is Gather for bytes.
func (g *Group) GatherBytes(b []byte) ([][]byte, error) {
	parts, err := g.Gather(convert[float64](b))
	all := make([][]byte, len(parts))
	for rank, part := range parts {
		all[rank] = convert[byte](part)
	}
	return all, err
}

func (g *Group) gather(x []float64, sum func([]float64) error) ([][]float64, error) {
	lengths := make([]float64, g.Size())
	lengths[g.Rank()] = float64(len(x))
	if err := sum(lengths); err != nil {
		return nil, err
	}
	total := 0
	for _, n := range lengths {
		total += int(n)
	}
	all := make([]float64, total)
	parts, rest := make([][]float64, g.Size()), all
	for rank, n := range lengths {
		parts[rank], rest = slices.Clip(rest[:int(n)]), rest[int(n):]
	}
	copy(parts[g.Rank()], x)
	return parts, sum(all)
}

// exchange sums a frame that announces a length, and carries x and this rank's outcome.
func (g *Group) exchange(length int, x []float64, own error) error {
	if g.err != nil {
		return g.err
	}
	frame := g.frame[:]
	clear(frame)
	if own != nil {
		frame[failures] = 1
	}
	vote(frame[lengthVote:], uint64(length))
	vote(frame[buildVote:], build())
	for set := simd.Set() + 1; set < simd.Sets; set++ {
		frame[lacking+set] = 1
	}
	copy(frame[payload:], x)

	switch g.err = g.comm.Sum(frame); {
	case g.err != nil:
	case !unanimous(frame[buildVote:], build(), g.Size()):
		g.err = errBuilds
	case frame[failures] > 0:
		g.err = g.share(own)
	case !unanimous(frame[lengthVote:], uint64(length), g.Size()):
		g.err = errOutOfStep
	default:
		// Each rank repeats the work on θ, and branches on it, so all must round alike.
		if set := slices.IndexFunc(frame[lacking:payload], func(ranks float64) bool { return ranks > 0 }); set > 0 {
			simd.Limit(set - 1)
		}
	}
	copy(x, frame[payload:])
	return g.err
}

// share returns the error of the lowest rank that has one.
func (g *Group) share(own error) error {
	var message []float64
	if own != nil {
		kind := slices.IndexFunc(g.known, func(e error) bool { return errors.Is(own, e) })
		message = append([]float64{float64(kind)}, convert[float64]([]byte(own.Error()))...)
	}
	messages, err := g.gather(message, g.comm.Sum)
	if err != nil {
		return err
	}
	rank := slices.IndexFunc(messages, func(m []float64) bool { return len(m) > 0 })
	shared := &rankError{rank: rank, text: string(convert[byte](messages[rank][1:]))}
	if kind := int(messages[rank][0]); rank == g.Rank() {
		shared.cause = own
	} else if kind >= 0 && kind < len(g.known) {
		shared.cause = g.known[kind]
	}
	return shared
}

type rankError struct {
	rank  int
	text  string
	cause error
}

func (e *rankError) Error() string { return fmt.Sprintf("%s (on rank %d)", e.text, e.rank) }
func (e *rankError) Unwrap() error { return e.cause }

func convert[To, From byte | float64](from []From) []To {
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = To(v)
	}
	return to
}
