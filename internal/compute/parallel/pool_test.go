package parallel_test

import (
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sgd/sgd/internal/compute/parallel"
)

func wantEachTaskOnce(t *testing.T, pool *parallel.Pool, tasks int) {
	t.Helper()
	runs := make([]int, tasks)
	pool.Run(tasks, func(task, _ int) { runs[task]++ })
	if task := slices.IndexFunc(runs, func(n int) bool { return n != 1 }); task >= 0 {
		t.Fatalf("on %d workers, task %d of %d ran %d times", pool.Size(), task, tasks, runs[task])
	}
}

// onEveryWorker calls f once on each worker, by tasks that wait until all have begun.
func onEveryWorker(t *testing.T, pool *parallel.Pool, f func(worker int)) {
	var begun atomic.Int64
	all := make(chan struct{})
	pool.Run(pool.Size(), func(_, worker int) {
		if begun.Add(1) == int64(pool.Size()) {
			close(all)
		}
		select {
		case <-all:
			f(worker)
		case <-time.After(time.Minute):
			t.Errorf("only %d of %d workers took a task", begun.Load(), pool.Size())
		}
	})
}

func TestEachTaskRunsOnce(t *testing.T) {
	for _, workers := range []int{1, 2, 3, 8} {
		pool := parallel.New(workers)
		defer pool.Close()
		for range 20 {
			for _, tasks := range []int{0, 1, 2, 1000, 7} {
				wantEachTaskOnce(t, pool, tasks)
			}
		}
	}
}

func TestOverlappingCallsHaveDifferentWorkers(t *testing.T) {
	pool := parallel.New(4)
	defer pool.Close()
	var busy [4]atomic.Bool
	pool.Run(2000, func(_, worker int) {
		if busy[worker].Swap(true) {
			t.Errorf("worker %d has two tasks at once", worker)
		}
		runtime.Gosched()
		busy[worker].Store(false)
	})
}

func TestSleepingWorkersWake(t *testing.T) {
	pool := parallel.New(4)
	defer pool.Close()
	for range 3 {
		var calls [4]int
		onEveryWorker(t, pool, func(worker int) { calls[worker]++ })
		if calls != [4]int{1, 1, 1, 1} {
			t.Fatalf("the workers had %v calls", calls)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func TestPanicReachesTheCaller(t *testing.T) {
	pool := parallel.New(3)
	defer pool.Close()
	for culprit := range pool.Size() {
		func() {
			defer func() {
				if got := recover(); got != culprit {
					t.Errorf("worker %d panicked, and the caller recovered %v", culprit, got)
				}
			}()
			onEveryWorker(t, pool, func(worker int) {
				if worker == culprit {
					panic(culprit)
				}
			})
		}()
		wantEachTaskOnce(t, pool, 100)
	}
}

// wantGoroutines waits, as a goroutine that has returned may not have exited yet.
func wantGoroutines(t *testing.T, when string, most int) {
	t.Helper()
	for began := time.Now(); runtime.NumGoroutine() > most; time.Sleep(time.Millisecond) {
		if time.Since(began) > 10*time.Second {
			t.Fatalf("%s there are %d goroutines, want %d", when, runtime.NumGoroutine(), most)
		}
	}
}

func TestCloseStopsTheWorkersUntilTheNextRun(t *testing.T) {
	before, pool := runtime.NumGoroutine(), parallel.New(5)
	wantGoroutines(t, "before the first Run", before)
	pool.Close()
	for _, idle := range []time.Duration{0, 10 * time.Millisecond, 0} { // workers that poll, and that sleep
		onEveryWorker(t, pool, func(int) {})
		wantEachTaskOnce(t, pool, 100)
		time.Sleep(idle)
		pool.Close()
		wantGoroutines(t, "after Close", before)
		pool.Close()
	}
}

func TestRunDoesNotAllocate(t *testing.T) {
	pool := parallel.New(3)
	defer pool.Close()
	var sums [3]int
	add := func(task, worker int) { sums[worker] += task }
	if n := testing.AllocsPerRun(100, func() { pool.Run(50, add) }); n != 0 {
		t.Errorf("%v allocations in each Run", n)
	}
}

func TestNilPoolRunsTasksInOrder(t *testing.T) {
	var pool *parallel.Pool
	defer pool.Close()
	var calls [][2]int
	pool.Run(3, func(task, worker int) { calls = append(calls, [2]int{task, worker}) })
	if !slices.Equal(calls, [][2]int{{0, 0}, {1, 0}, {2, 0}}) || pool.Size() != 1 {
		t.Errorf("%d workers made the calls %v", pool.Size(), calls)
	}
}

func TestPoolSize(t *testing.T) {
	for workers, want := range map[int]int{0: runtime.GOMAXPROCS(0), 1: 1, 7: 7, 1 << 30: 1024} {
		if got := parallel.New(workers).Size(); got != want {
			t.Errorf("New(%d) has %d workers, want %d", workers, got, want)
		}
	}
}
