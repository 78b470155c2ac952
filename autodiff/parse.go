package autodiff

import (
	"errors"
	"fmt"
	"go/ast"
	exact "go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/sgd/sgd/internal/data/table"
)

var (
	unary = map[string]func(x *Expr) *Expr{
		"abs": Abs, "acos": Acos, "asin": Asin, "atan": Atan, "cos": Cos, "cosh": Cosh, "erf": Erf, "exp": Exp, "expm1": Expm1,
		"lgamma": Lgamma, "log": Log, "log1p": Log1p, "relu": ReLU, "sigmoid": Sigmoid, "sin": Sin, "sinh": Sinh,
		"softplus": Softplus, "sqrt": Sqrt, "square": Square, "tan": Tan, "tanh": Tanh, "lognormalcdf": LogNormalCDF,
		"log2":  func(x *Expr) *Expr { return Log(x).Scale(math.Log2E) },
		"log10": func(x *Expr) *Expr { return Log(x).Scale(math.Log10E) },
	}
	// variadic functions take two arguments or more.
	variadic = map[string]func(x ...*Expr) *Expr{
		"max":       func(x ...*Expr) *Expr { return Max(Concat(x...)) },
		"min":       func(x ...*Expr) *Expr { return Min(Concat(x...)) },
		"logsumexp": func(x ...*Expr) *Expr { return LogSumExp(Concat(x...)) },
	}
	operators = map[token.Token]func(x, y *Expr) *Expr{
		token.ADD: (*Expr).Add, token.SUB: (*Expr).Sub, token.MUL: (*Expr).Mul, token.QUO: (*Expr).Div,
		token.LSS: (*Expr).Less, token.LEQ: (*Expr).LessEqual, token.EQL: (*Expr).Equal,
		token.GTR:  func(x, y *Expr) *Expr { return y.Less(x) },
		token.GEQ:  func(x, y *Expr) *Expr { return y.LessEqual(x) },
		token.NEQ:  func(x, y *Expr) *Expr { return not(x.Equal(y)) },
		token.LAND: func(x, y *Expr) *Expr { return not(not(x).Add(not(y))) },
		token.LOR:  func(x, y *Expr) *Expr { return not(not(x).Mul(not(y))) },
	}
)

func compares(op token.Token) bool { return op.Precedence() == token.EQL.Precedence() }

func not(x *Expr) *Expr { return x.Equal(zero) }

