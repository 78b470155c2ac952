package cell

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

// These layouts leave no doubt about the day and the month, so every column of dates may have them.
var (
	calendars = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2 Jan 2006", "2-Jan-2006", "2Jan2006", "2 January 2006",
		"Jan 2, 2006", "Jan 2 2006", "January 2, 2006", "2006-01", "1/2006", "Jan 2006", "January 2006",
	}
	clocks = []string{"15:04:05", "15:04", "3:04:05 PM", "3:04 PM"}
	// A date may be followed by one of these.
	timesOfDay = []string{
		"", "T15:04:05Z07:00", " 15:04:05", "T15:04:05", " 15:04", "T15:04", " 3:04:05 PM", " 3:04 PM", " 15:04:05Z07:00",
		"T15:04:05Z0700", " 15:04:05Z07", "T15:04Z07:00", " 15:04:05 UTC", " 15:04:05 -0700", " 15:04:05 -0700 MST",
	}
	dateLayouts = withTimes(calendars...)
)

func withTimes(dates ...string) (layouts []string) {
	for _, date := range dates {
		for _, clock := range timesOfDay {
			layouts = append(layouts, date+clock)
		}
	}
	return layouts
}

// time reads a cell by the form's layout or by one that is never in doubt. A time with no zone is in UTC.
func (f *Form) time(text []byte) (time.Time, error) {
	if t, err := time.ParseInLocation(f.lastLayout, string(text), time.UTC); err == nil {
		return t, checkZone(t, f.lastLayout)
	}
	layouts := dateLayouts
	if f.Date == time.TimeOnly {
		layouts = clocks
	} else if f.Date != time.DateOnly {
		layouts = slices.Concat(withTimes(f.Date), dateLayouts)
	}
	for k, layout := range layouts {
		if t, err := time.ParseInLocation(layout, string(text), time.UTC); err == nil {
			if f.Date == time.DateOnly || k < len(timesOfDay) { // no layout may get ahead of the form's own
				f.lastLayout = layout
			}
			return t, checkZone(t, layout)
		}
	}
	return time.Time{}, ErrNotDate
}

// checkZone refuses an abbreviation such as EST with no offset beside it, which package time would take for UTC.
func checkZone(t time.Time, layout string) error {
	name, _ := t.Zone()
	if name == "" || name == "UTC" || name == "GMT" || strings.Contains(layout, "-07") || strings.Contains(layout, "Z07") {
		return nil
	}
	return ErrUnknownZone
}

// days counts from the start of 1970 or, for a time with no year, from the start of that year.
func days(t time.Time) float64 {
	const secondsInDay = 24 * 60 * 60
	seconds := t.Unix()
	if t.Year() == 0 {
		seconds -= time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC).Unix()
	}
	return (float64(seconds) + float64(t.Nanosecond())/1e9) / secondsInDay
}

var yearOrClock = regexp.MustCompile(`(^|\D)(1[6-9]|2[01])\d\d(\D|$)|\d:\d\d`)

// DateLayout returns time.DateOnly if text is a date that is not in doubt, time.TimeOnly if it is a time of day, or "".
func DateLayout(text []byte) string {
	if yearOrClock.Match(text) {
		for _, layout := range []string{time.DateOnly, time.TimeOnly} {
			if Fits(text, layout) {
				return layout
			}
		}
	}
	return ""
}

// Fits reports whether a column of dates with that layout can hold text.
func Fits(text []byte, layout string) bool {
	_, err := (&Form{Date: layout}).time(text)
	return err == nil
}
