// Package parallel runs numbered tasks on a fixed set of goroutines.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// mostWorkers bounds the scratch space that callers keep for each worker.
const mostWorkers = 1024

// A Pool runs tasks for one goroutine at a time. It starts its workers on first
// use, so an unused Pool costs nothing. A nil Pool has one worker, the caller.
type Pool struct {
	size    int
	yields  bool // it keeps brief work to one goroutine while the cores are crowded
	brief   bool // the last work that it shared out was
	task    func(task, worker int)
	tickets atomic.Uint64 // the task count in the high half, the next task in the low
	pending atomic.Int64  // tasks not yet finished
	asleep  atomic.Int32
	closed  atomic.Bool
	failure atomic.Pointer[any]
	wake    chan struct{}
	done    chan struct{} // holds a token once a worker has finished the last task
	workers sync.WaitGroup
}

// New returns a Pool of that many workers, the caller among them. Zero means
// one for each core, while they are free. The caller must Close it.
func New(workers int) *Pool {
	if workers <= 0 {
		return &Pool{size: min(runtime.GOMAXPROCS(0), mostWorkers), yields: true}
	}
	return &Pool{size: min(workers, mostWorkers)}
}

// Size returns the number of workers.
func (p *Pool) Size() int {
	if p == nil {
		return 1
	}
	return p.size
}

// Run calls f(task, worker) for each task in [0, tasks) and waits for them all.
// Calls that overlap have different workers, each in [0, Size). A panic in f is
// raised again in the caller. Run does not allocate, and f must not call it.
func (p *Pool) Run(tasks int, f func(task, worker int)) {
	if p.Size() == 1 || tasks <= 1 {
		for task := range tasks {
			f(task, 0)
		}
		return
	}
	first, began := 0, now()
	if p.yields && p.brief && crowded(began) {
		for ; first < tasks && now()-began < worthWaking; first++ {
			f(first, 0)
		}
		if first == tasks {
			return
		}
	}
	if p.wake == nil {
		p.wake, p.done = make(chan struct{}, p.size), make(chan struct{}, 1)
		for worker := 1; worker < p.size; worker++ {
			p.workers.Go(func() { p.serve(worker) })
		}
	}
	p.task = f
	p.pending.Store(int64(tasks - first))
	p.tickets.Store(uint64(tasks)<<32 | uint64(first))
	for range min(int(p.asleep.Load()), tasks-first-1) {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
	p.work(0)
	worked := now() - began
	p.brief = worked < worthWaking
	if finished := func() bool { return p.pending.Load() == 0 }; !poll(finished) {
		for !finished() {
			<-p.done
		}
		waste(now() - began - 2*worked) // no task is so much longer than the rest, unless its worker had no core
	}
	if failure := p.failure.Swap(nil); failure != nil {
		panic(*failure)
	}
}

// Close stops the workers and waits for them. A later Run starts new ones.
func (p *Pool) Close() {
	if p != nil && p.wake != nil && !p.closed.Swap(true) {
		close(p.wake)
		p.workers.Wait()
		p.wake = nil
		p.closed.Store(false)
	}
}

func (p *Pool) serve(worker int) {
	wanted := func() bool {
		tickets := p.tickets.Load()
		return uint32(tickets) < uint32(tickets>>32) || p.closed.Load()
	}
	for !p.closed.Load() {
		p.work(worker)
		if !poll(wanted) {
			p.asleep.Add(1)
			if !wanted() {
				<-p.wake
			}
			p.asleep.Add(-1)
		}
	}
}

// work claims and runs tasks until none is left.
func (p *Pool) work(worker int) {
	for {
		tickets := p.tickets.Load()
		if uint32(tickets) >= uint32(tickets>>32) {
			return
		}
		if p.tickets.CompareAndSwap(tickets, tickets+1) {
			p.call(int(uint32(tickets)), worker)
		}
	}
}

func (p *Pool) call(task, worker int) {
	defer func() {
		if r := recover(); r != nil {
			failure := r
			p.failure.CompareAndSwap(nil, &failure)
		}
		if p.pending.Add(-1) == 0 && worker > 0 {
			select {
			case p.done <- struct{}{}:
			default:
			}
		}
	}()
	if p.failure.Load() == nil {
		p.task(task, worker)
	}
}
