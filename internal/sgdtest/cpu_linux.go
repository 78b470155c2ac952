package sgdtest

import (
	"syscall"
	"testing"
)

// TimeOnCPU runs f in the benchmark's loop. It reports the process's CPU time as ns/op, since the peers measure that.
func TimeOnCPU(b *testing.B, f func()) {
	now := func() int64 {
		var u syscall.Rusage
		Must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &u))(b)
		return u.Utime.Nano() + u.Stime.Nano()
	}
	start := now()
	for b.Loop() {
		f()
	}
	b.ReportMetric(float64(now()-start)/float64(b.N), "ns/op")
}
