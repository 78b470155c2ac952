// Package raster lays a grid over sites, and saves values on it as a GeoTIFF that GDAL, QGIS and R open.
//
//	grid, err := raster.Cover(sites, 40)
//	mean, variance, err := model.Predict(grid.Sites(), nil)
//	err = grid.Save("map.tif", grid.Sites(), raster.Band{Name: "mean", Values: mean})
package raster

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/internal/data/table"
)

// A Grid is a rectangle of cells. The first coordinate runs east, and the second north.
type Grid struct {
	West, North   float64 // the edges at its top left corner
	Width, Height float64 // of a cell
	Cols, Rows    int

	// EPSG is the code of the coordinate system, such as 28992 for the Dutch grid. Zero leaves it unsaid.
	EPSG int
	// Degrees says that the system is one of longitude and latitude, by default WGS 84. The code 4326 implies it.
	Degrees bool
}

// MaxCells keeps a cell size in the wrong unit from exhausting memory.
const MaxCells = 100_000_000

// Cover returns the least grid of square cells that holds the sites, with its edges at multiples of their size.
// A size of zero means a round one that puts from 100 to 250 cells along the longer side.
func Cover(sites mat.Matrix, size float64) (Grid, error) {
	xs, ys, err := coordinates(sites)
	if err != nil {
		return Grid{}, err
	}
	west, east, south, north := slices.Min(xs), slices.Max(xs), slices.Min(ys), slices.Max(ys)
	if size == 0 {
		const leastCells = 100
		size = round(cmp.Or(max(east-west, north-south)/leastCells, 1))
	}
	if !(size > 0 && table.Finite(size)) {
		return Grid{}, fmt.Errorf("raster: a cell's size must be positive and finite, but is %v", size)
	}
	left, top := math.Floor(west/size), math.Ceil(north/size)
	return newGrid(left*size, top*size, size, size, max(math.Ceil(east/size)-left, 1), max(top-math.Floor(south/size), 1))
}

// round returns the greatest of 1, 2 and 5 times a power of ten that is not above x.
func round(x float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(x)))
	for _, digit := range []float64{5, 2} {
		if digit*power <= x {
			return digit * power
		}
	}
	return power
}

// Of returns the least grid that has each site at the centre of a cell, as for a file of covariates on a grid with holes.
func Of(sites mat.Matrix) (Grid, error) {
	xs, ys, err := coordinates(sites)
	if err != nil {
		return Grid{}, err
	}
	width, cols, errX := step(xs)
	height, rows, errY := step(ys)
	if err := cmp.Or(errX, errY); err != nil {
		return Grid{}, err
	}
	width, height = cmp.Or(width, height, 1), cmp.Or(height, width, 1)
	return newGrid(slices.Min(xs)-width/2, slices.Max(ys)+height/2, width, height, cols, rows)
}

// step returns the spacing of values on a lattice, or zero if they are all one, and its number of places.
func step(values []float64) (spacing, places float64, err error) {
	const same, rounded = 1e-9, 0.05 // shares of the extent and of a step that a file's digits may have lost
	values = slices.Sorted(slices.Values(values))
	extent := values[len(values)-1] - values[0]
	values = slices.CompactFunc(values, func(a, b float64) bool { return math.Abs(a-b) <= same*extent })
	if len(values) == 1 {
		return 0, 1, nil
	}
	least := extent
	for i, v := range values[1:] {
		least = min(least, v-values[i])
	}
	var steps float64
	for i, v := range values[1:] {
		steps += math.Round((v - values[i]) / least)
	}
	spacing = extent / steps
	for _, v := range values {
		if math.Abs(math.Remainder(v-values[0], spacing)) > rounded*spacing {
			return 0, 0, fmt.Errorf("raster: the sites are not on a grid: %v is between its lines; use Cover", v)
		}
	}
	return spacing, steps + 1, nil
}

func newGrid(west, north, width, height, cols, rows float64) (Grid, error) {
	if !(cols*rows <= MaxCells) {
		return Grid{}, fmt.Errorf("raster: cells of %.3g by %.3g would make %.3g, beyond the limit of %d",
			width, height, cols*rows, MaxCells)
	}
	return Grid{West: west, North: north, Width: width, Height: height, Cols: int(cols), Rows: int(rows)}, nil
}

// coordinates returns the first two columns of the sites.
func coordinates(sites mat.Matrix) (xs, ys []float64, err error) {
	if t := table.Of(sites); t.Rows == 0 || t.Cols < 2 {
		return nil, nil, errors.New("raster: there must be at least one site, with two coordinates")
	}
	xs, ys = mat.Col(nil, 0, sites), mat.Col(nil, 1, sites)
	if i := max(table.FirstNonFinite(xs), table.FirstNonFinite(ys)); i >= 0 {
		return nil, nil, fmt.Errorf("raster: site %d (counted from 0) is at (%v, %v)", i, xs[i], ys[i])
	}
	return xs, ys, nil
}

func (g Grid) check() error {
	if !(g.Width > 0 && g.Height > 0 && table.Finite(g.West+g.North+g.Width+g.Height)) ||
		min(g.Cols, g.Rows) < 1 || g.Cols > MaxCells/g.Rows {
		return fmt.Errorf("raster: a grid needs finite edges, and from 1 to %d cells of a positive size, but is %+v", MaxCells, g)
	}
	return nil
}

// Sites returns the centres of the cells, by rows from the north-west, each followed by any
// further coordinates, such as a time. It returns nil if the grid is not valid.
func (g Grid) Sites(further ...float64) *mat.Dense {
	if g.check() != nil {
		return nil
	}
	sites := make([]float64, 0, g.Cols*g.Rows*(2+len(further)))
	for row := range g.Rows {
		for col := range g.Cols {
			sites = append(sites, g.West+(float64(col)+0.5)*g.Width, g.North-(float64(row)+0.5)*g.Height)
			sites = append(sites, further...)
		}
	}
	return mat.NewDense(g.Cols*g.Rows, 2+len(further), sites)
}

// Cells returns the cell of each site, in the order of Sites. The grid's outer edges belong to it.
func (g Grid) Cells(sites mat.Matrix) ([]int, error) {
	xs, ys, err := coordinates(sites)
	if err := cmp.Or(g.check(), err); err != nil {
		return nil, err
	}
	const rounding = 1e-6 // of a cell
	cells := make([]int, len(xs))
	for i := range cells {
		col, row := (xs[i]-g.West)/g.Width, (g.North-ys[i])/g.Height
		if min(col, row, float64(g.Cols)-col, float64(g.Rows)-row) < -rounding {
			return nil, fmt.Errorf("raster: site %d (counted from 0), at (%v, %v), is outside the grid", i, xs[i], ys[i])
		}
		cells[i] = min(int(row), g.Rows-1)*g.Cols + min(int(col), g.Cols-1)
	}
	return cells, nil
}
