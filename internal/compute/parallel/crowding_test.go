package parallel

import (
	"sync/atomic"
	"testing"
	"time"
)

func calm() {
	repaid.Store(0)
	restUntil.Store(0)
}

func TestOnlyRepeatedWasteShowsCrowding(t *testing.T) {
	calm()
	defer calm()
	waste(time.Second)
	if restUntil.Load() != 0 {
		t.Error("one pause made the workers rest")
	}
	for range 100 {
		waste(time.Second)
	}
	if restUntil.Load() == 0 {
		t.Error("many pauses did not")
	}
}

func TestCrowdedPoolSharesOutOnlyLongWork(t *testing.T) {
	restUntil.Store(int64(now() + time.Hour))
	defer calm()
	pool := &Pool{size: 2, yields: true, brief: true}
	defer pool.Close()
	for try := 0; ; try++ { // any one try may lose its core, and so be long
		pool.brief = true
		pool.Run(2, func(int, int) {})
		if pool.wake == nil {
			break
		}
		pool.Close()
		if try == 100 {
			t.Fatal("brief work starts a second worker")
		}
	}

	var begun atomic.Int64
	both := make(chan struct{})
	pool.brief = true
	pool.Run(3, func(task, _ int) {
		if task == 0 {
			time.Sleep(2 * worthWaking)
			return
		}
		if begun.Add(1) == 2 {
			close(both)
		}
		select {
		case <-both:
		case <-time.After(time.Minute):
			t.Error("long work stayed with one worker")
		}
	})
}
