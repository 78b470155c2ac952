//go:build !mpi || !cgo

package mpi

import (
	"errors"

	"github.com/sgd/sgd"
)

func run(func(sgd.Cluster) error) error {
	return errors.New("mpi: this program was built without MPI; install one, and build with -tags mpi and cgo")
}
