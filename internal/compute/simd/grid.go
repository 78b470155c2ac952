package simd

// An Operation says what a [Task] makes of two numbers. These agree with gen/grid.go.
type Operation int

const (
	Plus       Operation = iota // a + b
	Minus                       // a − b
	Times                       // a·b
	Over                        // a/b
	AddProduct                  // dst + a·b
	Larger                      // max(a, b), or NaN if either is
	Less                        // 1 if a < b, else 0
	AtMost                      // 1 if a ≤ b, else 0
	Equal                       // 1 if a = b, else 0
	Keep                        // b if a ≠ 0, else 0
)

// A Grid is three nested loops, the outermost first: their lengths, which are positive, and how far
// each moves in the three slices. The innermost moves by 1 or 0. It may stand still in Dst only
// for an AddProduct, and must then move in A.
type Grid struct{ Length, Dst, A, B [3]int }

// A Task sets dst to an operation on a and b, at each point of a grid. A stride of 0
// thus repeats an operand or, in dst, sums. The fields agree with gen/grid.go.
type Task struct {
	loops     Grid
	op        Operation
	dst, a, b []float64
}

// Set makes the task, or panics if the grid leaves a slice.
func (t *Task) Set(op Operation, dst, a, b []float64, g *Grid) {
	i, j, k := g.Length[0]-1, g.Length[1]-1, g.Length[2]-1
	_, _, _ = dst[i*g.Dst[0]+j*g.Dst[1]+k*g.Dst[2]], a[i*g.A[0]+j*g.A[1]+k*g.A[2]], b[i*g.B[0]+j*g.B[1]+k*g.B[2]]
	t.loops, t.op, t.dst, t.a, t.b = *g, op, dst, a, b
}

// runTasksGo does one or more tasks in order. A short one costs less than a call would.
func runTasksGo(tasks []Task) {
	for k := range tasks {
		t := &tasks[k]
		for i := range t.loops.Length[0] {
			for j := range t.loops.Length[1] {
				from := func(strides *[3]int) int { return i*strides[0] + j*strides[1] }
				combineRow(t.op, t.dst[from(&t.loops.Dst):], t.a[from(&t.loops.A):], t.b[from(&t.loops.B):], &t.loops)
			}
		}
	}
}

func combineRow(op Operation, dst, a, b []float64, g *Grid) {
	n, dstStride, aStride, bStride := g.Length[2], g.Dst[2], g.A[2], g.B[2]
	switch op {
	case Plus:
		for k := range dst[:n] {
			dst[k] = a[k*aStride] + b[k*bStride]
		}
	case Minus:
		for k := range dst[:n] {
			dst[k] = a[k*aStride] - b[k*bStride]
		}
	case Times:
		for k := range dst[:n] {
			dst[k] = a[k*aStride] * b[k*bStride]
		}
	case AddProduct:
		for k := range n {
			dst[k*dstStride] += a[k*aStride] * b[k*bStride]
		}
	default:
		for k := range dst[:n] {
			dst[k] = op.on(a[k*aStride], b[k*bStride])
		}
	}
}

// on does the operations that are too rare for a loop of their own.
func (op Operation) on(a, b float64) float64 {
	switch {
	case op == Over:
		return a / b
	case op == Larger:
		return max(a, b)
	case op == Less && a < b, op == AtMost && a <= b, op == Equal && a == b:
		return 1
	case op == Keep && a != 0:
		return b
	}
	return 0
}

// Pick fills dst with the runs of the table that start at the places, each of the given width.
func Pick(dst, table []float64, places []int, width int) {
	checkRuns(dst, table, places, width)
	pick(dst, table, places, width)
}

// Scatter is the reverse of [Pick]: it adds each run of x to the table.
func Scatter(table, x []float64, places []int, width int) {
	checkRuns(x, table, places, width)
	scatter(table, x, places, width)
}

func checkRuns(runs, table []float64, places []int, width int) {
	var last uint
	for _, place := range places {
		last = max(last, uint(place))
	}
	_, _ = runs[len(places)*width-1], table[last:][width-1]
}

func pickGo(dst, table []float64, places []int, width int) {
	for k, place := range places {
		copy(dst[k*width:][:width], table[place:])
	}
}

func scatterGo(table, x []float64, places []int, width int) {
	for k, place := range places {
		for j, v := range x[k*width:][:width] {
			table[place+j] += v
		}
	}
}
