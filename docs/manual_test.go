// Package docs_test compiles and runs the Go snippets of the manual.
//
// testdata/manual/pages.go has a prelude for each page, which makes the data that its snippets speak of. They are put
// in after it, in order, and each sees the variables of those before. A snippet with a package clause is a program of its own.
package docs_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/sgd/sgd/internal/sgdtest"
)

var (
	fenced      = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```$")
	imported    = regexp.MustCompile(`(?m)^import (.*)$`)
	declaration = regexp.MustCompile(`(?m)^(type|func) (.*\{\n(.*\n)*?\}|.*)$`)
	promised    = regexp.MustCompile(`(?m)// prints (.*)$`)
)

// A snippet is a block of Go that starts at a line of a page.
type snippet struct {
	path, text string
	line       int
}

func TestSnippets(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds programs")
	}
	source, pages := read(t, "testdata/manual/pages.go"), map[string][]snippet{}
	for _, s := range findSnippets(t) {
		if page := filepath.Base(s.path); strings.HasPrefix(s.text, "package ") {
			t.Run(page+"/program", func(t *testing.T) { run(t, []snippet{s}, build(t, s.text)) })
		} else {
			pages[page] = append(pages[page], s)
		}
	}
	for page, snippets := range pages {
		source = insert(t, source, page, snippets)
	}
	program := build(t, source, read(t, "testdata/manual/data.go"))
	for page, snippets := range pages {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			switch {
			case page != "cluster.md":
				run(t, snippets, program, page)
			case slices.Contains(strings.Split(buildTags(), ","), "mpi"):
				run(t, snippets, slices.Concat([]string{"mpirun"}, sgdtest.LoopbackMPI(2), []string{program, page})...)
			default:
				t.Skip("it runs only under the tag mpi")
			}
		})
	}
}

// findSnippets searches the whole module, which also makes go test's cache heed a change to any file of it.
func findSnippets(t *testing.T) (snippets []snippet) {
	root := sgdtest.Must(filepath.Abs(".."))(t)
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".md" {
			return err
		}
		text := read(t, path)
		for _, at := range fenced.FindAllStringSubmatchIndex(text, -1) {
			snippets = append(snippets, snippet{path, text[at[2]:at[3]], 1 + strings.Count(text[:at[2]], "\n")})
		}
		return nil
	})
	if err != nil || len(snippets) == 0 {
		t.Fatalf("found %d snippets, and the error %v", len(snippets), err)
	}
	return snippets
}

// insert puts a page's statements in its place in the source, and its types and functions at the end.
func insert(t *testing.T, source, page string, snippets []snippet) string {
	place := "// The snippets of " + page + "\n"
	if !strings.Contains(source, place) {
		t.Fatalf("pages.go has no prelude that ends with %q", place)
	}
	var body strings.Builder
	for _, s := range snippets {
		for _, spec := range imported.FindAllStringSubmatch(s.text, -1) {
			if !strings.Contains(source, "\t"+spec[1]+"\n") {
				t.Errorf("%s has an import that pages.go lacks: %s", page, spec[1])
			}
		}
		for _, at := range declaration.FindAllStringIndex(s.text, -1) {
			source += s.directive(at[0]) + s.text[at[0]:at[1]] + "\n"
		}
		blank := func(text string) string { return strings.Repeat("\n", strings.Count(text, "\n")) }
		statements := declaration.ReplaceAllStringFunc(imported.ReplaceAllString(s.text, ""), blank)
		body.WriteString("{" + withChecks(t, s.directive(0)+statements))
	}
	return strings.Replace(source, place, body.String()+strings.Repeat("}\n", len(snippets)), 1)
}

// directive makes the compiler and a panic name the line of the page that holds that offset.
func (s snippet) directive(offset int) string {
	return fmt.Sprintf("\n//line %s:%d\n", s.path, s.line+strings.Count(s.text[:offset], "\n"))
}

// withChecks passes the variables of each assignment to check, which uses them and panics on an error.
func withChecks(t *testing.T, statements string) string {
	const head = "package main; func _() {"
	files := token.NewFileSet()
	file := sgdtest.Must(parser.ParseFile(files, "", head+statements+"}", 0))(t)
	calls := make([]string, len(statements)+1) // by the offset that each goes to
	for node := range ast.Preorder(file) {
		block, ok := node.(*ast.BlockStmt)
		if !ok {
			continue
		}
		for _, statement := range block.List {
			for _, name := range assigned(statement) {
				calls[files.File(file.Pos()).Offset(statement.End())-len(head)] += "; check(" + name + ")"
			}
		}
	}
	for offset, call := range slices.Backward(calls) {
		statements = statements[:offset] + call + statements[offset:]
	}
	return statements
}

func assigned(statement ast.Stmt) (names []string) {
	if assignment, ok := statement.(*ast.AssignStmt); ok {
		for _, left := range assignment.Lhs {
			if variable, ok := left.(*ast.Ident); ok && variable.Name != "_" {
				names = append(names, variable.Name)
			}
		}
	}
	return names
}

// build compiles a program outside the module's tree, where it cannot import an internal package.
func build(t *testing.T, sources ...string) (program string) {
	dir := t.TempDir()
	program = filepath.Join(dir, "manual.exe")
	args := []string{"build", "-tags", buildTags(), "-ldflags=-w", "-o", program}
	for k, source := range sources {
		path := filepath.Join(dir, fmt.Sprint("file", k, ".go"))
		if err := os.WriteFile(path, []byte(source), 0o666); err != nil {
			t.Fatal(err)
		}
		args = append(args, path)
	}
	if output, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}

// run runs a command in an empty folder. It must print what the snippets' comments say that it prints.
func run(t *testing.T, snippets []snippet, command ...string) {
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir = t.TempDir()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, s := range snippets {
		for _, want := range promised.FindAllStringSubmatch(s.text, -1) {
			if !strings.Contains(string(output), want[1]) {
				t.Errorf("%s:%d: got %q, want %q", s.path, s.line, output, want[1])
			}
		}
	}
}

// buildTags returns those of this test.
func buildTags() string {
	info, _ := debug.ReadBuildInfo()
	for _, setting := range info.Settings {
		if setting.Key == "-tags" {
			return setting.Value
		}
	}
	return ""
}

func read(t *testing.T, path string) string { return string(sgdtest.Must(os.ReadFile(path))(t)) }
