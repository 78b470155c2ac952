//go:build mpi && cgo

package mpi_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/dataset"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/loss"
	"github.com/sgd/sgd/store"
)

// byLabel gives the odd ranks the larger label and the even ones the smaller.
func byLabel(cluster sgd.Cluster, path, target string) (sgd.Data, error) {
	data, err := dataset.Open(path, &dataset.Options{Target: target})
	if err != nil || cluster.Size() == 1 {
		return data, err
	}
	var rows []int
	larger := slices.Max(data.Y)
	for i, y := range data.Y {
		if (y == larger) == (cluster.Rank()%2 == 1) && i%(cluster.Size()/2) == cluster.Rank()/2 {
			rows = append(rows, i)
		}
	}
	data, err = dataset.Select(data, rows)
	data.Classes, data.Cluster = nil, cluster
	return data, err
}

func fitJob(cluster sgd.Cluster, args []string) error {
	data, err := byLabel(cluster, args[0], args[1])
	if err != nil {
		return err
	}
	model, err := sgd.Logistic{L2: 1e-4}.Fit(context.Background(), data, &sgd.Settings{Cluster: cluster})
	if err == nil {
		report(cluster, model.Result.Loss)
	}
	return err
}

func descendJob(cluster sgd.Cluster, args []string) error {
	data, err := byLabel(cluster, args[0], "")
	if err != nil {
		return err
	}
	obj, err := sgd.Logistic{L2: 1e-4}.Objective(data)
	if err != nil {
		return err
	}
	settings := &sgd.Settings{Iterations: 50, Sampling: sgd.FullBatch, Cluster: data.Cluster}
	result, err := sgd.Optimize(context.Background(), obj, make([]float64, obj.Dim()), sgd.Constant(0.5), settings)
	if err == nil {
		report(cluster, slices.Concat(result.Final, result.Average)...)
	}
	return err
}

func TestShardsOfOneClassReachThePooledOptimum(t *testing.T) {
	job := []string{"fit", "../testdata/breast_cancer.csv", "diagnosis"}
	want := numbers(t, 1, job...)[0]
	for _, ranks := range []int{2, 4} {
		if got := numbers(t, ranks, job...)[0]; math.Abs(got/want-1) > 1e-8 {
			t.Errorf("%d ranks reach %v, and one %v", ranks, got, want)
		}
	}
}

func TestA9aSplitByLabel(t *testing.T) {
	const optimum = 0.3244130441119617
	path := sgdtest.Path(t, "linear/a9a.gz")
	if got := numbers(t, 4, "fit", path, "")[0]; math.Abs(got/optimum-1) > 1e-8 {
		t.Errorf("F = %v, want %v", got, optimum)
	}
	want := numbers(t, 1, "descend", path)
	for _, ranks := range []int{2, 4} {
		if off := floats.Distance(numbers(t, ranks, "descend", path), want, math.Inf(1)); !(off <= 1e-12) {
			t.Errorf("descent on %d ranks is %g off the path of one", ranks, off)
		}
	}
}

// shifted is a different objective on each rank.
func shifted(cluster sgd.Cluster) sgd.Objective {
	return sgd.Func(50+cluster.Rank(), func(grad, theta []float64, i int) float64 {
		e := theta[0] - float64(i*cluster.Rank())
		grad[0] += e
		return e * e / 2
	})
}

func failJob(cluster sgd.Cluster, args []string) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	settings := &sgd.Settings{Epochs: math.MaxInt, Cluster: cluster}
	if cluster.Rank() == 1 {
		if args[0] == "early" {
			return errors.New("no such file")
		}
		settings.Observer = sgd.ObserverFunc(func(s *sgd.Snapshot) error {
			if s.Step > 0 && args[0] == "error" {
				return errors.New("own fault")
			} else if s.Step > 0 {
				cancel()
			}
			return nil
		})
	}
	_, err := sgd.Optimize(ctx, shifted(cluster), []float64{0}, sgd.Constant(0.1), settings)
	log.Print("got: ", err) // now, as the first rank to exit ends the others
	return err
}

func TestFailureEndsEveryRank(t *testing.T) {
	for _, test := range []struct {
		fault, want string
		ranks       int // that say so
	}{{"error", "got: own fault (on rank 1)", 4}, {"cancel", "got: context canceled (on rank 1)", 4}, {"early", "no such file", 1}} {
		if _, stderr, err := launch(t, 4, "fail", test.fault); err == nil || strings.Count(stderr, test.want) != test.ranks {
			t.Errorf("%s: got %v and\n%s", test.fault, err, stderr)
		}
	}
}

