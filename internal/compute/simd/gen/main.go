// Command gen writes the assembly of package simd, and the Go that chooses among its variants.
//
// To add a kernel, describe it in a file of this folder (vector.go is the simplest), write its
// portable twin in package simd, and run go generate there.
package main

import (
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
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

// file asks for name_amd64.s, name_amd64.go and name_other.go to hold the kernels.
func file(name string, kernels ...kernel) { files[name] = kernels }

func main() {
	readDeclarations()
	for name, kernels := range files {
		native, portable := dispatchers(kernels)
		check(os.WriteFile("../"+name+"_amd64.s", assemble(name, kernels), 0o644))
		check(os.WriteFile("../"+name+"_amd64.go", source("!purego", native), 0o644))
		check(os.WriteFile("../"+name+"_other.go", source("!amd64 || purego", portable), 0o644))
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

func assemble(name string, kernels []kernel) []byte {
	out := &output{Context: build.NewContext(), data: map[string]operand.Mem{}}
	out.ConstraintExpr("!purego")
	for _, k := range kernels {
		for _, v := range k.variants() {
			out.Function(k.private() + v.String())
			out.Attributes(attr.NOSPLIT)
			out.SignatureExpr(spellOut(k.stub(v)))
			k.body(&machine{output: out, variant: v})
			out.VZEROUPPER()
			out.RET()
		}
	}
	f := must(out.Result())
	check(pass.Concat(pass.Compile, pass.FunctionPass(checkAVX2)).Execute(f))
	return must(printer.NewGoAsm(printer.Config{Name: "gen/" + name + ".go"}).Print(f))
}

// checkAVX2 refuses an AVX2 variant that needs AVX-512, which avo would let pass.
func checkAVX2(f *ir.Function) error {
	if !strings.Contains(f.Name, "AVX2") {
		return nil
	}
	if slices.ContainsFunc(f.ISA, func(isa string) bool { return strings.HasPrefix(isa, "AVX512") }) {
		return fmt.Errorf("%s uses an AVX-512 instruction", f.Name)
	}
	for _, instruction := range f.Instructions() {
		for _, r := range instruction.Registers() {
			if r.Kind() == reg.KindVector && reg.ToPhysical(r).PhysicalIndex() >= 16 {
				return fmt.Errorf("%s keeps more than 16 vectors live", f.Name)
			}
		}
	}
	return nil
}
