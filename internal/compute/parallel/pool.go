// Package parallel runs numbered tasks on a fixed set of goroutines.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// spin is how long an idle worker polls before it sleeps. Waking a thread takes
// tens of microseconds, which is as long as a whole step of a small net.
const spin = 100 * time.Microsecond

// mostWorkers bounds the scratch space that callers keep for each worker.
const mostWorkers = 1024

// A Pool runs tasks for one goroutine at a time. It starts its workers on first
// use, so an unused Pool costs nothing. A nil Pool has one worker, the caller.
type Pool struct {
	size    int
	task    func(task, worker int)
	tickets atomic.Uint64 // the task count in the high half, the next task in the low
	pending atomic.Int64  // tasks not yet finished
	asleep  atomic.Int32
	closed  atomic.Bool
	failure atomic.Pointer[any]
	wake    chan struct{}
	workers sync.WaitGroup
}

// New returns a Pool of that many workers, the caller among them. Zero means
// one for each core. The caller must Close it.
func New(workers int) *Pool {
	if workers <= 0 {
		workers = runtime.GOMAXPROCS(0)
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
	if p.wake == nil {
		p.wake = make(chan struct{}, p.size)
		for worker := 1; worker < p.size; worker++ {
			p.workers.Go(func() { p.serve(worker) })
		}
	}
	p.task = f
	p.pending.Store(int64(tasks))
	p.tickets.Store(uint64(tasks) << 32)
	for range min(int(p.asleep.Load()), tasks-1) {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
	p.work(0)
	for finished := func() bool { return p.pending.Load() == 0 }; !poll(finished); {
		time.Sleep(spin / 2)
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
		p.pending.Add(-1)
	}()
	if p.failure.Load() == nil {
		p.task(task, worker)
	}
}

// poll reports whether ready became true within the spin time.
func poll(ready func() bool) bool {
	var start time.Time
	for {
		for range 2000 {
			if ready() {
				return true
			}
		}
		if start.IsZero() {
			start = time.Now()
		} else if time.Since(start) > spin {
			return false
		}
		runtime.Gosched()
	}
}
