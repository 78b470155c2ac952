package dataset

import (
	"cmp"
	"database/sql"
	"errors"
	"io"
	"iter"

	"github.com/sgd/sgd"
)

// FromSQL is Open for the result of a query. NULL is missing. It closes the rows.
func FromSQL(rows *sql.Rows, options *Options) (sgd.Data, error) {
	return readAll(origin{rows: func() (Source, error) { return newSQLRows(rows, nil) }}, options)
}

// SQLChunks is Chunks for the result of a query, which it runs for each pass.
func SQLChunks(query func() (*sql.Rows, error), rows int, options *Options) iter.Seq2[sgd.Data, error] {
	return SourceChunks(func() (Source, error) { return newSQLRows(query()) }, rows, options)
}

// sqlRows is the Source of a query.
type sqlRows struct {
	rows     *sql.Rows
	names    []string
	values   []any
	pointers []any // to the values
}

func newSQLRows(rows *sql.Rows, err error) (Source, error) {
	if err != nil || rows == nil {
		return nil, cmp.Or(err, errors.New("the *sql.Rows are nil"))
	}
	names, err := rows.Columns()
	if err != nil {
		rows.Close()
		return nil, err
	}
	s := &sqlRows{rows: rows, names: names, values: make([]any, len(names))}
	for j := range s.values {
		s.pointers = append(s.pointers, &s.values[j])
	}
	return s, nil
}

func (s *sqlRows) Columns() []string { return s.names }

func (s *sqlRows) Close() error { return s.rows.Close() }

func (s *sqlRows) Next(row []Cell) error {
	if !s.rows.Next() {
		return cmp.Or(s.rows.Err(), io.EOF)
	}
	err := s.rows.Scan(s.pointers...)
	for j, v := range s.values {
		row[j] = cellOf(v)
	}
	return err
}
