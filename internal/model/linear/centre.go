package linear

import "slices"

// findCentre gives each column a typical value, so that one with a small spread
// far from zero, such as a Unix time, keeps its digits in a sum of squares. It is
// a median, which no outlier moves. A sparse column has one only if it is stored
// in every row; otherwise it has no need of one.
func (s *shard) findCentre() error {
	s.centre = make([]float64, s.X.Cols)
	if !s.Intercept {
		return nil
	}
	var probes []int
	for k := range min(9, s.X.Rows) {
		probes = append(probes, int(int64(s.X.Rows)*int64(k)/int64(min(9, s.X.Rows))))
	}
	values := make([]float64, len(probes))
	for _, j := range s.fullColumns() {
		for k, i := range probes {
			if s.X.Sparse != nil {
				values[k] = s.X.Sparse.At(i, j)
			} else {
				values[k] = s.X.Row(i)[j]
			}
		}
		slices.Sort(values)
		s.centre[j] = values[len(values)/2]
	}
	if s.env.Group == nil {
		return nil
	}
	// The ranks take the mean of their centres, where all that have rows have one.
	sums := append(slices.Clone(s.centre), make([]float64, s.X.Cols)...)
	sums, gaps := sums[:s.X.Cols], sums[s.X.Cols:]
	for j, c := range s.centre {
		if sums[j] *= float64(s.X.Rows) / s.n; c == 0 && s.X.Rows > 0 {
			gaps[j] = 1
		}
	}
	err := s.env.Group.Sum(sums[:2*s.X.Cols])
	for j := range s.centre {
		if s.centre[j] = sums[j]; gaps[j] > 0 {
			s.centre[j] = 0
		}
	}
	return err
}

// fullColumns returns the columns that are stored in every row, if there are rows.
func (s *shard) fullColumns() (columns []int) {
	if s.X.Rows == 0 {
		return nil
	}
	if s.X.Sparse == nil {
		return sequence(s.X.Cols)
	}
	indices, _ := s.X.Sparse.Row(0)
	for _, j := range indices {
		columns = append(columns, int(j))
	}
	for i := 1; i < s.X.Rows && len(columns) > 0; i++ {
		indices, _ := s.X.Sparse.Row(i)
		columns = slices.DeleteFunc(columns, func(j int) bool {
			_, found := slices.BinarySearch(indices, int32(j))
			return !found
		})
	}
	return columns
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

// uncentred sets step to the change in θ that c is when those columns are centred.
func (s *shard) uncentred(step, c []float64, columns []int) {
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
