package dataset

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/cpu"

	matrix "github.com/sgd/sgd/internal/data/table"
)

const (
	npyMagic     = "\x93NUMPY"
	npyMaxHeader = 1 << 16 // bytes; only an array of records needs more
)

// npy reads the rows of a NumPy array, as numpy.lib.format describes it.
type npy struct {
	r          io.Reader
	rows, cols int
	kind       byte // 'f', 'i', 'u' or 'b'
	size       int  // of an element, in bytes
	bigEndian  bool
	columns    [][]byte // the whole array, if it is stored by columns

	number      int       // of the current row, from 1
	raw         []byte    // a block as it is stored, with room to read a whole word at its last element
	block       []float64 // some rows
	result      []float64 // if set, has a place for each row, which serves instead
	row, unread []float64 // the current one of them, and those after it
	finite      bool      // the block has no NaN or infinity
}

var (
	npyType  = regexp.MustCompile(`['"]descr['"]: *['"]([<>|])(f[48]|[iu][1248]|b1)['"]`)
	npyOrder = regexp.MustCompile(`['"]fortran_order['"]: *(True|False)`)
	npyShape = regexp.MustCompile(`['"]shape['"]: *\( *(\d+)L? *, *(?:(\d+)L? *,? *)?\)`)

	errNPYShort = errors.New("the .npy file is shorter than its header says")
)

func openNPY(r io.Reader, o *request) (decoder, error) {
	header, err := readNPYHeader(r)
	if err != nil {
		return nil, err
	}
	dtype := npyType.FindStringSubmatch(header)
	order := npyOrder.FindStringSubmatch(header)
	shape := npyShape.FindStringSubmatch(header)
	if dtype == nil || order == nil || shape == nil {
		return nil, fmt.Errorf("the array must be of float32, float64, integers or booleans, in one or two dimensions, "+
			"but its header is %.120q", header)
	}
	a := &npy{r: r, kind: dtype[2][0], size: int(dtype[2][1] - '0'), bigEndian: dtype[1] == ">"}
	a.rows, _ = strconv.Atoi(shape[1]) // out of range is the largest int
	a.cols, _ = strconv.Atoi(cmp.Or(shape[2], "1"))
	switch {
	case a.cols > MaxColumns:
		return nil, fmt.Errorf("the array has more columns than the limit of %d", MaxColumns)
	case a.rows == 0 || a.cols == 0:
		return nil, errNoRows
	case a.rows > math.MaxInt/8/a.cols:
		return nil, errNPYShort
	}
	const blockValues = 1 << 14 // repay a call of the system, and stay in the cache
	a.block = make([]float64, min(blockValues/a.cols+1, a.rows)*a.cols)
	a.raw = make([]byte, len(a.block)*a.size+8)
	l := &layout{width: a.cols, rows: a.rows}
	if order[1] == "False" {
		if o.file.size < int64(a.rows*a.cols*a.size) { // the header alone is not trusted
			l.rows = 0
		}
		return newTable(a, l, o)
	}
	if err := o.allow(int64(a.rows * a.cols * a.size)); err != nil {
		return nil, err
	}
	if err := a.readColumns(); err != nil {
		return nil, err
	}
	return newTable(a, l, o)
}

func readNPYHeader(r io.Reader) (string, error) {
	var start [len(npyMagic) + 2]byte
	if err := readFull(r, start[:]); err != nil {
		return "", err
	}
	version := start[len(npyMagic)]
	if string(start[:len(npyMagic)]) != npyMagic || version < 1 || version > 3 {
		return "", errors.New("the file is not .npy of version 1, 2 or 3")
	}
	var length [4]byte
	if err := readFull(r, length[:2*min(version, 2)]); err != nil {
		return "", err
	}
	n := binary.LittleEndian.Uint32(length[:])
	if n > npyMaxHeader {
		return "", fmt.Errorf("the .npy header has %d bytes, too many for a plain array", n)
	}
	header := make([]byte, n)
	err := readFull(r, header)
	return string(bytes.TrimSpace(header)), err
}

func readFull(r io.Reader, b []byte) error {
	_, err := io.ReadFull(r, b)
	if err == io.EOF || err == io.ErrUnexpectedEOF {
		return errNPYShort
	}
	return err
}

// readColumns reads the whole array. It trusts the header's number of rows only
// once a column of that length has arrived.
func (a *npy) readColumns() error {
	first, err := io.ReadAll(io.LimitReader(a.r, int64(a.rows*a.size)))
	if err != nil || len(first) < a.rows*a.size {
		return cmp.Or(err, errNPYShort)
	}
	a.columns = [][]byte{first}
	for len(a.columns) < a.cols && err == nil {
		column := make([]byte, len(first))
		err = readFull(a.r, column)
		a.columns = append(a.columns, column)
	}
	return err
}

func (a *npy) where() string { return fmt.Sprintf("row %d", a.number) }

