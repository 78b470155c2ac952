package dataset

import (
	"cmp"
	"database/sql/driver"
	"encoding"
	"fmt"
	"io"
	"iter"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/check"
)

// FromStructs is Open for structs, or pointers to them. The columns are their exported
// fields, with those of embedded structs. A tag such as `dataset:"price"` renames one,
// and `dataset:"-"` leaves it out.
//
// A field may be a number, a string, a bool, a time.Time, a driver.Valuer such as
// sql.NullFloat64, an encoding.TextMarshaler, or a pointer to one. Nil and NaN are missing.
func FromStructs[T any](rows []T, options *Options) (sgd.Data, error) {
	return readAll(origin{rows: func() (Source, error) {
		rest := rows
		return newStructs(func(row *T) bool {
			if len(rest) == 0 {
				return false
			}
			*row, rest = rest[0], rest[1:]
			return true
		}, func() {})
	}}, options)
}

// StructChunks is Chunks for structs. Without Options.Schema it ranges over them once more, first.
func StructChunks[T any](structs iter.Seq[T], rows int, options *Options) iter.Seq2[sgd.Data, error] {
	return SourceChunks(func() (Source, error) {
		next, stop := iter.Pull(structs)
		return newStructs(func(row *T) (ok bool) {
			*row, ok = next()
			return ok
		}, stop)
	}, rows, options)
}

// structs is the Source of structs.
type structs[T any] struct {
	row    T // the current one, which stays in place so that its fields are found once
	next   func(row *T) bool
	stop   func()
	names  []string
	fields []structField
}

type structField struct {
	index []int
	value reflect.Value // in the current row, unless a pointer lies on the way
	cell  func(reflect.Value) Cell
}

func newStructs[T any](next func(*T) bool, stop func()) (Source, error) {
	t := reflect.TypeFor[T]()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		stop()
		return nil, fmt.Errorf("the rows are of type %v, which is not a struct", t)
	}
	s := &structs[T]{next: next, stop: stop}
	var whole []int // the index of the last field whose own fields are not columns
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("dataset"), ",")
		cell, readable := cellReader(f.Type)
		switch {
		case whole != nil && len(f.Index) > len(whole) && slices.Equal(f.Index[:len(whole)], whole):
		case name == "-":
			whole = f.Index
		case f.IsExported() && (readable || !f.Anonymous):
			s.names, s.fields = append(s.names, cmp.Or(name, f.Name)), append(s.fields, structField{f.Index, s.find(f.Index), cell})
			whole = f.Index
		}
	}
	return s, nil
}

func (s *structs[T]) Columns() []string { return s.names }

func (s *structs[T]) Close() error {
	s.stop()
	return nil
}

// find returns a field of the current row, which is not valid if it lies behind a nil pointer.
func (s *structs[T]) find(index []int) (field reflect.Value) {
	if row := reflect.Indirect(reflect.ValueOf(&s.row).Elem()); row.IsValid() {
		field, _ = row.FieldByIndexErr(index)
	}
	return field
}

func (s *structs[T]) Next(row []Cell) error {
	if !s.next(&s.row) {
		return io.EOF
	}
	for j := range s.fields {
		f := &s.fields[j]
		if f.value.IsValid() {
			row[j] = f.cell(f.value)
		} else if value := s.find(f.index); value.IsValid() {
			row[j] = f.cell(value)
		} else {
			row[j] = Cell{}
		}
	}
	return nil
}

// cellReader returns the function that reads addressable values of a type, and whether that can succeed.
func cellReader(t reflect.Type) (read func(reflect.Value) Cell, readable bool) {
	switch zero, pointer := reflect.Zero(t), reflect.PointerTo(t); {
	case t.Kind() == reflect.Pointer && t.Elem().Kind() != reflect.Pointer:
		read, readable := cellReader(t.Elem())
		return func(v reflect.Value) Cell {
			if v.IsNil() {
				return Cell{}
			}
			return read(v.Elem())
		}, readable
	case t == reflect.TypeFor[time.Time]() || t == reflect.TypeFor[[]byte]() || t.Kind() == reflect.Interface:
		return func(v reflect.Value) Cell { return cellOf(v.Interface()) }, true
	case pointer.Implements(reflect.TypeFor[driver.Valuer]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return func(v reflect.Value) Cell { return cellOf(v.Addr().Interface()) }, true
	case zero.CanFloat():
		return func(v reflect.Value) Cell { return Float(v.Float()) }, true
	case zero.CanInt():
		return func(v reflect.Value) Cell { return Int(v.Int()) }, true
	case zero.CanUint():
		return func(v reflect.Value) Cell { return Uint(v.Uint()) }, true
	case t.Kind() == reflect.String:
		return func(v reflect.Value) Cell { return String(v.String()) }, true
	case t.Kind() == reflect.Bool:
		return func(v reflect.Value) Cell { return Bool(v.Bool()) }, true
	}
	return func(reflect.Value) Cell { return Unreadable("has the type " + t.String()) }, false
}

// cellOf returns the cell of a value whose type is known only now.
func cellOf(value any) Cell {
	_, isValuer := value.(driver.Valuer)
	switch v := value.(type) {
	case nil:
		return Cell{}
	case float64:
		return Float(v)
	case int64:
		return Int(v)
	case uint64:
		return Uint(v)
	case bool:
		return Bool(v)
	case string:
		return String(v)
	case []byte:
		return String(string(v))
	case time.Time:
		return Time(v)
	case encoding.TextMarshaler:
		if !isValuer && !check.IsNil(v) {
			text, err := v.MarshalText()
			if err != nil {
				return Unreadable("cannot be read: " + err.Error())
			}
			return String(string(text))
		}
	}
	plain, err := driver.DefaultParameterConverter.ConvertValue(value) // gives one of the types above
	if err != nil || reflect.TypeOf(plain) == reflect.TypeOf(value) {
		return Unreadable(fmt.Sprintf("holds a %T that cannot be read (%v)", value, err))
	}
	return cellOf(plain)
}
