// Package enum names the constants of an enumeration.
package enum

import "fmt"

// Name returns the name of v, given those of the constants from 0 up. Any other
// value is written as a conversion, such as "chart.Style(7)".
func Name[E ~int](v E, names ...string) string {
	if v < 0 || int(v) >= len(names) {
		return fmt.Sprintf("%T(%d)", v, int(v))
	}
	return names[v]
}
