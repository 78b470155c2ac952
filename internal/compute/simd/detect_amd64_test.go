//go:build !purego

package simd

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// The test runs itself again, since GODEBUG is read when a program starts.
func TestGODEBUGTurnsSetsOff(t *testing.T) {
	for setting, limit := range map[string]instructionSet{"cpu.avx512f=off": avx2, "cpu.avx2=off": portable} {
		if strings.Contains(os.Getenv("GODEBUG"), setting) && active > limit {
			t.Errorf("set %d is active despite %s", active, setting)
		}
		if os.Getenv("GODEBUG") == "" && active > limit {
			again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
			again.Env = append(os.Environ(), "GODEBUG="+setting)
			if output, err := again.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		}
	}
}
