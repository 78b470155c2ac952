package dataset_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
)

// untidyTable returns many easy rows, and now and then one of the odd ones.
func untidyTable(random *rand.Rand, odd []string) string {
	var text strings.Builder
	text.WriteString("x,town,note,y\n")
	rarity := 2 << random.IntN(12)
	for i := range 12_000 {
		if i > 300 && random.IntN(rarity) == 0 {
			fmt.Fprintln(&text, odd[random.IntN(len(odd))])
		}
		town := list("Oslo", "oslo", `"Old Town"`, "Llanfairpwllgwyngyll", fmt.Sprint("town ", i/100))[random.IntN(5)]
		fmt.Fprintf(&text, "%.4g,%s,-,%d\n", random.NormFloat64(), town, i%2)
	}
	return text.String()
}

func TestLookingAheadChangesNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	rows := strings.Repeat("\n2,Oslo,b,0", 50)
	readable := list("", ",,,", "NA,Oslo,,1", "1,,,1", "1,(missing),,0", "-999,Oslo,,1", "1,Oslo,,", " 1 , Oslo ,,1,\r",
		"1,Oslo,\"a\n2,Oslo,b,0\n3,Oslo,c,1\nd\",1", "1,Oslo,\"a"+rows+strings.Repeat("\nand prose", 50)+"\",1")
	faulty := append(list("1O,Oslo,,1", "1,Oslo,1", "1,\xe5s,,1", "1,Oslo,\"a,1", "1,Oslo,\"a"+rows+"\",1"), readable...)
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		text := untidyTable(random, [][]string{readable, readable, faulty}[seed%3])
		o := options{Target: "y", Ignore: list("note"), MissingMarks: list("-999", "(missing)"), Missing: dataset.Missing(1 + seed%2)}
		o.Terms = terms(dataset.Pool("town", 20), dataset.Spline("x", 3))
		if seed%4 == 3 {
			o.Schema = read(t, untidyTable(random, readable), o).Schema
		}
		inTurn := o
		inTurn.Keep = list("y") // which has every row read in turn
		want, wantErr := dataset.Read(strings.NewReader(text), &inTurn)
		if wantErr != nil && seed%3 != 2 {
			t.Fatal(wantErr)
		} else if wantErr == nil {
			want.Kept, want.Schema.Keep = nil, nil
		}
		for _, cores := range []int{1, 3} {
			runtime.GOMAXPROCS(cores)
			got, err := dataset.Read(strings.NewReader(text), &o)
			describe := func(d sgd.Data, err error) []any { return []any{d.X, fmt.Sprint(d.Y, err), d.Schema, d.Report} }
			if !reflect.DeepEqual(describe(got, err), describe(want, wantErr)) {
				t.Errorf("seed %d on %d cores: got %v, %v; want %v, %v", seed, cores, got.Report, err, want.Report, wantErr)
			}
		}
	}
}
