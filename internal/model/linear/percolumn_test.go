package linear_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/sgd/sgd"
)

// inCopies returns the model and data with each column but the first shared out among copies, which leaves the optimum as it is.
// The model has an L1 or an L2, but not both.
func inCopies(m sgd.Linear, data sgd.Data, copies int) (sgd.Linear, sgd.Data) {
	_, columns := data.X.Dims()
	source := func(j int) int { return (j + copies - 1) / copies }
	own, width := m.PerColumn, 1+(columns-1)*copies
	m.PerColumn = new(sgd.PerColumn)
	for j := range width {
		parts, factor := float64(copies), own.Factors[source(j)]
		if j == 0 {
			parts = 1
		}
		if m.L2 > 0 {
			factor *= parts
		}
		m.PerColumn.Factors = append(m.PerColumn.Factors, factor)
		m.PerColumn.Lower = append(m.PerColumn.Lower, own.Lower[source(j)]/parts)
		m.PerColumn.Upper = append(m.PerColumn.Upper, own.Upper[source(j)]/parts)
	}
	return m, mapColumns(data, width, func(_, j int, row []float64) float64 { return row[source(j)] })
}

// The first column is free, and the others are too many for a Hessian.
func TestFreeAndBoundedColumnsAmongMany(t *testing.T) {
	const columns, copies = 8, 300
	manyClasses := modelFamily{"hinge of three classes", allFamilies[8].model, drawClass}
	for _, family := range []modelFamily{allFamilies[1], allFamilies[3], allFamilies[6], allFamilies[8], manyClasses} {
		for _, penalty := range [][2]float64{{0.01, 0}, {0, 0.01}} {
			for _, limit := range []float64{0.3, math.Inf(1)} {
				t.Run(fmt.Sprint(family.name, penalty, limit), func(t *testing.T) {
					m, small := family.model, family.simulate(1, 60, columns, 0.5)
					m.L1, m.L2, m.PerColumn = penalty[0], penalty[1], new(sgd.PerColumn)
					for j := range columns {
						bounds := [][2]float64{{math.Inf(-1), math.Inf(1)}, {-limit, limit}, {0.4 - limit, math.Inf(1)}}[j%3]
						m.PerColumn.Factors = append(m.PerColumn.Factors, float64(min(j, 1+j%2)))
						m.PerColumn.Lower, m.PerColumn.Upper = append(m.PerColumn.Lower, bounds[0]), append(m.PerColumn.Upper, bounds[1])
					}
					optimum := newReference(m, small).least()
					m, wide := inCopies(m, small, copies)
					for _, data := range []sgd.Data{wide, asSparse(wide)} {
						model := fit(t, m, data, nil)
						wantNear(t, "F", newReference(m, wide).valueOf(model), optimum, 2*defaultTolerance(m))
						if limit < 1 && (m.L1 > 0 && family.name == "hinge" || m.L2 > 0 && family.name == "poisson") {
							wantSameAfterResumes(t, m, data, model.Result)
						}
					}
				})
			}
		}
	}
}
