package parallel

import (
	"runtime"
	"sync/atomic"
	"time"
)

// Waking a thread takes as long as a whole step of a small net, so idle workers poll. That
// pays only while they have cores to themselves. Time lost in polling shows that they have
// not, and then no pool of the process polls, or shares out short work, for a while.
const (
	spin        = 100 * time.Microsecond // how long a worker polls before it sleeps
	worthWaking = 500 * time.Microsecond // work that is long beside the cost of waking a worker

	// The cores are crowded once waste has run mostDebt ahead of one part in wasteShare of the time.
	wasteShare = 8
	mostDebt   = 3 * time.Millisecond
	// The rest doubles while crowding lasts, so a passing crowd costs little speed, and a lasting one little CPU.
	shortestRest, longestRest = 10 * time.Millisecond, 640 * time.Millisecond
)

// These are times from now. Updates may race, as a lost one does no harm.
var repaid, restUntil, restLength atomic.Int64

var origin = time.Now()

func now() time.Duration { return time.Since(origin) }

func crowded(at time.Duration) bool { return int64(at) < restUntil.Load() }

// waste notes time that a goroutine spent waiting in vain.
func waste(lost time.Duration) {
	at := now()
	if lost <= 0 || crowded(at) {
		return
	}
	// One long loss proves little, as the garbage collector causes them too.
	due := max(time.Duration(repaid.Load()), at) + wasteShare*min(lost, mostDebt*3/4)
	repaid.Store(int64(due))
	if due-at <= wasteShare*mostDebt {
		return
	}
	rest := min(2*time.Duration(restLength.Load()), longestRest)
	if calm := at - time.Duration(restUntil.Load()); calm > max(rest, wasteShare*mostDebt) || rest == 0 {
		rest = shortestRest
	}
	restLength.Store(int64(rest))
	restUntil.Store(int64(at + rest))
}

// poll reports whether ready became true within the spin time.
func poll(ready func() bool) bool {
	const looks = 500 // between readings of the clock
	if ready() {
		return true
	}
	began := now()
	for !crowded(began) {
		found := false
		for k := 0; k < looks && !found; k++ {
			found = ready()
		}
		if took := now() - began; took > spin { // it may be far more, if this thread lost its core
			waste(took)
			return found
		}
		if found {
			return true
		}
		runtime.Gosched()
	}
	return false
}
