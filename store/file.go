package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/nlpodyssey/safetensors"
	"golang.org/x/sys/cpu"

	"github.com/sgd/sgd/internal/check"
)

// version is that of the format. It rises when a release writes files that the
// one before it would misread.
const version = 2

// version returns the first one that had the file's contents, so that older releases still read models.
func (f *file) version() int {
	if f.kind == checkpointKind {
		return 2
	}
	return 1
}

// maxHeader is the limit that safetensors puts on the bytes of its header.
const maxHeader = 100_000_000

// A file is the entries of a safetensors file, by name.
type file struct {
	kind    string
	tensors map[string]tensor
	strings map[string]string
	names   []string // of all entries as read, in order
}

func newFile(kind string) *file {
	return &file{kind: kind, tensors: map[string]tensor{}, strings: map[string]string{}}
}

// pieces are the bytes of a file in order: its start, with the header, and each tensor.
type pieces [][]byte

// A collector is a writer that copies all but the tensors' own memory.
type collector struct {
	tensors map[*byte]bool
	pieces
}

func (c *collector) Write(b []byte) (int, error) {
	switch {
	case c.tensors[unsafe.SliceData(b)]:
		c.pieces = append(c.pieces, b)
	case len(c.pieces) == 1:
		c.pieces[0] = append(c.pieces[0], b...)
	default:
		c.pieces = append(c.pieces, bytes.Clone(b))
	}
	return len(b), nil
}

func (p pieces) writeTo(w io.Writer) error {
	if buffer, ok := w.(*bytes.Buffer); ok { // which would copy the weights again, to make room for what follows them
		size := 0
		for _, b := range p {
			size += len(b)
		}
		buffer.Grow(size)
	}
	for _, b := range p {
		if _, err := w.Write(b); err != nil {
			return err
		}
	}
	return nil
}

// encode returns the bytes of the file, which share the memory of its tensors.
func (f *file) encode() (pieces, error) {
	metadata := maps.Clone(f.strings)
	maps.Copy(metadata, map[string]string{"format": "sgd", "version": strconv.Itoa(f.version()), "kind": f.kind,
		"crc32": "00000000"})
	c := collector{map[*byte]bool{}, pieces{nil}}
	for _, t := range f.tensors {
		c.tensors[unsafe.SliceData(t.data)] = true
	}
	if err := safetensors.SerializeToWriter(f.tensors, metadata, &c); err != nil {
		return nil, err
	}
	if binary.LittleEndian.Uint64(c.pieces[0]) > maxHeader {
		return nil, fmt.Errorf("the names and levels take more than the limit of %d bytes", maxHeader)
	}
	place, sum := checksum(c.pieces[0], c.pieces[1:]...)
	copy(place, sum)
	return c.pieces, nil
}

// checksum returns the place of a file's checksum in its start, and what it should hold: the
// CRC-32 of all the bytes before and after it.
func checksum(start []byte, rest ...[]byte) (place []byte, sum string) {
	const key, digits = `"crc32":"`, 8
	i := bytes.Index(start, []byte(key)) + len(key)
	if i < len(key) || i+digits > len(start) {
		return nil, "absent"
	}
	crc := crc32.Update(crc32.ChecksumIEEE(start[:i]), crc32.IEEETable, start[i+digits:])
	for _, b := range rest {
		crc = crc32.Update(crc, crc32.IEEETable, b)
	}
	return start[i : i+digits], fmt.Sprintf("%08x", crc)
}

