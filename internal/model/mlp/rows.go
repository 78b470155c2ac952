package mlp

import (
	"slices"

	"github.com/sgd/sgd/internal/loop"
)

// distinctRows returns the rows that have weight, in groups of which each is one observation and its copies.
// Rows that are equal by chance, as a few columns of a few values often are, are not copies; it reports if there may be such.
func (p *Problem) distinctRows() (groups [][]int, byChance bool) {
	const mostMixed = 0.1 // of the rows whose inputs recur, may have other targets too
	var rows []int
	var twins [][]int
	inputs, index := map[loop.Digest]int{}, map[loop.Digest]int{} // the rows with each, and the twins of each whole row
	var inputOf []loop.Digest                                     // for each of twins
	for i := range p.x.Rows {
		if p.weight(i) == 0 {
			continue
		}
		input := loop.DigestRow(&p.x, i, p.offsets)
		whole := loop.Digest(loop.Hash(uint64(input))) + loop.DigestRow(&p.y, i)
		k, known := index[whole]
		if !known {
			k = len(twins)
			index[whole], twins, inputOf = k, append(twins, nil), append(inputOf, input)
		}
		rows, twins[k] = append(rows, i), append(twins[k], i)
		inputs[input]++
	}
	recurring, mixed := 0.0, 0.0
	for k, group := range twins {
		if inputs[inputOf[k]] > 1 {
			recurring += float64(len(group))
		}
		if inputs[inputOf[k]] > len(group) {
			mixed += float64(len(group))
		}
	}
	if len(twins) < len(rows) || len(rows) < fewRows {
		byChance = mixed > mostMixed*recurring || p.fillsItsSpace(len(rows), len(twins))
	}
	if byChance {
		return slices.Collect(slices.Chunk(rows, 1)), true
	}
	return twins, false
}

// fillsItsSpace reports whether a new row may well equal one of the distinct rows, if the columns are independent.
func (p *Problem) fillsItsSpace(rows, distinct int) bool {
	const leastMatches = 0.1
	s, _ := p.survey(nil, &p.x) // only a cluster can fail
	matches := float64(distinct)
	for _, d := range s.columns {
		if d == nil {
			continue
		}
		if len(d) == rows { // no value has recurred
			return false
		}
		chance := 0.0
		for _, v := range d {
			chance += v.share * v.share
		}
		matches *= chance
	}
	return matches >= leastMatches
}

// grouped returns a copy of the problem on those of its rows, unless they are nil, which make up the groups.
func (p *Problem) grouped(rows []int, groups [][]int) *Problem {
	q, count := p.on(rows), 0
	for _, group := range groups {
		count += len(group)
	}
	q.distinct, q.repeats = len(groups), float64(count)/float64(len(groups))
	return q
}

// evenness returns the share of the rows that count, if one of less than the mean weight counts in proportion.
func (p *Problem) evenness() float64 {
	if p.weights == nil {
		return 1
	}
	sum := 0.0
	for i := range p.weights {
		sum += min(p.weight(i), 1)
	}
	return sum / float64(len(p.weights))
}
