package linear

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"math/bits"
	"slices"

	"github.com/sgd/sgd/internal/compute/dense"
	"github.com/sgd/sgd/internal/compute/simd"
	"github.com/sgd/sgd/internal/loop"
)

// mostGroupings bounds the crossings that are summed, which double with each.
const mostGroupings = 4

// Clustered returns the covariance of the latest optimum if rows that share a label in any of the groupings
// may be dependent (Cameron, Gelbach and Miller, 2011), and its degrees of freedom. It is laid out as Covariances are.
func (o *Objective) Clustered(env *loop.Env, repeats bool, groupings [][]string) (covariance []float64, df float64, err error) {
	if env.Group != nil {
		return nil, 0, errors.New("sgd: clustered errors need all rows in one process, but the model was fitted on a Cluster")
	}
	if len(groupings) == 0 || len(groupings) > mostGroupings {
		return nil, 0, fmt.Errorf("sgd: Clustered takes 1 to %d lists of groups, but got %d", mostGroupings, len(groupings))
	}
	s := o.newEstimation(env, repeats)
	if s.at.value != o.inferredValue && s.err == nil {
		return nil, 0, errors.New("sgd: the data have changed since Infer; call Clustered before you change them")
	}
	singletons := o.singletons(repeats)
	rows, levels := s.rows-float64(singletons), o.absorbed.count-singletons
	parts := make([]partition, len(groupings))
	df, nested := math.Inf(1), false
	for k, labels := range groupings {
		if parts[k], err = s.groups(labels); err != nil {
			return nil, 0, err
		}
		nested = nested || o.absorbed.count > 0 && o.absorbed.cross(parts[k]).count == o.absorbed.count
		if o.absorbed.count > 0 {
			parts[k] = parts[k].besideSingletons(o.absorbed.partition)
		}
		if parts[k].count < 2 {
			return nil, 0, errors.New("sgd: all rows are in one group, but clustered errors need several, and are reliable from about 40")
		}
		df = min(df, float64(parts[k].count-1))
	}
	if nested { // the groups' own degrees of freedom already pay for such levels
		levels = 1
	}
	s.expectCurvature()
	factor := s.factorizeHessian()
	scores := s.crossedScores(parts)
	if s.err != nil {
		return nil, 0, s.err
	}
	if s.Loss.traits.Quadratic {
		simd.Scale((rows-1)/(rows-float64(len(s.identified())+levels)), scores.Data)
	}
	_, covariance = s.invert(factor, scores)
	return covariance, df, s.err
}

// singletons counts the absorbed levels of one row, which is not repeated.
func (o *Objective) singletons(repeats bool) (count int) {
	for _, rows := range o.absorbed.members() {
		if len(rows) == 1 && (!repeats || entryOr(o.Weights, rows[0], 1) == 1) {
			count++
		}
	}
	return count
}

// A partition numbers the rows' groups from 0. A row that is in none has −1.
type partition struct {
	of    []int
	count int
}

// newPartition groups the rows by their keys, if they have one.
func newPartition[Key comparable](rows int, key func(i int) (Key, bool)) partition {
	numbers, of := map[Key]int{}, slices.Repeat([]int{-1}, rows)
	for i := range of {
		if k, ok := key(i); ok {
			if _, seen := numbers[k]; !seen {
				numbers[k] = len(numbers)
			}
			of[i] = numbers[k]
		}
	}
	return partition{of, len(numbers)}
}

// cross returns the groups of rows that are together in both.
func (p partition) cross(q partition) partition {
	return newPartition(len(p.of), func(i int) ([2]int, bool) { return [2]int{p.of[i], q.of[i]}, p.of[i] >= 0 && q.of[i] >= 0 })
}

// besideSingletons returns the groups without the rows that are alone in their level, which fits them exactly.
func (p partition) besideSingletons(levels partition) partition {
	members := levels.members()
	return newPartition(len(p.of), func(i int) (int, bool) {
		return p.of[i], p.of[i] >= 0 && (levels.of[i] < 0 || len(members[levels.of[i]]) > 1)
	})
}

// grouped yields the rows that are in a group, each with its number.
func (p partition) grouped() iter.Seq2[int, int] {
	return func(yield func(i, group int) bool) {
		for i, group := range p.of {
			if group >= 0 && !yield(i, group) {
				return
			}
		}
	}
}

// members returns each group's rows.
func (p partition) members() [][]int {
	members, sizes, room := make([][]int, p.count), make([]int, p.count), make([]int, len(p.of))
	for _, group := range p.grouped() {
		sizes[group]++
	}
	for group, size := range sizes {
		members[group], room = room[:0:size], room[size:]
	}
	for i, group := range p.grouped() {
		members[group] = append(members[group], i)
	}
	return members
}

// groups returns those of the rows that have a weight.
func (s *estimation) groups(labels []string) (p partition, err error) {
	if len(labels) != len(s.Y) {
		return p, fmt.Errorf("sgd: Clustered got %d labels of groups for %d rows; "+
			"a file's column is in Data.Kept if Options.Keep names it", len(labels), len(s.Y))
	}
	for i, label := range labels {
		if label == "" && s.Weight(i) > 0 {
			return p, fmt.Errorf("sgd: row %d (counted from 0) has an empty label for its group; give it one, or fit without it", i)
		}
	}
	return newPartition(len(labels), func(i int) (string, bool) { return labels[i], s.Weight(i) > 0 }), nil
}

// crossedScores returns the variance of the mean gradient. By inclusion and exclusion, each dependent pair of rows counts once.
func (s *estimation) crossedScores(parts []partition) dense.Matrix {
	scores := dense.NewMatrix(s.dim())
	for subset := uint(1); subset < 1<<len(parts); subset++ {
		crossing, share := parts[bits.TrailingZeros(subset)], 1/(s.n*s.n)
		for rest := subset & (subset - 1); rest != 0; rest &= rest - 1 {
			crossing, share = crossing.cross(parts[bits.TrailingZeros(rest)]), -share
		}
		count := float64(crossing.count)
		simd.Axpy(share*count/(count-1), s.groupProducts(crossing).Data, scores.Data)
	}
	return scores
}

// groupProducts returns the sum of the outer products of the groups' gradients, for the centred columns.
func (s *estimation) groupProducts(p partition) dense.Matrix {
	dim, columns := s.dim(), dense.Sequence[int](s.X.Cols)
	products := dense.NewMatrix(dim)
	slopes, grad, grads := make([]float64, s.Outputs), make([]float64, dim), []float64(nil)
	for groups := range slices.Chunk(p.members(), blockRows) {
		s.fail(s.env.Ctx.Err())
		if s.err != nil {
			break
		}
		grads = grads[:0]
		for _, rows := range groups {
			clear(grad)
			for _, i := range rows {
				copy(slopes, s.at.z[i*s.Outputs:])
				s.Slopes(slopes, i)
				simd.Axpy(1, slopes, grad)
				AddRowOuter(grad[s.Outputs:], &s.X, i, slopes)
			}
			grads = append(grads, s.centred(grad, columns)...)
		}
		simd.Gemm(simd.TransA|simd.Add, dim, dim, len(groups), grads, dim, grads, dim, products.Data, dim)
	}
	return products
}
