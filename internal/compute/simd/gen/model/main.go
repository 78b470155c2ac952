// Command model prints what llvm-mca predicts for the inner loops of the NEON kernels, with all data in the first-level cache.
// It fails if the matrix product falls short of its share of the peak. Run it from the generator's folder.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
)

// A core is a model of llvm-mca's, and how many multiply-adds of a register it can start in a cycle.
type core struct {
	name  string
	pipes float64
}

var cores = []core{{"neoverse-n1", 2}, {"neoverse-v2", 4}}

// Each kernel is named with its file.
var kernels = []string{
	"gemm/panelNEONF32", "gemm/panelNEONF64", "vector/dotNEONF64", "vector/axpyNEONF64",
	"math/expNEONF32", "math/expNEONF64", "rules/adamNEONF32", "lanes/panelFactorNEONF64", "lanes/panelSolveNEONF64",
}

const (
	leastShare = 0.8 // of the peak, for the matrix product
	iterations = 1000
)

func main() {
	fmt.Printf("%-20s %-12s %13s %7s %8s\n", "kernel", "core", "multiply-adds", "cycles", "of peak")
	for _, kernel := range kernels {
		file, name, _ := strings.Cut(kernel, "/")
		loop := busiestLoop(function(file, name))
		for _, c := range cores {
			cycles := c.cycles(loop)
			share := float64(multiplyAdds(loop)) / (c.pipes * cycles)
			fmt.Printf("%-20s %-12s %13d %7.1f %7.0f%%\n", name, c.name, multiplyAdds(loop), cycles, 100*share)
			if file == "gemm" && share < leastShare {
				log.Fatalf("%s is below %.0f%% of the peak", name, 100*leastShare)
			}
		}
	}
}

// function returns the assembly of a kernel.
func function(file, name string) string {
	text, err := os.ReadFile("../" + file + "_arm64.s")
	if err != nil {
		log.Fatal(err)
	}
	_, rest, found := strings.Cut(string(text), "TEXT ·"+name+"(")
	if !found {
		log.Fatalf("no kernel %s", name)
	}
	body, _, _ := strings.Cut(rest, "TEXT ")
	return body
}

var (
	block       = regexp.MustCompile(`(\w+):\n((?:\tWORD .*\n)+)\tB(\w\w) (\w+)\n`)
	word        = regexp.MustCompile(`WORD \S+ // `)
	totalCycles = regexp.MustCompile(`Total Cycles: +(\d+)`)
)

// busiestLoop returns, in Arm's syntax, the loop without inner branches that has the most multiply-adds.
func busiestLoop(assembly string) (loop string) {
	for _, match := range block.FindAllStringSubmatch(assembly, -1) {
		label, body, condition, target := match[1], match[2], match[3], match[4]
		if label == target && multiplyAdds(body) > multiplyAdds(loop) {
			loop = fmt.Sprintf("%s:\n%s\tb.%s %[1]s\n", label, word.ReplaceAllString(body, ""), condition)
		}
	}
	return loop
}

func multiplyAdds(code string) int {
	return strings.Count(code, "fmla ") + strings.Count(code, "fmls ")
}

// cycles is the modelled time of one turn of a loop.
func (c core) cycles(loop string) float64 {
	mca := exec.Command("llvm-mca-19", "-mtriple=aarch64", "-mcpu="+c.name, fmt.Sprint("-iterations=", iterations))
	mca.Stdin, mca.Stderr = strings.NewReader(loop), os.Stderr
	report, err := mca.Output()
	if err != nil {
		log.Fatal(err)
	}
	total, err := strconv.ParseFloat(string(totalCycles.FindSubmatch(report)[1]), 64)
	if err != nil {
		log.Fatal(err)
	}
	return total / iterations
}
