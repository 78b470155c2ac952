package check

// TrustedCSR is sparse.NewCSR with no checks, for the library's own rows. Package sparse sets it.
var TrustedCSR func(cols int, starts []int, indices []int32, values []float64) any
