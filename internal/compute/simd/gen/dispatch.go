package main

import (
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A variant is an instruction set and a precision.
type variant struct {
	set  *instructionSet
	size int // bytes in an element
}

func (v variant) String() string { return fmt.Sprintf("%sF%d", v.set.name, 8*v.size) }

var typeParameter = regexp.MustCompile(`\bT\b`)

// instantiate replaces T in a type.
func (v variant) instantiate(typ string) string {
	return typeParameter.ReplaceAllString(typ, fmt.Sprint("float", 8*v.size))
}

// declared holds the functions and types of package simd, by name.
var declared = map[string]ast.Node{}

func readDeclarations() {
	for _, path := range must(filepath.Glob("../*.go")) {
		for node := range ast.Preorder(must(parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments))) {
			switch node := node.(type) {
			case *ast.FuncDecl:
				declared[node.Name.Name+"()"] = node
			case *ast.TypeSpec:
				declared[node.Name.Name] = node.Type
			}
		}
	}
}

// spellOut replaces the types of package simd in a signature, since avo does not know them.
func spellOut(signature string) string {
	return regexp.MustCompile(`\w+`).ReplaceAllStringFunc(signature, func(word string) string {
		if typ, ok := declared[word].(ast.Expr); ok && ast.IsExported(word) {
			return spellOut(types.ExprString(typ))
		}
		return word
	})
}

func (k kernel) private() string     { return strings.ToLower(k.name[:1]) + k.name[1:] }
func (k kernel) twin() *ast.FuncDecl { return declared[k.private()+"Go()"].(*ast.FuncDecl) }
func (k kernel) generic() bool       { return k.twin().Type.TypeParams != nil }

func (k kernel) variants(sets []*instructionSet) (all []variant) {
	for _, set := range sets {
		if k.generic() {
			all = append(all, variant{set, 4})
		}
		all = append(all, variant{set, 8})
	}
	return all
}

type parameter struct{ name, typ string }

// parse returns the kernel's parameters and the type of its result, if it has one.
func (k kernel) parse() (params []parameter, result string) {
	f := k.twin().Type
	for _, field := range f.Params.List {
		for _, name := range field.Names {
			params = append(params, parameter{name.Name, types.ExprString(field.Type)})
		}
	}
	if f.Results != nil {
		result = types.ExprString(f.Results.List[0].Type)
	}
	return params, result
}

// stub is the signature of the assembly, to which a slice x is a pointer x and a length xLen.
func (k kernel) stub(v variant) string {
	params, result := k.parse()
	var list []string
	for _, p := range params {
		if elem, ok := strings.CutPrefix(p.typ, "[]"); ok {
			list = append(list, p.name+" *"+elem, p.name+"Len int")
		} else {
			list = append(list, p.name+" "+p.typ)
		}
	}
	return v.instantiate("func(" + strings.Join(list, ", ") + ") " + result)
}

// argument is p as the stub takes it.
func (p parameter) argument(v variant) string {
	switch p.typ {
	case "T":
		return fmt.Sprintf("%s(%s)", v.instantiate("T"), p.name)
	case "[]T":
		return fmt.Sprintf("(%s)(unsafe.Pointer(unsafe.SliceData(%s))), len(%[2]s)", v.instantiate("*T"), p.name)
	}
	if strings.HasPrefix(p.typ, "[]") {
		return fmt.Sprintf("unsafe.SliceData(%s), len(%[1]s)", p.name)
	}
	return p.name
}

// call is a statement that hands the kernel's parameters to a function and returns its result.
func (k kernel) call(function string, argument func(parameter) string) string {
	params, result := k.parse()
	var list []string
	for _, p := range params {
		list = append(list, argument(p))
	}
	call := function + "(" + strings.Join(list, ", ") + ")"
	switch result {
	case "":
		return call
	case "T":
		return "return T(" + call + ")"
	}
	return "return " + call
}

// opening is the kernel's function up to the choice of a variant.
func (k kernel) opening() string {
	text := "func " + k.name
	if k.generic() {
		text += "[T constraints.Float]"
	}
	text += strings.TrimPrefix(types.ExprString(k.twin().Type), "func") + " {\n"
	if !ast.IsExported(k.name) {
		return text
	}
	params, _ := k.parse()
	params = slices.DeleteFunc(params, func(p parameter) bool { return !strings.HasPrefix(p.typ, "[]") })
	for i := 1; i < len(params); i++ {
		text += fmt.Sprintf("%s = %[1]s[:len(%s):len(%[1]s)]\n", params[i].name, params[0].name)
	}
	doc := strings.Replace(k.twin().Doc.Text(), k.twin().Name.Name, k.name, 1)
	return "// " + strings.ReplaceAll(strings.TrimSpace(doc), "\n", "\n// ") + "\n" + text
}

// rowWidths says how wide the rows are of kernels that work on many. Rows that fit in a narrow vector go to that variant:
// a masked store of a wide one reaches over the next row, whose load must then wait for it.
var rowWidths = map[string]string{"panel": "cols", "strip": "cols", "softmax": "classes", "head": "width", "rowDots": "len(x)"}

// applies is the Go condition under which a variant runs, among those of the sets.
func (k kernel) applies(v variant, sets []*instructionSet) string {
	active := func(set *instructionSet) string { return "active == " + strings.ToLower(set.name) }
	condition := active(v.set)
	for _, wide := range sets {
		if width, ok := rowWidths[k.name]; ok && wide.narrow == v.set {
			condition = fmt.Sprintf("(%s || %s && %s <= %d)", condition, active(wide), width, v.set.bytes/v.size)
		}
	}
	if k.generic() {
		condition = fmt.Sprintf("unsafe.Sizeof(T(0)) == %d && %s", v.size, condition)
	}
	return condition
}

// dispatchers returns the Go declarations of the kernels, for a build that has assembly for the sets.
func dispatchers(kernels []kernel, sets []*instructionSet) string {
	var text strings.Builder
	for _, k := range kernels {
		var cases, stubs strings.Builder
		for _, v := range k.variants(sets) {
			name := k.private() + v.String()
			fmt.Fprintf(&cases, "case %s:\n%s\n", k.applies(v, sets), k.call(name, func(p parameter) string { return p.argument(v) }))
			fmt.Fprintf(&stubs, "//go:noescape\nfunc %s%s\n\n", name, strings.TrimPrefix(k.stub(v), "func"))
		}
		body := k.call(k.twin().Name.Name, func(p parameter) string { return p.name })
		if len(sets) > 0 {
			body = fmt.Sprintf("switch {\n%sdefault:\n%s\n}", &cases, body)
		}
		fmt.Fprintf(&text, "%s%s\n}\n\n%s", k.opening(), body, &stubs)
	}
	return text.String()
}

func source(constraint, declarations string) []byte {
	for _, imported := range []string{"golang.org/x/exp/constraints", "unsafe"} {
		if strings.Contains(declarations, filepath.Base(imported)+".") {
			declarations = fmt.Sprintf("import %q\n\n%s", imported, declarations)
		}
	}
	const layout = "// Code generated by gen. DO NOT EDIT.\n\n//go:build %s\n\npackage simd\n\n%s"
	return must(format.Source(fmt.Appendf(nil, layout, constraint, declarations)))
}
