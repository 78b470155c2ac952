package objective

// SpanTerms are those of an sgd.SpanObjective.
type SpanTerms interface {
	Spans(dst [][2]int, rows []int, key uint64) [][2]int
}

// UseSpans makes the problem sparse if its first term reads little of θ. Otherwise a step on all of θ is quicker.
// On a cluster it always is, as the whole gradient is summed.
func (p *Problem) UseSpans(terms SpanTerms, onCluster bool) {
	const sparsity = 8
	p.Spans = terms
	if onCluster {
		return
	}
	read := 0
	for _, span := range terms.Spans(nil, []int{0}, 0) {
		read += span[1] - span[0]
	}
	if read <= p.Dim/sparsity {
		p.Sparse = &SpanSupport{Terms: terms}
	}
}

// A SpanSupport lists the spans of a term one parameter at a time, for one goroutine.
type SpanSupport struct {
	Terms SpanTerms
	row   [1]int
	spans [][2]int
}

// Support implements SparseTerms.
func (s *SpanSupport) Support(dst []int, i int) []int {
	s.row[0] = i
	s.spans = append(s.spans[:0], s.Terms.Spans(s.spans[:0], s.row[:], 0)...)
	return AppendSpans(dst, s.spans)
}

// AppendSpans appends each parameter of the spans.
func AppendSpans(dst []int, spans [][2]int) []int {
	for _, span := range spans {
		for j := span[0]; j < span[1]; j++ {
			dst = append(dst, j)
		}
	}
	return dst
}
