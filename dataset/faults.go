package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sgd/sgd/internal/data/cell"
)

// mostShown keeps a wide file from flooding a message.
const mostShown = 40

// shown cuts a list short for a message.
func shown(list []string) []string {
	if len(list) > mostShown {
		return append(list[:mostShown:mostShown], "…")
	}
	return list
}

// A fault is why a column cannot be read. They are gathered, so that one error can name them all.
type fault struct {
	message string
	column  string   // its name, if the fault is its gaps
	rows    int      // that have it; 0 if it is of the whole column
	stray   int      // the row of its first bad cell, from 1, if all are short words
	marks   []string // its bad cells that seem to stand for a gap
	fix     []setting
}

// A column has at most one fault of each kind. That of the header has the position -1.
type faultKey struct{ position, kind int }

// The kinds of faults, in the order that they are listed.
const (
	ofUnit = iota // which does not stop the column being read, as if it had been given
	ofCells
	ofGaps
)

// A setting is an option's value, or one item of it, in Go's syntax.
type setting struct{ option, value string }

func item(option, name string) setting { return setting{option, strconv.Quote(name)} }

func entry(option, key, value string) setting {
	return setting{option, fmt.Sprintf("%q: %q", key, value)}
}

var fillGaps = setting{"Missing", "dataset.FillMissing"}

// ignoring returns the setting that leaves out the field, if one can.
func (t *table) ignoring(f *field) []setting {
	if f.role != input || t.Schema != nil {
		return nil
	}
	return []setting{item("Ignore", t.key(f))}
}

// key returns what an option can call the field's column.
func (t *table) key(f *field) string {
	if t.names.Find(f.Name) == cell.Ambiguous {
		return strconv.Itoa(f.position + 1)
	}
	return f.Name
}

func (t *table) name(f *field) string {
	if !t.header || f.unnamed || f.repeats > 0 {
		return fmt.Sprint("column ", f.position+1)
	}
	return fmt.Sprintf("column %q", f.Name)
}

func (t *table) at(f *field) string { return t.source.where() + ", " + t.name(f) }

// refuse finds a whole column at fault, and reads no more of it.
func (t *table) refuse(f *field, why string, fix ...setting) {
	f.refused = true
	if key := (faultKey{f.position, ofCells}); t.faults[key] == nil {
		t.faults[key] = &fault{message: t.name(f) + ": " + why, fix: fix}
	}
}

// refuseCell is refuse, for the cause that the current row shows.
func (t *table) refuseCell(f *field, why error, fix ...setting) {
	f.refused = true
	t.faults[faultKey{f.position, ofCells}] = &fault{message: t.at(f) + ": " + why.Error(), fix: fix}
}

// blameGap notes a gap that nothing fills or drops.
func (t *table) blameGap(f *field) {
	key := faultKey{f.position, ofGaps}
	if t.faults[key] == nil {
		advice, fix := "or FillMissing", []setting{fillGaps}
		if t.Schema != nil {
			advice, fix = "to leave out such rows or, for an input, read the training file with FillMissing", nil
		}
		message := t.at(f) + ": the value is missing; set Options.Missing to DropMissing " + advice
		t.faults[key] = &fault{message: message, column: t.name(f), fix: fix}
	}
	t.faults[key].rows++
}

var (
	// wordLike matches short words with no digits, and a spreadsheet's errors.
	wordLike = regexp.MustCompile(`^(\D{1,20}|#DIV/0!)$`)
	// gapLike matches those of them that can only say that there is no value.
	gapLike = regexp.MustCompile(`(?i)^([-–—_.?!*/]+|#[A-Z/0]+[!?]|missing|unknown|nat|n\.a\.?)$`)
)