func (a *npy) next() error {
	if a.number == a.rows {
		a.columns = nil
		if _, err := io.ReadFull(a.r, a.raw[:1]); err != nil {
			return err // io.EOF, or gzip's verdict on its checksum
		}
		return errors.New("the .npy file is longer than its header says")
	}
	if len(a.unread) == 0 {
		if err := a.readBlock(); err != nil {
			return err
		}
	}
	a.row = a.pass(1)
	return nil
}

// pass returns so many of the unread rows.
func (a *npy) pass(rows int) (values []float64) {
	a.number += rows
	values, a.unread = a.unread[:rows*a.cols], a.unread[rows*a.cols:]
	return values
}

func (a *npy) readBlock() (err error) {
	rows := min(len(a.block)/a.cols, a.rows-a.number)
	a.unread = a.block[:rows*a.cols]
	if a.result != nil {
		a.unread = a.result[a.number*a.cols:][:rows*a.cols]
	}
	switch {
	case a.columns != nil:
		for j, column := range a.columns {
			a.convert(a.unread[j:], a.cols, a.raw[:copy(a.raw, column[a.number*a.size:][:rows*a.size])])
		}
	case a.kind == 'f' && a.size == 8 && a.bigEndian == cpu.IsBigEndian:
		err = readFull(a.r, unsafe.Slice((*byte)(unsafe.Pointer(&a.unread[0])), 8*len(a.unread)))
	default:
		raw := a.raw[:len(a.unread)*a.size]
		err = readFull(a.r, raw)
		a.convert(a.unread, 1, raw)
	}
	a.finite = matrix.FirstNonFinite(a.unread) < 0
	return err
}

// convert puts the elements of raw in dst, that far apart.
func (a *npy) convert(dst []float64, stride int, raw []byte) {
	if a.bigEndian {
		for element := range slices.Chunk(raw, a.size) {
			slices.Reverse(element)
		}
	}
	kind, size := a.kind, a.size
	spare := (64 - 8*size) & 63 // bits of a word that belong to the next elements
	for from, to := 0, 0; from < len(raw); from, to = from+size, to+stride {
		switch word := binary.LittleEndian.Uint64(raw[from : from+8]); {
		case kind == 'f' && size == 8:
			dst[to] = math.Float64frombits(word)
		case kind == 'f':
			dst[to] = float64(math.Float32frombits(uint32(word)))
		case kind == 'i':
			dst[to] = float64(int64(word) << spare >> spare)
		default:
			dst[to] = float64(word << spare >> spare)
		}
	}
}

// skimArray is skim for the unread rows of a block, if they are finite and are wanted as they stand.
func (t *table) skimArray(a *npy, limit int) (rows int) {
	rows = min(len(a.unread)/a.cols, limit)
	if rows == 0 || !a.finite || t.textual != nil || t.codes != nil || t.Terms != nil || !t.plain() {
		return 0
	}
	values := a.pass(rows)
	copyFields(t.x.extend(rows*t.inputs), values, rows, t.fields[:t.inputs])
	for role := range t.others {
		if k := t.inputs + role; t.fields[k].position >= 0 {
			copyFields(t.others[role].extend(rows), values, rows, t.fields[k:k+1])
		}
	}
	t.seen, t.count = t.seen+rows, t.count+rows
	return rows
}

// copyFields copies the fields' columns of so many rows to dst, by runs of neighbours.
func copyFields(dst, values []float64, rows int, fields []field) {
	cols := len(values) / rows
	if isWholeRow(fields, cols) {
		copy(dst, values) // which takes no time if they were read in place
		return
	}
	for k := 0; k < len(fields); {
		first, n := fields[k].position, neighbours(fields[k:])
		for i := range rows {
			copy(dst[i*len(fields)+k:][:n], values[i*cols+first:])
		}
		k += n
	}
}

// neighbours counts the first fields whose columns follow one another.
func neighbours(fields []field) (n int) {
	for n < len(fields) && fields[n].position == fields[0].position+n {
		n++
	}
	return n
}

func isWholeRow(fields []field, cols int) bool {
	return len(fields) == cols && neighbours(fields) == cols
}

func (a *npy) quick(slots []slot, _ byte, values []float64, texts [][]byte) bool {
	for j, v := range a.row[:len(slots)] {
		switch s := slots[j]; {
		case s.index < 0:
		case v-v != 0: // NaN or infinite
			return false
		case s.numeric:
			values[s.index] = v
		default:
			texts[j] = strconv.AppendFloat(texts[j][:0], v, 'f', -1, 64)
		}
	}
	return true
}

func (a *npy) cells() ([][]byte, error) {
	cells := make([][]byte, a.cols)
	for j, v := range a.row {
		if !math.IsNaN(v) {
			cells[j] = strconv.AppendFloat(nil, v, 'f', -1, 64)
		}
	}
	return cells, nil
}
