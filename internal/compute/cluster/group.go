// Package cluster builds collective operations that fail together on top of a
// bare sum over ranks.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Comm is the transport: sgd.Cluster.
type Comm interface {
	Rank() int
	Size() int
	Sum(x []float64) error
}

// Every collective starts with a frame of one size, so that a rank that has
// failed can take part without knowing what the others meant to send. Its first
// word counts failures, and short vectors ride in the rest.
const frameSize = 256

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
	if len(x) < frameSize {
		return g.exchange(x, nil)
	}
	if err := g.exchange(nil, nil); err != nil {
		return err
	}
	g.err = g.comm.Sum(x)
	return g.err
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
	return g.exchange(nil, err)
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

func (g *Group) exchange(x []float64, own error) error {
	if g.err != nil {
		return g.err
	}
	clear(g.frame[:])
	copy(g.frame[1:], x)
	if own != nil {
		g.frame[0] = 1
	}
	g.err = g.comm.Sum(g.frame[:])
	if g.err == nil && g.frame[0] > 0 {
		g.err = g.share(own)
	}
	copy(x, g.frame[1:])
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
