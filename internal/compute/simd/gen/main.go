// Command gen writes the assembly of package simd, and the Go that chooses among its variants.
//
// To add a kernel, describe it in a file of this folder (vector.go is the simplest), write its
// portable twin in package simd, and run go generate there.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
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

// A kernel becomes an unexported function of package simd, which runs the variant
// for this CPU or, if there is none, the hand-written twin called name+"Go".
type kernel struct {
	name string
	// signature may use T, *T and []T for either precision. Without T, the lanes hold float64.
	signature string
	// body emits one variant, but for its return. Nothing checks bounds for it.
	body func(m *machine)
}

var files = map[string][]kernel{}

// file asks for name_amd64.s, name_amd64.go and name_other.go to hold the kernels.
func file(name string, kernels ...kernel) { files[name] = kernels }

func main() {
	for name, kernels := range files {
		if err := generate(name, kernels); err != nil {
			log.Fatalf("%s: %v", name, err)
		}
	}
}

func generate(name string, kernels []kernel) error {
	assembly, err := assemble(name, kernels)
	if err != nil {
		return err
	}
	native, portable, err := dispatchers(kernels)
	if err != nil {
		return err
	}
	write := func(suffix string, text []byte) error {
		return os.WriteFile(filepath.Join("..", name+suffix), text, 0o644)
	}
	return errors.Join(write("_amd64.s", assembly), write("_amd64.go", native), write("_other.go", portable))
}

func assemble(name string, kernels []kernel) ([]byte, error) {
	out := &output{Context: build.NewContext(), data: map[string]operand.Mem{}}
	out.ConstraintExpr("!purego")
	for _, k := range kernels {
		for _, v := range k.variants() {
			out.Function(k.name + v.String())
			out.Attributes(attr.NOSPLIT)
			out.SignatureExpr(k.stub(v))
			k.body(&machine{output: out, variant: v})
			out.VZEROUPPER()
			out.RET()
		}
	}
	f, err := out.Result()
	if err != nil {
		return nil, err
	}
	if err := pass.Concat(pass.Compile, pass.FunctionPass(checkAVX2)).Execute(f); err != nil {
		return nil, err
	}
	return printer.NewGoAsm(printer.Config{Name: "gen/" + name + ".go"}).Print(f)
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
