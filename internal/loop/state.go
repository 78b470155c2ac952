package loop

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"unsafe"
)

// Encode returns each variable of the state as little-endian bytes, an int as 64
// bits, under its path of names joined by slashes.
func Encode(state State) (map[string][]byte, error) {
	saved := map[string][]byte{}
	return saved, walk(state, "", func(name string, v any) (err error) {
		if p := reflect.ValueOf(v); p.Kind() == reflect.Pointer {
			v = p.Elem().Interface()
		}
		switch x := v.(type) {
		case int:
			v = int64(x)
		case []int:
			v = convert(make([]int64, len(x)), x)
		}
		if saved[name], err = binary.Append(nil, binary.LittleEndian, v); err != nil {
			return fmt.Errorf("sgd: a checkpoint cannot hold %s, a %T", name, v)
		}
		return nil
	})
}

// Decode overwrites the variables of the state with what Encode gave.
func Decode(saved map[string][]byte, state State) error {
	return walk(state, "", func(name string, v any) error {
		if data, ok := saved[name]; !ok || !decode(data, v) {
			return fmt.Errorf("its %s is missing or has another size", name)
		}
		return nil
	})
}

// Copy overwrites the variables of one state with those of another like it, whose vectors may be shorter.
// That is then of no more use.
func Copy(to, from State) (err error) {
	for name, v := range to {
		if reflect.TypeOf(v) != reflect.TypeOf(from[name]) {
			return fmt.Errorf("its %s is missing", name)
		}
		switch v := v.(type) {
		case State:
			err = cmp.Or(err, Copy(v, from[name].(State)))
		case Records:
			copy(v.values, from[name].(Records).values)
		default:
			own, old := reflect.Indirect(reflect.ValueOf(v)), reflect.Indirect(reflect.ValueOf(from[name]))
			if own.Kind() == reflect.Slice && own.Len() >= old.Len() {
				reflect.Copy(own, old)
			} else {
				own.Set(old)
			}
		}
	}
	return err
}

// Records stand in a State for a vector of each of their fields.
type Records struct {
	values []float64
	names  []string
}

// RecordsOf takes structs of float64s alone, and a name for each of those, which replaces the
// Records' own. Neighbours with one name are saved side by side, and those with none not at all.
func RecordsOf[T any](records []T, names ...string) Records {
	if reflect.TypeFor[T]().Size() != uintptr(8*len(names)) {
		panic("loop: a record needs a name for each float64")
	}
	return Records{unsafe.Slice((*float64)(unsafe.Pointer(unsafe.SliceData(records))), len(records)*len(names)), names}
}

func (r Records) walk(prefix string, visit func(name string, v any) error) error {
	stride := len(r.names)
	for from, to := 0, 0; from < stride; from = to {
		for to < stride && r.names[to] == r.names[from] {
			to++
		}
		if r.names[from] == "" {
			continue
		}
		field := make([]float64, 0, len(r.values)/stride*(to-from))
		for record := range slices.Chunk(r.values, stride) {
			field = append(field, record[from:to]...)
		}
		if err := visit(prefix+r.names[from], field); err != nil {
			return err
		}
		for record := range slices.Chunk(r.values, stride) {
			field = field[copy(record[from:to], field):]
		}
	}
	return nil
}

// decodeSome is Decode for the variables that were saved. It returns their names.
func decodeSome(saved map[string][]byte, state State) (names []string) {
	_ = walk(state, "", func(name string, v any) error { // which cannot fail
		if data, ok := saved[name]; ok && decode(data, v) {
			names = append(names, name)
		}
		return nil
	})
	return names
}

func decode(data []byte, v any) bool {
	if p := reflect.ValueOf(v); p.Kind() == reflect.Pointer && p.Elem().Kind() == reflect.Slice {
		slice := p.Elem()
		width := int(slice.Type().Elem().Size())
		if slice.Type().Elem().Kind() == reflect.Int {
			width = 8
		}
		if n := len(data) / width; n != slice.Len() {
			slice.Set(reflect.MakeSlice(slice.Type(), n, n))
		}
		v = slice.Interface()
	}
	switch x := v.(type) {
	case *int:
		var wide int64
		defer func() { *x = int(wide) }()
		v = &wide
	case []int:
		wide := make([]int64, len(x))
		defer convert(x, wide)
		v = wide
	}
	n, err := binary.Decode(data, binary.LittleEndian, v)
	return err == nil && n == len(data)
}

func walk(state State, prefix string, visit func(name string, v any) error) (err error) {
	for _, name := range slices.Sorted(maps.Keys(state)) {
		switch v := state[name].(type) {
		case State:
			err = walk(v, prefix+name+"/", visit)
		case Records:
			err = v.walk(prefix, visit)
		default:
			err = visit(prefix+name, v)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func convert[To, From int | int64](to []To, from []From) []To {
	for i, v := range from {
		to[i] = To(v)
	}
	return to
}
