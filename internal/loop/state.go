package loop

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"reflect"
	"slices"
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
func Copy(to, from State) error {
	saved, err := Encode(from)
	fresh, freshErr := Encode(to)
	if err := cmp.Or(err, freshErr); err != nil {
		return err
	}
	for name, data := range saved {
		if len(fresh[name]) > len(data) {
			saved[name] = append(data, fresh[name][len(data):]...)
		}
	}
	return Decode(saved, to)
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
		if inner, ok := state[name].(State); ok {
			err = walk(inner, prefix+name+"/", visit)
		} else {
			err = visit(prefix+name, state[name])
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
