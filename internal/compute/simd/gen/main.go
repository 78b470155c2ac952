// Command gen writes the assembly of package simd, and the Go that chooses among its variants.
//
// To add a kernel, describe it in a file of this folder (vector.go is the simplest), write its
// portable twin in package simd, and run go generate there. A description speaks to a machine
// (machine.go and loop.go), and that to the back end of an instruction set (backend.go).
// The one for NEON needs llvm-mc on the path.
package main

import (
	"log"
	"os"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/printer"
)

// A kernel becomes a function of package simd, which runs the variant for this CPU or, if there is none, the
// hand-written twin. That is dotGo for the name Dot or dot, and gives the kernel its signature, which may use
// T and []T for either precision. Without T, the lanes hold float64.
type kernel struct {
	// If name is exported, the function cuts all its slices to the length of the first, or panics.
	name string
	// body emits one variant, but for its return. Nothing else checks bounds for it.
	body func(m *machine)
}

var files = map[string][]kernel{}

// file asks for name_GOARCH.s and name_GOARCH.go, for each architecture, and name_other.go to hold the kernels.
func file(name string, kernels ...kernel) { files[name] = kernels }

func main() {
	readDeclarations()
	for name, kernels := range files {
		write := func(suffix string, text []byte) { check(os.WriteFile("../"+name+"_"+suffix, text, 0o644)) }
		var others []string
		for _, arch := range architectures {
			write(arch.name+".s", assemble(name, kernels, arch))
			write(arch.name+".go", source("!purego", dispatchers(kernels, arch.sets)))
			others = append(others, "!"+arch.name)
		}
		write("other.go", source(strings.Join(others, " && ")+" || purego", dispatchers(kernels, nil)))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[V any](v V, err error) V {
	check(err)
	return v
}

func assemble(name string, kernels []kernel, arch architecture) []byte {
	code := build.NewContext()
	code.ConstraintExpr("!purego")
	out := &output{code, map[string]operand.Mem{}}
	for _, k := range kernels {
		for _, v := range k.variants(arch.sets) {
			code.Function(k.private() + v.String())
			code.Attributes(attr.NOSPLIT)
			code.SignatureExpr(spellOut(k.stub(v)))
			m := &machine{output: out, variant: v}
			m.use(v.set)
			k.body(m)
			m.finish()
		}
	}
	f := must(code.Result())
	check(arch.compile(f))
	return must(printer.NewGoAsm(printer.Config{Name: "gen/" + name + ".go"}).Print(f))
}