// readHeader reads no more than a file's header, refuses one that is not ours, and
// returns its bytes with the number that should follow.
func readHeader(r io.Reader) (b *bytes.Buffer, rest int64, err error) {
	var start [9]byte
	if _, err := io.ReadFull(r, start[:]); err == io.EOF || err == io.ErrUnexpectedEOF {
		return nil, 0, errors.New("the file is empty or cut short")
	} else if err != nil {
		return nil, 0, err
	}
	size := binary.LittleEndian.Uint64(start[:])
	if size > maxHeader || start[8] != '{' {
		return nil, 0, errors.New("the file is corrupt, or is not a safetensors file")
	}
	b = bytes.NewBuffer(start[:])
	if _, err := b.ReadFrom(io.LimitReader(r, int64(size)-1)); err != nil {
		return nil, 0, err
	}
	var entries map[string]struct {
		Format, Version string   // of the metadata
		Span            [2]int64 `json:"data_offsets"` // of a tensor
	}
	if err := json.Unmarshal(b.Bytes()[8:], &entries); err != nil {
		return nil, 0, fmt.Errorf("the file is cut short or corrupt: %.200s", err)
	}
	metadata := entries["__metadata__"]
	if v, _ := strconv.Atoi(metadata.Version); metadata.Format != "sgd" || v < 1 {
		return nil, 0, errors.New("the file is corrupt, or holds another program's tensors")
	} else if v > version {
		return nil, 0, fmt.Errorf("the file has version %d of the format, and this release reads up to %d; use a newer one", v, version)
	}
	for _, entry := range entries {
		rest = max(rest, entry.Span[1])
	}
	return b, rest, nil
}

// readFile reads a file to its end, and checks that it is whole.
func readFile(r io.Reader) (*file, error) {
	start, rest, err := readHeader(r)
	if err != nil {
		return nil, err
	}
	room := min(rest, check.Unread(r), math.MaxInt/2) // a damaged header may promise any size
	buffer := bytes.NewBuffer(append(make([]byte, 0, start.Len()+int(room)+bytes.MinRead), start.Bytes()...))
	if _, err := buffer.ReadFrom(io.LimitReader(r, rest+1)); err != nil { // one more, to find a file that is too long
		return nil, err
	}
	b := buffer.Bytes()
	size, header, err := safetensors.ReadMetadata(b)
	if err != nil {
		return nil, fmt.Errorf("the file is cut short or corrupt: %.200s", err)
	}
	metadata := header.Metadata()
	if place, sum := checksum(b); string(place) != sum {
		return nil, errors.New("the file is corrupt: its checksum is wrong")
	}

	f := newFile(metadata["kind"])
	f.strings = metadata
	for _, key := range []string{"format", "version", "kind", "crc32"} {
		delete(f.strings, key)
	}
	for name, info := range header.Tensors() {
		f.tensors[name] = tensor{info.DType, info.Shape, b[8+size:][info.DataOffsets[0]:info.DataOffsets[1]]}
	}
	f.names = f.entries()
	return f, nil
}

// entries returns the names of those that have not been taken out, in order.
func (f *file) entries() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(f.tensors)), maps.Keys(f.strings))
	slices.Sort(names)
	return names
}

// under returns the names as read that start with prefix.
func (f *file) under(prefix string) []string {
	start, _ := slices.BinarySearch(f.names, prefix)
	end := start
	for end < len(f.names) && strings.HasPrefix(f.names[end], prefix) {
		end++
	}
	return f.names[start:end]
}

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

// newTensor returns a slice of numbers as a tensor of the given shape, which may share their memory.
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
	if x, ok := numbers.([]float64); ok && !cpu.IsBigEndian {
		t.data = unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), 8*len(x))
		return t, nil
	}
	t.data, err = binary.Append(nil, binary.LittleEndian, numbers)
	return t, err
}

// numbers returns the tensor as a slice of elem, if it has that many dimensions. That may share its memory.
func (t tensor) numbers(elem reflect.Type, dimensions int) (values reflect.Value, err error) {
	if want := dtypes[elem.Kind()]; t.dtype != want || len(t.shape) != dimensions {
		return values, fmt.Errorf("it is %v in %d dimensions, not %v in %d", t.dtype, len(t.shape), want, dimensions)
	}
	n := len(t.data) / int(t.dtype.Size())
	first := unsafe.Pointer(unsafe.SliceData(t.data))
	if elem.Kind() == reflect.Float64 && n > 0 && uintptr(first)%8 == 0 && !cpu.IsBigEndian {
		return reflect.SliceAt(elem, first, n), nil
	}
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
