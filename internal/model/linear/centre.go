package linear

import (
	"slices"

	"github.com/sgd/sgd/internal/compute/simd"
)

// findCentre gives each column a typical value, so that one with a small spread
// far from zero, such as a Unix time, keeps its digits in a sum of squares. It is
// a median, which no outlier moves. A sparse column has one only if it is stored
// in every row; otherwise it has no need of one.
func (s *shard) findCentre() {
	const probes = 9 // rows, spread evenly
	s.centre = make([]float64, s.X.Cols)
	if !s.Intercept {
		return
	}
	if s.X.Rows > 0 {
		x, values := s.X.Matrix(), make([]float64, min(probes, s.X.Rows))
		for _, j := range s.fullColumns() {
			for k := range values {
				values[k] = x.At(int(int64(s.X.Rows)*int64(k)/int64(len(values))), j)
			}
			slices.Sort(values)
			s.centre[j] = values[len(values)/2]
		}
	}
	if s.env.Group != nil {
		s.poolCentres()
	}
}

// poolCentres takes the mean of the ranks' centres, where all that have rows have one.
func (s *shard) poolCentres() {
	lacking := make([]float64, s.X.Cols)
	for j, centre := range s.centre {
		if centre == 0 {
			lacking[j] = float64(s.X.Rows)
		}
	}
	simd.Scale(float64(s.X.Rows)/s.n, s.centre)
	s.sumOverRanks(s.centre)
	s.sumOverRanks(lacking)
	for j, rows := range lacking {
		if rows > 0 {
			s.centre[j] = 0
		}
	}
}

// fullColumns returns the columns that are stored in every row.
func (s *shard) fullColumns() (columns []int) {
	for j := range s.X.Entries(0) {
		columns = append(columns, j)
	}
	for i := 1; s.X.Sparse != nil && i < s.X.Rows && len(columns) > 0; i++ {
		indices, _ := s.X.Sparse.Row(i)
		columns = slices.DeleteFunc(columns, func(j int) bool {
			_, found := slices.BinarySearch(indices, int32(j))
			return !found
		})
	}
	return columns
}

// addSquares adds weight·(xᵢⱼ − centreⱼ)² to sumⱼ, for each value stored for row i.
func (s *shard) addSquares(sum []float64, i int, weight float64) {
	for j, v := range s.X.Entries(i) {
		sum[j] += weight * (v - s.centre[j]) * (v - s.centre[j])
	}
}

// squaredDistance returns Σ precisionⱼ·(xᵢⱼ − centreⱼ)² over the values stored for row i.
func (s *shard) squaredDistance(i int, precision []float64) (sum float64) {
	if s.X.Sparse == nil {
		return simd.SquaredDistance(s.X.Row(i), s.centre, precision)
	}
	for j, v := range s.X.Entries(i) {
		sum += precision[j] * (v - s.centre[j]) * (v - s.centre[j])
	}
	return sum
}

// centred returns the gradient g with respect to the intercepts and those
// columns' coefficients, when the columns are centred.
func (s *shard) centred(g []float64, columns []int) []float64 {
	outputs := s.Outputs
	c := append(make([]float64, 0, (len(columns)+1)*outputs), g[:outputs]...)
	for _, j := range columns {
		for k := range outputs {
			c = append(c, g[(1+j)*outputs+k]-s.centre[j]*g[k])
		}
	}
	return c
}

// uncentre sets step to the change in θ that c is when those columns are centred.
func (s *shard) uncentre(step, c []float64, columns []int) {
	outputs := s.Outputs
	clear(step)
	copy(step, c[:outputs])
	for a, j := range columns {
		for k, v := range c[(1+a)*outputs:][:outputs] {
			step[(1+j)*outputs+k] = v
			step[k] -= s.centre[j] * v
		}
	}
}
