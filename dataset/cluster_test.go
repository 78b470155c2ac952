package dataset_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
)

func TestRanksShareAFile(t *testing.T) {
	for text, o := range map[string]options{
		"x,c,y\n1,\"p\nq\",Yes\n,r,yes\n3,s,no\n8,r,yes\n": {Target: "y", Missing: dataset.FillMissing},
		lateValues:                              {Missing: dataset.FillMissing},
		"1 1:1\n2 0:2\n3 7:3\n":                 {},
		npy("|u1", "False", "(3, 2)", "abcdef"): {Target: "1"},
	} {
		whole := read(t, text, o)
		rows := rowsOf(whole)
		for _, size := range []int{1, 2, 5} {
			sgdtest.Ranks(size, func(rank *sgdtest.Rank) {
				o := o
				o.Cluster = rank
				shard, err := dataset.Read(strings.NewReader(text), &o)
				if err != nil {
					t.Error(err)
					return
				}
				var want []string
				for i := rank.Rank(); i < len(rows); i += size {
					want = append(want, rows[i])
				}
				if _, cols := shard.X.Dims(); !reflect.DeepEqual(rowsOf(shard), want) || cols != whole.Schema.Width() {
					t.Errorf("rank %d of %d has %q in %d columns, want %q", rank.Rank(), size, rowsOf(shard), cols, want)
				}
				if !reflect.DeepEqual(shard.Schema, whole.Schema) || shard.Cluster != o.Cluster {
					t.Errorf("rank %d of %d has the schema %+v, want %+v", rank.Rank(), size, shard.Schema, whole.Schema)
				}
			})
		}
	}
}

func TestOneRanksErrorEndsAll(t *testing.T) {
	path := write(t, "x,c\n1,p\n2,q\n3x,p\n4,q\n")
	good := write(t, "x,c\n1,p\n")
	for want, paths := range map[string][]string{
		`line 4, column "x"`: {path, path, path},
		"absent":             {good, good + "absent", good},
		"different files":    {good, write(t, "x,c\n1,p\n2,q\n"), good},
	} {
		sgdtest.Ranks(len(paths), func(rank *sgdtest.Rank) {
			if _, err := dataset.Open(paths[rank.Rank()], &options{Cluster: rank}); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("rank %d got %v, want an error with %q", rank.Rank(), err, want)
			}
		})
	}
}
