package tune

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/check"
	"github.com/sgd/sgd/internal/data/input"
	"github.com/sgd/sgd/internal/data/table"
)

// Folds say which rows are held out together. By default they are drawn at random and, if Y has
// at most 100 values, stratified: each fold has its share of each, to within a row.
// At most one of GroupedBy, Groups, Times and Assigned may be set. The last three have a value for each row.
type Folds struct {
	// Count is the number of folds. The default is 10, or as many as the rows, groups or times allow.
	Count int
	// Groups keep the rows of each name in one fold, such as a patient's.
	Groups []string
	// GroupedBy names a column of Data.Kept that holds the Groups.
	GroupedBy string
	// Times cut the rows into Count + 1 periods. Each but the first is predicted from those before it.
	// Rows of one time stay together. If the rows are in order, their numbers will do.
	Times []float64
	// Assigned gives each row's fold, by any numbers.
	Assigned []int
}

// A split lists rows, in order.
type split struct{ train, test []int }

const defaultFolds = 10

// split returns the rows of each fold. Rows of no weight are in none.
func (f Folds) split(data sgd.Data, seed uint64) ([]split, error) {
	if f.GroupedBy != "" {
		if f.Groups != nil {
			return nil, errors.New("tune: only one of Folds.GroupedBy and Groups may be set")
		}
		f.Groups = data.Kept[f.GroupedBy]
		if f.Groups == nil {
			return nil, fmt.Errorf("tune: Folds.GroupedBy is %q, but Data.Kept has only %q; name it in dataset.Options.Keep",
				f.GroupedBy, slices.Sorted(maps.Keys(data.Kept)))
		}
	}
	if err := f.check(data); err != nil {
		return nil, err
	}
	var rows []int
	for i := range data.Y {
		if data.Weights == nil || data.Weights[i] > 0 {
			rows = append(rows, i)
		}
	}
	random := rand.New(rand.NewPCG(seed, 0))
	var parts [][]int
	var err error
	switch {
	case f.Assigned != nil:
		parts = groupBy(rows, f.Assigned)
		_, err = f.count(len(parts), "numbers in Folds.Assigned", 0)
	case f.Groups != nil:
		parts, err = f.byGroup(groupBy(rows, f.Groups), random)
	case f.Times != nil:
		parts, err = f.byTime(groupBy(rows, f.Times), len(rows))
	default:
		parts, err = f.atRandom(rows, data.Y, random)
	}
	if err != nil {
		return nil, err
	}
	splits := make([]split, len(parts))
	for k, part := range parts {
		train := slices.Concat(parts[:k]...)
		if f.Times == nil {
			train = append(train, slices.Concat(parts[k+1:]...)...)
		}
		slices.Sort(train)
		slices.Sort(part)
		splits[k] = split{train, part}
	}
	if f.Times != nil {
		return splits[1:], nil
	}
	return splits, nil
}

// learnable leaves out the test rows whose label no training row has, as every model would fail on them
// alike, and the folds that then have none, or that train on one class.
func learnable(splits []split, labels []float64) (kept []split, err error) {
	for _, s := range splits {
		seen := map[float64]bool{}
		for _, i := range s.train {
			seen[labels[i]] = true
		}
		s.test = slices.DeleteFunc(slices.Clone(s.test), func(i int) bool { return !seen[labels[i]] })
		if len(seen) > 1 && len(s.test) > 0 {
			kept = append(kept, s)
		}
	}
	if len(kept) < 2 {
		return nil, errors.New("tune: fewer than two folds train on several classes, and on some that they hold out; " +
			"choose folds that do not follow the classes")
	}
	return kept, nil
}

