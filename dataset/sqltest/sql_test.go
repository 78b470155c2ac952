// Package sqltest tests package dataset on a real SQLite. It is a module of its own, so that users never download that.
package sqltest

import (
	"database/sql"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/sgd/sgd/dataset"
)

// claims returns a database with one table, and that table as CSV.
func claims(t *testing.T) (*sql.DB, string) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	db.SetMaxOpenConns(1)
	if _, err := db.Exec("create table claims (id integer, town text, income real, start datetime, day text, fee blob, y integer)"); err != nil {
		t.Fatal(err)
	}
	text := "id,town,income,start,day,fee,y\n"
	for i := range 500 {
		start := time.Date(2024, 1, 1, i, 0, 0, 0, time.UTC)
		row := []any{1<<60 + int64(i), []string{"Oslo", "Ås"}[i%2], float64(i) / 7, start, start.Format(time.DateOnly), []byte("12.50"), i % 3}
		if i%9 == 0 {
			row[1+i%2] = nil
		}
		if _, err := db.Exec("insert into claims values (?, ?, ?, ?, ?, ?, ?)", row...); err != nil {
			t.Fatal(err)
		}
		row[5] = "12.50"
		text += strings.ReplaceAll(fmt.Sprintf("%v,%v,%v,%v,%v,%v,%v\n", row...), "<nil>", "")
	}
	return db, text
}

func TestRowsReadAsTheirCSV(t *testing.T) {
	db, text := claims(t)
	options := &dataset.Options{Target: "y", Keep: []string{"id"}, Missing: dataset.FillMissing}
	want, err := dataset.Read(strings.NewReader(text), options)
	if err != nil {
		t.Fatal(err)
	}
	query := func() (*sql.Rows, error) { return db.Query("select * from claims order by id") }
	rows, err := query()
	if err != nil {
		t.Fatal(err)
	}
	if got, err := dataset.FromSQL(rows, options); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got.Schema, err, want.Schema)
	}
	var numbers []int
	for chunk, err := range dataset.SQLChunks(query, 64, options) {
		if err != nil {
			t.Fatal(err)
		}
		if part, _ := dataset.Select(want, chunk.Report.Rows); !reflect.DeepEqual(chunk.X, part.X) || !reflect.DeepEqual(chunk.Kept, part.Kept) {
			t.Errorf("the chunk of rows %v differs from the whole", chunk.Report.Rows)
		}
		numbers = append(numbers, chunk.Report.Rows...)
	}
	if !slices.Equal(numbers, want.Report.Rows) {
		t.Errorf("the chunks have the rows %v", numbers)
	}
	for range dataset.SQLChunks(query, 64, options) {
		break
	}
	if open := db.Stats().InUse; open != 0 {
		t.Errorf("%d connections are still in use", open)
	}
}

func TestErrorsAreNotTheEnd(t *testing.T) {
	db, _ := claims(t)
	for query, want := range map[string]string{
		"select * from absent":                                         "no such table",
		"select y from claims where y > 9":                             "no rows",
		"select income from claims":                                    `row 10, column "income": the value is missing`,
		"select abs(-9223372036854775807 - (rowid = 400)) from claims": "overflow",
	} {
		var last error
		for _, last = range dataset.SQLChunks(func() (*sql.Rows, error) { return db.Query(query) }, 64, nil) {
		}
		if !strings.Contains(fmt.Sprint(last), want) || db.Stats().InUse != 0 {
			t.Errorf("%s: got %v, want an error with %q", query, last, want)
		}
	}
}
