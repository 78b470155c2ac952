// Package mpi runs one program on several machines, as an sgd.Cluster over MPI.
//
// It is the only package that uses cgo, and only under the build tag mpi:
//
//	go build -tags mpi                   # finds MPI through pkg-config
//	CC=mpicc go build -tags mpi,mpicc    # or through any MPI's compiler wrapper
//	mpirun -np 4 ./program
package mpi

import "github.com/sgd/sgd"

// Run starts MPI, calls job with the cluster of all ranks, and ends MPI. Call it
// once, from main, and use the cluster on that goroutine. Started without mpirun,
// the program is a cluster of one.
//
// If Run returns an error, exit with a status other than zero, as log.Fatal does.
// That ends any ranks that are still waiting for this one.
func Run(job func(cluster sgd.Cluster) error) error { return run(job) }
