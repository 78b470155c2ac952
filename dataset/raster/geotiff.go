package raster

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"html"
	"io"
	"math"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/atomicfile"
)

// A Band is a layer of a raster, with a value for each site.
type Band struct {
	Name   string
	Values []float64
}

// Save writes a GeoTIFF of 64-bit numbers, in which each site gives its values to its cell.
// Cells with no site are NaN, which the file marks as no data. The file is replaced as by store.Save.
func (g Grid) Save(path string, sites mat.Matrix, bands ...Band) error {
	var file bytes.Buffer
	if err := g.Write(&file, sites, bands...); err != nil {
		return err
	}
	return atomicfile.Replace(path, file.Bytes())
}

// Write is Save for a stream of bytes.
func (g Grid) Write(w io.Writer, sites mat.Matrix, bands ...Band) error {
	const mostBytes, mostBands, mostCode = 4e9, 30_000, 32766 // the format's offsets have 32 bits, and its codes 15
	cells, err := g.Cells(sites)
	switch {
	case err != nil:
		return err
	case len(bands) == 0:
		return errors.New("raster: there is no band to write")
	case len(bands) > mostBands || 8*float64(g.Cols*g.Rows)*float64(len(bands)) > mostBytes:
		return fmt.Errorf("raster: %d bands of %d cells are more than a TIFF holds", len(bands), g.Cols*g.Rows)
	case g.EPSG < 0 || g.EPSG > mostCode:
		return fmt.Errorf("raster: Grid.EPSG must be from 0 to %d, but is %d", mostCode, g.EPSG)
	}
	for k, band := range bands {
		if len(band.Values) != len(cells) {
			return fmt.Errorf("raster: there are %d sites, but band %d (%q) has %d values", len(cells), k, band.Name, len(band.Values))
		}
	}
	taken := make([]bool, g.Cols*g.Rows)
	for i, cell := range cells {
		if taken[cell] {
			return fmt.Errorf("raster: sites %d and %d (counted from 0) are in the same cell", slices.Index(cells, cell), i)
		}
		taken[cell] = true
	}

	_, err = w.Write(g.header(bands))
	image := slices.Repeat([]float64{math.NaN()}, len(taken))
	for k := 0; k < len(bands) && err == nil; k++ {
		for i, cell := range cells {
			image[cell] = bands[k].Values[i]
		}
		err = binary.Write(w, binary.LittleEndian, image)
	}
	return err
}

// A field is an entry of a TIFF's directory. Its values are a slice of byte, uint16, uint32 or float64.
type field struct {
	tag    uint16
	values any
}

// header returns all that comes before the bands, each of which has a strip for each row.
func (g Grid) header(bands []Band) []byte {
	const black, separatePlanes, float = 1, 2, 3
	strips := len(bands) * g.Rows
	offsets, each := make([]uint32, strips), func(v uint16) []uint16 { return slices.Repeat([]uint16{v}, len(bands)) }
	names := "<GDALMetadata>"
	for k, band := range bands { // GDAL unescapes a name twice
		name := html.EscapeString(html.EscapeString(strings.Map(printable, band.Name)))
		names += fmt.Sprintf(`<Item name="DESCRIPTION" sample="%d" role="description">%s</Item>`, k, name)
	}
	fields := []field{
		{256, []uint32{uint32(g.Cols)}},     // ImageWidth
		{257, []uint32{uint32(g.Rows)}},     // ImageLength
		{258, each(64)},                     // BitsPerSample
		{259, []uint16{1}},                  // Compression: none
		{262, []uint16{black}},              // PhotometricInterpretation
		{273, offsets},                      // StripOffsets
		{277, []uint16{uint16(len(bands))}}, // SamplesPerPixel
		{278, []uint32{1}},                  // RowsPerStrip
		{279, slices.Repeat([]uint32{uint32(8 * g.Cols)}, strips)}, // StripByteCounts
		{284, []uint16{separatePlanes}},                            // PlanarConfiguration
		{338, each(0)[1:]},                                         // ExtraSamples
		{339, each(float)},                                         // SampleFormat
		{33550, []float64{g.Width, g.Height, 0}},                   // ModelPixelScale
		{33922, []float64{0, 0, 0, g.West, g.North, 0}},            // ModelTiepoint
		{34735, g.keys()},                                          // GeoKeyDirectory
		{42112, []byte(names + "</GDALMetadata>\x00")},             // GDAL_METADATA
		{42113, []byte("nan\x00")},                                 // GDAL_NODATA
	}
	fields = slices.DeleteFunc(fields, func(f field) bool { return binary.Size(f.values) == 0 })
	start := len(encode(fields))
	for k := range offsets {
		offsets[k] = uint32(start) + uint32(k)*uint32(8*g.Cols)
	}
	return encode(fields)
}

// printable turns a control character, which XML cannot hold, into a space.
func printable(r rune) rune {
	if unicode.IsControl(r) {
		return ' '
	}
	return r
}

// keys returns the directory that names the coordinate system, if that is known.
func (g Grid) keys() []uint16 {
	const (
		modelType, rasterType, geographicCode, projectedCode = 1024, 1025, 2048, 3072
		projected, geographic, area, wgs84                   = 1, 2, 1, 4326
	)
	model, key, code := uint16(projected), uint16(projectedCode), uint16(g.EPSG)
	if g.Degrees || g.EPSG == wgs84 {
		model, key, code = geographic, geographicCode, cmp.Or(code, wgs84)
	}
	if code == 0 {
		return nil
	}
	return []uint16{1, 1, 0, 3, modelType, 0, 1, model, rasterType, 0, 1, area, key, 0, 1, code}
}

// encode returns the start of a TIFF: one directory, and then the values that are too long for its entries.
func encode(fields []field) []byte {
	const entrySize, inline = 12, 4
	order := binary.LittleEndian
	directory := order.AppendUint16([]byte("II*\x00\x08\x00\x00\x00"), uint16(len(fields)))
	end := len(directory) + entrySize*len(fields) + 4
	var long []byte
	for _, f := range fields {
		values, _ := binary.Append(nil, order, f.values) // every slice of numbers has an encoding
		length := reflect.ValueOf(f.values).Len()
		kind := map[int]uint16{1: 2, 2: 3, 4: 4, 8: 12}[len(values)/length] // ASCII, SHORT, LONG or DOUBLE
		directory = order.AppendUint32(order.AppendUint16(order.AppendUint16(directory, f.tag), kind), uint32(length))
		if len(values) <= inline {
			directory = append(directory, append(values, 0, 0, 0)[:inline]...)
			continue
		}
		directory = order.AppendUint32(directory, uint32(end+len(long)))
		long = append(append(long, values...), make([]byte, len(values)%2)...) // offsets are even
	}
	return append(order.AppendUint32(directory, 0), long...)
}
