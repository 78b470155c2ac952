//go:build mpi && cgo

package mpi_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/internal/sgdtest"
	"github.com/sgd/sgd/mpi"
)

// jobs are what the test binary does when mpirun starts it.
var jobs = map[string]func(cluster sgd.Cluster, args []string) error{
	"fit": fitJob, "descend": descendJob, "fail": failJob, "resume": resumeJob,
	"dense": denseJob, "fashion": fashionJob, "sum": sumJob, "wide": wideJob,
}

func TestMain(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != "job" {
		os.Exit(m.Run())
	}
	if err := mpi.Run(func(cluster sgd.Cluster) error { return jobs[os.Args[2]](cluster, os.Args[3:]) }); err != nil {
		log.Fatal(err)
	}
}

// launch runs a job under Open MPI, over TCP on loopback with one thread a rank.
func launch(tb testing.TB, ranks int, job ...string) (stdout, stderr string, err error) {
	return launchUnlike(tb, ranks, nil, job...)
}

// launchUnlike adds a rank for each value of GODEBUG.
func launchUnlike(tb testing.TB, ranks int, debug []string, job ...string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(tb.Context(), 5*time.Minute)
	defer cancel()
	program := append([]string{os.Args[0], "job"}, job...)
	args := append(sgdtest.LoopbackMPI(ranks), program...)
	for _, value := range debug {
		args = append(append(args, ":", "-np", "1", "env", "GOMAXPROCS=1", "GODEBUG="+value), program...)
	}
	cmd := exec.CommandContext(ctx, "mpirun", args...)
	var out, errs strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err = cmd.Run(); ctx.Err() != nil {
		tb.Fatalf("the job %v hung:\n%s", job, &errs)
	}
	return out.String(), errs.String(), err
}

// numbers runs a job that must succeed, and returns what it reports.
func numbers(tb testing.TB, ranks int, job ...string) (values []float64) {
	tb.Helper()
	stdout, stderr, err := launch(tb, ranks, job...)
	for _, word := range strings.Fields(stdout) {
		if err == nil {
			var value float64
			value, err = strconv.ParseFloat(word, 64)
			values = append(values, value)
		}
	}
	if err != nil || len(values) == 0 {
		tb.Fatalf("the job %v failed: %v\n%s%s", job, err, stdout, stderr)
	}
	return values
}

// report prints the numbers on one rank.
func report(cluster sgd.Cluster, values ...float64) {
	if cluster.Rank() == 0 {
		fmt.Println(strings.Trim(fmt.Sprint(values), "[]"))
	}
}
