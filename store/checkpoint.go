package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nlpodyssey/safetensors"

	"github.com/sgd/sgd/internal/atomicfile"
)

const checkpointKind = "checkpoint"

// A Checkpoint keeps a run's state in a file, for Settings.Checkpoint. A run that
// finds the file resumes from it, and ends on the bits that it would have reached
// if left alone. The file stays when the run ends; delete it to start afresh.
type Checkpoint struct {
	// Path names the file. On a cluster, rank k > 0 adds ".k" to it.
	Path string
	// Every is the time between saves; the default is a minute.
	Every time.Duration

	last atomic.Pointer[time.Time] // of a save or a load
}

// Due implements sgd.Checkpointer.
func (c *Checkpoint) Due(step int) bool {
	last := c.last.Load()
	return last == nil || time.Since(*last) >= cmp.Or(c.Every, time.Minute)
}

// Save implements sgd.Checkpointer.
func (c *Checkpoint) Save(rank int, state map[string][]byte) error {
	f := newFile(checkpointKind)
	for name, data := range state {
		f.tensors[name] = tensor{safetensors.U8, []uint64{uint64(len(data))}, data}
	}
	p, err := f.encode()
	if err == nil {
		err = atomicfile.Replace(c.path(rank), p...)
	}
	c.last.Store(new(time.Now()))
	return wrap("saving "+c.path(rank), err)
}

// Load implements sgd.Checkpointer. So that a long run does not fail at its first
// save, it is an error if the file could not be written.
func (c *Checkpoint) Load(rank int) (map[string][]byte, error) {
	if c.Path == "" || c.Every < 0 {
		return nil, errors.New("store: a Checkpoint needs a Path, and an Every that is not negative")
	}
	c.last.Store(new(time.Now()))
	state, err := loadState(c.path(rank))
	if err != nil {
		return nil, wrap("loading "+c.path(rank), err)
	}
	return state, wrap("preparing to save "+c.path(rank), atomicfile.Prepare(c.path(rank)))
}

func (c *Checkpoint) path(rank int) string {
	if rank == 0 {
		return c.Path
	}
	return c.Path + "." + strconv.Itoa(rank)
}

func loadState(path string) (map[string][]byte, error) {
	r, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer r.Close()
	f, err := readFile(r)
	if err != nil {
		return nil, err
	}
	if f.kind != checkpointKind {
		return nil, fmt.Errorf("the file holds a %.40q model, not a checkpoint", f.kind)
	}
	state := make(map[string][]byte, len(f.tensors))
	for name, t := range f.tensors {
		state[name] = t.data
	}
	return state, nil
}