func (f Folds) check(data sgd.Data) error {
	rows := input.Data{Y: data.Y, Weights: data.Weights, Offset: data.Offset}
	if data.Y == nil {
		return errors.New("tune: Data.Y is nil; when reading a file, name the response in dataset.Options.Target")
	}
	given := 0
	for _, name := range []string{"Groups", "Times", "Assigned"} {
		field := reflect.ValueOf(f).FieldByName(name)
		if field.IsNil() {
			continue
		}
		if field.Len() != len(data.Y) {
			return fmt.Errorf("tune: Folds.%s has %d values for %d rows", name, field.Len(), len(data.Y))
		}
		given++
	}
	if given > 1 {
		return errors.New("tune: only one of Folds.Groups, Times and Assigned may be set")
	}
	if i := table.FirstNonFinite(f.Times); i >= 0 {
		return fmt.Errorf("tune: Folds.Times has %v in row %d (counted from 0)", f.Times[i], i)
	}
	return cmp.Or(rows.Check(false), check.That(f.Count == 0 || f.Count >= 2, "Folds.Count", f.Count, "at least 2"),
		check.That(f.Count == 0 || f.Assigned == nil, "Folds.Count", f.Count, "left out with Folds.Assigned"),
		check.That(data.Cluster == nil, "Data.Cluster", "set", "left out for cross-validation"))
}

// count returns the number of folds for that many things, of which some must be spared for training alone.
func (f Folds) count(things int, name string, spared int) (int, error) {
	count := cmp.Or(f.Count, max(min(defaultFolds, things-spared), 2))
	if things-spared < count {
		return 0, fmt.Errorf("tune: %d folds need at least %d %s, but there are %d", count, count+spared, name, things)
	}
	return count, nil
}

// groupBy returns the rows of each key, by ascending key.
func groupBy[Key cmp.Ordered](rows []int, keys []Key) (groups [][]int) {
	byKey := map[Key][]int{}
	for _, i := range rows {
		byKey[keys[i]] = append(byKey[keys[i]], i)
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		groups = append(groups, byKey[key])
	}
	return groups
}

// atRandom deals out the rows like cards, one class after another.
func (f Folds) atRandom(rows []int, y []float64, random *rand.Rand) ([][]int, error) {
	const mostClasses = 100 // more values are taken for a numeric response
	count, err := f.count(len(rows), "rows", 0)
	if err != nil {
		return nil, err
	}
	random.Shuffle(len(rows), func(a, b int) { rows[a], rows[b] = rows[b], rows[a] })
	if classes := groupBy(rows, y); len(classes) <= min(mostClasses, len(rows)/2) {
		rows = slices.Concat(classes...)
	}
	parts := make([][]int, count)
	for k, i := range rows {
		parts[k%count] = append(parts[k%count], i)
	}
	return parts, nil
}

// byGroup gives each group, largest first, to the fold that has the fewest rows.
func (f Folds) byGroup(groups [][]int, random *rand.Rand) ([][]int, error) {
	count, err := f.count(len(groups), "groups", 0)
	if err != nil {
		return nil, err
	}
	random.Shuffle(len(groups), func(a, b int) { groups[a], groups[b] = groups[b], groups[a] })
	slices.SortStableFunc(groups, func(a, b []int) int { return len(b) - len(a) })
	parts := make([][]int, count)
	for _, group := range groups {
		smallest := 0
		for k, part := range parts {
			if len(part) < len(parts[smallest]) {
				smallest = k
			}
		}
		parts[smallest] = append(parts[smallest], group...)
	}
	return parts, nil
}

// byTime joins the moments into periods of about equally many rows.
func (f Folds) byTime(moments [][]int, rows int) ([][]int, error) {
	count, err := f.count(len(moments), "times", 1)
	if err != nil {
		return nil, err
	}
	periods := make([][]int, count+1)
	for k := range periods {
		later := count - k // periods, which need a moment each
		for len(moments) > later && len(periods[k])*(later+1) < rows {
			periods[k], moments = append(periods[k], moments[0]...), moments[1:]
		}
		rows -= len(periods[k])
	}
	return periods, nil
}
