package sgd

// Schema says how a file's raw values became the columns of X and the values of Y.
type Schema struct{}

// Names returns the name of each column of X, or nil if they have none.
func (s *Schema) Names() []string { return nil }
