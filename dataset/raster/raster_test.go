package raster_test

import (
	"encoding/json"
	"io"
	"math"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd/dataset/raster"
	"github.com/sgd/sgd/internal/sgdtest"
)

func TestAGridHoldsItsSitesAndIsFoundFromItsCentres(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 30 {
		scale, sites := math.Exp(5*random.NormFloat64()), mat.NewDense(20, 2, nil)
		sites.Apply(func(_, j int, _ float64) float64 { return scale * (random.NormFloat64() - 1000*float64(j)) }, sites)
		g := sgdtest.Must(raster.Cover(sites, 0))(t)
		centres := g.Sites(7)
		for i, cell := range sgdtest.Must(g.Cells(sites))(t) {
			if floats.Distance(sites.RawRowView(i), centres.RawRowView(cell)[:2], math.Inf(1)) > g.Width/2 || centres.At(cell, 2) != 7 {
				t.Fatalf("the site %v is in the cell at %v", sites.RawRowView(i), centres.RawRowView(cell))
			}
		}
		// A file has rounded the centres.
		centres.Apply(func(_, _ int, v float64) float64 { return math.Round(v/g.Width*317) * g.Width / 317 }, centres)
		found := sgdtest.Must(raster.Of(centres))(t)
		if side := max(g.Cols, g.Rows); side < 100 || side > 252 || found.Cols != g.Cols || found.Rows != g.Rows ||
			math.Hypot(found.West-g.West, found.North-g.North) > g.Width/100 {
			t.Fatalf("the grid %+v is found as %+v", g, found)
		}
	}
}

func TestGDALReadsTheFile(t *testing.T) {
	if _, err := exec.LookPath("gdalinfo"); err != nil {
		t.Skip("GDAL is not installed")
	}
	const name = `zinc <"é" & 'x'>`
	sites := mat.NewDense(4, 2, []float64{5, 51, 7, 51, 11, 51, 5, 50})
	bands := []raster.Band{{Name: name, Values: []float64{1, 2, 3, 0.1}}, {Values: make([]float64, 4)}, {Values: make([]float64, 4)}}
	for k, c := range []struct {
		code    int
		degrees bool
		system  string
	}{{28992, false, "RD New"}, {0, true, "WGS 84"}, {0, false, ""}} {
		g, path := sgdtest.Must(raster.Of(sites))(t), filepath.Join(t.TempDir(), "map.tif")
		g.EPSG, g.Degrees = c.code, c.degrees
		if err := g.Save(path, sites, bands[:k+1]...); err != nil {
			t.Fatal(err)
		}
		var info struct {
			Size, GeoTransform []float64
			CoordinateSystem   struct{ WKT string }
			Bands              []struct{ Description, NoDataValue string }
		}
		// A warning would spoil the JSON.
		if err := json.Unmarshal(sgdtest.Must(exec.Command("gdalinfo", "-json", path).CombinedOutput())(t), &info); err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(info.Size, []float64{4, 2}) || !slices.Equal(info.GeoTransform, []float64{4, 2, 0, 51.5, 0, -1}) ||
			!strings.Contains(info.CoordinateSystem.WKT, c.system) || len(info.Bands) != k+1 ||
			info.Bands[0].Description != name || info.Bands[0].NoDataValue != "NaN" {
			t.Errorf("gdalinfo says %+v", info)
		}
		read := exec.Command("gdallocationinfo", "-valonly", "-geoloc", "-b", "1", path)
		read.Stdin = strings.NewReader("11 51\n5 50\n9 51\n")
		if got := string(sgdtest.Must(read.Output())(t)); got != "3\n0.1\nnan\n" {
			t.Errorf("GDAL reads %q", got)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	sites, band := mat.NewDense(3, 2, []float64{0, 0, 1, 0, 2.4, 3}), raster.Band{Values: make([]float64, 3)}
	second := func(_ raster.Grid, err error) error { return err }
	fine, coarse := sgdtest.Must(raster.Cover(sites, 0.5))(t), sgdtest.Must(raster.Cover(sites, 5))(t)
	for want, err := range map[string]error{
		"at least one site": second(raster.Cover(nil, 1)),
		"must be positive":  second(raster.Cover(sites, -1)),
		"beyond the limit":  second(raster.Cover(sites, 1e-300)),
		"not on a grid":     second(raster.Of(sites)),
		"is at (NaN, 0)":    second(raster.Of(mat.NewDense(1, 2, []float64{math.NaN(), 0}))),
		"a grid needs":      raster.Grid{}.Write(io.Discard, sites, band),
		"no band":           fine.Write(io.Discard, sites),
		"has 0 values":      fine.Write(io.Discard, sites, raster.Band{}),
		"outside the grid":  fine.Write(io.Discard, mat.NewDense(1, 2, []float64{9, 0}), band),
		"the same cell":     coarse.Write(io.Discard, sites, band),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}
