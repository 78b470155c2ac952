package mlp

import (
	"math"
	"slices"

	"github.com/sgd/sgd/internal/compute/cluster"
	"github.com/sgd/sgd/internal/data/table"
	"github.com/sgd/sgd/loss"
)

// heedsTails reports whether the problem allows for wild and long-tailed targets. A stream clips its own.
func (p *Problem) heedsTails() bool { return p.Clip > 0 && p.Classes == nil && !p.streamed }

// measureKurtosis finds the greatest of any response's slopes at the constant, over the tame rows.
func (p *Problem) measureKurtosis(tame *Problem, group *cluster.Group) error {
	for k := range p.y.Cols {
		var moments [2]float64 // the second and the fourth
		for i := range p.y.Rows {
			if share := tame.weight(i) / float64(p.total); share > 0 {
				_, slope := p.lossOf(0, i, k)
				square := slope * slope
				moments[0] += share * square
				moments[1] += share * square * square
			}
		}
		if err := group.Sum(moments[:]); err != nil {
			return err
		}
		if kurtosis := moments[1] / (moments[0] * moments[0]); kurtosis > p.kurtosis { // a constant target gives NaN
			p.kurtosis = kurtosis
		}
	}
	return nil
}

// findWildRows lists the rows whose target or exposure a wide gap parts from the rest, with too few others to learn from.
// It returns a copy of the problem in which they have no weight.
func (p *Problem) findWildRows(group *cluster.Group) (tame *Problem, err error) {
	if !p.heedsTails() {
		return p, nil
	}
	var columns []table.Table
	for k := range p.y.Cols {
		columns = append(columns, p.shiftedResponse(k))
	}
	if p.Link == loss.Log && p.HasOffset {
		exposures := make([]float64, p.y.Rows)
		for i := range exposures {
			exposures[i] = min(math.Exp(p.offsetOf(i)), math.MaxFloat64)
		}
		columns = append(columns, column(exposures))
	}
	for _, values := range columns {
		wild, err := p.wildIn(group, &values)
		if err != nil {
			return nil, err
		}
		p.wild = append(p.wild, wild...)
	}
	slices.Sort(p.wild)
	p.wild = slices.Compact(p.wild)
	return p.withoutWildRows(group)
}

func (p *Problem) wildIn(group *cluster.Group, values *table.Table) (wild []int, err error) {
	const mostWild = 5
	s, err := p.survey(group, values)
	if err != nil {
		return nil, err
	}
	lower, upper := s.bounds()
	if d := s.columns[0]; d != nil {
		least, most := d.tailReach(p.total)
		lower[0], upper[0] = min(lower[0], least), max(upper[0], most)
	}
	for i, v := range values.Data {
		if (v < lower[0] || v > upper[0]) && p.weight(i) > 0 {
			wild = append(wild, i)
		}
	}
	count := []float64{float64(len(wild))}
	if err := group.Sum(count); err != nil || count[0] > mostWild {
		return nil, err
	}
	return wild, nil
}

// tailReach returns how far the extremes of so many rows may honestly lie. The heavier a tail, the wider its gaps: the log of
// the ratio of its two farthest values is exponential, with a mean that Hill's (1975) estimator gives from the farthest few.
func (d distribution) tailReach(rows int) (least, most float64) {
	const (
		farthest, leastShare, mostShare = 20, 0.001, 0.2 // rows, and their share of all
		chance                          = 0.002          // that an honest tail goes farther
	)
	low, high := d.tame()
	share := clamp(farthest/float64(rows), leastShare, mostShare)
	reach := func(origin, start, end float64) float64 {
		index := 0.0
		for _, p := range d {
			if ratio := (clamp(p.value, low, high) - origin) / (start - origin); ratio > 1 && start != origin {
				index += p.share / share * math.Log(ratio)
			}
		}
		return origin + (end-origin)*math.Pow(chance, -index)
	}
	return reach(high, d[d.quantile(share)].value, low), reach(low, d[d.quantile(1-share)].value, high)
}

func (p *Problem) withoutWildRows(group *cluster.Group) (*Problem, error) {
	tame := p.on(nil)
	return tame, tame.weighWildRows(group, func(int) float64 { return 0 })
}

// wildShare returns the share of its weight that a wild row keeps in F. With it, its squared slope
// at the constant is at most clip² times a tame row's. So a loss of bounded slope keeps it all.
func (p *Problem) wildShare(i int) float64 {
	steepest := float64(clip)
	for k := range p.y.Cols {
		_, slope := p.lossOf(0, i, k)
		steepest = max(steepest, math.Abs(slope))
	}
	return clip * clip / (steepest * steepest)
}

// weighWildRows multiplies their weights by a share.
func (p *Problem) weighWildRows(group *cluster.Group, share func(i int) float64) error {
	if p.wild != nil && p.weights == nil {
		p.weights = slices.Repeat([]float64{1}, p.y.Rows)
	} else if p.wild != nil {
		p.weights = slices.Clone(p.weights)
	}
	lost := []float64{0, 0} // the share of the weight, and the rows that lose some
	for _, i := range p.wild {
		kept := share(i)
		lost[0] += (1 - kept) * p.weight(i) / float64(p.total)
		p.weights[i] *= kept
		if kept < 1 {
			lost[1]++
		}
	}
	err := group.Sum(lost)
	p.weightScale /= 1 - lost[0]
	p.Discounted = int(lost[1])
	return err
}
