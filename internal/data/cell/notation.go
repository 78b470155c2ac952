package cell

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// A Notation is how a table writes its numbers and its gaps.
type Notation struct {
	Point  byte     // the decimal mark
	Unsure bool     // 1.250 could as well be 1250
	Marks  []string // stand for a gap, beside those of Missing

	SawGroups bool // is set when the other of '.' and ',' has parted thousands
}

// A Form is how the cells of one column are read. It is not safe for concurrent use.
type Form struct {
	Unit      string // stands beside each number; "%" also divides it by 100
	Date      string // a layout of package time, if the cells are dates or times
	Transform string // a value of sgd.Transform
	Grouped   bool   // in 1,250 or 1.250, a mark that is not the decimal one parts thousands

	lastLayout string // that fitted
}

// Plain reports whether a bare number in the column stands for itself.
func (f *Form) Plain() bool { return f.Unit == "" && f.Date == "" && f.Transform == "" }

// Why a cell has no value. Each completes a sentence that starts with the cell.
var (
	ErrNotNumber   = errors.New("is not a finite number")
	ErrAmbiguous   = errors.New("may have decimals or thousands")
	ErrNotDate     = errors.New("is not a date or a time like the column's others")
	ErrUnknownZone = errors.New("names a time zone without its offset, such as -05:00")
	ErrNoLogarithm = errors.New("has no logarithm")
	errNoPercent   = errors.New("lacks the % of the column's other values")
)

// Missing reports whether trimmed text marks a gap.
func (n *Notation) Missing(text []byte) bool { return Missing(text) || Marked(text, n.Marks) }

// Marked reports whether text is one of the marks.
func Marked(text []byte, marks []string) bool {
	return slices.ContainsFunc(marks, func(mark string) bool { return string(text) == mark })
}

// Value returns the number that trimmed text stands for, and whether it is a gap.
// That of a gap is NaN, unless the form asks only whether there is one.
func (n *Notation) Value(text []byte, f *Form) (v float64, gap bool, err error) {
	switch gap = n.Missing(text); {
	case gap:
	case f.Date != "":
		var t time.Time
		t, err = f.time(text)
		v = days(t)
	default:
		v, err = n.number(text, f)
		gap = err == nil && slices.ContainsFunc(n.Marks, func(mark string) bool {
			code, ok := Number([]byte(mark), '.')
			return ok && code == v
		})
	}
	switch {
	case err != nil:
		return 0, false, err
	case gap && f.Transform == "missing":
		return 1, true, nil
	case gap:
		return math.NaN(), true, nil
	}
	switch f.Transform {
	case "":
	case "missing":
		v = 0
	case "log":
		v = math.Log(v)
	case "log1p":
		v = math.Log1p(v)
	default:
		return 0, false, fmt.Errorf("cannot be given the transform %q", f.Transform)
	}
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return 0, false, ErrNoLogarithm
	}
	return v, false, nil
}

// Part returns the level that the form takes from a date, which is empty for a gap.
func (n *Notation) Part(text []byte, f *Form) ([]byte, error) {
	if n.Missing(text) {
		return nil, nil
	}
	t, err := f.time(text)
	var part int
	switch f.Transform {
	case "year":
		part = t.Year()
	case "month":
		part = int(t.Month())
	case "weekday":
		part = (int(t.Weekday())+6)%7 + 1 // from Monday, as in ISO 8601
	case "hour":
		part = t.Hour()
	default:
		err = fmt.Errorf("has no part called %q", f.Transform)
	}
	return strconv.AppendInt(nil, int64(part), 10), err
}

var (
	// eitherWay matches 1,250 and 1.250.
	eitherWay = regexp.MustCompile(`^[-+−]?[1-9]\d{0,2}[.,]\d{3}$`)
	// groups matches a whole part in threes or, as in India, in twos and a last three. It captures the marks.
	groups = regexp.MustCompile(`^[-+−]?[1-9]\d{0,2}(?:([.,'’\p{Zs}])\d{2,3})*([.,'’\p{Zs}])\d{3}$`)
	signs  = regexp.MustCompile(`\p{Sc}|%`)
)

func (n *Notation) number(text []byte, f *Form) (float64, error) {
	digits, hasUnit := withoutUnit(text, f.Unit)
	if n.Unsure && eitherWay.Match(digits) {
		return 0, ErrAmbiguous
	}
	v, ok := Number(digits, n.Point)
	if !ok {
		var err error
		if digits, err = n.withoutGroups(digits, f.Grouped); err != nil {
			return 0, err
		}
		v, ok = Number(digits, n.Point)
	}
	if f.Unit == "%" && ok && v != 0 {
		if !hasUnit {
			return 0, errNoPercent
		}
		v, ok = Number(slices.Concat(digits, []byte("e-2")), n.Point) // rounded once
	}
	if !ok {
		return 0, ErrNotNumber
	}
	return v, nil
}

// withoutUnit removes a unit from before or after a number. Accounts put a negative amount in brackets.
func withoutUnit(text []byte, unit string) (digits []byte, found bool) {
	before, after, found := bytes.Cut(text, []byte(unit))
	if unit == "" || !found {
		return text, false
	}
	before, after = Trim(before), Trim(after)
	if len(bytes.Trim(before, "(-+−")) > 0 && len(bytes.Trim(after, ")")) > 0 {
		return text, false
	}
	digits = slices.Concat(before, after)
	if n := len(digits); n > 2 && digits[0] == '(' && digits[n-1] == ')' {
		digits[0] = '-'
		digits = digits[:n-1]
	}
	return digits, true
}

// withoutGroups removes the marks between a number's thousands.
func (n *Notation) withoutGroups(text []byte, grouped bool) ([]byte, error) {
	whole, _, _ := bytes.Cut(text, []byte{n.Point})
	marks := groups.FindSubmatch(whole)
	if marks == nil {
		return nil, ErrNotNumber
	}
	if mark := marks[2][0]; mark == '.' || mark == ',' {
		if !grouped && eitherWay.Match(text) {
			return nil, ErrAmbiguous
		}
		n.SawGroups = true
	}
	return append(bytes.ReplaceAll(whole, marks[2], nil), text[len(whole):]...), nil
}

// Sign returns the currency or percent sign in text, if any.
func Sign(text []byte) string { return string(signs.Find(text)) }

// ProvenPoint returns the decimal mark that a number must have, or 0 if it could have either or is none.
func ProvenPoint(text []byte, unit string) byte {
	dot := bytes.IndexByte(text, '.')
	if dot < 0 && bytes.IndexByte(text, ',') < 0 {
		return 0
	}
	if _, plain := Number(text, '.'); plain && (len(text)-dot != len(".250") || text[0] == '0') { // the usual case, quickly
		return '.'
	}
	form := Form{Unit: unit, Grouped: true}
	_, errDot := (&Notation{Point: '.'}).number(text, &form)
	_, errComma := (&Notation{Point: ','}).number(text, &form)
	dollars := (unit == "$" || unit == "£") && bytes.Contains(text, []byte(",")) // $1,250 is never one and a quarter
	switch {
	case errDot == nil && (errComma != nil || dollars):
		return '.'
	case errComma == nil && errDot != nil:
		return ','
	}
	return 0
}
