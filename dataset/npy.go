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

	number int    // of the current row, from 1
	raw    []byte // with room to read a whole word at its last element
	row    []float64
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
	a.raw, a.row = make([]byte, a.cols*a.size, a.cols*a.size+8), make([]float64, a.cols)
	if order[1] == "False" {
		return newTable(a, &layout{width: a.cols}, o)
	}
	if err := o.allow(int64(a.rows * a.cols * a.size)); err != nil {
		return nil, err
	}
	if err := a.readColumns(); err != nil {
		return nil, err
	}
	return newTable(a, &layout{width: a.cols, rows: a.rows}, o)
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
	a.number++
	if a.columns == nil {
		return readFull(a.r, a.raw)
	}
	for j, column := range a.columns {
		copy(a.raw[j*a.size:], column[(a.number-1)*a.size:][:a.size])
	}
	return nil
}

// convert sets row from raw.
func (a *npy) convert() {
	raw, row := a.raw, a.row
	if a.bigEndian {
		for element := range slices.Chunk(raw, a.size) {
			slices.Reverse(element)
		}
	}
	if a.kind == 'f' && a.size == 8 {
		for j := range row {
			row[j] = math.Float64frombits(binary.LittleEndian.Uint64(raw[8*j : 8*j+8]))
		}
		return
	}
	spare := 64 - 8*a.size // bits of a word that belong to the next elements
	for j := range row {
		switch word := binary.LittleEndian.Uint64(raw[j*a.size:][:8]); a.kind {
		case 'f':
			row[j] = float64(math.Float32frombits(uint32(word)))
		case 'i':
			row[j] = float64(int64(word) << spare >> spare)
		default:
			row[j] = float64(word << spare >> spare)
		}
	}
}

func (a *npy) quick(slots []slot, _ byte, values []float64, texts [][]byte) bool {
	a.convert()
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