// Parse returns the objective whose fᵢ is a formula in Go's syntax, such as
//
//	pow(y - b1*(1-exp(-b2*x)), 2)
//
// A name is a column, a scalar parameter with its start, or pi. All numbers are real, so 1/2 is 0.5.
// Comparisons, &&, || and ! give 1 or 0. The functions are
//
//	abs acos asin atan cos cosh erf exp expm1 lgamma log log10 log1p log2 lognormalcdf relu sigmoid sin
//	sinh softplus sqrt square tan tanh pow(x, y) where(condition, x, y) max(x, …) min(x, …) logsumexp(x, …)
//
// θ holds the parameters in the order of their names, as sort.Strings has it.
func Parse(term string, columns map[string][]float64, start map[string]float64) (*Objective, error) {
	syntax, err := parser.ParseExpr(strings.ReplaceAll(term, "\n", " ")) // Go would end the expression at a line's end
	if err != nil {
		return nil, fmt.Errorf("autodiff: the term is not an expression: %w", err)
	}
	f := formula{columns: columns, start: start, leaves: map[string]*Expr{}}
	x, err := f.build(syntax)
	if err != nil {
		return nil, fmt.Errorf("autodiff: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(start)) {
		if f.leaves[name] == nil {
			return nil, fmt.Errorf("autodiff: the parameter %q has a start, but the term does not use it", name)
		}
	}
	return New(x)
}

// A formula holds the names of a term.
type formula struct {
	columns map[string][]float64
	start   map[string]float64
	leaves  map[string]*Expr
	column  string // the latest one used
}

func (f *formula) build(node ast.Expr) (*Expr, error) {
	switch node := node.(type) {
	case *ast.ParenExpr:
		return f.build(node.X)
	case *ast.Ident:
		return f.leaf(node.Name)
	case *ast.BasicLit:
		if node.Kind == token.INT && strings.Trim(node.Value, "0123456789") == "" {
			node.Kind, node.Value = token.FLOAT, node.Value+"." // 010 is ten
		}
		value, _ := exact.Float64Val(exact.ToFloat(exact.MakeFromLiteral(node.Value, node.Kind, 0)))
		if node.Kind <= token.FLOAT && table.Finite(value) {
			return Const(value), nil
		}
	case *ast.UnaryExpr:
		if apply := map[token.Token]func(*Expr) *Expr{token.ADD: unchanged, token.SUB: Neg, token.NOT: not}[node.Op]; apply != nil {
			x, err := f.build(node.X)
			return apply(x), err
		}
	case *ast.BinaryExpr:
		if _, doubled := node.Y.(*ast.StarExpr); doubled || node.Op == token.XOR {
			return nil, errors.New("a power is written pow(x, y), not with ^ or **")
		}
		if inner, ok := node.X.(*ast.BinaryExpr); ok && compares(inner.Op) && compares(node.Op) {
			return nil, fmt.Errorf("%s chains comparisons; join them with &&", types.ExprString(node))
		}
		if operator := operators[node.Op]; operator != nil {
			args, err := f.buildAll(node.X, node.Y)
			if err != nil {
				return nil, err
			}
			return operator(args[0], args[1]), nil
		}
	case *ast.CallExpr:
		return f.call(node)
	}
	return nil, fmt.Errorf("the term cannot hold %s", types.ExprString(node))
}

func (f *formula) buildAll(nodes ...ast.Expr) ([]*Expr, error) {
	args := make([]*Expr, len(nodes))
	for k, node := range nodes {
		var err error
		if args[k], err = f.build(node); err != nil {
			return nil, err
		}
	}
	return args, nil
}

func (f *formula) call(node *ast.CallExpr) (*Expr, error) {
	args, err := f.buildAll(node.Args...)
	name := types.ExprString(node.Fun)
	switch {
	case err != nil:
		return nil, err
	case unary[name] != nil && len(args) == 1:
		return unary[name](args[0]), nil
	case variadic[name] != nil && len(args) >= 2:
		return variadic[name](args...), nil
	case name == "pow" && len(args) == 2:
		return Pow(args[0], args[1]), nil
	case name == "where" && len(args) == 3:
		return Where(args[0], args[1], args[2]), nil
	case unary[name] != nil || variadic[name] != nil || name == "pow" || name == "where":
		return nil, fmt.Errorf("%s has the wrong number of arguments", types.ExprString(node))
	}
	known := slices.AppendSeq(slices.AppendSeq([]string{"pow", "where"}, maps.Keys(unary)), maps.Keys(variadic))
	slices.Sort(known)
	return nil, fmt.Errorf("%s is not a function; those are %s", name, strings.Join(known, ", "))
}

func (f *formula) leaf(name string) (*Expr, error) {
	column, isColumn := f.columns[name]
	start, isParameter := f.start[name]
	switch {
	case f.leaves[name] != nil:
	case isColumn && isParameter:
		return nil, fmt.Errorf("%s is both a column and a parameter", name)
	case isParameter && !table.Finite(start):
		return nil, fmt.Errorf("the parameter %s starts at %v", name, start)
	case isParameter:
		f.leaves[name] = Param(name, Values(start))
	case isColumn && slices.ContainsFunc(column, math.IsNaN):
		return nil, fmt.Errorf("the column %s has NaN in row %d (counted from 0)", name, slices.IndexFunc(column, math.IsNaN))
	case isColumn && f.column != "" && len(column) != len(f.columns[f.column]):
		return nil, fmt.Errorf("the column %s has %d rows, but %s has %d", name, len(column), f.column, len(f.columns[f.column]))
	case isColumn:
		f.leaves[name], f.column = Column(column), name
	case name == "pi":
		return Const(math.Pi), nil
	default:
		return nil, fmt.Errorf("%s is neither a column nor a parameter with a start", name)
	}
	return f.leaves[name], nil
}