// resumeJob takes a checkpoint's path, the local steps, and the step at which rank 1 is killed.
func resumeJob(cluster sgd.Cluster, args []string) error {
	local, _ := strconv.Atoi(args[1])
	fatal, _ := strconv.Atoi(args[2])
	first := -1
	settings := &sgd.Settings{
		Iterations: 120, BatchSize: 8, Cluster: cluster, LocalSteps: local, ObserveEvery: 10,
		Checkpoint: &store.Checkpoint{Path: args[0], Every: time.Nanosecond},
		Observer: sgd.ObserverFunc(func(s *sgd.Snapshot) error {
			if first < 0 {
				first = s.Step
			}
			if self, err := os.FindProcess(os.Getpid()); err == nil && s.Step == fatal && cluster.Rank() == 1 {
				return self.Kill()
			}
			return nil
		}),
	}
	result, err := sgd.Optimize(context.Background(), shifted(cluster), []float64{0}, sgd.Adam{Rate: sgd.Constant(0.1)}, settings)
	if err == nil {
		report(cluster, float64(first), result.Final[0], result.Average[0])
	}
	return err
}

func TestResumeAfterARankIsKilled(t *testing.T) {
	for local, ranks := range map[string]int{"0": 2, "7": 4} {
		want := numbers(t, ranks, "resume", filepath.Join(t.TempDir(), "run"), local, "-1")
		path := filepath.Join(t.TempDir(), "run")
		if _, _, err := launch(t, ranks, "resume", path, local, "60"); err == nil {
			t.Fatal("the job outlived a rank")
		}
		if got := numbers(t, ranks, "resume", path, local, "-1"); got[0] < 40 || !slices.Equal(got[1:], want[1:]) {
			t.Errorf("resumed at step %v and got %v, want %v", got[0], got[1:], want[1:])
		}
	}
}

// wideRows returns the shards of some ranks: correlated columns of unequal scales, too many for a Hessian.
func wideRows(from, to int) sgd.Data {
	const rows, columns = 40, 2200
	var x, y []float64
	for rank := from; rank < to; rank++ {
		rng := rand.New(rand.NewPCG(uint64(rank), 1))
		for range rows {
			z, common := rng.NormFloat64(), rng.NormFloat64()
			for j := range columns {
				v := rng.NormFloat64()
				x = append(x, (v+common)*float64(1+j)+10)
				z += v * math.Sin(float64(j)) / 3
			}
			y = append(y, math.Copysign(1, z))
		}
	}
	return sgd.Data{X: mat.NewDense(len(y), columns, x), Y: y}
}

// wideJob fails unless all ranks get the same bits, and the optimum of the pooled rows.
func wideJob(cluster sgd.Cluster, _ []string) error {
	ctx, rank := context.Background(), cluster.Rank()
	for _, model := range []sgd.Linear{{Loss: loss.Logistic{}, Classify: true, L2: 1e-3}, {Loss: loss.Squared{}, L2: 1}} {
		pooled, pooledErr := model.Fit(ctx, wideRows(0, cluster.Size()), nil)
		m, err := model.Fit(ctx, wideRows(rank, rank+1), &sgd.Settings{Cluster: cluster})
		if err := cmp.Or(pooledErr, err); err != nil {
			return err
		}
		first := make([]float64, len(m.Result.Solution))
		if rank == 0 {
			copy(first, m.Result.Solution)
		}
		if err := cluster.Sum(first); err != nil {
			return err
		}
		if same := slices.Equal(first, m.Result.Solution); !same || math.Abs(m.Result.Loss/pooled.Result.Loss-1) > 1e-6 {
			return fmt.Errorf("%T: F = %v, want %v; the same θ as rank 0: %v", model.Loss, m.Result.Loss, pooled.Result.Loss, same)
		}
	}
	return nil
}

func TestRanksWithUnlikeKernelsGiveOneAnswer(t *testing.T) {
	for _, debug := range [][]string{{"cpu.avx512f=off"}, {"cpu.avx512f=off", "cpu.avx2=off"}, {"cpu.fma=off"}} {
		if _, stderr, err := launchUnlike(t, 1, debug, "wide"); err != nil {
			t.Errorf("%v: %v\n%s", debug, err, stderr)
		}
	}
}
