// Package check words the errors for bad fields, and asks values what they can do.
package check

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"reflect"
)

// ErrNilContext is the error for a nil context.
var ErrNilContext = errors.New("sgd: the context is nil; pass context.Background()")

// That returns an error that names the field and its value v, unless ok.
func That[T any](ok bool, field string, v T, want string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("sgd: %s is %v; it must be %s", field, v, want)
}

// Fraction wants v in [0, 1).
func Fraction(field string, v float64) error { return That(v >= 0 && v < 1, field, v, "in [0, 1)") }

// Positive wants v positive and finite.
func Positive(field string, v float64) error {
	return That(v > 0 && v <= math.MaxFloat64, field, v, "positive and finite")
}

// Size wants v finite and not negative.
func Size[T int | float64](field string, v T) error {
	return That(v >= 0 && float64(v) <= math.MaxFloat64, field, v, "finite and not negative")
}

// IsNil also sees a nil pointer or function inside an interface.
func IsNil(v any) bool {
	value := reflect.ValueOf(v)
	return v == nil || (value.Kind() == reflect.Pointer || value.Kind() == reflect.Func) && value.IsNil()
}

// Inherits reports whether v embeds a type that has the methods of I. Those know
// nothing of any method that v overrides.
func Inherits[I any](v any) bool {
	t := reflect.TypeOf(v)
	if t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == nil || t.Kind() != reflect.Struct {
		return false
	}
	methods := reflect.TypeFor[I]()
	for field := range t.Fields() {
		if field.Anonymous && (field.Type.Implements(methods) || reflect.PointerTo(field.Type).Implements(methods)) {
			return true
		}
	}
	return false
}

// Own returns v as an I, unless it may only have inherited those methods. It is how
// to ask for a shortcut, which would bypass what v overrides.
func Own[I any](v any) (own I, ok bool) {
	if Inherits[I](v) {
		return own, false
	}
	own, ok = v.(I)
	return own, ok
}

// Unread returns the most bytes that r has left, or 0 if it does not say.
func Unread(r io.Reader) int64 {
	switch r := r.(type) {
	case interface{ Len() int }:
		return int64(r.Len())
	case fs.File:
		if info, err := r.Stat(); err == nil {
			return info.Size()
		}
	}
	return 0
}
