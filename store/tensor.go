package store

import (
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/nlpodyssey/safetensors"
)

// A tensor is an array of little-endian numbers. It implements safetensors.View.
type tensor struct {
	dtype safetensors.DType
	shape []uint64
	data  []byte
}

func (t tensor) DType() safetensors.DType { return t.dtype }
func (t tensor) Shape() []uint64          { return t.shape }
func (t tensor) Data() []byte             { return t.data }
func (t tensor) DataLen() uint64          { return uint64(len(t.data)) }

// dtypes gives the type in a file of each kind of number that can be saved.
var dtypes = map[reflect.Kind]safetensors.DType{
	reflect.Bool:    safetensors.BOOL,
	reflect.Uint8:   safetensors.U8,
	reflect.Int32:   safetensors.I32,
	reflect.Int:     safetensors.I64,
	reflect.Int64:   safetensors.I64,
	reflect.Uint64:  safetensors.U64,
	reflect.Float32: safetensors.F32,
	reflect.Float64: safetensors.F64,
}

func isNumber(t reflect.Type) bool {
	_, ok := dtypes[t.Kind()]
	return ok
}

// newTensor returns a slice of numbers as a tensor of the given shape.
func newTensor(values reflect.Value, shape ...int) (t tensor, err error) {
	kind, numbers := values.Type().Elem().Kind(), values.Interface()
	if kind == reflect.Int { // which has no fixed size
		wide := make([]int64, values.Len())
		for i := range wide {
			wide[i] = values.Index(i).Int()
		}
		numbers = wide
	}
	t = tensor{dtype: dtypes[kind], shape: make([]uint64, len(shape))}
	for k, n := range shape {
		t.shape[k] = uint64(n)
	}
	t.data, err = binary.Append(nil, binary.LittleEndian, numbers)
	return t, err
}

// numbers returns the tensor as a slice of elem, if it has that many dimensions.
func (t tensor) numbers(elem reflect.Type, dimensions int) (values reflect.Value, err error) {
	if want := dtypes[elem.Kind()]; t.dtype != want || len(t.shape) != dimensions {
		return values, fmt.Errorf("it is %v in %d dimensions, not %v in %d", t.dtype, len(t.shape), want, dimensions)
	}
	n := len(t.data) / int(t.dtype.Size())
	values = reflect.MakeSlice(reflect.SliceOf(elem), n, n)
	if elem.Kind() != reflect.Int {
		_, err = binary.Decode(t.data, binary.LittleEndian, values.Interface())
		return values, err
	}
	for i := range n {
		v := int64(binary.LittleEndian.Uint64(t.data[8*i:]))
		if elem.OverflowInt(v) {
			return values, fmt.Errorf("%d is too large for this machine", v)
		}
		values.Index(i).SetInt(v)
	}
	return values, nil
}
