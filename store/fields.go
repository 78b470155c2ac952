package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
)

// put adds v to the file. Its entries are named by their path through fields,
// indices and keys, such as "Layers.0.Bias". What is nil has none.
func (f *file) put(name string, v reflect.Value) (err error) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		if v.IsNil() {
			return nil
		}
	}
	switch x := v.Interface().(type) {
	case *sgd.Schema:
		f.strings[name], err = encodeSchema(x)
		return err
	case mat.Matrix:
		if rows, cols := x.Dims(); rows > 0 && cols > 0 {
			f.tensors[name], err = newTensor(reflect.ValueOf(byRows(x)), rows, cols)
		}
		return err
	}
	switch t := v.Type(); {
	case isNumber(t):
		f.tensors[name], err = newTensor(reflect.Append(reflect.Zero(reflect.SliceOf(t)), v))
	case t.Kind() == reflect.Slice && isNumber(t.Elem()):
		f.tensors[name], err = newTensor(v, v.Len())
	case t.Kind() == reflect.String:
		f.strings[name] = v.String()
	case t.Kind() == reflect.Pointer || t.Kind() == reflect.Interface:
		err = f.put(name, v.Elem())
	case t.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && err == nil {
				err = f.put(join(name, field.Name), value)
			}
		}
	case t.Kind() == reflect.Slice:
		for i := 0; i < v.Len() && err == nil; i++ {
			err = f.put(join(name, strconv.Itoa(i)), v.Index(i))
		}
	case t.Kind() == reflect.Map && t.Key().Kind() == reflect.String:
		for key, value := range v.Seq2() {
			err = cmp.Or(err, f.put(join(name, key.String()), value))
		}
	default:
		err = fmt.Errorf("%s is a %v, which cannot be saved", name, t)
	}
	return err
}

// byRows returns the values of m in order: its own, if it stores them so.
func byRows(m mat.Matrix) []float64 {
	if dense, ok := m.(*mat.Dense); ok {
		if raw := dense.RawMatrix(); raw.Stride == raw.Cols {
			return raw.Data[:raw.Rows*raw.Cols]
		}
	}
	return mat.DenseCopyOf(m).RawMatrix().Data
}

// take moves what put added from the file into v, which it leaves alone if there is nothing.
func (f *file) take(name string, v reflect.Value) (err error) {
	if t, ok := f.tensors[name]; ok {
		delete(f.tensors, name)
		return entryError(name, setTensor(v, t))
	}
	if text, ok := f.strings[name]; ok {
		delete(f.strings, name)
		return entryError(name, setString(v, text))
	}
	prefix := join(name, "")
	switch t := v.Type(); {
	case len(f.under(prefix)) == 0:
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		err = f.take(name, v.Elem())
	case t.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && err == nil {
				err = f.take(prefix+field.Name, value)
			}
		}
	case t.Kind() == reflect.Slice:
		for i := 0; len(f.under(prefix+strconv.Itoa(i)+".")) > 0 && err == nil; i++ {
			v.Set(reflect.Append(v, reflect.Zero(t.Elem())))
			err = f.take(prefix+strconv.Itoa(i), v.Index(i))
		}
	case t.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(t))
		for _, entry := range f.under(prefix) {
			value := reflect.New(t.Elem()).Elem()
			if err = f.take(entry, value); err != nil {
				break
			}
			v.SetMapIndex(reflect.ValueOf(entry[len(prefix):]), value)
		}
	}
	return err
}

func setTensor(v reflect.Value, t tensor) error {
	elem, dimensions := v.Type(), 0
	switch v.Interface().(type) {
	case *mat.Dense, *mat.SymDense:
		elem, dimensions = reflect.TypeFor[float64](), 2
	default:
		if v.Kind() == reflect.Slice {
			elem, dimensions = elem.Elem(), 1
		}
	}
	if !isNumber(elem) {
		return errors.New("it should not be a tensor")
	}
	values, err := t.numbers(elem, dimensions)
	switch _, symmetric := v.Interface().(*mat.SymDense); {
	case err != nil:
		return err
	case dimensions == 0:
		v.Set(values.Index(0))
	case dimensions == 1:
		v.Set(values)
	case values.Len() == 0 || symmetric && t.shape[0] != t.shape[1]:
		return fmt.Errorf("it cannot have the shape %v", t.shape)
	case symmetric:
		v.Set(reflect.ValueOf(mat.NewSymDense(int(t.shape[0]), values.Interface().([]float64))))
	default:
		v.Set(reflect.ValueOf(mat.NewDense(int(t.shape[0]), int(t.shape[1]), values.Interface().([]float64))))
	}
	return nil
}

func setString(v reflect.Value, text string) error {
	if schema, ok := v.Addr().Interface().(**sgd.Schema); ok {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.DisallowUnknownFields()
		return decoder.Decode(schema)
	}
	if v.Kind() != reflect.String {
		return errors.New("it should not be text")
	}
	v.SetString(text)
	return nil
}

func encodeSchema(s *sgd.Schema) (string, error) {
	text, err := json.Marshal(s)
	if bytes.Contains(bytes.ReplaceAll(text, []byte(`\\`), nil), []byte(`\ufffd`)) { // JSON's mark for a bad byte
		err = errors.New("the schema has a name or a level that is not UTF-8")
	}
	return string(text), err
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

func entryError(name string, err error) error {
	if err != nil {
		return fmt.Errorf("the entry %q is wrong: %w", name, err)
	}
	return nil
}
