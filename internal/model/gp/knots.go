package gp

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// fillsSurface reports whether many sites have neighbours all around them in two dimensions, as those on tracks do not.
func (o *observations) fillsSurface() bool {
	const (
		samples, many = 100, 25
		few, growth   = 16, 8 // the squared radius that holds four times so few sites is 4 times theirs in a plane, and 16 on a line
	)
	x, surrounded := o.index, 0
	for i := range samples {
		point := x.points.Row(x.distinct / samples * i)
		radius := func(k int) float64 { return slices.Max(x.before(new(search), point, k, x.distinct)).square() }
		surrounded += count(radius(4*few) < growth*radius(few))
	}
	return o.dimensions() == 2 && surrounded >= many
}

// knots returns sites that fill the gaps between the observations and the space around them, centred as those are.
// From inside a gap the nearest observations all lie on one side, and a chain of knots links it to the others.
// They are the centres of cells that are halved until they are as small as their distance from the data.
func (o *observations) knots(ctx context.Context) Rows {
	const (
		near  = 6    // the neighbour whose distance is a site's spacing
		gap   = 1.2  // so many spacings from the nearest site, a gap begins
		reach = 6    // the side of the cube to fill, in the sites' longest side; far cells are large, and so few
		spare = 3000 // knots that any data can afford, beyond a share of their sites
	)
	x, dim := o.index, o.sites.Cols
	var s search
	spacings := make([]float32, x.distinct) // zero until they are needed
	spacing := func(rank int32) float64 {
		if spacings[rank] == 0 {
			spacings[rank] = float32(math.Sqrt(slices.Max(x.before(&s, x.points.Row(int(rank)), near+1, x.distinct)).square()))
		}
		return float64(spacings[rank])
	}
	centre, sides := x.points.box()
	sides = slices.Repeat([]float64{reach * slices.Max(sides)}, dim)
	knots, cells, most := Rows{Cols: dim}, Rows{centre, dim}, spare+x.distinct/4
	for cells.Len() > 0 && ctx.Err() == nil {
		axis, diagonal := floats.MaxIdx(sides), floats.Norm(sides, 2)
		level, halves := Rows{Cols: dim}, Rows{Cols: dim}
		for i := range cells.Len() {
			cell := cells.Row(i)
			site := x.unsnap(slices.Clone(cell))
			point := cell
			if o.data.sphere {
				point = x.snapCentred(slices.Clone(o.ontoSphere(site)))
				if floats.Distance(point, cell, 2) > diagonal/2 {
					continue
				}
			}
			nearest := x.before(&s, point, 1, x.distinct)[0]
			distance, least := math.Sqrt(nearest.square()), gap*spacing(nearest.id())
			switch {
			case distance+diagonal/2 < least: // no part of the cell is in a gap
			case diagonal > max(distance, least):
				for _, side := range [2]float64{-1, 1} {
					halves.Data = append(halves.Data, cell...)
					halves.Row(halves.Len() - 1)[axis] += side * sides[axis] / 4
				}
			case distance > least:
				knots.Data = append(knots.Data, site...)
				continue
			}
			if distance > least {
				level.Data = append(level.Data, site...)
			}
		}
		if knots.Len()+2*level.Len() > most || halves.Len() > 8*most { // the cells in gaps stay whole
			knots.Data = append(knots.Data, level.Data...)
			break
		}
		cells, sides[axis] = halves, sides[axis]/2
	}
	return knots
}

// ontoSphere moves a centred site along its radius to the Earth's surface.
func (o *observations) ontoSphere(site []float64) []float64 {
	point := site[:3]
	floats.Add(point, o.centre[:3])
	if radius := floats.Norm(point, 2); radius > 0 {
		floats.Scale(earthRadius/radius, point)
	}
	floats.Sub(point, o.centre[:3])
	return site
}