// blameCell notes a cell that is not the number or date that it should be.
func (t *table) blameCell(f *field, text []byte, why error) {
	const mostMarks = 3
	key := faultKey{f.position, ofCells}
	found := t.faults[key]
	if found == nil {
		found = &fault{message: fmt.Sprintf("%s: %s %v; %s", t.at(f), cell.Quote(text), why, t.advice(f, text, why)), stray: t.seen}
		t.faults[key] = found
	}
	found.rows++
	switch {
	case slices.Contains(found.marks, string(text)):
	case why == cell.ErrAmbiguous || why == cell.ErrNoLogarithm || why == cell.ErrUnknownZone:
		found.fix, found.marks, found.stray, f.refused = nil, nil, 0, true // only the user can choose
	case len(found.marks) == mostMarks || !wordLike.Match(text):
		found.fix, found.marks, found.stray, f.refused = t.notNumbers(f, text), nil, 0, true
	case gapLike.Match(text):
		found.marks = append(found.marks, string(text))
	case found.rows == 1: // it may yet be a stray row
		found.fix = t.notNumbers(f, text)
	default:
		found.fix, found.marks, f.refused = t.notNumbers(f, text), nil, true
	}
	if f.refused {
		found.rows = 0 // the rest are not counted
	}
}

// notNumbers returns the setting for an input that has text among its numbers.
func (t *table) notNumbers(f *field, text []byte) []setting {
	if f.coded && f.role == input && !f.number && !formattedNumber.Match(text) {
		return []setting{item("Categorical", t.key(f))}
	}
	return t.ignoring(f)
}

// offerMarks offers the marks for a gap that mend a column. They hold for all columns, so none may be a level of another.
func (t *table) offerMarks() {
	isLevel := func(mark string) bool {
		return slices.ContainsFunc(t.fields, func(f field) bool {
			own := t.faults[faultKey{f.position, ofCells}]
			return f.levels != nil && f.levels.find([]byte(mark)) != unseen && (own == nil || !slices.Contains(own.marks, mark))
		})
	}
	for _, found := range t.faults {
		if found.marks == nil || found.fix != nil || slices.ContainsFunc(found.marks, isLevel) {
			continue
		}
		for _, mark := range found.marks {
			found.fix = append(found.fix, item("MissingMarks", mark))
		}
		if t.Missing == RefuseMissing && t.Schema == nil {
			found.fix = append(found.fix, fillGaps)
		}
	}
}

func (t *table) advice(f *field, text []byte, why error) string {
	otherwise := ""
	if t.ignoring(f) != nil {
		otherwise = ", or name the column in Options.Categorical, Keep or Ignore"
	} else if f.role == target && t.Schema == nil {
		otherwise = ", or name the column in Options.Categorical"
	}
	switch sign := cell.Sign(text); {
	case why == cell.ErrAmbiguous:
		return "set Options.Decimal to '.' or ',' if that is the decimal mark of every column, and else mend the file"
	case why == cell.ErrNoLogarithm:
		return "it must be above 0, or above -1 for Log1p"
	case why == cell.ErrNotDate:
		return "mend it, or give its layout in Options.Dates or a mark for gaps in Options.MissingMarks" + otherwise
	case why != cell.ErrNotNumber:
	case isNumber(text) && t.notation.Point == '.':
		return "the file's other numbers have a decimal point; mend it, or set Options.Decimal" + otherwise
	case isNumber(text):
		return "the file's other numbers have a decimal comma; mend it, or set Options.Decimal" + otherwise
	case sign != "" && f.form.Unit == "":
		return fmt.Sprintf("if the column is in %s, say so in Options.Units%s", sign, otherwise)
	case sign != "" && sign != f.form.Unit:
		return "the column is in " + f.form.Unit + otherwise
	case wordLike.Match(text):
		return "mend it, or put it in Options.MissingMarks" + otherwise
	}
	return "mend it" + otherwise
}

