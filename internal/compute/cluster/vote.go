package cluster

import (
	"fmt"
	"hash/fnv"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// A vote tells from a sum whether all ranks hold one number. It has each digit and its
// square, which add up exactly, and the digits are all equal only if their variance is zero.
const (
	digitBits = 16
	voteSize  = 2 * 64 / digitBits
)

func vote(ballot []float64, number uint64) {
	for k := 0; k < voteSize; k += 2 {
		digit := float64(number % (1 << digitBits))
		ballot[k], ballot[k+1] = digit, digit*digit
		number >>= digitBits
	}
}

// unanimous gives the same answer on every rank, from the sum of the votes and the rank's own number.
func unanimous(sum []float64, own uint64, ranks int) bool {
	var ballot [voteSize]float64
	vote(ballot[:], own)
	return slices.EqualFunc(ballot[:], sum[:voteSize], func(own, sum float64) bool { return own*float64(ranks) == sum })
}

// build returns a hash of what decides how this program rounds, but for its CPU.
var build = sync.OnceValue(func() uint64 {
	h := fnv.New64a()
	fmt.Fprintln(h, runtime.Version(), runtime.GOARCH)
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return h.Sum64()
	}
	for _, setting := range info.Settings {
		if slices.Contains([]string{"-tags", "GOAMD64", "GOARM", "GOARM64", "GO386"}, setting.Key) {
			fmt.Fprintln(h, setting)
		}
	}
	for _, module := range info.Deps {
		if strings.HasSuffix(module.Path, "/sgd") || strings.HasSuffix(module.Path, "/gonum") {
			fmt.Fprintln(h, module.Path, module.Version)
		}
	}
	return h.Sum64()
})