// diagnose reads on for the faults of other columns, and returns the error for all of them.
func (t *table) diagnose() error {
	const mostCells = 1 << 22 // show nearly every fault, in a fraction of a second
	var err error
	for cells := 0; cells < mostCells && !t.live && err == nil; cells += len(t.slots) {
		if err = t.next(); err == nil {
			t.seen++
			_, err = t.scan()
		}
		t.forget()
		err = cmp.Or(err, t.allow(t.sizeOfX()))
	}
	if t.schema == nil {
		t.learnLevels(nil, t.seen) // with no group it cannot fail
		t.blameEmpty()
	}
	if err == io.EOF {
		err = nil
	}
	return errors.Join(t.faultsError(), err)
}

func (t *table) blameEmpty() {
	for _, k := range t.undecided {
		f := &t.fields[k]
		t.refuse(f, fmt.Sprintf("it has no value in %d rows; name it in Options.Ignore", t.seen), t.ignoring(f)...)
	}
}

// faultsError lists the faults, if there are any, and the options that mend them.
func (t *table) faultsError() error {
	if len(t.faults) == 0 {
		return nil
	}
	t.offerMarks()
	const mostGaps = 3 // get a line each, so that they do not hide other faults
	var lines, gapped []string
	var fixes []setting
	for position := -1; position < len(t.slots); position++ {
		for kind := range ofGaps + 1 {
			found, gaps := t.faults[faultKey{position, kind}], kind == ofGaps
			if found == nil {
				continue
			}
			line, fix := found.message, found.fix
			ignored := len(fix) > 0 && fix[0].option == "Ignore"
			switch {
			case found.rows == 1 && found.stray == 1 && t.header && !t.live:
				line, fix = line+"; if the line is a second row of the header, remove it", nil
			case found.rows == 1 && found.stray == t.seen && !t.live:
				line, fix = line+"; if the line holds totals or a note, remove it", nil
			case found.rows > 1 && !ignored:
				line += fmt.Sprintf(" (%d rows)", found.rows)
			}
			if gaps {
				gapped = append(gapped, found.column)
			}
			if !gaps || len(gapped) <= mostGaps {
				lines = append(lines, line)
			}
			fixes = append(fixes, fix...)
			if ignored {
				break // so its gaps do not matter
			}
		}
	}
	if len(gapped) > mostGaps {
		more := gapped[mostGaps:]
		lines = append(lines, fmt.Sprintf("values are missing in %d more: %s", len(more), strings.Join(shown(more), ", ")))
	}
	text := lines[0]
	if len(lines) > 1 {
		text = fmt.Sprintf("%d faults:\n\t%s", len(lines), strings.Join(shown(lines), "\n\t"))
	}
	if len(fixes) > 0 {
		text += "\nif they say what you mean, set these options:" + t.paste(fixes)
	}
	return errors.New(text)
}

// paste returns the fields of Options that have those settings, beside what the user has set.
func (o *Options) paste(fixes []setting) (text string) {
	var all []setting
	lists := map[string][]string{"Ignore": o.Ignore, "Categorical": o.Categorical, "MissingMarks": o.MissingMarks}
	for option, names := range lists {
		for _, name := range names {
			all = append(all, item(option, name))
		}
	}
	for option, entries := range map[string]map[string]string{"Units": o.Units, "Dates": o.Dates} {
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			all = append(all, entry(option, name, entries[name]))
		}
	}
	values, met := map[string][]string{}, map[setting]bool{}
	for _, s := range append(all, fixes...) {
		if !met[s] {
			values[s.option], met[s] = append(values[s.option], s.value), true
		}
	}
	for _, option := range slices.Sorted(maps.Keys(values)) {
		if slices.ContainsFunc(fixes, func(s setting) bool { return s.option == option }) {
			const one, entries = "%s", "map[string]string{%s}"
			format := map[string]string{"Header": one, "Missing": one, "Units": entries, "Dates": entries}[option]
			text += fmt.Sprintf("\n\t%s: "+cmp.Or(format, "[]string{%s}")+",", option, strings.Join(values[option], ", "))
		}
	}
	return text
}
